"""How well predictions rank the rows: lift, double lift and the Lorenz curve."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arguments import check_count
from pyglm.arrays import Array, to_host
from pyglm.comparison.same_rows import check_same_rows
from pyglm.comparison.scope import response_of
from pyglm.design.block import Block
from pyglm.effects.actual_expected import totals
from pyglm.effects.bands import Bins, cuts_between, number_bands, sorted_ranges
from pyglm.effects.metrics import Lorenz
from pyglm.effects.observed import observer, scored_sample
from pyglm.effects.sample import Given, Sample
from pyglm.errors import GLMError, warn
from pyglm.formula.response import numeric
from pyglm.refusals import check_offered
from pyglm.results.predict import predict
from pyglm.results.results import Results


def lift(
    fit: Results,
    newdata: object = None,
    *,
    bins: Bins = 10,
    exposure: Given | None = None,
    offset: Given | None = None,
    weights: Given | None = None,
    y: Given | None = None,
    unseen: str = "error",
) -> pd.DataFrame:
    """Actual against expected in bins of equal exposure, from the lowest predicted rate up.

    The columns are those of `actual_expected`, and `lift`: the bin's actual rate over that of all
    the rows. Equal predictions stay together, so there may be fewer bins than were asked for.
    `bins` may also be the edges of bands of the predicted rate.

    >>> table = glm("Purchased ~ Age", ads, binomial()).lift(bins=4)
    >>> len(table), int(table["rows"].sum())
    (4, 400)
    """
    return lift_table(fit, scored_sample(fit, newdata, exposure, offset, weights, y, unseen), bins)


def lift_table(
    fit: Results, sample: Sample, bins: Bins, curve: Lorenz | None = None
) -> pd.DataFrame:
    """A Lorenz curve at hand spares a sort, which is 1.7x quicker."""
    observe, edges = observer(fit, sample.design), bins
    if curve is not None:
        ranges = sorted_ranges(curve.expected / curve.exposure, curve.exposure, bins)
        edges = [-np.inf, *cuts_between(ranges)]
    bands = number_bands(fit.family, sample.design.rows, lambda b: observe(b).rate, edges, "bin")
    table = _numbered(totals(fit, sample, [bands])[0], bins)
    return table.assign(lift=table.actual_rate * table.exposure.sum() / table.actual.sum())


def _numbered(table: pd.DataFrame, bins: Bins) -> pd.DataFrame:
    return table if np.ndim(bins) else table.set_axis(pd.RangeIndex(1, len(table) + 1, name="bin"))


def double_lift(
    fit: Results, other: Results | Given, newdata: object = None, *, bins: Bins = 10, **options: Any
) -> pd.DataFrame:
    """Actual against two models, in bins by the ratio of this one's prediction to the other's.

    The first and last bins hold the rows on which they disagree most, and the better model is the
    nearer to the actual rate there. The columns are those of `actual_expected`, whose options it
    takes, and the other model's `other`, `other_rate` and `other_ratio`.

    Args:
        other: A fit; or each row's mean under another model, such as the premium that is now
            charged, as a column, an expression or an array.
        newdata: A holdout. Without one, another fit must have the same rows.
        bins: How many bins; or their edges, as ratios such as `[0.9, 1, 1.1]`.

    >>> fit = glm("Visits ~ Age", ads, poisson())
    >>> list(fit.double_lift(fit.update(". ~ Gender"), bins=4).columns[-3:])
    ['other', 'other_rate', 'other_ratio']
    """
    sample = scored_sample(fit, newdata, **options)
    return double_lift_table(fit, sample, other_means(fit, other, sample, newdata, options), bins)


def double_lift_table(fit: Results, sample: Sample, means: Array, bins: Bins) -> pd.DataFrame:
    if (absent := np.isnan(means)).any():
        warn(f"{absent.sum():,} row(s) have no prediction from the other model, and are left out.")
    sample = sample.with_read("other", means, lambda _: means)
    rows, observe = sample.design.rows.view(_where_known), observer(fit, sample.design)

    def ratio(block: Block) -> Array:
        mu, theirs = observe(block).mean[0], to_host(block.values["other"])
        if (np.minimum(mu, theirs) < 0).any():
            raise GLMError(
                "double_lift() divides two predictions, and some are negative. Use "
                "actual_expected(), by their difference."
            )
        return np.where(mu == theirs, 1.0, mu / theirs)

    bands = number_bands(fit.family, rows, ratio, bins, "bin")
    sample = replace(sample, design=sample.design.with_rows(rows))
    return _numbered(totals(fit, sample, [bands])[0], bins)


def _where_known(block: Block) -> Block:
    other = block.values["other"]
    return block.with_values(wt=block.weights * (other == other))


def other_means(
    fit: Results, other: Results | Given, sample: Sample, newdata: object, options: dict[str, Any]
) -> Array:
    """The other model's prediction for each of the sample's rows."""
    if isinstance(other, Results):
        check_offered(other.call, "lift")
        if newdata is None:
            try:
                check_same_rows([fit, other])
            except GLMError as error:
                raise GLMError(f"{error} Or pass newdata=, the rows to compare on.") from None
            observe = observer(other, design := other.training.design)
            if design.rows.n == sample.design.rows.n:
                return design.rows.column(lambda block: observe(block).mean[0])
        else:
            _check_same_response(fit, other)
        data = sample.frame if newdata is None else newdata
        offset = options.get("offset") if other.solution.totals.has_offset else None
        means = predict(other, data, offset=offset, unseen=options.get("unseen", "error"))
        other = means.to_numpy()
    return np.asarray(numeric(sample.evaluate("other", other), "other"), float)


def _check_same_response(fit: Results, other: Results) -> None:
    ours, theirs = response_of(fit.model), response_of(other.model)
    if fit.formula and other.formula and ours != theirs:
        raise GLMError(
            f"This fit predicts {ours!r} and the other {theirs!r}, which may be on different "
            f"scales, as a count and a rate are. Pass the other's predictions of {ours!r} as an "
            "array."
        )


def lorenz(
    fit: Results, newdata: object = None, *, points: int = 100, **options: Any
) -> pd.DataFrame:
    """The Lorenz curve: shares of the totals among the rows of lowest predicted rate.

    At each of `points` even steps of the share of `exposure`, it has the share of the `actual`
    response and of the `expected`. `attrs["gini"]` is twice the area between the diagonal and the
    whole curve of `actual`; `metrics` divides that by the same for a perfect ranking. It takes the
    options of `actual_expected`.

    >>> glm("Purchased ~ Age", ads, binomial()).lorenz(points=2)["exposure"].tolist()
    [0.0, 0.5, 1.0]
    """
    check_count("points", points)
    return lorenz_table(Lorenz.of(fit, scored_sample(fit, newdata, **options)), points)


@np.errstate(divide="ignore", invalid="ignore")  # the shares of a total of zero
def lorenz_table(curve: Lorenz, points: int) -> pd.DataFrame:
    at = np.linspace(0, 1, points + 1)
    exposure, actual, expected = (np.append(0.0, np.cumsum(total)) for total in curve[:3])
    shares = [np.interp(at * exposure[-1], exposure, own) / own[-1] for own in (actual, expected)]
    table = pd.DataFrame({"exposure": at, "actual": shares[0], "expected": shares[1]})
    table.attrs["gini"] = curve.gini
    return table
