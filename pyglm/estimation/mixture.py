"""Further starts for a mixture, whose likelihood may have several local optima.

A group's zeros can be put down to the mixing or to a low mean, so a start from the fit without
mixing is always tried. Where the data say little about the mixing probability, it can also be
low, high, or rise steeply at one end of a column, and those starts are tried too.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from itertools import islice, product
from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.design.rows import greatest
from pyglm.design.vector import VectorDesign
from pyglm.estimation.linear_predictors import deviations
from pyglm.estimation.solution import Solution
from pyglm.estimation.vector import VectorLikelihood, VectorProblem
from pyglm.optim.newton import IllConditioned, newton, rough_optimum
from pyglm.optim.objective import Information, Point

_SAMPLE_ROWS = 2_000  # and 20 more for each coefficient
_WELL_DETERMINED = 1.0  # the largest standard error of any row's mixing predictor
_MOST_COLUMNS = 4  # along each of which steep starts are tried
_NO_MIXING = -600.0  # in eta
_STEPS = 25
_GAIN = 1e-4  # in deviance, which marks another optimum


def better_starts(problem: VectorProblem, design: VectorDesign, found: Solution) -> list[Array]:
    """Working coefficients, the best first, that beat the default start's optimum on a sample."""
    k, rows = problem.family.mixing, problem.columns.rows
    if k is None or not problem.designs[k].size:
        return []
    size = min(_SAMPLE_ROWS + 20 * problem.size, rows.largest_sample // rows.work)
    sample = problem.on(rows.sample(size)) if 2 * size < rows.n else problem
    count = 1 if _largest_se(design, found, k, size) < _WELL_DETERMINED else None
    likelihood, plain = sample.likelihood(), problem.constant(problem.statistics())
    usual, deviance = likelihood.working.to_working(found.coef), found.deviance
    if sample is not problem or found.directions:
        usual, value = _descended(likelihood, plain)
        deviance = deviance if sample is problem else value
    bar = deviance - _GAIN if found.converged else inf
    optima = [
        _descended(likelihood, own, bar)
        for own in islice(_starts(problem, likelihood, k, plain, usual), count)
    ]
    return [coef for coef, value in sorted(optima, key=lambda pair: pair[1]) if value < bar]


def _largest_se(design: VectorDesign, found: Solution, k: int, size: int) -> float:
    diverged = found.infinite is not None and found.infinite[design.predictor == k].any()
    if diverged or not found.converged or found.covariance is None:
        return inf
    root, rows = design.raw(found.covariance.root)[:, [k]], design.rows

    def variance(block: Block) -> float:
        return float(np.max(sum((part**2).sum(2) for part in deviations(root, block))))

    return (
        float((rows.sample(size) if 2 * size < rows.n else rows).reduce(variance, greatest)) ** 0.5
    )


@dataclass(frozen=True, kw_only=True)
class _Held(VectorLikelihood):
    """A likelihood whose Newton steps leave some coefficients as they are."""

    held: Array

    def at(self, coef: Array, information: Information) -> Point:
        point = super().at(coef, information)
        if point.deviance == inf:
            return point
        gram = point.gram and point.gram.plus_diagonal(1e30 * self.held)
        return point._replace(score=point.score * ~self.held, gram=gram)


def _starts(
    problem: VectorProblem, likelihood: VectorLikelihood, k: int, plain: Array, usual: Array
) -> Iterator[Array]:
    """The mean without mixing; a rare and a common mixing; a steep one at each end of a column."""
    first, working = sum(own.size for own in problem.designs[:k]), problem.designs[k]
    part, sizes = slice(first, first + working.size), working.column_max_abs()
    unit = np.eye(working.size) / sizes

    def start(mean: Array, mixing: Array) -> Array:
        return np.concatenate([mean[:first], mixing, plain[part.stop :]])

    parts = {field.name: getattr(likelihood, field.name) for field in fields(likelihood)}
    unmixed = _Held(**parts, held=np.arange(len(plain)) >= first)
    found = rough_optimum(unmixed, unmixed.at(start(plain, _NO_MIXING * unit[0]), "expected"))
    yield start(found[0] if found else plain, plain[part] - unit[0])
    for intercept in (-4, 1):
        yield start(plain, intercept * unit[0])
    # The columns in which the first optimum is steepest, as those are least determined.
    for j in 1 + np.argsort(-abs(usual[part] * sizes)[1:])[:_MOST_COLUMNS]:
        # A column of one sign has an end at zero, which only the positive intercepts reach.
        for sign, intercept in product((-1, 1), (-11, -9, 1, 3)):
            yield start(usual, 12 * sign * unit[j] + intercept * unit[0])


def _descended(likelihood: VectorLikelihood, coef: Array, bar: float = inf) -> tuple[Array, float]:
    """Where a few Newton steps lead, and the deviance there. They end if far too slow for `bar`."""
    point = likelihood.at(coef, "expected")
    with suppress(IllConditioned):
        for iterate in islice(newton(likelihood, point, 1e-3), _STEPS * (point.deviance < inf)):
            point = iterate.point
            if iterate.decrement < max(_GAIN / 10, (point.deviance - bar) / 50):
                break
    return point.coef, point.deviance
