"""Penalised fits with too many columns for X'WX: the columns themselves are held in memory.

Each lambda is solved on a working set of columns that the strong rule picks. The score of all
the others then shows whether any was wrongly left out.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import inf, log
from typing import Any, TypeVar

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.control import Control
from pyglm.design import matrices
from pyglm.design.basis import Basis, Selection
from pyglm.design.block import Block
from pyglm.design.rows import Rows, add
from pyglm.design.sparse import Sparse
from pyglm.families import Family
from pyglm.penalised.proximal import Descent, Floored, Proximal, always_convex, optimum
from pyglm.penalised.quadratic import ColumnQuadratic
from pyglm.solvers.likelihood import Point
from pyglm.solvers.solution import Solution

T = TypeVar("T")

_NEWCOMERS = 100  # that may join the working set at once, besides half its size


class Held(Rows):
    """Columns in memory, one to a row, dense or CSR, as a single block."""

    def __init__(self, columns: Any, values: dict[str, Array]) -> None:
        self.columns, self.values = columns, values
        self.work, self.n = columns.shape
        if type(columns) is np.ndarray:
            self.block = Block(columns, None, values)
        else:
            self.block = Block(np.empty((0, self.n)), Sparse(columns.T), values)

    @classmethod
    def of(cls, basis: Basis) -> "Held":
        """The columns of a basis, in the rows that have weight."""
        from scipy import sparse

        coding = sparse.csr_array(basis.coding.T)
        n = basis.rows.reduce(lambda block: int((block.weights > 0).sum()))
        columns, parts, values, done = None, [], [], 0
        for part, own in basis.rows.map(lambda block: coded(coding, block)):
            if type(part) is np.ndarray:
                columns = np.empty((basis.size, n)) if columns is None else columns
                columns[:, done : done + part.shape[1]] = part
                done += part.shape[1]
            else:
                parts.append(part)
            values.append(own)
        columns = sparse.hstack(parts, format="csr") if parts else columns
        return cls(columns, {name: np.concatenate([v[name] for v in values]) for name in values[0]})

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        yield function(self.block)

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        return function(self.block)


def coded(coding: Any, block: Block) -> tuple[Any, dict[str, Array]]:
    from scipy import sparse

    raw, rest = to_host(block.dense), block.rest
    if isinstance(rest, Sparse):
        raw = sparse.vstack([sparse.csr_array(raw), rest.matrix.T], format="csr")
    elif rest is not None:
        raw = sparse.vstack([sparse.csr_array(raw), _indicators(rest)], format="csr")
    values = {name: to_host(x) for name, x in block.values.items()}
    if block.idle is None:
        return coding @ raw, values
    used = np.flatnonzero(values["wt"])
    return coding @ raw[:, used], {name: x[used] for name, x in values.items()}


def _indicators(rest: Any) -> Any:
    from scipy import sparse

    codes, multipliers = to_host(rest.codes), to_host(rest.multipliers)
    groups, n = codes.shape
    values = np.concatenate([np.ones(n) if by < 0 else multipliers[by] for by in rest.by])
    return sparse.csr_array(
        (values, (codes.ravel(), np.tile(np.arange(n), groups))), (rest.width, n)
    )


@dataclass(frozen=True, kw_only=True)
class _OnColumns(Proximal):
    """A `Proximal` whose rows are `Held`. A new X'WX is no more than new weights."""

    columns: Any

    def expand(self, coef: Array, quadratic: Any) -> tuple[Point, Any]:
        block, family = next(self.basis.rows.map(lambda block: block)), self.family
        eta = block.eta(coef)
        if not family.admits(eta):
            return Point(coef, inf, outside=True), None
        convex = family if always_convex(family) else Floored(family)
        deviance, score, weight = convex.working(block.y, eta, "observed")
        point = Point(coef, block.total(deviance), block.rmatvec(block.weigh(score)))
        if not np.isfinite(point.deviance + point.score.sum()):
            return Point(coef, inf), None
        return point, quadratic or ColumnQuadratic(
            self.columns, block.weigh(weight), self.intercept
        )


class Wide:
    """What `Tall` is, for held columns. Those that are not `usable` stay at zero."""

    def __init__(
        self,
        proximal: Proximal,
        held: Held,
        usable: Array,
        start: Array,
        asked: Family,
        control: Control,
    ) -> None:
        self.proximal, self.held, self.usable = proximal, held, usable
        self.start, self.asked, self.control = start, asked, control
        self.reach = proximal.basis.column_reach()
        self.score = held.columns @ self._residuals(proximal.family, held.block.eta(start))

    def _residuals(self, family: Family, eta: Array) -> Array:
        block = self.held.block
        return block.weigh(family.working(block.y, eta, None).score)

    def _score_bound(self, v: Array) -> Array:
        """At least |X'v|, and hardly more. Dense columns are read at a quarter of their size."""
        from pyglm.penalised import kernels

        if type(self.held.columns) is not np.ndarray:
            return abs(self.held.columns @ v)
        (coarse, units), out, size = self._coarse, np.empty(len(self.reach)), abs(v).sum() or 1.0
        kernels.rough_dot(coarse, (v / size).astype(np.float32), out)
        return (abs(out) + 1) * units * size

    @cached_property
    def _coarse(self) -> tuple[Array, Array]:
        from pyglm.penalised import kernels

        columns = self.held.columns
        units = np.maximum(columns.max(1), -columns.min(1)) / 32767 + 1e-300
        coarse = np.empty(columns.shape, np.int16)
        kernels.quantise(columns, units, coarse)
        return coarse, units

    def solve(self, lam: float, guess: Array | None = None) -> Solution:
        """By a short, rough path, on which the working set never grows far past the active one."""
        top, lambdas = self._largest(self.score, self.start), np.array([lam])
        if top > lam > 0:
            lambdas = np.geomspace(top, lam, 2 + int(log(top / lam) / 0.5))[1:]
        tolerances = [1e-2] * (len(lambdas) - 1) + [self.control.tolerance]
        *_, solution = self._walk(lambdas, tolerances)
        return solution

    def path(self, lambdas: Array, tolerance: float) -> Iterator[Solution]:
        # The last step is taken too, and if it is Newton's it leaves a hundredth of the error.
        slack = 30 if always_convex(self.proximal.family) else 1
        return self._walk(lambdas, [slack * tolerance] * len(lambdas))

    def _largest(self, score: Array, coef: Array) -> float:
        l1 = self.proximal.strengths.l1
        idle = self.usable & (l1 > 0) & (coef == 0)
        return float((abs(score[idle]) / l1[idle]).max(initial=0.0))

    def _walk(self, lambdas: Array, tolerances: list[float]) -> Iterator[Solution]:
        l1, family = self.proximal.strengths.l1, self.proximal.family
        coef, score = self.start, self.score
        last, slope = self._largest(score, coef), np.zeros(len(coef))
        for lam, tolerance in zip(lambdas, tolerances, strict=True):
            working = self.usable & ((coef != 0) | (l1 == 0))
            working[self.usable.argmax()] = True  # never empty, even without an intercept
            newcomers = self._strongest(score, working, max(2 * lam - last, 0.8 * lam))
            before, ahead = coef, coef + (lam - last) * slope
            guesses = [np.where((ahead * coef > 0) | (l1 == 0), ahead, 0.0), coef]
            while True:
                working[newcomers] = True
                columns = np.flatnonzero(working)
                solution, coef, score = self._on(columns, lam, family, guesses, tolerance)
                family, guesses = solution.family, [coef]
                newcomers = self._strongest(score, working, lam * (1 + 1e-10))
                if solution.boundary:  # where the score alone no longer tells
                    newcomers = np.flatnonzero(self.usable & ~working)
                if not len(newcomers):
                    break
            last, slope = lam, (coef - before) / (lam - last) if lam < last else 0 * coef
            yield solution

    def _strongest(self, score: Array, working: Array, lam: float) -> Array:
        """Columns outside the working set that would leave zero at this lambda."""
        l1 = self.proximal.strengths.l1
        found = np.flatnonzero(self.usable & ~working & (abs(score) > lam * l1))
        most = _NEWCOMERS + int(working.sum()) // 2
        return found[np.argsort(-abs(score[found]) / l1[found], kind="stable")[:most]]

    def _on(
        self, working: Array, lam: float, family: Family, guesses: list[Array], tolerance: float
    ) -> tuple[Solution, Array, Array]:
        """The optimum with only these columns; and there the coefficient and |score| of all."""
        whole, k, p = self.proximal, len(working), len(self.usable)
        held = self.held if k == p else Held(self.held.columns[working], self.held.values)
        changes, reach = (*whole.basis.changes, Selection(working, p)), self.reach[working]
        basis = Basis(held, matrices.identity(k), reach, working[:0], np.zeros(k), changes)
        proximal = _OnColumns(
            basis,
            family,
            whole.totals,
            whole.unit,
            whole.typical_eta,
            strengths=whole.strengths.take(working).times(lam),
            intercept=whole.intercept,
            columns=held.columns,
        )
        guesses = [*guesses, 0.99 * guesses[-1] + 0.01 * self.start]  # clear of a boundary
        points = (proximal.at(guess[working], "observed") for guess in guesses)
        descent = Descent(proximal, next(x for x in points if x.deviance < inf), self.control)
        solution = optimum(descent, proximal.strengths, self.asked, tolerance)
        v = self._residuals(solution.family, held.block.eta(descent.coef))
        score = self._score_bound(v) if k < p else np.zeros(p)
        return solution, changes[-1].up(descent.coef), score
