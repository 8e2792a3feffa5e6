"""The model matrices of several linear predictors, as columns of one design."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design import matrices
from pyglm.design.design import Design
from pyglm.design.rows import Rows


class Predictor(NamedTuple):
    """One of a family's linear predictors."""

    name: Any  # a string, or a class's label
    prefix: str = ""  # of its coefficients' names
    inverse_link: Callable[[Array], Array] | None = None  # for `predict(type=name)`
    offset: bool = False  # whether the model's offset is added to it
    formula: bool = False  # whether `glm` takes its terms as an argument of its name
    constant: bool = False  # whether, without that argument, it has only an intercept
    nuisance: bool = False  # likewise, and that is left out of `coef`. It must come last
    title: str = ""  # of its part of the summary
    vanishes: bool = False  # whether every row has a finite likelihood where it is -infinity
    fixed: bool = False  # whether it is zero, and has no coefficients


@dataclass(frozen=True)
class VectorDesign:
    """Predictor k has the `columns[k]` of `base`. Coefficients run over the predictors in turn."""

    base: Design
    predictors: tuple[Predictor, ...]
    columns: tuple[Array, ...]

    @property
    def rows(self) -> Rows:
        return self.base.rows

    @property
    def max_abs(self) -> Array:
        return self.base.max_abs

    @property
    def shift(self) -> Array:
        return self.base.shift[self.column]

    @property
    def size(self) -> int:
        return len(self.column)

    @cached_property
    def column(self) -> Array:
        """Each coefficient's column of `base`."""
        return np.concatenate(self.columns)

    @cached_property
    def predictor(self) -> Array:
        """Each coefficient's linear predictor."""
        return np.repeat(np.arange(len(self.columns)), list(map(len, self.columns)))

    def raw(self, coef: Array) -> Array:
        """Raw coefficients by predictors, and by any further axis of `coef`."""
        shape = (len(self.columns), *coef.shape[1:])
        table = np.zeros((self.base.size, *shape))
        table[self.column, self.predictor] = coef
        return self.base.raw(table.reshape(len(table), int(np.prod(shape)))).reshape(
            len(self.max_abs), *shape
        )

    def from_raw(self, sums: Array) -> Array:
        """X'v for each coefficient, from Z'v with a column for each predictor."""
        return self.base.from_raw(sums)[self.column, self.predictor]

    def with_rows(self, rows: Rows) -> "VectorDesign":
        return replace(self, base=self.base.with_rows(rows))

    def select(self, coefficients: Array | list[int]) -> "VectorDesign":
        kept = np.isin(np.arange(self.size), coefficients)
        columns = (self.column[kept & (self.predictor == k)] for k in range(len(self.columns)))
        return replace(self, columns=tuple(columns))

    def flat(self) -> Design:
        """A design with a column for each coefficient, for its scales only: not for its rows."""
        base = self.base
        parts = [
            matrices.stack(np.zeros((1, len(own))), base.coding[:, own]) for own in self.columns
        ]
        coding = matrices.side_by_side(np.eye(len(parts)), parts)
        max_abs = np.concatenate([[1.0], np.tile(base.max_abs, len(parts))])
        return Design(base.rows, self.shift, coding, max_abs, False)


AnyDesign = Design | VectorDesign
