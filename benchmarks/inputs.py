"""The same fit from each kind of table and matrix, beside the fastest peer that takes it."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars
import pyarrow
from glum import GeneralizedLinearRegressor
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import pyglm
from benchmarks.timing import best_time
from benchmarks.workloads import simulate

Slopes = Callable[[], np.ndarray]


def _ours(fit: Callable[[], pyglm.Fit]) -> np.ndarray:
    result = fit()
    _ = result.se
    return result.coef.to_numpy()[1:]


def _scikit_learn(X: Any, y: np.ndarray) -> np.ndarray:
    return LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-6).fit(X, y).coef_[0]


def _glum(table: Any, y: np.ndarray, factors: tuple[str, ...] = ()) -> np.ndarray:
    X = (
        table.to_pandas().drop(columns="y").astype(dict.fromkeys(factors, "category"))
        if factors
        else table
    )
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=bool(factors)).fit(
        X, y
    )
    model.std_errors(X, y, robust=False, expected_information=True)
    return model.coef_


def cases(n: int, seed: int) -> Iterator[tuple[str, Slopes, dict[str, Slopes]]]:
    w = simulate("binomial", n, 6, (4, 9) if n < 10_000 else (4, 9, 25), seed=seed)
    data, y = w.data.astype(dict.fromkeys(w.factors, str)), w.data["y"].to_numpy()
    for name, table in (("polars", polars.from_pandas(data)), ("Arrow", pyarrow.table(data))):
        fit = partial(pyglm.glm, w.formula, table, "binomial")
        yield (
            f"{name}, with text",
            partial(_ours, fit),
            {"glum": partial(_glum, table, y, tuple(w.factors))},
        )
    X = pyglm.model_matrix(w.formula, data).to_numpy()[:, 1:]
    stores = {"C order": np.ascontiguousarray, "Fortran order": np.asfortranarray}
    for name, store in (stores | {"float32": np.float32, "sparse": sparse.csr_matrix}).items():
        stored = store(np.ascontiguousarray(X))
        fit = partial(pyglm.glm_fit, stored, y, "binomial", add_intercept=True)
        peers = {
            "scikit-learn": partial(_scikit_learn, stored, y),
            "glum": partial(_glum, stored, y),
        }
        if name == "float32":
            del peers["glum"]  # whose standard errors fail on it
        yield f"`glm_fit`, {name}", partial(_ours, fit), peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="times half a million rows")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| Input | Rows | pyglm | Fastest peer | Ratio | Coefficients differ by |\n"
        + "|---" * 6
        + "|"
    )
    for n in (500, int(500_000 * options.scale)):
        for name, ours, peers in cases(n, options.seed):
            seconds, slopes = best_time(ours, 0.3)
            results = {peer: best_time(run, 0.3) for peer, run in peers.items()}
            peer, (theirs, other) = min(results.items(), key=lambda item: item[1][0])
            cells = (f"{seconds:.3g} s", f"{theirs:.3g} s {peer}", f"**{theirs / seconds:.1f}x**")
            print(
                f"| {name} | {n:,} | {' | '.join(cells)} | {abs(slopes - other).max():.0e} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
