"""Probabilities, log odds and classes, with their standard errors."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf, nan
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array, namespace, to_host
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import GLMError
from pyglm.families.multinomial import softmax
from pyglm.results.distributions import critical_value
from pyglm.results.predict import WITH_SE, check_options, class_labels, warn_if_not_estimable
from pyglm.softmax.pairs import by_class
from pyglm.softmax.refusals import check_offered
from pyglm.solvers.solution import Solution
from pyglm.training.new_data import predictions

if TYPE_CHECKING:
    from pyglm.softmax.fit import MultinomialFit


class Predictor:
    """Functions from a block of `design` to a table of classes by rows."""

    def __init__(self, design: Design, solution: Solution, classes: int) -> None:
        self.symmetric = design.size > 0 and len(solution.coef) == classes * design.size
        shape = classes - 1 + self.symmetric, design.size
        self.raw, self.cuts = design.raw(solution.coef.reshape(shape).T), []
        for vector, threshold in solution.directions:
            direction = vector.reshape(shape).T
            rounding = 1e-14 * (abs(design.shift) @ abs(direction)).sum()
            self.cuts.append((design.raw(direction), threshold + rounding))

    def _table(self, block: Block, raw: Array) -> Array:
        return by_class(block, raw)[int(self.symmetric) :]

    def finite(self, block: Block) -> Array:
        """Each class's linear predictor; under separation, its finite part."""
        eta = self._table(block, self.raw)
        if block.offset is not None:
            eta[1:] += block.offset
        return eta

    def link(self, block: Block) -> Array:
        """The linear predictor of each class that has coefficients."""
        eta = self.finite(block)
        for raw, threshold in reversed(self.cuts):  # an earlier direction outruns the later ones
            move = self._table(block, raw)
            eta = namespace(eta).where(abs(move) > threshold, move * inf, eta)
        return eta if self.symmetric else eta[1:]

    def limiting(self, block: Block) -> Array:
        """`finite`, but minus infinity for the classes that another outruns."""
        eta = self.finite(block)
        xp = namespace(eta)
        for raw, threshold in self.cuts:
            move = xp.where(eta == -inf, -inf, self._table(block, raw))
            eta = xp.where(move < xp.max(move, axis=0) - threshold, -inf, eta)
        return eta

    def probabilities(self, block: Block) -> Array:
        return softmax(self.limiting(block))[0]


def raw_root(design: Design, root: Array, classes: int) -> Array:
    """A root of the covariance as raw columns by classes after the first by its own columns."""
    return np.stack([design.raw(run) for run in np.split(root, classes - 1)], axis=1)


def deviations(root: Array, block: Block) -> Iterator[Array]:
    """Arrays of classes by rows by r, whose products add up to the covariance of each row's eta."""
    width, count, r = root.shape
    step = max(2**21 // (len(block.dense[0]) * count + 1), 1)
    for first in range(0, r, step):
        part = to_host(block.matvec(root[:, :, first : first + step].reshape(width, -1)))
        part = part.reshape(len(part), count, min(step, r - first)).transpose(1, 0, 2)
        yield np.concatenate([np.zeros_like(part[:1]), part])


def predict(
    fit: "MultinomialFit",
    newdata: Any = None,
    type: str = "response",
    *,
    se_fit: bool = False,
    interval: str | None = None,
    level: float = 0.95,
    offset: Any = None,
    unseen: str = "error",
) -> Any:
    """Predictions, one row for each row of `newdata`: NaN where a value is missing.

    The other arguments are those of `Fit.predict`.

    Args:
        type: `"response"` for the probability of each class, `"link"` for a linear predictor
            under each column of `coef`, or `"class"` for the likeliest label.
        se_fit: Whether to return `fit`, `se`, `lower` and `upper`, each with its classes. The
            interval of a probability is made on its logit.

    >>> fit = glm("pmin(Visits, 2) ~ Age", ads, multinomial())
    >>> fit.predict({"Age": [30, 50]}).shape
    (2, 3)
    """
    check_offered("type", type, ("response", "link", "class"), ("terms",))
    check_options(interval, level, unseen)
    linear, classes = type == "link", len(fit.classes)
    columns: Any = fit.fitted_classes if linear else fit.classes
    root = None
    if se_fit or interval:
        if type == "class":
            raise GLMError("There are no standard errors for classes. Ask for probabilities.")
        root = fit.covariance_root("se_fit=")
        columns = pd.MultiIndex.from_product([WITH_SE, columns])

    def rowwise(design: Design) -> Callable[[Block], Array]:
        if newdata is not None:
            warn_if_not_estimable(fit._as_one(), design)
        predictor = Predictor(design, fit.solution, classes)
        if root is not None:
            spread = raw_root(design, root, classes), critical_value(level, inf)
            return partial(_link_interval if linear else _interval, predictor, *spread)
        if type == "class":
            return lambda block: to_host(predictor.limiting(block)).argmax(0) * 1.0
        table = predictor.link if linear else predictor.probabilities
        return lambda block: table(block).T

    if type != "class":
        return predictions(fit, newdata, offset, unseen, rowwise, columns)
    return class_labels(fit.classes, predictions(fit, newdata, offset, unseen, rowwise))


def _link_interval(predictor: Predictor, root: Array, width: float, block: Block) -> Array:
    eta = to_host(predictor.link(block))
    variance = sum(((part[1:] ** 2).sum(2) for part in deviations(root, block)), 0 * eta)
    se = np.where(np.isinf(eta), nan, np.sqrt(variance))
    return np.concatenate([eta, se, eta - width * se, eta + width * se]).T


@np.errstate(all="ignore")
def _interval(predictor: Predictor, root: Array, width: float, block: Block) -> Array:
    p = to_host(predictor.probabilities(block))
    rest = (1 - np.eye(len(p))) @ p
    variance = np.zeros(p.shape)
    for part in deviations(root, block):
        part -= part[p.argmax(0), np.arange(p.shape[1])]  # so that a sure class keeps its digits
        variance += ((part - (p[:, :, None] * part).sum(0)) ** 2).sum(2)
    se = np.where((p > 0) & (rest > 0), np.sqrt(variance), nan)  # of log(p)
    factor = np.exp(width * se / rest)
    return np.concatenate([p, p * se, p / (p + rest * factor), p / (p + rest / factor)]).T
