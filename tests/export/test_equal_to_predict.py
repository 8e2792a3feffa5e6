"""Every engine gives what `predict` gives, on rows with missing values and new levels."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest

import pyglm
from pyglm import binomial, glm, poisson

pytestmark = pytest.mark.filterwarnings("ignore::pyglm.GLMWarning", "ignore::RuntimeWarning")


def simulate(n, seed, spread=1.0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=n) * spread, random.uniform(0.5, 4, n)
    codes = random.integers(40, size=n)
    data = pd.DataFrame(
        {
            "x": x,
            "z": z,
            "p": random.uniform(0.001, 0.999, n),
            "tenths": random.integers(-30, 30, n) / 10,
            "k": random.integers(1, 6, n),
            "g": random.choice(["a", "b", "c"], n, p=[0.2, 0.5, 0.3]),
            "h": random.choice(["a", "b b"], n),
            "many": [f"L{code}" for code in codes],
            "code": codes * 7,
            "id": 2**60 + codes % 3,
            "flag": random.random(n) < 0.4,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(codes % 4 * 30, "D"),
            "size": pd.Categorical(random.choice(["S", "M", "L"], n), ["S", "M", "L"]),
            "exposure": random.uniform(0.2, 1, n),
        }
    )
    eta = 0.5 * np.sin(2 * x) + 0.2 * z + 0.3 * (data["g"] == "b") + 0.5 * np.cos(codes)
    return data.assign(
        y=eta + random.normal(size=n) / 2,
        amount=random.gamma(5, np.exp(eta / 2) / 5),
        n=random.negative_binomial(2, 2 / (2 + np.exp(eta))) * (random.random(n) < 0.8),
        won=(eta + random.logistic(size=n) > 0.5) * 1,
        grade=np.digitize(eta + random.logistic(size=n), [-0.5, 0.5, 1.5]),
    )


DATA = simulate(500, 0)
NEW = simulate(90, 1, spread=2).astype({"k": float, "code": float, "flag": "boolean"})
NEW["size"] = NEW["size"].astype(DATA["size"].dtype)
for i, name in enumerate(["x", "z", "g", "h", "many", "k", "code", "flag", "day", "size", "p"]):
    NEW.loc[[i, 11 + i // 2], name] = None
NEW.loc[[20, 21, 0], "g"], NEW.loc[[21, 22, 2], "many"] = "new", "new"
NEW.loc[23:24, "k"], NEW.loc[25:26, "code"] = [9, 2.5], [1, 7.5]
NEW.loc[27, "exposure"], NEW.loc[28, "exposure"], NEW.loc[29, "id"] = 0, None, 2**60 + 3
NEW.loc[30:34, "x"] = [0, -1, 1, DATA["x"].min(), DATA["x"].max()]
NEW.loc[35, "day"] = pd.Timestamp("2021-05-06 12:00")

NUMBERS = [
    "x + z + I(x^2) + x:z + I(-x / z) + I(z^-1.5) + I(2^x) + I(z^x) + I(x - (z - p))",
    "log(z) + log(x + 1.5) + log2(p) + log(p + 1, base = 3) + log1p(z) + sqrt(x + 2)",
    "exp(x) + expm1(p) + abs(x) + floor(x) + ceiling(z) + sign(x) + trunc(x) + as.integer(3 * x)",
    "round(x) + round(tenths / 2) + round(x, 1) + round(100 * z, -1) + floor(log10(10^(k - 2)))",
    "sin(x) + cos(x) + tan(p) + asin(p) + acos(x / 4) + atan(5 * x)",
    "sinh(x) + cosh(p) + tanh(x) + asinh(x) + acosh(z + 1) + atanh(p)",
    "lgamma(z) + lgamma(x + 0.01)",
    "pnorm(x) + pnorm(z, 2, sd = 3) + qnorm(p) + plogis(x, scale = 2) + qlogis(p)",
    "I(k %% 2) + I(x %/% 2) + I(tenths %% 0.3) + I(tenths %/% 0.1) + I(x %% -z)",
    "pmin(x, z, 1) + pmax(log(abs(x)), -1) + pmin(z / abs(x), 5) + ifelse(x > 0, log(x), 0)",
    "ifelse(is.na(x * log(abs(x))), 0, x) + ifelse(flag, z, NA) + I(flag * p)",
    "np.log(z) + np.where(x > 0, x, 0) + np.clip(x, -1, 1) + np.maximum(z, 2) + np.power(p, 3)",
    "np.arctan(x) + np.square(z) + np.cbrt(x) + np.fmin(x, p) + np.logaddexp(x, z) + I(np.e^p)",
    "scale(x) + center(z) + standardize(p) + I((x - mean(x))^2 / sd(x)) + I(z > quantile(z, 0.3))",
    "poly(x, 4) + poly(z, 2, raw = TRUE) + poly(p, 1) + cbind(k, tenths)",
    "bs(x, 6) + ns(z, 4) + bs(p, degree = 1, knots = c(0.3, 0.6)) + bs(tenths, 3, degree = 0)",
    "cr(x, 5) + cc(tenths, 4, constraints = 'center') + ns(log(z), 1) + I(ns(p, 2) * z)",
    "ns(x, 20) + bs(z, knots = c(2, 2, 2)) + ns(day, 2)",
    "ns(x, 3) * g + ns(x, 3):bs(z, 4) + poly(p, 2):h",
    "day + I(day > '2020-02-15') + I(x > 0 & z < 2) + I(p < 0.2 | flag) + I(!(k >= 3))",
]
FACTORS = [
    "g * h + many + flag + size + x",
    "0 + g:x + many:h + factor(k):z",
    "factor(k) + factor(code) + factor(id) + factor(day) + factor(round(p, 1))",
    "C(g, sum) * C(h, helmert) + ordered(k) + C(size, base = 2) + relevel(many, 'L5')",
    "cut(x, c(-2, -1, 0, 1, 2)) * h + cut(z, 20) + cut(p, c(-Inf, 0.5, Inf), right = FALSE)",
    "cut(x, quantile(x), include.lowest = TRUE) + cut(z, 3, c('low', 'mid', 'high')):p",
    "factor(k, levels = c(1, 2, 3, 4), labels = c('a', 'b', 'b', 'c')) + factor(g, labels = 'G')",
    "interaction(g, h) + paste(k, flag, sep = '-') + paste0('n', size, code %% 2)",
    "paste0(g, h) + interaction(cut(z, 20), flag)",
    "as.character(tenths * 3) + ifelse(x > 0, g, 'none') + ifelse(h == 'a', 'yes', 'no')",
    "I(g == 'a') + I(g != h) + I(many %in% c('L1', 'L2')) + I(k %in% 2:3)",
    "I(id == 1152921504606846977) + I(factor(k) == '2') + I((x > 0)^z) + ifelse(flag, 1.0, 'z')",
    "I(3 <= cut(z, 0:4, 1:4)) + I(factor(size, c('S', 'M', 'L')) < 'L') + I(k == 2) + is.na(g)",
    "lump(many, min = 13) * h + relevel(g, 'largest') + lump(k, 1)",
    "increasing(z) + decreasing(cut(x, c(-2, 0, 1, 2))) + increasing(size)",
    "addNA(cut(x, c(-1, 0, 1))) + addNA(ifelse(z > 3, NA, g)) + addNA(lump(code, 13))",
]
GROUPS = [
    "x + (1 | many)",
    "g + (1 + x | many) + (1 | h:k)",
    "(0 + z + x || code) + (1 + h | k)",
    "x | many + g:k",
    "ns(p, 2) | code[z] + h[[x]]",
]
SMOOTHS = [
    "increasing(s(z, k = 6, sp = 1)) + decreasing(s(tenths, k = 5, by = g, sp = 1)) + g",
    "s(x, sp = 1) + s(z, bs = 'cr') + s(p, bs = 'cc', sp = 1) + s(tenths, bs = 'ps', sp = 1)",
    "g + s(x, by = g, k = 5, bs = 'cr', sp = 1) + s(z, by = p, k = 4, bs = 'ps', sp = 1)",
    "te(x, z, k = 4, sp = c(1, 1)) + ti(p, tenths, k = 3, by = ordered(h), sp = c(1, 1))",
    "s(k, tenths %/% 1, k = 8, sp = 1) + te(round(x, 1), round(z, 1), bs = 'tp', k = 3)",
]


@cache
def fitted(formula, family="gaussian", **options):
    with warnings.catch_warnings(action="ignore"):
        return glm(formula, DATA, family, **options)


@pytest.mark.parametrize("terms", NUMBERS + FACTORS + GROUPS + SMOOTHS)
def test_terms(check, terms):
    assert np.isnan(check(fitted(f"y ~ {terms}"), NEW)).any()


def test_factors_as_numbers(check):
    fit = fitted("y ~ as.numeric(size) + cut(x, 5, labels = FALSE) + as.numeric(factor(g))")
    check(fit, NEW)


@pytest.mark.parametrize("unseen", ["base", "average"])
@pytest.mark.parametrize(
    "terms", [*FACTORS[:2], *FACTORS[3:9], *FACTORS[-3:], *GROUPS[1:2], *GROUPS[3:], SMOOTHS[0]]
)
def test_new_levels(check, terms, unseen):
    check(fitted(f"y ~ {terms}"), NEW, unseen=unseen)


def test_without_the_random_effects(check):
    check(fitted("n ~ x + (1 | many)", "poisson"), NEW.drop(columns="many"), random=False)


@pytest.mark.parametrize(
    "family",
    [
        *(binomial(link) for link in ("logit", "probit", "cloglog", "loglog", "cauchit")),
        *(pyglm.gamma(link) for link in ("log", "inverse", "sqrt", pyglm.power(1 / 3))),
        pyglm.inverse_gaussian(),
    ],
    ids=lambda family: family.link.name,
)
def test_links_keep_their_digits_far_into_the_tails(check, family):
    fit = fitted(f"{'won' if family.takes_labels else 'amount'} ~ z + g", family)
    far = np.geomspace(1, 1e5, len(NEW)) * (-1) ** np.arange(len(NEW))
    check(fit, NEW.assign(z=far), atol=1e-290)


@pytest.mark.parametrize(
    ("function", "low", "high"),
    [
        *((name, -30, 30) for name in ("pnorm(u)", "tanh(u)", "sinh(u)", "atan(u^3)")),
        *((f"{name}(10^u)", -100, -0.31) for name in ("qnorm", "log1p", "expm1", "asin", "asinh")),
        ("lgamma(u)", 2.5, 1e3),
    ],
)
def test_special_functions_keep_their_digits(check, function, low, high):
    rows = pd.DataFrame({"u": np.random.default_rng(3).uniform(low, high, 300), "y": 0.0})
    check(glm(f"y ~ 0 + offset({function})", rows), rows, rtol=1e-12, atol=0)


def test_a_factor_close_to_one_is_kept(check):
    check(fitted("y ~ I(x * 1.00000002) + I(z / 0.99999999)"), NEW)


def test_offsets(check):
    assert check(fitted("n ~ x + offset(log(exposure))", "poisson"), NEW)[27] == 0
    fit = fitted("n ~ x + offset(p)", "poisson", offset="log(exposure)")
    check(fit, NEW, type="link")
    check(fit, NEW, offset="z")
    check(glm("n ~ x", DATA, poisson(), offset=DATA["p"].to_numpy()), NEW, offset="p / 2")


COUNTS = pyglm.negative_binomial()
SEVERAL = [
    ("size ~ x + g + offset(p)", pyglm.multinomial(), {}, ["link", "class"]),
    ("grade ~ x + many + offset(p)", pyglm.ordinal(), {}, ["link", "class"]),
    ("grade ~ g", pyglm.ordinal("probit"), {"nominal": "~ I(x^3)"}, []),
    ("grade ~ x", pyglm.ordinal("cloglog"), {}, []),
    ("n ~ x + offset(log(exposure)) | g", pyglm.zero_inflated(COUNTS), {}, ["count", "zero"]),
    ("n ~ x + g | z", pyglm.hurdle(poisson(), zero_link="loglog"), {}, ["zero"]),
    ("n ~ x | z", pyglm.hurdle(COUNTS), {"dispersion": "~ h"}, ["dispersion"]),
    ("I(amount * won) ~ x | g", pyglm.hurdle(pyglm.gamma("log")), {}, ["zero"]),
    ("I(n + 1) ~ x", pyglm.truncated(pyglm.negative_binomial(3)), {}, []),
    ("p ~ x | g", pyglm.beta(), {}, ["dispersion"]),
    ("amount ~ x", pyglm.gamma("log"), {"dispersion": "~ g"}, ["dispersion"]),
    ("won ~ x + g", binomial(), {}, ["class"]),
    ("won ~ x + g + z + many", binomial(), {"penalty": pyglm.lasso(0.03)}, []),
    ("g ~ x + z + h", pyglm.multinomial(), {"penalty": pyglm.lasso(0.02)}, []),
    ("n ~ x + (1 | many) | z", pyglm.zero_inflated(poisson()), {}, []),
]


@pytest.mark.parametrize(
    ("formula", "family", "options", "types"), SEVERAL, ids=lambda x: str(x)[:24]
)
def test_families(check, formula, family, options, types):
    for type in ["response", *types]:
        check(fitted(formula, family, **options), NEW, type=type)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("I(n * (g != 'a')) ~ g + x + offset(log(exposure))", poisson()),
        ("I((won | g == 'b') & code != 7) ~ x | many + g", binomial()),
        ("I(n * (code != 7) * (k != 2)) ~ x + I(k == 2) | many[z]", poisson()),
        ("I(x > 0.3) ~ x + g", binomial()),
        ("ifelse(g == 'a', 'S', size) ~ g + x", pyglm.multinomial()),
        ("I(grade * (g != 'a')) ~ g + x", pyglm.ordinal("cauchit")),
        ("I(n * (g != 'a')) ~ x | g", pyglm.hurdle(poisson())),
    ],
)
def test_separation(check, formula, family):
    fit = fitted(formula, family)
    check(fit, NEW)
    check(fit, NEW, unseen="average")
    assert np.isinf(check(fit, NEW, type="link")).any()


def test_a_boundary_and_an_aliased_column(check):
    fit = fitted("I(n * (g != 'a')) ~ g + z:I(g == 'b') + I(2 * (g == 'c'))", poisson("identity"))
    check(fit, NEW)
    rows = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [0, 0, 3, 9]})
    fit = glm("y ~ x", rows, poisson("identity"))
    assert fit.boundary
    assert 0 < check(fit, rows, atol=0)[0] < 1e-14


def test_a_matrix(check):
    names = ["x", "z", "flag"]
    check(pyglm.glm_fit(DATA[names], DATA["n"], poisson()), NEW[names])
    wide = pd.DataFrame(np.random.default_rng(2).normal(size=(40, 1010))).rename(
        columns=lambda j: f"x{j + 1}"
    )
    check(pyglm.glm_fit(wide.to_numpy(), DATA["y"][:40], penalty=pyglm.ridge(1.0)), wide[:3])


def test_a_loaded_model_with_the_callers_constants(check, tmp_path):
    knots, limit = [1.0, 2.0], 0.5  # noqa: F841
    formula = "n ~ ns(z, knots = knots) + pmin(x, limit) + I(p > np.percentile(p, 40)) + g + flag"
    glm(formula, DATA, poisson(), offset="log(exposure)").save(tmp_path / "model.json")
    check(pyglm.load(tmp_path / "model.json"), NEW, unseen="average")


@pytest.mark.parametrize("count", [0, 20])
def test_names_and_levels_stay_text(check, count):
    levels = [
        "O'Hara",
        'a "b"',
        "back\\slash\\",
        "'; DROP TABLE x; --",
        "two\nlines",
        " pad",
        "%s ?",
    ]
    levels += ["Ünï 字", "|}~", "NULL", "{a}", "A", "a", "a ", *map(str, range(count))]
    name, table = 'it\'s "a"; --', "my \"table\".'x'"
    rows = pd.DataFrame({name: np.resize(levels, 200), "select": DATA["x"][:200]})
    fit = glm(f"y ~ `{name}` + select", rows.assign(y=DATA["y"]))
    assert not np.isnan(check(fit, rows, table)).any()
    classes = glm(f"`{name}` ~ select", rows[rows[name].isin(levels[:5])], pyglm.multinomial())
    check(classes, rows, table)
    check(classes, rows, table, type="class")


def test_a_row_that_predict_refuses_is_missing(engine):
    rows = pd.DataFrame({"x": [np.inf, 1, 1, 1], "z": [1, 0, -1, 1.0], "p": [0, 0, 0, np.inf]})
    assert pd.isna(engine(fitted("y ~ x + log(z) + offset(p)"), rows)).all()


def test_bands_with_one_label(check):
    term = "cut(z, c(0, 1, 3, 4), labels = c('outer', 'inner', 'outer'), ordered_result = TRUE)"
    fit = glm(f"y ~ {term} + x:I({term} > 'outer')", DATA)
    check(fit, DATA)


def test_levels_in_single_precision(engine):
    rows = pd.DataFrame({"rate": np.resize(np.float32([0.5, 0.6, 0.85, 1.1]), 200)})
    fit = glm("y ~ factor(rate)", rows.assign(y=DATA["y"]))
    found = engine(fit, rows.astype(float)).ravel().astype(float)
    np.testing.assert_allclose(found, fit.fitted, 1e-9)


def test_the_order_of_a_categorical(check):
    check(glm("y ~ I(size > 'M') + x:I(droplevels(size) < 'M')", DATA), DATA)


def test_a_new_level_of_an_awkward_by(check):
    rows = DATA.rename(columns={"g": "a b"})
    fit = glm("y ~ `a b` + s(z, by = `a b`, bs = 'cr', k = 4)", rows)
    assert not np.isnan(check(fit, rows.assign(**{"a b": "new"}), unseen="base")).any()
