import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import norm

from pyglm import GLMError, binomial, glm, glm_fit, load, poisson
from pyglm.effects import bands


@pytest.fixture
def fit(rows):
    return glm("count ~ x + g", rows, poisson(), offset="log(t)")


def test_totals_by_a_column_outside_the_model(fit, rows):
    table = fit.actual_expected("h")
    expected = rows.assign(mu=fit.fitted).groupby("h")[["t", "count", "mu"]].sum()
    assert_allclose(table[["exposure", "actual", "expected"]], expected)
    assert_allclose(table.se, expected.mu**-0.5)
    assert list(table.index) == ["u", "v"]
    assert_allclose(fit.actual_expected("g").ratio, 1)
    assert_allclose(fit.actual_expected().actual, rows["count"].sum())


def test_lift_sorts_by_rate_into_equal_exposure(fit, rows):
    table = fit.lift(bins=5)
    assert_allclose(table.exposure, rows.t.sum() / 5, atol=rows.t.max())
    ordered = rows.iloc[np.argsort((fit.fitted / rows.t).to_numpy())]
    bins = np.repeat(table.index, table.rows)
    assert_allclose(table.actual, ordered["count"].groupby(bins).sum())
    assert_allclose(np.average(table.lift, weights=table.exposure), 1)


def test_exposure_as_offset_or_as_weight(fit, rows):
    rates = glm("I(count / t) ~ x + g", rows, "quasipoisson", weights="t")
    assert_frame_equal(rates.lift().drop(columns="se"), fit.lift().drop(columns="se"))
    assert_frame_equal(rates.lift(rows), rates.lift())
    covariate = glm("count ~ x + log(t)", rows, poisson())
    assert_allclose(covariate.lift(exposure="t").exposure.sum(), rows.t.sum())


def test_equal_predictions_stay_together(rows):
    fit = glm("count ~ g", rows, poisson(), offset="log(t)")
    assert sorted(fit.lift().rows) == sorted(rows.g.value_counts())


def test_numbers_dates_and_missing_values(rows):
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.d, unit="D")
    rows.loc[:9, ["z", "h"]] = np.nan
    fit = glm("count ~ x", rows, poisson())
    assert list(fit.actual_expected("k").index) == [1, 2, 3, 4]
    assert list(fit.actual_expected("day").index) == ["2024-01-01", "2024-01-02"]
    assert list(fit.actual_expected("z", bins=5).rows) == [118] * 5 + [10]
    assert fit.actual_expected("h").rows["(missing)"] == 10
    assert len(fit.actual_expected("cut(x, 3)")) == 3
    assert_allclose(fit.actual_expected(rows.g.to_numpy()), fit.actual_expected("g"))


@pytest.mark.filterwarnings("ignore:.* left out of this result")
def test_a_holdout_with_missing_values(rows, tmp_path):
    rows["answer"] = np.where(rows.y, "yes", "no")
    fit = glm("answer ~ x + g", rows[:300], binomial(), weights="k")
    new = rows[300:].copy()
    new.loc[300:309, "x"], new.loc[305:319, "answer"] = np.nan, None
    kept = new.dropna()
    with pytest.warns(match="10 row.s. of newdata have"):
        table = fit.lift(new)
    assert table.rows.sum() == len(kept)
    assert_allclose(table.actual.sum(), kept.y @ kept.k)
    assert_allclose(table.expected.sum(), fit.predict(kept) @ kept.k)
    fit.save(tmp_path / "model.json")
    assert_frame_equal(load(tmp_path / "model.json").lift(new), table)
    with pytest.raises(GLMError, match="'Yes', which the fit did not see"):
        fit.lift(new.replace("yes", "Yes"))


def test_trials_count_as_exposure(mass):
    data = mass("menarche")
    fit = glm("cbind(Menarche, Total - Menarche) ~ Age", data, binomial())
    for table in (fit.lift(), fit.lift(data)):
        assert_allclose(table[["exposure", "actual"]].sum(), data[["Total", "Menarche"]].sum())


def test_a_matrix_fit(rows):
    expected = glm("y ~ x + d", rows, binomial())
    X = rows[["x", "d"]].to_numpy()
    fit = glm_fit(X, rows.y, binomial(), add_intercept=True)
    assert_frame_equal(fit.lift(X, y=rows.y.to_numpy()), expected.lift())
    assert_allclose(fit.actual_expected("x2"), expected.actual_expected("d"))
    with pytest.raises(GLMError, match="pass y="):
        fit.lift(X)


def test_edges_from_a_sample_still_count_every_row(fit, rows, monkeypatch):
    monkeypatch.setattr(bands, "_SORTED_ROWS", 200)
    table = fit.lift(bins=4)
    assert_allclose(table[["rows", "actual"]].sum(), [len(rows), rows["count"].sum()])
    assert table.expected_rate.is_monotonic_increasing


def test_bad_input(fit, rows):
    with pytest.raises(GLMError, match="whole number"):
        fit.lift(bins=0)
    with pytest.raises(GLMError, match="no column 'region'"):
        fit.actual_expected("region")
    with pytest.raises(GLMError, match="no column 'count'"):
        fit.lift(rows.drop(columns="count"))
    with pytest.raises(GLMError, match="pass weights="):
        glm("count ~ x", rows, poisson(), weights=rows.k).lift(rows)


def test_own_edges(fit, rows):
    table = fit.actual_expected("k", bins=[2, 3])
    assert table.rows.to_dict() == {
        "(-Inf,2)": (rows.k == 1).sum(),
        "[2,3]": rows.k.isin([2, 3]).sum(),
        "(3,Inf)": (rows.k == 4).sum(),
    }
    for edges in ([-np.inf, 1, 2.5, np.inf], np.linspace(-3, 7, 80)):
        expected = rows.groupby(pd.cut(rows.x, edges), observed=True)["count"].sum()
        assert_allclose(fit.actual_expected("x", bins=edges).actual, expected)
    assert fit.lift(bins=[1]).rows["(1,Inf)"] == (fit.fitted / rows.t > 1).sum()
    for by, bins in [("x", [2, 1]), ("x", [1, np.nan]), ("x", ["a"]), ("g", [1]), ("x", {"z": 3})]:
        with pytest.raises(GLMError, match="bins="):
            fit.actual_expected(by, bins=bins)


def test_two_way_tables(fit, rows):
    table = fit.actual_expected(["h", "x"], bins={"x": [-np.inf, 2, np.inf]})
    groups = rows.assign(mu=fit.fitted).groupby(["h", rows.x > 2])
    assert_allclose(table[["exposure", "actual", "expected"]], groups[["t", "count", "mu"]].sum())
    assert table.ratio.unstack().shape == (2, 2) and table.index.names == ["h", "x"]
    assert_allclose(fit.actual_expected(list(rows.g)), fit.actual_expected("g"))


def test_double_lift(fit, rows):
    other = glm("count ~ z + d", rows, poisson(), offset="log(t)")
    table = fit.double_lift(other, bins=4)
    ordered = rows.assign(mu=other.fitted).iloc[np.argsort((fit.fitted / other.fitted).to_numpy())]
    expected = ordered.groupby(np.repeat(table.index, table.rows))[["count", "mu"]].sum()
    assert_allclose(table[["actual", "other"]], expected)
    assert_allclose(table.exposure, rows.t.sum() / 4, atol=rows.t.max())
    assert_frame_equal(fit.double_lift(other, rows, bins=4), table)
    assert_frame_equal(fit.double_lift("now", rows.assign(now=other.fitted), bins=4), table)
    with pytest.warns(match="10 row.s. have no prediction from the other"):
        some = fit.double_lift(other, rows.assign(z=rows.z.mask(rows.index < 10)))
    assert_frame_equal(some, fit.double_lift(other, rows[10:]))
    with pytest.raises(GLMError, match="pass newdata"):
        fit.double_lift(other.update(data=rows[1:]))
    with pytest.raises(GLMError, match="different scales"):
        fit.double_lift(glm("I(count / t) ~ z", rows, "quasipoisson", weights="t"), rows)
    with pytest.raises(GLMError, match="negative"):
        fit.double_lift("x")


def test_lorenz_curve(rows):
    fit = glm("count ~ g + k", rows, poisson(), offset="log(t)", weights="1 + d")
    rate, size = (fit.fitted / rows.t).round(12).to_numpy(), (rows.t * (1 + rows.d)).to_numpy()
    amount = (rows["count"] * (1 + rows.d)).to_numpy()
    # Gini's index is the mean difference over all pairs of rows.
    gini = amount @ np.sign(rate[:, None] - rate) @ size / amount.sum() / size.sum()
    table = fit.lorenz(points=20_000)
    assert_allclose(table.attrs["gini"], gini)
    assert_allclose(1 - 2 * np.trapezoid(table.actual, table.exposure), gini, 1e-6)
    lower = rate <= np.median(rate)
    at = np.interp(size[lower].sum() / size.sum(), table.exposure, table.actual)
    assert_allclose(at, amount[lower].sum() / amount.sum(), 1e-4)
    own = amount / size
    perfect = amount @ np.sign(own[:, None] - own) @ size / amount.sum() / size.sum()
    assert_allclose(fit.metrics()["gini"], gini / perfect)


def test_plots_show_exposure_and_error_bars(fit, rows):
    table = fit.actual_expected(["g", "h"])
    (ax,) = fit.plot_actual_expected(["g", "h"], level=0.9).axes
    bars, exposure = ax.collections
    half = norm.ppf(0.95) * np.sqrt(table.expected) / table.exposure
    assert_allclose(np.array(bars.get_segments())[:, 1, 1], table.actual_rate + half)
    heights = np.unique(exposure.get_paths()[0].vertices[:, 1])[1:]
    assert_allclose(heights / heights.max(), np.sort(table.exposure) / table.exposure.max())
    assert ax.get_xticklabels()[1].get_text() == "a, v"
    line = fit.plot_double_lift("t").axes[0].lines[2]
    assert_allclose(line.get_ydata(), 1)
    assert_allclose(
        fit.plot_lorenz(points=9).axes[0].lines[0].get_ydata(), fit.lorenz(points=9).actual
    )
    pyplot.close("all")


def test_bands_of_dates(fit, rows):
    days = np.arange(len(rows)) % 90
    dated = rows.assign(start=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))
    table = fit.actual_expected("start", dated, bins=["2024-01-31"])
    assert list(table.index) == ["(-Inf,2024-01-31]", "(2024-01-31,Inf)"]
    assert_allclose(table.actual, rows["count"].groupby(days > 30).sum())
