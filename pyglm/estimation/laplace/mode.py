"""The inner problem: the mode of the effects, and of the coefficients that are integrated out.

The effects are b = F u, with u standard normal at unit dispersion (Bates et al. 2015), so F may be
singular. Newton's method minimises deviance + u'u + c'Sc over the vector (c, u).
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs
from pyglm.design.working import Gram
from pyglm.estimation.laplace.elimination import CrossedFactor, LevelFactor
from pyglm.estimation.laplace.likelihood import DevianceSums, JointLikelihood
from pyglm.estimation.laplace.pattern import GroupGram
from pyglm.optim.cholesky import cholesky
from pyglm.optim.newton import IllConditioned, newton
from pyglm.optim.objective import Information, Point

_MOST_STEPS = 60
_DAMPED_TOLERANCE = 1e-6  # a damped step can be short far from the mode
_DAMPINGS = (0.0, 1e-3, 0.1, 1.0, 10.0, 1e3, 1e6)


class Prior(NamedTuple):
    """What the outer loop sets."""

    factors: Sequence[Array]  # F for each grouped term: its covariance is the dispersion times F F'
    sp: Array
    dispersion: float


class Hessian:
    """H, half the second derivative of the penalised deviance, with u eliminated first.

    It raises `LinAlgError` unless H, with the `damping` added, is positive definite.
    """

    well_conditioned = True

    def __init__(self, problem: "ModeProblem", sums: DevianceSums, damping: float = 0.0) -> None:
        joint, factors, m = problem.joint, problem.prior.factors, problem.integrated
        self.integrated, self.modified, self.logdet = m, damping > 0, 0.0
        self.groups, self.root = None, np.empty((0, 0))
        self.slopes = np.empty((joint.columns.size, m))  # of each column of X on those of ZF
        if sums.group_gram is not None:
            scaled = joint.pattern.transformed(sums.group_gram, factors)
            for own in scaled.own:
                diagonal = own.reshape(-1, own.shape[2])[:: len(own) + 1]
                diagonal += 1 + damping * (1 + abs(diagonal)) if damping else 1.0
            self.groups = joint.factor(scaled)
            self.logdet = self.groups.logdet
        if m:
            self.information = sums.gram[:m, :m]  # with u integrated out
            if self.groups is not None:
                cross = joint.columns.times(factors, sums.cross[:, :m], transposed=True)
                self.slopes = self.groups.solve(cross)
                self.information = self.information - cross.T @ self.slopes
            extra = problem.penalty + damping * abs(sums.gram.diagonal()[:m])
            factor = cholesky(Gram(self.information + np.diag(extra), self.root, self.root.ravel()))
            if factor is None:
                raise np.linalg.LinAlgError
            self.root, self.logdet = factor.root, self.logdet + factor.logdet()

    def solve(self, v: Array) -> Array:
        m = self.integrated
        if not m:
            return v if self.groups is None else self.groups.solve(v)
        if self.groups is None:
            return self.root @ (self.root.T @ v)
        first = self.root @ (self.root.T @ (v[:m] - self.slopes.T @ v[m:]))
        return np.concatenate([first, self.groups.solve(v[m:]) - self.slopes @ first])

    @cached_property
    def group_inverse(self) -> GroupGram:
        """The covariance of u given the coefficients, on the pattern."""
        return GroupGram([], []) if self.groups is None else self.groups.inverse()

    def level_inverses(self) -> list[Array]:
        """Roughly `group_inverse.own`: each term's given the others, if that saves much."""
        groups = self.groups
        if (
            isinstance(groups, CrossedFactor)
            and groups.ordering.stacks[-1][1] > costs.ROUGH_INVERSE
        ):
            return [LevelFactor(GroupGram([own], [])).blocks for own in groups.gram.own]
        return self.group_inverse.own

    @cached_property
    def covariance(self) -> Array:
        """That of the coefficients."""
        return self.root @ self.root.T


class Mode(NamedTuple):
    """A point within one short Newton `step` of the mode."""

    problem: "ModeProblem"
    point: Point
    step: Array
    sums: DevianceSums
    hessian: Hessian
    converged: bool

    @property
    def coef(self) -> Array:
        return self.problem.parts(self.point.coef + self.step)[0]

    @property
    def u(self) -> Array:
        return self.problem.parts(self.point.coef + self.step)[1]

    @property
    def effects(self) -> Array:
        return self.problem.joint.columns.times(self.problem.prior.factors, self.u)

    def reliabilities(self, rough: bool = False) -> list[Array]:
        """For each term, the sum over its levels of I - Var(u). Its trace is the term's edf."""
        hessian = self.hessian
        moves = self.problem.joint.columns.tables(hessian.slopes @ hessian.root)
        return [
            own.shape[2] * np.eye(len(own)) - own.sum(2) - np.tensordot(x, x, ((1, 2), (1, 2)))
            for own, x in zip(
                hessian.level_inverses() if rough else hessian.group_inverse.own, moves, strict=True
            )
        ]


class ModeProblem:
    """An `Objective` in u and the first `integrated` coefficients; the others stay at `coef`.

    With an `expansion`, that stands for the rows. `scales` turn effects into units of eta.
    """

    canonical = True  # only the observed information is used

    def __init__(
        self,
        joint: JointLikelihood,
        prior: Prior,
        coef: Array,
        integrated: int,
        scales: Sequence[Array],
        expansion: DevianceSums | None = None,
    ) -> None:
        self.joint, self.prior, self.coef, self.integrated = joint, prior, coef, integrated
        self.expansion, self.linear = expansion, expansion is not None
        self.scaled = [scale @ factor for scale, factor in zip(scales, prior.factors, strict=True)]
        self.penalty = np.zeros(integrated)
        self.penalty[: joint.coordinates.weights.shape[1]] = prior.sp @ joint.coordinates.weights
        self.order = 2 if integrated else 1
        costly = integrated > 20 or joint.ordering is not None
        self.reuse_threshold = 0.1 * (costly and joint.rows.rows.n > 20_000)

    def parts(self, vector: Array) -> tuple[Array, Array]:
        """All the coefficients, and u."""
        m = self.integrated
        return np.concatenate([vector[:m], self.coef[m:]]) if m else self.coef, vector[m:]

    def vector(self, sums: DevianceSums) -> Array:
        """The variables at which the sums were taken, as far as the factors allow."""
        inverses = [np.linalg.pinv(factor) for factor in self.prior.factors]
        u = self.joint.columns.times(inverses, sums.at.effects)
        return np.concatenate([sums.coef[: self.integrated], u])

    def at(self, vector: Array, information: Information) -> Point:
        joint, (coef, u) = self.joint, self.parts(vector)
        effects = joint.columns.times(self.prior.factors, u)
        if self.expansion is None:
            sums = joint.sums(coef, effects, self.order if information else 0)
        else:
            sums = joint.moved(self.expansion, coef, effects)
        return self.point(vector, sums, information and "expected")

    def point(self, vector: Array, sums: DevianceSums, information: Information) -> Point:
        if sums.deviance == inf:
            return Point(vector, inf)
        m, self.last = self.integrated, sums
        pull = np.concatenate([self.penalty * vector[:m], vector[m:]])
        score = self.inner(sums.score, sums.group_score) - pull
        gram = sums if information else None
        return Point(vector, sums.deviance + pull @ vector, score, gram, information)

    def inner(self, dense: Array, grouped: Array) -> Array:
        """Derivatives in the coefficients and in b, as derivatives in this problem's variables."""
        grouped = self.joint.columns.times(self.prior.factors, grouped, transposed=True)
        return np.concatenate([dense[: self.integrated], grouped])

    def factor(self, point: Point) -> Hessian | None:
        for damping in _DAMPINGS:
            with suppress(np.linalg.LinAlgError):
                return Hessian(self, point.gram, damping)
        return None

    def step_norm(self, step: Array, coef: Array) -> float:
        joint, m = self.joint, self.integrated
        grouped = abs(joint.columns.times(self.scaled, step[m:])).max(initial=0.0)
        dense = joint.coordinates.step_norm(step[:m], joint.model.unit) if m else 0.0
        return max(grouped / joint.model.unit, dense)

    def solve(
        self, starts: Sequence[Array | Point], tolerance: float, most: int = _MOST_STEPS
    ) -> Mode | None:
        """From the first of the starts that is valid. None if the Hessian cannot be factored."""
        points = (x if isinstance(x, Point) else self.at(x, "expected") for x in starts)
        point, found = next((point for point in points if point.deviance < inf), None), None
        with suppress(IllConditioned):
            for at in islice(newton(self, point, tolerance), most) if point else ():
                if at.information is not None:
                    converged = at.converged and not at.information.modified
                    found = Mode(self, at.point, at.step, self.last, at.information, converged)
        if found and found.hessian.modified and tolerance > _DAMPED_TOLERANCE:
            return self.solve([found.point], _DAMPED_TOLERANCE, most)
        return found
