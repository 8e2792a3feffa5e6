"""Penalised paths, single fits and cross-validation beside peers: `python -m benchmarks.paths`.

All solve the same lambdas with their default tolerances: glmnet from a ready matrix (sparse if
there are factors), scikit-learn from a standardised one, and glum from categoricals. The run stops
if a peer's objective is lower than ours by more than rounding.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import pyglm
from benchmarks.timing import best_time, has_r, run_r
from benchmarks.workloads import WORKLOADS, Workload, simulate

Timed = tuple[float, np.ndarray]  # seconds, and a row of coefficients for each lambda

_GLMNET = """
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)
x <- if ({sparse}) Matrix::sparse.model.matrix({formula}, d)[, -1] else as.matrix(d[{numbers}])
offset <- {offset}
lambda <- c({lambdas})
# For the gaussian family, glmnet's ridge is of a response scaled to unit variance.
ridge <- (1 - {alpha}) * if ("{family}" == "gaussian") sqrt(mean((d$y - mean(d$y))^2)) else 1
timed <- best_time(function() {function}(
  x, d$y, family = "{family}", offset = offset, alpha = {alpha} / ({alpha} + ridge),
  lambda = lambda * ({alpha} + ridge){folds}))
fit <- if (inherits(timed$value, "cv.glmnet")) timed$value$glmnet.fit else timed$value
report(list(seconds = timed$seconds, coef = unname(t(as.matrix(coef(fit))))))
"""


def wide(
    family: str,
    n: int = 1000,
    shared: float = 0.0,
    p: int = 10_000,
    *,
    seed: int = 0,
    scale: float = 1.0,
) -> Workload:
    """Twenty of the columns matter. They may share thirty hidden factors."""
    rng, p = np.random.default_rng(seed), max(int(p * scale), 20)
    X = rng.standard_normal((n, p))
    if shared:
        X += rng.standard_normal((n, 30)) @ rng.normal(0, shared / 30**0.5, (30, p))
    eta = X[:, :20] @ rng.normal(0, 0.5, 20)
    y = rng.normal(eta) if family == "gaussian" else rng.binomial(1, 1 / (1 + np.exp(-eta)))
    names = [f"x{j}" for j in range(p)]
    return Workload(pd.DataFrame(X, columns=names).assign(y=y), family, names, [])


L1_RATIOS = {
    "path": 1.0,
    "net_path": 0.5,
    "cv": 1.0,
    "ridge": 0.0,
    "lasso": 1.0,
    "elastic_net": 0.5,
}
_ALL, _NO_FOLDS = list(L1_RATIOS), [job for job in L1_RATIOS if job != "cv"]
CASES: dict[str, tuple[Callable[..., Workload], list[str]]] = {
    "small": (WORKLOADS["small"], _ALL),
    "medium": (WORKLOADS["medium"], _ALL),
    "long": (partial(simulate, "binomial", 200_000, 30, correlated=True), _NO_FOLDS),
    "long_gaussian": (partial(simulate, "gaussian", 200_000, 30, correlated=True), _ALL),
    "dense": (WORKLOADS["dense"], ["path"]),
    "insurance": (WORKLOADS["insurance"], ["path"]),
    "wide_gaussian": (partial(wide, "gaussian"), _NO_FOLDS),
    "wide_binomial": (partial(wide, "binomial"), _ALL),
    "wide_correlated": (partial(wide, "binomial", 200, 1.0), _ALL),
    "short": (partial(wide, "binomial", 200, 0.0, 2000), ["path", "net_path"]),
    "sparse": (partial(simulate, "binomial", 200_000, 0, [200] * 15), ["path"]),
}


class Job:
    """A path of 100 steps, ten folds of one, or a fit at a twentieth of the lasso's last zero."""

    def __init__(self, name: str, work: Workload) -> None:
        self.name, self.work, self.l1_ratio = name, work, L1_RATIOS[name]
        data, n = work.data, len(work.data)
        self.numbers, self.y = data[work.numbers].to_numpy(), data["y"].to_numpy()
        self.offset = data[work.offset].to_numpy() if work.offset else None
        self.wide, self.folds = len(work.numbers) > 1000, np.arange(n) % 10
        codes = [data[factor].cat.codes.to_numpy() for factor in work.factors]
        dummies = [sparse.csc_array((np.ones(n), (np.arange(n), c)))[:, 1:] for c in codes]
        self.dummies = sparse.hstack([sparse.csc_array((n, 0)), *dummies])
        shares = self.dummies.sum(0) / n
        self.means = np.concatenate([self.numbers.mean(0), shares])
        self.spreads = np.concatenate([self.numbers.std(0), np.sqrt(shares * (1 - shares))])
        self.lambdas = np.empty(0)

    def ours(self) -> Timed:
        work = self.work
        given = (self.numbers, self.y) if self.wide else (work.formula, work.data)
        run: Any = partial(pyglm.glm_path, *given, work.family, offset=work.offset)
        if self.name == "cv":
            run = partial(pyglm.cv_glm, *run.args, **run.keywords, folds=self.folds)
        elif self.name == "net_path":
            run = partial(run, l1_ratio=self.l1_ratio)
        elif self.name != "path":
            self.lambdas = run(n_lambdas=1).lambdas / 20
            fit = partial(pyglm.glm_fit, add_intercept=True) if self.wide else pyglm.glm
            penalty = pyglm.elastic_net(self.lambdas[0], self.l1_ratio)
            run = partial(fit, *run.args, **run.keywords, penalty=penalty)
        seconds, found = best_time(run)
        found = getattr(found, "path", found)
        self.lambdas = getattr(found, "lambdas", self.lambdas)
        return seconds, np.atleast_2d(found.coef)

    def objective(self, coefs: np.ndarray) -> np.ndarray:
        """At every ninth lambda."""
        family, values = getattr(pyglm, self.work.family)(), []
        for coef, lam in zip(coefs[::9], self.lambdas[::9], strict=True):
            dense, levels = np.split(coef[1:], [len(self.work.numbers)])
            eta = coef[0] + self.numbers @ dense + self.dummies @ levels
            mu = family.linkinv(eta if self.offset is None else eta + self.offset)
            b = coef[1:] * self.spreads
            penalty = self.l1_ratio * abs(b).sum() + (1 - self.l1_ratio) * (b @ b) / 2
            values.append(family.dev_resids(self.y, mu).mean() / 2 + lam * penalty)
        return np.array(values)


def glmnet(job: Job) -> Timed:
    work = job.work
    code = _GLMNET.format(
        sparse="TRUE" if work.factors else "FALSE",
        formula=work.formula if work.factors else "NULL",
        numbers=f"1:{len(work.numbers)}",
        offset=f"d${work.offset}" if work.offset else "NULL",
        family=work.family,
        alpha=job.l1_ratio,
        lambdas=",\n".join(map(str, job.lambdas)),
        function="cv.glmnet" if job.name == "cv" else "glmnet",
        folds=", foldid = (seq_len(nrow(d)) - 1) %% 10 + 1" * (job.name == "cv"),
    )
    found = run_r(code, work.data)
    return found["seconds"], np.array(found["coef"])


def glum(job: Job) -> Timed | None:
    """Not on wide data, where its X'WX takes minutes."""
    from glum import GeneralizedLinearRegressor

    work = job.work
    if work.columns > 1000 or job.name == "cv":
        return None
    X = work.data[work.numbers + work.factors] if work.factors else job.numbers
    model = GeneralizedLinearRegressor(
        family=work.family,
        l1_ratio=job.l1_ratio,
        alpha=list(job.lambdas),
        alpha_search=True,
        scale_predictors=True,
        drop_first=True,
    )
    seconds, _ = best_time(lambda: model.fit(X, job.y, offset=job.offset))
    return seconds, np.column_stack([model.intercept_path_, model.coef_path_])


def sklearn(job: Job) -> Timed | None:
    """Single fits without an offset, by the quickest of its solvers."""
    from sklearn import linear_model

    if job.name in ("path", "net_path", "cv") or job.offset is not None:
        return None
    X, lam, n = (job.numbers - job.means) / job.spreads, job.lambdas[0], len(job.y)
    if job.work.family == "binomial":
        solver = {0: "lbfgs", 1: "liblinear"}.get(job.l1_ratio, "saga")
        if solver == "saga" and X.size > 100_000:  # which would take minutes
            return None
        model = linear_model.LogisticRegression(
            C=1 / (n * lam), l1_ratio=job.l1_ratio, solver=solver, intercept_scaling=100
        )
    elif job.l1_ratio:
        model = linear_model.ElasticNet(lam, l1_ratio=job.l1_ratio, precompute=not job.wide)
    else:
        model = linear_model.Ridge(n * lam)
    seconds, _ = best_time(lambda: model.fit(X, job.y))
    slopes = model.coef_.ravel() / job.spreads
    return seconds, np.append(model.intercept_ - slopes @ job.means, slopes)[None]


PEERS: dict[str, Callable[[Job], Timed | None]] = {
    "glmnet": glmnet,
    "glum": glum,
    "scikit-learn": sklearn,
}


def row(name: str, job: Job, peers: list[str]) -> str:
    seconds, coefs = job.ours()
    best, times = job.objective(coefs), {}
    for peer in peers:
        with warnings.catch_warnings(action="ignore"):
            found = PEERS[peer](job)
        if found:
            times[peer] = found[0]
            if (shortfall := (1 - job.objective(found[1]) / best).max()) > 1e-9:
                raise SystemExit(f"{name}: {peer}'s objective is lower by {shortfall:.1e}.")
    cells = [name, f"{len(job.y):,} x {coefs.shape[1] - 1:,}", job.name, f"{seconds:.3g}"]
    cells += [f"{times[peer]:.3g}" if peer in times else "not run" for peer in PEERS]
    cells.append(f"{min(times.values()) / seconds:.1f}x" if times else "")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"among {', '.join(CASES)}; by default all")
    parser.add_argument("--jobs", nargs="*", choices=_ALL, help="by default each case's own")
    parser.add_argument("--scale", type=float, default=1.0, help="of the large cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS)[not has_r() :])
    options = parser.parse_args()
    print(f"| Workload | Shape | Job | {' (s) | '.join(['pyglm', *PEERS])} (s) | Speed-up |")
    print("|---" * 8 + "|")
    for name in options.cases or CASES:
        make, jobs = CASES[name]
        work = make(seed=options.seed, scale=1.0 if name in ("small", "medium") else options.scale)
        for job in options.jobs or jobs:
            print(row(name, Job(job, work), options.peers), flush=True)


if __name__ == "__main__":
    main()
