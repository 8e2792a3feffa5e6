"""Fitting the smooths of a formula to the rows in use, which unlike other transforms mgcv does."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.backends.partitions import Partitions
from pyglm.data.complete import Cases
from pyglm.data.partition import Partition
from pyglm.errors import GLMError
from pyglm.formula.coding import Kind, Numeric
from pyglm.formula.column_statistics import Covariates
from pyglm.formula.expression import Expression, calls_in
from pyglm.formula.memory import Memory
from pyglm.formula.scope import Scope
from pyglm.formula.smooth_calls import options_of, smooth_call
from pyglm.formula.smooths import as_matrix, fit_smooth
from pyglm.formula.terms import Terms
from pyglm.model_frame.learning import PartitionedCovariates
from pyglm.parallel import ordered_map, serial_blas

Found = dict[Expression, tuple[ast.Call, dict[str, Any]]]  # each smooth's call and its state


def smooth_kinds(terms: Terms, scope: Scope, cases: Cases, threads: int | None) -> dict[str, Kind]:
    """The kind of each smooth, which is fitted to these cases unless it has been already."""
    found = _smooths(terms, scope.memory)
    new = [variable for variable, (_, state) in found.items() if "smooth" not in state]

    def fit(variable: Expression) -> None:
        _fit(variable, *found[variable], Covariates(as_matrix(cases.take(variable.label)), threads))

    if new:
        with serial_blas():
            list(ordered_map(fit, new, threads if cases.n > 10_000 and new[1:] else 1))
    for variable in (variable for variable in new if "levels" in found[variable][1]):
        cases.variables[variable.label] = scope.evaluate(variable)  # without the unused levels
    return {v.label: Numeric(own["smooth"].names, own["smooth"]) for v, (_, own) in found.items()}


def fit_to_partitions(
    terms: Terms, memory: Memory, parts: Partitions, cases: Callable[[Partition], Cases]
) -> None:
    """Fit each smooth to the cases of all the partitions, and store it in `memory`."""
    if not (found := _smooths(terms, memory)):
        return
    names = [variable.label for variable in found]

    def covariates(part: Partition) -> tuple[dict[str, Array], tuple[int, list[int]]]:
        own = cases(part)
        matrices = {name: as_matrix(own.take(name)) for name in names}
        return matrices, (own.n, [x.shape[1] for x in matrices.values()])

    stored, shapes = parts.derive(covariates)
    if not (n := sum(rows for rows, _ in shapes)):
        return  # which is refused later
    with serial_blas():
        for variable, width in zip(found, shapes[0][1], strict=True):
            _fit(
                variable, *found[variable], PartitionedCovariates(stored, variable.label, n, width)
            )


def _smooths(terms: Terms, memory: Memory) -> Found:
    """The variables that are smooths. One that is not a term of its own is refused."""
    found: Found = {}
    for variable in filter(None, (terms.response, *terms.variables, *terms.group_variables)):
        if node := smooth_call(variable.tree, lambda name: not callable(memory.objects.get(name))):
            key = f"{variable.label}@{calls_in(variable.tree).index(node)}"
            found[variable] = node, memory.state[key]
    for variable in found:
        crossed = any(variable in term for term in terms.terms if len(term) > 1)
        if crossed or variable in (terms.response, *terms.group_variables):
            raise GLMError(
                f"{variable.label} must be a term of its own. For a curve in each group write "
                "s(x, by=g), and for an interaction te(x, z) or ti(x, z)."
            )
    return found


def _fit(variable: Expression, node: ast.Call, state: dict[str, Any], data: Covariates) -> None:
    levels = None
    try:
        if "levels" in state:  # an ordered factor's first level has the code -1, and no smooth
            codes = data.only(slice(-1, None)).distinct()[:, 0].astype(np.intp) + state["ordered"]
            state["levels"] = [state["levels"][code] for code in codes]
            if not (levels := state["levels"][state["ordered"] :]):
                raise GLMError("An ordered factor as by= needs two levels in the rows used.")
        state["smooth"] = fit_smooth(options_of(variable, node, state["options"]), data, levels)
    except GLMError as error:
        raise GLMError(f"In {variable.label}: {error}") from None
