"""The engines that run an exported model, each as a function from a fit and rows to predictions."""

import os
import sqlite3
from contextlib import closing
from functools import partial

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def sql_type(column):
    names = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP"}
    dtype = column.cat.categories.dtype if column.dtype == "category" else column.dtype
    return names.get(dtype.kind, "TEXT")


def values(data):
    dates = {name: column.dt.strftime("%F %T") for name, column in data.select_dtypes("M").items()}
    return data.assign(**dates).astype(object).where(data.notna(), None).to_numpy().tolist()


def load(connection, dialect, data, table):
    connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
    columns = ", ".join(f"{quoted(name)} {sql_type(column)}" for name, column in data.items())
    connection.execute(f"CREATE TEMPORARY TABLE {quoted(table)} ({columns})")
    if dialect == "duckdb":
        connection.register("frame", data)
        connection.execute(f"INSERT INTO {quoted(table)} SELECT * FROM frame")
    elif dialect == "sqlite":
        marks = ", ".join("?" * data.shape[1])
        connection.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", values(data))
    else:
        with connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
            for row in values(data):
                copy.write_row(row)


def run_sql(connection, dialect, fit, data, table="rows", **options):
    data = data.assign(row=np.arange(len(data)))
    load(connection, dialect, data, table)
    cursor = connection.execute(fit.to_sql([table], dialect, **options))
    found = pd.DataFrame(cursor.fetchall(), columns=[own[0] for own in cursor.description])
    assert list(found.columns[: data.shape[1]]) == list(data.columns)
    if dialect == "postgres":  # which alone may reorder them
        found = found.sort_values("row")
    assert found["row"].tolist() == data["row"].tolist()
    found = found.iloc[:, data.shape[1] :]
    assert all(name.startswith("prediction") for name in found)
    return found.to_numpy()


def run_onnx(path, fit, data, table=None, **options):
    fit.to_onnx(path, **options)
    onnx.checker.check_model(path, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session, feed = onnxruntime.InferenceSession(path, settings), {}
    for own in session.get_inputs():
        column = data[own.name]
        if own.type == "tensor(string)":
            feed[own.name] = np.array(["" if pd.isna(x) else str(x) for x in column], object)
        elif column.dtype.kind == "M":
            feed[own.name] = ((column - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
        else:
            feed[own.name] = column.astype(float).to_numpy()
    (found,) = session.run(["prediction"], feed)
    return np.where(found == "", None, found) if found.dtype == object else found


@pytest.fixture(scope="session", params=["duckdb", "sqlite", "postgres", "onnx"])
def engine(request, tmp_path_factory):
    if request.param == "onnx":
        yield partial(run_onnx, str(tmp_path_factory.mktemp("onnx") / "model.onnx"))
        return
    if request.param == "postgres":
        if "PYGLM_TEST_POSTGRES" not in os.environ:
            pytest.skip("needs PostgreSQL: run the tests under .ci/with-postgres")
        import psycopg

        connection = psycopg.connect(os.environ["PYGLM_TEST_POSTGRES"], autocommit=True)
        connection.execute("SET search_path TO pg_temp")
    else:
        connection = {"duckdb": duckdb, "sqlite": sqlite3}[request.param].connect(":memory:")
    with closing(connection):
        yield partial(run_sql, connection, request.param)


@pytest.fixture
def check(engine):
    """Assert that the exported model gives what `predict` gives, and return that."""

    def compare(fit, data, table="rows", rtol=1e-9, atol=1e-12, **options):
        expected = fit.predict(data, **{"unseen": "nan"} | options).to_numpy()
        found = engine(fit, data, table, **options).reshape(expected.shape)
        if options.get("type") == "class":
            assert pd.Series(found).dropna().to_dict() == pd.Series(expected).dropna().to_dict()
        else:
            np.testing.assert_allclose(found.astype(float), expected, rtol, atol)
        assert pd.notna(expected).any()
        return expected

    return compare
