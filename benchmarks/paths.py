"""A 100-step lasso path beside glmnet and glum: `python -m benchmarks.paths`.

All three solve the same lambdas with their default tolerances, glmnet from a ready matrix (sparse
if there are factors) and glum from categoricals. The last column is the most by which a peer's
objective is lower than ours, as a share of it: rounding if we are right.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

import pyglm
from benchmarks.timing import best_time, has_r, run_r
from benchmarks.workloads import WORKLOADS, Workload

_GLMNET = """
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)
x <- if ({sparse}) Matrix::sparse.model.matrix({formula}, d)[, -1] else as.matrix(d[{numbers}])
offset <- {offset}
timed <- best_time(function() glmnet(x, d$y, "{family}", offset = offset, lambda = c({lambdas})))
report(list(seconds = timed$seconds, coef = unname(t(as.matrix(coef(timed$value))))))
"""


def wide(family: str, seed: int = 0, scale: float = 1.0) -> Workload:
    """1,000 rows of 10,000 columns, twenty of which matter."""
    rng, p = np.random.default_rng(seed), max(int(10_000 * scale), 20)
    X = rng.standard_normal((1000, p))
    eta = X[:, :20] @ rng.normal(0, 0.5, 20)
    y = rng.normal(eta) if family == "gaussian" else rng.binomial(1, 1 / (1 + np.exp(-eta)))
    names = [f"x{j}" for j in range(p)]
    return Workload(pd.DataFrame(X, columns=names).assign(y=y), family, names, [])


CASES: dict[str, Callable[..., Workload]] = {
    **{name: WORKLOADS[name] for name in ("small", "medium", "dense", "insurance")},
    "wide_gaussian": partial(wide, "gaussian"),
    "wide_binomial": partial(wide, "binomial"),
}


def ours(work: Workload) -> tuple[float, pyglm.PenalisedPath]:
    if len(work.numbers) > 1000:
        X, y = work.data[work.numbers].to_numpy(), work.data["y"].to_numpy()
        return best_time(lambda: pyglm.glm_path(X, y, work.family))
    return best_time(
        lambda: pyglm.glm_path(work.formula, work.data, work.family, offset=work.offset)
    )


def glmnet(work: Workload, lambdas: np.ndarray) -> tuple[float, np.ndarray]:
    code = _GLMNET.format(
        sparse="TRUE" if work.factors else "FALSE",
        formula=work.formula if work.factors else "NULL",
        numbers=f"1:{len(work.numbers)}",
        offset=f"d${work.offset}" if work.offset else "NULL",
        family=work.family,
        lambdas=",\n".join(map(str, lambdas)),
    )
    found = run_r(code, work.data)
    return found["seconds"], np.array(found["coef"])


def glum(work: Workload, lambdas: np.ndarray) -> tuple[float, np.ndarray]:
    from glum import GeneralizedLinearRegressor

    X = work.data[work.numbers + work.factors]
    X = X if work.factors else X.to_numpy()
    model = GeneralizedLinearRegressor(
        family=work.family,
        l1_ratio=1,
        alpha=list(lambdas),
        alpha_search=True,
        scale_predictors=True,
        drop_first=True,
    )
    offset = work.data[work.offset] if work.offset else None
    with warnings.catch_warnings(action="ignore"):
        seconds, _ = best_time(lambda: model.fit(X, work.data["y"], offset=offset))
    return seconds, np.column_stack([model.intercept_path_, model.coef_path_])


def objective(work: Workload, lambdas: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The function from a path's coefficients to the objective at every ninth lambda."""
    data, family = work.data, getattr(pyglm, work.family)()
    n, numbers = len(data), data[work.numbers].to_numpy()
    codes = [data[name].cat.codes.to_numpy() for name in work.factors]
    dummies = [sparse.csc_array((np.ones(n), (np.arange(n), c)))[:, 1:] for c in codes]
    rest = sparse.hstack([sparse.csc_array((n, 0)), *dummies])
    shares = rest.sum(0) / n
    spreads = np.concatenate([numbers.std(0), np.sqrt(shares * (1 - shares))])
    y, offset = data["y"].to_numpy(float), data[work.offset].to_numpy() if work.offset else 0

    def value(coef: np.ndarray, lam: float) -> float:
        dense, levels = np.split(coef[1:], [len(work.numbers)])
        mu = family.linkinv(coef[0] + numbers @ dense + rest @ levels + offset)
        return family.dev_resids(y, mu).mean() / 2 + lam * abs(coef[1:]) @ spreads

    return lambda coefs: np.array(list(map(value, coefs[::9], lambdas[::9])))


def row(name: str, work: Workload, peers: list[str]) -> str:
    seconds, path = ours(work)
    values = objective(work, path.lambdas)
    best, times, shortfall = values(path.coef.to_numpy()), {}, 0.0
    for peer in (glmnet, glum):
        # glum forms X'WX, which takes minutes at 10,000 columns.
        if peer.__name__ in peers and (peer is glmnet or len(work.numbers) <= 1000):
            times[peer.__name__], coefs = peer(work, path.lambdas)
            shortfall = max(shortfall, (1 - values(coefs) / best).max())
    if shortfall > 1e-9:
        raise SystemExit(f"{name}: a peer's objective is lower than ours by {shortfall:.1e}.")
    cells = [f"{times[peer]:.3g}" if peer in times else "not run" for peer in ("glmnet", "glum")]
    ratio = f"{min(times.values()) / seconds:.1f}x" if times else ""
    shape = f"{len(work.data):,} x {path.coef.shape[1] - 1:,}"
    return f"| {name} | {shape} | {seconds:.3g} | {' | '.join(cells)} | {ratio} | {shortfall:.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"among {', '.join(CASES)}; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="of the large cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", nargs="*", default=["glmnet"] * has_r() + ["glum"])
    options = parser.parse_args()
    print("| Workload | Shape | pyglm (s) | glmnet (s) | glum (s) | Speed-up | Shortfall |")
    print("|---|---|---|---|---|---|---|")
    for name in options.cases or CASES:
        scale = 1.0 if name in ("small", "medium") else options.scale
        print(row(name, CASES[name](seed=options.seed, scale=scale), options.peers), flush=True)


if __name__ == "__main__":
    main()
