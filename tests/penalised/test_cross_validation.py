"""The AUC against scikit-learn's on refits by fold, and the balance of stratified folds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pyglm import Control, GLMError, cv_glm, glm, glm_path, lasso
from pyglm.cross_validation import in_folds

LAMBDAS = [1, 0.1, 0.06, 0.03, 0.01, 0.001]


@pytest.fixture(scope="module")
def d():
    rng, n = np.random.default_rng(0), 240
    d = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "c", "e"])
    d["g"], d["fold"] = rng.choice(list("uvw"), n), rng.integers(0, 4, n)
    p = 1 / (1 + np.exp(1 - d["a"] - 0.5 * d["b"] - (d["g"] == "w")))
    d["w"], d["s"] = rng.integers(0, 4, n) / 2, rng.binomial(3, p)
    return d.assign(y=rng.binomial(1, p), f=3 - d["s"], rare=np.arange(n) < 5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a + b + c + e + g", {}),
        ("y ~ a + b + g", {"weights": "w", "offset": "c / 2"}),
        ("y ~ g + sign(a)", {"weights": "w"}),  # nearly all pairs of rows are tied
        ("cbind(s, f) ~ a + g", {}),
    ],
)
def test_auc_is_that_of_refits(d, formula, options):
    roc_auc_score = pytest.importorskip("sklearn.metrics").roc_auc_score
    cv = cv_glm(formula, d, "binomial", lambdas=LAMBDAS, folds="fold", measure="auc", **options)
    areas, weights = [], []
    for k, test in d.groupby("fold"):
        both = test[["s", "f"]] if "cbind" in formula else np.c_[test["y"], 1 - test["y"]]
        w = np.ravel(both, "F") * (np.tile(test["w"], 2) if "weights" in options else 1)
        fits = (
            glm(formula, d[d["fold"] != k], "binomial", penalty=lasso(lam), **options)
            for lam in LAMBDAS
        )
        labels = np.repeat([1, 0], len(test))
        scores = (np.tile(fit.predict(test).round(12), 2) for fit in fits)
        areas.append([roc_auc_score(labels, score, sample_weight=w) for score in scores])
        weights.append(w.sum())
    mean = np.average(areas, 0, weights)
    se = np.sqrt(np.average((areas - mean) ** 2, 0, weights) / 3)
    assert_allclose(cv.table["mean"], mean, rtol=1e-12)
    assert_allclose(cv.table["se"], se, atol=1e-12)
    best = mean.round(12).argmax()
    assert cv.lambda_min == LAMBDAS[best]
    assert cv.lambda_1se == max(np.compress(mean >= mean[best] - se[best], LAMBDAS))


def test_auc_is_printed_and_plotted(d):
    pytest.importorskip("matplotlib")
    cv = cv_glm("y ~ a + b + c", d, "binomial", lambdas=LAMBDAS, folds="fold", measure="auc")
    ax = cv.plot().axes[0]
    curve, best, simplest = ax.lines
    assert "Measure: AUC" in repr(cv) and "AUC" in ax.get_ylabel()
    assert best.get_xdata()[0] == curve.get_xdata()[np.argmax(curve.get_ydata())]
    assert simplest.get_xdata()[0] == cv.lambda_1se


@pytest.mark.parametrize("source", ["chunks", "tensors"])
def test_other_sources_give_the_same_folds_and_auc(d, source):
    def table(data, **more):
        given = {"folds": 3, "stratify": True, "seed": 0, "measure": "auc", "weights": "w"}
        return cv_glm("y ~ a + g", data, "binomial", lambdas=LAMBDAS, **given, **more).table

    if source == "chunks":
        found = table(lambda: (d.iloc[start : start + 70] for start in range(0, len(d), 70)))
    else:
        pytest.importorskip("torch")
        found = table(d, control=Control(device="cpu"))
    assert_allclose(found, table(d), atol=1e-12)


def stratified(d, response, family, count, seed, **options):
    path = glm_path(f"{response} ~ c", d, family, lambdas=[0.1], **options)
    return in_folds(path, count, True, seed)[0].column(lambda block: block.values["group"])


@pytest.mark.parametrize("count", [2, 5, 7])
@pytest.mark.parametrize(
    ("response", "family"), [("y", "binomial"), ("rare", "binomial"), ("g", "multinomial")]
)
def test_classes_are_shared_out_to_within_one_row(d, response, family, count):
    for weights, used in (None, d["w"] >= 0), ("w", d["w"] > 0):
        folds = stratified(d, response, family, count, count, weights=weights)
        counts = pd.crosstab(folds[used], d.loc[used, response].to_numpy())
        assert len(counts) == count and (counts.max() - counts.min()).max() <= 1
        assert np.ptp(np.bincount(folds.astype(int))) <= 1


def test_each_quantile_is_shared_out_at_random(d):
    one, same, other = (stratified(d, "a", "gaussian", 7, seed) for seed in (1, 1, 2))
    strata = one[np.argsort(d["a"])][: len(d) // 7 * 7].reshape(-1, 7)
    assert (np.sort(strata) == np.arange(7)).all() and len(set(strata[:, 0])) > 1
    assert (one == same).all() and (one != other).any()


def test_stratifying_puts_a_rare_class_in_every_fold(d):
    given = {"lambdas": LAMBDAS, "folds": 5, "seed": 0, "measure": "auc"}
    with pytest.raises(GLMError, match=r"fold \d of 5 has no successes.*stratify=True"):
        cv_glm("rare ~ a", d, "binomial", **given)
    assert cv_glm("rare ~ a", d, "binomial", stratify=True, **given).table["mean"].iloc[0] == 0.5


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("y ~ a", "poisson", {"measure": "auc"}, "binomial fit, not poisson"),
        ("g ~ a", "multinomial", {"measure": "auc"}, "binomial fit, not multinomial"),
        ("y ~ a", "binomial", {"measure": "auc", "folds": "y"}, "both classes"),
        ("y ~ a", "binomial", {"stratify": True, "folds": "fold"}, "not labels"),
        ("y ~ a", "binomial", {"stratify": "g"}, "True or False"),
    ],
)
def test_refusals(d, formula, family, options, message):
    with pytest.raises(GLMError, match=message):
        cv_glm(formula, d, family, **options)
