"""Proximal Newton steps for a deviance with an elastic-net penalty, or bounds, or both.

Each step minimises the penalty plus the deviance's second-order Taylor expansion (Lee, Sun and
Saunders 2014).
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.control import Control
from pyglm.design import costs
from pyglm.design.block import Block
from pyglm.design.working import WorkingDesign
from pyglm.estimation.iteration import Iteration
from pyglm.estimation.likelihood import Likelihood, Point
from pyglm.estimation.outer import optimise
from pyglm.estimation.solution import Solution, solution_at
from pyglm.families.family import Family, Information, Working
from pyglm.optim.active_set import ActiveFactor, Bounds, GramQuadratic, Quadratic, minimise
from pyglm.optim.cholesky import cholesky
from pyglm.penalised.passes import many_sums


class Strengths(NamedTuple):
    """The penalty sum(l1 |b| + l2 b^2 / 2) on half the deviance, column by column."""

    l1: Array
    l2: Array

    def times(self, lam: float | Array) -> "Strengths":
        return Strengths(np.multiply.outer(lam, self.l1), np.multiply.outer(lam, self.l2))

    def take(self, columns: Array) -> "Strengths":
        return Strengths(self.l1[columns], self.l2[columns])

    def cost(self, coef: Array) -> float:
        """What the penalty adds to the deviance."""
        return float(2 * (self.l1 @ abs(coef)) + self.l2 @ (coef * coef))


class Expansion(NamedTuple):
    """The unpenalised deviance near `coef`, to second order."""

    coef: Array
    deviance: float
    score: Array
    quadratic: Any  # X'WX: a `GramQuadratic`, except for large working sets


class ProximalStep(NamedTuple):
    """The step to the penalised minimum of an expansion. It stands in for a factored X'WX."""

    expansion: Expansion
    step: Array
    well_conditioned: bool = True

    def solve(self, score: Array) -> Array:
        return self.step


@dataclass(frozen=True, kw_only=True)
class Proximal(Likelihood):
    """The deviance plus a penalty, as an objective for `newton`.

    The score of its points is X'WX times the step: the likelihood's score less the penalty's
    subgradient where the step ends. So `newton` computes the Newton decrement as usual. A point
    that is asked for outside the `bounds` is given at the nearest within them.
    """

    strengths: Strengths
    bounds: Bounds | None = None
    reuse: bool = True  # whether an old X'WX may serve once the steps are short
    last_gram: dict[Family, Quadratic] = field(default_factory=dict)  # valid only for that family
    active_factor: ActiveFactor | None = field(default_factory=ActiveFactor)

    @staticmethod
    def around(plain: Likelihood, strengths: Strengths, bounds: Bounds | None) -> "Proximal":
        rows = plain.working.rows
        factor = None if costs.passes_dominate(rows.n, rows.work) else ActiveFactor()
        fields = plain.working, plain.family, plain.totals, plain.unit, plain.typical_eta
        return Proximal(*fields, strengths=strengths, bounds=bounds, active_factor=factor)

    @property
    def canonical(self) -> bool:
        return True  # so that `newton` leaves the choice of information to us

    @property
    def reuse_threshold(self) -> float:
        return 0.003

    def clip(self, coef: Array) -> Array:
        return self.bounds.clip(coef) if self.bounds else coef

    def at(self, coef: Array, information: Information) -> Point:
        coef = self.clip(coef)
        reusable = self.linear or (self.reuse and information != "observed")
        point, quadratic = self.expand(coef, self.last_gram.get(self.family) if reusable else None)
        if point.deviance == inf:
            return point
        self.last_gram.clear()
        self.last_gram[self.family] = quadratic
        return self.point(Expansion(coef, point.deviance, point.score, quadratic))

    def expand(self, coef: Array, quadratic: Quadratic | None) -> tuple[Point, Any]:
        """The unpenalised deviance and score at `coef`, and X'WX there unless one is given."""
        if quadratic is not None:
            return super().at(coef, None), quadratic
        plain = Likelihood(self.working, self.family, self.totals, self.unit, self.typical_eta)
        point = plain.at(coef, "observed")
        if point.deviance == inf:
            return point, None
        if not self._convex(point):
            point = plain.under(FlooredWeights(self.family)).at(coef, "observed")
        return point, GramQuadratic(point.gram)

    def sums(self, coefs: Array) -> tuple[Array, Array]:
        """The unpenalised deviance and score for each row of coefficients, from one pass."""
        raws = np.ascontiguousarray((self.working.coding @ coefs.T).T)
        deviances, scores = self.working.rows.reduce(self._block_sums(raws))
        return deviances, np.ascontiguousarray(self.working.from_raw(scores.T).T)

    def _block_sums(self, raws: Array) -> Callable[[Block], tuple[Array, Array]]:
        return partial(many_sums, self.family, raws, self.typical_eta)

    def _convex(self, point: Point) -> bool:
        if always_convex(self.family):
            return True
        squares = point.gram.squares()
        return cholesky(point.gram.plus_diagonal(1e-9 * abs(squares))) is not None

    def times(self, lam: float) -> "Proximal":
        return replace(self, strengths=self.strengths.times(lam))

    def point(self, expansion: Expansion) -> Point:
        """The penalised point at an expansion's centre, with its proximal step."""
        start, deviance, score, quadratic = expansion
        coef, gradient = start.copy(), score.copy()
        minimise(quadratic, coef, gradient, *self.strengths, self.active_factor, self.bounds)
        step = ProximalStep(expansion, coef - start)
        deviance += self.strengths.cost(start)
        return Point(start, deviance, score - gradient, step, "expected")

    def factor(self, point: Point) -> Any:
        return point.gram


def working_places(working: WorkingDesign, columns: Array) -> tuple[Array, Array]:
    """The position and scale of columns that it has only moved or scaled. Dropped, they have 0."""
    scales = working.to_model(np.ones(working.size))[columns]
    places = working.to_model(1.0 * np.arange(working.size))[columns] / np.where(scales, scales, 1)
    return np.rint(places).astype(np.intp), scales


def working_bounds(working: WorkingDesign, bounds: Bounds | None) -> Bounds | None:
    if bounds is None:
        return None
    moved, (places, scales) = Bounds.infinite(working.size), working_places(working, bounds.finite)
    kept = scales != 0
    for own, given in zip(moved, bounds.take(bounds.finite), strict=True):
        own[places[kept]] = given[kept] / scales[kept]
    return moved


def always_convex(family: Family) -> bool:
    """Whether the observed information is sure to be positive."""
    return family.canonical or (family.concave and family.unrestricted)


class FlooredWeights(Family):
    """A family whose observed weights are at least 1% of the expected, so that steps are convex.

    Near a perfect fit this converges ten times as fast as the expected information does.
    """

    def __init__(self, family: Family) -> None:
        super().__init__(family.link)
        self.family = family

    def admits(self, eta: Array) -> bool:
        return self.family.admits(eta)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        rows, expected = (self.family.working(y, eta, kind) for kind in ("observed", "expected"))
        return rows._replace(weight=namespace(eta).maximum(rows.weight, 0.01 * expected.weight))


class PenalisedIteration(Iteration):
    """Minimises a `Proximal`, whose optimum is finite despite aliasing or separation."""

    def __init__(self, proximal: Proximal, point: Point, control: Control) -> None:
        super().__init__(proximal, point, control, ranked=True)

    def _separate(self, guess: Array) -> bool:
        return False


def optimum(
    iteration: Iteration, strengths: Strengths, asked: Family, tolerance: float | None = None
) -> Solution:
    """Iterate to the optimum, also estimating theta if the family `asked` for leaves it open."""
    parameter_se, coef = optimise(iteration, asked, tolerance), iteration.coef
    return solution_at(
        iteration.likelihood,
        coef,
        iteration.deviance - strengths.cost(coef),
        iteration.converged,
        iteration.history,
        boundary=iteration.boundary,
        parameter_se=parameter_se,
    )
