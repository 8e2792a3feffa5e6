"""A loaded model predicts and prints exactly as the fit did."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pyglm
from pyglm import GLMError, glm, glm_fit, load
from pyglm.formula.transforms import TRANSFORMS


def draw(n, seed):
    rng = np.random.default_rng(seed)
    x, z, g = rng.uniform(1, 9, n), rng.normal(size=n), rng.choice(list("abcd"), n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "k": rng.integers(1, 4, n),
            "odd name": rng.choice([0.5, 1.0, np.inf], n),
            "flag": rng.random(n) < 0.4,
            "exposure": rng.uniform(0.5, 2, n),
            "count": rng.poisson(rng.gamma(2, np.exp(0.1 * x))),
            "size": rng.gamma(5, 1 + 0.1 * x),
            "event": np.where(rng.random(n) < x / 10, "sí", "no"),
        }
    )


DATA, NEW = draw(300, 1), draw(40, 2)
NEW.loc[3, "x"] = np.nan


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(fit, functions=None):
        fit.save(path := tmp_path / "model.json")
        json.loads(path.read_text("ascii"), parse_constant=pytest.fail)
        loaded = load(path, functions)
        loaded.save(again := tmp_path / "again.json")
        assert again.read_text() == path.read_text()
        return loaded

    return save_and_load


def assert_alike(loaded, fit, new=NEW, **options):
    assert str(loaded.summary()) == str(fit.summary())
    assert repr(loaded) == repr(fit)
    assert loaded.coef.equals(fit.coef) and loaded.family == fit.family
    assert loaded.predict(new, **options).equals(fit.predict(new, **options))
    for type in ("link", "response", "terms") if fit.model.term_labels else ("link",):
        found, wanted = (f.predict(new, type, se_fit=True, **options) for f in (loaded, fit))
        pd.testing.assert_frame_equal(found, wanted, rtol=1e-12)


KNOTS, SHIFT = [3, 6], 0.1 + 0.2

FORMULAS = [
    "1",
    "0 + g + x",
    "x * g + z:flag + factor(k)",
    "g / x + k %in% g",
    "ordered(k) + C(g, Sum) + factor(`odd name`)",
    "relevel(factor(k), 2) * C(g, Helmert)",
    "poly(x, 3) + poly(z, 2, raw=TRUE)",
    "bs(x, df=5) + ns(z, 3):g",
    "bs(x, knots=KNOTS, degree=2) + log(exposure + SHIFT)",
    "cr(x, df=4, constraints='center') + cc(z, df=3)",
    "cut(x, c(-Inf, 3, 6, Inf)) + cut(z, quantile(z), include.lowest=TRUE, labels=FALSE)",
    "scale(x) + center(z) + standardize(exposure)",
    "I(scale(scale(x)^2 + mean(z)) * scale(z - mean(x)) + (x > median(x)))",
    "I((x - min(x)) / (max(x) - sd(z))) + I(z / sum(exposure) - np.std(x))",
    "I(x - np.var(z) * x.mean()) + np.log(Q('exposure'))",
    "I(x * 0.12345678901234567) + I(k %in% 1:2)",
    "x + I(2 * x) + offset(log(exposure / mean(exposure)))",
    ". - size - `odd name`",
]


@pytest.mark.parametrize("terms", FORMULAS)
def test_formulas(terms, reloaded):
    fit = glm(f"count ~ {terms}", DATA, "poisson")
    assert_alike(reloaded(fit), fit)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_what_each_transform_learnt_is_found_again(name, reloaded):
    more = {"quantile": ", 0.3", "cut": ", 3", "poly": ", 2", "cr": ", df=3", "cc": ", df=3"}
    call = f"{name}(x{more.get(name.removeprefix('np.'), '')})"
    fit = glm(f"size ~ {call if name == 'cut' else f'I(z * {call})'}", DATA)
    assert_alike(reloaded(fit), fit, NEW.iloc[:2])


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("size", pyglm.gaussian("log")),
        ("event", pyglm.binomial("cloglog")),
        ("flag", pyglm.quasibinomial()),
        ("cbind(count, k)", pyglm.binomial("probit")),
        ("count", pyglm.quasipoisson("sqrt")),
        ("count", pyglm.negative_binomial()),
        ("count", pyglm.negative_binomial(2.5)),
        ("k", pyglm.negative_binomial()),  # underdispersed, so theta is infinite
        ("count", pyglm.tweedie(1.3, pyglm.power(1 / 3))),
        ("size", pyglm.gamma()),
        ("size", pyglm.inverse_gaussian()),
        ("log(size + 1)", pyglm.quasi("log", "mu^2")),
    ],
    ids=str,
)
def test_families(response, family, reloaded):
    with warnings.catch_warnings(action="ignore", category=pyglm.GLMWarning):
        fit = glm(f"{response} ~ x + g", DATA, family)
    loaded = reloaded(fit)
    assert_alike(loaded, fit)
    if family.takes_labels:
        assert loaded.predict(NEW, "class").equals(fit.predict(NEW, "class"))


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "exposure", "freq_weights": "k", "subset": "z > quantile(z, 0.1)"},
        {"weights": DATA["k"] - 1, "subset": DATA["z"] > -1},
        {"offset": "log(exposure / mean(exposure)) + SHIFT"},
        {"offset": "exposure"},
        {"offset": "log-exposure"},
        {"offset": "log exposure"},
        {"contrasts": {"g": np.array([[1, 0], [-1, 2], [0, 1], [3, 3]])}},
        {"contrasts": {"g": "SAS"}, "na_action": "exclude"},
    ],
    ids=lambda options: "+".join(options),
)
def test_arguments(options, reloaded):
    more = {"log-exposure": 0.25, "log exposure": 0.5}
    data = DATA.assign(x=DATA["x"].mask(DATA.index < 3), **more)
    fit = glm("count ~ x + g", data, "poisson", **options)
    assert_alike(reloaded(fit), fit, NEW.assign(**more))


def test_an_array_offset_is_asked_for_again(reloaded):
    fit = glm("count ~ x", DATA, "poisson", offset=np.log(DATA["exposure"]))
    loaded = reloaded(fit)
    assert_alike(loaded, fit, offset=np.log(NEW["exposure"]))
    with pytest.raises(GLMError, match="pass offset="):
        loaded.predict(NEW)


def test_a_dot_keeps_the_columns_it_stood_for(reloaded):
    fit = glm("count ~ z + .^2", DATA[["g", "x", "count", "z"]], "poisson")
    assert_alike(reloaded(fit), fit, NEW.drop(columns="count"))


@pytest.mark.parametrize("formula", ["I(x > 5) ~ x + z", "I(count * (g != 'b') > 1) ~ x + g"])
def test_separation(formula, reloaded):
    with pytest.warns(pyglm.SeparationWarning):
        fit = glm(formula, DATA, "binomial")
    loaded = reloaded(fit)
    assert loaded.separation == fit.separation != []
    assert_alike(loaded, fit)


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, sparse.csr_array])
@pytest.mark.parametrize("add_intercept", [False, True])
def test_matrices(form, add_intercept, reloaded):
    X = DATA[["x", "z"]].assign(one=1.0)
    fit = glm_fit(form(X), DATA["event"], "binomial", add_intercept=add_intercept)
    assert_alike(reloaded(fit), fit, form(X.iloc[:9]))


@pytest.mark.parametrize(
    "penalty",
    [
        pyglm.ridge(0.1, standardize=False),
        pyglm.lasso(0.01, factors={"g": 0, "z": np.inf}),
        pyglm.elastic_net(0.01, 0.3, factors=[1, 2, 1, 1, 0.5]),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("response", "family"), [("size", "gaussian"), ("event", "binomial"), ("k", "multinomial")]
)
def test_penalties(penalty, response, family, reloaded):
    fit = glm(f"{response} ~ x + z + g", DATA, family, penalty=penalty)
    loaded = reloaded(fit)
    assert (type(loaded), loaded.penalty, repr(loaded)) == (type(fit), penalty, repr(fit))
    assert loaded.predict(NEW).equals(fit.predict(NEW))


@pytest.mark.filterwarnings("ignore::pyglm.SeparationWarning")
@pytest.mark.parametrize(
    "formula",
    [
        "g ~ ns(x, 2) + flag + I(!flag)",
        "k ~ z + g",
        "cbind(k, count, exposure) ~ x",
        "cut(x, 3) ~ x + z",
    ],
)
def test_multinomials(formula, reloaded):
    fit = glm(formula, DATA, pyglm.multinomial())
    loaded = reloaded(fit)
    assert str(loaded.summary()) == str(fit.summary()) and loaded.coef.equals(fit.coef)
    assert loaded.predict(NEW, "class").equals(fit.predict(NEW, "class"))
    found, wanted = (f.predict(NEW, se_fit=True) for f in (loaded, fit))
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-12)


@pytest.mark.filterwarnings("ignore:.* left out of this result")
def test_a_response_keeps_its_constants_but_needs_no_functions(reloaded):
    def twice(y):
        return 2 * y

    fit = glm("I(size > SHIFT + median(size)) ~ x", DATA, "binomial")
    pd.testing.assert_frame_equal(reloaded(fit).lift(newdata=NEW), fit.lift(newdata=NEW))
    for response in ("twice(size)", "size.clip(2, 9)"):
        assert_alike(reloaded(fit := glm(f"{response} ~ x", DATA)), fit)


def test_tables_that_need_no_rows(reloaded):
    fit = glm("count ~ x + g", DATA, "poisson")
    loaded = reloaded(fit)
    for table in ("tidy", "glance", "vcov"):
        pd.testing.assert_frame_equal(getattr(loaded, table)(), getattr(fit, table)())
    assert loaded.confint(method="wald").equals(fit.confint(method="wald"))


def test_a_model_is_saved_although_its_rows_were_edited_since(reloaded):
    X = np.random.default_rng(0).normal(size=(300_000, 2))
    fit = glm_fit(X, X.sum(1) + np.sin(9 * X[:, 0]))
    wanted, X[:] = fit.predict(np.eye(2)), 0
    with pytest.warns(pyglm.GLMWarning, match="without its null deviance"):
        assert reloaded(fit).predict(np.eye(2)).equals(wanted)


def test_a_large_factor_needs_no_square_matrix(tmp_path):
    rng, levels = np.random.default_rng(3), 50_000
    rows = {"g": np.arange(3 * levels) % levels, "x": rng.normal(size=3 * levels)}
    fit = glm("y ~ x + factor(g)", rows | {"y": rng.normal(rows["x"])})
    fit.save(path := tmp_path / "model.json")
    assert path.stat().st_size < 200 * levels
    new = {"g": [0, 17, levels - 1], "x": [0.0, 1.0, 2.0]}
    found, wanted = (f.predict(new, se_fit=True) for f in (load(path), fit))
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-12)


def test_a_loaded_model_can_be_pickled(reloaded):
    fit = glm("count ~ ns(x, 2) + g", DATA, "poisson", weights=DATA["k"])
    assert_alike(pickle.loads(pickle.dumps(reloaded(fit))), fit)


class Softplus(pyglm.Link):
    name = "softplus"

    def __init__(self, sharpness=1.0):
        self.sharpness = sharpness

    def linkfun(self, mu):
        return np.log(np.expm1(self.sharpness * mu)) / self.sharpness

    def linkinv(self, eta):
        return np.logaddexp(0, self.sharpness * eta) / self.sharpness

    def mu_eta(self, eta):
        return 1 / (1 + np.exp(-self.sharpness * eta))


class Inflated(pyglm.poisson):
    name = "inflated"

    def __init__(self, factor=1.0, link=None):
        super().__init__(link)
        self._factor = factor  # under another name, so that the file cannot know it

    def variance(self, mu):
        return self._factor * mu

    def dev_resids(self, y, mu, wt=1):
        return super().dev_resids(y, mu, wt) / self._factor


def test_own_links_and_families(reloaded, tmp_path):
    fit = glm("count ~ x", DATA, Inflated(link=Softplus(2.0)))
    assert_alike(reloaded(fit, [Inflated, Softplus]), fit)
    with pytest.raises(GLMError, match=r"link 'Softplus'.*functions="):
        load(tmp_path / "model.json")


def test_a_family_that_differs_from_the_saved_one_is_refused(reloaded):
    fit = glm("count ~ x", DATA, Inflated(3.0))
    with pytest.raises(GLMError, match="differs from the saved model's"):
        reloaded(fit, [Inflated])
    assert_alike(reloaded(fit, {"Inflated": Inflated(3.0)}), fit)


def test_own_functions_that_bear_the_names_of_ours(reloaded):
    def scale(x):
        return x / 10

    def mean(x):
        return float(np.exp(np.log(x).mean()))

    fit = glm("count ~ scale(z) + I(x / mean(x))", DATA, "poisson")
    assert_alike(reloaded(fit, [scale, mean]), fit)


def test_an_optimum_on_the_boundary(reloaded):
    with pytest.warns(pyglm.BoundaryWarning):
        fit = glm("y ~ x", {"x": [0, 1, 2, 3], "y": [0, 0, 3, 9]}, pyglm.poisson("identity"))
    assert_alike(reloaded(fit), fit, {"x": [0, 0.5, 4]})


def test_own_functions(reloaded, tmp_path):
    def hinge(x, at):
        return np.maximum(x - at, 0)

    fit = glm("count ~ hinge(x, mean(x)) + np.digitize(z, c(0, 1))", DATA, "poisson")
    assert_alike(reloaded(fit, {"hinge": hinge, "np.digitize": np.digitize}), fit)
    assert_alike(reloaded(fit, [hinge, np.digitize]), fit)
    with pytest.raises(GLMError, match=r"object 'hinge'.*functions="):
        load(tmp_path / "model.json")


def test_names_quoted_as_in_patsy(reloaded):
    fit = glm("""size ~ Q('x') * Q("g") + z:Q("flag") + log(Q("k")) + k + (1 | g)""", DATA)
    loaded = reloaded(fit)
    assert list(loaded.coef.index) == list(fit.coef.index)
    pd.testing.assert_series_equal(loaded.predict(NEW), fit.predict(NEW))


def test_random_effects_alone(reloaded):
    fit = glm("size ~ 0 + (1 | g)", DATA)
    pd.testing.assert_series_equal(reloaded(fit).predict(NEW), fit.predict(NEW))
