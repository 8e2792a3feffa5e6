"""Average marginal effects on the probability of each class."""

from functools import partial
from math import inf, nan
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array, to_host
from pyglm.data.variables import label
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import check_level
from pyglm.reading.effects import Effects, average_effects
from pyglm.reading.margins import doubts
from pyglm.reading.tidy import combined_variance, wald_frame
from pyglm.reading.totals import Totaller
from pyglm.softmax.predict import Predictor
from pyglm.solvers.solution import Solution

if TYPE_CHECKING:
    from pyglm.softmax.fit import MultinomialFit


def margins(
    fit: "MultinomialFit",
    variables: Any = None,
    *,
    newdata: Any = None,
    vcov: Any = None,
    level: float = 0.95,
    offset: Any = None,
    weights: Any = None,
    unseen: str = "error",
) -> pd.DataFrame:
    """The average effect of each data column on each class's probability, as `class:column`.

    A column's effects add up to zero over the classes. The arguments are those of `Fit.margins`.

    >>> list(glm("pmin(Visits, 2) ~ Age", ads, multinomial()).margins().index)
    ['0:Age', '1:Age', '2:Age']
    """
    check_level(level)
    if vcov is not None:
        vcov = fit.covariance(vcov)
    flat, classes = fit._flat(), len(fit.classes)
    totaller = _Probabilities(fit.solution, classes, len(fit.fitted_classes))
    found = average_effects(fit, totaller, variables, newdata, offset, weights, unseen)
    names = [name for effects in found for name in effects.change.names]
    width = 1 + len(fit.solution.coef)
    means = np.concatenate([np.empty((0, classes, width)), *(effects.means for effects in found)])
    means = means.swapaxes(0, 1).reshape(-1, width)
    estimate, variance = means[:, 0], combined_variance(flat, np.nan_to_num(means[:, 1:]), vcov)
    if found:
        unknown, unbounded = (np.tile(flags, classes) for flags in _doubts(fit, found))
        estimate[unknown] = nan
        variance[unbounded | np.isnan(estimate)] = nan
    index = pd.Index([f"{label(k)}:{name}" for k in fit.classes for name in names])
    return wald_frame(estimate, np.sqrt(variance), inf, level, index)


def _doubts(fit: "MultinomialFit", found: list[Effects]) -> tuple[Array, ...]:
    """Which effects have no estimate, and which no standard error: judged on a mix of classes."""
    p, runs = len(fit.model.names), len(fit.fitted_classes)
    mix = np.random.default_rng(0).uniform(1, 2, (len(fit.classes), runs))

    def as_one(means: Array) -> Array:
        gradient = np.tensordot(
            means[..., 1:].reshape(len(means), -1, runs, p), mix, ((1, 2), (0, 1))
        )
        return np.column_stack([means[:, 0, 0], gradient])

    flags = doubts(fit._as_one(), [Effects(change, as_one(means)) for change, means in found])
    return tuple(map(np.concatenate, zip(*flags, strict=True)))


class _Probabilities(Totaller):
    def __init__(self, solution: Solution, classes: int, runs: int) -> None:
        self.solution, self.classes, self.runs = solution, classes, runs

    def total(self, design: Design) -> Array:
        predictor = Predictor(design, self.solution, self.classes)
        totals, sums = design.rows.reduce(partial(_sums, predictor, self.runs))
        return np.column_stack([totals, [design.from_raw(raw).T.ravel() for raw in sums]])


def _sums(predictor: Predictor, runs: int, block: Block) -> tuple[Array, Array]:
    """Each class's total probability, and its raw gradient in the last `runs` classes."""
    p, gradients = predictor.probabilities(block), []
    weighted = block.weigh(p)
    for k, own in enumerate(weighted):
        slopes = -own * p
        slopes[k] += own
        gradients.append(to_host(block.rmatvec(slopes[-runs:].T)))
    return to_host(weighted.sum(1)), np.array(gradients)
