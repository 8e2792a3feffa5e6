"""How well a fit predicts: its losses, its discrimination and its calibration."""

from collections.abc import Callable, Iterator
from functools import partial
from math import nan, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.control import Control
from pyglm.design.block import Block
from pyglm.effects.observed import Observed, gather, observer, scored_sample
from pyglm.effects.sample import Given, Sample
from pyglm.errors import GLMError
from pyglm.estimation.iwls import iwls
from pyglm.families import binomial
from pyglm.model_frame.matrix import from_matrix
from pyglm.results.results import Results

_TIE = 1e-12  # predictions that differ by less than this, relatively, differ only by rounding
_GATHERED_VALUES = 2**24  # the most that one pass gathers, if there are many classes


def tied_runs(score: Array) -> tuple[Array, Array]:
    """The order that sorts the scores, and where in it each run of equal scores starts."""
    order = np.argsort(score)
    score = score[order]
    size = np.where(np.isfinite(score), abs(score), 0.0)
    typical = np.median(size[:: len(size) // 10_000 + 1])
    rises = score[1:] > score[:-1] + _TIE * (size[:-1] + typical)
    return order, np.flatnonzero(np.append(True, rises))


def totals_by_score(score: Array, *amounts: Array) -> list[Array]:
    """The sum of each amount at each distinct score, from the lowest score up."""
    order, starts = tied_runs(score)
    ordered = [amount.take(order) for amount in amounts]
    return ordered if len(starts) == len(order) else [np.add.reduceat(x, starts) for x in ordered]


class Roc(NamedTuple):
    """The false and true positive rates, from the highest threshold down. Ties make a diagonal."""

    false: Array
    true: Array

    @classmethod
    @np.errstate(invalid="ignore")  # the rates are NaN if only one outcome occurs
    def of(cls, score: Array, y: Array, weights: Array) -> "Roc":
        totals = totals_by_score(score, weights * (1 - y), weights * y)
        false, true = (np.append(0.0, np.cumsum(total[::-1])) for total in totals)
        return cls(false / false[-1], true / true[-1])

    @property
    def auc(self) -> float:
        """P(an event outranks a non-event), with half for a tie (Hanley and McNeil 1982)."""
        return float(np.trapezoid(self.true, self.false))

    @property
    def ks(self) -> float:
        """The largest distance between the distribution functions of the two groups' scores."""
        return float(abs(self.true - self.false).max())


class Lorenz(NamedTuple):
    """The totals at each predicted rate, from the lowest up, and the area of a perfect ranking."""

    exposure: Array
    actual: Array
    expected: Array
    perfect: float

    @classmethod
    def of(cls, fit: Results, sample: Sample) -> "Lorenz":
        columns = gather(fit, sample, 3, lambda rows: [rows.exposure, rows.y[0], rows.mean[0]])
        weights, exposure, y, mu = columns if columns[1].all() else columns[:, columns[1] > 0]
        if not len(mu) or np.isnan(mu).any():
            return cls(unknown := np.array([nan]), unknown, unknown, nan)
        size, amount, some = weights * exposure, weights * y, np.flatnonzero(y)
        # The zeros, which are most of an insurer's rows, tie without being sorted.
        rates = np.append(y[some] / exposure[some], 0)
        best = totals_by_score(
            rates, np.append(size[some], size @ (y == 0)), np.append(amount[some], 0)
        )
        size, amount, expected = totals_by_score(mu / exposure, size, amount, weights * mu)
        return cls(size, amount, expected, _area(*best))

    @property
    def gini(self) -> float:
        """Twice the area between the diagonal and the curve of the shares of the totals."""
        return _area(self.exposure, self.actual) / (float(self.actual.sum()) or nan)

    @property
    def normalised_gini(self) -> float:
        """Cov(rate, rank of predicted rate) / Cov(rate, rank of rate)."""
        return _area(self.exposure, self.actual) / (self.perfect or nan)


def _area(exposure: Array, actual: Array) -> float:
    below = np.cumsum(exposure)
    return float(actual @ (2 * below - exposure - below[-1]) / below[-1])


def roc_curves(fit: Results, sample: Sample) -> Iterator[Roc]:
    """A binomial's curve, or that of each class against the others."""
    if not fit.family.categorical:
        weights, y, log_odds = gather(fit, sample, 2, lambda rows: [rows.y[0], rows.log_odds])
        yield Roc.of(log_odds, y, weights)
        return
    classes = len(fit.model.classes)
    step = min(max(_GATHERED_VALUES // (2 * sample.design.rows.n), 1), classes)
    for first in range(0, classes, step):
        read = partial(_class_columns, slice(first, first + step))
        weights, *columns = gather(fit, sample, 2 * step, read)
        half = len(columns) // 2
        yield from map(partial(Roc.of, weights=weights), columns[:half], columns[half:])


def _class_columns(classes: slice, rows: Observed) -> list[Array]:
    return [*rows.mean[classes], *rows.y[classes]]


def metrics(
    fit: Results,
    newdata: object = None,
    *,
    exposure: Given | None = None,
    offset: Given | None = None,
    weights: Given | None = None,
    y: Given | None = None,
    unseen: str = "error",
) -> pd.Series:
    """Measures of prediction, on the fit's own rows or on a holdout.

    Every fit has `deviance`, `mean_deviance` (per unit of weight), `rmse` and `gini`, which is 0
    for a random ranking and 1 for a perfect one. A binomial also has `auc`, `ks`, `brier` and
    `calibration_slope`, in which each trial counts as a row. A multinomial has `auc`, the mean
    over its classes of each against the others, `brier` and `accuracy`.

    Args:
        newdata: Rows with their response; by default the fit's own.
        exposure: For `gini`, which ranks rows by their mean per unit of exposure. By default
            exp(offset) under a log link, and otherwise 1.
        offset: The new rows' offset, as in `predict`.
        weights: The new rows' weights. Those that the fit had by name are re-evaluated.
        y: The new rows' response, if the formula does not give it.
        unseen: As in `predict`. `"nan"` leaves out, with a warning, rows with a new level.

    >>> fit = glm("Purchased ~ Age", ads[:300], binomial())
    >>> list(fit.metrics(ads[300:]).index)
    ['deviance', 'mean_deviance', 'rmse', 'gini', 'auc', 'ks', 'brier', 'calibration_slope']
    """
    family = fit.family
    if exposure is not None and family.takes_labels:
        raise GLMError(
            f"exposure= is for counts and amounts. A {family.name} fit is ranked by its "
            "probabilities, so leave it out."
        )
    return sample_metrics(fit, scored_sample(fit, newdata, exposure, offset, weights, y, unseen))


def sample_metrics(fit: Results, sample: Sample, lorenz: Lorenz | None = None) -> pd.Series:
    """`metrics`, perhaps with the sample's Lorenz curve at hand."""
    family = fit.family
    losses = sample.design.rows.reduce(partial(_losses, observer(fit, sample.design)))
    total, deviance, squares, brier, correct = losses
    if not total > 0:
        raise GLMError("No rows are left: each has a weight of zero.")
    found = {"deviance": deviance, "mean_deviance": deviance / total, "rmse": sqrt(squares / total)}
    if family.categorical:
        areas = [area for curve in roc_curves(fit, sample) if (area := curve.auc) >= 0]
        auc = float(np.mean(areas)) if areas else nan
        found |= {"gini": 2 * auc - 1, "auc": auc, "brier": brier / total}
        found["accuracy"] = correct / total
    elif family.takes_labels:
        wt, events, log_odds = gather(fit, sample, 2, lambda rows: [rows.y[0], rows.log_odds])
        curve = Roc.of(log_odds, events, wt)
        found |= {"gini": 2 * curve.auc - 1, "auc": curve.auc, "ks": curve.ks}
        found["brier"] = brier / total
        found["calibration_slope"] = _calibration_slope(log_odds, events, wt, fit.call.control)
    else:
        found["gini"] = (lorenz or Lorenz.of(fit, sample)).normalised_gini
    return pd.Series(found, dtype=float)


def _losses(observe: Callable[[Block], Observed], block: Block) -> Array:
    """Weighted sums of 1, the deviance, the squared error, Brier's score and the correct class."""
    rows = observe(block)
    y, mu, weights = rows.y, rows.mean, rows.weights
    squares = (y - mu) ** 2
    # Over the trials of a proportion y, the mean of (outcome - mu)^2 is (y - mu)^2 + y (1 - y).
    brier = (squares + y * (1 - y)).sum(0)
    correct = y[mu.argmax(0), np.arange(len(weights))] if len(y) > 1 else 0 * weights
    table = np.array([np.ones(len(weights)), rows.deviance, squares.mean(0), brier, correct])
    return (table if block.zero_weight is None else np.where(weights > 0, table, 0.0)) @ weights


def _calibration_slope(log_odds: Array, y: Array, weights: Array, control: Control) -> float:
    """The slope of a logistic regression of the outcomes on the predicted log odds (Cox 1958)."""
    certain = np.isinf(log_odds)
    if (y[certain] != (log_odds[certain] > 0)).any():
        return nan
    if certain.any():  # if they came true, they add nothing to the likelihood at a positive slope
        log_odds, y, weights = log_odds[~certain], y[~certain], weights[~certain]
    if not len(y) or not 0 < y.mean() < 1 or np.ptp(log_odds) <= _TIE * abs(log_odds).max():
        return nan
    given, control = None if (weights == 1).all() else weights, Control(threads=control.threads)
    call = Call(formula=None, family=binomial(), control=control, weights=given)
    training = from_matrix(call, log_odds[:, None], y, add_intercept=True)[1]
    solution = iwls(training.design, call.family, call.control, np.array([0.0, 1.0]), warm=True)
    if solution.infinite is not None and solution.infinite[1]:
        return float(solution.infinite[1] * np.inf)
    return nan if solution.aliased[1] else float(solution.coef[1])
