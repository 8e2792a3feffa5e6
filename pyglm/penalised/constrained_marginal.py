"""Bounds beside smooths, random effects and absorbed factors.

Variances and smoothing parameters are estimated again for each active set. But a monotone smooth
keeps the smoothing parameter of the first fit, in which its coefficients are free: holding some
would leave its penalty no null space, and REML could then shrink away a straight line.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.control import Control
from pyglm.design.block import EFFECTS, Block
from pyglm.design.groups import Group, total_effects
from pyglm.design.smooth_penalty import SmoothPenalty, joint_root
from pyglm.design.vector import AnyDesign
from pyglm.design.working import WorkingDesign
from pyglm.estimation.holding import padded
from pyglm.estimation.laplace.mode import Prior
from pyglm.estimation.laplace.problem import MarginalProblem, Specification
from pyglm.estimation.likelihood import quiet
from pyglm.estimation.solution import Solution
from pyglm.estimation.totals import Totals
from pyglm.families import Family
from pyglm.optim.active_set import Bounds
from pyglm.parallel import serial_blas
from pyglm.penalised.bounded import FeasiblePoint, likelihood_of, step_from
from pyglm.penalised.constrained import ActiveSetSearch
from pyglm.penalised.proximal import working_places

Solver = Callable[[AnyDesign, Family, Control, Totals, Specification], Solution]

_STIFFEST = 1e7  # penalty, over the information: a smooth is then straight to about five digits


def within_bounds(solver: Solver, bounds: Bounds | None) -> Solver:
    """The solver, with each coefficient kept within its bounds, if there are any."""

    def solve(
        design: AnyDesign, family: Family, control: Control, totals: Totals, spec: Specification
    ) -> Solution:
        assert bounds is not None
        search = _MarginalSearch(design, bounds, family, control, totals)
        search.solver, search.spec = solver, spec
        with serial_blas(), quiet():
            return search.from_unbounded(None)

    return solve if bounds else solver


class _MarginalSearch(ActiveSetSearch):
    solver: Solver
    spec: Specification

    def solve(
        self, design: AnyDesign, free: Array, totals: Totals, start: Array | None, warm: bool
    ) -> Solution:
        spec = self.spec._replace(smooths=[_restricted(own, free) for own in self.spec.smooths])
        found = self.solver(design, self.family, self.control, totals, spec)
        pairs = zip(self.spec.smooths, self._smooths_at(found), strict=True)
        whole = padded(found, free)
        smooths = [
            _capped(at, whole)
            if self.bounds.finite[own.columns].any() and np.isnan(own.sp).any()
            else own
            for own, at in pairs
        ]
        self.spec = self.spec._replace(smooths=smooths)
        return found

    def _smooths_at(self, found: Solution) -> list[SmoothPenalty]:
        """With their estimated smoothing parameters."""
        smooths = self.spec.smooths
        ends = np.cumsum([len(own.sp) for own in smooths], dtype=int)
        values = np.split(found.marginal.sp, ends) if found.marginal else []
        pairs = zip(smooths, values, strict=False)
        return [own._replace(sp=np.where(np.isnan(own.sp), sp, own.sp)) for own, sp in pairs]

    def improved(self, found: Solution) -> FeasiblePoint:
        """One proximal Newton step, with the effects and all other parameters as they are."""
        design, groups = self.design, tuple(self.spec.groups)
        if groups:
            rows = design.rows.view(partial(_with_effects, groups, found.effects))
            design = design.with_rows(rows)
        likelihood = likelihood_of(design, found.family, self.totals, self.bounds)
        if smooths := self._smooths_at(found):
            likelihood = likelihood.on(_penalised(likelihood.working, smooths, design.size))
        # Otherwise the coefficients are a joint mode with the effects, and have that one's score.
        outer = found.marginal and not (self.spec.reml or self.family.linear)
        score = self._marginal_score(found) if outer and found.held.any() else None
        return step_from(likelihood, self.bounds, found, score)

    def _marginal_score(self, found: Solution) -> Array:
        """That of the Laplace approximation or the quadrature, at unit dispersion."""
        assert found.marginal is not None
        origin = replace(found, covariance=None)
        problem = MarginalProblem(
            self.design, found.family, self.control, self.totals, self.spec, origin
        )
        dispersion = found.marginal.dispersion if problem.dispersed else 1.0
        factors = [own.factor / dispersion**0.5 for own in found.marginal.components]
        joint, problem.typical = problem.joint, 1.0
        order = [group.number for group in joint.columns.groups]
        effects = np.concatenate([found.effects[i].T for i in order], None)
        sums = joint.sums(np.zeros(joint.coordinates.size), effects, 2)
        prior = Prior([factors[i] for i in order], found.marginal.sp, dispersion)
        criterion = problem.criterion(prior, sums)
        gradient = criterion.first(1e-7).gradient[criterion.parameters.coef]
        return -dispersion / 2 * joint.coordinates.basis @ gradient

    def negligible(self, found: Solution) -> float:
        """A coefficient may want to leave its bound under one REML fit, and pass it under another.

        It then stays there, if it would move by less than half a standard error.
        """
        return 0.25 * (found.family.dispersion or found.deviance / self.totals.nobs)


def _capped(smooth: SmoothPenalty, found: Solution) -> SmoothPenalty:
    """The sp of a straight line may be 1e20, and the penalty's rounding then hides the score."""
    if not found.marginal or found.marginal.information is None:
        return smooth
    information = found.marginal.information.diagonal()[smooth.columns].sum()
    most = _STIFFEST * information / np.trace(smooth.matrix(np.ones(1)))
    return smooth._replace(sp=np.minimum(smooth.sp, most))


def _penalised(working: WorkingDesign, smooths: list[SmoothPenalty], size: int) -> WorkingDesign:
    root = joint_root(smooths, np.concatenate([own.sp for own in smooths]), size)
    places, scales = working_places(working, penalised := root.any(0))
    penalty = np.zeros((len(root), working.size))
    penalty[:, places] = root[:, penalised] * scales
    return replace(working, penalty=penalty)


def _restricted(smooth: SmoothPenalty, free: Array) -> SmoothPenalty:
    """The penalty among the free columns. Only a monotone smooth has others, and they are 0."""
    kept, columns = free[smooth.columns], np.cumsum(free)[smooth.columns] - 1
    if kept.all():
        return smooth._replace(columns=columns)
    root = np.sqrt(smooth.weights.T) * smooth.root[:, kept]
    _, values, right = np.linalg.svd(root, full_matrices=False)
    root = (values[:, None] * right)[values > 1e-10 * values.max(initial=0.0)]
    return SmoothPenalty(columns[kept], root, np.ones((1, len(root))), smooth.sp)


def _with_effects(groups: tuple[Group, ...], effects: tuple[Array, ...], block: Block) -> Block:
    """The block with the effects in its offset. Rows where they are infinite have no score."""
    share = total_effects(groups, effects, block.values)[EFFECTS]
    finite = namespace(share).isfinite(share)
    used = finite if finite.ndim == 1 else finite.all(1)
    values = {EFFECTS: namespace(share).where(finite, share, 0.0), "wt": block.weights * used}
    return block.with_values(**values)
