import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from pyglm import GLMError, SeparationWarning, binomial, glm, glm_fit, load, poisson
from pyglm.plots import canvas, residuals


@pytest.fixture(autouse=True)
def _no_display():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def points(ax):
    return np.asarray(ax.collections[0].get_offsets())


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
    for line, band, h in zip(along.lines, along.collections, "uv", strict=False):
        grid = pd.DataFrame({"x": line.get_xdata(), "h": h, **held})
        expected = fit.predict(grid, se_fit=True, level=0.9)
        assert_allclose(line.get_ydata(), expected.fit)
        assert_allclose(band.get_paths()[0].vertices[:, 1].max(), expected.upper.max())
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
    table, thinned = residuals.row_figures(fit, 3), fit.plot()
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
