"""The compiled formulas agree with the families' own, and leave extreme rows to those."""

import mpmath
import numpy as np
import pytest

import pyglm
from pyglm.design import elementary
from pyglm.design.block import Block
from pyglm.design.compiled import Loop
from pyglm.families.kernels import working_rows

RNG = np.random.default_rng(0)
WIDE = np.exp(RNG.uniform(-700, 700, 300))


function = elementary.exp


def each(x, out) -> None:
    for i in range(len(x)):
        out[i] = function(x[i])


@pytest.mark.parametrize(
    ("name", "x", "outside"),
    [
        ("exp", np.r_[np.log(WIDE), RNG.normal(size=300), 0], [-709, 709, -np.inf]),
        ("log", np.r_[WIDE, RNG.uniform(0.5, 2, 300), 1], [0, -1, 1e-310]),
        ("log1p", np.r_[WIDE, RNG.uniform(-1, 3, 300), 2.0 ** -np.arange(54) - 1], [-1, -2]),
    ],
)
def test_elementary_functions_are_accurate_or_nan(name, x, outside):
    given = np.r_[x, outside, np.inf, np.nan]
    Loop(each, {"function": getattr(elementary, name)})(given, found := np.empty(len(given)))
    with mpmath.workdps(40):
        expected = np.array([float(getattr(mpmath, name)(value)) for value in x])
    np.testing.assert_array_max_ulp(found[: len(x)], expected, 2)
    assert np.isnan(found[len(x) :]).all()


COUNTS = RNG.poisson(np.exp(RNG.normal(0, 4, 1001))).astype(float)
FAMILIES = [
    (pyglm.binomial(), np.minimum(COUNTS, 1)),
    (pyglm.quasibinomial(), COUNTS / (1 + COUNTS)),
    (pyglm.poisson(), COUNTS),
    (pyglm.gamma("log"), COUNTS + 0.01),
    *((pyglm.negative_binomial(theta), COUNTS) for theta in (0.05, 3, 1e9, np.inf)),
]


@pytest.mark.parametrize("information", ["expected", "observed"])
@pytest.mark.parametrize("spread", [1e-4, 1, 40, 400])
@pytest.mark.parametrize(("family", "y"), FAMILIES, ids=lambda x: getattr(x, "title", ""))
def test_formulas_agree_with_numpy(family, y, spread, information):
    eta = np.log(y + 0.1) + spread * np.random.default_rng(1).normal(size=len(y))
    with np.errstate(all="ignore"):
        found = working_rows(family, Block(y[None], None, {"y": y}, True), eta, information)
        expected = family.working(y, eta, information)
    # Rounding in differences from y is relative to y; NumPy's gamma weight is 1 + the score.
    for ours, theirs, scale in zip(found, expected, (y, y, 0.1), strict=True):
        assert np.isclose(ours, theirs, 1e-12, 1e-14 * np.maximum(scale, 0.1), True).all()


def test_a_subclass_keeps_its_own_formulas():
    class Doubled(pyglm.poisson):
        def working(self, y, eta, information):
            return [2 * part for part in super().working(y, eta, information)]

    block, eta = Block(COUNTS[None], None, {"y": COUNTS}, True), np.zeros(len(COUNTS))
    np.testing.assert_array_equal(working_rows(Doubled(), block, eta, None)[2], 2.0)
