"""Choosing lambda by k-fold cross-validation."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.rows import Rows
from pyglm.errors import GLMError, check_choice
from pyglm.families import Family
from pyglm.fit import Fit
from pyglm.model_frame.placement import placed
from pyglm.path import PenalisedPath, warn_if_unconverged
from pyglm.penalised.losses import MEASURES, aucs
from pyglm.solving import penalised_problem

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class CrossValidation:
    """A path, with a measure of error on held-out rows at each lambda. `cv_glm` returns one.

    Attributes:
        path: The `PenalisedPath` on all the rows.
        table: By lambda: the measure's `mean` over the folds, its `se`, and how many slopes are
            `nonzero`.
        lambda_min: The lambda with the best mean: the least loss, or the greatest AUC.
        lambda_1se: The largest lambda whose mean is within one standard error of that.

    >>> cv = cv_glm("Purchased ~ Age + Gender", ads, binomial(), folds=5, seed=1)
    >>> cv.lambda_min <= cv.lambda_1se
    True
    """

    def __init__(self, path: PenalisedPath, rows: Rows, folds: int, measure: str) -> None:
        self.path, self.folds, self.measure = path, folds, measure
        training = replace(path.training, design=path.training.design.with_rows(rows))
        design = placed(training, path.call.control).design
        weights = _fold_weights(design.rows, folds, measure)
        used = np.flatnonzero(weights)
        if len(used) < 2:
            raise GLMError("Fewer than two folds hold any weight. Use other folds.")
        weights = weights[used]
        scores = np.array([_held_out(path, design, fold, measure) for fold in used.tolist()])
        if measure != "auc":
            scores /= weights[:, None]
        mean = np.average(scores, 0, weights)
        with np.errstate(invalid="ignore"):  # a loss is infinite where a held-out mean is invalid
            variance = np.average((scores - mean) ** 2, 0, weights)
        se = np.sqrt(variance / (len(weights) - 1))
        self.table = path.table[["nonzero"]].assign(mean=mean, se=se)[["mean", "se", "nonzero"]]
        loss = -mean if measure == "auc" else mean
        best = int(loss.argmin())
        self.lambda_min = float(path.lambdas[best])
        self.lambda_1se = float(path.lambdas[np.argmax(loss <= loss[best] + se[best])])

    @property
    def lambdas(self) -> Array:
        """The lambdas tried, largest first."""
        return self.path.lambdas

    def fit(self, lam: float | str = "1se") -> Fit:
        """The fit to all the rows at `"1se"`, `"min"` or any lambda.

        >>> cv = cv_glm("Purchased ~ Age", ads, binomial(), folds=3, seed=1)
        >>> cv.fit("min").penalty.lam == cv.lambda_min
        True
        """
        if isinstance(lam, str):
            check_choice("lam", lam, ("1se", "min"))
            lam = self.lambda_min if lam == "min" else self.lambda_1se
        return self.path.fit(lam)

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """The coefficients at `lambda_1se`, which is glmnet's default too."""
        return self.fit().coef

    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        lam: float | str = "1se",
        **options: Any,
    ) -> Any:
        """The predictions of `fit(lam)`."""
        return self.fit(lam).predict(newdata, type, **options)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the measure against lambda with both choices marked, and return the figure.

        >>> figure = cv_glm("Purchased ~ Age", ads, binomial(), folds=3).plot()
        """
        from pyglm.plots.paths import plot_losses

        return plot_losses(self.table, self._choices(), self._measure_name(), ax)

    def _choices(self) -> dict[str, float]:
        return {"min": self.lambda_min, "1se": self.lambda_1se}

    def _measure_name(self) -> str:
        if self.measure == "deviance" and self.path.call.family.estimated:
            return "-2 log-likelihood"
        return MEASURES[self.measure]

    def __repr__(self) -> str:
        choices = self._choices()
        chosen = self.table.loc[list(choices.values())].reset_index().set_axis(list(choices))
        title = self.path.title(f"{self.folds}-fold cross-validation")
        return f"{title}\nMeasure: {self._measure_name()}\n\n{chosen.to_string()}"


def _fold_weights(rows: Rows, folds: int, measure: str) -> Array:
    """The total weight of each fold. For the AUC, a fold with weight must hold both classes."""

    def sums(block: Block) -> Array:
        y, wt, fold = map(to_host, (block.y, block.weights, block.values["group"]))
        parts = (wt, wt * y, wt * (1 - y)) if measure == "auc" else (wt,)
        return np.array([np.bincount(fold.astype(np.intp), part, folds) for part in parts], float)

    weights, *by_class = rows.reduce(sums)
    for name, totals in zip(("successes", "failures"), by_class, strict=False):
        if len(empty := np.flatnonzero((totals == 0) & (weights > 0))):
            raise GLMError(
                f"measure='auc' needs both classes in every fold, but fold {empty[0] + 1} of "
                f"{folds} has no {name}. Use fewer folds with stratify=True, or another measure."
            )
    return weights


def _held_out(path: PenalisedPath, design: Design, fold: int, measure: str) -> Array:
    """A fold's total loss, or its AUC, at each lambda of the path fitted to the other folds."""
    test = design.with_rows(design.rows.view(_only(lambda group: group == fold)))
    train = design.with_rows(design.rows.view(_only(lambda group: group != fold)))
    try:
        problem = penalised_problem(path.call, path.model, train)
    except GLMError as error:
        raise GLMError(f"With fold {fold + 1} held out: {error} Other folds may help.") from None
    solutions = list(problem.solve(path.lambdas))
    warn_if_unconverged(path.lambdas, solutions)
    if measure == "auc":
        return aucs(test, solutions)
    return to_host(test.rows.reduce(problem.loss(solutions, measure)))


def _only(chosen: Callable[[Array], Array]) -> Callable[[Block], Block]:
    return lambda block: block.with_values(wt=block.weights * chosen(block.values["group"]))


def check_folds(folds: object, stratify: object) -> None:
    if not (isinstance(folds, Integral) or hasattr(folds, "__len__")):
        raise GLMError(f"folds={folds!r} must be a whole number, or a label for each row.")
    if not isinstance(stratify, bool | np.bool_):
        raise GLMError(
            "stratify= must be True or False: the strata come from the response. "
            "For other strata, give each row's fold as folds=."
        )
    if stratify and not isinstance(folds, Integral):
        raise GLMError(
            "stratify=True draws random folds, so folds= must be their number, not labels. "
            "Leave one of the two out."
        )


def in_folds(
    path: PenalisedPath, folds: int | str | ArrayLike, stratify: bool, seed: int | None
) -> tuple[Rows, int]:
    """The path's rows with their fold as the value "group", and how many folds there are."""
    training, rows = path.training, path.training.design.rows
    if not isinstance(folds, Integral):
        rows, count = training.grouped([folds])
        if count < 2:
            raise GLMError("folds= has the same label in every row. It needs two or more.")
        return rows, count
    count, random = int(folds), np.random.default_rng(seed)
    if not 2 <= count <= rows.n:
        raise GLMError(f"folds={count} must be from 2 to the number of rows, {rows.n:,}.")
    groups = np.resize(np.arange(count, dtype=np.min_scalar_type(count)), rows.n)
    if stratify:
        groups[_by_stratum(rows, path.call.family, count, random)] = groups.copy()
    else:
        random.shuffle(groups)
    return training.with_values(group=groups), count


def _by_stratum(rows: Rows, family: Family, count: int, random: np.random.Generator) -> Array:
    """The rows' positions, sorted by stratum and at random within each.

    Dealt to `count` folds in turn, every stratum is then shared out to within one row. A stratum
    is a class, or `count` neighbours in the order of the response. Rows of zero weight come last.
    """
    y = rows.column(lambda block: np.where(to_host(block.weights) > 0, to_host(block.y), np.inf))
    order = random.permutation(rows.n)
    order = order[np.argsort(y[order], kind="stable")]
    if family.categorical or (family.takes_labels and np.isin(y, (0, 1, np.inf)).all()):
        return order
    strata = order[: np.count_nonzero(y < np.inf) // count * count].reshape(-1, count)
    random.permuted(strata, axis=1, out=strata)
    return order
