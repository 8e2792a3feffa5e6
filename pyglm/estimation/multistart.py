"""A multistart search of a `Subsample` for local optima.

Coefficients, weights and linear predictors have one row for each start.
"""

from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.estimation.boundary import BoundaryPenalty, diverges_at_bounds, eta_bounds
from pyglm.estimation.subsample import Subsample

_ROUNDS = 4  # of starts around the best optimum so far
_STEPS = 10, 25  # under a start's perturbed weights, then under the true ones
_DISTINCT = 1e-6  # relative difference in deviance


def candidate_optima(sample: Subsample, converged: bool) -> list[Array]:
    """Coefficients that may improve on the incumbent, which is a local optimum if `converged`."""
    optima = _local_optima(sample)
    incumbent_deviance, lowest = optima[0][0], min(deviance for deviance, _ in optima)
    if sample.whole:
        now = sample.wt @ sample.family.deviance_at(sample.y, sample.eta)
        better = [
            optimum for optimum in optima if optimum[0] == lowest < now - _DISTINCT * abs(now)
        ][:1]
        return [sample.coef(coef) for _, coef in better]
    # An optimum that is slightly worse on the subsample may be better on all the rows.
    seen, chosen = [incumbent_deviance] if converged else [], list[Array]()
    for deviance, coef in sorted(optima, key=lambda optimum: optimum[0]):
        new = all(abs(deviance - other) > 1e-3 * abs(incumbent_deviance) for other in seen)
        if new and deviance < lowest + 0.1 * abs(lowest):
            seen.append(deviance)
            chosen.append(sample.coef(coef))
    return chosen[:2]


def _local_optima(sample: Subsample) -> list[tuple[float, Array]]:
    """The deviance and coefficients reached from each start, beginning with the incumbent."""
    weak, strong = _with_penalty(sample, 1e-2), _with_penalty(sample, 1e-4)
    random, optima = np.random.default_rng(0), list[tuple[float, Array]]()
    best = np.zeros(sample.X.shape[1])
    for _ in range(_ROUNDS):
        count = min(max(3000 // len(sample.y), 6), 24)
        local = _perturbed_weights(sample, best, count, random)
        fresh, central = _fresh_starts(sample, best, 2 * count, random)
        coef = np.concatenate([np.tile(best, (len(local), 1)), fresh])
        coef, _ = _batched_newton(
            weak, coef, sample.wt * np.concatenate([local, central]), _STEPS[0]
        )
        coef = np.concatenate([best[None], coef])
        coef, deviance = _batched_newton(
            strong, coef, np.tile(sample.wt, (len(coef), 1)), _STEPS[1]
        )
        optima += zip(deviance, coef, strict=True)
        if not deviance.min() < deviance[0] - 10 * _DISTINCT * abs(deviance[0]):
            break
        best = coef[deviance.argmin()]
    return optima


def _with_penalty(sample: Subsample, epsilon: float) -> Subsample:
    if not eta_bounds(sample.family) or diverges_at_bounds(sample.family):
        return sample
    return sample._replace(family=BoundaryPenalty(sample.family, sample.typical_eta, epsilon))


def _saturated(sample: Subsample, eta: Array) -> tuple[Array, Array]:
    """Each row's saturated eta and its working weight there, which is zero if there is none."""
    saturated = sample.family.linkfun(sample.family.start(sample.y, sample.wt))
    weight = sample.wt * sample.family.working(sample.y, saturated, "expected").weight
    usable = np.isfinite(saturated + weight)
    return np.where(usable, saturated, eta), np.where(usable, weight, 0.0)


def _perturbed_weights(
    sample: Subsample, best: Array, count: int, random: np.random.Generator
) -> Array:
    """Perturbed weights: without high-leverage rows, stressing one ill-fitting row, or random."""
    eta, n = sample.eta + sample.X @ best, len(sample.y)
    deviance, _, weight = (sample.wt * x for x in sample.family.working(sample.y, eta, "expected"))
    saturated, saturated_weight = _saturated(sample, eta)
    variance = _variance(sample, weight)
    each = min(count // 3, n)

    def top(*scores: Array) -> Array:
        return np.concatenate([np.argsort(-score)[:each] for score in scores])

    outliers = sample.X[top(_variance(sample, sample.wt), variance * weight)]
    influence = _solve(sample, sample.wt[None], outliers)
    # Rows that are outlying in the same direction are dropped together.
    alike = influence @ sample.X.T > 0.6 * (influence * outliers).sum(1, keepdims=True)
    ill_fitting = top(
        deviance, variance * deviance / (saturated - eta) ** 2, variance * saturated_weight
    )
    stressed = np.where(ill_fitting[:, None] == np.arange(n), 1e4, 1.0)
    randomised = np.exp(3 * random.standard_normal((count // 2, n)))
    return np.concatenate([np.where(alike, 1e-12, 1.0), stressed, randomised])


def _fresh_starts(
    sample: Subsample, best: Array, count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """A constant mean, and regressions under random weights that favour ever fewer rows.

    Every second start drops the outlying rows, as do the weights that are returned with it.
    """
    eta, (n, p) = sample.eta + sample.X @ best, sample.X.shape
    central = np.ones((count, n))
    for _ in range(3):  # the most extreme outliers mask the others
        for first, share in ((0, 0.3), (2, 0.0)):  # the most extreme outliers, or all of them
            kept = sample.wt * central[first]
            distance = _variance(sample, kept) * kept.sum() * central[first]
            central[first::4, distance > max(p + 2.5 * p**0.5, share * distance.max())] = 1e-14
    saturated, saturated_weight = _saturated(sample, eta)
    noise = np.exp(np.linspace(0, 6, count)[:, None] * random.standard_normal((count, n)))
    powers = np.resize([1, 1, 1e-9, 1e-9, 0.5, 0.5], count)[:, None]
    weights = central * noise * saturated_weight**powers
    targets = np.tile(saturated - eta, (count, 1))
    weights[1], targets[1] = sample.wt, sample.typical_eta - eta
    moves = _solve(sample, weights, (weights * targets) @ sample.X)
    return best + _fraction_to_boundary(sample, eta, moves), central


def _batched_newton(
    sample: Subsample, coef: Array, weights: Array, steps: int
) -> tuple[Array, Array]:
    """The coefficients and deviances after at most `steps` Newton steps from each start.

    This does not use `optim.newton`, which runs one fit at a time. Here there are dozens of fits of
    at most 500 rows each, whose cost would be Python's overhead, so they advance together in the
    same arrays. A step that does not lower the deviance is divided by four.
    """
    coef, step, deviance = coef.copy(), np.zeros(coef.shape), np.full(len(coef), inf)
    running, y = np.arange(len(coef)), np.tile(sample.y, len(coef))
    for _ in range(steps):
        trial, wt = coef[running] + step[running], weights[running]
        eta = sample.eta + trial @ sample.X.T
        rows = sample.family.working(y[: eta.size], eta.ravel(), "observed")
        terms, score, weight = (wt * part.reshape(eta.shape) for part in rows)
        total, score = terms.sum(1), score @ sample.X
        newton = _solve(sample, np.maximum(weight, -0.1 * weight), score)
        decrement = (newton * score).sum(1)
        better = (total < deviance[running]) & np.isfinite(decrement)
        coef[running[better]], deviance[running[better]] = trial[better], total[better]
        step[running] = np.where(
            better[:, None], _fraction_to_boundary(sample, eta, newton), step[running] / 4
        )
        running = running[
            np.where(better, decrement > _DISTINCT * abs(total), deviance[running] < inf)
        ]
        if not len(running):
            break
    return coef, deviance


def _solve(sample: Subsample, weights: Array, v: Array) -> Array:
    """(X'WX)^-1 v for each row of weights, with a tiny ridge against singularity."""
    gram = (sample.X.T * weights[:, None]) @ sample.X
    diagonal = np.einsum("kii->ki", gram)
    diagonal += 1e-14 * diagonal.sum(1, keepdims=True) + 1e-300
    return np.linalg.solve(gram, v[..., None])[..., 0]


def _variance(sample: Subsample, weight: Array) -> Array:
    """x'(X'WX)^-1 x for each row."""
    p = sample.X.shape[1]
    return ((sample.X @ _solve(sample, weight[None], np.eye(p))) * sample.X).sum(1)


def _fraction_to_boundary(sample: Subsample, eta: Array, steps: Array) -> Array:
    """The steps, cut to 95% of the way to any bound at which the deviance is infinite."""
    for bound in eta_bounds(sample.family) if sample.family.open_range else ():
        nearest = ((steps @ sample.X.T) / (bound - eta)).max(1, keepdims=True)
        steps = steps / np.maximum(nearest / 0.95, 1.0)
    return steps
