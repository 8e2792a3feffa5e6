import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from openpyxl.utils.escape import unescape
from pandas.testing import assert_frame_equal

import pyglm
from pyglm import GLMError, SeparationWarning, gamma, glm, load, poisson, rating_table

EXACT = [
    "1",
    "region + fuel + garage",
    "0 + region + C(fuel, sum) + ordered(power)",
    "relevel(region, 'south') * fuel * garage",
    "region:fuel + region:garage",
    "cut(age, c(17, 25, 40, 80)) * fuel + I(age >= 40)",
    "cut(age, c(18, 30, 79), right = FALSE, include.lowest = TRUE, labels = c('young', 'old'))",
    "cut(log(density), 4) + cut(density / 1000, c(0, 0.1, Inf))",
    "cut(density, quantile(density), include.lowest = TRUE)",
    "ns(age, 3) * fuel + poly(power, 2) + age:power",
    "I(age < 25 & fuel == 'diesel') + ifelse(density > 200, 1, 0) + I(power == 7)",
    "interaction(cut(age, c(17, 40, 80)), fuel) + I(region %in% c('north', 'east'))",
    "factor(pmin(power, 7)) + factor(floor(age / 10)) + I(zone %% 2 == 0)",
    "factor(power, labels = 'p') + as.numeric(factor(region))",
    "addNA(cut(miles, c(0, 10, 30))) + lump(zone, 40)",
    "ifelse(is.na(miles), 0, miles) + is.na(miles)",
    "I(start >= '2021-03-01') + factor(start.dt.month)",
    "region + offset(log(bonus)) + offset(ifelse(fuel == 'diesel', 0.1, 0) + log(power))",
    "band(age) + fuel",
    "cut(age, c(17, 25, 70, 80), labels = c('risky', 'usual', 'risky')) + I(years < 0.5)",
    "s(age, k = 5) + te(power, age, k = 3) + s(age, by = fuel, k = 4) + fuel",
    "increasing(cut(age, c(17, 30, 50, 80))) + decreasing(factor(power)) + increasing(age)",
    "garage | power + region:fuel + bonus[age]",
    "age + (1 | zone) + (1 | region:fuel) + fuel",
    "(1 + scale(power) | zone) + (1 | region / garage) + s(age, k = 5)",
]
AGES = [17, 40, 80]
EXACT_EDGES = dict.fromkeys(["from", "to"], lambda x: float(x or "nan"))


def band(x):
    return pd.cut(x, [0, 33.5, 200], labels=["low", "high"])


def multiplied(look_up, table, rows):
    """By way of a file."""
    text = dict.fromkeys(table.filter(like="level"), str)
    table = pd.read_csv(io.StringIO(table.to_csv()), dtype=text, converters=EXACT_EDGES)
    units = rows.eval(unit[4:]) if isinstance(unit := table.level[0], str) else 1
    return look_up(table, rows, "relativity").prod(axis=1, skipna=False) * units


@pytest.mark.parametrize("terms", EXACT)
def test_multiplying_out_gives_predict(policies, look_up, terms):
    fit = glm(f"claims ~ {terms}", policies, poisson(), offset="log(years)")
    table = rating_table(fit)
    assert_allclose(multiplied(look_up, table, policies), fit.predict(policies), rtol=1e-11)
    assert_allclose(table.groupby("variable").exposure.sum(), policies.years.sum())


@pytest.mark.parametrize("unseen", ["error", "base", "average"])
def test_new_levels_missing_values_and_edges(policies, look_up, unseen):
    terms = "region * cut(age, c(17, 25, 80)) + lump(zone, 40) + addNA(cut(miles, c(0, 10, 30)))"
    fit = glm(f"claims ~ {terms} + I(fuel == 'diesel')", policies, poisson())
    rng = np.random.default_rng(0)
    values = {
        "region": ["north", "west", "new", None],
        "age": [5, 17, 17.001, 25, np.nextafter(25, 26), 80, 99, np.nan],
        "zone": [100, 129, 7, np.nan],
        "miles": [-1, 0, 10, 11, 31, np.nan],
        "fuel": ["diesel", "electric"],
    }
    new = pd.DataFrame({name: rng.choice(np.array(x), 500) for name, x in values.items()})
    expected = fit.predict(new, unseen="nan" if unseen == "error" else unseen)
    assert_allclose(multiplied(look_up, rating_table(fit, unseen=unseen), new), expected, 1e-11)


@pytest.mark.parametrize("unseen", ["error", "average"])
def test_random_effects(policies, look_up, unseen):
    fit = glm(
        "claims ~ s(age, by = fuel, k = 4) + (1 | zone)", policies, poisson(), offset="log(years)"
    )
    table = rating_table(fit, unseen=unseen)
    zones = table.query("variable == 'zone'")
    assert_allclose(zones.relativity, [*np.exp(fit.ranef()["zone"]["(Intercept)"]), 1])
    assert_allclose(zones.exposure, [*policies.groupby("zone").years.sum(), 0])
    new = policies.assign(zone=policies.zone + 10)
    assert_allclose(multiplied(look_up, table, new), fit.predict(new), 1e-11)


def test_bands_cut_before_the_fit(policies):
    rows = policies.assign(band=pd.cut(policies.age, [18, 30.5, np.inf], right=False))
    table = rating_table(glm("claims ~ band + addNA(cut(miles, c(0, 30)))", rows, poisson()))
    assert table.loc[1:2, ["from", "to"]].to_numpy().tolist() == [[18, 30.5], [30.5, np.inf]]
    assert table.closed[1] == "left"
    assert list(table.level[3:]) == ["(-Inf,0]", "(0,30]", "(30,Inf)", "(missing)"]


def test_edges_are_those_of_the_formula(policies):
    terms = "cut(density, quantile(density), include.lowest = TRUE)"
    bands = rating_table(glm(f"claims ~ {terms}", policies, poisson()))[1:]
    assert list(bands.closed) == ["both", "right", "right", "right"]
    assert_allclose(bands.to, policies.density.quantile([0.25, 0.5, 0.75, 1]), 1e-15)


@pytest.mark.filterwarnings("ignore::pyglm.SeparationWarning")
@pytest.mark.parametrize("unseen", ["error", "base", "average"])
def test_absorbed_levels_without_claims(policies, look_up, unseen):
    policies.loc[policies.zone.isin([100, 120]) | (policies.power == 7), "claims"] = 0
    fit = glm("claims ~ age + factor(power) | zone + region:fuel", policies, poisson())
    new = policies.assign(zone=policies.zone + 2)
    expected = fit.predict(new, unseen="nan" if unseen == "error" else unseen)
    assert_allclose(multiplied(look_up, rating_table(fit, unseen=unseen), new), expected, 1e-11)


def test_a_fixed_coefficient(policies):
    fit = glm("claims ~ age + fuel", policies, poisson(), bounds={"fuelpetrol": (0.2, 0.2)})
    assert_allclose(rating_table(fit).relativity.iloc[-1], np.exp(0.2))
    table = rating_table(glm("claims ~ offset(0.0001 * density)", policies, poisson()))[1:]
    assert_allclose(table.relativity, np.exp(0.0001 * table["from"]))


def test_layout(policies):
    fit = glm("claims ~ cut(age, c(17, 25, 80)) + region + offset(log(years))", policies, poisson())
    table = rating_table(fit)
    assert list(table)[:6] == ["variable", "level", "from", "to", "exposure", "relativity"]
    assert list(table.level) == [
        "per years",
        "(17,25]",
        "(25,80]",
        "east",
        "north",
        "south",
        "west",
    ]
    assert table.loc[1, ["from", "to", "closed"]].tolist() == [17, 25, "right"]
    assert_allclose(table.relativity, fit.relativities().relativity)
    assert_allclose(table.exposure[3:], policies.groupby("region").years.sum())


def test_curves_on_a_grid(policies, look_up):
    fit = glm("claims ~ ns(log(density), 3) + age", policies, poisson())
    grid = {"density": [10, 100.5, 5000], "age": range(10, 100, 5)}
    table, new = (
        rating_table(fit, grid),
        pd.MultiIndex.from_product(grid.values(), names=grid).to_frame(),
    )
    assert len(table) == 1 + 3 + 18
    assert_allclose(multiplied(look_up, table, new), fit.predict(new), 1e-11)
    nearest = abs(policies.density.to_numpy()[:, None] - grid["density"]).argmin(1)
    assert_allclose(table.exposure[1:4], np.bincount(nearest))
    # The default grid spans the data, and is fine enough to interpolate on.
    own = rating_table(fit := fit.update(". ~ . - age"))
    between = np.interp(policies.density, own["from"][1:], np.log(own.relativity[1:]))
    assert_allclose(own.relativity[0] * np.exp(between), fit.fitted, 0.02)


def test_frequency_times_severity(policies, look_up):
    frequency = glm(
        "claims ~ cut(age, c(17, 40, 80)) + region", policies, poisson(), offset="log(years)"
    )
    severity = glm(
        "I(cost / claims) ~ cut(age, c(18, 30, 40, 80), right = FALSE) + power + region * fuel",
        policies.query("claims > 0"),
        gamma("log"),
        weights="claims",
    )
    table = rating_table([frequency, severity])
    expected = frequency.predict(policies) * severity.predict(policies)
    assert_allclose(multiplied(look_up, table, policies), expected, 1e-11)
    assert list(table.query("variable == 'age'").level) == ["[18,30)", "[30,40)", "40", "(40,80)"]
    assert_allclose(table.groupby("variable").exposure.sum(), policies.years.sum())
    assert_frame_equal(rating_table([severity, frequency]), table)


def test_a_level_without_claims(policies, look_up):
    policies.loc[policies.region == "east", "claims"] = 0  # the reference level
    policies.loc[(policies.region == "west") & (policies.fuel == "diesel"), "claims"] = 0
    with pytest.warns(SeparationWarning):
        frequency = glm("claims ~ region * fuel + age + garage", policies, poisson())
    table = rating_table(frequency)
    assert_allclose(multiplied(look_up, table, policies), frequency.fitted, 1e-11)
    assert (table.relativity == 0).sum() == 3
    severity = glm("cost ~ region", policies.query("claims > 0"), gamma("log"))
    with pytest.raises(GLMError, match="no prediction for 'region:fuel' at 'east:diesel'"):
        rating_table([frequency, severity])
    expected = frequency.fitted * severity.predict(policies, unseen="base")
    table = rating_table([frequency, severity], unseen="base")
    assert_allclose(multiplied(look_up, table, policies), expected, 1e-11)


@pytest.mark.parametrize(
    ("terms", "options", "unit"),
    [
        ("offset(log(bonus * years))", {}, "per years"),
        ("offset(log(bonus))", {"offset": "log(pmin(years, 0.9))"}, "per pmin(years, 0.9)"),
        ("offset(log(bonus))", {"weights": "years"}, ""),
        ("offset(log(bonus) + log(density))", {"offset": "log(years)"}, "per years * density"),
    ],
)
def test_fixed_relativities_are_not_exposure(policies, terms, options, unit):
    table = rating_table(glm(f"claims ~ fuel + {terms}", policies, "quasipoisson", **options))
    assert table.level[0] == unit
    assert_allclose(table.query("variable == 'bonus'").relativity, [0.5, 0.75, 1])
    assert_allclose(table.exposure[0], policies.years.clip(0, 0.9 if "pmin" in unit else 1).sum())


def test_other_rows_and_exposures(policies):
    fit = glm("claims ~ region + offset(log(bonus))", policies, poisson())
    assert rating_table(fit).level[0] == "per bonus"
    new = policies.query("region != 'east'").drop(columns="claims")
    table = rating_table(fit, newdata=new, exposure="years").set_index("level")
    assert_allclose(
        table.exposure[["east", "west"]], [0, new.query("region == 'west'").years.sum()]
    )
    assert table.relativity["0.75"] == 0.75
    more = rating_table(fit, {"region": ["new"]}, exposure="years", unseen="base")
    assert_allclose(more.exposure[1:6], [*policies.groupby("region").years.sum(), 0])
    array = glm("claims ~ region", policies, poisson(), offset=np.log(policies.years))
    assert_allclose(rating_table(array).exposure[0], policies.years.sum())


def test_a_saved_model(policies, look_up, tmp_path):
    terms = (
        "cut(log(density), 3) + garage + lump(zone, 40) + I(region == 'west') + ns(age, 2) + fuel"
    )
    fit = glm(f"claims ~ {terms}", policies, poisson(), offset="log(years)")
    fit.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    with pytest.raises(GLMError, match="'age' enters as a curve"):
        rating_table(loaded)
    table = rating_table(loaded, {"age": range(18, 80)})
    assert table.exposure.isna().all()
    assert_allclose(multiplied(look_up, table, policies), fit.fitted, 1e-11)
    assert_frame_equal(rating_table(loaded, newdata=policies), rating_table(fit))


def test_rows_in_files(policies, tmp_path):
    for i in range(3):
        policies[500 * i : 500 * (i + 1)].to_parquet(tmp_path / f"{i}.parquet")
    formula = "claims ~ cut(age, c(17, 40, 80)) * fuel + age + factor(power) + offset(log(years))"
    tables = (rating_table(glm(formula, rows, poisson())) for rows in (tmp_path, policies))
    assert_frame_equal(*tables, rtol=1e-6)


def test_empty_cells(policies, look_up):
    rows = policies.query("region != 'east' or fuel != 'diesel'")
    fit = glm("claims ~ region * fuel", rows, poisson())
    with pytest.warns(pyglm.GLMWarning, match="do not determine 'regionwest:fuelpetrol'"):
        assert_allclose(multiplied(look_up, rating_table(fit), rows), fit.fitted)
    table = rating_table(glm("claims ~ age + paste(region, fuel)", rows, poisson()))
    expected = fit.update(". ~ . + age").fitted.reindex(policies.index)
    assert_allclose(multiplied(look_up, table, policies), expected)


def test_text_stays_text(policies, tmp_path):
    odd = ["=1+1", "@SUM(A1)", "-2+3", "'quoted", "#N/A", "-5", "\tx\x01", 'a,"b"']
    rows = policies.assign(**{"=v": np.resize(odd, len(policies))})
    table = rating_table(glm("claims ~ `=v`", rows, poisson()))[1:].round(3)
    written = pd.read_csv(io.StringIO(table.to_csv()), keep_default_na=False)
    assert set(written.variable) == {"'=v"}
    assert {x for x in written.level if x[0] != "'"} == {"#N/A", "-5", 'a,"b"'}
    assert list(written.level.str.removeprefix("'")) == list(table.level)
    assert "'=" not in table.to_csv(escape=False)
    table.to_excel(tmp_path / "one.xlsx")
    with pd.ExcelWriter(tmp_path / "two.xlsx", engine="openpyxl") as writer:
        pd.DataFrame(["=2*2"]).to_excel(writer, sheet_name="rates", startcol=20)
        table.set_index("level").to_excel(writer, sheet_name="rates")
    for name, formulas in (("one", []), ("two", ["=2*2"])):
        cells = [c for row in openpyxl.load_workbook(tmp_path / f"{name}.xlsx").active for c in row]
        assert [c.value for c in cells if c.data_type in "fe"] == formulas
    _, *back = openpyxl.load_workbook(tmp_path / "one.xlsx").active.values
    assert [unescape(row[1]) for row in back] == list(table.level)
    assert_allclose([row[5] for row in back], table.relativity)


def test_separation_by_a_number(policies, look_up):
    with pytest.warns(SeparationWarning):
        fit = glm("I(claims * (age == 79)) ~ age + fuel", policies, poisson())
    assert_allclose(multiplied(look_up, rating_table(fit), policies), fit.fitted, 1e-9)
    with pytest.raises(GLMError, match="so are relativities of 'age'"):
        rating_table(fit, {"age": [70, 79, 90]})


def test_refusals(policies):
    outside = policies.age.to_numpy()  # noqa: F841
    fit = glm("claims ~ age * density * years * power", policies, poisson())
    for model, message in [
        (glm("claims ~ age", policies), "identity link the mean is not a product"),
        (glm("bad ~ age", policies, "binomial"), "scorecard"),
        (glm("claims ~ age", policies, pyglm.hurdle(poisson())), "not a product"),
        (pyglm.glm_fit(policies[["age"]], policies.claims, poisson()), "fit to a matrix"),
        (glm("claims ~ outside", policies, poisson()), "outside the data"),
        (fit, "1,000,000 are the most"),
        (policies, "list of fits"),
    ]:
        with pytest.raises(GLMError, match=message):
            rating_table(model)
    for grid in ({"aeg": [1]}, {"age": 5}, {"age": [1, np.nan]}, {"age": ["a"]}, [1, 2]):
        with pytest.raises(GLMError, match="grid"):
            rating_table(fit, grid)


@pytest.mark.parametrize("unseen", ["base", "average"])
def test_a_new_level_has_a_curve(policies, look_up, unseen):
    fit = glm("claims ~ fuel + s(age, by = fuel, k = 4)", policies, poisson())
    table, new = rating_table(fit, unseen=unseen), policies.head(20).assign(fuel="electric")
    assert set(table.level[table.variable == "fuel"]) == {*policies.fuel, "(other)"}
    assert_allclose(multiplied(look_up, table, new), fit.predict(new, unseen=unseen), 1e-11)


@pytest.mark.parametrize(
    "terms",
    [
        "I(start >= '2020-06-01' & start < '2021-01-01')",
        "I(log(density) > 7.7 & log(density) < 8.3)",
        "I(region == 'north' | fuel == 'diesel') + is.na(job)",
        "region + fuel + paste(region, fuel)",
        "I(garage & fuel == 'diesel') + offset(0.1 * garage)",
        "I(size > 'M') + I(grade >= 2) + cut(age, AGES)",
    ],
)
@pytest.mark.filterwarnings("ignore:The data do not determine")
def test_a_loaded_model_has_the_whole_table(policies, look_up, tmp_path, terms):
    policies["job"] = policies.region.where(policies.miles.notna())
    policies["size"] = pd.Categorical.from_codes(policies.power % 3, ["S", "M", "L"])
    policies["grade"] = pd.Categorical.from_codes(policies.zone % 3, [3, 2, 1])
    fit = glm(f"claims ~ {terms}", policies, poisson())
    fit.save(tmp_path / "model.json")
    table = rating_table(load(tmp_path / "model.json"))
    assert_allclose(multiplied(look_up, table, policies.astype({"grade": int})), fit.fitted, 1e-11)


@pytest.mark.parametrize(
    "terms",
    [
        "ifelse(region == 'west', 'east', region)",
        "interaction(region, fuel)",
        "(1 | paste(region, fuel))",
        "I(abs(log(density) - 8) < 0.3)",
    ],
)
def test_a_loaded_model_asks_for_the_rows_that_it_needs(policies, look_up, tmp_path, terms):
    fit = glm(f"claims ~ {terms}", policies, poisson())
    fit.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    with pytest.raises(GLMError, match="Pass newdata="):
        rating_table(loaded, unseen="average")
    table = rating_table(loaded, newdata=policies)
    assert_allclose(multiplied(look_up, table, policies), fit.fitted, 1e-11)


def test_the_exposure_is_that_of_the_frequency(policies):
    cells = policies.groupby(["region", "fuel"])[["claims", "years"]].sum().reset_index()
    frequency = glm("claims ~ fuel", cells, poisson(), offset="log(years)")
    severity = glm(
        "cost / claims ~ fuel", policies.query("claims > 0"), gamma("log"), weights="claims"
    )
    assert_allclose(rating_table([severity, frequency]).exposure[0], policies.years.sum())


def test_new_rows_need_no_response(policies):
    fit = glm("claims / years ~ fuel", policies, poisson(), weights="years")
    table = rating_table(fit, newdata=policies[["fuel", "years"]][:100])
    assert_allclose(table.exposure[0], policies.years[:100].sum())


def test_new_rows_without_a_level_do_not_move_it_among_the_others(policies, look_up, tmp_path):
    fit, some = (
        glm("claims ~ paste(region, fuel)", policies, poisson()),
        policies.query("region > 'f'"),
    )
    table = rating_table(fit, newdata=some, unseen="base")
    assert_allclose(multiplied(look_up, table, policies), fit.fitted, 1e-11)
    fit.save(tmp_path / "model.json")
    table = rating_table(load(tmp_path / "model.json"), newdata=some, unseen="base")
    assert set(table.level_1.dropna()) - {"(missing)"} == set(some.region)


def test_labels_that_doubles_would_not_match_are_refused(policies):
    policies["share"] = np.float32(policies.power / 10)
    with pytest.raises(GLMError, match="float32 values of 'share'"):
        rating_table(glm("claims ~ I(share %in% 0.6)", policies, poisson()))
    fit = glm("claims ~ I(share > 0.65) + cut(log(share), 2)", policies, poisson())
    assert len(rating_table(fit)) == 4
