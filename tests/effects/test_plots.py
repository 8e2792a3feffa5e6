import io
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.metrics import roc_curve

from pyglm import (
    GLMError,
    SeparationWarning,
    binomial,
    glm,
    glm_fit,
    glm_path,
    lasso,
    load,
    multinomial,
    negative_binomial,
    poisson,
    zero_inflated,
)
from pyglm.plots import canvas, residuals

R = json.loads((Path(__file__).parents[1] / "reference" / "checking.json").read_text())


@pytest.fixture(autouse=True)
def _no_display():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def points(ax):
    return np.asarray(ax.collections[0].get_offsets())


def band(ax, k=0):
    """The lower and upper edges of a filled band, from left to right."""
    edges = pd.DataFrame(ax.collections[k].get_paths()[0].vertices).groupby(0)[1]
    return edges.min().to_numpy(), edges.max().to_numpy()


def words(label):
    return " ".join(label.split())


def legend(owner):
    (box,) = getattr(owner, "legends", None) or [owner.get_legend()]
    return [words(label.get_text()) for label in (box.get_title(), *box.get_texts())]


def test_the_panels_show_the_diagnostics(rows):
    rows.loc[3, "x"] = np.nan
    fit = glm("count ~ x + g", rows, "quasipoisson", weights="k - 1", na_action="exclude")
    used = (rows.k > 1) & rows.x.notna()
    influence, pearson = fit.influence()[used], fit.residuals("pearson")[used]
    fitted, qq, scale, leverage = fit.plot().axes
    standardised = pearson / np.sqrt(fit.dispersion * (1 - influence.hat))
    assert_allclose(points(fitted), np.c_[fit.linear_predictors[used], pearson])
    assert_allclose(points(qq)[:, 1], np.sort(abs(influence.rstandard)))
    assert_allclose(points(scale)[:, 1] ** 2, abs(standardised))
    assert_allclose(points(leverage), np.c_[influence.hat, standardised])
    worst = set(influence.cooks_distance.nlargest(3).index.astype(str))
    for ax in (leverage, fit.plot(4).axes[0]):
        assert {label.get_text() for label in ax.texts} == worst


def test_many_rows_become_a_density(rows, monkeypatch):
    monkeypatch.setattr(canvas, "_MOST_POINTS", 100)
    (ax,) = glm("y ~ x", rows, binomial()).plot(1).axes
    assert ax.images[0].get_array().sum() == len(rows)


def test_the_trend_of_a_line_is_the_line(rows):
    ax = pyplot.subplot()
    canvas.trend(ax, rows.z.to_numpy(), 3 - 2 * rows.z.to_numpy(), rows.k.to_numpy())
    x, y = ax.lines[0].get_data()
    assert_allclose(y, 3 - 2 * x, atol=1e-9)


def test_curves_are_predictions(rows):
    fit = glm("count ~ ns(x, 3) * h + factor(k) + offset(log(t))", rows, poisson())
    along, _, levels = fit.plot_terms(level=0.9).axes
    held = {"k": rows.k.mode()[0], "t": 1}
    for line, area, h in zip(along.lines, along.collections, "uv", strict=False):
        grid = pd.DataFrame({"x": line.get_xdata(), "h": h, **held})
        expected = fit.predict(grid, se_fit=True, level=0.9)
        assert_allclose(line.get_ydata(), expected.fit)
        assert_allclose(area.get_paths()[0].vertices[:, 1].max(), expected.upper.max())
    assert len(along.lines) == 2
    assert [tick.get_text() for tick in levels.get_xticklabels()] == list("1234")


def test_curves_of_other_fits(rows, tmp_path):
    fit = glm("y ~ x + d", rows, binomial())
    fit.save(tmp_path / "model.json")
    expected = fit.plot_terms("x").axes[0].lines[0].get_xydata()
    X = np.c_[np.ones(len(rows)), rows.x, rows.d]
    for figure in (
        glm_fit(X, rows.y, binomial()).plot_terms("x2"),
        load(tmp_path / "model.json").plot_terms("x", newdata=rows),
    ):
        assert_allclose(figure.axes[0].lines[0].get_xydata(), expected, atol=1e-9)


def test_tables_are_drawn_in_the_axes_given(rows):
    fit = glm("y ~ x + g", rows, binomial())
    figure, (first, second, third, fourth) = pyplot.subplots(1, 4)
    assert fit.plot_coefficients("g", exponentiate=True, ax=first) is figure
    assert_allclose(first.lines[1].get_xdata(), np.exp(fit.coef[["gb", "gc"]]))
    fit.plot_calibration(bins=4, ax=second)
    assert_allclose(
        second.lines[1].get_xydata(), fit.lift(bins=4)[["expected_rate", "actual_rate"]]
    )
    fit.plot_lift(rows[:200], ax=third)
    assert_allclose(third.lines[1].get_ydata(), fit.lift(rows[:200]).actual_rate)
    fit.plot_actual_expected("h", ax=fourth)
    assert_allclose(fourth.lines[0].get_ydata(), fit.actual_expected("h").expected_rate)
    assert pyplot.get_fignums() == [figure.number]


def test_labels_stay_text(rows):
    odd = rows.assign(g=rows.g.map({"a": "$0_$", "b": r"$\oops$", "c": "_c"}))
    odd = odd.rename(columns={"x": "$^$"}).set_axis([f"${i}^$" for i in rows.index])
    fit = glm("y ~ `$^$` * g", odd, binomial())
    figure, axes = pyplot.subplots(2, 2)
    fit.plot(1, ax=axes[0, 0])
    fit.plot_coefficients(ax=axes[0, 1])
    fit.plot_terms(ax=axes[1])
    with pyplot.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawn := io.StringIO(), format="svg")
    for label in ("$0_$", r"$\oops$", "_c", "$^$"):
        assert f">{label}<" in drawn.getvalue()


def test_undefined_estimates_and_rows(rows):
    rows.loc[rows.g == "c", "count"] = 0
    rows.loc[rows["count"].idxmax(), "g"] = "alone"
    with pytest.warns(SeparationWarning):
        fit = glm("count ~ g + x + I(2 * x)", rows, poisson())
    notes = fit.plot_coefficients(exponentiate=True).axes[0].texts
    assert [note.get_text() for note in notes] == ["no finite estimate", "aliased"]
    assert len(points(fit.plot().axes[3])) == (rows.g != "c").sum() - 1
    assert fit.plot_terms("g").axes[0].lines[0].get_ydata()[-1] == 0


def test_bad_input(rows):
    fit = glm("y ~ x", rows, binomial())
    for draw, message in [
        (lambda: fit.plot(7), "which=7"),
        (lambda: fit.plot(ax=pyplot.subplot()), "4 panel"),
        (lambda: fit.plot_terms("z"), "no column 'z'"),
        (lambda: fit.plot_coefficients("z"), "no term 'z'"),
    ]:
        with pytest.raises(GLMError, match=message):
            draw()


def test_thinning_keeps_the_extremes_and_the_counts(monkeypatch):
    rng = np.random.default_rng(0)
    data = {"x": (x := rng.normal(size=30_000)), "y": x + rng.standard_t(4, len(x))}
    fit = glm("y ~ x", data)
    whole = fit.plot()
    monkeypatch.setattr(residuals, "_MOST_ROWS", 8_000)
    monkeypatch.setattr(residuals, "_EXTREMES", 100)
    table, thinned = residuals.row_diagnostics(fit, 3), fit.plot()
    assert len(table) < 9_000
    assert table["count"].sum() == pytest.approx(30_000, rel=0.04)
    for ours, expected in zip(thinned.axes, whole.axes, strict=True):
        assert [t.get_text() for t in ours.texts] == [t.get_text() for t in expected.texts]
        np.testing.assert_allclose(ours.get_xlim(), expected.get_xlim(), atol=0.02)


def test_arguments_of_the_wrong_kind_are_refused(rows):
    fit = glm("z ~ x", rows)
    for draw, message in (
        (lambda: fit.plot(id_n="a"), "id_n='a'"),
        (lambda: fit.plot(1, ax=3), "matplotlib's axes"),
        (lambda: fit.plot_coefficients(3), "no term 3"),
    ):
        with pytest.raises(GLMError, match=message):
            draw()


def test_interactions_get_curves_and_the_rest_is_named(rows):
    fit = glm("count ~ x * g * h + d + offset(log(t))", rows, poisson())
    figure = fit.plot_terms("x")
    assert legend(figure) == ["g, h", "a, u", "a, v", "b, u", "b, v", "c, u", "c, v"]
    line, d = figure.axes[0].lines[3], rows.d.mode()[0]
    grid = {"x": line.get_xdata(), "g": "b", "h": "v", "d": d, "t": 1}
    assert_allclose(line.get_ydata(), fit.predict(grid))
    assert words(figure.get_supxlabel()).startswith(f"Fixed: d = {d}, offset = 0. With 95%")
    fit.plot_terms("x", by=[], ax=(ax := pyplot.subplots()[1]))
    assert f"g = {rows.g.mode()[0]}, h = {rows.h.mode()[0]}" in words(ax.texts[0].get_text())


def test_numbers_and_large_factors_as_moderators(rows):
    rows["m"] = np.arange(len(rows)) % 8
    quartiles = np.sort(rows.z)[[150, 300, 450]]
    fit = glm("t ~ x * z", rows)
    assert legend(fit.plot_terms("x")) == ["z", *(f"{q:.4g}" for q in quartiles)]
    assert len(glm("t ~ x * factor(m)", rows).plot_terms("x").axes[0].lines) == 8
    rows["m"] = np.arange(len(rows)) % 12
    assert legend(glm("t ~ x * factor(m)", rows).plot_terms("x"))[0] == "m (6 commonest of 12)"


def test_panels_share_a_scale_that_one_vast_interval_does_not_flatten(rows):
    fit = glm("count ~ x + g + z", rows, poisson())
    assert len({ax.get_ylim() for ax in fit.plot_terms().axes}) == 1
    assert len({ax.get_ylim() for ax in fit.plot_terms(sharey=False).axes}) == 3
    vague = fit.vcov()
    vague.loc["gc", "gc"] = 100
    assert fit.plot_terms(vcov=vague).axes[0].get_ylim()[1] < 20


def test_bands_take_a_covariance(rows):
    fit = glm("count ~ x", rows, poisson())
    (ax,) = fit.plot_terms(vcov="HC3", level=0.8, type="link").axes
    X = np.c_[np.ones(200), ax.lines[0].get_xdata()]
    width = norm.ppf(0.9) * np.sqrt((X @ fit.vcov("HC3").to_numpy() * X).sum(1))
    assert_allclose(band(ax), X @ fit.coef + [[-1], [1]] * width)
    (own,) = glm("count ~ x", rows, poisson(), vcov="HC3").plot_terms(level=0.8, type="link").axes
    assert_allclose(band(own), band(ax))
    assert "intervals" not in fit.update(penalty=lasso(0.01)).plot_terms().get_supxlabel()


@pytest.mark.parametrize("source", ["memory", "parts", "new"])
def test_overlays(rows, source):
    rows.loc[3, "x"] = np.nan
    data = (lambda: (rows[:250], rows[250:])) if source == "parts" else rows
    fit, used = glm("count ~ x + z + offset(log(t))", data, poisson()), rows.dropna()
    new = {"newdata": used} if source == "new" else {}
    shown = fit.plot_terms("x", overlay="data", **new).axes[0].collections[1].get_offsets()
    assert_allclose(shown, np.c_[used.x, used["count"] / used.t])
    at = used.assign(z=np.sort(used.z)[len(used) // 2], t=1)
    ratio = used["count"] / fit.predict(used)
    for type, expected in [
        (None, fit.predict(at, "link") + ratio - 1),
        ("response", fit.predict(at) * ratio),
    ]:
        (ax,) = fit.plot_terms("x", overlay="residuals", type=type, **new).axes
        assert_allclose(ax.collections[1].get_offsets(), np.c_[used.x, expected], atol=1e-12)


def test_points_go_with_their_level_and_many_are_sampled(rows, monkeypatch):
    fit = glm("z ~ factor(k) * h", rows, weights="d")
    (ax,) = fit.plot_terms("k", overlay="data").axes
    for dots, h in zip(ax.collections[1::2], "uv", strict=True):
        own, (x, y) = rows[(rows.h == h) & (rows.d > 0)], dots.get_offsets().T
        assert_allclose([x.round() + 1, y], [own.k, own.z])
    monkeypatch.setattr("pyglm.plots.terms._MOST_POINTS", 100)
    figure = glm_fit(np.c_[rows.x], rows.z).plot_terms(overlay="data")
    x, y = figure.axes[0].collections[1].get_offsets().T
    assert f"a sample of {len(x)} rows" in words(figure.get_supxlabel())
    assert 70 < len(x) < 130
    assert_allclose(x, rows.x[rows.z.isin(y)])


def test_class_probabilities(rows):
    fit = glm("g ~ x * h", rows, multinomial())
    figure = fit.plot_terms("x")
    assert legend(figure) == ["g", "a", "b", "c"]
    for ax, h in zip(figure.axes, "uv", strict=True):
        expected = fit.predict({"x": ax.lines[0].get_xdata(), "h": h}, se_fit=True)
        assert ax.get_title() == f"h = {h}"
        assert_allclose([line.get_ydata() for line in ax.lines], expected["fit"].T)
        assert_allclose(band(ax, 2), [expected["lower"]["c"], expected["upper"]["c"]])
    for overlay in ("data", "residuals"):  # which agree where the model is saturated
        (ax,) = glm("g ~ h", rows, multinomial()).plot_terms(overlay=overlay).axes
        shares = [dots.get_offsets()[:, 1] for dots in ax.collections[1::2]]
        assert_allclose(shares, pd.crosstab(rows.g, rows.h, normalize="columns"))


def test_the_mean_and_the_parts_of_a_zero_inflated_fit(rows):
    rows.loc[::3, "count"] = 0
    fit = glm("count ~ x", rows, zero_inflated(), zero="~ z")
    for type in ("response", "zero"):
        line = fit.plot_terms(type=type).axes[1].lines[0]
        grid = {"x": np.sort(rows.x)[300], "z": line.get_xdata()}
        assert_allclose(line.get_ydata(), fit.predict(grid, type))


def test_empty_cells_are_left_out(rows):
    used = rows[(rows.g != "c") | (rows.h != "v")]
    figure = glm("z ~ g * h", used).plot_terms("g")
    drawn = [line.get_ydata() for line in figure.axes[0].lines]
    assert_allclose(drawn, used.pivot_table("z", "h", "g"))
    assert "cannot estimate" in words(figure.get_supxlabel())
    (ax,) = glm("z ~ x + g * h", used).plot_terms("x", by=["g", "h"]).axes
    assert [np.isnan(line.get_ydata()).all() for line in ax.lines] == [False] * 5 + [True]


@pytest.mark.parametrize("spell", [str, str.upper])
def test_no_long_label_is_cut_or_clipped(rows, spell):
    names = {
        "x": spell("Mean annual household income, before tax"),
        "g": spell("highest_level_of_education_of_the_mother"),
    }
    levels = {g: spell(f"Woman with a degree in mathematics, {g}") for g in "abc"}
    data = rows.assign(g=rows.g.map(levels)).rename(columns=names)
    formula = "y ~ `{x}` * {g} + h".format(**names)
    fit = glm(formula, data, binomial())
    for figure in (
        fit.plot_terms(),
        fit.plot_terms("h"),
        fit.plot_coefficients(),
        fit.plot_binned_residuals(names["g"]),
        glm_path(formula, data, binomial()).plot(),
    ):
        figure.draw_without_rendering()
        box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert min(box.x0, box.y0, width - box.x1, height - box.y1) >= 0
        assert all(min(ax.bbox.size) > 2 * figure.dpi for ax in figure.axes)
        assert not figure.findobj(lambda x: "…" in getattr(x, "get_text", str)())


@pytest.mark.parametrize("bins", [3, 6, 10, 40])
def test_tick_labels_do_not_overlap(rows, bins):
    figure, axes = pyplot.subplots(1, 3, figsize=(12, 4), layout="constrained")
    glm("y ~ x", rows, binomial()).plot_actual_expected("round(z * 20)", bins=bins, ax=axes[0])
    figure.draw_without_rendering()
    ticks = axes[0].get_xticklabels()
    for left, right in pairwise(ticks):
        slanted = 0 < left.get_rotation() < 90
        assert slanted or left.get_window_extent().x1 <= right.get_window_extent().x0


def test_dates_stay_dates(rows):
    rows["day"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(rows.index % 101, unit="D")
    fit = glm("z ~ day + x", rows)
    assert (
        f"day = {rows.day.sort_values().iloc[300]:%Y-%m-%d}" in fit.plot_terms("x").get_supxlabel()
    )
    for figure in (fit.plot_terms("day", overlay="data"), fit.plot_binned_residuals("day")):
        figure.draw_without_rendering()
        assert "Feb" in [tick.get_text() for tick in figure.axes[0].get_xticklabels()]


def test_roc_curves(rows, monkeypatch):
    fit = glm("y ~ g + d", rows, binomial(), weights="k")
    (ax,) = fit.plot_roc().axes
    expected = roc_curve(rows.y, fit.fitted.round(12), sample_weight=rows.k)[:2]
    assert_allclose(ax.lines[1].get_data(), expected)
    assert legend(ax)[1:] == [f"AUC = {fit.metrics().auc:.3f}"]
    monkeypatch.setattr("pyglm.plots.checks._ROC_POINTS", 40)
    fit = glm("g ~ x", rows, multinomial())
    for line, g in zip(fit.plot_roc().axes[0].lines[1:], "abc", strict=True):
        false, true = line.get_data()
        assert len(false) <= 42
        assert (false[0], true[0], false[-1], true[-1]) == (0, 0, 1, 1)
        whole = roc_curve(rows.g == g, fit.fitted[g])
        assert_allclose(true, np.interp(false + true, whole[0] + whole[1], whole[1]), atol=1e-12)


def test_binned_residuals(rows):
    fit = glm("y ~ x + z", rows, binomial())
    (ax,) = fit.plot_binned_residuals(bins=12, level=0.9).axes
    p = fit.fitted
    bins = (
        pd.DataFrame({"p": p, "r": rows.y - p, "v": p * (1 - p)})
        .groupby(pd.qcut(p, 12).values.codes)
        .mean()
    )
    assert_allclose(ax.collections[1].get_offsets(), bins[["p", "r"]])
    assert_allclose(band(ax)[1], norm.ppf(0.95) * np.sqrt(bins.v / 50))
    (ax,) = fit.plot_binned_residuals("ifelse(k > 1, k, NA)", rows).axes
    assert_allclose(
        ax.collections[1].get_offsets(), (rows.y - p).groupby(rows.k).mean().reset_index()[1:]
    )


@pytest.mark.parametrize("vcov", list(R["bin_se"]))
def test_sandwich_bands_as_in_r(mass, vcov):
    births = mass("birthwt")
    counted = births.groupby(["low", "age", "lwt", "smoke", "race"]).size().reset_index(name="n")
    fit = glm("low ~ age + lwt + smoke", counted, binomial(), freq_weights="n")
    for newdata in (None, counted):
        (ax,) = fit.plot_binned_residuals("factor(race)", newdata, vcov=vcov).axes
        assert_allclose(points(ax)[:, 1], R["bin_means"], rtol=1e-6)
        se = [bar.get_height() / 2 / norm.ppf(0.975) for bar in ax.patches]
        assert_allclose(se, R["bin_se"][vcov], rtol=1e-6)


def test_a_calibration_band_from_the_spread_of_the_residuals(rows):
    fit = glm("count ~ x", rows, poisson())
    se = fit.residuals("response").groupby(pd.qcut(fit.fitted, 4).values.codes).sem()
    low, high = band(fit.plot_calibration(bins=4, vcov="HC2").axes[0])
    assert_allclose((high - low) / 2, norm.ppf(0.975) * se)


@pytest.mark.parametrize("family", [poisson, negative_binomial, zero_inflated])
def test_rootograms_as_in_r(mass, family, monkeypatch):
    monkeypatch.setattr("pyglm.plots.checks._COUNTS_PER_PASS", 8)
    quine = mass("quine")
    counted = quine.groupby(["Days", "Eth", "Sex"]).size().reset_index(name="n")
    fit = glm("Days ~ Eth + Sex", counted, family(), freq_weights="n")
    expected = np.sqrt(R["expected_counts"][family.__name__])
    observed = np.sqrt(np.bincount(quine.Days)[:21])
    for style, ends in [
        ("hanging", [expected - observed, expected]),
        ("standing", [0 * observed, observed]),
        ("suspended", [0 * observed, expected - observed]),
    ]:
        (ax,) = fit.plot_rootogram(style=style, max_count=20).axes
        assert_allclose(ax.lines[0].get_ydata(), expected, rtol=1e-5)
        bars = [(bar.get_y(), bar.get_y() + bar.get_height()) for bar in ax.patches]
        assert_allclose(np.transpose(bars), ends, atol=1e-4)
    assert f"{100 * (quine.Days > 20).mean():.0f}% of rows are above 20" in ax.get_xlabel()


def test_a_rootogram_of_large_counts_groups_them(rows):
    rows["count"] = np.random.default_rng(0).poisson(100, len(rows))
    (ax,) = glm("count ~ x", rows, poisson()).plot_rootogram(max_count=250).axes
    assert len(ax.patches) == 84
    assert sum(bar.get_height() ** 2 for bar in ax.patches) == pytest.approx(len(rows))
    assert (ax.lines[0].get_ydata() ** 2).sum() == pytest.approx(len(rows))


def test_checks_that_do_not_apply_are_refused_before_a_figure_is_made(rows):
    events, counts = glm("y ~ x", rows, binomial()), glm("count ~ x", rows, poisson())
    for draw, message in [
        (counts.plot_roc, "needs a binomial"),
        (lambda: events.plot_roc(rows[rows.y == 1]), "same outcome"),
        (events.plot_rootogram, "distribution of counts"),
        (glm("count ~ x", rows, "quasipoisson").plot_rootogram, "distribution of counts"),
        (lambda: counts.plot_rootogram(rows, y="z"), "whole counts"),
        (lambda: counts.plot_rootogram(max_count=10**9), "up to 2,000"),
        (glm("g ~ x", rows, multinomial()).plot_binned_residuals, "one mean"),
        (lambda: counts.plot_binned_residuals(vcov=counts.vcov()), "variance of the responses"),
        (lambda: counts.plot_binned_residuals(bins=0), "bins=0"),
        (lambda: counts.plot_terms(overlay="dots"), "overlay='dots'"),
        (lambda: counts.plot_terms(overlay="data", type="link"), "scale of the mean"),
        (lambda: glm("z ~ x + g + factor(k)", rows).plot_terms(by=["g", "k"]), "12 curves"),
    ]:
        with pytest.raises(GLMError, match=message):
            draw()
    assert not pyplot.get_fignums()
