import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import pyglm
from pyglm import GLMError, SeparationWarning, binomial, glm, glm_fit, poisson
from pyglm.effects import effects, rebuilt
from pyglm.effects.totals import MeanTotaller, Totaller
from pyglm.effects.which_rows import sample_of

CASES = "interaction splines products number_and_factor weighted offset factors trials robust"


def moved(fit, data, column, start, end):
    low, high = (fit.predict(data.assign(**{column: value})) for value in (start, end))
    return (high - low).mean()


def slope(fit, data, column, h=1e-6):
    return moved(fit, data, column, data[column] - h, data[column] + h) / (2 * h)


@pytest.mark.parametrize("name", CASES.split())
def test_agrees_with_finite_differences_in_r(name, reference, mass):
    case = reference["margins"][name]
    family = getattr(pyglm, case["family"][0])(case["family"][1])
    fit = glm(case["formula"], mass(case["data"]), family, weights=case["weights"])
    table = fit.margins(vcov=case["vcov"])
    assert list(table.index) == list(case["effects"])
    estimate, se = np.transpose(list(case["effects"].values()))
    assert_allclose(table.estimate / se, estimate / se, rtol=0, atol=1e-7)
    assert_allclose(table.se, se, rtol=1e-7)


@pytest.mark.parametrize("formula", ["x + g + d", "poly(x, 2) * g + d:z"])
def test_weights_are_stacked_rows(rows, formula):
    stacked = glm(f"y ~ {formula}", rows.loc[rows.index.repeat(rows.k - 1)], binomial())
    for role in ("weights", "freq_weights"):
        weighted = glm(f"y ~ {formula}", rows, binomial(), **{role: "k - 1"})
        assert_frame_equal(weighted.margins(), stacked.margins(), rtol=1e-6)


def test_the_coding_changes_nothing(rows):
    plain = glm("y ~ x * g + h + z + I(z^2)", rows, binomial()).margins()
    contrasts = {"g": "sum", "h": "helmert"}
    for formula in ("y ~ scale(x) * g + h + poly(z, 2)", "y ~ 0 + h + g + g:x + bs(z, degree = 2)"):
        other = glm(formula, rows, binomial(), contrasts=contrasts).margins()
        assert_frame_equal(other.loc[plain.index], plain, rtol=1e-6)


def test_levels_are_named_as_their_coefficients(rows):
    rows["late"] = rows.z > 2
    terms = "relevel(g, 'b') + late + C(k, Treatment(3)) + cut(z, c(0, 1, 3, 99)) + I(t > 1)"
    for formula in (f"y ~ {terms}", f"y ~ ({terms}) * x"):
        fit = glm(formula, rows)
        names = list(fit.coef.index[1:10])
        assert list(fit.margins().index[:9]) == names
    assert_allclose(
        glm(f"y ~ {terms}", rows).margins().estimate, glm(f"y ~ {terms}", rows).coef[1:]
    )


def test_a_band_is_changed_with_its_interactions(rows):
    fit = glm("y ~ cut(z, c(0, 2, 99)) * x", rows, binomial())
    assert_allclose(fit.margins("z").estimate, moved(fit, rows, "z", 1, 3))


def test_a_factor_with_labels_is_set_through_its_column(rows):
    formula = "y ~ factor(k, levels = c(4, 3, 2, 1), labels = c('p', 'q', 'r', 's')) + k:x"
    fit = glm(formula, rows, binomial())
    assert_allclose(fit.margins("k").estimate, [moved(fit, rows, "k", 4, k) for k in (3, 2, 1)])


@pytest.mark.parametrize("step", ["I(k >= 3)", "ifelse(k >= 3, 1, 0)"])
def test_a_jump_is_apart_from_the_slope(rows, step):
    fit = glm(f"count ~ k + {step}", rows)
    assert_allclose(fit.margins().estimate, fit.coef[1:], rtol=1e-7)


def test_slopes_on_awkward_scales(rows):
    rng = np.random.default_rng(0)
    rows["wide"] = 10 ** rng.uniform(-9, 6, len(rows))
    rows["zeros"] = rows.d * 10 ** rng.uniform(0, 6, len(rows))
    rows["clock"] = 1.7e9 + 1e4 * rows.x
    fit = glm("count ~ log(wide) + log1p(zeros) + I((clock - 1.7e9)^2) + I(pmax(k - 2, 0))", rows)
    slopes = [1 / rows.wide, 1 / (1 + rows.zeros), 2e4 * rows.x, (1 + np.sign(rows.k - 2)) / 2]
    assert_allclose(fit.margins().estimate, fit.coef[1:] * np.mean(slopes, 1), rtol=1e-6)


def test_no_slope_where_it_is_infinite_or_only_steps(rows):
    table = glm("count ~ sqrt(k - 1) + floor(z) + x", rows).margins()
    assert list(table.estimate.isna()) == [True, True, False]


def test_offsets(rows):
    named = glm("count ~ x + t", rows, poisson(), offset="log(t)")
    assert_allclose(named.margins().estimate, [slope(named, rows, c) for c in "xt"], rtol=1e-7)
    array = glm("count ~ x * g", rows, poisson(), offset=np.log(rows.t))
    inside = glm("count ~ x * g + offset(log(t))", rows, poisson())
    assert_frame_equal(array.margins(), inside.margins())
    assert_frame_equal(array.margins(newdata=rows, offset="log(t)"), inside.margins())
    assert_allclose(inside.margins("t").estimate, (inside.fitted / rows.t).mean())


def test_the_users_own_functions(rows):
    def bend(values):
        return values.abs() ** 1.5

    rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.index % 28, unit="D")
    fit = glm("y ~ bend(x) * g.str.upper() + factor(day.dt.day_of_week)", rows, binomial())
    table = fit.margins()
    assert_allclose(table.estimate["x"], slope(fit, rows, "x"), rtol=1e-6)
    assert_allclose(table.estimate["g.str.upper()B"], moved(fit, rows, "g", "a", "b"))
    assert len(table) == 9


def test_dates_of_any_type_as_a_factor(rows):
    import polars

    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.k, unit="D")
    expected = glm("y ~ factor(k) * x", rows, binomial()).margins()
    zoned = rows.assign(k=days.dt.tz_localize("Europe/Paris"))
    others = rows.assign(k=days.dt.date), rows.assign(k=days.dt.to_period("D"))
    for data in (zoned, polars.from_pandas(zoned), *others):
        assert_allclose(glm("y ~ factor(k) * x", data, binomial()).margins(), expected, rtol=1e-6)


def test_a_variable_from_outside_the_data(rows):
    outside = rows.z.to_numpy()  # noqa: F841
    assert_allclose(glm("y ~ x + outside", rows).margins(), glm("y ~ x + z", rows).margins())
    with pytest.raises(GLMError, match="Make it a column"):
        glm("y ~ x * outside", rows).margins()


def test_dropped_rows_and_slices(rows, monkeypatch):
    rows.loc[::7, "x"] = np.nan
    kept = rows.dropna().query("z > 0.5")
    expected = glm("y ~ x * g + log(z)", kept, binomial()).margins()
    monkeypatch.setattr(rebuilt, "_SLICE_ROWS", 101)
    fit = glm("y ~ x * g + log(z)", rows, binomial(), subset="z > 0.5", na_action="exclude")
    assert_frame_equal(fit.margins(), expected, rtol=1e-6)


def test_new_rows_need_not_hold_every_level(rows):
    fit = glm("y ~ x * g + factor(k) * d + h", rows, binomial())
    row = rows.iloc[[0]].drop(columns="y")
    table = fit.margins(newdata=row)
    assert list(table.index) == list(fit.margins().index)
    assert_allclose(table.estimate["factor(k)4"], moved(fit, row, "k", 1, 4))
    assert_allclose(table.estimate["x"], slope(fit, row, "x"), rtol=1e-6)


def test_a_number_is_no_indicator_because_a_new_row_holds_one(rows):
    fit, row = glm("y ~ x * g + ifelse(z > 2, 1, 0):h", rows, binomial()), rows[:1].assign(x=1.0)
    table = fit.margins(newdata=row)
    assert_allclose(table.estimate["x"], slope(fit, row, "x"), rtol=1e-6)
    assert_allclose(table.estimate["ifelse(z > 2, 1, 0)"], moved(fit, row, "z", 1, 3))


def test_later_edits_do_not_reach_it(rows):
    columns = {name: np.array(rows[name]) for name in ("y", "x", "g")}
    fit = glm("y ~ poly(x, 2) * g", columns, binomial())
    before = fit.margins()
    columns["x"] *= 2
    columns["g"][:] = "a"
    assert_frame_equal(fit.margins(), before)


def test_an_edit_to_borrowed_columns_is_refused(rows, monkeypatch):
    monkeypatch.setattr("pyglm.data.frame._COPIED_BYTES", 0)
    columns = {name: np.array(rows[name]) for name in ("y", "x")}
    fit = glm("y ~ poly(x, 2)", columns, binomial())
    columns["x"].sort()
    with pytest.raises(GLMError, match="edited in place"):
        fit.margins()


def test_aliased_columns(rows):
    rows["twice"] = 2 * rows.x
    expected = glm("y ~ x + g", rows, binomial()).margins()
    table = glm("y ~ x + g + twice", rows, binomial()).margins()
    assert_frame_equal(table.iloc[1:3], expected.iloc[1:])
    assert table.loc[["x", "twice"]].isna().all(axis=None)  # neither ever moves alone
    assert_frame_equal(glm("y ~ x + g + I(2 * x)", rows, binomial()).margins(), expected, rtol=1e-6)


@pytest.mark.parametrize("empty, lost", [("c", ["gc", "hv"]), ("a", ["gb", "gc", "hv"])])
def test_an_empty_cell_leaves_effects_undetermined(rows, empty, lost):
    table = glm("y ~ g * h + x", rows[(rows.g != empty) | (rows.h != "v")], binomial()).margins()
    assert list(table.index[table.estimate.isna()]) == lost


def test_separation_gives_the_limits(rows):
    rows.loc[rows.g == "c", "count"] = 0
    with pytest.warns(SeparationWarning):
        fit = glm("count ~ g + x", rows, poisson())
    table = fit.margins()
    assert_allclose(table.estimate[:2], [moved(fit, rows, "g", "a", to) for to in "bc"])
    assert list(table.se.isna()) == [False, True, False]
    rest = glm("count ~ g + x", rows[rows.g != "c"], poisson()).margins().loc["x"]
    share = (rows.g != "c").mean()
    assert_allclose(table.loc["x", ["estimate", "se"]], share * rest[["estimate", "se"]], rtol=1e-6)


@pytest.mark.parametrize("empty", [[0], [3, 40]])
def test_shortcuts_under_separation(empty):
    rng, n = np.random.default_rng(2), 3000
    data = pd.DataFrame({"x": rng.normal(size=n), "k": rng.integers(0, 60, n)})
    data["y"] = rng.poisson(np.exp(0.2 * data.x)) * ~data.k.isin(empty)
    with pytest.warns(SeparationWarning):
        fit = glm("y ~ x + factor(k)", data, poisson())
    expected = [moved(fit, data, "k", 0, k) for k in range(1, 60)]
    assert_allclose(fit.margins("k").estimate, expected, atol=1e-10)


def test_a_row_of_weight_zero_needs_no_mean(rows):
    rows["w"] = 1
    expected = glm("z ~ x + g", rows[1:], "inverse_gaussian")
    rows.loc[0, ["w", "x"]] = 0, -1e6 * np.sign(expected.coef["x"])
    fit = glm("z ~ x + g", rows, "inverse_gaussian", weights="w")
    assert_frame_equal(fit.margins(), expected.margins(), rtol=1e-6)
    assert_frame_equal(fit.lift(), expected.lift(), rtol=1e-6)


def test_matrix_fits(rows):
    from scipy.sparse import csr_array

    expected = glm("y ~ x + z + d", rows, binomial()).margins()
    X = rows[["x", "z", "d"]]
    for matrix in (X, X.to_numpy(), csr_array(X.to_numpy())):
        fit = glm_fit(matrix, rows.y, binomial(), add_intercept=True)
        assert_allclose(fit.margins(), expected, rtol=1e-6)
        assert_allclose(fit.margins(newdata=matrix), expected, rtol=1e-6)


@pytest.mark.parametrize("link, spread", [("logit", 0.5), ("cauchit", 1), ("cloglog", 0.5)])
def test_shortcuts_agree_with_the_definition(link, spread, monkeypatch):
    rng, n = np.random.default_rng(1), 9000
    data = pd.DataFrame({"x": rng.normal(size=n), "k": rng.integers(0, 70, n)})
    data["y"] = rng.logistic(size=n) < data.x + rng.normal(0, spread, 70)[data.k]
    fit = glm("y ~ x + factor(k)", data, binomial(link))

    class Plain(Totaller):
        total = staticmethod(MeanTotaller(fit.solution).total)

    def differences():
        rows = effects.Standardisation(fit, sample_of(fit, None))
        return [x[:, 1:] - x[:, :1] for x in rows.averages(rows.changes(None), {}).by_change]

    quick = differences()
    monkeypatch.setattr(effects, "mean_totaller", lambda *_: Plain())
    plain = differences()
    assert_allclose(quick[0], plain[0], atol=1e-8)
    assert_allclose(quick[1], plain[1], atol=1e-11)


@pytest.mark.parametrize(
    "terms",
    ["x * g", "poly(x, 2) * C(g, helmert) * h", "0 + g + g:x", "0 + g:x + h", "h + g:h:x + x:z:g"],
)
@pytest.mark.parametrize("family", ["poisson", "multinomial"])
def test_a_factor_in_interactions_is_set_once_for_all_its_levels(rows, monkeypatch, terms, family):
    fit = glm(f"pmin(count, 2) ~ {terms}", rows, family, weights="k")
    quick = fit.margins()
    monkeypatch.setattr(rebuilt, "factored", lambda *_: None)
    assert_frame_equal(quick, fit.margins(), rtol=1e-9)


def test_a_factor_too_large_for_its_gradients_is_refused(rows, monkeypatch):
    monkeypatch.setattr("pyglm.effects.changes.lacks_memory", lambda levels, _: "no" * (levels > 1))
    fit = glm("y ~ x + g", rows, binomial())
    with pytest.raises(GLMError, match=r"'g' has 3 levels.*variables="):
        fit.margins()
    assert list(fit.margins("x").index) == ["x"]


def test_bad_input(rows):
    fit = glm("y ~ x + g", rows, binomial())
    for options, message in [
        ({"variables": "gb"}, "no column 'gb'"),
        ({"variables": 3}, "no column 3"),
        ({"level": 95}, "between 0 and 1"),
        ({"weights": "-t"}, "must be 0 or more"),
        ({"weights": 0}, "every weight is zero"),
        ({"offset": 1}, "Pass newdata"),
        ({"newdata": rows.assign(x=np.nan)}, "No rows are left"),
    ]:
        with pytest.raises(GLMError, match=message):
            fit.margins(**options)
    assert glm("y ~ 1", rows, binomial()).margins().empty
