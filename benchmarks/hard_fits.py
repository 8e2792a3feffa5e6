"""Time links with boundaries or several optima, theta and Firth's method, beside R's fastglm.

fastglm is given a valid start where it cannot find one. On a boundary it has no answer to compare.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import pyglm
from benchmarks.timing import best_time, has_r, run_r

Draw = Callable[[np.random.Generator, np.ndarray], np.ndarray]

_FORMULA = "y ~ x0 + x1 + x2 + x3 + f + g"
_DRAWS: dict[str, Draw] = {
    "binomial": lambda rng, mu: rng.binomial(1, mu),
    "poisson": lambda rng, mu: rng.poisson(mu),
    "negative_binomial": lambda rng, mu: rng.poisson(rng.gamma(1.5, mu / 1.5)),
    "gaussian": lambda rng, mu: abs(rng.normal(mu, 0.5)),
    "gamma": lambda rng, mu: rng.gamma(5, mu / 5),
    "inverse_gaussian": lambda rng, mu: rng.wald(mu, 10),
}


class Model(NamedTuple):
    family: str
    link: str
    eta: tuple[float, float]  # the range that it is drawn in
    method: str = "iwls"
    levels: int = 8  # of the larger factor, at 500,000 rows
    boundary: bool = False


MODELS = {
    "log-binomial": Model("binomial", "log", (-2.5, -0.7)),
    "identity Poisson": Model("poisson", "identity", (2, 10)),
    "sqrt Poisson": Model("poisson", "sqrt", (1, 3)),
    "inverse gamma": Model("gamma", "inverse", (0.5, 2)),
    "identity gamma": Model("gamma", "identity", (2, 10)),
    "inverse Gaussian": Model("inverse_gaussian", "1/mu^2", (0.5, 2)),
    "log Gaussian": Model("gaussian", "log", (0, 2)),
    "cauchit": Model("binomial", "cauchit", (-2, 2)),
    "negative binomial": Model("negative_binomial", "log", (0, 2)),
    "Firth": Model("binomial", "logit", (-3, 2), "firth"),
    "log-binomial on a boundary": Model("binomial", "log", (-1.5, 0.6), "iwls", 3000, True),
    "identity Poisson on a boundary": Model("poisson", "identity", (-1.5, 3), "iwls", 3000, True),
}


def simulate(model: Model, rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    levels = max(model.levels * rows // 1_000_000, 8)
    x, f, g = rng.normal(size=(4, rows)), rng.integers(0, 4, rows), rng.integers(0, levels, rows)
    eta = rng.normal(size=4) @ x + rng.normal(size=4)[f] + rng.normal(size=levels)[g]
    eta = np.interp(eta, np.quantile(eta, [0, 1]), model.eta)
    mu = getattr(pyglm, model.family)(link=model.link).linkinv(eta)
    y = _DRAWS[model.family](rng, np.clip(mu, 0, 1 if model.family == "binomial" else None))
    factors = {"f": f, "g": g}
    return pd.DataFrame(
        {f"x{j}": column for j, column in enumerate(x)}
        | {name: pd.Categorical(np.char.add("l", c.astype(str))) for name, c in factors.items()}
        | {"y": y}
    )


def ours(model: Model, data: pd.DataFrame) -> float:
    family = getattr(pyglm, model.family)(link=model.link)
    fit = pyglm.glm(_FORMULA, data, family, method=model.method)
    assert fit.converged and fit.se.size
    return fit.deviance


def r_code(model: Model) -> str:
    name = {"gamma": "Gamma"}.get(model.family, model.family.replace("_", "."))
    call = f"fastglm(x, d$y, family, firth = {str(model.method == 'firth').upper()}, start = start"
    if model.family == "negative_binomial":
        name, call = "poisson", "fastglm_nb(x, d$y"
    needs_start = model.link in ("identity", "1/mu^2") or model == MODELS["log-binomial"]
    start = "c(family$linkfun(mean(d$y)), rep(0, ncol(x) - 1))" if needs_start else "NULL"
    return f"""
        library(fastglm); family <- {name}("{model.link}")
        timed <- best_time(function() {{
          x <- model.matrix({_FORMULA}, d); start <- {start}
          f <- {call}, method = 2); f$se; f$deviance
        }}, 0.3)
        report(list(timed$seconds, timed$value))
    """


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="times the large inputs' rows")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pyglm.GLMWarning)
    print("| Model | Rows | pyglm (ms) | fastglm (ms) | Ratio | Its deviance is higher by |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.models or MODELS:
        model = MODELS[name]
        for rows in (500, int(options.scale * 500_000 * (1 + model.boundary))):
            data = simulate(model, rows, options.seed)
            seconds, deviance = best_time(partial(ours, model, data), 0.3)
            peer = "| | |"
            if has_r() and not model.boundary:
                theirs, reached = run_r(r_code(model), data)
                gap = reached / deviance - 1
                peer = f"{1e3 * theirs:.3g} | **{theirs / seconds:.1f}x** | {gap:.0e} |"
            print(f"| {name} | {rows:,} | {1e3 * seconds:.3g} | {peer}", flush=True)


if __name__ == "__main__":
    main()
