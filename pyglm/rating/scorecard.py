"""A logistic regression as points, and the reasons for a score (Siddiqi 2006)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, log
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arguments import check_count
from pyglm.arrays import Array
from pyglm.effects.which_rows import table_of
from pyglm.errors import GLMError, check_choice, listing, warn
from pyglm.formula.model import Model
from pyglm.model_frame.training import padded
from pyglm.rating.inputs import Inputs, Names
from pyglm.rating.lookup import lookup_table, samples_for
from pyglm.rating.shares import INTERCEPT, Shares
from pyglm.rating.spreadsheet import RatingTable
from pyglm.results.results import Results


@dataclass(frozen=True, repr=False, eq=False)
class Scorecard:
    """What `fit.scorecard` returns. It prints as its table.

    Attributes:
        table: The rows of a rating table, with `points` in place of relativities.

    >>> card = glm("Purchased ~ Gender + cut(Age, c(17, 40, 60))", ads, binomial()).scorecard()
    >>> list(card.table["variable"].unique())
    ['(Intercept)', 'Gender', 'Age']
    """

    table: RatingTable
    _scale: "_Scale" = field(repr=False)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str | None:
        return self.table._repr_html_()

    def points(self, newdata: object) -> pd.DataFrame:
        """Each row's points from each variable; NaN where `predict` gives that.

        >>> card = glm("Purchased ~ Gender + Age", ads, binomial()).scorecard()
        >>> list(card.points(ads).columns)
        ['(Intercept)', 'Gender', 'Age']
        """
        scale, fit, columns = self._scale, self._scale.shares.fits[0], {}
        frame = table_of(newdata.to_frame().T if isinstance(newdata, pd.Series) else newdata, fit)
        rows = fit.model.encode(frame, None, scale.unseen).rows  # which refuses as predict does
        for names in scale.shares.sets:
            found = scale.points(names, scale.shares.of_rows(names, frame, rows))
            columns[":".join(names) or INTERCEPT] = padded(found, rows, frame.n)
        return pd.DataFrame(columns, frame.index)

    def score(self, newdata: object) -> pd.Series:
        """The total of each row's points.

        >>> card = glm("Purchased ~ Age", ads, binomial()).scorecard()
        >>> card.score({"Age": [20, 50]}).is_monotonic_decreasing
        True
        """
        return self.points(newdata).sum(axis=1, skipna=False).rename("score")

    def reasons(self, newdata: object, n: int = 4, against: str = "best") -> pd.DataFrame:
        """The `n` variables that cost each row most points, and how many: `reason_1`, `lost_1`, ...

        Points are lost `against` the `"best"` row of the variable's table, or its `"average"` over
        the fit's rows. A variable that costs nothing is no reason, so some may be missing.

        >>> card = glm("Purchased ~ Gender + Age", ads, binomial()).scorecard()
        >>> card.reasons({"Gender": ["Male"], "Age": [55]}, 1)["reason_1"].tolist()
        ['Age']
        """
        check_count("n", n)
        check_choice("against", against, ("best", "average"))
        points, table = self.points(newdata).iloc[:, 1:], self.table
        if against == "best":
            target = table.groupby("variable").points.max()
        elif table.exposure.isna().any():
            raise GLMError("A saved model has no average. Pass newdata= to scorecard().")
        else:
            target = (table.points * table.exposure).groupby(table.variable).sum() / table.exposure[
                0
            ]
        lost = target[points.columns].to_numpy() - points.to_numpy()
        lost[~(lost > 1e-9 * abs(self._scale.factor))] = np.nan
        order = np.argsort(-lost, axis=1, kind="stable")[:, :n]
        columns: dict[str, Any] = {}
        for i, (which, own) in enumerate(
            zip(order.T, np.take_along_axis(lost, order, 1).T, strict=True), 1
        ):
            reason = pd.Categorical.from_codes(np.where(own > 0, which, -1), points.columns)
            columns |= {f"reason_{i}": reason, f"lost_{i}": own}
        return pd.DataFrame(columns, points.index)


@dataclass(frozen=True)
class _Scale:
    """From shares of the log odds to points."""

    shares: Shares
    unseen: str
    offset: float  # the score at log odds of 0
    factor: float
    limits: dict[Names, tuple[float, float]]  # what stands in for -inf and inf
    decimals: int | None

    def points(self, names: Names, share: Array) -> Array:
        low, high = self.limits[names]
        found = self.factor * np.nan_to_num(share, nan=np.nan, neginf=low, posinf=high)
        found += self.offset * (not names)
        return (found if self.decimals is None else found.round(self.decimals)) + 0.0


def scorecard(
    fit: Results,
    score: float = 600,
    odds: float = 50,
    pdo: float = 20,
    *,
    event: str | None = None,
    decimals: int | None = None,
    grid: Mapping[str, Any] | None = None,
    newdata: object = None,
    unseen: str = "error",
) -> Scorecard:
    """Points for each level, band or grid point, which add up to a score: the higher the better.

    A level whose estimate is infinite gets `pdo` points more than its variable's best other level,
    or less than its worst, with a warning.

    Args:
        score: The score at which the odds of good to bad are `odds`.
        odds: See `score`.
        pdo: The points that double those odds.
        event: Whether the response's event is `"bad"`, such as a default, or `"good"`. It is
            taken to be bad, unless the response's labels are those very words.
        decimals: How many to round the points to, before they are added; 0 for whole points.
        grid: As in `rating_table`. Scores use the curves themselves.
        newdata: As in `rating_table`.
        unseen: As in `predict`, for the table and for all that it scores.

    >>> card = glm("Purchased ~ Gender", ads, binomial()).scorecard(decimals=0)
    >>> card.table[["variable", "level", "points"]]
          variable   level  points
    0  (Intercept)           498.0
    1       Gender  Female     0.0
    2       Gender    Male    -6.0
    """
    other, label = map(str.lower, map(str, fit.model.classes[:2] or ("", "")))
    event = event or ("good" if label == "good" or other == "bad" else "bad")
    _check(fit, event, score=score, odds=odds, pdo=pdo)
    if decimals is not None:
        check_count("decimals", decimals, 0)
    samples = samples_for([fit], newdata, unseen, True)
    inputs = Inputs([fit], samples)
    shares = Shares(inputs, inputs.offsets, grid, unseen, merged=True)
    table = lookup_table(shares, samples[0] if samples else None)
    of_set = {names: table.variable == (":".join(names) or INTERCEPT) for names in shares.sets}
    limits = {names: _limits(shares, names, table.share[own]) for names, own in of_set.items()}
    if len(capped := table[np.isinf(table.share)]):
        warn(
            f"The rows of {listing(capped.variable + ' ' + capped.level)} all have one outcome, so "
            f"their points would be infinite. They get {pdo:g} points beyond the variable's other "
            "levels. To estimate them, pool levels or fit with method='firth'."
        )
    factor = pdo / log(2)
    signed = -factor if event == "bad" else factor
    scale = _Scale(shares, unseen, score - factor * log(odds), signed, limits, decimals)
    for names, own in of_set.items():
        table.loc[own, "share"] = scale.points(names, table.share[own].to_numpy())
    return Scorecard(RatingTable(table.rename(columns={"share": "points"})), scale)


def _limits(shares: Shares, names: Names, share: pd.Series) -> tuple[float, float]:
    """One doubling of the odds beyond the finite shares."""
    finite, curves = share[np.isfinite(share)], any(shares.cells[name].curve for name in names)
    if finite.empty or (curves and (len(finite) == 1 < len(share) or {-inf, inf} <= set(share))):
        raise GLMError(
            f"The predictors separate the outcomes, so {':'.join(names) or INTERCEPT!r} has no "
            "finite points. Fit with method='firth' or a penalty."
        )
    return finite.min() - log(2), finite.max() + log(2)


def _check(fit: Results, event: str, **numbers: float) -> None:
    if fit.layout.several or not fit.family.takes_labels or fit.family.link.name != "logit":
        raise GLMError(
            f"Points are scaled log odds, so scorecard() needs binomial() with its logit link, not "
            f"{fit.family!r}. For the log link, use rating_table()."
        )
    if isinstance(fit.model, Model) and fit.model.offset is True:
        raise GLMError("The offset was an array, which has no points. Give it by a column's name.")
    check_choice("event", event, ("bad", "good"))
    for name, value in numbers.items():
        if not (isinstance(value, Real) and (-inf if name == "score" else 0) < float(value) < inf):
            raise GLMError(f"{name}={value!r} must be a {'positive ' * (name != 'score')}number.")
