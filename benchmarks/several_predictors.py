"""Ordinal, two-part and beta models beside R and statsmodels, to standard errors.

Each runs at 500 rows and at full size. A peer's log-likelihood must not be better than pyglm's.
Set TASKS, as in TASKS=beta,zinb, to run only some.
"""

import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

import pyglm
from benchmarks.timing import Row, best_time, report, run_r

_R = """
suppressMessages(library({package}))
with(best_time(function() {{ fit <- {call}; vcov(fit); fit }}, 0.5),
     report(list(seconds, as.numeric(logLik(value)))))
"""
_STATSMODELS_ROWS = 50_000  # past which it is timed only where it is the fastest peer


class Model(NamedTuple):
    rows: int
    numbers: int
    levels: tuple[int, ...]
    second: int  # numbers in the second formula
    family: Callable[[], pyglm.Family]
    draw: Callable[[np.random.Generator, np.ndarray, np.ndarray], np.ndarray]
    package: str
    call: str
    statsmodels: Callable[[Any, Any, Any, Any], Any]  # of the module, y, X and Z

    def formula(self) -> str:
        terms = [f"x{j}" for j in range(self.numbers)] + [f"g{j}" for j in range(len(self.levels))]
        return "y ~ " + " + ".join(terms) + f" | {self.further()}" * bool(self.second)

    def further(self) -> str:
        return " + ".join(f"x{j}" for j in range(self.second)) or "1"

    def data(self, n: int, seed: int) -> pd.DataFrame:
        """Correlated numbers, and levels that are unequally common."""
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(self.numbers, n)) + 0.7 * rng.normal(size=n)
        columns = {f"x{j}": values for j, values in enumerate(x)}
        eta = rng.normal(0, 0.4 / self.numbers**0.5, self.numbers) @ x
        for j, k in enumerate(self.levels if n > 5000 else [3] * len(self.levels)):
            shares = 1 / np.arange(2, k + 2)
            codes = rng.choice(k, n, p=shares / shares.sum())
            columns[f"g{j}"] = pd.Categorical.from_codes(codes, [f"l{i:02}" for i in range(k)])
            eta = eta + rng.normal(0, 0.2, k)[codes]
        return pd.DataFrame(columns | {"y": self.draw(rng, eta, 0.3 * x[: self.second].sum(0))})


def _counts(rng: np.random.Generator, eta: np.ndarray, zero: np.ndarray) -> np.ndarray:
    counts = rng.negative_binomial(2, 2 / (2 + np.exp(eta + 1.2)))
    return counts * (rng.logistic(size=len(eta)) > zero - 0.8)


def _proportions(rng: np.random.Generator, eta: np.ndarray, precision: np.ndarray) -> np.ndarray:
    mu, phi = 1 / (1 + np.exp(-eta)), np.exp(3 + precision / 2)
    return rng.beta(mu * phi, (1 - mu) * phi)


MODELS = {
    "ordinal": Model(
        *(300_000, 8, (10, 30), 0),
        lambda: pyglm.ordinal(),
        lambda rng, eta, _: np.digitize(eta + rng.logistic(size=len(eta)), [-1.5, -0.5, 0.5, 2]),
        "ordinal",
        "clm({formula}, data = transform(d, y = ordered(y)))",
        lambda sm, y, X, _: sm.OrderedModel(y, X[:, 1:], distr="logit"),
    ),
    "zinb": Model(
        *(200_000, 6, (20,), 3),
        lambda: pyglm.zero_inflated(pyglm.negative_binomial()),
        _counts,
        "pscl",
        "zeroinfl({formula}, d, dist = 'negbin')",
        lambda sm, y, X, Z: sm.ZeroInflatedNegativeBinomialP(y, X, Z),
    ),
    "hurdle": Model(
        *(200_000, 6, (20,), 3),
        lambda: pyglm.hurdle(pyglm.negative_binomial()),
        _counts,
        "pscl",
        "hurdle({formula}, d, dist = 'negbin')",
        lambda *_: None,  # its zero part is not logistic
    ),
    "beta": Model(
        *(200_000, 8, (12,), 2),
        lambda: pyglm.beta(),
        _proportions,
        "betareg",
        "betareg({formula}, d)",
        lambda sm, y, X, Z: sm.BetaModel(y, X, Z),
    ),
}


def fit_pyglm(model: Model, data: pd.DataFrame) -> pyglm.Fit:
    fit = pyglm.glm(model.formula(), data, model.family())
    assert np.isfinite(fit.se).all()
    return fit


def fit_statsmodels(model: Model, data: pd.DataFrame, **options: object) -> Any:
    """None where it has no such model."""

    from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP
    from statsmodels.miscmodels.ordinal_model import OrderedModel
    from statsmodels.othermod.betareg import BetaModel

    classes = OrderedModel, ZeroInflatedNegativeBinomialP, BetaModel
    module = SimpleNamespace(**{cls.__name__: cls for cls in classes})
    y, X = patsy.dmatrices(model.formula().partition("|")[0], data)
    theirs = model.statsmodels(
        module, np.ravel(y), np.asarray(X), patsy.dmatrix(model.further(), data)
    )
    with warnings.catch_warnings(action="ignore"):
        return theirs and theirs.fit(method="bfgs", maxiter=1000, disp=0, **options)


def tasks(scale: float, seed: int) -> Iterator[Row]:
    for name, model in MODELS.items():
        if name not in os.environ.get("TASKS", name).split(","):
            continue
        for n in (500, int(model.rows * scale)):
            data = model.data(n, seed)
            seconds, fit = best_time(partial(fit_pyglm, model, data))
            call = model.call.format(formula=model.formula())
            peers = {model.package: run_r(_R.format(package=model.package, call=call), data)}
            if n <= _STATSMODELS_ROWS or name == "beta":
                theirs, found = best_time(partial(fit_statsmodels, model, data), 0.5)
                peers |= {"statsmodels": (theirs, found.llf)} if found else {}
            for peer, (_, loglik) in peers.items():
                assert -1e-8 < (fit.loglik - loglik) / abs(loglik) < 1e-4, (
                    f"{name} differs from {peer}"
                )
            peer = min(peers, key=lambda key: peers[key][0])
            yield f"{name}, {n:,} rows", seconds, peer, peers[peer][0]


if __name__ == "__main__":
    report(tasks, __doc__)
