"""Choosing lambda by cross-validation. Nothing here depends on the family."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.rows import Rows
from pyglm.errors import GLMError, check_choice
from pyglm.model_frame.placement import placed
from pyglm.model_frame.training import Training
from pyglm.path import PenalisedPath, warn_if_unfinished
from pyglm.penalised.losses import MEASURES
from pyglm.solving import penalised_problem


class CrossValidation:
    """A path, with the loss on held-out rows at each lambda. `cv_glm` returns one.

    Attributes:
        path: The `PenalisedPath` on all the rows.
        table: By lambda: the `mean` loss over the folds, its `se`, and how many slopes are
            `nonzero`.
        lambda_min: The lambda with the least mean loss.
        lambda_1se: The largest lambda whose mean loss is within one standard error of that.

    >>> cv = cv_glm("Purchased ~ Age + Gender", ads, binomial(), folds=5, seed=1)
    >>> cv.lambda_min <= cv.lambda_1se
    True
    """

    def __init__(self, path: PenalisedPath, rows: Rows, folds: int, measure: str) -> None:
        self.path, self.folds, self.measure = path, folds, measure
        training = replace(path.training, design=path.training.design.with_rows(rows))
        design = placed(training, path.call.control).design
        results = [_held_out(path, design, fold, measure) for fold in range(folds)]
        results = [result for result in results if result[1] > 0]
        if len(results) < 2:
            raise GLMError("Fewer than two folds hold any weight. Use other folds.")
        totals, weights = map(np.array, zip(*results, strict=True))
        mean = totals.sum(0) / weights.sum()
        with np.errstate(invalid="ignore"):  # a loss is infinite where a held-out mean is invalid
            variance = np.average((totals / weights[:, None] - mean) ** 2, 0, weights)
        se = np.sqrt(variance / (len(weights) - 1))
        self.table = path.table[["nonzero"]].assign(mean=mean, se=se)[["mean", "se", "nonzero"]]
        best = int(mean.argmin())
        self.lambda_min = float(path.lambdas[best])
        self.lambda_1se = float(path.lambdas[np.argmax(mean <= mean[best] + se[best])])

    @property
    def lambdas(self) -> Array:
        """The lambdas tried, largest first."""
        return self.path.lambdas

    def fit(self, lam: float | str = "1se") -> Any:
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
    def coef(self) -> Any:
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

    def plot(self, ax: Any = None) -> Any:
        """Draw the loss against lambda with both choices marked, and return the figure.

        >>> figure = cv_glm("Purchased ~ Age", ads, binomial(), folds=3).plot()
        """
        from pyglm.plots.paths import plot_losses

        return plot_losses(self.table, self._choices(), self._loss_name(), ax)

    def _choices(self) -> dict[str, float]:
        return {"min": self.lambda_min, "1se": self.lambda_1se}

    def _loss_name(self) -> str:
        estimated = self.path.call.family.estimated
        return (
            "-2 log-likelihood"
            if estimated and self.measure == "deviance"
            else MEASURES[self.measure]
        )

    def __repr__(self) -> str:
        choices = self._choices()
        chosen = self.table.loc[list(choices.values())].reset_index().set_axis(list(choices))
        title = self.path.title(f"{self.folds}-fold cross-validation")
        return f"{title}\nMeasure: {self._loss_name()}\n\n{chosen.to_string()}"


def _held_out(path: PenalisedPath, design: Design, fold: int, measure: str) -> tuple[Array, float]:
    """The summed loss on a fold at each lambda, fitted to the other folds; and its weight."""
    held = design.rows.view(_only(lambda group: group == fold))
    weight = held.reduce(lambda block: float(block.weights.sum()))
    if weight == 0:
        return np.zeros(len(path)), 0.0
    others = design.with_rows(design.rows.view(_only(lambda group: group != fold)))
    try:
        problem = penalised_problem(path.call, path.model, others)
    except GLMError as error:
        raise GLMError(f"With fold {fold + 1} held out: {error} Other folds may help.") from None
    solutions = list(problem.solve(path.lambdas))
    warn_if_unfinished(path.lambdas, solutions)
    return to_host(held.reduce(problem.loss(solutions, measure))), weight


def _only(chosen: Callable[[Array], Array]) -> Callable[[Block], Block]:
    return lambda block: block.with_values(wt=block.weights * chosen(block.values["group"]))


def in_folds(training: Training, folds: Any, seed: Any) -> tuple[Rows, int]:
    """The rows with their fold as the value "group", and how many folds there are."""
    rows = training.design.rows
    if not isinstance(folds, Integral):
        if not (isinstance(folds, str) or hasattr(folds, "__len__")):
            raise GLMError(f"folds={folds!r} must be a whole number, or a label for each row.")
        rows, count = training.grouped([folds])
        if count < 2:
            raise GLMError("folds= has the same label in every row. It needs two or more.")
        return rows, count
    count = int(folds)
    if not 2 <= count <= rows.n:
        raise GLMError(f"folds={count} must be from 2 to the number of rows, {rows.n:,}.")
    groups = np.resize(np.arange(count, dtype=np.min_scalar_type(count)), rows.n)
    np.random.default_rng(seed).shuffle(groups)
    return training.with_values(group=groups), count
