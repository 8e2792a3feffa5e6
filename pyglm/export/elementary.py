"""R's numerical functions from the graph's few operations, with a value for every argument.

Databases raise an error where NumPy gives NaN, infinity or zero, and few have special functions.
"""

from collections.abc import Callable
from functools import cache
from math import inf, nan, pi, prod

import numpy as np

from pyglm.arrays import Array
from pyglm.export.bases import interpolant
from pyglm.export.graph import Node, Number, apply, as_node, case, finite, known

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


def exp(x: Node) -> Node:
    return case((x < -700, 0.0), (x > 709.78, inf), default=apply("exp", x))


def log(x: Node) -> Node:
    return case((x > 0, apply("log", x)), (x.equals(0), -inf))


def sqrt(x: Node) -> Node:
    return case((x >= 0, apply("sqrt", x)))


def floor(x: Node) -> Node:
    return apply("floor", x)


def sign(x: Node) -> Node:
    return case((x > 0, 1.0), (x < 0, -1.0), default=x)


def trunc(x: Node) -> Node:
    return case((x < 0, -floor(-x)), default=floor(x))


def minimum(a: Node, b: Node) -> Node:
    return case((a <= b, a), (a > b, b))


def maximum(a: Node, b: Node) -> Node:
    return case((a >= b, a), (a < b, b))


def clip(x: Node, low: Number, high: Number) -> Node:
    return minimum(maximum(x, as_node(low)), as_node(high))


def divide(a: Node, b: Node) -> Node:
    return case((b.equals(0), a * inf), default=a / b)


def power(a: Node, b: Node) -> Node:
    def plain() -> Node:  # a node for each branch, so that none is computed ahead of its test
        return apply("pow", a, b)

    if b.op == "constant" and b.value > 0 and b.value.is_integer():
        return plain()
    ones = (a.equals(1), 1.0), (b.equals(0), 1.0)  # even if the other is missing
    at_zero = case((b > 0, 0.0), (b < 0, inf))
    return case(*ones, (a > 0, plain()), (a.equals(0), at_zero), (b.equals(floor(b)), plain()))


def rounded(x: Node, digits: int = 0) -> Node:
    """To the even neighbour at a tie, as in R and NumPy."""
    if digits:
        unit = 10.0 ** abs(int(digits))
        return rounded(x * unit) / unit if digits > 0 else rounded(x / unit) * unit
    up = floor(x + 0.5)
    return case(((up - x).equals(0.5), 2 * floor(up / 2)), (up - x > 0.5, up - 1), default=up)


def divmod_(a: Node, b: Node) -> tuple[Node, Node]:
    """%/% and %%. The product q b is exact (Dekker 1971), so that 1 %/% 0.1 is 9 as in NumPy."""
    q = floor(divide(a, b))
    if b.op == "constant" and b.value.is_integer():
        return q, a - q * b
    (q_high, q_low), (b_high, b_low), product = _halves(q), _halves(b), q * b
    error = q_high * b_high - product + q_high * b_low + q_low * b_high + q_low * b_low
    rest = known(a - product - error)
    over = case((rest * sign(b) < 0, 1.0), default=0.0)
    return q - over, rest + over * b


def _halves(x: Node) -> tuple[Node, Node]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def log_base(x: Node, base: float) -> Node:
    """Exact at the powers of the base, where floor(log10(x)) would show a rounding error."""
    plain = log(x) / np.log(base)
    whole = clip(floor(plain + 0.5), -300, 300)
    return case((apply("pow", base, whole).equals(x), whole), default=plain)


def log1p(x: Node) -> Node:
    """Goldberg (1991), theorem 4."""
    u = 1 + x
    return case((u.equals(1), x), (x > 1, log(u)), default=log(u) * divide(x, u - 1))


def expm1(x: Node) -> Node:
    """Higham (2002), section 1.14.1."""
    u = exp(x)
    return case((u.equals(1), x), (abs(x) > 1, u - 1), default=(u - 1) * divide(x, log(u)))


def sin(x: Node) -> Node:
    return apply("sin", finite(x))


def cos(x: Node) -> Node:
    return apply("cos", finite(x))


def atan(x: Node) -> Node:
    return apply("atan", x)


def asin(x: Node) -> Node:
    return 2 * atan(x / (1 + sqrt((1 - x) * (1 + x))))


def asinh(x: Node) -> Node:
    return sign(x) * log1p(abs(x) + x * x / (1 + sqrt(1 + x * x)))


def tanh(x: Node) -> Node:
    less = expm1(-2 * abs(x))
    return -sign(x) * less / (less + 2)


def plogis(x: Node) -> Node:
    return 1 / (1 + exp(-x))


def pnorm(x: Node) -> Node:
    """The smaller tail is exp(-x^2 / 2) t P(2t - 1), for t = 4 / (4 + |x|) and a polynomial P."""
    t = 4 / (4 + abs(x))
    tail = case((abs(x) > 37, 0.0), default=apply("exp", -0.5 * _square(x, 37)))
    tail = tail * t * _horner(_normal_tail(), 2 * t - 1)
    return case((x > 0, 1 - tail), default=tail)


def _square(x: Node, most: float) -> Node:
    return apply("pow", minimum(abs(x), as_node(most)), 2.0)


@cache
def _normal_tail() -> Array:
    """P's coefficients, by interpolation at Chebyshev points. The relative error is below 1e-12."""
    from scipy.special import erfcx

    chebyshev = np.polynomial.chebyshev
    scaled = lambda u: erfcx((8 / (u + 1) - 4) / 2**0.5) / (u + 1)  # noqa: E731
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, 21))


def _horner(coefficients: Array, x: Node) -> Node:
    value = as_node(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = value * x + coefficient
    return value


def qnorm(p: Node) -> Node:
    """Piecewise polynomials in s = sqrt(-2 log(smaller tail)), with an error below 1e-12."""
    from scipy.special import ndtri_exp

    s = sqrt(-2 * log(minimum(p, 1 - p)))
    breaks = np.geomspace(np.log(4) ** 0.5, 38.6, 11)
    size = interpolant(lambda s: -ndtri_exp(-s * s / 2)[:, None], finite(s), breaks, 11).columns()
    return sign(p - 0.5) * case((s.equals(inf), inf), default=size[0])


def lgamma(x: Node) -> Node:
    """Stirling's series at ten more than the argument, and Euler's reflection below zero."""
    z = case((x > 0, x), default=1 - x)
    far = z + 10
    series = (far - 0.5) * log(far) - far + _horner(_STIRLING, 1 / (far * far)) / far
    shift = log(prod(((z + k) / far for k in range(10)), start=as_node(1.0))) + 10 * log(far)
    right = series + np.log(2 * pi) / 2 - shift
    return case((x > 0, right), default=np.log(pi) - log(abs(sin(pi * (x - rounded(x))))) - right)


def _positive(scale: Number) -> Node:
    return case((as_node(scale) > 0, scale), default=nan)


FUNCTIONS: dict[str, Callable[..., Node]] = {
    **{f.__name__: f for f in (exp, sqrt, floor, sign, trunc, log1p, expm1, lgamma)},
    **{f.__name__: f for f in (sin, cos, asin, atan, tanh, asinh)},
    "abs": abs,
    "log": lambda x, base=None: log(x) if base is None else divide(log(x), log(base)),
    "log2": lambda x: log_base(x, 2.0),
    "log10": lambda x: log_base(x, 10.0),
    "ceiling": lambda x: -floor(-x),
    "round": lambda x, digits=None: rounded(x, digits.value if digits else 0),
    "tan": lambda x: divide(sin(x), cos(x)),
    "acos": lambda x: 2 * atan(sqrt(divide(1 - x, 1 + x))),
    "sinh": lambda x: (expm1(x) - expm1(-x)) / 2,
    "cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "acosh": lambda x: log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)),
    "atanh": lambda x: (log1p(x) - log1p(-x)) / 2,
    "pnorm": lambda q, mean=0, sd=1: pnorm((q - mean) / _positive(sd)),
    "qnorm": lambda p, mean=0, sd=1: mean + _positive(sd) * qnorm(p),
    "plogis": lambda q, location=0, scale=1: plogis((q - location) / _positive(scale)),
    "qlogis": lambda p, location=0, scale=1: location + _positive(scale) * log(divide(p, 1 - p)),
    "np.clip": clip,
    "np.minimum": minimum,
    "np.maximum": maximum,
    "np.fmin": lambda a, b: case((a.missing(), b), (b < a, b), default=a),
    "np.fmax": lambda a, b: case((a.missing(), b), (b > a, b), default=a),
    "np.square": lambda x: x * x,
    "np.cbrt": lambda x: sign(x) * power(abs(x), as_node(1 / 3)),
    "np.reciprocal": lambda x: divide(as_node(1.0), x),
    "np.exp2": lambda x: power(as_node(2.0), clip(x, -1000, 1023)),
    "np.hypot": lambda a, b: sqrt(a * a + b * b),
    "np.logaddexp": lambda a, b: maximum(a, b) + log1p(exp(-abs(a - b))),
    "np.deg2rad": lambda x: x * (pi / 180),
    "np.rad2deg": lambda x: x * (180 / pi),
    "np.negative": lambda x: -x,
    "np.add": lambda a, b: a + b,
    "np.subtract": lambda a, b: a - b,
    "np.multiply": lambda a, b: a * b,
    "np.divide": divide,
    "np.power": power,
    "np.floor_divide": lambda a, b: divmod_(a, b)[0],
    "np.mod": lambda a, b: divmod_(a, b)[1],
}
# NumPy's other names for them. One that it shares with R, such as np.log, needs no entry.
SYNONYMS = {f"np.arc{f}": f"a{f}" for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh")} | {
    "np.absolute": "abs",
    "np.fabs": "abs",
    "np.ceil": "ceiling",
    "np.rint": "round",
    "np.where": "ifelse",
    "np.isnan": "is.na",
    "np.pow": "np.power",
    "np.float_power": "np.power",
    "np.true_divide": "np.divide",
    "np.remainder": "np.mod",
    "np.radians": "np.deg2rad",
    "np.degrees": "np.rad2deg",
}
