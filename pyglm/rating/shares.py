"""A linear predictor as a sum of shares, each a function of a few columns of the data.

With P_S the operator that sets every column outside S to its base value, the share of S is
P_S (I - P_T) ... f, over the earlier sets T: the anchored decomposition (Kuo et al. 2010). The
shares add up to f if the columns of each term lie within some set. Only the model's own
predictions are used, so no kind of term needs a rule here. Offsets, absorbed factors and random
effects have a natural zero, and are added as they are.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.complete import missing
from pyglm.data.frame import Frame
from pyglm.data.variables import Variable, crossed, numbers, take
from pyglm.design.block import EFFECTS, Block
from pyglm.design.design import Design
from pyglm.design.groups import total_share
from pyglm.effects.slices import ColumnSubset
from pyglm.errors import GLMError, suggestion
from pyglm.estimation.separation import Direction, diverged
from pyglm.formula.coding import Numeric
from pyglm.formula.expression import Expression
from pyglm.formula.groups import Grouping
from pyglm.formula.model import NO_OFFSET, Model
from pyglm.formula.unseen import smooth_shares
from pyglm.model_frame.training import padded
from pyglm.rating.expressions import Subexpression
from pyglm.rating.inputs import Inputs, Names
from pyglm.results.estimability import count_not_estimable

INTERCEPT = "(Intercept)"
_MOST_CELLS = 1_000_000
_MOVED = 1e-7  # along a direction of separation, whose largest move is 1


class _Addend(NamedTuple):
    columns: Names
    evaluate: Callable[[ColumnSubset], Array]


class Shares:
    """The sum of some fits' linear predictors. It holds none of their rows.

    Args:
        offsets: The summands of their offsets to include.
        merged: Whether a main effect goes into the table of its interaction. It does in any case
            under separation, where it could be infinite for the sake of one cell.
    """

    def __init__(
        self,
        inputs: Inputs,
        offsets: list[Subexpression],
        grid: Mapping[str, Any] | None = None,
        unseen: str = "error",
        merged: bool = False,
    ) -> None:
        self.fits, self.models = [fit.with_training(None) for fit in inputs.fits], inputs.models
        self.unseen = "nan" if unseen == "error" else unseen
        columns, grid = inputs.columns(inputs.variables + offsets), checked_grid(grid)
        for name in (name for name in grid if name not in columns):
            raise GLMError(f"grid= names {name!r}, which no term uses. {suggestion(name, columns)}")
        self.cells = {name: own.cells(grid.get(name)) for name, own in columns.items()}
        self.whole = Frame({"": [0]} | {name: own.original for name, own in columns.items()})
        self.addends = [_Addend(tuple(own.columns), partial(_offset, own)) for own in offsets]
        groups = {group: model for model in self.models for group in model.groups}
        for group, model in groups.items():
            read = inputs.read_by(model, _variables(group))
            self.addends.append(_Addend(read, partial(self._effects, group)))
        separated = any(own.vector.any() for fit in self.fits for own in fit.solution.directions)
        terms = [inputs.read_by(model, term) for model in self.models for term in model.terms.terms]
        self.sets = _sets([*terms, *(own.columns for own in self.addends)], merged or separated)
        for names in self.sets:
            if (size := prod(len(self.cells[name].labels) for name in names)) > _MOST_CELLS:
                raise GLMError(
                    f"The table of {':'.join(names)} would have {size:,} rows, and "
                    f"{_MOST_CELLS:,} are the most. Pass fewer values in grid=, or use to_sql()."
                )
        if separated or np.isnan(self._fixed(self._at({}))).any():
            self._move_base()
        self._base = self._fixed(self._at({}))

    def _move_base(self) -> None:
        """To where the prediction is known and finite, as far as one table at a time can."""

        def distance(places: dict[str, Array]) -> Array:
            values = self._fixed(self._at(places))
            return np.where(np.isnan(values[0]), np.inf, abs(values[1:]).sum(0).round(9))

        for places in map(self.places, self.sets[1:]):
            if (found := distance(places)).min() < distance({})[0] - _MOVED:
                for name, own in places.items():
                    self.cells[name] = self.cells[name]._replace(base=int(own[found.argmin()]))

    def undetermined(self) -> list[str]:
        """The aliased columns of the fits in which some cell depends on the value given to them."""
        found = []
        for fit, model in zip(self.fits, self.models, strict=True):
            rows = (self._at(self.places(names)) for names in self.sets if fit.aliased)
            designs = (self._encoded(model.without_groups(), x)[0] for x in rows)
            found += fit.aliased * any(count_not_estimable(fit.solution, x) for x in designs)
        return found

    def places(self, names: Names) -> dict[str, Array]:
        """Each column's cell in every row of their table. The first varies slowest."""
        shape = [len(self.cells[name].labels) for name in names]
        return dict(zip(names, np.indices(shape).reshape(len(shape), prod(shape)), strict=True))

    def _at(self, places: dict[str, Array]) -> ColumnSubset:
        values = {name: take(self.cells[name].values, own) for name, own in places.items()}
        return self._rows(values, len(next(iter(places.values()), [0])))

    def _rows(self, values: Mapping[str, Variable], n: int) -> ColumnSubset:
        """Rows with these values, and the other columns at their base."""
        base = {name: take(own.values, np.full(n, own.base)) for name, own in self.cells.items()}
        return ColumnSubset(self.whole, base | dict(values), n)

    def _encoded(self, model: Model, rows: ColumnSubset) -> tuple[Design, Array]:
        """The design of the rows that have a prediction, and their positions."""
        known = np.ones(rows.n, bool)
        if (
            self.unseen != "nan"
        ):  # a new level within a number, as in as.numeric(g), would be refused
            for variable in model.terms.variables:
                if isinstance(kind := model.kinds[variable.label], Numeric):
                    unseen = "nan"
                    if kind.smooth and kind.smooth.basis.levels:
                        with suppress(GLMError):  # if its factor is not a term
                            smooth_shares(variable, model.kinds, model.level_weights, self.unseen)
                            unseen = self.unseen
                    known &= ~missing(rows.evaluate(variable, model, unseen))
        places = np.flatnonzero(known)
        design, kept, _ = model.encode(
            rows if known.all() else rows.some(places), NO_OFFSET, self.unseen
        )
        return design, take(places, kept)

    def _fixed(self, rows: ColumnSubset) -> Array:
        """Xb, and then Xd for each direction of separation; NaN where there is no prediction."""
        found = []
        for fit, model in zip(self.fits, self.models, strict=True):
            design, kept = self._encoded(model.without_groups(), rows)
            vectors = [fit.solution.coef, *(own.vector for own in fit.solution.directions)]
            raw = design.raw(np.column_stack(vectors))
            values = design.rows.column(methodcaller("matvec", raw))
            found.append(padded(values, kept, rows.n).T)
        return _summed(found)

    def _effects(self, group: Grouping, rows: ColumnSubset) -> Array:
        """The same of one absorbed or random factor."""
        found = []
        for fit, model in zip(self.fits, self.models, strict=True):
            directions = fit.solution.directions
            found.append(np.zeros((1 + len(directions), rows.n)))
            if group in model.groups:
                terms = replace(model.terms, terms=(), intercept=True, groups=group.terms)
                alone = replace(model, terms=terms, kinds={}, groups=(group,))
                design, kept = self._encoded(alone, rows)
                values = design.rows.column(partial(_effect_and_moves, directions))
                found[-1] = padded(values, kept, rows.n).T
        return _summed(found)

    @np.errstate(invalid="ignore")  # of infinite effects
    def share(self, names: Names, rows: ColumnSubset | None = None) -> Array:
        """Of a set, in each row of its table or in these; infinite under separation."""
        rows = self._at(self.places(names)) if rows is None else rows
        earlier = [set(own) for own in self.sets[: self.sets.index(names)]]
        total = np.zeros((len(self._base), rows.n))
        for subset, sign in _expansion(names, earlier):
            values = {name: rows.variable(name) for name in subset}
            total += sign * (self._fixed(self._rows(values, rows.n)) if values else self._base)
        for columns, evaluate in self.addends:
            if set(columns) <= set(names) and not any(set(columns) <= own for own in earlier):
                addend = np.atleast_2d(evaluate(rows))
                total[: len(addend)] += addend
        limit = diverged(total[0], [(move, _MOVED) for move in total[1:]])
        return np.where(np.isfinite(total[0]), limit, total[0])

    def of_rows(self, names: Names, frame: Frame, rows: Array | None) -> Array:
        """A set's share in some rows of a table, evaluated once for each distinct case."""
        if not names:
            return self.share(names).repeat(frame.n if rows is None else len(rows))
        values = {name: take(self.cells[name].read(frame, name), rows) for name in names}
        codes, count = crossed([self.cells[name].cases(x) for name, x in values.items()])
        example = np.empty(count, np.intp)
        example[codes] = np.arange(len(codes))
        return self.share(names, ColumnSubset(self.whole, values, len(codes)).some(example))[codes]


def checked_grid(grid: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if not (grid is None or isinstance(grid, Mapping)):
        raise GLMError("grid= must map columns to values, such as {'age': range(18, 100)}.")
    return grid or {}


def _sets(terms: list[Names], merged: bool) -> list[Names]:
    """The columns of each table, the smaller sets first."""
    found: dict[frozenset[str], Names] = {}
    for names in sorted(terms, key=len):
        found.setdefault(frozenset(names), names)
    return [(), *(found[key] for key in found if not (merged and any(key < x for x in found)))]


def _expansion(names: Names, earlier: list[set[str]]) -> Iterator[tuple[frozenset[str], int]]:
    """P_S (I - P_T) ... multiplied out, by P_S P_T = P of their intersection."""
    signs = Counter([frozenset(names)])
    for other in earlier:
        for subset, sign in list(signs.items()):
            signs[subset & other] -= sign
    return ((subset, sign) for subset, sign in signs.items() if sign or len(subset) == len(names))


def _summed(by_fit: list[Array]) -> Array:
    """The sum of their first rows, above all their others."""
    return np.vstack([sum(own[:1] for own in by_fit), *(own[1:] for own in by_fit)])


def _effect_and_moves(directions: Sequence[Direction], block: Block) -> Array:
    moves = (total_share(own.effects, block.values) for own in directions)
    return np.column_stack(np.broadcast_arrays(block.values[EFFECTS], *moves))


def _offset(own: Subexpression, rows: ColumnSubset) -> Array:
    return numbers(own.evaluate(rows), own.whole.label)


def _variables(group: Grouping) -> list[Expression]:
    return [*group.factors, *(v for term in group.terms for v in term.columns.variables)]
