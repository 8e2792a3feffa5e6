"""Firth's bias reduction: the root of the score plus X'(hat mu'' / mu') dispersion / 2.

Only under a canonical link is that the gradient of anything. So the iteration needs no objective:
it is Fisher scoring, with BFGS corrections for the slope of the hat values, which is far from
negligible under separation, and a line search on the adjusted score itself.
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
_NOISE = 1e-7  # a step this short that has stopped shrinking is rounding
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
    """A rough fit with every hat value at its mean, which is finite under separation."""
    rough = Control(tolerance=1e-3)
    if family.dispersion is None:
        return iwls(design, family, rough, start, totals=totals)
    padding = partial(_padded, design.size / totals.nobs, family.discrete == "successes")
    return iwls(design.with_rows(design.rows.view(padding)), family, rough, start)


def _padded(hat: float, trials: bool, block: Block) -> Block:
    """The rows with hat / 2 more events each, and for trials as many more failures."""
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
    penalised_deviance: float  # less log det X'WX


@dataclass(frozen=True)
class _Equations:
    likelihood: Likelihood
    dispersion: Callable[[float], float]  # from the deviance
    held: Array | None = None  # a column for each combination of coefficients that steps keep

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
        solver = factor if self.held is None else Constrained.of(factor, self.held)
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
    """The rise in penalised deviance under a constraint (Heinze and Schemper 2002).

    As in `logistf`, the penalty is always that of the whole model.
    """

    def __init__(self, design: Design, solution: Solution) -> None:
        with serial_blas(), quiet():
            self.equations, self.optimum = _first_state(
                design, solution.family, solution, solution.totals, lambda deviance: 1.0
            )
        self.working, self.aliased = self.equations.likelihood.working, solution.aliased
        self.combinations = self.working.to_model(
            np.eye(self.working.size)
        )  # a row for each coefficient

    def at_value(self, column: int, value: float) -> float:
        return self._rise(self.combinations[[column]].T, np.array([value]))

    def within(self, columns: Array) -> float:
        """With only these columns in the model."""
        others = np.setdiff1d(np.flatnonzero(~self.aliased), columns)
        held = self.combinations[others].T
        if self.aliased[columns].any():  # one may stand in for a column that has left
            from scipy.linalg import null_space

            held = null_space(
                self.working.to_working(np.eye(len(self.aliased))[:, columns]).T, 1e-10
            )
        return self._rise(held, np.zeros(held.shape[1])) if held.size else 0.0

    @serial_blas()
    @quiet()
    def _rise(self, held: Array, values: Array) -> float:
        """NaN if the constrained optimum is not found."""
        equations, state = replace(self.equations, held=held), self.optimum
        factor = Constrained.of(state.factor, held)
        for _ in range(_STAGES):  # towards the constraint, never so far that X'WX is lost
            step = factor.step_to(values - state.point.coef @ held)
            size = equations.likelihood.step_norm(step, state.point.coef)
            share = min(1.0, 2 * _LONGEST_STEP / (size or 1.0))
            if (moved := equations.at(state.point.coef + share * step)) is None:
                return nan
            *_, (state, converged) = _until_converged(_iterates(equations, moved, 1e-6))
            if share == 1:
                rise = state.penalised_deviance - self.optimum.penalised_deviance
                return max(rise, 0.0) if converged else nan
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
    """The equations at the pilot's estimates, in a basis where X'WX keeps its digits."""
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
    """Each state and whether it is the root, until no step helps."""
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
        moved, fall = found.point.coef - state.point.coef, state.score - found.score
        pairs = [*pairs[-_MEMORY:], (moved, fall)] if moved @ fall > 0 else []
        state, previous = found, size


def _direction(state: _State, pairs: list[tuple[Array, Array]]) -> Array:
    """The step of limited-memory BFGS, around the inverse of X'WX."""
    solver: Solver = state.factor
    for moved, fall in pairs:
        solver = bfgs_update(solver, moved, fall)
    return solver.solve(state.score)


def _line_search(equations: _Equations, state: _State, step: Array, size: float) -> _State | None:
    """Shorten the step until it does not overshoot the root on its line by much."""
    share, slope = min(1.0, _LONGEST_STEP / size), step @ state.score
    for _ in range(_TRIALS):
        trial = equations.at(state.point.coef + share * step)
        beyond = -inf if trial is None else step @ trial.score
        if beyond >= -0.5 * slope or (trial is not None and size <= _NOISE):
            return trial
        share *= max(slope / (slope - beyond), 0.3)
    return None
