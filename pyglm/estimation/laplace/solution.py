"""From the optimum of the outer loop to a `Solution`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import exp, nan
from typing import TypeVar

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError
from pyglm.estimation.laplace.criterion import Criterion
from pyglm.estimation.laplace.curvature import outer_information
from pyglm.estimation.laplace.likelihood import DevianceSums, JointLikelihood
from pyglm.estimation.laplace.mode import Hessian, Mode, ModeProblem, Prior
from pyglm.estimation.laplace.parameters import block_columns
from pyglm.estimation.laplace.problem import MarginalProblem
from pyglm.estimation.laplace.rows import BlockLikelihood, GroupedBlock, Position
from pyglm.estimation.likelihood import pearson_terms
from pyglm.estimation.marginal import Marginal, VarianceComponent
from pyglm.estimation.solution import Solution
from pyglm.optim.cholesky import Covariance
from pyglm.optim.quasi_newton import Minimum, generalised_inverse, positive

T = TypeVar("T")

_NO_EDF = 1e-4  # of a direction of the effects: its variance changes the criterion by about 1e-8
_EXACT = 1e-12  # of the plain fit's dispersion


def solution_at(problem: MarginalProblem, criterion: Criterion, minimum: Minimum) -> Solution:
    mode, coordinates, joint = minimum.at.state.mode, problem.coordinates, problem.joint
    spread = generalised_inverse(minimum.hessian / 2)  # a root of the parameters' covariance
    (prior, ranks), coef, theta_se = _on_boundary(mode), mode.coef, nan
    effects = joint.columns.times(prior.factors, mode.u)
    deviance, value = _deviance(mode), minimum.at.value
    if (
        problem.dispersed
        and prior.dispersion < _EXACT * problem.plain.deviance / problem.totals.nobs
    ):
        raise GLMError(
            "The model fits every row exactly, as when the response is constant within groups, so "
            "no residual variance is left. Use one row for each group, or fewer terms."
        )
    if problem.family.pending:  # back to one linear predictor, with its own saturated model
        theta = exp(joint.coordinates.raw(coef)[0, 1])
        joint = joint.under(problem.row_model(problem.family.at(theta)), coordinates)
        coef, theta_se = coef[:-1], theta * float(np.linalg.norm(spread[-1]))
        change = joint.sums(coef, effects, 0).deviance - deviance
        deviance, value = deviance + change, value + change
    root, information = spread[criterion.parameters.coef][: len(coef)] / prior.dispersion**0.5, None
    if problem.spec.reml or problem.family.linear:
        root, information = _conditional(problem, joint, coef, criterion, minimum)
    marginal = _marginal(problem, mode, prior, ranks, value)
    if problem.spec.smooths:
        marginal = _with_smoothing(
            marginal, criterion, coordinates.basis, prior, spread, root, information
        )
    found = problem.split.widened(problem.plain)
    if marginal.edf is not None and found.infinite is not None:  # as the rank counts them
        marginal.edf[(found.infinite != 0) & ~found.aliased] = 1.0
    covariance = (
        None if root is None else Covariance(coordinates.basis @ root, 0 * coordinates.origin)
    )
    return replace(
        found,
        family=joint.model.family,
        coef=coordinates.origin + coordinates.basis @ coef,
        deviance=deviance,
        converged=minimum.converged and root is not None,
        history=tuple(problem.history),
        covariance=covariance,
        pearson=_pearson(joint, coef, effects, deviance),
        parameter_se=theta_se,
        effects=_as_in_model(joint, [table.T.copy() for table in joint.columns.tables(effects)]),
        marginal=marginal,
    )


def _as_in_model(joint: JointLikelihood, by_term: Sequence[T]) -> tuple[T, ...]:
    return tuple(by_term[i] for i in np.argsort([group.number for group in joint.columns.groups]))


def _marginal(
    problem: MarginalProblem, mode: Mode, prior: Prior, ranks: list[int], value: float
) -> Marginal:
    spec = problem.spec
    if spec.smooths and any(group.random for group in spec.groups):
        value -= _integral_over_coefficients(mode)
    elif spec.reml:
        value -= _log_jacobian(problem.coordinates.basis[:, : mode.problem.integrated])
    components = _as_in_model(problem.joint, _components(mode, prior, ranks, problem.scales))
    return Marginal(spec.reml, value, prior.dispersion if problem.dispersed else nan, components)


def _integral_over_coefficients(mode: Mode) -> float:
    """What that adds to the criterion. Without it, the AIC compares with other mixed models'."""
    hessian, penalty, phi = mode.hessian, mode.problem.penalty, mode.problem.prior.dispersion
    assert hessian.groups is not None
    logdet = hessian.logdet - hessian.groups.logdet - np.log(penalty[penalty > 0]).sum()
    flat = np.count_nonzero(penalty == 0) * np.log(2 * np.pi * phi)
    return float(penalty @ mode.coef[: len(penalty)] ** 2 / phi + logdet - flat)


def _deviance(mode: Mode) -> float:
    """At the end of the last step, to first order."""
    return mode.sums.deviance - 2 * float(
        mode.step @ mode.problem.inner(mode.sums.score, mode.sums.group_score)
    )


def _on_boundary(mode: Mode) -> tuple[Prior, list[int]]:
    """The prior without the directions whose variance has all but reached zero; and its ranks."""
    prior, factors, ranks = mode.problem.prior, [], []
    terms = mode.problem.joint.columns.groups, prior.factors, mode.reliabilities()
    for group, factor, reliability in zip(*terms, strict=True):
        factor, rank = factor.copy(), group.width
        for columns in block_columns(group):
            values, vectors = np.linalg.eigh(reliability[np.ix_(columns, columns)])
            kept = vectors[:, values > _NO_EDF]
            factor[:, columns] = factor[:, columns] @ kept @ kept.T
            rank -= len(columns) - kept.shape[1]
        factors.append(factor)
        ranks.append(rank)
    return prior._replace(factors=factors), ranks


def _conditional(
    problem: MarginalProblem,
    joint: JointLikelihood,
    coef: Array,
    criterion: Criterion,
    minimum: Minimum,
) -> tuple[Array | None, Array | None]:
    """A root of the coefficients' covariance given the prior, and their information.

    As in `mgcv`, the information is the expected where a family has one.
    """
    mode = minimum.at.state.mode
    hessian: Hessian | None = mode.hessian
    if not (joint.model.family.canonical and mode.hessian.integrated == len(coef)):
        sums = joint.sums(coef, mode.effects, 2, "expected")
        whole = ModeProblem(joint, mode.problem.prior, coef, len(coef), problem.scales)
        hessian = whole.factor(mode.point._replace(gram=sums))
        if hessian and hessian.modified and len(coef) > mode.hessian.integrated:
            sums = _with_outer_curvature(sums, criterion, minimum)
            hessian = whole.factor(mode.point._replace(gram=sums))
    if hessian is None or hessian.modified:
        return None, None
    return hessian.root, hessian.information if len(coef) else None


def _with_outer_curvature(
    sums: DevianceSums, criterion: Criterion, minimum: Minimum
) -> DevianceSums:
    """With the criterion's information about the coefficients that it optimises, such as theta.

    They are not at the likelihood's maximum, so its own information can be indefinite.
    """
    span, gram = criterion.parameters.coef, sums.gram.copy()
    count, exact = span.stop - span.start, criterion.hessian(minimum.at, minimum.hessian)
    wanted = positive((minimum.hessian if exact is None else exact)[span, span]) / 2
    gram[-count:, -count:] += wanted - outer_information(minimum.at.state.mode, sums, count)
    return sums._replace(gram=gram)


def _components(
    mode: Mode, prior: Prior, ranks: list[int], scales: list[Array]
) -> list[VarianceComponent]:
    scale, found = prior.dispersion**0.5, []
    terms = prior.factors, ranks, mode.hessian.group_inverse.own, mode.reliabilities()
    for factor, rank, inverse, reliability, own in zip(*terms, scales, strict=True):
        conditional = prior.dispersion * factor @ np.moveaxis(inverse, 2, 0) @ factor.T
        sizes = float(np.trace(reliability)), float(np.square(scale * own @ factor).sum())
        found.append(VarianceComponent(scale * factor, rank, conditional, *sizes))
    return found


def _equilibrated(basis: Array) -> tuple[Array, Array]:
    lengths = np.linalg.norm(basis, axis=1)
    lengths[lengths == 0] = 1.0
    return basis / lengths[:, None], lengths


def _log_jacobian(basis: Array) -> float:
    """REML's flat prior is on the model's own coefficients."""
    basis = basis[basis.any(1)]
    if len(basis) == basis.shape[1]:
        return 2 * float(np.linalg.slogdet(basis)[1])
    return float(np.linalg.slogdet(basis.T @ basis)[1])


def _with_smoothing(
    marginal: Marginal,
    criterion: Criterion,
    basis: Array,
    prior: Prior,
    spread: Array,
    root: Array | None,
    information: Array | None,
) -> Marginal:
    logs = np.zeros((len(prior.sp), spread.shape[1]))
    logs[criterion.parameters.free] = spread[criterion.parameters.sp]
    marginal = marginal._replace(sp=prior.sp, log_sp_covariance=logs @ logs.T)
    if root is None or information is None:
        return marginal
    scaled, lengths = _equilibrated(basis)
    back = np.linalg.pinv(scaled) / lengths
    edf = np.einsum("ij,ji->i", basis @ root @ (root.T @ information), back)
    return marginal._replace(information=back.T @ information @ back, edf=edf)


def _pearson(joint: JointLikelihood, coef: Array, effects: Array, deviance: float) -> float:
    """The sum of squared Pearson residuals, with Fletcher's (2012) correction as in mgcv."""
    family = joint.model.family
    if family.dispersion is not None or family.linear:
        return deviance if family.linear else nan
    squares, skew, n = joint.rows.reduce(
        partial(_pearson_sums, joint.model, joint.position(coef, effects))
    )
    return float(squares / (1 + max(skew / n, -0.9)))


def _pearson_sums(model: BlockLikelihood, at: Position, own: GroupedBlock) -> Array:
    block = own.block
    eta = model.eta(own, block, at)[0]
    _, score, weight = model.family.working(block.y, eta, "expected")
    family, counts = model.family, block.values.get("freq", 1.0) * (block.weights > 0)
    mu, squares = family.linkinv(eta), pearson_terms(family, block.y, eta, score, weight)
    skew = np.nan_to_num(family.variance_slope(mu) * (block.y - mu) / family.variance(mu))
    return np.array([block.total(squares), skew @ counts, counts.sum()])
