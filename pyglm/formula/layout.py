"""Where each column of the model matrix comes from: a numeric column, or cells of factor codes."""

from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import NamedTuple, cast

import numpy as np

from pyglm.arrays import Array
from pyglm.design import matrices
from pyglm.design.design import Absorbed
from pyglm.design.incidence import Shape
from pyglm.formula.coding import Categorical, CodedTerm, Kind, Numeric
from pyglm.formula.contrasts import Contrast

Product = tuple[tuple[str, int], ...]  # of numeric variables, with a column number for each

_ABSORBED_FROM = 48  # the fewest columns at which a factor is worth absorbing
_SPARSE_FROM, _SPARSE_TABLE = 300, 2_000_000  # likewise for the other factors, and their table


class _Subterm(NamedTuple):
    """The columns of a term that share one product of numeric columns."""

    term: CodedTerm
    by: Product
    first: int  # its first column in the model matrix


@dataclass
class CodedFactors:
    """Factors that share one code for each row, and the product that multiplies their dummies."""

    sizes: dict[str, int]  # levels of each factor; the first varies fastest
    by: Product
    subterms: list[_Subterm] = field(default_factory=list)

    @property
    def cells(self) -> int:
        return prod(self.sizes.values())


class Layout:
    """The raw columns of some terms. Small factors are crossed into groups of <= `merged` cells."""

    def __init__(
        self, coded: list[CodedTerm], kinds: dict[str, Kind], intercept: bool, merged: int
    ) -> None:
        self.intercept = intercept
        self.size = intercept + sum(term.width for term in coded)
        subterms = _subterms(coded, intercept)
        self.smooths = {term.variables[0]: term.smooth for term in coded if term.smooth}
        self.products = [subterm.by for subterm in subterms if not subterm.term.factors]
        self.dense_columns = np.array([p.first for p in subterms if not p.term.factors], np.intp)
        levels = {name: len(k.levels) for name, k in kinds.items() if isinstance(k, Categorical)}
        self.groups, self.absorbed_groups = _groups(
            [p for p in subterms if p.term.factors], levels, merged
        )
        self.multipliers = list(dict.fromkeys(group.by for group in self.groups if group.by))
        self.by = np.array(
            [self.multipliers.index(g.by) if g.by else -1 for g in self.groups], np.intp
        )
        self._count_cells()
        self._coding: tuple[matrices.Matrix, Absorbed | None] | None = None

    def _count_cells(self) -> None:
        self.sizes = [group.cells for group in self.groups]
        self.cells = sum(self.sizes)
        self.absorbed_cells = self.sizes[-1] if self.absorbed_groups else 0
        self.absorbable_cells = sum(self.sizes[len(self.sizes) - self.absorbed_groups :])

    def coding(self) -> tuple[matrices.Matrix, Absorbed | None]:
        """The matrix from the raw columns (less the ones) to the model's; any absorbed factor."""
        if self._coding is None:
            k = len(self.products)
            entries, absorbed = (
                [(np.arange(k), self.dense_columns, np.ones(k))],
                cast(Absorbed, None),
            )
            for group in self.groups:
                for subterm in group.subterms:
                    cells, columns, values = _entries(group, subterm)
                    entries.append((k + cells, columns, values))
                k += group.cells
            if count := self.absorbed_groups:
                absorbed = _absorbed(entries[-1:], k - self.absorbed_cells)
            if count > 1:
                shapes = tuple(Shape(size, 1) for size in self.sizes[-count:])
                several = _absorbed(entries[-count:], k - self.absorbable_cells)
                absorbed = absorbed._replace(several=several._replace(shapes=shapes))
            rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
            self._coding = matrices.from_entries(rows, columns, values, (k, self.size)), absorbed
        return self._coding


def _absorbed(entries: list[tuple[Array, Array, Array]], first: int) -> Absorbed:
    cells, columns, _ = map(np.concatenate, zip(*entries, strict=True))
    order = np.argsort(columns)
    return Absorbed(columns[order], cells[order] - first)


def _subterms(coded: list[CodedTerm], first: int) -> list[_Subterm]:
    subterms = []
    for term in coded:
        choices = [
            [((name, j), j * stride) for j in range(len(coding.suffixes))]
            for name, coding, stride in zip(
                term.variables, term.codings, term.strides(), strict=True
            )
            if isinstance(coding, Numeric)
        ]
        for choice in product(*reversed(choices)):
            by = tuple(column for column, _ in reversed(choice))
            subterms.append(_Subterm(term, by, first + sum(shift for _, shift in choice)))
        first += term.width
    return subterms


def _groups(
    subterms: list[_Subterm], levels: dict[str, int], merged: int
) -> tuple[list[CodedFactors], int]:
    """Pack subterms into groups by first-fit decreasing, and say how many can be absorbed.

    Each group costs one sum for each row. The largest treatment-coded factor, if it is large
    enough, gets the last group to itself. So do the other large ones, before it, if a table of
    them by the largest would be slow.
    """

    def sizes(subterm: _Subterm) -> dict[str, int]:
        return {name: levels[name] for name in subterm.term.factors}

    candidates = [
        subterm
        for subterm in subterms
        if _is_dummies(subterm) and subterm.term.width >= _ABSORBED_FROM
    ]
    absorbed = sorted(reversed(candidates), key=lambda subterm: subterm.term.width) * bool(merged)
    widths = [subterm.term.width for subterm in absorbed]
    if sum(widths[:-1]) < _SPARSE_FROM or sum(widths) * sum(widths[:-1]) < _SPARSE_TABLE:
        absorbed = absorbed[-1:]
    groups: list[CodedFactors] = []
    for subterm in sorted(
        subterms, key=lambda subterm: (subterm.by, -prod(sizes(subterm).values()))
    ):
        if any(subterm is own for own in absorbed):
            continue
        for group in (g for g in groups if g.by == subterm.by):
            if prod((group.sizes | sizes(subterm)).values()) <= max(merged, group.cells):
                group.sizes |= sizes(subterm)
                group.subterms.append(subterm)
                break
        else:
            groups.append(CodedFactors(sizes(subterm), subterm.by, [subterm]))
    return [*groups, *(CodedFactors(sizes(own), (), [own]) for own in absorbed)], len(absorbed)


def _is_dummies(subterm: _Subterm) -> bool:
    return all(isinstance(c, Contrast) and c.matrix is None for c in subterm.term.codings)


def _entries(group: CodedFactors, subterm: _Subterm) -> tuple[Array, Array, Array]:
    """The cell, column and value of each nonzero entry of a subterm's coding."""
    cells = np.arange(group.cells)
    columns, values = np.full(group.cells, subterm.first), np.ones(group.cells)
    names, term = list(group.sizes), subterm.term
    for name, coding, stride in zip(term.variables, term.codings, term.strides(), strict=True):
        if isinstance(coding, Numeric):
            continue
        faster = prod(group.sizes[other] for other in names[: names.index(name)])
        level = cells // faster % group.sizes[name]
        if coding.matrix is not None:
            table = np.array(coding.matrix)[level]
            kept, column = np.nonzero(table)
            values = values[kept] * table[kept, column]
        else:
            reference = group.sizes[name] if coding.reference is None else coding.reference
            kept = np.flatnonzero(level != reference)
            column, values = level[kept] - (level[kept] > reference), values[kept]
        cells, columns = cells[kept], columns[kept] + stride * column
    return cells, columns, values
