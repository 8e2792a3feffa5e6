"""One row in gives one row out, whatever its neighbours."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from pyglm import (
    GLMError,
    GLMWarning,
    glm,
    load,
    poisson,
)
from pyglm.sklearn import GLMRegressor
from tests.tables import line

pytestmark = pytest.mark.filterwarnings(
    "ignore::pyglm.SeparationWarning", "ignore::pyglm.BoundaryWarning"
)


def test_zero_exposure_predicts_zero():
    fit = glm("claims ~ offset(log(years))", {"claims": [1, 5, 6], "years": [1, 2, 3]}, poisson())
    assert fit.predict({"years": [0, 1, 3]}).tolist() == approx([0, 2, 6])


def test_one_offset_argument_does_not_erase_two_offsets():
    fit = glm(
        "n ~ offset(log(0.9^ncd)) + offset(log(years))",
        {"n": [1, 2, 0], "ncd": [0, 3, 9], "years": [1, 2, 1]},
        poisson(),
    )
    with pytest.raises(GLMError, match="offset"):
        fit.predict({"ncd": [0, 9]}, offset=0)


def test_holdout_rows_outside_the_bands_are_not_lost():
    data = line().assign(n=lambda d: (d.y > 1) * 1)
    fit = glm("n ~ cut(x, c(-1, 0, 1))", data[data.x.abs() < 1], poisson())
    try:
        assert fit.lift(data)["rows"].sum() == len(data)
    except GLMError as error:
        assert "x" in str(error)


def test_a_rows_score_does_not_depend_on_its_neighbours(tmp_path):
    data = pd.DataFrame({"security": ["None", "Car", None] * 20, "y": [4.0, 2.0, 1.0] * 20})
    fit = glm("y ~ ifelse(is.na(security), 'missing', security)", data)
    (tmp_path / "one.csv").write_text("id,security\n1,None\n")
    assert fit.predict(tmp_path / "one.csv").tolist() == approx([4])


def test_a_file_gets_one_score_for_each_row(tmp_path):
    new = line(5)[["x", "g"]]
    new.loc[1] = np.nan
    new.to_csv(tmp_path / "new.csv", index=False)
    assert glm("y ~ x + g", line()).predict(tmp_path / "new.csv").isna().tolist() == [
        False,
        True,
        False,
        False,
        False,
    ]


def test_unseen_is_taken_wherever_it_is_recommended():
    data, new = line(), line().assign(g=lambda d: d.g.replace("c", "z"))
    fit = glm("y ~ x + g", data)
    for ask in (
        fit.lift,
        fit.plot_lift,
        fit.margins,
        fit.plot_terms,
        partial(fit.actual_expected, "x"),
    ):
        with pytest.raises(GLMError, match="unseen='nan'"):
            ask(newdata=new)
        with pytest.warns(GLMWarning, match=f"{(new.g == 'z').sum()} row"):
            ask(newdata=new, unseen="nan")
    estimator = GLMRegressor(formula="~ x + g").fit(data, data.y)
    with pytest.raises(GLMError, match="unseen='nan' to GLMRegressor"):
        estimator.predict(new)
    assert (np.isnan(estimator.set_params(unseen="nan").predict(new)) == (new.g == "z")).all()


def test_a_number_outside_the_bands_is_like_an_unseen_level():
    fit = glm("y ~ cut(x, c(-9, 0, 9))", line())
    with pytest.raises(GLMError, match="'x' is 12 in row 1"):
        fit.predict({"x": [np.nan, 12]})
    assert fit.predict({"x": [1, 12]}, unseen="nan").isna().tolist() == [False, True]


def test_scalars_are_repeated():
    fit = glm("y ~ x + g", line())
    assert fit.predict({"x": [1, 2], "g": "b"}).equals(fit.predict({"x": [1, 2], "g": ["b", "b"]}))


def test_no_exposure_has_no_doubt():
    fit = glm("n ~ 1", {"n": [1, 5, 6], "years": [1, 2, 3]}, poisson(), offset="log(years)")
    assert fit.predict({"years": 0}, se_fit=True).iloc[0].tolist() == [0, 0, 0, 0]


def test_a_row_of_totals_gets_no_score_but_keeps_its_place(tmp_path):
    data = line(30).assign(x=lambda d: d.x.abs())
    (tmp_path / "a.csv").write_text(
        f"{data[['g', 'x']].to_csv(index=False)},\nTotal,{data.x.sum()}\n,\n"
    )
    with pytest.warns(GLMWarning, match="totals"):
        scores = glm("y ~ x", data).predict(tmp_path / "a.csv")
    assert scores.isna().tolist() == [False] * 30 + [True] * 3


def test_a_saved_model_reads_files_by_its_own_types(tmp_path):
    data = pd.DataFrame(
        {"code": ["NA", "01", "1"] * 2, "k": [1, 2, 7, 2, 1, 1], "y": [1, 2, 4, 3, 5, 9]}
    )
    fit = glm("y ~ paste(code) + k", data)
    fit.save(tmp_path / "model.json")
    (tmp_path / "a.csv").write_text("CODE,k\nNA,007\n01,002\n")
    expected = fit.predict({"code": ["NA", "01"], "k": [7, 2]})
    assert load(tmp_path / "model.json").predict(tmp_path / "a.csv").equals(expected)
