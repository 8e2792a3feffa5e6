"""The softmax of a block in one sweep."""

from functools import partial
from math import factorial, log
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.design.compiled import Loop, compiled, intrinsic

_TAYLOR = tuple(1 / factorial(k) for k in range(13, -1, -1))
_LOG_2 = log(2)


@intrinsic
def _power_of_two(context: Any, n: Any) -> Any:
    import numba

    def shift(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, bits = arguments[0].type, context.get_value_type(numba.int64)
        exponent = builder.bitcast(builder.fadd(arguments[0], floats(2.0**52 + 1023)), bits)
        return builder.bitcast(builder.shl(exponent, bits(52)), floats)

    return numba.float64(numba.float64), shift


@partial(Loop, fastmath={"contract"})
def _exp(x: float) -> float:
    """For x <= 0. A call to the C library's would keep the loop out of the vector registers."""
    n = np.rint(x * (1 / _LOG_2))
    rest, series = x - n * _LOG_2, 0.0
    for term in _TAYLOR:
        series = series * rest + term
    return 0.0 if x < -708 else series * _power_of_two(n)


@compiled
def softmax_residuals(
    eta: Array, y: Array, wt: Array, p: Array, totals: Array, scratch: Array
) -> float:
    """Turn `eta`, the log odds of the classes after the first, into wt (y - p).

    -log L is the result plus wt'log(totals). `p` gets the probabilities if it has room for them,
    and may else be as narrow as `scratch`, which has four rows.
    """
    size, loss = scratch.shape[1], 0.0
    largest, own, others, share = scratch[0], scratch[1], scratch[2], scratch[3]
    for first in range(0, len(y), size):
        labels, w, total = y[first : first + size], wt[first:], totals[first:]
        m, place = len(labels), first if p.shape[1] >= len(y) else 0
        for i in range(m):
            largest[i] = own[i] = 0.0
        for k in range(len(eta)):
            row = eta[k, first:]
            for i in range(m):
                value, previous = row[i], own[i]
                largest[i], own[i] = (
                    value if value > largest[i] else largest[i],
                    value if labels[i] == k + 1 else previous,
                )
        for i in range(m):
            loss += w[i] * (largest[i] - own[i])
            total[i] = others[i] = 0.0
        for k in range(len(p)):
            row, odds, used = eta[k - (k > 0), first:], p[k, place:], 1.0 if k else 0.0
            for i in range(m):
                odds[i] = value = _exp(used * row[i] - largest[i])
                total[i] += value
                others[i] += 0.0 if labels[i] == k else value  # 1 - p would lose its digits
        for i in range(m):
            share[i] = 1 / total[i]
        for k in range(len(p)):
            row, odds = eta[k - (k > 0), first:], p[k, place:]
            for i in range(m):
                value, rest = odds[i], others[i]
                row[i] = w[i] * share[i] * (rest if labels[i] == k else -value)
                odds[i] = share[i] * value
    return loss
