"""Values keep their meaning on the way in."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

from pyglm import (
    GLMError,
    Link,
    binomial,
    gaussian,
    glm,
    glm_path,
)
from tests.tables import line

pytestmark = pytest.mark.filterwarnings(
    "ignore::pyglm.SeparationWarning", "ignore::pyglm.BoundaryWarning"
)


def hinge(x, knot):
    return (x - knot).clip(lower=0)


def test_narrow_integers_do_not_wrap_round_in_a_function():
    data = pd.DataFrame(
        {
            "age": np.arange(20, 80, dtype="uint8"),
            "y": 1 + 0.5 * np.maximum(np.arange(20, 80) - 40, 0),
        }
    )
    assert glm("y ~ hinge(age, 40)", data).coef.iloc[1] == approx(0.5)


@pytest.mark.parametrize("dtype", ["Int64", "int64[pyarrow]"])
def test_long_identifiers_stay_apart(dtype):
    data = line().assign(id=1_700_000_000_000_000_000 + 10 * np.repeat(np.arange(100), 4))
    assert glm("y ~ factor(id)", data.astype({"id": dtype})).rank == 100


@pytest.mark.parametrize(
    "term", ["x.rank()", "pd.qcut(x, 4, labels=False)", "g.astype('category').cat.codes"]
)
def test_a_function_that_looks_across_rows_never_mispredicts(term):
    """A training row's prediction is its fitted value, or else it is refused."""
    data = line()
    some, fit = data[(data.x > 0.5) & (data.g != "a")], glm(f"y ~ {term}", data)
    try:
        assert fit.predict(some).tolist() == approx(fit.fitted[some.index].tolist())
    except GLMError as error:
        assert term[:4] in str(error)


def test_huge_values_in_a_path_get_the_message_that_glm_gives():
    with pytest.raises(GLMError):
        glm_path("y ~ x + g", line().assign(x=lambda d: d.x * 1e200), gaussian())


IDS = [1_700_000_000_000_000_000 + i % 100 for i in range(399)] + [None]


@pytest.mark.parametrize(
    "form",
    [
        "Int64",
        "int64[pyarrow]",
        "object",
        "decimal",
        "list",
        "records",
        "polars",
        "csv",
        "long csv",
        "parquet",
    ],
)
def test_long_identifiers_with_a_missing_value(form, tmp_path):
    ids = [
        i and (Decimal(i) if form == "decimal" else i + 10**25 * (form == "long csv")) for i in IDS
    ]
    data = line().assign(id=pd.Series(ids, dtype=form if "64" in form else object))
    source = data
    if form in ("list", "polars"):
        source = {"y": data.y.to_numpy(), "x": data.x.to_numpy(), "id": ids}
        source = pl.DataFrame(source) if form == "polars" else source
    elif form == "records":
        source = data.to_dict("records")
    elif "csv" in form or form == "parquet":
        source = tmp_path / f"a.{form.split()[-1]}"
        data.to_parquet(source) if form == "parquet" else data.to_csv(source, index=False)
    assert glm("y ~ factor(id)", source).rank == 100
    assert glm(f"y ~ I(id == {ids[1]})", source).coef.sum() == approx(data.y[1::100].mean())
    fit = glm("y ~ x", source, subset="!is.na(id)")
    np.testing.assert_allclose(fit.vcov(cluster="id"), fit.vcov(cluster=np.arange(399) % 100))


def winsorised(x):
    return x.clip(*x.quantile([0.01, 0.99]))


@pytest.mark.parametrize("term", ["winsorised(x)", "x.cumsum()", "x.groupby(g).transform('mean')"])
def test_functions_that_look_across_rows_are_refused_for_new_rows(term):
    fit = glm(f"y ~ {term}", line())
    with pytest.raises(GLMError, match="depends on other rows"):
        fit.predict(line()[:1])


@pytest.mark.parametrize(
    "term",
    [
        "pd.factorize(g)[0]",
        "np.unique(g, return_inverse=True)[1]",
        "np.append(0, np.diff(x))",
        "I(x + pd.factorize(g)[0])",
    ],
)
def test_the_training_values_are_not_replayed_for_as_many_new_rows(term):
    fit = glm(f"y ~ {term}", line())
    with pytest.raises(GLMError, match="depends on other rows"):
        fit.predict(line()[::-1])


def test_a_link_with_a_value_for_each_row_is_refused():
    class Exposure(Link):
        days = np.arange(1, 9)

        def linkinv(self, eta):
            return (1 + np.exp(-eta)) ** -self.days

    with pytest.raises(GLMError, match="a value for each of 8 rows"):
        binomial(Exposure())


@pytest.mark.parametrize("n", [400, 300_000])
@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_an_edit_to_another_column_changes_nothing_or_is_refused(kind, n):
    data = kind({"z": np.arange(n) % 7.0, **{k: line(n)[k].to_numpy(copy=True) for k in "xy"}})
    fit = glm("y ~ x", data)
    expected = fit.update(". ~ . + z").deviance
    (data["z"] if kind is dict else data.iloc)[:50] = 0.0
    try:
        assert fit.update(". ~ . + z").deviance == expected
    except GLMError as error:
        assert "edited in place" in str(error)
