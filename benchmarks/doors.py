"""The estimators beside scikit-learn's own.

python -m benchmarks.doors [--scale 0.1] [--seed 0]
"""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

from benchmarks.timing import Row, best_time, report
from benchmarks.workloads import WORKLOADS
from pyglm.sklearn import GLMClassifier, GLMRegressor

_FASTEST = {"solver": "newton-cholesky", "tol": 1e-8}


def estimators(scale: float, seed: int) -> Iterator[Row]:
    for name in ("small", "narrow", "dense"):
        data = WORKLOADS[name](seed=seed, scale=1 if name == "small" else scale).data
        y, X = data.pop("y").to_numpy(), np.ascontiguousarray(data)
        pairs = [(GLMClassifier(), LogisticRegression(C=np.inf, **_FASTEST))]
        if name != "narrow":
            pairs += [(GLMRegressor("poisson"), PoissonRegressor(alpha=0, **_FASTEST))]
            pairs += [(GLMRegressor(), LinearRegression(tol=1e-12))]
        for pair in pairs:
            task = f"`{pair[0]!r}`, {len(X):,} x {X.shape[1]}"
            yield from _beside(task, *pair, X, y)


def _beside(task: str, ours: object, peer: object, X: np.ndarray, y: np.ndarray) -> Iterator[Row]:
    name, predict = (
        type(peer).__name__,
        "predict_proba" if hasattr(peer, "predict_proba") else "predict",
    )
    fitting = [best_time(lambda m=m: m.fit(X, y), 0.3)[0] for m in (ours, peer)]
    timed = [best_time(lambda m=m: getattr(m, predict)(X), 0.2) for m in (ours, peer)]
    np.testing.assert_allclose(timed[0][1], timed[1][1], rtol=1e-4, atol=1e-6)
    yield f"{task}: `fit`", fitting[0], name, fitting[1]
    yield f"{task}: `{predict}`", timed[0][0], name, timed[1][0]


if __name__ == "__main__":
    report(estimators, __doc__)
