"""The rows that a table or a plot describes: the fit's own, or new ones."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pyglm.arrays import Array
from pyglm.data.complete import where
from pyglm.data.frame import Frame
from pyglm.data.variables import Variable, take
from pyglm.design.design import Design
from pyglm.effects.slices import ColumnSubset
from pyglm.errors import GLMError
from pyglm.formula.expression import Expression
from pyglm.formula.model import argument
from pyglm.formula.response import numeric
from pyglm.formula.scope import Memory, Scope
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.training import Training

T = TypeVar("T")
Given: TypeAlias = str | ArrayLike  # a column's name, an expression, or values


@dataclass(frozen=True)
class Sample:
    """Rows whose table is in memory."""

    source: Training  # for new rows too: a design, and the table that it was made from
    design: Design  # its rows, with any values that were added
    offsets: tuple[Expression, ...]  # the parts of the offset that are made from columns
    unseen: str = field(default="nan", kw_only=True)  # as the design treats new levels

    @property
    def frame(self) -> Frame:
        frame, n = self.source.frame, self.design.rows.n
        return Frame({"": range(n)}) if frame is None else frame

    def check(self, columns: Collection[str]) -> None:
        for name in (name for name in columns if name not in self.frame):
            raise GLMError(
                f"The formula took {name!r} from outside the data, so it cannot be read again. "
                "Make it a column of the data, and fit again."
            )

    def columns(self, names: Collection[str]) -> ColumnSubset:
        """These columns as they were first read, on the rows in use."""
        self.check(names)
        frame, rows = self.frame, self.source.rows
        return ColumnSubset(
            frame, {n: take(frame.variable(n), rows) for n in names}, self.design.rows.n
        )

    def examples(self, names: Collection[str], model: AnyModel) -> ColumnSubset:
        """Enough rows of these columns to show their range, levels and spread."""
        return self.columns(names)

    def map(self, function: Callable[["Sample"], T], names: Collection[str]) -> Iterator[T]:
        """The function's result for each partition, read into memory with these columns."""
        yield function(self)

    def evaluate(self, role: str, given: Given) -> Variable:
        """A column's name, an expression or an array, as a variable on the rows in use."""
        return take(argument(Scope(self.frame, Memory(), {}), role, given)[1], self.source.rows)

    def with_read(self, key: str, given: object, read: Callable[["Sample"], Array]) -> "Sample":
        """These rows with `read`'s result as the value `key` of their blocks."""
        rows = replace(self.source, design=self.design).with_values(**{key: read(self)})
        return replace(self, design=self.design.with_rows(rows))

    def with_amounts(self, key: str, role: str, given: Given) -> "Sample":
        """These rows with weights or exposures, checked to be finite and not negative."""
        return self.with_read(key, given, lambda sample: _amounts(sample, role, given))


def _amounts(sample: Sample, role: str, given: Given) -> Array:
    values = np.asarray(numeric(sample.evaluate(role, given), role), np.float64)
    if (wrong := ~(np.isfinite(values) & (values >= 0))).any():
        place = where(wrong, sample.frame, sample.source.rows)
        raise GLMError(f"{role}= is {values[wrong][0]:g} {place}. It must be 0 or more.")
    return values
