"""The bounds of each coefficient, from `bounds=` and from monotone terms."""

from collections.abc import Iterator
from math import inf

import numpy as np

from pyglm.arrays import Array
from pyglm.bounds import Interval, PlainBounds, numbers
from pyglm.call import Call
from pyglm.data.variables import NA_LEVEL
from pyglm.errors import GLMError, listing, suggestion
from pyglm.formula.coding import Categorical, CodedTerm
from pyglm.formula.contrasts import dummies, steps
from pyglm.formula.expression import Expression, calls_in, text
from pyglm.formula.levels import OTHER
from pyglm.formula.model import Model
from pyglm.formula.monotone import SIGNS, sign_of
from pyglm.formula.terms import Terms
from pyglm.model_frame.coefficients import CoefficientLayout
from pyglm.optim.active_set import Bounds


def bounds_of(call: Call, layout: CoefficientLayout) -> Bounds | None:
    """The intersection of all that is asked of each coefficient; None if none is bounded."""
    if not call.constrained:
        return None
    lower, upper = bounds = Bounds.infinite(layout.size)
    for chosen, ends in (*_monotone(call, layout), *_given(call, layout)):
        least, most = numbers(ends)
        lower[chosen] = np.maximum(lower[chosen], least)
        upper[chosen] = np.minimum(upper[chosen], most)
    for j in np.flatnonzero(lower > upper):
        raise GLMError(
            f"The constraints on {layout.names[j]!r} contradict each other: it would be at least "
            f"{lower[j]:g} and at most {upper[j]:g}. Change its bounds, or those of its term."
        )
    intercepts = layout.names[bounds.finite & (layout.assign == 0)]
    if len(intercepts) and (call.penalty is not None or layout.several):
        raise GLMError(
            f"{listing(intercepts)} cannot be bounded in a model with a penalty, or with "
            "several linear predictors. Bound only the slopes."
        )
    return bounds if bounds.finite.any() else None


def _main(layout: CoefficientLayout, *others: str) -> Array:
    """Which coefficients are of the main formula, or of the further formulas named."""
    names = [own.argument or (own.name if own.formula else "") for own in layout.predictors]
    return np.isin(names, ["", *others])[layout.predictor]


def _given(call: Call, layout: CoefficientLayout) -> Iterator[tuple[Array, Interval]]:
    smooth = np.isin(layout.assign, [own.term for own in layout.model.smooths])
    bounds, slopes = call.bounds, np.flatnonzero(_main(layout) & (layout.assign > 0) & ~smooth)
    if isinstance(bounds, tuple):
        yield slopes, bounds
    elif isinstance(bounds, list):
        columns = (
            np.arange(layout.size) if len(bounds) == layout.size and not smooth.any() else slopes
        )
        if len(bounds) != len(columns):
            raise GLMError(
                f"bounds= has {len(bounds)} pairs, but needs one for each of the {len(slopes)} "
                f"columns {listing(layout.names[slopes])}. To give them by name, use a dict."
            )
        yield from zip(columns, bounds, strict=True)
    elif bounds:
        places, shown = _places(layout), layout.names[layout.reported]
        for name, ends in bounds.items():
            if name not in places:
                raise GLMError(
                    f"bounds= names {name!r}, which is no coefficient or term of the model. "
                    + suggestion(name, list(dict.fromkeys([*shown, *places])))
                )
            if smooth[places[name]].any():
                raise GLMError(
                    f"bounds= names {name!r}, which belongs to a smooth. To constrain its shape, "
                    "write increasing(s(x)) or decreasing(s(x))."
                )
            yield places[name], ends


def _places(layout: CoefficientLayout) -> dict[str, Array]:
    """The positions of the coefficients that each name stands for: its own, or its term's."""
    shown, places = layout.reported, dict[str, list[int]]()
    labels = ["", *layout.model.term_labels]
    prefixes = [own.prefix for own in layout.predictors]
    owners = zip(layout.names[shown], layout.predictor[shown], layout.assign[shown], strict=True)
    for j, (name, k, term) in enumerate(owners, shown.start):
        for key in {name, prefixes[k] + labels[term] if term else name}:
            places.setdefault(key, []).append(j)
    return {name: np.array(own) for name, own in places.items()}


def within_terms(call: Call, old: CoefficientLayout, terms: Terms) -> PlainBounds:
    """`bounds=`, without those of the main formula's terms that are not among these."""
    bounds = call.bounds
    if isinstance(bounds, list):
        bounds = {old.names[j]: ends for j, ends in _given(call, old)}
    if not isinstance(bounds, dict):
        return bounds
    # The variables of an interaction may change order, and a matrix's names may need quotes.
    kept = {frozenset(label.replace("`", "").split(":")) for label in terms.labels}
    stays = [frozenset(x.replace("`", "").split(":")) in kept for x in old.model.term_labels]
    stays, places = np.array([terms.intercept, *stays])[old.assign] | ~_main(old), _places(old)
    return {name: ends for name, ends in bounds.items() if stays[places[name]].any()}


def _monotone(call: Call, layout: CoefficientLayout) -> Iterator[tuple[Array, Interval]]:
    """It is the mean that rises, even under a link that falls, such as the inverse.

    A predictor that only inherits the main formula's terms is left free.
    """
    model = layout.model
    if not isinstance(model, Model) or any(callable(model.memory.objects.get(f)) for f in SIGNS):
        return  # the caller has a function of that name
    for variable in (*model.terms.variables, *model.terms.group_variables, *model.terms.offsets):
        _check_place(variable, variable in model.terms.variables)
    with np.errstate(all="ignore"):
        falls = call.family.link.mu_eta(call.family.link.linkfun(np.array([0.5])))[0] < 0
    signs = np.where(_main(layout) & falls, -1, 1) * _main(layout, *call.formulas)
    for number, (term, coded) in enumerate(
        zip(model.terms.terms, model.structure.coded, strict=True), 1
    ):
        for variable in filter(sign_of, term):
            _check_coding(model, coded, variable.label)
            own = signs * sign_of(variable) * _are_steps(model, number, variable)[layout.column]
            yield from ((own > 0, (0, inf)), (own < 0, (-inf, 0)))


def _check_place(variable: Expression, in_term: bool) -> None:
    for node in calls_in(variable.tree):
        if text(node.func) in SIGNS and not (in_term and node is variable.tree):
            raise GLMError(
                f"In {variable.label}: {text(node.func)}() must be the outermost call of a fixed "
                "term, as in increasing(log(x))."
            )


def _check_coding(model: Model, coded: CodedTerm, label: str) -> None:
    """The signs of the coefficients must be those of the changes, in each cell of the others."""
    for name, coding in zip(coded.variables, coded.codings, strict=True):
        kind = model.kinds[name]
        if name != label:
            if not (isinstance(kind, Categorical) and coding == dummies(kind.levels)):
                raise GLMError(
                    f"The term {':'.join(coded.variables)!r} cannot be kept monotone. For a "
                    "monotone effect in each group, write g + increasing(x):g, and leave out "
                    "increasing(x) itself."
                )
        elif isinstance(kind, Categorical) and kind.contrast != steps(kind.levels):
            raise GLMError(f"{label} is coded by its steps, so leave it out of contrasts=.")


def _are_steps(model: Model, number: int, variable: Expression) -> Array:
    """Which columns of this term are constrained.

    A first level has no step to it. Missing and pooled levels, which come last, have no order.
    """
    coded, kind = model.structure.coded[number - 1], model.kinds[variable.label]
    chosen, place = model.assign == number, coded.variables.index(variable.label)
    if isinstance(kind, Categorical):
        pools = any(text(node.func) == "lump" for node in calls_in(variable.tree))
        ordered = [level not in (NA_LEVEL, *[OTHER] * pools) for level in kind.levels[1:]]
        is_step = np.array([False, *ordered])[-len(coded.codings[place].suffixes) :]
        chosen[chosen] = is_step[np.arange(coded.width) // coded.strides()[place] % len(is_step)]
    return chosen
