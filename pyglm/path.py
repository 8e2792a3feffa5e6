"""Fits along a sequence of lambdas. Nothing here depends on the family."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.errors import ConvergenceWarning, GLMError, listing, warn
from pyglm.estimation.solution import Solution
from pyglm.fit import Fit, estimate, new_fit
from pyglm.model_frame.coefficients import AnyModel, CoefficientLayout
from pyglm.model_frame.placement import placed
from pyglm.model_frame.training import Training
from pyglm.penalised.problem import Problem, column_sds
from pyglm.solving import penalised_problem

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SATURATED = 0.999  # of the null deviance explained, past which the default sequence ends
_LEAST_L1_RATIO = 1e-3  # ridge never reaches zero, so its sequence starts as this one's would


@dataclass(frozen=True)
class Grid:
    """The lambdas asked for: those given, or `count` of them down to `min_ratio` of the first."""

    lambdas: Array | None
    count: int
    min_ratio: float | None

    def __post_init__(self) -> None:
        if not (isinstance(self.count, Integral) and self.count >= 1):
            raise GLMError(f"n_lambdas={self.count!r} must be a whole number of 1 or more.")
        ratio = self.min_ratio
        if ratio is not None and not (isinstance(ratio, Real) and 0 < ratio < 1):
            raise GLMError(f"lambda_min_ratio={ratio!r} must lie between 0 and 1, such as 1e-4.")
        if self.lambdas is None:
            return
        given = np.atleast_1d(np.asarray(self.lambdas))
        numbers = given.ndim == 1 and len(given) and given.dtype.kind in "fiu"
        if not (numbers and (given >= 0).all() and np.isfinite(given).all()):
            raise GLMError(f"lambdas= must be numbers, zero or more, not {listing(given.ravel())}.")
        vars(self)["lambdas"] = np.unique(given.astype(float))[::-1]

    def values(self, problem: Problem, model: AnyModel, rows: int) -> Array:
        """glmnet's sequence, unless one was given."""
        if self.lambdas is not None:
            return self.lambdas
        # Slightly more, so that rounding leaves no coefficient at the first lambda.
        first = (
            problem.largest_lambda() * (1 + 1e-9) / max(problem.penalty.l1_ratio, _LEAST_L1_RATIO)
        )
        if not first > 0:
            raise GLMError(
                "There is no path: no penalised column varies with the response. "
                "Add terms, or give some a factor that is neither zero nor infinite."
            )
        ratio = self.min_ratio or (1e-2 if rows < np.count_nonzero(model.assign) else 1e-4)
        return first * ratio ** np.linspace(0, 1, self.count)


class PenalisedPath:
    """Penalised fits from the largest lambda to the smallest. `glm_path` returns one.

    >>> path = glm_path("Purchased ~ Age + Gender", ads, binomial(), n_lambdas=20)
    >>> path.coef.shape, path.fit(path.lambdas[1]).nonzero
    ((20, 3), ['Age'])
    """

    def __init__(self, call: Call, model: AnyModel, training: Training, grid: Grid) -> None:
        self.call, self.model, self.training = call, model, training
        problem = penalised_problem(call, model, placed(training, call.control).design)
        self._penalty = problem.penalty
        lambdas = grid.values(problem, model, training.design.rows.n)
        self.layout, self.null_deviance = CoefficientLayout.of(call, model), problem.null_deviance
        self.solutions: list[Solution] = []
        for solution in problem.solve(lambdas):
            self.solutions.append(solution)
            if grid.lambdas is None and solution.deviance < (1 - _SATURATED) * self.null_deviance:
                break
        self.lambdas: Array = lambdas[: len(self.solutions)].copy()
        warn_if_unconverged(self.lambdas, self.solutions)

    def __len__(self) -> int:
        return len(self.lambdas)

    def __getitem__(self, step: int) -> Fit:
        """The fit at this position along the path."""
        penalty = replace(self._penalty, lam=self.lambdas[step])
        call = replace(self.call, penalty=penalty)
        return new_fit(call, self.layout, self.solutions[step], self.training)

    def fit(self, lam: float) -> Fit:
        """The fit at any lambda: from the path if it is there, else solved exactly.

        >>> glm_path("Purchased ~ Age", ads, binomial()).fit(0.02).penalty
        lasso(0.02)
        """
        penalty = replace(self._penalty, lam=lam)
        if len(found := np.flatnonzero(abs(self.lambdas - lam) <= 1e-12 * lam)):
            return self[found[0]]
        self.training.check()
        return estimate(replace(self.call, penalty=penalty), self.model, self.training)

    def predict(self, newdata: Any = None, type: str = "response", **options: Any) -> pd.DataFrame:
        """Predictions with a column for each lambda. The arguments are those of a fit's.

        >>> glm_path("Purchased ~ Age", ads, binomial()).predict({"Age": [30, 50]}).shape
        (2, 100)
        """
        parts = [self[step].predict(newdata, type, **options) for step in range(len(self))]
        return pd.concat(parts, axis=1, keys=self._index)

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self.lambdas, name="lambda")

    @cached_property
    def _coefs(self) -> Array:
        return np.array([solution.coef for solution in self.solutions])

    @property
    def coef(self) -> pd.DataFrame:
        """A row for each lambda, and a column for each coefficient (and class, if multinomial)."""
        first = self[0].coef
        if first.ndim == 1:
            coefs = np.where(first.isna(), np.nan, self._coefs[:, self.layout.reported])
            return pd.DataFrame(coefs, self._index, first.index, copy=False)
        columns = pd.MultiIndex.from_product([first.columns, first.index])
        return pd.DataFrame(self._coefs, self._index, columns, copy=True)

    @property
    def table(self) -> pd.DataFrame:
        """By lambda: how many slopes are `nonzero`, the `deviance`, and the share `explained`.

        Where theta is estimated it is shown instead of that share, as deviances depend on it.
        """
        used = np.array([self.layout.any_by_column(coef != 0) for coef in self._coefs])
        table = pd.DataFrame({"nonzero": used[:, self.model.assign > 0].sum(1)}, self._index)
        table["deviance"] = [solution.deviance for solution in self.solutions]
        if self.call.family.pending:
            return table.assign(theta=[solution.family.parameter for solution in self.solutions])
        return table.assign(explained=1 - table["deviance"] / self.null_deviance)

    def plot(
        self, ax: "Axes | None" = None, *, standardize: bool = True, labels: int = 10
    ) -> "Figure":
        """Draw each coefficient against lambda, and return the figure.

        Args:
            ax: The matplotlib axes to draw on; by default new ones.
            standardize: Whether to draw each coefficient times its column's standard deviation.
            labels: How many of the largest to name.

        >>> figure = glm_path("Purchased ~ Age + Gender", ads, binomial()).plot()
        """
        from pyglm.plots.paths import plot_path

        self.training.check()
        coef = self.coef
        column = self.layout.column[self.layout.reported]
        if standardize:
            coef *= column_sds(self.training.design)[column]
        slopes = coef.loc[:, self.model.assign[column] > 0]
        return plot_path(slopes, self.table["nonzero"], standardize, labels, ax)

    def __repr__(self) -> str:
        return f"{self.title('Path')}\n\n{self.table.to_string(max_rows=20)}"

    def title(self, what: str) -> str:
        model = self.call.formula or "a matrix"
        return f"{what} of {model}, {self.call.family!r}, l1_ratio = {self._penalty.l1_ratio:g}"


def warn_if_unconverged(lambdas: Array, solutions: Sequence[Solution]) -> None:
    unconverged = [
        float(f"{lam:.3g}") for lam, s in zip(lambdas, solutions, strict=True) if not s.converged
    ]
    if unconverged:
        warn(
            f"The fit did not converge at lambda = {listing(unconverged)}. "
            "Raise Control(max_iter=), or end the path at a larger lambda.",
            ConvergenceWarning,
        )
