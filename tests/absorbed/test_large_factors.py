"""Large factors that are added with + go to the same solver, and give what the dense one does."""

import pickle
import warnings

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyglm
from pyglm import GLMError, GLMWarning, capacity, glm
from pyglm.formula import layout, structure
from pyglm.optim.sparse_covariance import SparseCovariance
from tests.absorbed.panels import panel

DATA = panel(n=1500, levels=(90, 60, 50))
_OTHER = panel(1, 600, (20, 10, 8))
APART = pd.concat([_OTHER.assign(**{k: _OTHER[k] + "'" for k in "fgh"}), DATA], ignore_index=True)
APART["by_f"] = APART.groupby("f")["z"].transform("mean")


@pytest.fixture
def both(monkeypatch):
    def fits(*arguments, **options):
        found = []
        for least in (10**9, 0):
            structure._structure.cache_clear()
            monkeypatch.setattr(layout, "_SPARSE_FROM", least)
            monkeypatch.setattr(layout, "_SPARSE_TABLE", least)
            with warnings.catch_warnings(action="ignore"):
                found.append(glm(*arguments, **options))
            assert isinstance(found[-1].solution.covariance, SparseCovariance) == (least == 0)
        return found[::-1]

    yield fits
    structure._structure.cache_clear()


@pytest.mark.parametrize(
    ("formula", "data", "family"),
    [
        ("y ~ x + a + f + g", DATA, "gaussian"),
        ("count ~ 0 + g + x + f + h", DATA, "negative_binomial"),
        ("y ~ by_f + x + f + g", APART, "gaussian"),
        ("count ~ h + x + g + f + by_f", APART, "quasipoisson"),
        ("I(count * (g != 'g007')) ~ x + f + g", DATA, "poisson"),
    ],
)
def test_the_fit_is_the_same(both, formula, data, family):
    sparse, dense = both(formula, data, family)
    assert sparse.converged
    assert (sparse.aliased, sparse.separation) == (dense.aliased, dense.separation)
    assert_allclose(sparse.coef, dense.coef, 1e-6, 1e-8)
    assert_allclose(sparse.se, dense.se, 1e-7)
    assert_allclose(sparse.vcov(), dense.vcov(), 1e-6, 1e-9)
    assert_allclose(sparse.influence(), dense.influence(), 1e-6, 1e-8)


def test_so_is_what_follows_from_it(both, tmp_path):
    sparse, dense = both("count ~ x + a + f + g", DATA, "quasipoisson")
    new = DATA[:40].assign(g=DATA["g"].to_numpy()[:-41:-1])
    for result in (
        lambda fit: fit.predict(new, se_fit=True),
        lambda fit: fit.predict(new.assign(g="new"), se_fit=True, unseen="average"),
        lambda fit: fit.predict(new, "terms", se_fit=True),
        lambda fit: fit.anova(),
        lambda fit: fit.drop1(test="Rao"),
        lambda fit: fit.anova(2, "Wald"),
        lambda fit: fit.confint(["x", "gg003"]),
        lambda fit: fit.margins(["x", "a"]),
        lambda fit: fit.emmeans("a").select_dtypes(float),
        lambda fit: fit.vcov(cluster="h"),
        lambda fit: fit.vcov("HC3"),
        lambda fit: fit.vif(),
        lambda fit: pickle.loads(pickle.dumps(fit)).se,
    ):
        assert_allclose(result(sparse), result(dense), 1e-5, 1e-8)
    sparse.save(tmp_path / "fit.json")
    assert_allclose(pyglm.load(tmp_path / "fit.json").se, dense.se, 1e-7)


def test_factors_too_large_for_a_table_are_fitted(monkeypatch):
    monkeypatch.setattr(capacity, "_memory", lambda: 2**29)
    data = panel(n=60_000, levels=(8000, 6000))
    fit, absorbed = glm("y ~ x + f + g", data), glm("y ~ x | f + g", data)
    assert fit.rank == absorbed.rank
    assert_allclose(fit.fitted, absorbed.fitted, atol=1e-7)
    with pytest.warns(GLMWarning, match="levels' standard errors .* are NaN"):
        assert_allclose(fit.se["x"], absorbed.se["x"], 1e-8)
    with pytest.raises(GLMError, match=r"Absorb the large factors"):
        fit.vcov("HC1")
    with pytest.raises(GLMError, match="Leave it out, or group its levels"):
        glm("success ~ x + f + g", data, "binomial", method="firth")
