"""Profile intervals where the likelihood is far from quadratic."""

from math import inf, log

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import chdtri

from pyglm import Control, GLMError, binomial, glm, glm_fit, poisson

pytestmark = pytest.mark.filterwarnings(
    "ignore::pyglm.SeparationWarning", "ignore::pyglm.BoundaryWarning"
)
CUTOFF = chdtri(1, 0.05)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "family",
    [binomial(), binomial("probit"), binomial("log"), poisson(), poisson("sqrt")],
    ids=repr,
)
def test_the_deviance_at_each_end_is_the_cutoff(family, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(16), rng.normal(size=16), np.arange(16) < 3])
    y = (rng.random(16) < 0.4 + 0.2 * X[:, 1]) * 1.0
    fit = glm_fit(X, y, family)
    ends = fit.confint().to_numpy()
    assert ((ends[:, 0] <= fit.coef + 1e-7) & (fit.coef - 1e-7 <= ends[:, 1])).all()
    for j, side in zip(*np.nonzero(np.isfinite(ends)), strict=True):
        if j or family.unrestricted:
            held = glm_fit(np.delete(X, j, 1), y, family, offset=ends[j, side] * X[:, j])
            assert held.deviance - fit.deviance == pytest.approx(CUTOFF, abs=1e-5)


def test_no_events_in_a_level():
    """The upper end of a Poisson mean after m zeros solves 2 m mu = cutoff."""
    rows = {"g": list("aaaabbbb"), "y": [0, 0, 0, 0, 3, 1, 4, 2]}
    ends = glm("y ~ 0 + g", rows, poisson()).confint()
    assert_allclose(ends.loc["ga"], [-inf, log(CUTOFF / 8)])
    assert_allclose(ends.loc["gb"], glm("y ~ 1", {"y": [3, 1, 4, 2]}, poisson()).confint().iloc[0])
    on_edge = glm("y ~ 0 + g", rows, poisson("identity")).confint()
    assert_allclose(on_edge.loc["ga"], [0, CUTOFF / 8], atol=1e-7)
    assert_allclose(glm("y ~ 1", {"y": [0] * 4}, poisson()).confint(), [[-inf, log(CUTOFF / 8)]])


def test_complete_separation():
    rows = pd.DataFrame({"x": [-3, -2, -1, 1, 2, 3], "y": [0, 0, 0, 1, 1, 1]})
    ends = glm("y ~ x", rows, binomial()).confint()
    assert list(ends.loc["(Intercept)"]) == [-inf, inf] and ends.upper["x"] == inf
    held = glm("y ~ 1", rows, binomial(), offset=ends.lower["x"] * rows.x)
    assert held.deviance == pytest.approx(CUTOFF)


def test_units_do_not_matter(data):
    plain = glm("yes ~ x + z", data, binomial()).confint()
    shifted = glm("yes ~ I(1.7e9 + 1e3 * x) + I(z / 1e9)", data, binomial()).confint()
    assert_allclose(shifted[1:] * np.array([[1e3], [1e-9]]), plain[1:], rtol=1e-7)


def test_parm(fits):
    fit = fits["poisson"]
    whole = fit.confint(0.8)
    assert fit.confint(0.8, parm="z").equals(whole.loc[["z"]])
    assert fit.confint(0.8, parm=["g", 1]).equals(whole.loc[["gb", "gc", "x"]])


def test_refusals(fits):
    fit = fits["logit"]
    for options, message in [({"level": 95}, "level=95"), ({"parm": "X"}, "Did you mean 'x'")]:
        with pytest.raises(GLMError, match=message):
            fit.confint(**options)
    with pytest.warns(match="did not converge"):
        short = fit.update(control=Control(max_iter=1))
    with pytest.raises(GLMError, match="did not converge"):
        short.confint()
