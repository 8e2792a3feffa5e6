"""Estimated marginal means, and pairwise comparisons of them, as in R's emmeans."""

import re
from dataclasses import dataclass
from math import inf, isfinite
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arguments import one_or_more
from pyglm.arrays import Array
from pyglm.data.variables import Factor, Level, label
from pyglm.effects.effects import Vcov, class_labels, mean_errors, mean_totaller, standard_errors
from pyglm.effects.groups import Labels
from pyglm.effects.margins import exponentiated
from pyglm.effects.multiplicity import ADJUSTMENTS, adjusted
from pyglm.effects.reference_grid import WEIGHTINGS, reference_grid, rows_of_levels
from pyglm.effects.settings import At, Names, crossed_index
from pyglm.effects.which_rows import sample_of
from pyglm.errors import GLMError, check_choice, check_level, listing
from pyglm.families.link import Link
from pyglm.formula.model import NO_OFFSET, Model
from pyglm.inference.covariance import using
from pyglm.inference.delta_method import wald_columns, wald_table
from pyglm.results.estimability import estimates
from pyglm.results.results import Results

_MOST_COMPARISONS = 200_000
_BATCH = 2**20  # entries of the comparisons' gradients at a time


def emmeans(
    fit: Results,
    factors: Names,
    by: Names = None,
    at: At = None,
    type: str = "response",
    weights: str = "equal",
    *,
    offset: float | None = None,
    newdata: object = None,
    vcov: str | ArrayLike | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Estimated marginal means: a row for each level, with `estimate`, `se`, `lower` and `upper`.

    The linear predictor is averaged over the levels of the other factors, with covariates at their
    means, and then back-transformed. A mean that is not estimable is NaN. With several linear
    predictors the response is averaged instead: for a multinomial, each class's probability. An
    ordinal fit's means are on the latent scale: the location less the mean of the thresholds.

    Args:
        factors: The data column, or columns, to give means for. The first varies fastest.
        by: Further columns, at each level of which the means are given.
        at: Values in place of a covariate's mean or a factor's levels, as in `{"Age": [30, 50]}`.
        type: `"response"` or `"link"`; or `"prob"` for an ordinal fit's class probabilities.
        weights: How to average over other factors: `"equal"`, `"proportional"` to their overall
            frequencies, or by the frequencies within the `"cells"` that the means are for.
        offset: A number in place of the model's offset, such as 0 for rates.
        newdata: Rows to take the levels, means and frequencies from; by default the fit's own.
        vcov: A robust covariance: a type such as `"HC3"`, or a matrix.
        level: The intervals' confidence level.

    >>> fit = glm("Purchased ~ Age + Gender", ads, binomial())
    >>> fit.emmeans("Gender", at={"Age": 40})["estimate"].round(2).to_dict()
    {'Female': 0.41, 'Male': 0.44}
    """
    check_level(level)
    means = _marginal_means(fit, vcov, factors, by, at, type, weights, offset, newdata)
    columns = wald_columns(*means.errors(means.rows), means.df(means.rows), level)
    if type == "response" and not fit.layout.several:
        columns = _back_transformed(columns, fit.family.link)
    return wald_table(columns, means.index(means.levels)).drop(columns=["statistic", "p_value"])


def pairwise(
    fit: Results,
    factor: Names,
    by: Names = None,
    at: At = None,
    against: Level | tuple[Level, ...] | None = None,
    adjust: str = "tukey",
    type: str = "response",
    weights: str = "equal",
    *,
    offset: float | None = None,
    newdata: object = None,
    vcov: str | ArrayLike | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Comparisons of marginal means, with tests and intervals that allow for their number.

    Each is a difference on the link scale, named `a - b`. With `type="response"` it is a ratio
    under the log link and an odds ratio under the logit link, named `a / b`; and with several
    linear predictors a difference of means. The other arguments are those of `emmeans`.

    Args:
        factor: The data column whose levels are compared; or several, for their combinations.
        by: Columns at each level of which the comparisons are made, as a family of their own.
        against: A control level to compare each other level with, in place of all pairs.
        adjust: `"tukey"`, `"holm"`, `"bonferroni"`, `"sidak"` or `"none"`. Tukey's method is for
            all pairs, so with `against` it gives way to Sidak's. Holm's has Bonferroni's intervals.

    >>> fit = glm("Visits ~ cut(Age, c(17, 30, 45, 60)) + Gender", ads, poisson())
    >>> list(fit.pairwise("Gender").index), len(fit.pairwise("Age"))
    (['Female / Male'], 3)
    """
    check_level(level)
    check_choice("adjust", adjust, ADJUSTMENTS)
    means = _marginal_means(fit, vcov, factor, by, at, type, weights, offset, newdata)
    first, second = _pairs(means, against)
    adjust = "sidak" if adjust == "tukey" and against is not None else adjust
    families = np.split(means.rows, len(means.rows) // means.count)
    columns = np.hstack([_compared(means, own, first, second, level, adjust) for own in families])
    ratios = (
        type == "response" and not fit.layout.several and fit.family.link.name in ("log", "logit")
    )
    names, sign = _level_names(means.levels), "/" if ratios else "-"
    contrasts: list[Level] = [
        f"{names[i]} {sign} {names[j]}" for i, j in zip(first, second, strict=True)
    ]
    index = means.index({"contrast": contrasts})
    return wald_table(exponentiated(columns) if ratios else columns, index)


@dataclass(frozen=True)
class _Means:
    """Marginal means in rows: by the `levels` fastest, then `by`, and then the model's `parts`."""

    fit: Results
    vcov: Vcov
    rows: Array  # a mean and its gradient; or if `linear`, an offset and a linear combination
    linear: bool
    levels: Labels
    by: Labels
    parts: Labels  # classes or linear predictors

    @property
    def count(self) -> int:
        """How many combinations of the levels there are."""
        return max(map(len, self.levels.values()), default=1)

    def df(self, rows: Array) -> Array | float:
        """As emmeans has them: t only for the gaussian and gamma families, or by a design."""
        fit = self.fit
        if fit.call.mixed and self.linear:
            return fit.df_of(rows[:, 1:])
        own = fit.robust is not None and fit.robust.df is not None
        return fit.df_wald if own or fit.family.normal or fit.family.var_power == 2 else inf

    @np.errstate(all="ignore")
    def errors(self, rows: Array) -> tuple[Array, Array]:
        """The estimates and standard errors of these means, or of differences of them."""
        if not self.linear:
            return mean_errors(self.fit, rows, self.vcov)
        estimate = rows[:, 0] + estimates(self.fit.solution, rows[:, 1:])
        se = standard_errors(self.fit, rows[:, 1:], self.vcov)
        return estimate, np.where(np.isfinite(estimate), se, np.nan)

    def index(self, rows: Labels) -> pd.Index:
        """With these rows in each group. Its levels are in the order of emmeans's columns."""
        index = crossed_index(self.parts, self.by, rows)
        if not isinstance(index, pd.MultiIndex):
            return index
        places = np.split(np.arange(index.nlevels), np.cumsum([len(self.parts), len(self.by)]))
        return index.reorder_levels(np.concatenate(places[::-1]).tolist())


def _marginal_means(
    fit: Results,
    vcov: Vcov,
    factors: Names,
    by: Names,
    at: At,
    kind: str,
    weights: str,
    offset: float | None,
    newdata: object,
) -> _Means:
    check_choice("type", kind, ("response", "link", *["prob"] * fit.family.categorical))
    check_choice("weights", weights if isinstance(weights, str) else f"{weights!r:.40}", WEIGHTINGS)
    fit, model = using(fit, vcov), fit.model
    if not isinstance(model, Model):
        raise GLMError(
            "Marginal means need a formula, to tell which columns make a factor. Fit with glm(), "
            "or use average_predictions()."
        )
    if offset is not None and not (isinstance(offset, Real) and isfinite(offset)):
        raise GLMError(f"offset={offset!r:.40} must be one number, such as 0 for rates.")
    if newdata is None and not fit.has_rows and weights == "equal":
        newdata = rows_of_levels(model, at, offset is None)
    sample = sample_of(fit, newdata, None if newdata is None or offset is None else NO_OFFSET)
    names, groups = ([] if x is None else one_or_more(x) for x in (factors, by))
    grid = reference_grid(model, sample, names + groups, at, weights, offset)
    levels, by_levels = grid.labels(grid.focal[: len(names)]), grid.labels(grid.focal[len(names) :])
    if fit.layout.predictors[-1].location and kind != "prob":
        *thresholds, location = np.split(
            _combinations(fit, *grid.model_matrix()), len(fit.layout.columns)
        )
        return _Means(fit, vcov, location - np.mean(thresholds, 0), True, levels, by_levels, {})
    if fit.layout.several and kind != "link":
        rows = np.vstack(grid.average(mean_totaller(fit), grid.axes).swapaxes(0, 1))
        return _Means(fit, vcov, rows, False, levels, by_levels, class_labels(fit))
    free = [own.name for own in fit.layout.predictors if not (own.fixed or own.nuisance)]
    parts = {"class" if fit.family.categorical else "part": free} if fit.layout.several else {}
    return _Means(
        fit, vcov, _combinations(fit, *grid.model_matrix()), True, levels, by_levels, parts
    )


def _combinations(fit: Results, matrix: Array, offset: Array) -> Array:
    """For each linear predictor and each row of X, its offset and its row of coefficients."""
    scale = abs(np.nan_to_num(matrix)).max(0, initial=0.0)
    matrix = np.where(abs(matrix) < 1e-14 * scale, 0.0, matrix)  # left by averaging contrasts
    layout, blocks = fit.layout, []
    for k, predictor in enumerate(layout.predictors):
        if not (predictor.fixed or predictor.nuisance):
            block = np.zeros((len(matrix), 1 + fit.layout.size))
            block[:, 0] = offset * predictor.offset
            block[:, 1:][:, layout.predictor == k] = matrix[:, layout.columns[k]]
            blocks.append(block)
    return np.vstack(blocks)


@np.errstate(all="ignore")
def _back_transformed(columns: Array, link: Link) -> Array:
    """Wald columns of linear predictors as those of means."""
    eta, ends = columns[0].copy(), columns[4:]
    if link.exponent not in (None, 0, 1):  # an interval that reaches eta = 0 ends there
        ends = np.where(ends * eta < 0, np.copysign(0.0, eta), ends)
    columns[0], columns[1] = link.linkinv(eta), columns[1] * abs(link.mu_eta(eta))
    columns[4:] = np.sort(link.linkinv(ends), axis=0)
    return columns


def _pairs(means: _Means, against: Level | tuple[Level, ...] | None) -> tuple[Array, Array]:
    """The positions of the first and the second level of each comparison."""
    count, levels = means.count, means.levels
    if count < 2:
        raise GLMError(
            f"{listing(levels) or 'The grid'} has one value, so there is nothing to compare. Name "
            "a factor, or give a number's values in at=, such as {'Age': [30, 50]}."
        )
    if against is None:
        if (total := len(means.rows) * (count - 1) // 2) > _MOST_COMPARISONS:
            raise GLMError(
                f"There are {total:,} pairs, and {_MOST_COMPARISONS:,} are the most. Compare with "
                "one level by against=, or choose some levels with at=."
            )
        first, second = np.triu_indices(count, 1)
        return first, second
    wanted, matches = one_or_more(against), np.ones(count, bool)
    if len(wanted) != len(levels):
        raise GLMError(f"against={against!r} must give one level of each of {listing(levels)}.")
    for (name, own), value in zip(levels.items(), wanted, strict=True):
        if not (found := Factor(np.empty(0), tuple(own)).positions([value]) == 0).any():
            known = listing(dict.fromkeys(own), 10)
            raise GLMError(f"against={value!r} is not a level of {name!r}, which has {known}.")
        matches &= found
    control = matches.argmax()
    return np.delete(np.arange(count), control), np.full(count - 1, control)


def _compared(
    means: _Means, rows: Array, first: Array, second: Array, level: float, adjust: str
) -> Array:
    """The Wald columns of one family of comparisons, adjusted for its size."""
    found = []
    for batch in np.array_split(np.arange(len(first)), len(first) * rows.shape[1] // _BATCH + 1):
        left, right = rows[first[batch]], rows[second[batch]]
        differences = left - right
        differences[abs(differences) < 1e-13 * abs(left)] = 0.0  # equal but for rounding
        found.append(np.broadcast_arrays(*means.errors(differences), means.df(differences)))
    estimate, se, df = np.hstack(found)
    df = df if np.ndim(means.df(rows[:1])) else float(df[0])
    columns = wald_columns(estimate, se, df, level)
    columns[3], critical = adjusted(columns[2], df, level, adjust)
    columns[4:] = estimate - critical * se, estimate + critical * se
    return columns


def _level_names(levels: Labels) -> list[str]:
    """Numbers follow their column's name, and a name that holds an operator is in parentheses."""
    parts = []
    for name, own in levels.items():
        words = list(map(label, own))
        numeric = pd.to_numeric(pd.Series(words), errors="coerce").notna().all()
        parts.append([name * bool(numeric) + word for word in words])
    names = map(" ".join, zip(*parts, strict=True))
    return [f"({name})" if re.search(r"[-+*/]", name) else name for name in names]
