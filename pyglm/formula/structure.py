"""The columns of a model matrix, and the design that holds them for some rows."""

from functools import cached_property, lru_cache

import pandas as pd

from pyglm.arrays import Array
from pyglm.backends.chunked import MemoryRows
from pyglm.data.complete import Cases
from pyglm.design.chunk import Chunk, few_enough_for_dummies
from pyglm.design.design import Design, centre_and_max_abs
from pyglm.formula import encode, limits
from pyglm.formula.coding import Categorical, Kind, assignment, code_terms
from pyglm.formula.layout import Layout
from pyglm.formula.smooths import SmoothTerm
from pyglm.formula.terms import Terms
from pyglm.formula.unseen import AveragedLayout

_MERGED_CELLS = 64


class Structure:
    """The columns of the model matrix: the same for any rows with these kinds of variable."""

    def __init__(self, terms: Terms, kinds: dict[str, Kind]) -> None:
        self.kinds, self.intercept = kinds, terms.intercept
        self.coded = code_terms(terms, kinds)
        limits.check_cells(self.coded, kinds)
        self.assign = assignment(self.coded, terms.intercept)
        self._layouts: dict[int, Layout] = {}

    @cached_property
    def names(self) -> pd.Index:
        names = [name for term in self.coded for name in term.names()]
        return pd.Index(["(Intercept)"] * self.intercept + names)

    @cached_property
    def smooths(self) -> tuple[SmoothTerm, ...]:
        return tuple(
            own
            for number, term in enumerate(self.coded, 1)
            if term.smooth
            for own in term.smooth.terms(number, int(self.assign.searchsorted(number)))
        )

    def layout(self, merged: int = _MERGED_CELLS) -> Layout:
        if merged not in self._layouts:
            self._layouts[merged] = Layout(self.coded, self.kinds, self.intercept, merged)
        return self._layouts[merged]

    def design(
        self,
        cases: Cases,
        levels: dict[str, Array],
        values: dict[str, Array],
        threads: int | None,
        shares: dict[str, Array] | None = None,
    ) -> Design:
        """The design of these cases, given the level of each factor in each row.

        The factors in `shares` have one more level, which is that average of the others.
        """
        layout = self.layout(0)
        raw = 1 + len(layout.products) + layout.cells
        expand = few_enough_for_dummies(cases.n, raw)
        layout = layout if expand else self.layout()
        layout = AveragedLayout(layout, shares) if shares else layout
        columns, low, high = encode.numeric_columns(layout, cases)
        codes = encode.factor_codes(layout, cases, levels)
        rows = MemoryRows(
            Chunk(columns, centre_and_max_abs(low, high)[0], codes, values, expand), threads
        )
        return encode.assemble(layout, rows, low, high, encode.multiplier_max_abs(codes))


def structure_of(terms: Terms, kinds: dict[str, Kind]) -> Structure:
    """The structure, cached, since building it is most of the work of a small fit."""
    # 1, 1.0 and True are equal as keys but are printed differently.
    types: object = tuple(type(k.levels[-1]) for k in kinds.values() if isinstance(k, Categorical))
    return _structure(terms, tuple(kinds.items()), types)


@lru_cache(32)
def _structure(terms: Terms, kinds: tuple[tuple[str, Kind], ...], types: object) -> Structure:
    return Structure(terms, dict(kinds))
