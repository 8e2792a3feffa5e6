"""Whether each variable is numeric or a factor: inferred in the fit, and imposed on new data."""

from collections.abc import Collection, Mapping
from typing import Any

from pyglm.data.complete import where
from pyglm.data.frame import Frame
from pyglm.data.text import refuse_numbers_as_text
from pyglm.data.variables import Factor, Multi, Variable, refuse_padded
from pyglm.errors import GLMError, listing, suggestion
from pyglm.formula import limits
from pyglm.formula.coding import Categorical, Kind, Numeric
from pyglm.formula.contrasts import contrast
from pyglm.formula.expression import parse_expression
from pyglm.formula.operators import as_factor
from pyglm.formula.response import numeric
from pyglm.formula.unseen import WAYS_OUT, substituted


def single(variable: Variable) -> Variable:
    """A matrix of one column as that column, which R names without a suffix."""
    return (
        variable.values[:, 0]
        if isinstance(variable, Multi) and len(variable.names) == 1
        else variable
    )


def infer_kind(variable: Variable, name: str, n: int, spec: object = None) -> Kind:
    """How to code a variable, given its values on the `n` rows in use."""
    if not isinstance(variable, Factor):
        return Numeric(variable.names) if isinstance(variable, Multi) else Numeric()
    levels = variable.levels if variable.logical else variable.used()
    refuse_padded(variable, name)
    if variable.text:
        refuse_numbers_as_text(levels, n, name)
    limits.check_levels(name, len(levels), n)
    if len(levels) < 2:
        raise GLMError(
            f"The factor {name!r} has only the level {listing(levels)} in the rows used, so it "
            "can explain nothing. Leave it out of the formula."
        )
    levels = variable.in_order(levels)
    if variable.first is not None and variable.reference() is None:
        raise GLMError(f"{name!r} has no level {variable.first!r}, only {listing(levels, 10)}.")
    return Categorical(levels, contrast(variable.contrast if spec is None else spec, levels, name))


def contrast_wishes(
    contrasts: Mapping[str, Any] | None, factors: list[str], others: Collection[str] = ()
) -> dict[str, Any]:
    """The `contrasts=` argument, by the labels of the model's factors.

    It may also name `others`, such as the variables of terms that were taken out.
    """
    if contrasts is None:
        return {}
    if not isinstance(contrasts, Mapping):
        raise GLMError("contrasts= must map factors to their coding, such as {'Gender': 'sum'}.")
    specs = {}
    for key, spec in contrasts.items():
        calls = (f"{function}({key})" for function in ("factor", "C", "as.factor", "addNA"))
        spellings = (key, f"`{key}`", *calls)
        name = next((s for s in (*spellings, _label(key)) if s in factors), None)
        if name is not None:
            specs[name] = spec
        elif not any(s in others for s in spellings):
            hint = suggestion(key, factors) if factors else "The model has none."
            raise GLMError(f"contrasts= names {key!r}, which is not a factor here. {hint}")
    return specs


def _label(key: object) -> str:
    """An expression as R spaces it; or else the key as it is."""
    try:
        return parse_expression(str(key)).label
    except GLMError:
        return str(key)


def as_fitted(variable: Variable, kind: Kind, name: str, frame: Frame, unseen: str) -> Variable:
    """A variable of new data, in the form that the fit had it."""
    if isinstance(kind, Numeric):
        if kind.smooth:
            return variable
        if len(kind.suffixes) == 1:
            return numeric(single(variable), name)
        if not (isinstance(variable, Multi) and len(variable.names) == len(kind.suffixes)):
            raise GLMError(f"{name!r} must have {len(kind.suffixes)} columns, as in the fit.")
        return variable
    found = as_factor(variable)
    known = found.recoded(kind.levels)
    if known.codes.min(initial=0) >= 0 or not (new := (known.codes < 0) & (found.codes >= 0)).any():
        return known
    if unseen == "error":
        raise GLMError(
            f"{name!r} has the level(s) {listing(found.take(new).used())} "
            f"{where(new, frame, None)}, which the fit did not see; it saw "
            f"{listing(kind.levels)}. {WAYS_OUT} "
            "In a formula, lump() pools new levels with the rare ones, if there are any."
        )
    return substituted(known, new, kind, unseen)
