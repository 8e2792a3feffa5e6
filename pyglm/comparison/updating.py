"""The same call again, with another formula or other arguments."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyglm.call import Call, check_dispersion, further_formulas, with_formulas
from pyglm.comparison.scope import has_dot, labelled, main_terms, scope_of, terms_of, updated
from pyglm.control import Control
from pyglm.errors import GLMError, listing
from pyglm.families import as_family
from pyglm.formula.coding import Categorical
from pyglm.formula.kinds import contrast_wishes
from pyglm.formula.model import Model
from pyglm.formula.scope import caller_names
from pyglm.formula.strata import with_strata
from pyglm.formula.terms import Terms
from pyglm.inference.sampling import read_data
from pyglm.model_frame.bounds import within_terms
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.matrix import MatrixModel
from pyglm.model_frame.training import Training
from pyglm.r_names import check_keywords
from pyglm.results.results import Results

_SOLVING = (
    "method",
    "penalty",
    "bounds",
    "control",
    "start",
    "vcov",
    "cluster",
)  # the arguments that leave the rows alone


class Refit(NamedTuple):
    """All that a fit is made from."""

    call: Call
    model: AnyModel
    training: Training


def update(fit: Results, formula: str | None, arguments: dict[str, Any]) -> tuple[Refit, bool]:
    """What `Fit.update` asks for, and whether the response or its weights may have changed."""
    family = as_family(arguments.get("family", fit.call.family))
    further = further_formulas(family)
    check_dispersion(family, arguments)
    check_keywords("glm", [lambda data: None, Call], arguments, further)
    if "family" in arguments:
        arguments["family"] = family
    if "control" in arguments:
        arguments["control"] = arguments["control"] or Control()
    changed = bool(arguments.keys() - set(_SOLVING))
    if further or fit.call.formulas:
        given = {name: arguments.pop(name, fit.call.formulas.get(name)) for name in further}
        if fit.formula is not None or any(given.values()):
            main, _, later = with_formulas(formula or "", family, {})
            new = {name: _updated_part(fit, name, text) for name, text in (given | later).items()}
            _, arguments["family"], arguments["formulas"] = with_formulas("", family, new)
            formula = formula and main
    old = main_terms(fit.model)
    terms = None if formula is None else updated(old, formula)
    names = ChainMap[str, Any](caller_names(), remembered(fit))  # type: ignore[arg-type]
    request = refit(fit, terms, fit.training, names, **arguments)
    return request, changed or bool(terms and terms.response != old.response)


def _updated_part(fit: Results, name: str, text: str | None) -> str | None:
    """A further formula, in which a dot stands for the terms that its predictor had."""
    if not (isinstance(text, str) and has_dot(text)) or text == fit.call.formulas.get(name):
        return text
    layout, terms = fit.layout, terms_of(fit.model)
    own = [
        c
        for p, c in zip(layout.predictors, layout.columns, strict=True)
        if (p.argument or p.name) == name
    ]
    old = terms.subset(np.unique(fit.model.assign[own[0]]).tolist() if own else [0])
    return replace(updated(replace(old, offsets=(), groups=()), text), response=None).formula()


def refit(
    fit: Results,
    terms: Terms | None,
    training: Training,
    names: Mapping[str, Any],
    **arguments: Any,
) -> Refit:
    """The fit's request with other terms, if they are given, and these arguments changed."""
    if terms is not None and fit.call.bounds is not None:
        arguments.setdefault("bounds", within_terms(fit.call, fit.layout, terms))
    if fit.formula is None:
        model, training = _fewer_columns(fit, terms, training, arguments)
        return Refit(replace(replace(fit.call, start=None), **arguments), model, training)
    data = arguments.pop("data", None)
    call = replace(_with_terms(fit, terms), **arguments)
    return Refit(call, *read_data(call, training.source if data is None else data, names))


def encode(
    fit: Results, terms: Terms, training: Training, names: Mapping[str, Any]
) -> tuple[AnyModel, Training]:
    """The model and rows of the fit's data under other terms."""
    if fit.formula is None:
        return _fewer_columns(fit, terms, training, {})
    return read_data(_with_terms(fit, terms), training.source, names)


def remembered(fit: Results) -> dict[str, Any]:
    """The caller's functions and constants that the formula used, which may be out of sight now."""
    if not isinstance(fit.model, Model):
        return {}
    memory = fit.model.memory
    constants = {name[1:]: value for name, value in memory.state.items() if name[0] == "$"}
    return constants | memory.objects


def names_as_fitted(fit: Results) -> Mapping[str, Any]:
    """The caller's names, where those that the fit used mean what they meant then."""
    return ChainMap(remembered(fit), caller_names())  # type: ignore[arg-type]


def _with_terms(fit: Results, terms: Terms | None) -> Call:
    if terms is None:
        return replace(fit.call, start=None)
    contrasts = fit.call.contrasts
    # Those of factors that have left the formula would be refused.
    if contrasts and isinstance(fit.model, Model) and not fit.call.formulas:
        factors = [name for name, kind in fit.model.kinds.items() if isinstance(kind, Categorical)]
        gone = set(factors) - {variable.label for variable in terms.variables}
        contrasts = {k: v for k, v in contrast_wishes(contrasts, factors).items() if k not in gone}
    return replace(
        fit.call,
        formula=with_strata(terms.formula(), fit.call.strata),
        contrasts=contrasts,
        start=None,
    )


def _fewer_columns(
    fit: Results, terms: Terms | None, training: Training, arguments: Mapping[str, Any]
) -> tuple[AnyModel, Training]:
    """The model and rows of a `glm_fit` fit with only these of its columns."""
    model = fit.model
    assert isinstance(model, MatrixModel)
    if refused := [name for name in arguments if name not in _SOLVING]:
        raise GLMError(f"To change {listing(refused)} of a fit by glm_fit, call glm_fit again.")
    if terms is None:
        return model, training
    present, wanted = scope_of(model), labelled(terms)
    if set(wanted) - set(present) or terms.response or terms.intercept > model.intercept:
        raise GLMError(
            f"A fit by glm_fit can only lose columns, of {listing(present.values(), 10)}. "
            "For more, call glm_fit again."
        )
    kept = np.array([terms.intercept, *(term in wanted for term in present)])[model.assign]
    given = kept[model.add_intercept :]
    constant = model.constant if terms.intercept else None
    fewer = replace(
        model,
        columns=tuple(name for name, keep in zip(model.columns, given, strict=True) if keep),
        add_intercept=model.add_intercept and terms.intercept,
        constant=None if constant is None else int(given[:constant].sum()),
    )
    return fewer, replace(training, design=training.design.select(np.flatnonzero(kept)))
