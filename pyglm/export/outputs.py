"""From a fit's linear predictors to the columns that `predict` gives."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise as neighbours
from math import copysign, inf, nan, pi
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import label
from pyglm.errors import GLMError, check_choice
from pyglm.estimation.boundary import ACTIVE_WITHIN, eta_bounds
from pyglm.estimation.separation import Direction
from pyglm.export import elementary as f
from pyglm.export.graph import Node, Output, as_node, case, known, pairwise, total
from pyglm.export.terms import Description
from pyglm.families import Family, hurdle, multinomial, ordinal, truncated, zero_inflated
from pyglm.families.count_family import CountFamily
from pyglm.families.link import Link
from pyglm.families.value import is_users
from pyglm.formula.unseen import UNSEEN
from pyglm.refusals import check_offered
from pyglm.results.results import Results

Function = Callable[[Node], Node]
Move = tuple[list[Node], float]  # a direction of separation in each predictor; its threshold

_LARGEST_LOG = 150.0  # of a truncated count's mean or theta, as in its density


def _cauchy(x: Node) -> Node:
    return case((x < -1, f.atan(f.divide(as_node(-1.0), x)) / pi), default=0.5 + f.atan(x) / pi)


def _cloglog(x: Node) -> Node:
    return -f.expm1(-f.exp(x))


def _loglog(x: Node) -> Node:
    return f.exp(-f.exp(-x))


# Each distribution function F, and the G for which 1 - F(x) = G(-x).
_DISTRIBUTIONS: dict[str, tuple[Function, Function]] = {
    "logit": (f.plogis, f.plogis),
    "probit": (f.pnorm, f.pnorm),
    "cauchit": (_cauchy, _cauchy),
    "cloglog": (_cloglog, _loglog),
    "loglog": (_loglog, _cloglog),
}


def outputs(fit: Results, kind: str, offset: str | None, unseen: str, random: bool) -> list[Output]:
    """The columns of `fit.predict(type=kind)`."""
    if unseen == "error":
        raise GLMError("An exported model cannot raise an error. unseen='nan' gives it no value.")
    check_choice("unseen", unseen, UNSEEN[1:])
    family, predictors = fit.family, fit.layout.predictors
    parts = [own.name for own in predictors if own.inverse_link]
    check_choice("type", kind, ["response", "link", *parts, *["class"] * family.takes_labels])
    if kind != "link":
        check_offered(fit.call, "a prediction of the response")
    description = Description(fit.model, fit.table_columns or (), unseen, random)
    eta, absent = _finite_part(fit, description, description.offset(offset))
    moves = [_move(fit, description, own) for own in fit.solution.directions]
    found = (_several if fit.layout.several else _single)(fit, kind, eta, moves)
    if kind == "class":
        found = [_likeliest(found, fit.model.classes or (0, 1))]
    return [own._replace(node=case((absent, nan), default=own.node)) for own in found]


def _finite_part(fit: Results, description: Description, offset: Node) -> tuple[list[Node], Node]:
    """The linear predictors before any separation, and the condition that a row has none."""
    plain, shift = _linear(fit, description, fit.solution.coef), cache(description.effects)
    eta = checked = [
        x + (offset + shift(own.prefix * fit.family.symmetric)) * int(own.offset)
        if own.offset
        else x
        for x, own in zip(plain, fit.layout.predictors, strict=True)
    ]
    if any(own.effects for own in fit.solution.directions):  # where opposite infinities may meet
        checked = [*plain, offset, description.effects(bounded=True)]
    return eta, total([*checked, description.unused()]).missing()


def _move(fit: Results, description: Description, direction: Direction) -> Move:
    shares = description.shares(direction.effects)
    return [x + shares for x in _linear(fit, description, direction.vector)], direction.threshold


def _linear(fit: Results, description: Description, coef: Array) -> list[Node]:
    layout = fit.layout
    table = np.zeros((len(layout.predictors), len(fit.model.assign)))
    table[layout.predictor, layout.column] = coef
    eta = [description.product(row) for row in table]
    if layout.predictors[-1].location:
        return [x - eta[-1] for x in eta[:-1]] + [as_node(0.0)]
    return eta


def _diverged(eta: Sequence[Node], moves: Sequence[Move]) -> list[Node]:
    """The predictors, infinite where a direction of separation moves them: the earliest first."""
    limits = [
        [pair for move, t in moves for pair in ((move[k] > t, inf), (move[k] < -t, -inf))]
        for k in range(len(eta))
    ]
    return [case(*own, default=x) for x, own in zip(eta, limits, strict=True)]


def _single(fit: Results, kind: str, predictors: list[Node], moves: list[Move]) -> list[Output]:
    (eta,), family, totals = predictors, fit.family, fit.solution.totals
    for bound in eta_bounds(family) if fit.solution.boundary else ():  # as `onto_boundary`
        unit, inwards = totals.unit(family), copysign(1.0, totals.typical_eta(family) - bound)
        gap, inside = (eta - bound) * (inwards / unit), 2**-52 * max(unit, abs(bound))
        eta = case(
            (gap <= -ACTIVE_WITHIN, eta), (gap < 1e-10, bound + inwards * inside), default=eta
        )
    if moves:  # no exposure, whatever the rate
        eta = case((eta.equals(-inf), eta), default=_diverged([known(eta)], moves)[0])
    return [Output("", eta if kind == "link" else _mean(family, eta))]


def _several(fit: Results, kind: str, finite: list[Node], moves: list[Move]) -> list[Output]:
    family, predictors, eta = fit.family, fit.layout.predictors, _diverged(finite, moves)
    if kind == "link":
        pairs = zip(predictors, eta, strict=True)
        return [Output(label(own.name), x) for own, x in pairs if own.in_eta]
    if is_users(type(family)):
        raise _own_class(family)
    if isinstance(family, multinomial | ordinal):
        softmax = isinstance(family, multinomial)
        found = _softmax(finite, moves) if softmax else _intervals(family.link, eta[:-1])
        return [Output(label(name), p) for name, p in zip(fit.model.classes, found, strict=True)]
    if kind == "dispersion":  # which is exp(c eta), with a c that depends on the family
        inverse: Any = predictors[-1].inverse_link
        return [Output("", f.exp(round(float(np.log(inverse(1.0))), 9) * eta[-1]))]
    if isinstance(family, CountFamily) and kind != "count":
        return [Output("", _with_zeros(family, kind, eta))]
    return [Output("", _mean(family, eta[0]))]


def _own_class(value: Family | Link) -> GLMError:
    return GLMError(
        f"{type(value).__name__} is your own Python class, which runs only in Python. Export "
        "type='link', and apply the inverse of the link to that."
    )


def _mean(family: Family, eta: Node) -> Node:
    link = family.link
    if is_users(type(family)) and type(family).linkinv is not Family.linkinv:
        raise _own_class(family)
    if link.exponent is None or is_users(type(link)):
        return _distribution(link)[0](eta)
    return f.power(eta, as_node(1 / link.exponent)) if link.exponent else f.exp(eta)


def _distribution(link: Link) -> tuple[Function, Function]:
    """F, and 1 - F with all its digits."""
    if is_users(type(link)):
        raise _own_class(link)
    lower, mirror = _DISTRIBUTIONS[link.name]
    return lower, lambda x: mirror(-x)


def _softmax(eta: list[Node], moves: list[Move]) -> list[Node]:
    for move, threshold in moves:  # as `multinomial.at_limit`
        move = [case((x.equals(-inf), x), default=m) for x, m in zip(eta, move, strict=True)]
        least = pairwise(f.maximum, move) - threshold
        eta = [case((m < least, -inf), default=x) for x, m in zip(eta, move, strict=True)]
    largest = pairwise(f.maximum, eta)
    odds = [f.exp(x - largest) for x in eta]
    whole = total(odds)
    return [own / whole for own in odds]


def _intervals(link: Link, cuts: list[Node]) -> list[Node]:
    """Each class's probability, from the tail that it is nearer to; missing if the cuts cross."""
    lower, upper = _distribution(link)
    ends = [(cut, lower(cut), upper(cut)) for cut in cuts]
    inner = [case((a[0] > 0, a[2] - b[2]), default=b[1] - a[1]) for a, b in neighbours(ends)]
    crossed = total(case((b < a, nan), default=0.0) for a, b in neighbours(cuts))
    return [p + crossed for p in (ends[0][1], *inner, ends[-1][2])]


def _with_zeros(family: CountFamily, kind: str, eta: list[Node]) -> Node:
    """The mean, or the zero part, of zero-inflated, hurdle and truncated counts."""
    if isinstance(family, zero_inflated):
        excess, sampled = _distribution(family.zero_link)
        return excess(eta[1]) if kind == "zero" else _times(_mean(family, eta[0]), sampled(eta[1]))
    if family.takes_labels:
        raise GLMError(
            f"This depends on each row's trials under {family.title}, and new rows have none. "
            "Export type='count' or 'link'."
        )
    mean = f.exp(f.clip(eta[0], -_LARGEST_LOG, _LARGEST_LOG))
    theta = as_node(family.theta or inf)
    if family.has_dispersion:
        theta = f.exp(f.clip(eta[-1], -_LARGEST_LOG, _LARGEST_LOG))
    rate = mean if theta.value == inf else theta * f.log1p(mean / theta)  # -log P(0)
    positive = -f.expm1(-rate) if family.discrete else as_node(1.0)
    if isinstance(family, truncated):
        return mean / positive
    assert isinstance(family, hurdle)
    crossing = _distribution(family.zero_link)[0](eta[1])
    return crossing / positive if kind == "zero" else _times(crossing, mean / positive)


def _times(a: Node, b: Node) -> Node:
    """Of positive numbers, without the underflow that is an error in PostgreSQL."""
    return case((f.log(a) + f.log(b) < -700, 0.0), default=a * b)


def _likeliest(probabilities: list[Output], classes: Sequence[Any]) -> Output:
    p = [own.node for own in probabilities]
    if len(p) == 1:
        return Output("", case((p[0] > 0.5, 1.0), (p[0] <= 0.5, 0.0)), classes)
    largest = pairwise(f.maximum, p)
    return Output("", case(*((own.equals(largest), float(k)) for k, own in enumerate(p))), classes)
