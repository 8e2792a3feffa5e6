"""Families with several linear predictors: vector GLMs (Yee 2015).

Tables here have a row for each predictor, or each mean, and a column for each row of data.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.design.vector import Predictor as Predictor
from pyglm.errors import GLMError
from pyglm.families.family import Family, Working
from pyglm.families.link import Link
from pyglm.families.stacked import FAR, Stacked
from pyglm.optim.objective import Information

Ratio = Callable[[Array], tuple[Array, Array]]  # of eta: a value, and the derivatives of its log


class VectorFamily(Family):
    """A likelihood in several linear predictors.

    A subclass gives `name`, `predictors`, `working`, `mean` and `constant`. Standard errors come
    from the observed information.
    """

    dispersion: float | None = 1.0
    default_interval = "wald"  # as in nnet and pscl
    stacked: type[Stacked] = Stacked  # which a subclass may replace, to form its sums faster
    row_hessians: Any = None  # a class that multiplies by them, for models too large for a Hessian
    # From eta and a table V, the gradient in eta of each row's tr(V W), if that has a closed form.
    trace_gradient: Callable[[Array, Array], Array] | None = None
    invalid_reason: str = ""  # why a row can have no distribution, if any can
    # A family of one predictor whose fit gives the first predictor's start and units, if one does.
    mean_family: Family | None = None
    mixing: int | None = (
        None  # the predictor of a mixture's probability, which needs several starts
    )
    mean_needs_trials = False  # whether `mean` too takes the `eta` of `with_trials`

    def _complete(self) -> None:
        if not isinstance(getattr(self, "link", None), Link):
            Family.__init__(self)

    def predictors(
        self, classes: Sequence[Any] = (), penalised: bool = False
    ) -> tuple[Predictor, ...]:
        raise GLMError(f"{type(self).__name__} must define predictors().")

    def response(self, block: Block, count: int) -> Array:
        """The `y` that the other methods take, for a model with so many predictors."""
        return block.y

    def rejected(self, y: Array, trials: Array | None) -> tuple[Array, str] | None:
        """Which responses within `mu_range` are still invalid, and the rule that they break."""
        return None

    def observed(self, y: Array) -> Array:
        """What `mean` is the expectation of, where `response` holds more, such as trials."""
        return y

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        """Each row's deviance, its K scores and, if it is asked for, its K by K information."""
        raise GLMError(f"{type(self).__name__} must define working(y, eta, information).")

    def mean(self, eta: Array) -> Array:
        """The mean as a table of one row; or each class's probability."""
        raise GLMError(f"{type(self).__name__} must define mean(eta).")

    def invalid(self, eta: Array) -> Array:
        """Which rows have no distribution, in a family with an `invalid_reason`."""
        raise GLMError(f"{type(self).__name__} must define invalid(eta).")

    def mean_gradient(self, eta: Array, mu: Array, which: int) -> Array:
        """The derivatives of one row of the means `mu` in the predictors."""
        raise GLMError(f"{type(self).__name__} must define mean_gradient(eta, mu, which).")

    def mean_changes(self, eta: Array, mu: Array, moves: Array) -> Array:
        """The first-order change in the means, for moves of eta along a further axis."""
        gradients = np.array([self.mean_gradient(eta, mu, which) for which in range(len(mu))])
        return np.einsum("jki,kir->jir", gradients, moves)

    def ratio(self, name: str) -> Ratio | None:
        """What `predict(type=name)` gives, if that is not the inverse link of one predictor."""
        return None

    def variance_at(self, eta: Array) -> Array:
        """What Pearson residuals are scaled by."""
        raise GLMError(f"{type(self).__name__} must define variance_at(eta).")

    def statistics(self, y: Array) -> Array:
        """A table of the responses whose means `constant` takes."""
        return y[None] if y.ndim == 1 else y

    def constant(self, means: Array, n: float) -> Array:
        """Linear predictors to start from, the same for all `n` observations."""
        raise GLMError(f"{type(self).__name__} must define constant(means, n).")

    def further_start(self, deviance: float, mean: float, weight: float) -> float:
        """The second predictor's start, from `mean_family`'s deviance per unit of weight, the mean
        response and the mean weight.
        """
        raise NotImplementedError

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        """The square of each row's deviance residual."""
        return self.working(y, eta, None).deviance

    def with_trials(self, eta: Array, trials: Array) -> Array:
        """The `eta` of `variance_at`, `draw`, `tails` and `quantile`, with any trials they need."""
        return eta

    def quantile(self, p: float, eta: Array, se: Array) -> Array | None:
        """Of a new response whose mean has this standard error; or None, to invert `tails`."""
        return None

    def null_deviance(self, totals: Array) -> float | None:
        """The deviance of constant predictors, if it follows from the sums of `statistics`."""
        return None

    def saturated(self, y: Array) -> Array:
        """Each row's log-likelihood at a deviance of zero."""
        return 0.0 * (y if y.ndim == 1 else y[0])

    def divergence(self, y: Array, count: int) -> Array:
        """+1 or -1 where a predictor can go to that infinity without lowering the likelihood."""
        return namespace(y).tile(0.0 * y, (count, 1))

    def uninformative(self, y: Array, count: int) -> Array | None:
        """True where a row's likelihood does not depend on a predictor, if there are such rows."""
        return None

    def vanished(self, y: Array, eta: Array) -> Array | None:
        """+1 or -1 where a row's likelihood has all but reached a finite limit at that infinity.

        By default that is wherever a predictor that `vanishes` is far below zero.
        """
        return None

    def at_limit(self, eta: Array, moves: Sequence[tuple[Array, float]]) -> Array:
        """The limit of eta along these separating directions, each with its zero threshold."""
        xp = namespace(eta)
        for move, threshold in reversed(moves):  # an earlier direction dominates the later ones
            eta = xp.where(abs(move) > threshold, xp.sign(move) * FAR, eta)
        return eta

    def draw(self, eta: Array, random: np.random.Generator) -> Array:
        """A response for each row."""
        raise GLMError(f"The {self.name} family has no distribution to simulate from.")

    def tails(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """P(Y < y), P(Y > y) and P(Y = y), for quantile residuals."""
        raise GLMError(f"The {self.name} family has no distribution function.")


def trials_of(block: Block) -> Array:
    """Each row's trials: the total of a `cbind` response, or else its prior weight."""
    if "trials" in block.values:
        return 1.0 * block.values["trials"]
    freq = block.values.get("freq")
    return 1.0 * block.weights if freq is None else block.weights / (freq + (freq == 0))
