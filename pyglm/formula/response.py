"""Validation and encoding of the response, the weights and the offset."""

from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.complete import Cases, where
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Level, Multi, Variable, label, numbers
from pyglm.errors import GLMError, listing, warn
from pyglm.families import Family, VectorFamily
from pyglm.formula.levels import RowWeights
from pyglm.formula.operators import as_factor

_MOST_CLASSES = 2_000


class Roles(NamedTuple):
    """The names, among the cases' variables, of what is not a predictor."""

    response: str | None = None
    weights: str | None = None
    freq_weights: str | None = None
    offsets: tuple[str, ...] = ()


def numeric(variable: Variable, name: str) -> Array:
    """One column of numbers, not copied if it is one already."""
    if isinstance(variable, Multi):
        raise GLMError(f"{name!r} must be one column, but it has {len(variable.names)}.")
    return numbers(variable, name) if isinstance(variable, Factor) else variable


def offset_values(cases: Cases, roles: Roles) -> dict[str, Array]:
    offsets = [cases.take(name) for name in roles.offsets]
    if len(offsets) > 1:
        return {"offset": np.sum(offsets, axis=0, dtype=np.float64)}
    return {"offset": offsets[0]} if offsets else {}


def row_values(
    cases: Cases, frame: Frame, roles: Roles, family: Family, classes: tuple[Level, ...]
) -> dict[str, Array]:
    """The values that a `Block` holds for each row, checked against the family."""
    assert roles.response is not None
    values = offset_values(cases, roles) | _response(cases, frame, roles.response, family, classes)
    if isinstance(family, VectorFamily):
        _check_responses(cases, frame, roles.response, family, values)
    factors = [values["trials"]] if "trials" in values else []
    for name in filter(None, (roles.weights, roles.freq_weights)):
        _check_range(cases, frame, name, (0, np.inf), False, "weights must not be negative")
        factors.append(cases.take(name))
    if roles.freq_weights:
        values["freq"] = factors[-1]
    if factors:
        values["wt"] = (
            factors[0] if len(factors) == 1 else np.prod(factors, axis=0, dtype=np.float64)
        )
    return values


def row_weights(cases: Cases, roles: Roles) -> RowWeights:
    """The rows in use with their prior weights, as `row_values` will give them once it can."""
    factors = [cases.take(name) for name in (roles.weights, roles.freq_weights) if name]
    if roles.response and isinstance(cases.variables[roles.response], Multi):
        factors.append(cases.take(roles.response).values.sum(1))
    # Negative weights are refused later, by name.
    return RowWeights(cases.rows, abs(np.prod(factors, axis=0, dtype=float)) if factors else None)


def response_classes(response: Variable, name: str, family: Family) -> tuple[Level, ...]:
    """The classes of the response, the reference first; empty if it is numeric."""
    if family.categorical:
        classes = _several_classes(labels := as_labels(response, name, family), name, family)
        if family.ordered and isinstance(labels, Factor) and labels.unsorted:
            raise GLMError(
                f"The response {name!r} is text, whose labels {listing(classes)} have no order. "
                "List them from lowest to highest, as in ordered(y, levels = c('low', 'high')), or "
                "make the column a pandas Categorical."
            )
        return classes
    if not isinstance(response, Factor):
        return ()
    if response.logical:
        return response.levels
    if not family.takes_labels:
        try:
            numbers(response, name)  # raises, naming the labels
        except GLMError as error:
            advice = "If they are classes, use binomial(), multinomial() or ordinal()."
            raise GLMError(f"{error} {advice}") from None
    declared = len(response.levels) == 2 and not response.unsorted
    classes = _in_order(response, response.levels if declared else response.used())
    if len(classes) != 2:
        raise GLMError(
            f"The response {name!r} has the label(s) {listing(classes)}, but {family.name} needs "
            f"two. Name the event, as in I({name} == {classes[-1]!r})"
            + (", or use multinomial()." if len(classes) > 2 else ".")
        )
    return classes


def classes_with_weight(
    cases: Cases, roles: Roles, classes: tuple[Level, ...], whole: bool = True
) -> tuple[Level, ...]:
    """Without the empty ones, with a warning: an ordered class needs weight for its threshold.

    Unless the cases are the `whole` data, they show which labels occur, but not their weights.
    """
    assert roles.response is not None
    name, weights = roles.response, np.ones(cases.n)
    for given in filter(None, (roles.weights, roles.freq_weights) * whole):
        weights *= cases.take(given) != 0
    y = cases.take(name)
    if isinstance(y, Multi):
        declared, totals = classes, weights @ abs(y.values) + (not whole)
    elif isinstance(y, Factor) or not weights.all():
        y = as_factor(y)
        declared, totals = y.levels, np.bincount(y.codes, weights, len(y.levels))
    else:
        return classes
    empty = [level for level, total in zip(declared, totals, strict=True) if not total]
    kept = tuple(level for level in classes if level not in empty)
    if len(kept) < 2:
        raise GLMError(f"The response {name!r} needs two or more classes with positive weight.")
    if empty:
        warn(
            f"The response {name!r} has no observations of {listing(empty)}, which the model "
            "leaves out."
        )
    return kept


def as_labels(response: Variable, name: str, family: Family) -> Variable:
    """The response, with a multinomial's whole numbers as labels."""
    if not family.categorical or isinstance(response, Factor | Multi):
        return response
    if response.dtype.kind == "f" and (fractions := response[response % 1 > 0]).size:
        raise GLMError(
            f"The response {name!r} holds {label(float(fractions[0]))}, but {family.name} needs "
            f"labels. If each value is a class, write factor({name})."
        )
    return as_factor(response)


def _in_order(response: Factor, levels: tuple[Level, ...]) -> tuple[Level, ...]:
    classes = response.in_order(levels)
    if response.first in classes:
        classes = (response.first, *(c for c in classes if c != response.first))
    return classes


def _several_classes(response: Factor | Multi, name: str, family: Family) -> tuple[Level, ...]:
    classes = response.names if isinstance(response, Multi) else response.used()
    if len(classes) > _MOST_CLASSES:
        raise GLMError(
            f"The response {name!r} has {len(classes):,} classes, and {family.name} takes at most "
            f"{_MOST_CLASSES:,}. Group them, or for a count or a measurement use another family."
        )
    if len(set(classes)) < max(len(classes), 2):
        raise GLMError(
            f"The response {name!r} has the class(es) {listing(classes)} in the rows used, but "
            f"{family.name} needs two or more, all different."
        )
    return classes if isinstance(response, Multi) else _in_order(response, classes)


def _response(
    cases: Cases, frame: Frame, name: str, family: Family, classes: tuple[Level, ...]
) -> dict[str, Array]:
    y = as_labels(cases.take(name), name, family)
    if isinstance(y, Multi):
        multinomial = family.categorical
        if not multinomial and (not family.takes_labels or len(y.names) != 2):
            raise GLMError(
                f"The response {name!r} has {len(y.names)} columns. Binomial takes two, as "
                "cbind(successes, failures), and multinomial a count for each class."
            )
        _check_range(cases, frame, name, (0, np.inf), False, "counts must not be negative")
        trials = y.values.sum(1)
        divisor = np.where(trials > 0, trials, 1.0)
        if not multinomial:
            return {"y": y.values[:, 0] / divisor, "trials": trials}
        table = class_counts(y, classes)
        shares = {f"share{k}": counts / divisor for k, counts in enumerate(table.T)}
        return {"y": table.argmax(1), "trials": trials, **shares}
    if isinstance(y, Factor):
        codes = y.recoded(classes).codes
        if family.open_range:
            raise GLMError(f"The response {name!r} is TRUE or FALSE. Use binomial().")
        return {"y": codes}
    _check_range(cases, frame, name, family.mu_range, family.open_range, _range_rule(family))
    return {"y": y}


def class_counts(y: Multi, classes: tuple[Level, ...]) -> Array:
    """The columns of counts, without those of classes that the model left out."""
    kept = [name in classes for name in y.names]
    return y.values[:, kept] if len(y.names) > sum(kept) == len(classes) else y.values


def _check_responses(
    cases: Cases, frame: Frame, name: str, family: VectorFamily, values: dict[str, Array]
) -> None:
    found = family.rejected(values["y"], trials := values.get("trials"))
    if found is not None and (wrong := found[0]).any():
        first = values["y"][wrong][0] * (1 if trials is None else trials[wrong][0])
        raise GLMError(
            f"{name!r} holds {label(float(first))} and does not suit {family.title} "
            f"{where(wrong, frame, cases.rows)}: {found[1]}."
        )


def _range_rule(family: Family) -> str:
    """The family's valid responses, in words."""
    low, high = family.mu_range
    if high < np.inf and family.open_range:
        return (
            f"{family.name} needs a response strictly between 0 and 1. With exact 0s or 1s, use "
            "quasibinomial(), or squeeze the n responses to (y * (n - 1) + 0.5) / n (Smithson and "
            "Verkuilen 2006)"
        )
    if high < np.inf:
        rule = f"{family.name} needs a response from {low:g} to {high:g}"
        return rule + ". For counts, write cbind(successes, failures)" * family.takes_labels
    if family.open_range:
        return f"{family.name} needs a response above {low:g}. For exact zeros, use tweedie()"
    return f"{family.name} needs a response of {low:g} or more"


def _check_range(
    cases: Cases, frame: Frame, name: str, allowed: tuple[float, float], strict: bool, rule: str
) -> None:
    (least, greatest), (low, high) = cases.ranges[name], allowed
    if min(least) > low and max(greatest) < high:
        return
    if not strict and min(least) >= low and max(greatest) <= high:
        return
    values = numbers(cases.take(name), name).reshape(cases.n, -1)
    wrong = (values <= low) | (values >= high) if strict else (values < low) | (values > high)
    raise GLMError(
        f"{name!r} holds {label(float(values[wrong][0]))} and is out of range "
        f"{where(wrong.any(1), frame, cases.rows)}: {rule}."
    )
