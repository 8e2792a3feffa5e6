"""R's `step`: selection by AIC, one term at a time."""

from collections.abc import Mapping, Sequence
from copy import copy
from math import isfinite, isnan, nan
from typing import Any, NamedTuple

import numpy as np

from pyglm.arguments import check_count
from pyglm.comparison.by_term import CHANGE_TITLES, RESIDUAL_TITLES
from pyglm.comparison.same_rows import WAY_OUT
from pyglm.comparison.scope import (
    Scope,
    addable,
    described,
    droppable,
    labelled,
    main_terms,
    named,
)
from pyglm.comparison.significance import below_blank
from pyglm.comparison.single_terms import additions, criteria, criterion, deletions
from pyglm.comparison.table import DevianceTable
from pyglm.comparison.updating import names_as_fitted, refit
from pyglm.errors import GLMError, check_choice, listing
from pyglm.fit import Fit, estimate
from pyglm.formula.terms import parse_formula
from pyglm.model_frame.coefficients import AnyModel
from pyglm.r_names import explaining
from pyglm.refusals import check_offered
from pyglm.results.results import Results


class _Move(NamedTuple):
    name: str  # such as "- Age"
    term: frozenset[str]
    df: float
    deviance: float
    aic: float


@explaining
def step(
    fit: Fit,
    scope: str | Sequence[str] | Mapping[str, str] | None = None,
    direction: str = "both",
    k: float = 2,
    *,
    steps: int = 1000,
    trace: bool = False,
) -> Fit:
    """Drop or add the term that most lowers the AIC, until none does. Marginality is respected.

    Args:
        scope: The largest model, as a formula in which `.` is the fit's terms; or
            `{"lower": ..., "upper": ...}`. By default the fit is the largest.
        direction: `"both"`, `"backward"` or `"forward"`.
        k: The penalty for each parameter: 2 for the AIC, `log(fit.nobs)` for the BIC.
        steps: The most steps to take.
        trace: Whether to print the choices at each step.

    Returns:
        The chosen fit. Its `steps` is a table of the path that led to it.

    >>> step(glm("Purchased ~ Age + Gender + EstimatedSalary", ads, binomial())).formula
    'Purchased ~ Age + EstimatedSalary'
    """
    if not hasattr(fit, "call"):
        raise GLMError(f"step takes a fit, not a {type(fit).__name__}.")
    check_offered(fit.call, "step")
    check_choice("direction", direction, ("both", "backward", "forward"))
    check_count("steps", steps, 0)
    if not isfinite(criterion(fit, k)):
        raise GLMError(
            f"The AIC of this {fit.family.name} fit is {fit.aic}, so step cannot use it. "
            "Choose terms by the tests of drop1 and add1."
        )
    lower, upper = _limits(fit.model, scope)
    start, training, names = fit, fit.training, names_as_fitted(fit)
    path = [_stage(fit, "", k)]
    while len(path) <= steps:
        present = labelled(main_terms(fit.model))
        drops = {} if direction == "forward" else droppable(present, lower)
        adds = {} if direction == "backward" else addable(present, upper)
        moves = _moves(fit, start, drops, adds, k, names)
        if trace:
            print(_choices(fit, moves, "Step" if fit is not start else "Start", k), end="\n\n")
        if not (move := moves[0]).term:
            break
        chosen = [
            label for t, label in (present | adds).items() if (t in present) != (t == move.term)
        ]
        terms = parse_formula(main_terms(fit.model).formula(chosen))
        fit = estimate(*refit(start, terms, training, names))
        if fit.nobs != start.nobs:
            raise GLMError(
                f"The step {move.name!r} changes the rows in use from {start.nobs:,} to "
                f"{fit.nobs:,}, so the AICs cannot be compared. {WAY_OUT}"
            )
        path.append(_stage(fit, move.name, k))
        if path[-1].aic >= path[-2].aic + 1e-7:  # the choice had held the dispersion fixed
            break
    fit = copy(fit)
    fit.steps = _path_table(path, start, fit)
    return fit


def _limits(model: AnyModel, scope: Any) -> tuple[Scope, Scope]:
    present = labelled(main_terms(model))
    if scope is None:
        return {}, present
    limits = scope if isinstance(scope, Mapping) else {"upper": scope}
    for name in limits:
        check_choice("scope", name, ("lower", "upper"))
    lower = named(model, limits.get("lower") or [], main=True)
    upper = named(model, limits["upper"], main=True) if limits.get("upper") else {}
    if absent := [label for term, label in lower.items() if term not in present]:
        raise GLMError(f"The lower scope has {listing(absent)}, which the model lacks.")
    if upper and (absent := [label for term, label in present.items() if term not in upper]):
        raise GLMError(f"The upper scope lacks {listing(absent)}. Write it as '~ . + more'.")
    return lower, upper


def _moves(
    fit: Results, start: Results, drops: Scope, adds: Scope, k: float, names: Mapping[str, Any]
) -> list[_Move]:
    """The best first. Staying put is among them, unless some term adds nothing to the rank."""
    moves = [_Move("<none>", frozenset(), nan, fit.deviance, criterion(fit, k))]
    if drops:
        moves += _scored(fit, "-", drops, deletions(fit, drops, "deviance", main=True).small, k)
    if redundant := [move for move in moves if move.df == 0]:
        return redundant[-1:]
    if adds:
        moves += _scored(fit, "+", adds, additions(fit, adds, "deviance", names, start).large, k)
    return sorted((m for m in moves if m.df != 0 and not isnan(m.aic)), key=lambda move: move.aic)


def _scored(fit: Results, sign: str, terms: Scope, models: Any, k: float) -> list[_Move]:
    rows = zip(terms, models[1:], criteria(fit, models, k)[1:], strict=True)
    return [
        _Move(f"{sign} {terms[term]}", term, abs(rank - models[0, 1]), deviance, aic)
        for term, (deviance, rank), aic in rows
    ]


def _stage(fit: Results, name: str, k: float) -> _Move:
    return _Move(name, frozenset(), fit.df_residual, fit.deviance, criterion(fit, k))


def _choices(fit: Results, moves: list[_Move], title: str, k: float) -> DevianceTable:
    names, _, df, deviance, aic = zip(*moves, strict=True)
    heading = f"{title}:  AIC={criterion(fit, k):.2f}\n{described(fit.model)}\n"
    columns = {"df": df, "resid_deviance": deviance, "aic": aic}
    titles = {"df": "Df", "resid_deviance": "Deviance", "aic": "AIC"}
    return DevianceTable.of(names, columns, heading, titles)


def _path_table(path: list[_Move], first: Results, last: Results) -> DevianceTable:
    names, _, df, deviance, aic = zip(*path, strict=True)
    columns = below_blank({"df": np.diff(df), "deviance": abs(np.diff(deviance))})
    columns |= {"resid_df": df, "resid_deviance": deviance, "aic": aic}
    heading = (
        f"Stepwise Model Path\nAnalysis of Deviance Table\n\nInitial Model:\n"
        f"{described(first.model)}\n\nFinal Model:\n{described(last.model)}\n"
    )
    return DevianceTable.of(
        names, columns, heading, CHANGE_TITLES | RESIDUAL_TITLES | {"aic": "AIC"}
    )
