"""Scoring a million rows by an exported model, as the number of a factor's levels grows.

python -m benchmarks.export [--scale 0.1]
"""

import argparse
import tempfile
from functools import partial
from typing import Any

import duckdb
import numpy as np
import onnxruntime
import pandas as pd

import pyglm
from benchmarks.timing import best_time

_FORMULAS = {
    "factor": "claims ~ age + area + offset(log(exposure))",
    "tariff": "claims ~ ns(age, 5) + cut(power, 8) + fuel + area + offset(log(exposure))",
}
_LEVELS = (30, 3_000)


def policies(n: int, levels: int, seed: int) -> pd.DataFrame:
    """Areas differ in size, but each has some policies."""
    random = np.random.default_rng(seed)
    sizes = random.uniform(1, 5, levels)
    area, age = random.choice(levels, n, p=sizes / sizes.sum()), random.uniform(18, 90, n)
    exposure, risk = random.uniform(0.1, 1, n), random.normal(0, 0.3, levels)[area]
    columns = {
        "area": np.array([f"area {k}" for k in range(levels)])[area],
        "fuel": random.choice(["diesel", "electric", "petrol"], n),
        "power": random.gamma(20, 5, n).clip(50, 150),
        "claims": random.poisson(exposure * np.exp(risk + np.sin(age / 20))),
    }
    return pd.DataFrame(columns | {"age": age, "exposure": exposure})


def in_duckdb(fit: pyglm.Fit, data: pd.DataFrame) -> tuple[float, np.ndarray]:
    """From a stored table to another, with the time to parse and plan the query."""
    with duckdb.connect() as connection:
        connection.from_df(data).create("policies")
        statement = f"CREATE OR REPLACE TABLE scored AS {fit.to_sql('policies')}"
        seconds, _ = best_time(partial(connection.execute, statement), 2.0)
        return seconds, connection.table("scored").df()["prediction"].to_numpy()


def in_onnxruntime(fit: pyglm.Fit, data: pd.DataFrame) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        fit.to_onnx(f"{folder}/model.onnx")
        session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    rows = {own.name: data[own.name].to_numpy() for own in session.get_inputs()}
    return best_time(lambda: session.run(None, rows)[0])


def in_python(fit: pyglm.Fit, data: pd.DataFrame) -> tuple[float, Any]:
    return best_time(partial(fit.predict, data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of the rows")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tables = [policies(int(1e6 * arguments.scale), k, arguments.seed) for k in _LEVELS]
    engines = {"DuckDB": in_duckdb, "onnxruntime": in_onnxruntime, "predict": in_python}
    print("| Model | Engine | 30 levels (s) | 3,000 levels (s) | Ratio |\n|---|---|--:|--:|--:|")
    for name, formula in _FORMULAS.items():
        fits = [pyglm.glm(formula, data, pyglm.poisson()) for data in tables]
        for engine, score in engines.items():
            (few, many), found = zip(*map(score, fits, tables), strict=True)
            for fit, own in zip(fits, found, strict=True):
                np.testing.assert_allclose(own, fit.fitted, rtol=1e-9)
            print(f"| {name} | {engine} | {few:.3g} | {many:.3g} | {many / few:.2f} |", flush=True)


if __name__ == "__main__":
    main()
