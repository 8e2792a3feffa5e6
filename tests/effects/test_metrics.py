import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_series_equal
from scipy.stats import chi2, ks_2samp
from scipy.stats import poisson as poisson_law
from sklearn import metrics as sk

from pyglm import (
    GLMError,
    SeparationWarning,
    beta_binomial,
    binomial,
    gamma,
    glm,
    glm_fit,
    lasso,
    load,
    multinomial,
    negative_binomial,
    poisson,
    tweedie,
    zero_inflated,
)

R = json.loads((Path(__file__).parents[1] / "reference" / "checking.json").read_text())
BY_TRIAL = ["gini", "auc", "ks", "brier", "calibration_slope"]


def test_a_holdout_as_in_r(mass):
    births = mass("birthwt")
    fit = glm("low ~ lwt + smoke + factor(race)", births[::2], binomial("probit"))
    assert fit.metrics(births[1::2])[list(R["holdout"])].to_dict() == pytest.approx(R["holdout"])


def test_grouped_trials_as_in_r(mass):
    girls = mass("menarche")
    for fit in (
        glm("cbind(Menarche, Total - Menarche) ~ Age", girls, binomial()),
        glm("I(Menarche / Total) ~ Age", girls, binomial(), weights="Total"),
    ):
        for found in (fit.metrics(), fit.metrics(girls)):
            assert found[list(R["grouped"])].to_dict() == pytest.approx(R["grouped"])
            assert found.deviance == pytest.approx(fit.deviance)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ g + d"], ids=["distinct", "tied"])
def test_a_weighted_binomial_as_in_scikit_learn(rows, formula):
    fit, new = glm(formula, rows[:300], binomial(), weights="k"), rows[300:]
    found, p, weights = fit.metrics(new), fit.predict(new).round(12), {"sample_weight": new.k}
    auc, events = sk.roc_auc_score(new.y, p, **weights), new.y.repeat(new.k) == 1
    expected = {
        "mean_deviance": 2 * sk.log_loss(new.y, p, **weights),
        "rmse": sk.mean_squared_error(new.y, p, **weights) ** 0.5,
        "gini": 2 * auc - 1,
        "auc": auc,
        "ks": ks_2samp(p.repeat(new.k)[events], p.repeat(new.k)[~events]).statistic,
        "brier": sk.brier_score_loss(new.y, p, **weights),
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected)


def test_a_multinomial_as_in_scikit_learn(rows, monkeypatch):
    fit, new = glm("g ~ x + count", rows[:300], multinomial(), weights="k"), rows[300:]
    p, weights, y = fit.predict(new), {"sample_weight": new.k}, pd.get_dummies(new.g, dtype=float)
    expected = {
        "mean_deviance": 2 * sk.log_loss(new.g, p, **weights),
        "rmse": sk.mean_squared_error(y, p, **weights) ** 0.5,
        "auc": sk.roc_auc_score(new.g, p, multi_class="ovr", **weights),
        "brier": 3 * sk.mean_squared_error(y, p, **weights),
        "accuracy": sk.accuracy_score(new.g, p.idxmax(axis=1), **weights),
    }
    assert fit.metrics(new)[list(expected)].to_dict() == pytest.approx(expected)
    monkeypatch.setattr("pyglm.effects.metrics._GATHERED_VALUES", 4 * len(new))
    assert fit.metrics(new).auc == pytest.approx(expected["auc"])


def test_counts_of_classes_are_rows(rows):
    table = pd.crosstab([rows.k, rows.d], rows.g).reset_index()
    fit = glm("cbind(a, b, c) ~ k + d", table, multinomial())
    expected = glm("g ~ k + d", rows, multinomial()).metrics().drop("rmse")
    for found in (fit.metrics(), fit.metrics(table)):
        assert_series_equal(found.drop("rmse"), expected)


def test_new_rows_keep_their_trials(rows):
    fit = glm("cbind(count, 3 * k) ~ x", rows, beta_binomial(), weights="d + 1")
    assert fit.metrics(rows).deviance == pytest.approx(fit.deviance)
    with pytest.raises(GLMError, match="needs a binomial"):
        fit.hosmer_lemeshow()


def test_gini_is_a_ratio_of_sums_over_pairs(rows):
    fit = glm("count ~ g + d + offset(log(t))", rows, poisson(), weights="k")
    rate, size = (rows["count"] / rows.t).to_numpy(), (rows.t * rows.k).to_numpy()
    predicted = (fit.predict() / rows.t).round(10).to_numpy()
    differences = np.outer(size, size) * (rate[:, None] - rate)
    expected = (differences * np.sign(predicted[:, None] - predicted)).sum() / abs(
        differences
    ).sum()
    assert fit.metrics().gini == pytest.approx(expected)

    assert fit.metrics(exposure="t").gini == pytest.approx(expected)
    assert fit.metrics(exposure=1).gini != pytest.approx(expected)


def test_gini_of_any_family_is_that_of_the_roc_curve_for_zeros_and_ones(rows):
    fit = glm("y ~ x + z", rows)
    assert fit.metrics().gini == pytest.approx(2 * sk.roc_auc_score(rows.y, fit.fitted) - 1)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("I(-z) ~ x + g", "gaussian"),
        ("z ~ x + g", gamma()),
        ("count ~ x + g", negative_binomial()),
        ("I(count * z) ~ x", tweedie(1.5)),
        ("count ~ x + offset(log(t))", zero_inflated()),
        ("y ~ x + g", binomial("cloglog")),
        ("g ~ x", multinomial()),
    ],
)
def test_weights_sources_and_saving_change_nothing(rows, formula, family, tmp_path):
    rows["k"] -= 1
    rows.loc[::3, "count"] = 0
    fit = glm(formula, rows, family, freq_weights="k")
    found, repeated = fit.metrics(), rows.loc[rows.index.repeat(rows.k)].assign(k=1)
    assert found.deviance == pytest.approx(fit.deviance)
    fit.save(tmp_path / "fit.json")
    parts = glm(formula, lambda: (rows[:250], rows[250:]), family, freq_weights="k")
    for other in (
        fit.metrics(repeated),
        load(tmp_path / "fit.json").metrics(rows),
        parts.metrics(),
    ):
        assert_series_equal(other, found, rtol=1e-6)


def test_a_zero_inflated_fit_is_scored_by_its_mean_and_its_likelihood(mass):
    quine = mass("quine")
    fit, new = glm("Days ~ Eth + Sex", quine, zero_inflated(), zero="~ 1"), quine[::3]
    mu, p = fit.predict(new, "count"), fit.predict(new, "zero")
    likelihood = p * (new.Days == 0) + (1 - p) * poisson_law.pmf(new.Days, mu)
    deviance = 2 * np.log(poisson_law.pmf(new.Days, new.Days) / likelihood).sum()
    rmse = sk.mean_squared_error(new.Days, (1 - p) * mu) ** 0.5
    assert_allclose(fit.metrics(new)[["deviance", "rmse"]], [deviance, rmse])


def test_matrices_and_penalties(rows):
    X, expected = rows[["x", "z"]], glm("y ~ x + z", rows, binomial()).metrics()
    fit = glm_fit(X.assign(one=1.0), rows.y, binomial())
    assert_series_equal(fit.metrics(X.assign(one=1.0), y=rows.y), expected)
    assert glm("y ~ x", rows, binomial(), penalty=lasso(0.02)).metrics().calibration_slope > 1


def test_probabilities_that_round_to_one_are_still_ranked(rows):
    fit = glm("y ~ x", rows, binomial())
    assert fit.metrics({"x": [400, 500, 600, 700], "y": [0, 0, 1, 1]}).auc == 1


def test_what_is_undefined_is_nan(rows):
    constant = glm("y ~ 1", rows, binomial()).metrics()
    assert_allclose(constant[["auc", "gini", "ks", "calibration_slope"]], [0.5, 0, 0, np.nan])
    events = glm("y ~ x", rows, binomial()).metrics(rows[rows.y == 1])
    assert events.isna().tolist() == [name in set(BY_TRIAL) - {"brier"} for name in events.index]
    assert np.isnan(glm("z ~ x", rows).metrics(rows.assign(z=0.1)).gini)


def test_separation(rows):
    with pytest.warns(SeparationWarning):
        fit = glm("y ~ x + g", rows.assign(y=rows.y * (rows.g != "c")), binomial())
    assert_allclose(fit.metrics()[["deviance", "calibration_slope"]], [fit.deviance, 1])
    assert np.isfinite(fit.hosmer_lemeshow()).all()
    refuted = fit.metrics(rows)
    assert refuted.deviance == np.inf
    assert refuted.auc == pytest.approx(sk.roc_auc_score(rows.y, fit.predict(rows)))
    ordered = {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}
    assert glm("y ~ x", rows, binomial()).metrics(ordered).calibration_slope == np.inf


@pytest.mark.parametrize(
    ("name", "formula", "table"),
    [
        ("low", "low ~ age + lwt + smoke", "birthwt"),
        ("tied", "low ~ smoke + ui + factor(race)", "birthwt"),
        ("grouped", "cbind(Menarche, Total - Menarche) ~ Age", "menarche"),
    ],
)
def test_hosmer_lemeshow_as_in_r(mass, name, formula, table):
    fit = glm(formula, mass(table), binomial())
    assert_allclose([fit.hosmer_lemeshow(g) for g in (10, 7, 4)], R["hosmer"][name], rtol=1e-6)


def test_hosmer_lemeshow_on_a_holdout_loses_no_degrees_of_freedom(rows):
    fit = glm("y ~ x", rows, binomial())
    statistic = fit.hosmer_lemeshow().statistic
    assert_allclose(fit.hosmer_lemeshow(newdata=rows), [statistic, 10, chi2.sf(statistic, 10)])


def test_bad_input(rows):
    fit = glm("y ~ x", rows, binomial())
    for ask, message in [
        (lambda: fit.metrics(exposure="t"), "exposure= is for counts"),
        (lambda: fit.metrics(rows[["x"]]), "no column 'y'"),
        (lambda: fit.metrics(rows, weights=0), "weight of zero"),
        (lambda: fit.hosmer_lemeshow(2), "groups=2"),
        (lambda: fit.hosmer_lemeshow(newdata=rows, weights="t"), "counts trials"),
        (glm("y ~ d", rows, binomial()).hosmer_lemeshow, "needs 3"),
        (glm("count ~ x", rows, poisson()).hosmer_lemeshow, "needs a binomial"),
    ]:
        with pytest.raises(GLMError, match=message):
            ask()
