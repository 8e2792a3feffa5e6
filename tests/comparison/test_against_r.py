"""Tables, selections and intervals beside R's and car's: see tests/reference/comparing.R."""

from math import log

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyglm import anova, glm, poisson, step

pytestmark = pytest.mark.filterwarnings("ignore:An F test is meant")

STATISTICS = ("F", "F value", "F values", "LRT", "scaled dev.", "Rao score", "scaled Rao sc.")
COLUMNS = dict.fromkeys((*STATISTICS, "LR Chisq", "Chisq", "LR stat."), "statistic")
COLUMNS |= dict.fromkeys(("Pr(>Chi)", "Pr(>Chisq)", "Pr(>F)", "Pr(Chi)"), "p_value")
COLUMNS |= {"Df": "df", "df": "df", "Deviance": "deviance", "Sum Sq": "deviance", "Rao": "rao"}
COLUMNS |= {"Resid. Df": "resid_df", "Resid. df": "resid_df", "Resid. Dev": "resid_deviance"}
COLUMNS |= {"AIC": "aic", "theta": "theta", "2 x log-lik.": "two_loglik"}


def check(table, expected, **renamed):
    """R leaves out some rows of no degrees of freedom, and fills the others in various ways."""
    rows = [int(row) if row.isdigit() else row for row in expected["rows"]]
    assert [row for row in table.index if row in rows or table.df[row] != 0] == rows
    tested = (table.df[rows] != 0).to_numpy()
    for title, values in expected.items():
        if title not in ("rows", "Model", "Test"):
            ours = table.loc[rows, (COLUMNS | renamed)[title.strip()]].to_numpy()
            theirs = np.array(values, float)
            assert_allclose(ours[tested], theirs[tested], rtol=2e-6, atol=1e-8, err_msg=title)
    assert table.p_value[table.df == 0].isna().all()


@pytest.mark.parametrize("test", ["LRT", "F", "Rao"])
def test_sequential(name, test, fits, reference):
    check(fits[name].anova(test=test), reference["models"][name][f"anova {test}"])


@pytest.mark.parametrize("test", ["LR", "F", "Wald"])
@pytest.mark.parametrize("type", [2, 3])
def test_types_two_and_three(name, type, test, fits, reference):
    unaliased = fits[name].update(". ~ . - I(2 * z)") if fits[name].aliased else None
    if unaliased and (type, test) == (3, "Wald"):  # which car cannot do
        assert_allclose(
            fits[name].anova(3, test).p_value.dropna(), unaliased.anova(3, test).p_value
        )
    else:
        check(fits[name].anova(type, test), reference["models"][name][f"type{type} {test}"])


@pytest.mark.parametrize("test", ["LRT", "F", "Rao"])
def test_single_terms(name, test, fits, reference):
    fit, expected = fits[name], reference["models"][name]
    check(fit.drop1(test=test), expected[f"drop1 {test}"], Deviance="resid_deviance")
    added = fit.add1("~ . + u * h + g:h", test)
    if test == "Rao" and "poisson" in name:  # R's add1 takes the offset from the residuals
        assert added.statistic["u"] * fit.dispersion == pytest.approx(
            fit.update(". ~ . + u").anova(3, "Rao").statistic["u"]
            * fit.update(". ~ . + u").dispersion
        )
    else:
        check(added, expected[f"add1 {test}"], Deviance="resid_deviance")


@pytest.mark.parametrize("test", ["LRT", "F", "Rao"])
def test_between_fits(name, test, fits, reference):
    test = "LRT" if name == "negbin" else test  # the only one that MASS has
    table = anova(fits[name].update(". ~ . - x:g - h"), fits[name], test=test)
    check(table, reference["models"][name][f"between {test}"])


def test_score_test_between_models_nested_in_span_only(data, reference):
    linear = glm("count ~ k", data, poisson())
    check(anova(linear, linear.update("~ factor(k)"), test="Rao"), reference["spans"])


def test_step(name, fits, reference):
    fit, expected = fits[name], reference["models"][name].get("step")
    if expected is None:
        with pytest.raises(ValueError, match="AIC of this quasipoisson fit is nan"):
            step(fit)
        return
    chosen = {
        "backward": step(fit, direction="backward"),
        "both": step(fit, "~ . + u + g:h + z:h"),
        "bic": step(fit, {"lower": "~ h", "upper": "~ . + u"}, k=log(88)),
        "forward": step(fit.update(". ~ z"), "~ z + x * g + h + u", "forward"),
    }
    for way, final in chosen.items():
        assert final.model.term_labels == expected[way]["terms"]
        assert final.aic == pytest.approx(expected[way]["aic"], rel=1e-8)


def test_intervals(name, fits, reference):
    fit, expected = fits[name], reference["models"][name]
    ends = fit.confint()
    assert_allclose(ends.dropna(), expected["roots"], rtol=1e-7, atol=1e-8)
    assert_allclose(ends, np.array(expected["profile"], float), atol=5e-3)  # R's is a spline
    wald = np.array(expected["wald"], float)
    middle = wald.mean(1, keepdims=True)
    wald = middle + (wald - middle) * expected.get("t_over_z", 1)  # R's has normal cutoffs always
    assert_allclose(fit.confint(0.9, "wald"), wald, rtol=1e-6, atol=1e-7)


def test_printing(fits, reference):
    logit, gamma = fits["logit"], fits["gamma"]
    tables = {
        "anova": logit.anova(),
        "anova_f": gamma.anova(),
        "rao": logit.anova(test="Rao"),
        "type2": logit.anova(2),
        "type2_f": gamma.anova(2),
        "type3": logit.anova(3, "Wald"),
        "drop1": logit.drop1(),
        "drop1_f": fits["quasipoisson"].drop1(),
        "add1": gamma.add1("~ . + u", "LRT"),
        "between": anova(logit.update(". ~ z"), logit),
    }
    for key, table in tables.items():
        assert str(table).splitlines() == reference["printed"][key], key
