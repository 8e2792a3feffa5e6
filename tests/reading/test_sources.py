"""Fits whose rows are not a frame in memory are read as one that is."""

import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from pyglm import GLMError, glm, lasso, load, poisson

FORMULAS = ["count ~ x + C(g, sum) + h + d", "count ~ poly(x, 2) * g + h + factor(k):d"]


@pytest.fixture
def gappy(rows, monkeypatch):
    monkeypatch.setattr("pyglm.sources.part.MOST_ROWS", 150)
    rows.loc[::11, "x"] = None
    return rows


def in_parts(rows, formula):
    def frames():
        return (rows[start : start + 150] for start in range(0, len(rows), 150))

    return glm(formula, frames, poisson(), offset="log(t)")


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_table_in_parts(gappy, formula):
    fits = in_parts(gappy, formula), glm(formula, gappy, poisson(), offset="log(t)")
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


def test_plain_terms_gather_no_column(gappy, monkeypatch):
    monkeypatch.setattr("pyglm.reading.sample.lacks_memory", lambda *_: "and there is none")
    assert len(in_parts(gappy, FORMULAS[0]).margins()) == 5
    with pytest.raises(GLMError, match="Pass newdata="):
        in_parts(gappy, FORMULAS[1]).margins()


def test_a_saved_model(gappy, tmp_path):
    fit = glm(FORMULAS[1], gappy, poisson(), offset="log(t)")
    fit.save(tmp_path / "model.json")
    saved = load(tmp_path / "model.json")
    for name in ("tidy", "glance", "rate_ratios", "relativities"):
        assert_frame_equal(getattr(saved, name)(), getattr(fit, name)())
    assert_frame_equal(saved.margins(newdata=gappy), fit.margins())
    gappy.to_csv(path := tmp_path / "rows.csv", index=False)
    assert_frame_equal(saved.actual_expected("z", path), fit.actual_expected("z"))
    with pytest.raises(GLMError, match="Pass newdata="):
        saved.margins()


def test_a_penalised_fit_has_effects_but_no_errors(rows):
    fit = glm("z ~ x + I(2 * t) + g", rows, penalty=lasso(0.08))
    table = fit.margins()
    assert (fit.coef == 0).any()
    assert_allclose(table.estimate, fit.coef[1:] * [1, 2, 1, 1], atol=1e-9)
    assert table.se.isna().all()
