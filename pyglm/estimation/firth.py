"""Mean bias reduction (Firth 1993; Kosmidis, Kenne Pagui and Sartori 2020).

The estimates solve score + dispersion X'(h mu'' / mu') / 2 = 0, where h are the hat values. That is
the gradient of a penalised likelihood only under a canonical link, so `newton`, which needs an
objective, does not apply. The iteration is Fisher scoring with a line search on the adjusted score.
BFGS updates account for the derivative of the hat values, which is large under separation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import inf, nan
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.control import Control
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.quadratic import RowVariance
from pyglm.errors import GLMError
from pyglm.estimation.dispersion import adjusted_dispersion
from pyglm.estimation.guarded_newton import conditioned
from pyglm.estimation.iwls import iwls
from pyglm.estimation.leverage import leverage_of
from pyglm.estimation.likelihood import Likelihood, Point, quiet
from pyglm.estimation.rank import full_rank
from pyglm.estimation.solution import Rank, Solution, solution_at
from pyglm.estimation.totals import Totals
from pyglm.families import Family
from pyglm.optim.bfgs import bfgs_update
from pyglm.optim.cholesky import Cholesky, Constrained
from pyglm.optim.convergence import has_converged
from pyglm.optim.newton import newton_step
from pyglm.optim.objective import History, Solver
from pyglm.parallel import serial_blas

_LONGEST_STEP = 5.0  # in units of eta
_NOISE = 1e-7  # a step this short that has stopped shrinking is rounding error
_MEMORY = 30  # steps that BFGS remembers
_TRIALS = 14
_STAGES = 200


def firth(
    design: Design,
    family: Family,
    control: Control,
    start: Array | None = None,
    *,
    totals: Totals | None = None,
) -> Solution:
    """Fit a GLM by the mean bias-reducing adjusted score, as brglm2's `AS_mean` does."""
    totals = totals or Totals.of(design.rows)
    with serial_blas(), quiet():
        if family.link.exponent == 1:  # the identity link needs no adjustment
            solution = iwls(design, family, control, start, totals=totals)
            dispersion = adjusted_dispersion(design.rows, family, totals.nobs, solution.rank)
            return _with_dispersion(solution, dispersion(solution.deviance))
        return _fit(design, family, control, _pilot(design, family, start, totals), totals)


def _with_dispersion(solution: Solution, dispersion: float) -> Solution:
    """A fit's dispersion is `pearson` over the residual degrees of freedom."""
    return replace(solution, pearson=dispersion * (solution.totals.nobs - solution.rank))


def _pilot(design: Design, family: Family, start: Array | None, totals: Totals) -> Solution:
    """A rough fit with each hat value at its mean, which is finite even under separation."""
    rough = Control(tolerance=1e-3)
    if family.dispersion is None:
        return iwls(design, family, rough, start, totals=totals)
    padding = partial(
        _with_pseudo_counts, design.size / totals.nobs, family.discrete == "successes"
    )
    return iwls(design.with_rows(design.rows.view(padding)), family, rough, start)


def _with_pseudo_counts(hat: float, trials: bool, block: Block) -> Block:
    """Add hat / 2 events to each row, and for binomial trials as many failures."""
    xp, wt = namespace(block.y), block.weights
    added = (
        hat * block.values.get("freq", 1.0) * (1.0 if block.zero_weight is None else xp.sign(wt))
    )
    total = wt + added if trials else wt
    y = (wt * block.y + added / 2) / (
        total if block.zero_weight is None else total + block.zero_weight
    )
    return block.with_values(y=y, wt=total) if trials else block.with_values(y=y)


class _State(NamedTuple):
    point: Point
    factor: Cholesky | Constrained
    score: Array  # adjusted
    dispersion: float
    penalised_deviance: float  # deviance - log det X'WX


@dataclass(frozen=True)
class _Equations:
    likelihood: Likelihood
    dispersion: Callable[[float], float]  # from the deviance
    constraints: Array | None = None  # C, where steps must leave C'b unchanged

    def at(self, coef: Array) -> _State | None:
        """None where some mean is invalid or X'WX is singular."""
        likelihood, working = self.likelihood, self.likelihood.working
        point = likelihood.at(coef, "expected")
        factor = likelihood.factor(point) if point.deviance < inf else None
        if factor is None:
            return None
        variance = leverage_of(working, factor)
        sums = working.rows.reduce(
            partial(_adjustment, likelihood.family, likelihood.eta(coef), variance)
        )
        dispersion = self.dispersion(point.deviance)
        score = point.score + dispersion / 2 * working.from_raw(sums)
        if not np.isfinite(score).all():
            return None
        solver = factor if self.constraints is None else Constrained.of(factor, self.constraints)
        return _State(point, solver, score, dispersion, point.deviance - factor.logdet())


def _adjustment(
    family: Family, eta_of: Callable[[Block], Array], variance: RowVariance, block: Block
) -> Array:
    eta = eta_of(block)
    hat = block.weigh(family.working(block.y, eta, "expected").weight) * variance(block)
    return block.rmatvec(hat * family.link.curvature(eta))


def _fit(
    design: Design, family: Family, control: Control, pilot: Solution, totals: Totals
) -> Solution:
    dispersion = adjusted_dispersion(design.rows, family, totals.nobs, pilot.rank)
    equations, first = _first_state(design, family, pilot, totals, dispersion)
    history = History(control.trace)
    for state, converged in _iterates(equations, first, control.tolerance):
        history.add(state.point.deviance)
        if converged or len(history) == control.max_iter:
            break
    likelihood, point = equations.likelihood, state.point
    assert isinstance(state.factor, Cholesky)
    solution = solution_at(
        likelihood,
        point.coef,
        point.deviance,
        converged,
        history,
        Rank(design, likelihood.working, pilot.aliased),
        covariance=state.factor.covariance(likelihood.working),
        pearson=point.pearson,
    )
    return solution if family.dispersion else _with_dispersion(solution, state.dispersion)


def has_penalised_likelihood(family: Family) -> bool:
    """Whether the estimates minimise deviance - log det X'WX, as under a canonical link."""
    return family.canonical and family.dispersion is not None


class PenalisedLikelihood:
    """The increase in penalised deviance under a constraint (Heinze and Schemper 2002).

    As in `logistf`, the penalty is always that of the full model.
    """

    def __init__(self, design: Design, solution: Solution) -> None:
        with serial_blas(), quiet():
            self.equations, self.optimum = _first_state(
                design, solution.family, solution, solution.totals, lambda deviance: 1.0
            )
        self.working, self.aliased = self.equations.likelihood.working, solution.aliased
        self.combinations = self.working.to_model(np.eye(self.working.size))  # by coefficient

    def at_value(self, column: int, value: float) -> float:
        """The increase with one coefficient fixed at `value`."""
        return self._increase(self.combinations[[column]].T, np.array([value]))

    def within(self, columns: Array) -> float:
        """The increase with only these columns in the model."""
        others = np.setdiff1d(np.flatnonzero(~self.aliased), columns)
        constraints = self.combinations[others].T
        if self.aliased[columns].any():  # an aliased column may replace one that was dropped
            from scipy.linalg import null_space

            constraints = null_space(
                self.working.to_working(np.eye(len(self.aliased))[:, columns]).T, 1e-10
            )
        return (
            self._increase(constraints, np.zeros(constraints.shape[1])) if constraints.size else 0.0
        )

    @serial_blas()
    @quiet()
    def _increase(self, constraints: Array, values: Array) -> float:
        """The increase subject to constraints'b = values; NaN if that optimum is not found."""
        equations, state = replace(self.equations, constraints=constraints), self.optimum
        factor = Constrained.of(state.factor, constraints)
        for _ in range(_STAGES):  # continuation, in steps short enough that X'WX stays regular
            step = factor.step_to(values - state.point.coef @ constraints)
            size = equations.likelihood.step_norm(step, state.point.coef)
            share = min(1.0, 2 * _LONGEST_STEP / (size or 1.0))
            if (moved := equations.at(state.point.coef + share * step)) is None:
                return nan
            *_, (state, converged) = _until_converged(_iterates(equations, moved, 1e-6))
            if share == 1:
                increase = state.penalised_deviance - self.optimum.penalised_deviance
                return max(increase, 0.0) if converged else nan
            assert isinstance(state.factor, Constrained)
            factor = state.factor
        return nan


def _until_converged(iterates: Iterator[tuple[_State, bool]]) -> Iterator[tuple[_State, bool]]:
    for state, converged in islice(iterates, 200):
        yield state, converged
        if converged:
            return


def _first_state(
    design: Design,
    family: Family,
    pilot: Solution,
    totals: Totals,
    dispersion: Callable[[float], float],
) -> tuple[_Equations, _State]:
    """The equations and their state at the pilot's estimates, in a well-conditioned design."""
    working = full_rank(design)[0] if pilot.aliased.any() else design.working()
    likelihood = Likelihood.of(working, family, totals)
    likelihood = conditioned(likelihood, working.to_working(pilot.coef))[0]
    equations = _Equations(likelihood, dispersion)
    state = equations.at(likelihood.working.to_working(pilot.coef))
    if state is None:
        raise GLMError(
            f"method='firth' found no valid start under {family!r}: some fitted means are on the "
            "edge of their range. Use the family's default link."
        )
    return equations, state


def _iterates(
    equations: _Equations, state: _State, tolerance: float
) -> Iterator[tuple[_State, bool]]:
    """Yield each state and whether it has converged, until the line search fails."""
    pairs, previous, likelihood = list[tuple[Array, Array]](), inf, equations.likelihood
    while True:
        step = _direction(state, pairs)
        size = likelihood.step_norm(step, state.point.coef) if len(step) else 0.0
        scoring = newton_step(likelihood, state.point._replace(score=state.score), state.factor)
        short = size <= 0.1 * tolerance or previous <= size <= _NOISE
        yield state, short and has_converged(scoring, inf, max(tolerance, 10 * _NOISE))
        found = _line_search(equations, state, step, size)
        if found is None:
            if not pairs:
                return
            pairs = []
            continue
        moved, score_change = found.point.coef - state.point.coef, state.score - found.score
        pairs = [*pairs[-_MEMORY:], (moved, score_change)] if moved @ score_change > 0 else []
        state, previous = found, size


def _direction(state: _State, pairs: list[tuple[Array, Array]]) -> Array:
    """The L-BFGS step, with X'WX as the initial Hessian (Nocedal and Wright 2006, 7.2)."""
    solver: Solver = state.factor
    for moved, score_change in pairs:
        solver = bfgs_update(solver, moved, score_change)
    return solver.solve(state.score)


def _line_search(equations: _Equations, state: _State, step: Array, size: float) -> _State | None:
    """Backtrack until the directional adjusted score is at least -1/2 of its initial value."""
    share, slope = min(1.0, _LONGEST_STEP / size), step @ state.score
    for _ in range(_TRIALS):
        trial = equations.at(state.point.coef + share * step)
        beyond = -inf if trial is None else step @ trial.score
        if beyond >= -0.5 * slope or (trial is not None and size <= _NOISE):
            return trial
        share *= max(slope / (slope - beyond), 0.3)
    return None
