"""Generated problems for the families with a zero part, and their plainly written likelihoods."""

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.special import expit, gammaln, log_expit

import pyglm

COUNTS = ("poisson", "negative_binomial", "binomial")
MODELS = [(kind, inner) for kind in ("zero_inflated", "hurdle", "truncated") for inner in COUNTS]
MODELS.append(("hurdle", "gamma"))


def family_of(kind, inner):
    return getattr(pyglm, kind)(pyglm.gamma("log") if inner == "gamma" else inner)


def generated(kind, inner, seed, n=None, easy=False):
    """Rows, a formula and any zero formula. Unless `easy`, many have an optimum at infinity."""
    r = np.random.default_rng(seed)
    n = n or int(r.choice([40, 200, 1000]))
    d = pd.DataFrame({"x": r.normal(size=n), "z": r.normal(size=n), "g": r.choice(list("abc"), n)})
    d["n"], b = r.integers(1, 12, n), d["g"].to_numpy() == "b"
    p = expit(r.choice([-8, -2, 0, 1]) + r.choice([0, 1]) * d["z"] + r.choice([0, 0, -6, 6]) * b)
    eta = r.choice([-1, 0.5, 3]) + 0.4 * d["x"] + r.choice([0, 0, 0, -5]) * (d["g"] == "c")
    theta, zero = r.choice([0.3, 2, 1e9]), str(r.choice(["~ 1", "~ z", "~ g", "~ z + g"]))
    if easy:
        p, eta, theta, zero = expit(d["z"] - 1), 1 + 0.4 * d["x"], 2, "~ z"
    if inner == "binomial":
        y = r.binomial(d["n"], expit(eta - 1))
    elif inner == "gamma":
        y = r.gamma(min(theta, 200), np.exp(eta) / min(theta, 200))
    else:
        y = r.poisson(np.exp(eta) * (1 if inner == "poisson" else r.gamma(theta, 1 / theta, n)))
    d["y"] = y * (r.random(n) > p)
    formula = "cbind(y, n - y) ~ x + g" if inner == "binomial" else "y ~ x + g"
    if kind == "truncated":
        return d[d["y"] > 0], formula, {}
    return d, formula, {"zero": zero}


def log_likelihood(kind, inner, rows, zero=None):
    """As a function of all the coefficients, and how many there are."""
    X = pyglm.model_matrix("~ x + g", rows).to_numpy()
    Z = pyglm.model_matrix(zero or "~ 1", rows).to_numpy()[:, : None if zero else 0]
    y, n = rows["y"].to_numpy(), rows["n"].to_numpy()

    def density(y, eta, theta):
        if inner == "poisson":
            return y * eta - np.exp(eta) - gammaln(y + 1)
        if inner == "binomial":
            choose = gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)
            return choose + y * log_expit(eta) + (n - y) * log_expit(-eta)
        if inner == "gamma":
            return stats.gamma.logpdf(y, theta, scale=np.exp(eta) / theta)
        choose = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
        return choose + y * log_expit(eta - np.log(theta)) + theta * log_expit(np.log(theta) - eta)

    def total(b):
        eta, h = (X @ b[: X.shape[1]]).clip(-60, 60), Z @ b[X.shape[1] :][: Z.shape[1]]
        theta = np.exp(b[-1].clip(-15, 12))  # beyond which gammaln loses too many digits
        own = density(y, eta, theta)
        if kind == "zero_inflated":
            own += log_expit(-h)
            return np.where(y == 0, np.logaddexp(own, log_expit(h)), own).sum()
        if inner != "gamma":
            own -= np.log(-np.expm1(density(0, eta, theta)))
        return (np.where(y > 0, own + log_expit(h), log_expit(-h)) if zero else own).sum()

    return total, X.shape[1] + Z.shape[1] + (inner in ("negative_binomial", "gamma"))


@np.errstate(all="ignore")
def independent_maximum(kind, inner, rows, zero=None):
    total, size = log_likelihood(kind, inner, rows, zero)
    start = np.eye(size)[0] * np.log(rows["y"].mean()) * (inner != "binomial")
    return -optimize.minimize(lambda b: -total(b), start).fun
