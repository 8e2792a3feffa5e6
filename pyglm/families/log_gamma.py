"""log Gamma, digamma and trigamma together, less the leading terms that cancel in a likelihood."""

from typing import NamedTuple

from pyglm.arrays import Array, namespace

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B_2, B_4, ...
_SERIES = (
    [b / (2 * j * (2 * j - 1)) for j, b in enumerate(_BERNOULLI, 1)],
    [-b / (2 * j) for j, b in enumerate(_BERNOULLI, 1)],
    _BERNOULLI,
)


class Derivatives(NamedTuple):
    """f(x), x f'(x) and x^2 f''(x)."""

    value: Array
    first: Array
    second: Array


def stirling_error(x: Array) -> Derivatives:
    """Of R(x) = log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, for x > 0.

    From 9 up by Stirling's series, and below that by nine steps of the recurrence.
    """
    small = x < 9
    if small.all():
        return _by_recurrence(x, _series(x + 9))
    found = _series(x + 9.0 * small)
    if small.any():
        rows = namespace(x).nonzero(small)
        shifted = Derivatives(*(part[rows] for part in found))
        for part, values in zip(found, _by_recurrence(x[rows], shifted), strict=True):
            part[rows] = values
    return found


def _series(x: Array) -> Derivatives:
    reciprocal = 1 / x
    square, sums = reciprocal * reciprocal, []
    for coefficients in _SERIES:
        total = coefficients[-1] * square
        for coefficient in coefficients[-2:0:-1]:
            total += coefficient
            total *= square
        total += coefficients[0]
        total *= reciprocal
        sums.append(total)
    return Derivatives(*sums)


def _by_recurrence(x: Array, shifted: Derivatives) -> Derivatives:
    """From the values at z = x + 9. The factors x + j and x + 9 - j are taken in pairs."""
    xp, z, pair = namespace(x), x + 9, (x + 1) * (x + 8)
    product = total = 1 / pair
    squares = total * total
    for step in (6, 10, 12):
        term = 1 / (pair + step)
        product, total, squares = product * term, total + term, squares + term * term
    width, share, fourth = x + z, x / z, (z * z) ** 2
    log_share = xp.log(share)
    return Derivatives(
        shifted.value + xp.log(product * fourth * fourth) - (x + 0.5) * log_share - 9,
        share * (shifted.first - 0.5) - x * (log_share + width * total) - 0.5,
        share * share * (shifted.second + z + 0.5)
        + x * (x * (width * width * squares - 2 * total) - 1)
        + 0.5,
    )


def rising(x: Array, k: Array) -> Derivatives:
    """Of log Gamma(x + k) - log Gamma(x), less the same difference of x log x - x.

    All three keep their relative accuracy as x grows, and they tend to zero.
    """
    total = x + k
    both = stirling_error(namespace(x).concat([x.reshape(-1), total.reshape(-1)]))
    size, share, rest = len(x.reshape(-1)), x / total, k / total
    own = Derivatives(*(part[:size].reshape(x.shape) for part in both))
    shifted = Derivatives(*(part[size:].reshape(total.shape) for part in both))
    return Derivatives(
        shifted.value - own.value - 0.5 * namespace(x).log1p(k / x),
        share * shifted.first - own.first + 0.5 * rest,
        share * share * shifted.second - own.second - 0.5 * rest * (1 + share),
    )


def log_of_ratio(ratio: Array, excess: Array) -> Array:
    """log(ratio), given excess = ratio - 1 with its own digits: accurate near both 0 and 1."""
    xp, excess_is_exact = namespace(ratio), excess > -0.5
    rounded = xp.where(excess_is_exact, 1 + excess, ratio)
    lost = (excess - (rounded - 1)) * excess_is_exact  # so one log does the work of log1p too
    return xp.log(rounded) + lost / rounded.clip(0.5, None)


def log1pmx(x: Array, log: Array) -> Array:
    """log(1 + x) - x, given that logarithm; by Taylor's series where the two cancel."""
    t = x.clip(-1e-3, 1e-3)
    series = t * t * (t * (1 / 3 - t * (1 / 4 - t * (1 / 5 - t / 6))) - 1 / 2)
    return namespace(x).where(t == x, series, log - x)
