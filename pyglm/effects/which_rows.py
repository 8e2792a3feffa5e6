"""The rows that a call's `newdata`, `offset`, `weights` and `y` ask for."""

from dataclasses import replace

import numpy as np

from pyglm.backends.large import FileTable, Gathered, large_table
from pyglm.data.complete import complete_cases
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Variable, take
from pyglm.effects.large_sample import LargeSample
from pyglm.effects.sample import Given, Sample
from pyglm.errors import GLMError, check_choice, listing, warn
from pyglm.formula.expression import Expression
from pyglm.formula.kinds import single
from pyglm.formula.model import Model, argument
from pyglm.formula.response import Roles, row_values
from pyglm.formula.scope import Memory, Scope
from pyglm.formula.unseen import UNSEEN
from pyglm.model_frame.large import parsed
from pyglm.model_frame.large_training import LargeTraining
from pyglm.model_frame.table import role_variables
from pyglm.model_frame.training import Training, padded
from pyglm.results.results import Results


def sample_of(
    fit: Results,
    newdata: object,
    offset: Given | None = None,
    weights: Given | None = None,
    unseen: str = "error",
) -> Sample:
    """The fit's rows with their prior weights, or the complete rows of `newdata`."""
    check_choice("unseen", unseen, UNSEEN)
    if newdata is not None:
        source = _encoded(fit, newdata, offset, unseen)
    elif offset is not None:
        raise GLMError("offset= belongs to new rows. Pass newdata too.")
    elif not fit.has_rows:
        raise GLMError("A saved model holds no rows. Pass newdata=, the rows to describe.")
    else:
        source = fit.training
    offsets = _offsets(fit, offset, list(getattr(source.frame, "keys", ())))
    sample = Sample(source, source.design, offsets, unseen="nan" if newdata is None else unseen)
    if isinstance(source, LargeTraining):
        sample = LargeSample(source, source.design, offsets, source.pieces)
    return sample if weights is None else sample.with_amounts("wt", "weights", weights)


def _encoded(fit: Results, newdata: object, offset: Given | None, unseen: str) -> Training:
    model = fit.model
    frame = table_of(newdata, fit) if isinstance(model, Model) or model.named else None
    data = frame if isinstance(model, Model) else newdata
    design, rows, index = model.encode(data, offset, unseen, fit.call.control.threads)
    if design.rows.n == 0:
        raise GLMError("No rows are left: each row of newdata has a missing value.")
    _warn_of_omitted(
        len(index) - design.rows.n, "a missing value" + " or an unseen level" * (unseen == "nan")
    )
    return Training(design, frame or Frame({"": index}, index), rows)


def _warn_of_omitted(count: int, cause: str) -> None:
    if count:
        warn(f"{count:,} row(s) of newdata have {cause}, and are left out of this result.")


def table_of(data: object, fit: Results) -> Frame:
    table = large_table(data, fit.call.control)
    if table is None:
        return Frame(data)
    if isinstance(table, FileTable):
        table.read_as(getattr(fit.model, "column_types", {}))
    table.parts()  # which counts its rows
    return Gathered(table)


def observed_sample(
    fit: Results,
    newdata: object,
    offset: Given | None,
    weights: Given | None,
    y: Given | None,
    unseen: str,
) -> Sample:
    """`sample_of`, with each row's response. New rows that lack it get a weight of zero."""
    if newdata is None:
        if y is not None or weights is not None:
            raise GLMError("y= and weights= belong to new rows. Pass newdata too.")
        return sample_of(fit, None, offset)
    sample = sample_of(fit, newdata, offset, unseen=unseen)
    frame, classes = sample.frame, fit.model.classes
    variables, roles = _response_and_weights(fit, frame, weights, y)
    cases = complete_cases(variables, frame, sample.source.rows)
    if cases.n == 0:
        raise GLMError("No rows are left: each row of newdata lacks its response or its weight.")
    _warn_of_omitted(sample.design.rows.n - cases.n, "no response or no weight")
    response = cases.take(str(roles.response))
    if isinstance(response, Factor):
        classes = classes or (False, True)
        unknown = [label for label in response.used() if label not in classes]
        if unknown:
            raise GLMError(
                f"The response has the label(s) {listing(unknown)}, which the fit did not see."
            )
    found = row_values(cases, frame, roles, fit.family, classes)
    values = {}
    for name in dict.fromkeys(("wt", *found)):
        whole = padded(found.get(name, 1) * np.ones(cases.n), cases.rows, frame.n)
        values[name] = np.nan_to_num(take(whole, sample.source.rows))
    return replace(sample, design=sample.design.with_rows(sample.source.with_values(**values)))


def _response_and_weights(
    fit: Results, frame: Frame, weights: Given | None, y: Given | None
) -> tuple[dict[str, Variable], Roles]:
    """The response and the weights of new rows: as given, or else as the fit's call names them."""
    model, call = fit.model, replace(fit.call, offset=None)
    if weights is not None:
        call = replace(call, weights=weights, freq_weights=None)
    elif any(w is not None and not isinstance(w, str) for w in (call.weights, call.freq_weights)):
        raise GLMError(
            "The fit's weights were an array, so new data needs some too: pass weights=."
        )
    scope = Scope(frame, model.memory if isinstance(model, Model) else Memory())
    if y is not None:
        name, response = argument(scope, "y", y)
    elif isinstance(model, Model) and model.terms.response:
        name, response = model.terms.response.label, single(scope.evaluate(model.terms.response))
    else:
        raise GLMError("A fit to a matrix needs the new rows' response: pass y=.")
    variables, roles = role_variables(call, scope)
    return variables | {name: response}, roles._replace(response=name)


def _offsets(fit: Results, given: Given | None, columns: list[str]) -> tuple[Expression, ...]:
    """As in `predict`, an offset that is given replaces `offset=`, or else the formula's."""
    model = fit.model
    if not isinstance(model, Model):
        return ()
    in_formula = model.terms.offsets if given is None or model.offset else ()
    return (*in_formula, *parsed([model.offset if given is None else given], columns))
