"""The rows that a table or a picture describes: the fit's own, or new ones."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.capacity import lacks_memory
from pyglm.control import Control
from pyglm.data.complete import complete_cases, where
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Multi, Variable
from pyglm.design.design import Design
from pyglm.errors import GLMError, listing
from pyglm.formula.expression import Expression
from pyglm.formula.kinds import single
from pyglm.formula.model import Model, argument
from pyglm.formula.response import Roles, numeric, row_values
from pyglm.formula.scope import Memory, Scope
from pyglm.results.results import Results
from pyglm.sources.chunked import MemoryRows
from pyglm.sources.large import Gathered, large_table
from pyglm.training.large import parsed
from pyglm.training.table import role_variables
from pyglm.training.training import Training, padded

_WORKING_COLUMNS = 6  # such as weights and offsets, that are gathered beside the data's


@dataclass(frozen=True)
class Sample:
    source: Training  # for new rows too: a design, and the table that it was made from
    design: Design  # its rows, with any values that were added
    offsets: tuple[Expression, ...] = ()  # the parts of the offset that are made from columns
    added: dict[str, Array] = field(default_factory=dict)

    @property
    def rows(self) -> Array | None:
        """The positions in the table of the design's rows; None for all."""
        return self.source.rows

    @property
    def frame(self) -> Frame:
        """The table. Where it is in files or on a cluster, each column read comes into memory."""
        frame, n = self.source.frame, self.design.rows.n
        return Frame({"": range(n)}) if frame is None else frame

    @property
    def in_memory(self) -> bool:
        return isinstance(self.design.rows, MemoryRows)

    def variable(self, name: str) -> Variable:
        """A column of the table, as it was first read."""
        if name not in self.frame:
            raise GLMError(
                f"The formula took {name!r} from outside the data, so it cannot be read again. "
                "Make it a column of the data, and fit again."
            )
        self._check_room(name)
        return self.frame.variable(name)

    def column(self, name: str) -> Any:
        """Likewise, on the rows in use."""
        return take(self.variable(name), self.rows)

    def evaluate(self, role: str, given: Any) -> Any:
        """A column's name, an expression or an array, as a variable on the rows in use."""
        self._check_room(role)
        return take(argument(Scope(self.frame, Memory(), {}), role, given)[1], self.rows)

    def _check_room(self, name: str) -> None:
        columns = _WORKING_COLUMNS + len(self.frame.variables)
        if not self.in_memory and (shortfall := lacks_memory(self.frame.n, columns, 2)):
            raise GLMError(
                f"For {name!r}, whole columns must come into memory, {shortfall}. "
                "Pass newdata=, a data frame that holds a sample of the rows."
            )

    def amounts(self, role: str, given: Any) -> Array:
        """Likewise for weights or exposures, which every row must have."""
        values = np.asarray(numeric(self.evaluate(role, given), role), np.float64)
        wrong = ~(np.isfinite(values) & (values >= 0))
        if wrong.any():
            place = where(wrong, self.frame, self.rows)
            raise GLMError(f"{role}= is {values[wrong][0]:g} {place}. It must be 0 or more.")
        return values

    def with_values(self, **values: Array) -> "Sample":
        """These rows, with more values in their blocks."""
        added = self.added | values
        design = self.design.with_rows(self.source.with_values(**added))
        return replace(self, design=design, added=added)


def sample_of(fit: Results, newdata: Any, offset: Any = None, weights: Any = None) -> Sample:
    """The fit's rows with their prior weights, or the complete rows of `newdata`."""
    if newdata is not None:
        source = _encoded(fit, newdata, offset)
    elif offset is not None:
        raise GLMError("offset= belongs to new rows. Pass newdata too.")
    elif fit._training is None:
        raise GLMError("A saved model holds no rows. Pass newdata=, the rows to describe.")
    else:
        source = fit.training
    sample = Sample(
        source, source.design, _offsets(fit, offset, list(getattr(source.frame, "keys", ())))
    )
    return sample if weights is None else sample.with_values(wt=sample.amounts("weights", weights))


def _encoded(fit: Results, newdata: Any, offset: Any) -> Training:
    model = fit.model
    frame = _table(newdata, fit.call.control) if isinstance(model, Model) or model.named else None
    data = frame if isinstance(model, Model) else newdata
    design, rows, index = model.encode(data, offset, "error", fit.call.control.threads)
    if design.rows.n == 0:
        raise GLMError("No rows are left: each row of newdata has a missing value.")
    return Training(design, frame or Frame({"": index}, index), rows)


def _table(data: Any, control: Control) -> Frame:
    table = large_table(data, control)
    if table is None:
        return Frame(data)
    table.parts()  # which counts its rows
    return Gathered(table)


def observed_sample(fit: Results, newdata: Any, offset: Any, weights: Any, y: Any) -> Sample:
    """Likewise, with each row's response. New rows that lack it get a weight of zero."""
    if newdata is None:
        if y is not None or weights is not None:
            raise GLMError("y= and weights= belong to new rows. Pass newdata too.")
        return sample_of(fit, None, offset)
    sample = sample_of(fit, newdata, offset)
    frame, classes = sample.frame, fit.model.classes
    variables, roles = _outcomes(fit, frame, weights, y)
    cases = complete_cases(variables, frame, sample.rows)
    if cases.n == 0:
        raise GLMError("No rows are left: each row of newdata lacks its response or its weight.")
    response = cases.take(str(roles.response))
    if isinstance(response, Factor):
        classes = classes or (False, True)
        unknown = [label for label in response.used() if label not in classes]
        if unknown:
            raise GLMError(
                f"The response has the label(s) {listing(unknown)}, which the fit did not see."
            )
    found = row_values(cases, frame, roles, fit.family, classes)
    values = {
        name: padded(found.get(name, 1) * np.ones(cases.n), cases.rows, frame.n)
        for name in ("y", "wt")
    }
    return sample.with_values(**{k: np.nan_to_num(take(v, sample.rows)) for k, v in values.items()})


def _outcomes(
    fit: Results, frame: Frame, weights: Any, y: Any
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


def _offsets(fit: Results, given: Any, columns: list[str]) -> tuple[Expression, ...]:
    """As in `predict`, an offset that is given replaces `offset=`, or else the formula's."""
    model = fit.model
    if not isinstance(model, Model):
        return ()
    in_formula = model.terms.offsets if given is None or model.offset else ()
    return (*in_formula, *parsed([model.offset if given is None else given], columns))


def take(variable: Variable, rows: Array | slice | None) -> Any:
    if rows is None:
        return variable
    if isinstance(variable, Factor):
        return variable.take(rows)
    if isinstance(variable, Multi):
        return Multi(variable.values[rows], variable.names)
    return variable[rows]
