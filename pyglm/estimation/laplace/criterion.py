"""-2 times the log marginal likelihood by the Laplace approximation, with its exact gradient.

At the mode, with H as in `mode`, it is

    (deviance + u'u + c'Sc) / phi + log det H - log det+ S - M log(2 pi phi) - 2 saturated(phi),

where M coefficients are integrated out under a flat prior: none for ML, and all for REML (Wood
2011). The mode's own dependence on the parameters takes one adjoint solve with H, however many
there are (Kristensen et al. 2016).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, log, pi
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design.quadratic import RowVariance
from pyglm.estimation.laplace.coefficient_hessian import coefficient_hessian
from pyglm.estimation.laplace.curvature import rough_hessian
from pyglm.estimation.laplace.likelihood import DevianceSums, JointLikelihood
from pyglm.estimation.laplace.mode import Mode, ModeProblem
from pyglm.estimation.laplace.parameters import Parameters
from pyglm.estimation.laplace.pattern import GroupGram
from pyglm.estimation.laplace.quadrature import Integral, adaptive, laplace
from pyglm.estimation.laplace.rows import RowCovariance
from pyglm.optim.quasi_newton import Evaluation, differenced

_LONGEST = {"sp": 5.0, "dispersion": 2.0, "coef": 4.0}  # steps; the last in units of eta
_VANISHED = 1e-10  # edf


class State(NamedTuple):
    mode: Mode
    direct: Array  # the gradient of the first term alone
    factors: list[Array]  # the whole gradient in each term's factor
    adjoint: Array


@dataclass
class Criterion:
    """A `quasi_newton.Function`."""

    joint: JointLikelihood
    parameters: Parameters
    scales: Sequence[Array]
    integrated: int  # how many of the coefficients are
    expansion: DevianceSums
    exact: bool  # whether the expansion is taken for the likelihood itself
    nodes: int = 1
    _rank: int | None = None

    def problem(self, x: Array) -> ModeProblem:
        coef = np.concatenate([np.zeros(self.integrated), x[self.parameters.coef]])
        prior, expansion = self.parameters.prior(x), self.expansion if self.exact else None
        return ModeProblem(self.joint, prior, coef, self.integrated, self.scales, expansion)

    def first(self, accuracy: float) -> Evaluation:
        """At the parameters' start, from the mode of the expansion."""
        problem = self.problem(x := self.parameters.first)
        return self._from(x, problem, [problem.vector(self.expansion)], accuracy)

    def at(self, x: Array, near: Evaluation, accuracy: float) -> Evaluation:
        problem, old = self.problem(x), near.state.mode
        start = old.point.coef + old.step
        starts = [start] if self.exact else [_predicted(self, problem, old), start]
        return self._from(x, problem, starts, accuracy)

    def refreshed(self, at: Evaluation) -> Evaluation:
        """Again, accurately, and with an expansion there that predicts nearby modes well."""
        at = again if (again := self.at(at.x, at, 1e-7)).value < inf else at
        if not self.exact and (sums := at.state.mode.sums).gram is None:
            self.expansion = self.joint.expanded(sums)
        return at

    def _from(
        self, x: Array, problem: ModeProblem, starts: list[Array], accuracy: float
    ) -> Evaluation:
        tolerance = min(max(accuracy / (len(starts[0]) + 1) ** 0.5, 1e-9), 0.03)
        mode = problem.solve([*starts, 0 * starts[0]], 1e-9 if self.exact else tolerance)
        # With precise rows even a short step gains much, and the gradient is out by that much.
        allowed = problem.prior.dispersion * accuracy * min(max(3 * accuracy, 1e-3), 1.0)
        if mode and tolerance > 1e-9 and mode.step @ mode.point.score > allowed:
            mode = problem.solve([mode.point.coef + mode.step], max(tolerance * 1e-3, 1e-9))
        found = mode and mode.converged and self.evaluated(x, mode)
        return found if found and np.isfinite(found.gradient).all() else Evaluation(x, inf)

    def evaluated(self, x: Array, mode: Mode) -> Evaluation:
        joint, problem, hessian = self.joint, mode.problem, mode.hessian
        m, phi = self.integrated, problem.prior.dispersion
        integral = adaptive(mode, self.nodes) if self.nodes > 1 else laplace(mode)
        dense, grouped = self._logdet_score(mode, integral.inverse)
        through_weights = problem.inner(dense, grouped)
        adjoint = hessian.solve(through_weights + integral.slope)
        falls = self._product(mode, adjoint)
        in_factors = _in_factors(mode, integral, adjoint[m:], grouped - falls[1])
        value, in_sp, direct_sp = _in_smoothing(mode, adjoint[:m])
        flat = m - np.count_nonzero(problem.penalty) + self._absorbed_rank(mode)
        value += integral.value + through_weights @ mode.step - flat * log(2 * pi * phi)
        in_dispersion = integral.dispersion - flat
        if self.parameters.dispersed:
            saturated = joint.saturated(log(phi))
            value, in_dispersion = value + saturated[0], in_dispersion + saturated[1]
        in_coef = (integral.coef + dense - falls[0])[m:]
        gradient = self.parameters.gradient(in_factors, in_sp, in_dispersion, in_coef)
        direct = self.parameters.gradient(integral.factors, direct_sp, 0.0, 0 * in_coef)
        size = problem.step_norm(mode.step, mode.step)
        error = 1e-13 * (abs(integral.value) + abs(value)) + len(mode.step) * size**2
        return Evaluation(x, value, gradient, error, State(mode, direct, in_factors, adjoint))

    def _absorbed_rank(self, mode: Mode) -> int:
        """Their prior stands for a flat one, which does not scale with the dispersion."""
        if self._rank is None:
            absorbed = not all(group.random for group in self.joint.columns.groups)
            self._rank = round(sum(map(np.trace, mode.reliabilities()))) if absorbed else 0
        return self._rank

    def _logdet_score(self, mode: Mode, inverse: GroupGram) -> tuple[Array, Array]:
        """The derivatives of log det H, through the weights, in the coefficients and in b."""
        joint, hessian, m = self.joint, mode.hessian, self.integrated
        if self.exact:
            return 0 * mode.sums.score, 0 * mode.sums.group_score
        factors = mode.problem.prior.factors
        entries = crossed = moves = variance = None
        root = joint.coordinates.codings[:, :, :m] @ hessian.root if m else None
        if factors:
            table = joint.pattern.transformed(inverse, [factor.T for factor in factors])
            entries = np.concatenate(table.own, None)
            if table.crossed:
                crossed = joint.pattern.products @ (2 * np.concatenate(table.crossed, None))
            moves = joint.columns.times(factors, hessian.slopes @ hessian.root) if m else None
        elif root is not None and root.shape[1] == 1:
            variance = RowVariance(root[:, 0], None, joint.rows.rows.n)
        covariance = RowCovariance(entries, crossed, root, moves, variance)
        raw, grouped = joint.rows.reduce(
            partial(joint.model.logdet_score, mode.sums.at, covariance)
        )
        return joint.coordinates.from_raw(raw), np.empty(0) if grouped is None else grouped

    def _product(self, mode: Mode, adjoint: Array) -> tuple[Array, Array]:
        """The information times the adjoint."""
        joint, sums, m = self.joint, mode.sums, self.integrated
        effects = joint.columns.times(mode.problem.prior.factors, adjoint[m:])
        if sums.gram is not None:
            change = np.concatenate([adjoint[:m], np.zeros(len(sums.coef) - m)])
            return joint.product(sums, change, effects)
        assert sums.group_gram is not None
        raw = joint.rows.reduce(partial(joint.model.cross_product, sums.at, effects))
        return joint.coordinates.from_raw(raw), joint.pattern.dot(sums.group_gram, effects)

    def curvature(self, at: Evaluation) -> Array:
        return rough_hessian(self.parameters, self.expansion, at.x, *at.state[:3])

    def hessian(self, at: Evaluation, rough: Array) -> Array | None:
        """The true one, at a point that is `refreshed`."""
        joint, sums, first = self.joint, self.expansion, self.parameters.coef.start
        count = joint.coordinates.size - joint.coordinates.auxiliary
        plain = not (self.exact or self.integrated or joint.ordering or self.nodes > 1)
        if not (plain and count and np.array_equal(np.flatnonzero(joint.model.along), [0])):
            return differenced(self, at, rough)
        known = slice(first, first + count)
        if (hessian := differenced(self, at, rough, known)) is not None:
            parts = sums.gram[:count, :count], sums.cross[:, :count], at.state.adjoint
            hessian[known, known] = coefficient_hessian(at.state.mode, *parts)
        return hessian

    def step_norm(self, step: Array, at: Evaluation) -> float:
        parameters, joint = self.parameters, self.joint
        sizes = [
            abs(step[span]).max(initial=0.0) / max(abs(at.x[span]).max(initial=0.0), 1.0)
            for span in parameters.terms
        ]
        sizes += [
            abs(step[getattr(parameters, name)]).max(initial=0.0) / _LONGEST[name]
            for name in ("sp", "dispersion")
        ]
        if len(outer := step[parameters.coef]) and not self.exact:
            change = np.concatenate([np.zeros(self.integrated), outer])
            sizes.append(joint.coordinates.step_norm(change, joint.model.unit) / _LONGEST["coef"])
        return max(*sizes, 1e-300)

    def extended(self, step: Array, at: Evaluation) -> Array:
        """As a smooth vanishes, the criterion is linear in 1 / sp and each step in log(sp) is 1."""
        span, free = self.parameters.sp, self.parameters.free
        if not free.any():
            return step
        step, left = step.copy(), penalised_edf(at.state.mode)[free]
        step[span][(left < 0.3) & (step[span] > 0.7) & (at.gradient[span] < 0)] = _LONGEST["sp"]
        step[span][left < _VANISHED] = 0.0  # steps of rounding error would keep restarting BFGS
        return step


def _predicted(criterion: Criterion, problem: ModeProblem, old: Mode) -> Array:
    """The new mode to first order in the change of parameters, without a pass."""
    start, sums = old.point.coef + old.step, old.sums
    if sums.gram is None:
        sums = sums._replace(gram=criterion.expansion.gram, cross=criterion.expansion.cross)
    coef, u = problem.parts(start)
    moved = problem.joint.moved(sums, coef, problem.joint.columns.times(problem.prior.factors, u))
    point = problem.point(start, moved, None)
    cheap = problem.joint.ordering is None
    hessian = (cheap and problem.factor(point._replace(gram=sums))) or old.hessian
    return start + hessian.solve(point.score)


def penalised_edf(mode: Mode) -> Array:
    """For each smoothing parameter, its share of the edf of the columns that it penalises."""
    problem = mode.problem
    parts = problem.prior.sp[:, None] * problem.joint.coordinates.weights
    total = parts.sum(0)
    shrunk = mode.hessian.covariance.diagonal()[: len(total)]
    return parts @ (np.divide(1.0, total, out=0 * total, where=total > 0) - shrunk)


def _in_smoothing(mode: Mode, adjoint: Array) -> tuple[float, Array, Array]:
    """-log det+ S; and the derivatives in log(sp), of the criterion and of c'Sc / phi alone."""
    problem = mode.problem
    parts = problem.prior.sp[:, None] * problem.joint.coordinates.weights
    coef, total = mode.point.coef[: parts.shape[1]], parts.sum(0)
    direct = parts @ coef**2 / problem.prior.dispersion
    gradient = direct - penalised_edf(mode) - parts @ (adjoint[: len(coef)] * coef)
    return -float(np.log(total[total > 0]).sum()), gradient, direct


def _in_factors(mode: Mode, integral: Integral, adjoint: Array, residual: Array) -> list[Array]:
    """The derivatives in each term's factor: directly, through b, through the mode, and in H."""
    problem, sums, hessian = mode.problem, mode.sums, mode.hessian
    joint, factors, m = problem.joint, problem.prior.factors, problem.integrated
    if sums.group_gram is None:
        return []
    found = [
        2 * trace for trace in joint.pattern.traces(sums.group_gram, factors, integral.inverse)
    ]
    pairs = [(residual, mode.point.coef[m:]), (sums.group_score, adjoint)]
    if m:
        projected = joint.pattern.dot(sums.group_gram, joint.columns.times(factors, hessian.slopes))
        pairs.append((2 * (projected - sums.cross[:, :m]) @ hessian.covariance, hessian.slopes))
    for pair in pairs:
        for total, left, right in zip(found, *map(joint.columns.tables, pair), strict=True):
            total += left.reshape(len(total), -1) @ right.reshape(len(total), -1).T
    return list(map(np.add, found, integral.factors))
