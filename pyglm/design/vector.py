"""The model matrices of several linear predictors, as columns of one design."""

from collections.abc import Callable, Sequence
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
    offset: int = False  # whether the model's offset is added to it; -1 if it is subtracted
    formula: bool = False  # whether `glm` takes its terms as an argument of its name
    constant: bool = False  # whether, without that argument, it has only an intercept
    nuisance: bool = False  # likewise, and that is left out of `coef`. It must come last
    title: str = ""  # of its part of the summary
    vanishes: bool = False  # whether every row has a finite likelihood where it is -infinity
    fixed: bool = False  # whether it is zero, and has no coefficients
    argument: str = ""  # of `glm`, which gives its terms, if that is not its name
    # Whether it is subtracted from all the others, which hold its intercept. It must come last,
    # and its own row of eta is zero.
    location: bool = False
    parameter: str = "theta"  # what a nuisance is the logarithm of
    limits: tuple[str, str] = ("", "")  # what it means to be -inf, or +inf, in every row

    @property
    def in_eta(self) -> bool:
        """Whether its row of eta can be other than zero."""
        return not (self.fixed or self.location)


def coefficient_places(predictors: Sequence[Predictor], columns: Sequence[Array]) -> Array:
    """Two rows: each coefficient's column, and its predictor.

    Coefficients run over the predictors in turn; but those before a location go column by column.
    """
    owners = np.repeat(np.arange(len(columns)), list(map(len, columns)))
    places = np.array([np.concatenate(columns), owners], np.intp)
    if not predictors[-1].location:
        return places
    return places[:, np.lexsort((places[0], owners == len(columns) - 1))]


@dataclass(frozen=True)
class VectorDesign:
    """Predictor k has the `columns[k]` of `base`, in the order of `coefficient_places`."""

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
        return coefficient_places(self.predictors, self.columns)[0]

    @cached_property
    def predictor(self) -> Array:
        """Each coefficient's linear predictor."""
        return coefficient_places(self.predictors, self.columns)[1]

    @property
    def by_predictor(self) -> Array:
        """The positions of the coefficients, for the predictors in turn."""
        return np.argsort(self.predictor, kind="stable")

    def raw(self, coef: Array) -> Array:
        """Raw coefficients by predictors, and by any further axis of `coef`."""
        shape = (len(self.columns), *coef.shape[1:])
        table = np.zeros((self.base.size, *shape))
        table[self.column, self.predictor] = coef
        if self.predictors[-1].location:
            table -= table[:, -1:].copy()
        return self.base.raw(table.reshape(len(table), int(np.prod(shape)))).reshape(
            len(self.max_abs), *shape
        )

    def from_raw(self, sums: Array) -> Array:
        """X'v for each coefficient, from Z'v with a column for each predictor."""
        table = self.base.from_raw(sums)
        if self.predictors[-1].location:
            table[:, -1] = -table[:, :-1].sum(1)
        return table[self.column, self.predictor]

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
        if self.predictors[-1].location:
            coding = coding[:, np.argsort(self.by_predictor)]
        max_abs = np.concatenate([[1.0], np.tile(base.max_abs, len(parts))])
        return Design(base.rows, self.shift, coding, max_abs, False)


AnyDesign = Design | VectorDesign
