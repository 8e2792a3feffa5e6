"""Each package's quickest way from a data frame to standard errors.

A Python peer prepares what it may do untimed, and returns the function to time. That gives a
function for the deviance, so that computing it is not timed either.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

import pyglm
from benchmarks.workloads import Workload

Deviance = Callable[[], float]
Runner = Callable[[], Deviance]


class Unsupported(Exception):
    pass


def _deviance(w: Workload, mu: np.ndarray) -> float:
    family = getattr(pyglm, w.family)(link=w.link)
    return float(family.dev_resids(w.data["y"], mu, w.data[w.weights] if w.weights else 1).sum())


def _column(w: Workload, name: str | None) -> pd.Series | None:
    return w.data[name] if name else None


def ours(w: Workload) -> Runner:
    def run() -> Deviance:
        fit = w.fit()
        _ = fit.se
        return lambda: fit.deviance

    return run


def statsmodels(w: Workload) -> Runner:
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    links = sm.families.links
    link = {"log": links.Log, "probit": links.Probit, "cloglog": links.CLogLog}.get(w.link or "")
    name = w.family.title().replace("_", "")
    options = {"var_power": 1.5} if w.family == "tweedie" else {}
    formula = w.formula

    def run() -> Deviance:
        if w.family == "negative_binomial":
            fit = smf.negativebinomial(formula, w.data).fit(disp=0, method="newton")
            family = pyglm.negative_binomial(1 / fit.params["alpha"])
            return lambda: float(family.dev_resids(w.data["y"], fit.predict()).sum())
        family = getattr(sm.families, name)(link and link(), **options)
        offset, weights = _column(w, w.offset), _column(w, w.weights)
        fit = smf.glm(formula, w.data, family=family, offset=offset, var_weights=weights).fit()
        _ = fit.bse
        return lambda: fit.deviance

    return run


def glum(w: Workload) -> Runner:
    from glum import GeneralizedLinearRegressor

    if w.family == "negative_binomial" or w.link == "probit":
        raise Unsupported
    family = {"tweedie": "tweedie (1.5)"}.get(w.family, w.family.replace("_", "."))

    def run() -> Deviance:
        data = w.data.dropna() if w.has_gaps else w.data
        X = data[w.numbers + w.factors].astype(dict.fromkeys(w.factors, "category"))
        model = GeneralizedLinearRegressor(
            family=family, link=w.link or "auto", alpha=0, drop_first=True, formula=w.terms
        )
        rows = {"offset": data.get(w.offset), "sample_weight": data.get(w.weights)}
        model.fit(X, data["y"], **rows)
        model.std_errors(X, data["y"], robust=False, expected_information=True, **rows)
        return lambda: _deviance(w.on(data), model.predict(X, offset=rows["offset"]))

    return run


def scikit_learn(w: Workload) -> Runner:
    """It gives no standard errors. An offset becomes a rate with weights."""
    from scipy import sparse
    from sklearn import linear_model
    from sklearn.preprocessing import OneHotEncoder

    powers = {"poisson": 1, "tweedie": 1.5, "gamma": 2, "inverse_gaussian": 3}
    if w.family == "negative_binomial" or w.link in ("probit", "cloglog") or w.terms:
        raise Unsupported

    def run() -> Deviance:
        data = w.data.dropna() if w.has_gaps else w.data
        X, y, weights = data[w.numbers].to_numpy(), data["y"], data.get(w.weights)
        if w.factors:
            dummies = OneHotEncoder(drop="first").fit_transform(data[w.factors])
            X = sparse.hstack([X, dummies], format="csr")
        exposure = np.exp(data[w.offset]) if w.offset else 1.0
        if w.offset:
            y, weights = y / exposure, exposure * (1.0 if weights is None else weights)
        options = {"solver": "newton-cholesky", "tol": 1e-6}
        if w.family == "binomial":
            model = linear_model.LogisticRegression(C=np.inf, **options).fit(X, y, weights)
            return lambda: _deviance(w.on(data), model.predict_proba(X)[:, 1])
        if w.family == "gaussian":
            model = linear_model.Ridge(0, solver="sparse_cg" if w.factors else "cholesky")
        else:
            model = linear_model.TweedieRegressor(power=powers[w.family], alpha=0, **options)
        model.fit(X, y, weights)
        return lambda: _deviance(w.on(data), model.predict(X) * exposure)

    return run


def rustystats(w: Workload) -> Runner:
    """It takes no formula, and is handed its polars frame untimed."""
    import polars
    import rustystats

    if w.family == "inverse_gaussian" or w.link in ("probit", "cloglog") or w.terms:
        raise Unsupported
    data = polars.from_pandas(w.data.dropna())
    terms = {name: {"type": "linear"} for name in w.numbers}
    terms |= {name: {"type": "categorical"} for name in w.factors}
    options = {"family": w.family, "link": w.link, "offset": w.offset, "weights": w.weights}
    if w.family == "negative_binomial":
        options |= {"family": "negbinomial", "theta": "estimate"}

    def run() -> Deviance:
        fit = rustystats.glm_dict("y", terms, data, **options).fit()
        fit.bse()
        return lambda: fit.deviance

    return run


PYTHON = {
    "pyglm": ours,
    "statsmodels": statsmodels,
    "glum": glum,
    "scikit-learn": scikit_learn,
    "rustystats": rustystats,
}
R = ("glm", "fastglm", "fixest")


def r_code(peer: str, w: Workload) -> str:
    """R code that reports the seconds, the deviance, the megabytes added and the first time."""
    name = {"gamma": "Gamma", "inverse_gaussian": "inverse.gaussian"}.get(w.family, w.family)
    family = f"{name}({w.link or ''})" if w.family != "tweedie" else "statmod::tweedie(1.5, 0)"
    rows = {"offset": w.offset, "weights": w.weights}
    rows_given = "".join(f", {role} = d${column}" for role, column in rows.items() if column)
    absorbed = f"y ~ {' + '.join(w.numbers)} | {' + '.join(w.factors)}"
    formula = absorbed if peer == "fixest" and w.factors and not w.terms else w.formula
    negbin = w.family == "negative_binomial"
    if peer == "glm":
        call = (
            f"MASS::glm.nb({formula}, d)" if negbin else f"glm({formula}, {family}, d{rows_given})"
        )
        body = f"f <- {call}; summary(f)$deviance"
    elif peer == "fixest" and negbin:
        body = (
            f"f <- fenegbin({formula}, d); se(f); "
            "sum(MASS::negative.binomial(f$theta)$dev.resids(d$y, fitted(f), 1))"
        )
    elif peer == "fixest":
        call = "feols(" if w.family == "gaussian" else f"feglm(family = {family}, "
        body = (
            f"f <- {call}fml = {formula}, data = d{rows_given}, vcov = 'iid'); se(f); deviance(f)"
        )
    else:
        x = "d <- na.omit(d); " * w.has_gaps + f"x <- model.matrix({formula}, d)"
        call = "fastglm_nb(x, d$y" if negbin else f"fastglm(x, d$y, {family}{rows_given}"
        body = f"{x}; f <- {call}, method = 2); f$se; f$deviance"
    setup = {"fixest": "library(fixest); setFixest_nthreads(0)", "fastglm": "library(fastglm)"}
    return f"""
        library(splines); {setup.get(peer, "")}
        before <- sum(gc(reset = TRUE)[, 2])
        timed <- best_time(function() {{ {body} }})
        report(list(timed$seconds, timed$value, sum(gc()[, 6]) - before, timed$first))
    """
