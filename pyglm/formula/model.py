"""Everything learnt about a formula from its data, without the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.complete import Cases, complete_cases, where
from pyglm.data.frame import Frame
from pyglm.data.text import refuse_numbers_as_text
from pyglm.data.variables import Factor, Level, Multi, Variable
from pyglm.design.chunk import Chunk
from pyglm.design.design import Design, centre_and_reach
from pyglm.errors import GLMError, listing, suggestion
from pyglm.formula import encode, limits
from pyglm.formula.coding import Categorical, Kind, Numeric, assignment, code_terms
from pyglm.formula.contrasts import contrast, position
from pyglm.formula.expression import parse_expression
from pyglm.formula.layout import Layout
from pyglm.formula.operators import as_factor
from pyglm.formula.response import Roles, numeric, offset_values
from pyglm.formula.scope import Memory, Scope
from pyglm.formula.terms import Terms
from pyglm.sources.chunked import MemoryRows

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
    def names(self) -> Any:
        names = [name for term in self.coded for name in term.names()]
        return pd.Index(["(Intercept)"] * self.intercept + names)

    def layout(self, merged: int = _MERGED_CELLS) -> Layout:
        if merged not in self._layouts:
            self._layouts[merged] = Layout(self.coded, self.kinds, self.intercept, merged)
        return self._layouts[merged]


@lru_cache(32)
def _structure(terms: Terms, kinds: tuple[tuple[str, Kind], ...], types: object) -> Structure:
    return Structure(terms, dict(kinds))


class Encoded(NamedTuple):
    """New data as a design. Rows with a missing value are left out of it."""

    design: Design
    rows: Array | None
    index: Any  # of all the new rows


@dataclass(frozen=True)
class Model:
    formula: str
    terms: Terms
    kinds: dict[str, Kind]
    memory: Memory
    classes: tuple[Level, ...] = ()  # the response's labels, if it has any
    offset: str | bool = False  # the `offset=` expression, or True if it was given as values

    @cached_property
    def structure(self) -> Structure:
        # 1, 1.0 and True are equal as keys but are printed differently.
        types: Any = tuple(
            type(k.levels[-1]) for k in self.kinds.values() if isinstance(k, Categorical)
        )
        return _structure(self.terms, tuple(self.kinds.items()), types)

    @property
    def names(self) -> Any:
        """The coefficients' names."""
        return self.structure.names

    @property
    def assign(self) -> Array:
        """The number of each column's term, from 1, with 0 for the intercept."""
        return self.structure.assign

    @property
    def term_labels(self) -> list[str]:
        return self.terms.labels

    @property
    def intercept(self) -> bool:
        return self.terms.intercept

    def design(
        self, cases: Cases, levels: dict[str, Array], values: dict[str, Array], threads: int | None
    ) -> Design:
        """The design of these cases, given the level of each factor in each row."""
        layout = self.structure.layout(0)
        raw = 1 + len(layout.products) + layout.cells
        expand = cases.n * raw <= 100_000 and cases.n * raw**2 <= 10**7 and raw <= 200
        layout = layout if expand else self.structure.layout()
        columns, low, high = encode.numeric_columns(layout, cases)
        codes = encode.factor_codes(layout, cases, levels)
        rows = MemoryRows(
            Chunk(columns, centre_and_reach(low, high)[0], codes, values, expand), threads
        )
        return encode.assemble(layout, rows, low, high, encode.multiplier_reach(codes))

    def encode(
        self, data: Any, offset: Any = None, unseen: str = "error", threads: int | None = None
    ) -> Encoded:
        """New data, with the levels and transforms that were learnt."""
        frame = data if isinstance(data, Frame) else Frame(data)
        scope = Scope(frame, self.memory)
        variables = {
            v.label: self._as_learnt(scope.evaluate(v), v.label, frame, unseen)
            for v in self.terms.variables
        }
        offsets = self._offsets(scope, offset)
        cases = complete_cases(variables | offsets, frame, threads=threads)
        factors = [name for name, kind in self.kinds.items() if isinstance(kind, Categorical)]
        levels = {name: variables[name].take(cases.rows).codes for name in factors}
        values = offset_values(cases, Roles(offsets=tuple(offsets)))
        return Encoded(self.design(cases, levels, values, threads), cases.rows, frame.index)

    def _offsets(self, scope: Scope, given: Any) -> dict[str, Variable]:
        """An offset that is given replaces the fit's `offset=`, or failing that the formula's."""
        if given is None and self.offset is True:
            raise GLMError(
                "The fit's offset was an array, so new data needs one too: pass offset= to "
                "predict. An offset given by name or in the formula is re-evaluated by itself."
            )
        in_formula = self.terms.offsets if given is None or self.offset else ()
        offsets = {o.label: numeric(scope.evaluate(o), o.label) for o in in_formula}
        if given is not None or self.offset:
            name, values = argument(scope, "offset", self.offset if given is None else given)
            offsets[name] = numeric(values, name)
        return offsets

    def _as_learnt(self, variable: Variable, name: str, frame: Frame, unseen: str) -> Any:
        kind = self.kinds[name]
        if isinstance(kind, Numeric):
            if len(kind.suffixes) == 1:
                return numeric(single(variable), name)
            if not (isinstance(variable, Multi) and len(variable.names) == len(kind.suffixes)):
                raise GLMError(f"{name!r} must have {len(kind.suffixes)} columns, as in the fit.")
            return variable
        found = as_factor(variable)
        known = found.recoded(kind.levels)
        if unseen == "error" and known.codes.min(initial=0) < 0:
            new = (known.codes < 0) & (found.codes >= 0)
            if new.any():
                raise GLMError(
                    f"{name!r} has the level(s) {listing(found.take(new).used())} "
                    f"{where(new, frame, None)}, which the fit did not see; it saw "
                    f"{listing(kind.levels)}. Pass unseen='nan' to predict NaN there."
                )
        return known

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "structure"}


def argument(scope: Scope, role: str, given: Any) -> tuple[str, Variable]:
    """`weights`, `offset` or `subset`, as a name for messages and a variable."""
    frame = scope.frame
    if isinstance(given, str):
        exact = given in frame
        return f"{role} = {given}", frame.variable(given) if exact else scope.evaluate(
            parse_expression(given)
        )
    return role, frame.aligned(np.full(frame.n, given) if np.isscalar(given) else given, role)


def single(variable: Variable) -> Variable:
    """A matrix of one column as that column, which R names without a suffix."""
    return (
        variable.values[:, 0]
        if isinstance(variable, Multi) and len(variable.names) == 1
        else variable
    )


def learn_kind(variable: Variable, name: str, n: int, wish: Any = None) -> Kind:
    """How to code a variable, given its values on the `n` rows in use."""
    if not isinstance(variable, Factor):
        return Numeric(variable.names) if isinstance(variable, Multi) else Numeric()
    levels = variable.levels if variable.logical else variable.used()
    if variable.text:
        refuse_numbers_as_text(levels, n, name)
    limits.check_levels(name, len(levels), n)
    if len(levels) < 2:
        raise GLMError(
            f"The factor {name!r} has only the level {listing(levels)} in the rows used, so it "
            "can explain nothing. Leave it out of the formula."
        )
    levels = variable.in_order(levels)
    if variable.first is not None:
        first = position(variable.first, levels, name, 1)
        levels = (levels[first], *levels[:first], *levels[first + 1 :])
    return Categorical(levels, contrast(variable.contrast if wish is None else wish, levels, name))


def contrast_wishes(contrasts: Mapping[str, Any] | None, factors: list[str]) -> dict[str, Any]:
    """The `contrasts=` argument, by the labels of the model's factors."""
    if contrasts is None:
        return {}
    if not isinstance(contrasts, Mapping):
        raise GLMError("contrasts= must map factors to their coding, such as {'Gender': 'sum'}.")
    wishes = {}
    for key, wish in contrasts.items():
        spellings = (key, f"`{key}`", f"factor({key})", f"C({key})", f"as.factor({key})")
        name = next((s for s in spellings if s in factors), None) or parse_expression(key).label
        if name not in factors:
            raise GLMError(
                f"contrasts= names {key!r}, not a factor here. {suggestion(key, factors)}"
            )
        wishes[name] = wish
    return wishes
