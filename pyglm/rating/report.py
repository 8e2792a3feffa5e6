"""One HTML file with the evidence that a reviewer asks of a model."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from pyglm.effects.actual_expected import cell_names, error_bars, pooled, table_by, variables_in
from pyglm.effects.bands import date_name
from pyglm.effects.lift import double_lift_table, lift_table, lorenz_table, other_means
from pyglm.effects.metrics import Lorenz, sample_metrics
from pyglm.effects.observed import scored_sample
from pyglm.effects.sample import Given, Sample
from pyglm.effects.which_rows import sample_of
from pyglm.errors import GLMError
from pyglm.rating.by_column import BINS, by_each_column
from pyglm.rating.inputs import Inputs
from pyglm.rating.lookup import lookup_table
from pyglm.rating.page import Page, figure, table
from pyglm.rating.rating_table import exposure_offsets
from pyglm.rating.shares import Shares
from pyglm.rating.svg import Series, chart, element
from pyglm.refusals import check_offered
from pyglm.results.results import Results
from pyglm.results.summary import fit_notes
from pyglm.saving.atomic import PathLike, as_path, replacing
from pyglm.version import __version__

_MOST_LEVELS = 30  # in one chart
_MOST_ROWS = 500  # in one table
_EFFECTS = {"log": ("Relativities", "Relativity"), "logit": ("Odds ratios", "Odds ratio")}


def report(
    fit: Results,
    path: PathLike,
    newdata: object = None,
    *,
    by: Given | Sequence[Given | list[Given]] = (),
    other: Results | Given | None = None,
    title: str = "Model report",
    **options: Any,
) -> None:
    """Write one HTML file, which loads nothing and runs nothing, for a reviewer.

    It has the metrics, lift and the Lorenz curve, actual against expected by each column of the
    model, the relativities and the summary. It takes the options of `metrics`.

    Args:
        path: The file to write.
        newdata: A holdout; by default the fit's own rows.
        by: More to show actual against expected by. A list within the list is a two-way table.
        other: Another model, as in `double_lift`.
        title: The page's heading.

    >>> from tempfile import TemporaryDirectory
    >>> fit = glm("Visits ~ Age + Gender", ads[:300], poisson())
    >>> with TemporaryDirectory() as folder:
    ...     fit.report(f"{folder}/visits.html", ads[300:], by="EstimatedSalary")
    """
    as_path(path)
    sample, page = scored_sample(fit, newdata, **options), Page(title)
    more = variables_in(by, sample)
    if more or other is not None:
        check_offered(fit.call, "actual_expected")
    curve = Lorenz.of(fit, sample) if _is_offered(fit, "actual_expected") else None
    _model(page.section("Model"), fit)
    if _is_offered(fit, "metrics"):
        found = _metrics(fit, sample_metrics(fit, sample, curve), newdata, options.get("exposure"))
        table(page.section("Metrics"), found)
    if curve is not None:
        rows = f"{sample.design.rows.n:,} {'rows of the fit' if newdata is None else 'new rows'}"
        guide = f"On the {rows}. If the model is right, 95% of error bars reach the expected rate."
        section = page.section("Ranking", guide)
        _rates(section, "Lift: by predicted rate", fit, lift_table(fit, sample, BINS, curve))
        _lorenz(figure(section, "Lorenz curve: by share of exposure, lowest rates first"), curve)
        if other is not None:
            means = other_means(fit, other, sample, newdata, options)
            rates = double_lift_table(fit, sample, means, BINS)
            _rates(section, "Double lift: by this model's prediction over the other's", fit, rates)
        section = page.section("Actual and expected", guide)
        for own in by_each_column(fit, sample) + [table_by(fit, sample, x, BINS) for x in more]:
            _rates(section, " by ".join(str(x or "") for x in own.index.names), fit, own)
    if not fit.layout.several:
        _effects(
            page, fit, sample_of(fit, None) if newdata is not None and fit.has_rows else sample
        )
    element(page.section("Summary"), "pre", str(fit.summary()).strip("\n"))
    element(page.body, "small", f"Made by pyglm {__version__}.")
    with replacing(path) as file:
        file.write(page.encoded())


def _is_offered(fit: Results, operation: str) -> bool:
    with suppress(GLMError):
        check_offered(fit.call, operation)
        return True
    return False


def _model(section: Element, fit: Results) -> None:
    element(element(section, "p"), "code", fit.call)
    omitted = f", after {fit.omitted:,} with a missing value were left out" * bool(fit.omitted)
    element(section, "p", f"It was fitted to {fit.nobs:,} observations{omitted}.")
    for note in fit_notes(fit):
        element(section, "p", note)


def _metrics(fit: Results, found: pd.Series, newdata: object, exposure: Any) -> pd.DataFrame:
    """Those of a holdout, under those of the fit's rows if it has them."""
    rows = {"Rows of the fit" if newdata is None else "New rows": found}
    if newdata is not None and isinstance(exposure, str | None):
        with suppress(GLMError):  # a saved model, or an exposure that only the new rows have
            own = sample_metrics(fit, scored_sample(fit, exposure=exposure))
            rows = {"Rows of the fit": own, **rows}
    return pd.DataFrame(rows).T


def _rates(section: Element, caption: str, fit: Results, rates: pd.DataFrame) -> None:
    parent, shown = figure(section, caption), pooled(rates, _MOST_LEVELS)
    if shown is not rates:
        element(parent, "small", f"Of {len(rates):,} levels, those with most exposure.")
    joined = shown is rates and rates.index.nlevels == 1
    series = [
        Series(name, key, shown[f"{key}_rate"].to_numpy(), joined and key != "actual")
        for key, name in {
            "expected": "Expected",
            "other": "Other model",
            "actual": "Actual",
        }.items()
        if key in shown
    ]
    bars, exposure = error_bars(fit, shown, 0.95), shown.exposure.to_numpy()
    chart(parent, caption, cell_names(shown.index), series, bars, exposure)
    table(parent, pooled(rates, _MOST_ROWS), folded=True)


def _lorenz(parent: Element, curve: Lorenz) -> None:
    exposure, actual, expected = lorenz_table(curve, 200).to_numpy().T
    series = [
        Series("Expected", "expected", expected, dots=False),
        Series("Actual", "actual", actual, dots=False),
        Series("No ranking", "neutral", exposure, dots=False),
    ]
    chart(parent, "Lorenz curve", exposure, series)
    element(parent, "small", f"The raw Gini index, twice the area enclosed, is {curve.gini:.3f}.")


def _effects(page: Page, fit: Results, sample: Sample) -> None:
    """Each table of `rating_table`; under other links, in the linear predictor's units."""
    link = fit.family.link.name
    title, name = _EFFECTS.get(link, ("Effects", "Effect on the linear predictor"))
    try:
        inputs = Inputs([fit], [sample])
        multipliers = exposure_offsets(inputs, (), None)[1]
        shares = Shares(inputs, [x for x in inputs.offsets if x not in multipliers])
        found = lookup_table(shares, None)
    except GLMError as error:
        page.section(title, f"They cannot be shown. {error}")
        return
    section = page.section(title, "Each is against the variable's base level, or a middle value.")
    found[name] = np.exp(found.share) if link in _EFFECTS else found.share
    for variable, own in found[1:].groupby("variable", sort=False):
        parent, cells = figure(section, variable), shares.cells.get(variable)
        curve = bool(cells and cells.curve)
        shown = own.dropna(subset="from") if curve else _extremes(own, _MOST_LEVELS)
        if not curve and len(shown) < len(own):
            element(parent, "small", f"Of {len(own):,} levels, the lowest and the highest.")
        x = shown["from"].to_numpy() if curve else list(shown.level)
        series = Series(name, "expected", shown[name].to_numpy(), curve, not curve)
        dated = curve and shares.whole.holds_dates(variable)
        chart(parent, variable, x, [series], spell=date_name if dated else None)
        table(parent, _extremes(own, _MOST_ROWS).set_index("level")[[name]], folded=True)


def _extremes(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    if len(rows) <= count:
        return rows
    return rows.sort_values("share").iloc[np.r_[: count // 2, -count // 2 : 0]]
