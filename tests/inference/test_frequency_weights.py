"""A row of frequency k gives what k copies of it give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyglm import binomial, gamma, glm, inverse_gaussian, tweedie

FIGURES = "coef se deviance null_deviance df_residual df_null dispersion loglik aic bic nobs"
MODELS = [
    ("amount", "gaussian", "iwls"),
    ("event", binomial("probit"), "iwls"),
    ("cbind(count, event + 1)", "binomial", "iwls"),
    ("count", "poisson", "iwls"),
    ("count", "quasipoisson", "iwls"),
    ("I(count * event)", "negative_binomial", "iwls"),
    ("amount", gamma("log"), "iwls"),
    ("amount", inverse_gaussian("log"), "iwls"),
    ("I(amount * event)", tweedie(1.4), "iwls"),
    ("event", "binomial", "firth"),
    ("amount", gamma("log"), "firth"),
]


@pytest.mark.filterwarnings("ignore:Some numbers of successes")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("response", "family", "method"), MODELS)
def test_frequencies_equal_repeated_rows(simulated, response, family, method, weights):
    data, formula = simulated(150), f"{response} ~ x + g + offset(z / 9)"
    copies = data.index.repeat(data["freq"])
    fit = glm(formula, data, family, weights=weights, freq_weights="freq", method=method)
    long = glm(formula, data.loc[copies], family, weights=weights, method=method)
    results = [
        *(lambda f, name=name: getattr(f, name) for name in FIGURES.split()),
        *(lambda f, kind=kind: f.vcov(kind) for kind in ("HC0", "HC1", "HC2", "HC3")),
        lambda f: f.vcov("HC1", ["id", "f"]),
        lambda f: f.theta_se,
        lambda f: f.vif(),
        lambda f: f.summary().coefficients,
        lambda f: f.wald_test("gb = gc", test="F").p_value,
        lambda f: f.predict(data, interval="confidence"),
    ]
    if "count" in response:
        results.append(lambda f: f.overdispersion_test())
    if isinstance(family, tweedie):
        results.append(lambda f: f.profile_power().loglik)
    for result in results:
        assert_allclose(result(fit), result(long), rtol=2e-6, atol=1e-12)
    row_wise = [lambda f: f.influence(), lambda f: f.dfbetas(), lambda f: f.residuals("pearson")]
    if response == "amount":
        row_wise.append(lambda f: f.residuals("quantile"))
    for result in row_wise:
        assert_allclose(result(fit).loc[copies], result(long), rtol=1e-6, atol=1e-9)
    assert np.ptp(data["freq"]) == 3
