"""The Hosmer-Lemeshow test of a binomial fit's calibration."""

import numpy as np
import pandas as pd

from pyglm.arguments import check_count
from pyglm.arrays import Array
from pyglm.effects.metrics import totals_by_score
from pyglm.effects.observed import gather, scored_sample
from pyglm.effects.sample import Given
from pyglm.errors import GLMError
from pyglm.results.results import Results


def hosmer_lemeshow(
    fit: Results,
    groups: int = 10,
    *,
    newdata: object = None,
    offset: Given | None = None,
    weights: Given | None = None,
    y: Given | None = None,
    unseen: str = "error",
) -> pd.Series:
    """Hosmer and Lemeshow's (1980) test of a binomial fit: `statistic`, `df` and `p_value`.

    As in `ResourceSelection::hoslem.test`, it is Pearson's chi-squared of the events and the
    non-events in groups cut at quantiles of the fitted probability. Each trial counts as a row.

    Args:
        groups: How many groups to cut. Ties can leave fewer, and `df` is their number less 2.
        newdata: A holdout, with the options of `metrics`. Nothing was estimated from it, so `df`
            is the number of groups.

    >>> float(glm("Purchased ~ Age", ads, binomial()).hosmer_lemeshow(5)["df"])
    3.0
    """
    from scipy.special import chdtrc, expit

    if fit.layout.several or not fit.family.takes_labels:
        raise GLMError(
            f"hosmer_lemeshow() needs a binomial fit, not {fit.family.name}. Compare actual with "
            "expected by lift(), or fit one class against the others."
        )
    if newdata is None and not fit.call.has_likelihood:
        raise GLMError(
            "hosmer_lemeshow() needs independent rows, which a survey or GEE fit has not. Use "
            "plot_calibration()."
        )
    check_count("groups", groups, 3)
    sample = scored_sample(fit, newdata, None, offset, weights, y, unseen)
    trials, events, log_odds = gather(fit, sample, 2, lambda rows: [rows.y[0], rows.log_odds])
    if (wrong := abs(trials - np.rint(trials)) > 1e-8 * trials).any():
        raise GLMError(
            f"hosmer_lemeshow() counts trials, but a row has the weight {trials[wrong][0]:g}. "
            "With such weights, use plot_calibration() or metrics()."
        )
    trials = np.rint(trials)
    shares = np.array([events, 1 - events, expit(log_odds), expit(-log_odds)])
    counts, *cells = totals_by_score(log_odds, trials, *(shares * trials))
    group = _quantile_groups(counts, groups)
    observed, expected = np.reshape([np.bincount(group, cell) for cell in cells], (2, -1))
    df = group[-1] + 1 - 2 * (newdata is None)
    if df < 1:
        raise GLMError(
            f"The fitted probabilities fall into {group[-1] + 1} group(s), and the test needs 3. "
            "Compare the model with a larger one by anova()."
        )
    with np.errstate(divide="ignore", invalid="ignore"):  # under separation, 0 may be expected
        statistic = np.where(observed == expected, 0.0, (observed - expected) ** 2 / expected).sum()
    return pd.Series({"statistic": statistic, "df": df, "p_value": chdtrc(df, statistic)})


def _quantile_groups(counts: Array, groups: int) -> Array:
    """The group, from 0, of each of some ascending values that occur so many times.

    The cuts are the distinct quantiles of R's default type, 7 in Hyndman and Fan (1996). Groups
    are closed on the right, and the first on the left too. Only the values' ranks matter.
    """
    reached = np.cumsum(counts)
    groups = min(groups, 2 * int(reached[-1]))  # any more would cut nowhere new
    place = (reached[-1] - 1) * np.arange(groups + 1) / groups
    low, high = (np.searchsorted(reached, f(place), "right") for f in (np.floor, np.ceil))
    cuts = np.unique((low + high) / 2)
    group = np.searchsorted(cuts[1:], np.arange(len(counts)))
    return np.unique(group, return_inverse=True)[1]
