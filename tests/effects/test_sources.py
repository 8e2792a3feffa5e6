"""Fits whose rows are not a frame in memory are read as one that is."""

import pickle

import dask.dataframe as dd
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from pyglm import GLMError, glm, lasso, load, poisson

FORMULAS = ["count ~ x + C(g, sum) + h + d", "count ~ poly(x, 2) * g + h + factor(k):d"]


@pytest.fixture
def incomplete(rows, monkeypatch):
    monkeypatch.setattr("pyglm.data.partition.MOST_ROWS", 150)
    rows.loc[::11, "x"] = None
    return rows


def in_frames(rows):
    return lambda: (rows[start : start + 150] for start in range(0, len(rows), 150))


def in_partitions(rows, formula):
    return glm(formula, in_frames(rows), poisson(), offset="log(t)")


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_table_in_partitions(incomplete, formula):
    fits = in_partitions(incomplete, formula), glm(formula, incomplete, poisson(), offset="log(t)")
    assert not hasattr(fits[0].training.design.rows, "chunk")
    for read in (
        lambda fit: fit.margins(),
        lambda fit: fit.margins(weights="k"),
        lambda fit: fit.lift(),
        lambda fit: fit.actual_expected("h"),
        lambda fit: fit.actual_expected("z", exposure="k"),
    ):
        assert_frame_equal(*map(read, fits), rtol=1e-6)
    assert_allclose(*(fit.plot_terms("x").axes[0].lines[0].get_xydata() for fit in fits))
    assert_allclose(*(fit.plot(5).axes[0].collections[0].get_offsets() for fit in fits), 1e-6)
    pyplot.close("all")


@pytest.mark.parametrize("on_dask", [False, True])
def test_no_column_is_gathered(incomplete, monkeypatch, on_dask):
    monkeypatch.setattr("pyglm.effects.large_sample._EXAMPLE_ROWS", 20)
    incomplete.loc[300:449, "x"] = None  # a partition with no row in use
    incomplete.loc[[596, 597], "g"], incomplete.loc[[596, 597], "d"], incomplete.loc[598, "k"] = (
        "rare",
        [0, 1],
        9,
    )
    incomplete["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        incomplete.index % 50, unit="D"
    )
    formula = "t ~ ns(x, 3) + g * d + factor(k) + I(x > 2) * h + log(z) + I(1 * (z > 2)) + day:z"
    whole = glm(formula, incomplete)
    fit = glm(formula, dd.from_pandas(incomplete, 4) if on_dask else in_frames(incomplete))
    for read in (
        lambda fit: fit.margins(),
        lambda fit: fit.margins("x", weights=1),
        lambda fit: fit.actual_expected("g", exposure="count"),
        lambda fit: fit.actual_expected("z"),
    ):
        assert_frame_equal(read(fit), read(whole), rtol=1e-6, atol=1e-7)
    ours, theirs = (f.plot_terms(["z", "k", "g"]).axes for f in (fit, whole))
    for axis, expected in zip(ours, theirs, strict=True):
        assert axis.get_xlim() == expected.get_xlim()
    fit.plot()
    pyplot.close("all")
    assert not fit.training.frame.data
    assert "rows" not in vars(fit.training)


def test_an_expression_sees_whole_columns_if_there_is_room(incomplete, monkeypatch):
    fit, whole = (
        in_partitions(incomplete, FORMULAS[0]),
        glm(FORMULAS[0], incomplete, poisson(), offset="log(t)"),
    )
    assert_frame_equal(*(f.actual_expected("cut(z, 3)") for f in (fit, whole)), rtol=1e-6)
    monkeypatch.setattr("pyglm.effects.large_sample.lacks_memory", lambda *_: "and there is none")
    with pytest.raises(GLMError, match="Give a column's name"):
        fit.actual_expected("cut(z, 3)")


@pytest.mark.parametrize(
    "read",
    [
        lambda fit: fit.update(". ~ . + z"),
        lambda fit: fit.vcov(cluster="k"),
        lambda fit: fit.actual_expected("z"),
    ],
)
def test_a_pickled_fit_says_why_a_column_is_gone(rows, read):
    with pytest.raises(GLMError, match="pickled fit"):
        read(pickle.loads(pickle.dumps(glm("count ~ x", rows, poisson()))))


@pytest.mark.filterwarnings("ignore:.* left out of this result")
def test_a_saved_model(incomplete, tmp_path):
    fit = glm(FORMULAS[1], incomplete, poisson(), offset="log(t)")
    fit.save(tmp_path / "model.json")
    saved = load(tmp_path / "model.json")
    for name in ("tidy", "glance", "rate_ratios", "relativities"):
        assert_frame_equal(getattr(saved, name)(), getattr(fit, name)())
    assert_frame_equal(saved.margins(newdata=incomplete), fit.margins())
    incomplete.to_csv(path := tmp_path / "rows.csv", index=False)
    assert_frame_equal(saved.actual_expected("z", path), fit.actual_expected("z"))
    with pytest.raises(GLMError, match="Pass newdata="):
        saved.margins()


def test_a_penalised_fit_has_effects_but_no_errors(rows):
    fit = glm("z ~ x + I(2 * t) + g", rows, penalty=lasso(0.08))
    table = fit.margins()
    assert (fit.coef == 0).any()
    assert_allclose(table.estimate, fit.coef[1:] * [1, 2, 1, 1], atol=1e-9)
    assert table.se.isna().all()
