"""Where a function of one number jumps, found by bisection, so that no function needs a rule."""

import ast
from collections.abc import Callable

import numpy as np

from pyglm.arrays import Array
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Multi
from pyglm.errors import GLMError
from pyglm.formula.operators import as_factor
from pyglm.rating.expressions import Subexpression, finite_numbers

_MOST_JUMPS = 300  # besides two for each level of a factor; with more it is taken for a curve
# The whole numbers are there to expose a periodic function, such as x %% 2 == 0.
_PROBES = np.concatenate([np.arange(2000.0), 10.0 ** np.arange(-9, 19), [1e300]])
_BESIDE_ZERO = np.nextafter(0, [-1, 1])
_FRACTIONS = np.arange(1, 16) / 16


def steps(use: Subexpression, rows: Callable[[Array], Frame], seen: Array) -> Array | None:
    """The greatest float before each jump of a step function; None for any other function.

    The search starts from the values `seen` in the data, the constants of the expression, and the
    jumps of each comparison within it, between two of which may lie a narrow band.
    """
    if isinstance(use.node, ast.Name):
        return None
    levels = use.kind.levels if use.kind else ()
    known = np.concatenate([_PROBES, finite_numbers([*use.constants(), *levels])])
    parts = (steps(own, rows, seen) for own in use.comparisons())
    inner = np.concatenate([np.empty(0), *(own for own in parts if own is not None)])
    x = np.concatenate([known, -known, seen, inner, np.nextafter(inner, np.inf), _BESIDE_ZERO])
    while True:
        x = np.unique(x)
        try:
            values = use.evaluate(rows(x))
        except GLMError:  # a function that refuses some numbers
            return None
        if isinstance(values, Multi):
            return None
        if use.kind:
            values = as_factor(values).recoded(levels)
        own = values.codes if isinstance(values, Factor) else values
        jumps = np.flatnonzero((own[1:] != own[:-1]) & ~(np.isnan(own[1:]) & np.isnan(own[:-1])))
        if len(jumps) > _MOST_JUMPS + 2 * len(levels):
            return None
        low, high = x[jumps], x[jumps + 1]
        if not (apart := np.nextafter(low, np.inf) < high).any():
            return low
        # Floats of one sign are in the order of their bits, so 16 such rounds are the most.
        first, last = low[apart].view(np.int64), high[apart].view(np.int64)
        between = first[:, None] + np.outer(last - first, _FRACTIONS).astype(np.int64)
        x = np.concatenate([low, high, between.ravel().view(np.float64)])
