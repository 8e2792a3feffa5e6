import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from pyglm import GLMError, GLMWarning, SeparationWarning, binomial, glm, load

TERMS = (
    "cut(age, c(17, 30, 50, 80)) + region * fuel + region:garage + addNA(cut(miles, c(0, 10, 30)))"
)


@pytest.fixture
def fit(policies):
    return glm(f"bad ~ {TERMS}", policies, binomial())


@pytest.mark.parametrize("more", ["ns(density, 2) + offset(log(years))", "s(density) + (1 | zone)"])
def test_scores_are_scaled_log_odds(policies, more):
    fit = glm(f"bad ~ {TERMS} + {more}", policies, binomial())
    new = policies.assign(density=policies.density * 1.1, zone=policies.zone + 3).set_axis(
        policies.index * 2
    )
    new.loc[0, "age"] = np.nan
    p = fit.predict(new)
    score = fit.scorecard(500, 20, 40).score(new)
    assert_allclose(score, 500 + 40 * np.log2((1 - p) / p / 20))
    assert score.index.equals(new.index)
    assert_allclose(fit.scorecard(event="good").score(new), 600 + 20 * np.log2(p / (1 - p) / 50))


@pytest.mark.parametrize("decimals", [None, 0])
def test_the_table_gives_the_points(fit, policies, look_up, decimals):
    card = fit.scorecard(decimals=decimals)
    points = card.points(policies)
    assert list(points) == ["(Intercept)", "age", "miles", "region:fuel", "region:garage"]
    assert_allclose(look_up(card.table, policies, "points"), points, atol=1e-10)
    assert decimals is None or (points % 1 == 0).all(axis=None)
    assert_allclose(card.score(policies), fit.scorecard().score(policies), atol=2.5)
    assert_allclose(card.score(policies.iloc[3]), card.score(policies)[3])


@pytest.mark.parametrize("against", ["best", "average"])
def test_reasons(policies, against):
    card = glm("bad ~ region + fuel + factor(power)", policies, binomial()).scorecard()
    points = card.points(policies).iloc[:, 1:]
    lost = (points.max() if against == "best" else points.mean()) - points
    reasons = card.reasons(policies, 2, against)
    some = lost.max(axis=1) > 0
    assert list(reasons.reason_1[some]) == list(lost.idxmax(axis=1)[some])
    assert (~some).any() and reasons[~some].isna().all(axis=None)
    assert_allclose(reasons.lost_2, lost.median(axis=1).where(lambda x: x > 0))


@pytest.mark.parametrize(("level", "outcome"), [("east", 0), ("west", 0), ("east", 1)])
def test_a_separated_level_gets_finite_points(policies, level, outcome):
    apart = policies.region == level  # east is the reference
    policies.loc[apart, "bad"] = outcome
    with pytest.warns(SeparationWarning):
        fit = glm("bad ~ region + age + fuel", policies, binomial())
    with pytest.warns(GLMWarning, match=f"'region {level}' all have one outcome"):
        card = fit.scorecard()
    rest = fit.update(data=policies[~apart]).scorecard()
    assert_allclose(card.score(policies)[~apart], rest.score(policies[~apart]))
    points = card.points(policies).region
    assert_allclose(
        points[apart], points[~apart].min() - 20 if outcome else points[~apart].max() + 20
    )
    assert np.isfinite(card.table.points).all() and card.reasons(policies).lost_1.max() < 200


@pytest.mark.parametrize("terms", ["age + factor(zone)", "age | zone"])
def test_levels_separated_both_ways(policies, terms):
    policies.loc[policies.zone == 100, "bad"], policies.loc[policies.zone == 110, "bad"] = 1, 0
    with pytest.warns(GLMWarning):
        fit = glm(f"bad ~ {terms}", policies, binomial())
        score = fit.scorecard().score(policies)
    finite = np.isfinite(eta := fit.linear_predictors)
    assert np.isfinite(score).all()
    assert_allclose(score[finite], 600 - 20 * np.log2(50 * np.exp(eta[finite])))


def test_new_levels_and_saving(fit, policies, tmp_path):
    new = policies[:20].assign(region="new")
    with pytest.raises(GLMError, match="did not see"):
        fit.scorecard().score(new)
    card, eta = fit.scorecard(unseen="average"), fit.predict(new, "link", unseen="average")
    assert_allclose(card.score(new), 600 - 20 * np.log2(50 * np.exp(eta)))
    fit.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json").scorecard(unseen="average")
    for other in (loaded, pickle.loads(pickle.dumps(card))):
        assert_frame_equal(other.reasons(new), card.reasons(new))
    with pytest.raises(GLMError, match="Pass newdata"):
        loaded.reasons(new, against="average")


def test_the_labels_say_which_outcome_is_good(fit, policies):
    labelled = fit.update(data=policies.assign(bad=np.where(policies.bad, "Bad", "Good")))
    assert_allclose(labelled.scorecard().score(policies), fit.scorecard().score(policies))


def test_refusals(fit, policies):
    with pytest.warns(SeparationWarning):
        separated = glm("I(age + 3 * power > 60.5) ~ age + power", policies, binomial())
    for call, message in [
        (separated.scorecard, "method='firth'"),
        (glm("bad ~ age", policies, binomial("probit")).scorecard, "logit link"),
        (fit.update(offset=policies.years).scorecard, "was an array"),
        (lambda: fit.scorecard(pdo=0), "pdo=0 must be a positive"),
        (lambda: fit.scorecard(event="default"), "event='default'"),
    ]:
        with pytest.raises(GLMError, match=message):
            call()
