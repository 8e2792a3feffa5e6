"""A fit to chunks is the fit to the whole table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import pyglm
from pyglm import Control, GLMError, GLMWarning, glm
from pyglm.model_frame import learning
from pyglm.model_frame.large_training import LargeTraining
from pyglm.results.new_data import stream

pytestmark = pytest.mark.usefixtures("small_parts")
SPILL = Control(memory=0)


def chunks(data, size=370):
    return lambda: (data.iloc[i : i + size] for i in range(0, len(data), size))


def double(x):
    return 2 * x


FORMULAS = [
    "claims ~ x + z + zone + kind + urban + day + offset(log(exposure))",
    "claims ~ ns(x, 4) + bs(z, df = 5) + factor(year)",
    "claims ~ poly(x, 3) * kind + scale(z):zone",
    "claims ~ cr(z, df = 4, constraints = 'center') + cut(x, 3)",
    "claims ~ cut(x, quantile(x), include.lowest = TRUE) + I(z > median(z))",
    "claims ~ ns(scale(log(x)), 3) + I(z - mean(z))",
    "claims ~ interaction(year, kind) + relevel(gappy, 'c')",
    "claims ~ 0 + ordered(year) + I(gappy == 'a') + factor(day.dt.year) + double(x)",
    "claims ~ . - cost - lapsed - year",
    "claims ~ x + I(2 * x) + C(zone, Sum)",
    "claims ~ 1",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas(formula, policies, assert_same):
    fit = glm(formula, chunks(policies), "poisson", control=SPILL)
    expected = glm(formula, policies, "poisson")
    assert isinstance(fit.training, LargeTraining)
    assert_same(fit, expected)
    pd.testing.assert_series_equal(fit.fitted, expected.fitted, rtol=1e-8)
    pd.testing.assert_series_equal(
        fit.predict(chunks(policies), unseen="nan"),
        expected.predict(policies, unseen="nan"),
        rtol=1e-8,
    )


@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("cost", "gaussian", {"weights": "w", "subset": "zone != 'North' & x > 1.5"}),
        ("cost", pyglm.gamma("log"), {"freq_weights": "w", "contrasts": {"zone": "helmert"}}),
        ("cost", pyglm.inverse_gaussian("log"), {"offset": "log(exposure)"}),
        ("cost", pyglm.tweedie(1.5), {"offset": 0.5}),
        ("lapsed", "binomial", {}),
        ("lapsed", "binomial", {"method": "firth"}),
        ("cbind(claims, w)", "quasibinomial", {}),
        ("claims", "negative_binomial", {}),
        ("claims", "poisson", {"penalty": pyglm.elastic_net(0.01, 0.5)}),
        ("kind", "multinomial", {}),
        ("w", "multinomial", {"penalty": pyglm.ridge(0.1)}),
    ],
)
def test_families(response, family, options, policies, assert_same):
    formula = f"{response} ~ x + z + zone"
    fit = glm(formula, chunks(policies), family, **options)
    expected = glm(formula, policies, family, **options)
    assert_same(fit, expected)
    tables = (f.summary().coefficients for f in (fit, expected))
    pd.testing.assert_frame_equal(*tables, rtol=1e-6, atol=1e-8)


def test_arguments_given_as_values(policies, assert_same):
    options = {
        "weights": policies["w"][::-1],
        "offset": np.log(policies["exposure"].to_numpy()),
        "subset": range(700, 2900),
    }
    fit = glm("claims ~ z + kind", chunks(policies), "poisson", **options)
    expected = glm("claims ~ z + kind", policies, "poisson", **options)
    assert_same(fit, expected)
    found = fit.predict(chunks(policies), offset=options["offset"])
    pd.testing.assert_series_equal(found, expected.predict(policies, offset=options["offset"]))
    with pytest.raises(GLMError, match="needs one too"):
        fit.predict(chunks(policies))
    with pytest.raises(GLMError, match="has 5 values, but the data has 3,000 rows"):
        fit.predict(chunks(policies), offset=np.zeros(5))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, dict])
def test_frames_of_any_library(convert, policies, assert_same):
    formula = "claims ~ z + gappy + urban + day"
    fit = glm(formula, lambda: map(convert, chunks(policies)()), "poisson")
    assert_same(fit, glm(formula, policies, "poisson"))


def test_no_digit_depends_on_chunks_threads_or_memory(policies):
    one = glm(FORMULAS[1], chunks(policies, 97), "poisson", control=Control(threads=1, memory=9e4))
    other = glm(FORMULAS[1], [policies[:0], policies], "poisson", control=Control(threads=3))
    assert one.coef.equals(other.coef)


def test_categories_keep_their_order(policies, assert_same):
    data = policies.assign(
        zone=pd.Categorical(policies["zone"], ["west", "South", "?", "east", "North"])
    )
    assert_same(glm("cost ~ zone", chunks(data)), glm("cost ~ zone", data))
    each = (chunk.astype({"zone": "category"}) for chunk in chunks(policies)())
    assert_same(glm("cost ~ zone", each), glm("cost ~ zone", policies.astype({"zone": "category"})))


@pytest.mark.parametrize("seed", range(4))
def test_quantiles_are_exact(seed, monkeypatch):
    monkeypatch.setattr(learning, "_SLAB", 300)
    rng = np.random.default_rng(seed)
    x = np.append(rng.standard_cauchy(1400).round(seed), [0.0, -0.0, 1e-300, np.nan])
    data = pd.DataFrame({"x": x, "y": rng.normal(size=len(x))})
    formula = "y ~ I(x > quantile(x, 0.123)) + cr(x, df = 4, constraints = 'center')"
    found, expected = (glm(formula, d).model.memory.state for d in (chunks(data), data))
    for (key, state), other in zip(found.items(), expected.values(), strict=True):
        name = "value" if "quantile" in key else "inner"
        np.testing.assert_allclose(state[name], other[name], rtol=1e-14)


@pytest.fixture
def pair(policies):
    options = {"offset": "log(exposure)", "na_action": "exclude", "subset": "year != 2009"}
    data = policies.set_axis(policies.index * 3 + 1)
    formula = "claims ~ z + gappy + x"
    return [glm(formula, d, "poisson", control=SPILL, **options) for d in (chunks(data), data)]


@pytest.mark.parametrize(
    "result",
    [
        lambda fit: fit.anova(),
        lambda fit: fit.drop1(),
        lambda fit: fit.add1("~ . + urban"),
        lambda fit: fit.confint(),
        lambda fit: fit.vcov(type="HC3"),
        lambda fit: fit.vcov(cluster=["firm", "kind"]),
        lambda fit: fit.vcov(cluster=np.arange(3000) % 7),
        lambda fit: fit.influence(),
        lambda fit: fit.margins(),
        lambda fit: fit.predict(type="terms"),
        lambda fit: fit.update(". ~ . - x + kind").tidy(),
        lambda fit: pyglm.anova(fit.update(". ~ . - x"), fit),
    ],
)
def test_results_after_the_fit(result, pair):
    pd.testing.assert_frame_equal(*map(result, pair), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize(
    ("result", "options"),
    [("residuals", {"type": "pearson"}), ("predict", {"type": "terms"}), ("influence", {})],
)
def test_row_wise_results_stream(result, options, pair):
    found = list(stream(pair[0], result, **options))
    assert len(found) == 6
    expected = getattr(pair[1], result)(**options)
    pd.testing.assert_frame_equal(pd.DataFrame(pd.concat(found)), pd.DataFrame(expected))


def test_predictions_stream_without_reading_ahead(pair, policies):
    def endless():
        while True:
            yield policies

    first = next(stream(pair[0], "predict", endless, se_fit=True))
    pd.testing.assert_frame_equal(first, pair[1].predict(policies[:500], se_fit=True))


def test_saving_and_pickling(policies, tmp_path):
    fit = glm(FORMULAS[1], chunks(policies), "poisson")
    fit.save(tmp_path / "model.json")
    restored = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_series_equal(restored.residuals(), fit.residuals())
    for other in (restored, pyglm.load(tmp_path / "model.json")):
        pd.testing.assert_series_equal(other.predict(chunks(policies)), fit.predict(policies))
        assert other.aic == pytest.approx(fit.aic, rel=1e-12)


def test_the_source_is_read_once(policies, assert_same):
    fit = glm(FORMULAS[1], chunks(policies)(), "poisson", control=SPILL)
    assert_same(fit.update(". ~ x"), glm("claims ~ x", policies, "poisson"))
    with pytest.raises(GLMError, match="read only once"):
        fit.update(". ~ . + kind")
    with pytest.raises(GLMError, match="gave no frames"):
        glm("claims ~ x", iter([]))


def test_a_source_that_changes(policies):
    data = policies.copy()
    fit = glm("cost ~ x", chunks(data))
    data.loc[2500, "x"] += 1
    pd.testing.assert_series_equal(fit.residuals(), glm("cost ~ x", policies).residuals())
    with pytest.raises(GLMError, match="has changed"):
        fit.vcov(cluster="firm")


def test_a_source_that_reuses_its_arrays(policies, assert_same):
    def refilled():
        x, cost = np.empty((2, 100))
        for chunk in chunks(policies, 100)():
            x[:], cost[:] = chunk["x"], chunk["cost"]
            yield {"x": x, "cost": cost}

    assert_same(glm("cost ~ x", refilled), glm("cost ~ x", policies))


@pytest.mark.parametrize(
    "term", ["I(x - x.mean())", "x.rank()", "np.cumsum(x)", "pd.qcut(x, 3)", "I(x / x.max())"]
)
def test_python_that_looks_across_rows_is_refused(term, policies):
    with pytest.raises(GLMError, match="depends on other rows"):
        glm(f"cost ~ {term}", chunks(policies))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("cost ~ zome", {}, "Did you mean 'zone'"),
        ("cost ~ log(zome)", {}, "Did you mean 'zone'"),
        ("cost ~ x", {"weights": "exposur"}, "Did you mean 'exposure'"),
        ("cost ~ z", {"na_action": "fail"}, "'z' is missing"),
        ("cost ~ x", {"subset": "x < 0"}, "chose none"),
        ("cost ~ gappy", {"subset": "zone == 'west'"}, "No rows are left"),
        ("cost ~ zone", {"subset": "year == 2011 & zone == 'North'"}, "only the level"),
        ("I(8 - x) ~ z", {"family": "poisson"}, "out of range .* row 29"),
        ("cost ~ x", {"weights": [1, 2]}, "2 values, but the data has 3,000 rows"),
        ("cost ~ x", {"subset": [5, 5, 6]}, "repeats rows"),
    ],
)
def test_refusals(formula, options, message, policies):
    with pytest.raises(GLMError, match=message):
        glm(formula, chunks(policies), **options)


def test_chunks_must_agree(policies):
    with pytest.raises(GLMError, match=r"'z' holds numbers.*labels in the chunk from row 3,000"):
        glm("cost ~ z", [policies, policies.assign(z="high")])
    with pytest.raises(GLMError, match="chunk from row 3,000: There is no column 'z'"):
        glm("cost ~ z", [policies, policies.drop(columns="z")])


def test_undefined_values_late_in_the_source_are_warned_of(policies):
    with pytest.warns(GLMWarning, match="undefined") as caught:
        glm("cost ~ sqrt(8 - x)", chunks(policies))
    assert len(caught) == 1
