"""What cannot be exported is refused by name, and the other dialects are at least well formed."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sqlglot

import pyglm
from pyglm import GLMError, binomial, glm, poisson
from pyglm.datasets import simulated_ads
from pyglm.export import methods

ADS = simulated_ads().assign(day=pd.date_range("2020", periods=400), town=np.arange(400) % 25)
FIT = glm("Purchased ~ ns(Age, 20) + Gender * Visits + factor(town) + day", ADS)


def squash(x):
    return x / (1 + x)


class Softplus(pyglm.Link):
    name = "softplus"

    def linkfun(self, mu):
        return np.log(np.expm1(mu))

    def linkinv(self, eta):
        return np.logaddexp(0, eta)

    def mu_eta(self, eta):
        return 1 / (1 + np.exp(-eta))


@pytest.fixture(params=["sql", "onnx"])
def export(request, tmp_path):
    path = tmp_path / "model.onnx"
    if request.param == "sql":
        return lambda fit, **options: fit.to_sql("ads", **options)
    return lambda fit, **options: fit.to_onnx(path, **options) or path.read_bytes()


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("log(squash(Age))", r"log\(squash\(Age\)\) cannot be exported. 'squash' is Python code"),
        ("s(squash(Age), sp = 1)", "'squash' is Python code"),
        ("offset(squash(Age))", "'squash' is Python code"),
        ("day.dt.month", "'day.dt.month' is Python code"),
        ("Age.clip(30)", "'Age.clip' is Python code"),
        ("np.heaviside(Age - 40, 1)", r"np.heaviside\(\) has no form in SQL or ONNX"),
    ],
)
def test_python_code(export, terms, message):
    with pytest.raises(GLMError, match=message):
        export(glm(f"Visits ~ {terms}", ADS, poisson()))


def test_a_function_that_hides_a_built_in_one(export):
    names = {"__name__": "script", "glm": glm, "ADS": ADS}
    exec("def sqrt(x): return x + 1\nfit = glm('Visits ~ sqrt(Age)', ADS)", names)
    with pytest.raises(GLMError, match="'sqrt' is Python code"):
        export(names["fit"])


def test_an_own_link_leaves_the_linear_predictor(export):
    fit = glm("Visits ~ Age", ADS, poisson(Softplus()))
    with pytest.raises(GLMError, match="Softplus is your own Python class"):
        export(fit)
    assert export(fit, type="link")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unseen": "error"}, "cannot raise an error"),
        ({"unseen": "mean"}, "unseen='mean' is not known"),
        ({"type": "terms"}, "type='terms' is not known"),
        ({"offset": np.zeros(400)}, "not its values"),
        ({"name": ""}, "must be text"),
    ],
)
def test_options(export, options, message):
    with pytest.raises(GLMError, match=message):
        export(FIT, **options)


def test_what_new_rows_cannot_give(export):
    with pytest.raises(GLMError, match="offset was an array"):
        export(glm("Visits ~ Age", ADS, poisson(), offset=np.ones(400)))
    with pytest.raises(GLMError, match="no probabilities"):
        export(glm("Purchased ~ Age + strata(town)", ADS, binomial()))
    with pytest.raises(GLMError, match="each row's trials"):
        export(glm("cbind(Visits, 3) ~ Age", ADS, pyglm.hurdle(binomial())))
    with pytest.raises(GLMError, match="It is a matrix"):
        export(glm("Visits ~ m", {"Visits": ADS["Visits"], "m": ADS[["Age", "town"]].to_numpy()}))


def test_a_missing_extra(export, monkeypatch):
    monkeypatch.setattr(methods, "find_spec", lambda _: None)
    with pytest.raises(GLMError, match=r"pip install \".\[(sql|onnx)\]\""):
        export(FIT)


def test_the_table_and_the_dialect():
    assert '"sales"."ads"' in FIT.to_sql("sales.ads")
    assert 'FROM "sales.ads"' in FIT.to_sql(["sales.ads"])
    for table in ("", "a..b", ADS):
        with pytest.raises(GLMError, match="table must be a table's name"):
            FIT.to_sql(table)
    with pytest.raises(GLMError, match="not one of sqlglot's"):
        FIT.to_sql("ads", "postgre")


@pytest.mark.parametrize(
    "dialect", ["bigquery", "snowflake", "databricks", "mysql", "tsql", "trino"]
)
def test_other_dialects_parse(dialect):
    (query,) = sqlglot.parse(FIT.to_sql("ads", dialect, name="score"), dialect)
    assert query.named_selects == ["*", "score"]


def test_sqlite_takes_no_word_for_zero_and_ignores_no_case():
    fit = glm("Visits ~ Age + Gender", ADS)
    rows = [("30", "Male"), ("", "Male"), ("NA", "Male"), (30, "MALE")]
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE ads (Age TEXT, Gender TEXT COLLATE NOCASE)")
        connection.executemany("INSERT INTO ads VALUES (?, ?)", rows)
        found = [row[-1] for row in connection.execute(fit.to_sql("ads", "sqlite"))]
    assert found == [pytest.approx(fit.predict({"Age": 30, "Gender": "Male"})[0]), None, None, None]


def test_the_onnx_interface(tmp_path):
    fit, path = glm("pmin(Visits, 2) ~ Age + Gender", ADS, "multinomial"), tmp_path / "m.onnx"
    fit.to_onnx(path, name="p", unseen="base", missing="?")
    session = onnxruntime.InferenceSession(path)
    inputs = {own.name: own.type for own in session.get_inputs()}
    assert inputs == {"Age": "tensor(double)", "Gender": "tensor(string)"}
    assert json.loads(session.get_modelmeta().custom_metadata_map["columns"]) == ["0", "1", "2"]
    (p,) = session.run(["p"], {"Age": np.full(3, 30.0), "Gender": np.array(["Female", "", "?"])})
    assert (p[0] == p[1]).all() and np.isnan(p[2]).all()
    before = onnx.load(path)
    with pytest.raises(GLMError, match="another name="):
        fit.to_onnx(path, name="Age")
    with pytest.raises(GLMError, match="uses no column"):
        glm("Visits ~ 1", ADS).to_onnx(path)
    assert onnx.load(path) == before
