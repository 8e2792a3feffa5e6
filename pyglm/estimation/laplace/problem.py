"""A model with random effects or smooths, set up for the outer loop; and that loop."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf, log
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.control import Control
from pyglm.design import costs
from pyglm.design.groups import Group, without_effects
from pyglm.design.rows import Rows
from pyglm.design.smooth_penalty import SmoothPenalty
from pyglm.design.vector import AnyDesign, VectorDesign
from pyglm.errors import GLMError
from pyglm.estimation.iwls import iwls, with_covariance
from pyglm.estimation.laplace import start
from pyglm.estimation.laplace.coordinates import Split
from pyglm.estimation.laplace.criterion import Criterion
from pyglm.estimation.laplace.likelihood import DevianceSums, JointLikelihood
from pyglm.estimation.laplace.limits import released
from pyglm.estimation.laplace.mode import Hessian, Mode, ModeProblem, Prior
from pyglm.estimation.laplace.parameters import Parameters, block_columns
from pyglm.estimation.laplace.pattern import GroupColumns
from pyglm.estimation.laplace.rows import BlockLikelihood, GroupedRows
from pyglm.estimation.separation import raw_directions
from pyglm.estimation.solution import Solution
from pyglm.estimation.totals import Totals
from pyglm.families import Family, VectorFamily
from pyglm.families.dispersion import with_dispersion
from pyglm.optim.newton import MOST_STEPS
from pyglm.optim.objective import History
from pyglm.optim.quasi_newton import Evaluation, Minimum, below_saddle, minimise

_ROUGH = 1e-5  # a predicted decrease at which the true Hessian is as good as the optimum's
INESTIMABLE = (
    "The penalised terms could not be estimated. That happens if a term predicts the response or "
    "some of its zeros perfectly, or if nearly all the rows with weight lie in a tiny part of a "
    "smooth's range. Drop that term, or transform its column."
)
_STIFF = 1e3  # times a penalty that halves a middling coefficient


class Specification(NamedTuple):
    """What a model has besides its design and family."""

    groups: Sequence[Group] = ()
    smooths: Sequence[SmoothPenalty] = ()  # whose `columns` are positions among the coefficients
    reml: bool = True
    nodes: int = 1  # of the quadrature; 1 is the Laplace approximation
    in_memory: bool = True


class MarginalProblem:
    def __init__(
        self,
        design: AnyDesign,
        family: Family,
        control: Control,
        totals: Totals,
        spec: Specification,
        plain: Solution | None = None,
    ) -> None:
        """`plain` is the fit without the penalised columns, if it is known."""
        design = design.with_rows(design.rows.view(without_effects)) if spec.groups else design
        self.design, self.control, self.totals, self.spec = design, control, totals, spec
        self.split, self.history = Split(design, spec.smooths), History(control.trace)
        unpenalised = self.split.unpenalised
        if plain is None:
            plain = iwls(unpenalised, family, Control(threads=control.threads), totals=totals)
            plain = released(unpenalised, with_covariance(unpenalised, plain))
        self.plain, self.family = plain, family
        self.coordinates = self.split.coordinates(plain, self._auxiliary())
        rows = GroupedRows(
            _unseparated(unpenalised, plain), GroupColumns(spec.groups), spec.in_memory
        )
        self.joint = JointLikelihood(rows, self.row_model(self.plain.family), self.coordinates)
        if family.pending:  # theta becomes a second linear predictor
            theta = min(self.plain.family.parameter or inf, 100 * (1 + totals.mean))
            model = replace(
                self.joint.model, family=with_dispersion(family, True), along=np.eye(2)[0]
            )
            self.joint = self.joint.under(model, self.coordinates.with_constant(log(theta)))
        self.scales = start.column_scales(rows)
        self.dispersed = family.dispersion is None and not family.parameter_name

    def _auxiliary(self) -> Array:
        """The coefficients of predictors, such as a dispersion's, that are only ever optimised."""
        design = self.design
        if not isinstance(design, VectorDesign):
            return np.zeros(design.size, bool)
        own = [
            not (p.offset or p.location) and (p.constant or p.nuisance or not self.spec.reml)
            for p in design.predictors
        ]
        return np.array(own)[design.predictor]

    def row_model(self, family: Family) -> BlockLikelihood:
        design, totals = self.design, self.totals
        if not isinstance(design, VectorDesign):
            return BlockLikelihood(
                family, np.ones(1), totals.typical_eta(family), totals.unit(family)
            )
        assert isinstance(family, VectorFamily)
        along = np.array([float(own.offset) for own in design.predictors])
        unit = totals.unit(family.mean_family) if family.mean_family else 1.0
        limits = raw_directions(self.split.unpenalised, self.plain.directions)
        return BlockLikelihood(family, along, 0.0, unit, limits)

    def first(self, warm: Prior | None = None, stiff: bool = False) -> Criterion:
        """The criterion about the starting values, or about a `warm` prior.

        With `stiff`, only that prior's dispersion is kept, and the smooths are nearly straight.
        """
        joint, totals = self.joint, self.totals
        sums = joint.sums(np.zeros(joint.coordinates.size), np.zeros(joint.columns.size), 2)
        if not sums.deviance < inf or (self.dispersed and self._is_exact(sums)):
            raise GLMError(
                "The fixed effects alone fit every row exactly, or put some mean on the edge of "
                "its range, so no variance can be estimated. Use fewer terms, or the default link."
            )
        dispersion = sums.deviance / totals.nobs if self.dispersed else 1.0
        self.typical = self._typical(sums, dispersion)
        if warm is None:
            prior = start.first_prior(joint, self.scales, sums, self.typical, dispersion)
            nobs = totals.nobs if self.dispersed else None
            prior, mode = start.improved(joint, self.scales, prior, sums, nobs)
        else:
            prior = self._stiff_prior(sums, warm.dispersion) if stiff else warm
            mode = start.rough_mode(joint, self.scales, prior, sums, 1e-2)
        if mode and self.family.linear:  # expanded again near its mode, where nothing cancels
            sums = DevianceSums(*joint.sums(mode.coef, mode.effects, 0)[:5], *sums[5:])
        elif mode:
            sums = joint.moved(mode.sums, mode.coef, mode.effects)
        return self.criterion(prior, sums)

    def _stiff_prior(self, sums: DevianceSums, dispersion: float) -> Prior:
        joint = self.joint
        prior = start.first_prior(joint, self.scales, sums, self.typical, dispersion)
        return prior._replace(sp=np.where(np.isnan(joint.coordinates.sp), _STIFF, 1.0) * prior.sp)

    def after(self, mode: Mode) -> Criterion | None:
        """The criterion about a sample's optimum, moved by optimising expansions on all the rows.

        That is Gu's (1992) performance iteration, which takes one pass for each step.
        """
        joint, self.typical = self.joint, 1.0
        for _ in range(4):
            sums = joint.sums(mode.coef, mode.effects, 2)
            if sums.deviance == inf:
                return None
            criterion = self.criterion(mode.problem.prior, sums, exact=True)
            if self.family.linear or joint.coordinates.auxiliary:
                return self.criterion(mode.problem.prior, sums)
            if (at := criterion.first(1.0)).value == inf:
                return None
            mode = minimise(criterion, at, 1e-9, History(), MOST_STEPS).at.state.mode
            if joint.coordinates.step_norm(mode.coef - sums.coef, joint.model.unit) < 0.03:
                break
        return self.criterion(mode.problem.prior, joint.moved(sums, mode.coef, mode.effects))

    def _is_exact(self, sums: DevianceSums) -> bool:
        noise = 1e-26 * self.totals.weight * self.totals.magnitude**2
        return sums.deviance <= (noise if self.family.normal else 0.0)

    def _typical(self, sums: DevianceSums, dispersion: float) -> float:
        """The deviation of a typical effect, over the root of the dispersion."""
        model = self.joint.model
        if sums.group_gram is None or model.family.link.exponent != 1:
            return 0.7 * model.unit / dispersion**0.5
        weight = np.trace(sums.group_gram.own[0].sum(2)) / np.square(self.scales[0]).sum()
        return float(self.joint.rows.rows.n / abs(weight)) ** 0.5

    def criterion(self, prior: Prior, sums: DevianceSums, exact: bool = False) -> Criterion:
        joint, coordinates = self.joint, self.joint.coordinates
        m = coordinates.size - coordinates.auxiliary if self.spec.reml else 0
        groups, given = joint.columns.groups, coordinates.sp
        parameters = Parameters(
            groups, self.scales, prior, given, self.dispersed, sums.coef[m:], self.typical
        )
        exact, nodes = exact or self.family.linear, 1 if self.family.linear else self.spec.nodes
        return Criterion(joint, parameters, self.scales, m, sums, exact, nodes)

    def hessian(self, prior: Prior, sums: DevianceSums) -> Hessian:
        """In all the coefficients and the effects."""
        return Hessian(ModeProblem(self.joint, prior, sums.coef, len(sums.coef), self.scales), sums)

    def optimum(self, criterion: Criterion, at: Evaluation | None = None) -> Minimum:
        """Its Hessian is the true one if standard errors need that, or a variance is near zero."""
        tolerance, most = self.control.tolerance, self.control.max_iter or MOST_STEPS
        wanted = self.family.pending or not (self.spec.reml or self.family.linear)
        history = self.history
        accuracy = 1.0 if len(criterion.parameters.first) else tolerance  # else no step refines it
        at, most = at or criterion.first(accuracy), most + len(history)
        if at.value == inf and self.family.unrestricted:
            raise GLMError(INESTIMABLE)
        if at.value == inf:
            raise GLMError(
                f"No effects were found that give every row a valid mean under {self.family!r}. "
                "Choose a link under which every mean is valid: the logit for probabilities, and "
                "else the log."
            )
        while True:
            found = minimise(criterion, at, _ROUGH if wanted else tolerance, history, most)
            if not (wanted or near_boundary(found.at.state.mode)):
                return found
            at = criterion.refreshed(found.at)
            if (hessian := criterion.hessian(at, found.hessian)) is None:
                return found._replace(converged=False)
            lower = below_saddle(criterion, at, hessian) if len(history) < most else None
            if lower is None:
                found = minimise(criterion, at, tolerance, history, most, hessian)
                if at.value - found.at.value < 10 * _ROUGH or len(history) >= most:
                    return found._replace(hessian=hessian)
            at = lower or found.at
            history.add(at.value)


def started(
    design: AnyDesign, family: Family, control: Control, totals: Totals, spec: Specification
) -> tuple[MarginalProblem, Criterion]:
    """With many rows and no groups, from the optimum of a sample."""
    rows = design.rows
    size = min(rows.n // costs.PILOT_SHARE, rows.largest_sample // rows.work)
    if not spec.groups and rows.n >= costs.PILOT_ROWS and size > 30 * design.size:
        sample = rows.sample(size)
        with suppress(GLMError):
            rough = Control(tolerance=1e-2, threads=control.threads)
            pilot = MarginalProblem(
                design.with_rows(sample), family, rough, Totals.to_fit(sample), spec
            )
            plain = replace(pilot.plain, totals=totals)
            if plain.converged and not (plain.aliased.any() or plain.directions or plain.boundary):
                problem = MarginalProblem(design, family, control, totals, spec, plain)
                if criterion := problem.after(pilot.optimum(pilot.first()).at.state.mode):
                    return problem, criterion
    problem = MarginalProblem(design, family, control, totals, spec)
    return problem, problem.first()


def near_boundary(mode: Mode) -> bool:
    """A variance of zero is a stationary point even where it is not the optimum."""
    pairs = zip(mode.problem.joint.columns.groups, mode.reliabilities(), strict=True)
    blocks = (own[np.ix_(c, c)] for group, own in pairs for c in block_columns(group))
    return any(np.linalg.eigvalsh(block)[0] < 0.05 for block in blocks)


def _unseparated(design: AnyDesign, plain: Solution) -> Rows:
    """Rows whose means the fixed effects take to a limit say nothing about the rest."""
    if isinstance(design, VectorDesign) or not plain.directions:
        return design.rows
    eta = plain.eta(design)
    return design.rows.view(lambda b: b.with_values(wt=b.weights * np.isfinite(eta(b))))
