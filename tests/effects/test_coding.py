"""No answer depends on how the terms are coded."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from pyglm import (
    SeparationWarning,
    binomial,
    glm,
    poisson,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::pyglm.SeparationWarning", "ignore::pyglm.BoundaryWarning"
)


def test_an_effect_that_the_data_cannot_determine_is_nan():
    """`none` and `zz` always go together, so no row can change one alone."""
    data = {
        "service": ["dsl", "dsl", "fibre", "fibre", "none"],
        "addon": ["no", "yes", "no", "yes", "zz"],
        "left": [40, 10, 60, 25, 8],
        "stayed": [60, 90, 40, 75, 92],
    }
    assert np.isnan(
        glm("cbind(left, stayed) ~ service + addon", data, binomial())
        .margins("service")
        .loc["servicenone", "estimate"]
    )


def test_an_empty_first_level_leaves_the_others_comparable():
    """The means of b and c are 2 and 4."""
    fit = glm("n ~ g", {"g": list("aabbbccc"), "n": [0, 0, 1, 2, 3, 2, 4, 6]}, poisson())
    assert fit.relativities({"g": "b"}).relativity.tolist() == approx([2, 0, 1, 2])


def test_a_short_contrast_matrix_in_C_is_filled_up():
    """R: deviance 7.5, rank 3, intercept 5."""
    data = {"g": list("aabbccdd"), "y": [1, 2, 4, 6, 3, 4, 9, 12]}
    M = np.array([[1, 0], [0, 1], [0, 0], [-1, -1]])  # noqa: F841
    assert glm("y ~ C(g, M)", data).deviance == approx(7.5)
    assert glm("y ~ C(g, contr.sum, 2)", data).rank == 3
    assert glm("y ~ C(g, base = 2)", data).coef.iloc[0] == approx(5)


@pytest.mark.parametrize("coding", ["treatment", "sum", "helmert", "SAS"])
@pytest.mark.parametrize("vcov", [None, "HC0"])
def test_levels_compare_alike_under_any_coding(coding, vcov):
    data = pd.DataFrame({"g": list("aabbbccc"), "n": [0, 0, 1, 2, 3, 2, 4, 6]})
    expected = glm("n ~ g", data[2:], poisson()).relativities(vcov=vcov)
    found = glm("n ~ g", data, poisson(), contrasts={"g": coding}).relativities(
        {"g": "b"}, vcov=vcov
    )
    pd.testing.assert_frame_equal(found.drop(("g", "a")), expected, check_index_type=False)


def test_the_warning_names_an_empty_reference_level():
    with pytest.warns(SeparationWarning, match="level 'a' of 'g'"):
        fit = glm("n ~ g", {"g": list("aabbbccc"), "n": [0, 0, 1, 2, 3, 2, 4, 6]}, poisson())
    assert fit.wald_test("gc = gb").statistic == approx(np.log(2) ** 2 / (1 / 6 + 1 / 12))
