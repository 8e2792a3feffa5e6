"""A search of a `Subsample` for peaks: dozens of rough climbs, side by side in the same arrays.

Coefficients, weights and linear predictors have one row for each climb.
"""

from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.estimation.boundary import Softened, repels, walls
from pyglm.estimation.subsample import Subsample

_ROUNDS = 4  # of starts about the best peak so far
_STEPS = 10, 25  # under a start's own weights, and then under the true ones
_DISTINCT = 1e-6  # of the deviance


def other_peaks(small: Subsample, at_peak: bool) -> list[Array]:
    """Coefficients that may lead higher than those at home, which are `at_peak` or short of one."""
    peaks = _peaks(small)
    home, lowest = peaks[0][0], min(deviance for deviance, _ in peaks)
    if small.whole:
        now = small.wt @ small.family.deviance_at(small.y, small.eta)
        better = [peak for peak in peaks if peak[0] == lowest < now - _DISTINCT * abs(now)][:1]
        return [small.coef(coef) for _, coef in better]
    # What was cut from the miniature may favour a peak that is a little lower here.
    seen, chosen = [home] if at_peak else [], list[Array]()
    for deviance, coef in sorted(peaks, key=lambda peak: peak[0]):
        new = all(abs(deviance - other) > 1e-3 * abs(home) for other in seen)
        if new and deviance < lowest + 0.1 * abs(lowest):
            seen.append(deviance)
            chosen.append(small.coef(coef))
    return chosen[:2]


def _peaks(small: Subsample) -> list[tuple[float, Array]]:
    """The deviance and coefficients that each start leads to, the first of them from home."""
    soft, firm = _softened(small, 1e-2), _softened(small, 1e-4)
    random, peaks = np.random.default_rng(0), list[tuple[float, Array]]()
    best = np.zeros(small.X.shape[1])
    for _ in range(_ROUNDS):
        count = min(max(3000 // len(small.y), 6), 24)
        local = _local_weights(small, best, count, random)
        fresh, central = _fresh_starts(small, best, 2 * count, random)
        coef = np.concatenate([np.tile(best, (len(local), 1)), fresh])
        coef, _ = _climbed(soft, coef, small.wt * np.concatenate([local, central]), _STEPS[0])
        coef = np.concatenate([best[None], coef])
        coef, deviance = _climbed(firm, coef, np.tile(small.wt, (len(coef), 1)), _STEPS[1])
        peaks += zip(deviance, coef, strict=True)
        if not deviance.min() < deviance[0] - 10 * _DISTINCT * abs(deviance[0]):
            break
        best = coef[deviance.argmin()]
    return peaks


def _softened(small: Subsample, softness: float) -> Subsample:
    if not walls(small.family) or repels(small.family):
        return small
    return small._replace(family=Softened(small.family, small.typical_eta, softness))


def _own_fit(small: Subsample, eta: Array) -> tuple[Array, Array]:
    """The eta at which each row would fit, and its weight there: none if there is no such eta."""
    own = small.family.linkfun(small.family.start(small.y, small.wt))
    weight = small.wt * small.family.working(small.y, own, "expected").weight
    usable = np.isfinite(own + weight)
    return np.where(usable, own, eta), np.where(usable, weight, 0.0)


def _local_weights(small: Subsample, best: Array, count: int, random: np.random.Generator) -> Array:
    """Weights that give up rows with a grip on `best`, insist on one misfit, or shake all."""
    eta, n = small.eta + small.X @ best, len(small.y)
    deviance, _, weight = (small.wt * x for x in small.family.working(small.y, eta, "expected"))
    own, own_weight = _own_fit(small, eta)
    variance = _variance(small, weight)
    each = min(count // 3, n)

    def top(*scores: Array) -> Array:
        return np.concatenate([np.argsort(-score)[:each] for score in scores])

    far = small.X[top(_variance(small, small.wt), variance * weight)]
    pulls = _solve(small, small.wt[None], far)
    alike = pulls @ small.X.T > 0.6 * (pulls * far).sum(1, keepdims=True)  # far in the same way
    misfits = top(deviance, variance * deviance / (own - eta) ** 2, variance * own_weight)
    insisting = np.where(misfits[:, None] == np.arange(n), 1e4, 1.0)
    shaken = np.exp(3 * random.standard_normal((count // 2, n)))
    return np.concatenate([np.where(alike, 1e-12, 1.0), insisting, shaken])


def _fresh_starts(
    small: Subsample, best: Array, count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """A constant mean, and regressions in which chance gives fewer and fewer rows a say.

    Every other one leaves out the rows that lie far out, as do the weights that go with it.
    """
    eta, (n, p) = small.eta + small.X @ best, small.X.shape
    central = np.ones((count, n))
    for _ in range(3):  # the furthest rows mask those that are only far
        for first, share in ((0, 0.3), (2, 0.0)):  # the furthest few, or all that are far
            kept = small.wt * central[first]
            distance = _variance(small, kept) * kept.sum() * central[first]
            central[first::4, distance > max(p + 2.5 * p**0.5, share * distance.max())] = 1e-14
    own, own_weight = _own_fit(small, eta)
    chance = np.exp(np.linspace(0, 6, count)[:, None] * random.standard_normal((count, n)))
    powers = np.resize([1, 1, 1e-9, 1e-9, 0.5, 0.5], count)[:, None]
    weights, targets = central * chance * own_weight**powers, np.tile(own - eta, (count, 1))
    weights[1], targets[1] = small.wt, small.typical_eta - eta
    moves = _solve(small, weights, (weights * targets) @ small.X)
    return best + _short_of_walls(small, eta, moves), central


def _climbed(small: Subsample, coef: Array, weights: Array, steps: int) -> tuple[Array, Array]:
    """Where so many of Newton's steps lead, and the deviances there. A step that fails is cut."""
    coef, step, deviance = coef.copy(), np.zeros(coef.shape), np.full(len(coef), inf)
    live, y = np.arange(len(coef)), np.tile(small.y, len(coef))
    for _ in range(steps):
        trial, wt = coef[live] + step[live], weights[live]
        eta = small.eta + trial @ small.X.T
        rows = small.family.working(y[: eta.size], eta.ravel(), "observed")
        terms, score, weight = (wt * part.reshape(eta.shape) for part in rows)
        total, score = terms.sum(1), score @ small.X
        newton = _solve(small, np.maximum(weight, -0.1 * weight), score)
        promise = (newton * score).sum(1)
        better = (total < deviance[live]) & np.isfinite(promise)
        coef[live[better]], deviance[live[better]] = trial[better], total[better]
        step[live] = np.where(better[:, None], _short_of_walls(small, eta, newton), step[live] / 4)
        live = live[np.where(better, promise > _DISTINCT * abs(total), deviance[live] < inf)]
        if not len(live):
            break
    return coef, deviance


def _solve(small: Subsample, weights: Array, v: Array) -> Array:
    """(X'WX)^-1 v, damped just enough never to be singular."""
    gram = (small.X.T * weights[:, None]) @ small.X
    diagonal = np.einsum("kii->ki", gram)
    diagonal += 1e-14 * diagonal.sum(1, keepdims=True) + 1e-300
    return np.linalg.solve(gram, v[..., None])[..., 0]


def _variance(small: Subsample, weight: Array) -> Array:
    """x'(X'WX)^-1 x for each row."""
    p = small.X.shape[1]
    return ((small.X @ _solve(small, weight[None], np.eye(p))) * small.X).sum(1)


def _short_of_walls(small: Subsample, eta: Array, steps: Array) -> Array:
    """The steps, cut so that no row reaches a wall that repels it."""
    for wall in walls(small.family) if small.family.open_range else ():
        nearest = ((steps @ small.X.T) / (wall - eta)).max(1, keepdims=True)
        steps = steps / np.maximum(nearest / 0.95, 1.0)
    return steps
