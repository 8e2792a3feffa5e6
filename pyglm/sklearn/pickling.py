"""An estimator's state as plain values, so that its pickle does not depend on pyglm's modules."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from pyglm.control import Control
from pyglm.errors import GLMError
from pyglm.families import Family
from pyglm.families.link import Link
from pyglm.families.value import is_users
from pyglm.fit import Fit, new_fit
from pyglm.formula.model import Model
from pyglm.penalty import Penalty
from pyglm.saving.document import read_penalty, write_penalty
from pyglm.saving.families import read_family, read_link, write_family, write_link
from pyglm.saving.file import content_of, read_content
from pyglm.saving.record import Record, strict
from pyglm.saving.rowless import without_rows
from pyglm.saving.supplied import Supplied

_TAG = "pyglm"  # the first item of a packed value
_NONE = Supplied(None)
_PARAMETERS: dict[type, tuple[Callable[[Any], Any], Callable[[Record], Any]]] = {
    Family: (write_family, lambda record: read_family(record, _NONE)),
    Link: (write_link, lambda record: read_link(record, _NONE)),
    Penalty: (write_penalty, read_penalty),
    Control: (asdict, lambda record: Control(**record.fields)),
}


def packed(value: object) -> object:
    """A fit in the saved format, and likewise a family, link, penalty or control."""
    if isinstance(value, Fit):
        return _packed_fit(value)
    if any(is_users(type(own)) for own in (value, getattr(value, "link", value))):
        return value
    for kind, (write, _) in _PARAMETERS.items():
        if isinstance(value, kind):
            return _TAG, kind.__name__, strict(write(value))
    return value


def unpacked(value: Any) -> Any:
    if not (isinstance(value, tuple) and value and isinstance(value[0], str) and value[0] == _TAG):
        return value
    if value[1] != "Fit":
        (read,) = (read for kind, (_, read) in _PARAMETERS.items() if kind.__name__ == value[1])
        return read(Record(value[2]))
    content, functions, control = value[2:]
    fit = read_content(content, "The pickle", functions, new_fit)
    fit.call = replace(fit.call, control=unpacked(control))
    return fit


def _packed_fit(fit: Fit) -> object:
    """The saved format and the user's functions; or the fit itself, if it cannot be saved."""
    if isinstance(fit.model, Model) and fit.model.memory.trusted and fit.table_columns is None:
        return without_rows(fit)  # an earlier pickle could not save it, and its table is gone
    functions = dict(fit.model.memory.objects) if isinstance(fit.model, Model) else {}
    for own in (fit.family, fit.family.link):
        functions |= {type(own).__name__: own} if is_users(type(own)) else {}
    try:
        state = _TAG, "Fit", content_of(fit), functions, packed(fit.call.control)
        unpacked(state)
    except GLMError:
        return without_rows(fit)
    return state
