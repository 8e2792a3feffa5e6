"""exp and log for compiled loops, which calls to the C library keep out of the vector registers.

They are accurate to 2 units in the last place, and are NaN where the result or the argument is not
a normal number.
"""

from functools import partial
from math import factorial, nan, sqrt
from math import log as _log
from typing import Any

import numpy as np

from pyglm.design.compiled import Loop, intrinsic

# For the functions of one row, which must keep the order of their operations.
in_order: Any = partial(Loop, fastmath={"contract"}, forceinline=True)

_LOG_2_HIGH, _LOG_2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10  # n * high is exact
_LOG_2, _HALF_OCTAVE = _log(2), int(np.float64(sqrt(0.5)).view(np.int64))
_SHIFT = 2.0**52  # adding this leaves a whole number in the last bits of a float
_SHIFT_BITS = int(np.float64(_SHIFT).view(np.int64))
_TAYLOR = tuple((1 / factorial(k), 1 / factorial(k + 1)) for k in range(12, 0, -2))
_ATANH = tuple((2 / (2 * k + 1), 2 / (2 * k + 3)) for k in range(9, 0, -2))


@intrinsic
def _bits(typing: Any, x: Any) -> Any:
    """A float's bits as an integer, or the reverse."""
    from numba import float64, int64

    def cast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return int64(x) if x == float64 else float64(int64), cast


@in_order
def _polynomial(x: float, pairs: Any) -> float:
    """Horner's rule for the even and the odd powers at once, which halves the wait for a result."""
    square, even, odd = x * x, pairs[0][0], pairs[0][1]
    for k in range(1, len(pairs)):
        even, odd = even * square + pairs[k][0], odd * square + pairs[k][1]
    return even + x * odd


@in_order
def exp(x: float) -> float:
    """2^n exp(r), with |r| <= log(2) / 2 (Cody and Waite 1980)."""
    shifted = x * (1 / _LOG_2) + (_SHIFT + 1023)
    n = shifted - (_SHIFT + 1023)
    r = x - n * _LOG_2_HIGH - n * _LOG_2_LOW
    value = (1 + (r + r * r * _polynomial(r, _TAYLOR))) * _bits(_bits(shifted) << 52)
    return value if abs(x) < 708 else nan


@in_order
def _log_of_sum(x: float, one: float) -> float:
    """log(x + one) = n log(2) + 2 atanh(f / (2 + f)), where x + one = 2^n (1 + f)."""
    total = x + one
    exponent = np.uint64(_bits(total) - _HALF_OCTAVE + (1023 << 52)) >> np.uint64(52)
    scale = _bits((2046 - np.int64(exponent)) << 52)
    n = _bits(np.int64(exponent) | _SHIFT_BITS) - (_SHIFT + 1023)
    f = x * scale + (one * scale - 1)
    s = f / (2 + f)
    value = n * _LOG_2 + (f - s * (f - s * s * _polynomial(s * s, _ATANH)))
    return value if (total > 1e-307) & (total < 1e307) else nan


@in_order
def log(x: float) -> float:
    return _log_of_sum(x, 0.0)


@in_order
def log1p(x: float) -> float:
    return _log_of_sum(x, 1.0)
