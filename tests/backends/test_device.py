"""Fits on PyTorch's devices equal those in NumPy. They run on a GPU too, where there is one."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import pyglm
from pyglm import Control, GLMError, glm, glm_fit
from tests.families import test_every_method as every

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])


def frame(n):
    rng = np.random.default_rng(n)
    x, z = rng.uniform(size=n), rng.normal(size=n)
    g, h = rng.integers(0, 4, n), rng.integers(0, 60, n)
    mu = np.exp(0.3 + 0.5 * x + 0.1 * g + 0.1 * np.sin(h))
    counts, amounts = rng.poisson(rng.gamma(3, mu / 3)), rng.gamma(4, mu / 4)
    columns = dict(x=x, z=z, g=g.astype(str), h=pd.Categorical(h), count=counts, amount=amounts)
    return pd.DataFrame(columns).assign(event=counts > 1, w=rng.integers(0, 4, n), o=0.05 * z)


def assert_same(fit, expected):
    assert fit.converged and fit.separation == expected.separation
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(fit.se, expected.se, rtol=1e-8)
    assert fit.deviance == pytest.approx(expected.deviance, rel=1e-10)


CASES = [
    *(
        ("event", pyglm.binomial(link))
        for link in ("logit", "probit", "cloglog", "loglog", "cauchit")
    ),
    *(("count", pyglm.poisson(link)) for link in ("log", "sqrt")),
    *(("amount", family) for family in (pyglm.gaussian(), pyglm.gamma(), pyglm.gamma("log"))),
    ("amount", pyglm.inverse_gaussian("log")),
    ("count", pyglm.negative_binomial()),
    ("count", pyglm.tweedie(1.4)),
    ("count", pyglm.quasi("log", "mu^2")),
]


@pytest.mark.parametrize(("response", "family"), CASES, ids=str)
def test_every_family_with_factors(device, response, family):
    model = (f"{response} ~ g * x + z + h", frame(9_000), family)
    fit = glm(*model, weights="w", offset="o", control=Control(device=device))
    assert_same(fit, glm(*model, weights="w", offset="o"))


def test_sampled_start_aliasing_and_separation(device):
    data = frame(70_000).assign(twin=lambda d: 2 * d.x, near=lambda d: d.x + 1e-4 * d.z)
    data.loc[data.g == "2", "count"] = 0
    model = ("count ~ x + twin + near + g", data, "poisson")
    with warnings.catch_warnings(action="ignore", category=pyglm.SeparationWarning):
        fit, expected = glm(*model, control=Control(device=device)), glm(*model)
    assert fit.aliased == ["twin"] and fit.separation == ["g2"]
    assert_same(fit, expected)


@pytest.mark.parametrize("penalty", [None, pyglm.ridge(1e-3), pyglm.lasso(1e-2)], ids=str)
@pytest.mark.parametrize("response", ["count", "g"])
def test_penalties_and_the_multinomial(device, response, penalty):
    model = (
        f"{response} ~ x + z + h",
        frame(3_000),
        "multinomial" if response == "g" else "poisson",
    )
    fit, expected = (
        glm(*model, penalty=penalty, control=Control(device=device)),
        glm(*model, penalty=penalty),
    )
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-7, atol=1e-8)


def test_multinomial_too_wide_for_its_hessian(device):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2_000, 150)).cumsum(1) / 5
    y = (X @ rng.normal(0, 0.1, (150, 8)) + rng.gumbel(size=(2_000, 8))).argmax(1)
    options = {"add_intercept": True, "penalty": pyglm.ridge(1e-3, standardize=False)}
    fit = glm_fit(torch.tensor(X, device=device), y, "multinomial", **options)
    np.testing.assert_allclose(fit.coef, glm_fit(X, y, "multinomial", **options).coef, atol=1e-7)


def test_sparse_matrix(device):
    data = frame(500)
    X = sparse.csr_array(data[["x", "z"]].to_numpy().clip(0.3) - 0.3)
    model = (X, data["count"], "poisson")
    fit = glm_fit(*model, add_intercept=True, control=Control(device=device))
    assert_same(fit, glm_fit(*model, add_intercept=True))


@pytest.mark.parametrize(("dtype", "shift"), [("float64", 0), ("float64", 50), ("float32", 0)])
@pytest.mark.parametrize(("response", "family"), [CASES[0], CASES[9], CASES[11]], ids=str)
def test_tensors(device, dtype, shift, response, family):
    data = frame(3_000)
    X, y, w = (
        (data[["x", "z"]] + shift).to_numpy(dtype),
        data[response].to_numpy(),
        data.w.to_numpy(),
    )
    Xt, yt, wt = (torch.tensor(a, device=device) for a in (X, y, w))
    fit = glm_fit(Xt, yt, family, weights=wt, add_intercept=True)
    expected = glm_fit(X, y, family, weights=w, add_intercept=True)
    assert_same(fit, expected)
    for result in (
        lambda f: [f.aic, f.null_deviance],
        lambda f: f.residuals(),
        lambda f: f.predict(se_fit=True),
        lambda f: f.predict(Xt[:5]),
        lambda f: f.vcov(type="HC3"),
        lambda f: f.influence(),
        lambda f: pickle.loads(pickle.dumps(f)).fitted,
    ):
        np.testing.assert_allclose(result(fit), result(expected), rtol=1e-7, atol=1e-10)


def test_edited_and_missing_tensors(device):
    X = torch.tensor([[0.0], [1], [2], [3]], device=device)
    fit = glm_fit(X, [1, 0, 3, 4], "poisson", add_intercept=True)
    X[1] = float("nan")
    with pytest.raises(GLMError, match="edited"):
        fit.residuals()
    with pytest.raises(GLMError, match="'x1'"):
        glm_fit(X, [1, 0, 3, 4], "poisson")


def test_absent_device(device):
    with pytest.raises(GLMError, match="'cuda:99' is not available"):
        glm("count ~ x", frame(50), control=Control(device="cuda:99"))


def test_clusters_of_a_tensor_fit(device):
    data = frame(3000)
    X, y, groups = data[["x", "z"]].to_numpy(), data["count"].to_numpy(), np.arange(3000) % 9
    fit = glm_fit(torch.tensor(X, device=device), y, "poisson", add_intercept=True)
    expected = glm_fit(X, y, "poisson", add_intercept=True)
    np.testing.assert_allclose(fit.vcov(cluster=groups), expected.vcov(cluster=groups), rtol=1e-8)


@pytest.mark.parametrize("name", every.MODELS)
def test_every_family_on_a_device(name, device):
    fit = every.fitted(name)
    assert_allclose(fit.update(control=pyglm.Control(device=device)).tidy(), fit.tidy(), atol=1e-7)
