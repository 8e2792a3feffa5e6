"""The likelihood of several linear predictors, on the stacked rows of a `VectorDesign`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf, isfinite
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.design import matrices
from pyglm.design.block import Block
from pyglm.design.one_block import OneBlock
from pyglm.design.rows import Rows
from pyglm.design.vector import VectorDesign
from pyglm.design.working import Gram, Orthogonalisation, Selection, WorkingDesign
from pyglm.estimation.likelihood import Likelihood
from pyglm.estimation.minibatches import minibatches
from pyglm.estimation.rank import dropped, full_rank, independent, null_mixture, without_aliased
from pyglm.estimation.totals import Totals
from pyglm.families import Family, Predictor, VectorFamily, binomial
from pyglm.families.stacked import GramBlocks, Stacked
from pyglm.optim.cholesky import Cholesky, cholesky, modified_cholesky
from pyglm.optim.objective import Information, Point

_SURROGATE = binomial()  # the family under which stacked rows are tested for separation
_LONGEST_STEP = 10.0  # in eta


class _PerPredictor(NamedTuple):
    """The reparameterisations of several working designs, on their concatenated coefficients."""

    designs: tuple[WorkingDesign, ...]
    sizes: Array  # of their designs
    unit: float = 1.0  # of the first predictor

    def to_model(self, coef: Array) -> Array:
        parts = np.split(coef, np.cumsum([working.size for working in self.designs])[:-1])
        parts[0] = parts[0] * self.unit
        return np.concatenate(
            [b.to_model(part) for b, part in zip(self.designs, parts, strict=True)]
        )

    def to_working(self, coef: Array) -> Array:
        parts = np.split(coef, np.cumsum(self.sizes)[:-1])
        parts[0] = parts[0] / self.unit
        return np.concatenate(
            [b.to_working(part) for b, part in zip(self.designs, parts, strict=True)]
        )


@dataclass(frozen=True, kw_only=True)
class Stack(WorkingDesign):
    """A working design on `Stacked` rows."""

    stacked: type[Stacked]
    count: int  # of predictors

    def gram(self, sums: tuple[Array, ...]) -> Gram:
        matrix, none = self.stacked.assembled(GramBlocks(*sums), self.count), np.empty(0)
        return Gram(matrix, matrix[:0], none) if self._uncoded else super().gram((matrix, none))

    @cached_property
    def _uncoded(self) -> bool:
        """Whether these are the raw columns themselves."""
        coding, size = self.coding, self.size
        return bool(
            coding.shape[0] == size == (coding != 0).sum() and (coding.diagonal() == 1).all()
        )


@dataclass(frozen=True, kw_only=True)
class VectorLikelihood(Likelihood):
    vector_family: VectorFamily
    predictors: Sequence[Predictor]

    @property
    def model_family(self) -> Family:
        return self.vector_family

    @property
    def reuse_threshold(self) -> float:
        return 0.1 if self.working.size * self.working.rows.n > 10**5 else 0.003

    def at(self, coef: Array, information: Information) -> Point:
        working = self.working
        raw, wanted = working.coding @ coef, bool(information and working.size)
        of_block = methodcaller("sums", raw, wanted)  # of `Stacked`
        deviance, score, gram = working.rows.reduce(of_block)
        if not isfinite(deviance + float(score.sum())):
            return Point(coef, inf)
        point = self.point_from(coef, deviance, score, gram, information and "expected")
        if not working.size:  # every row is separated, and the raw Hessian may be huge
            return point._replace(gram=Gram(np.empty((0, 0)), np.empty((0, 0)), point.score))
        return point

    def factor(self, point: Point) -> Cholesky | None:
        if self.ridge is None and self.vector_family.concave:
            return cholesky(point.gram)
        factor = modified_cholesky(point.gram)
        # Under a ridge the factor gives only steps, which need little accuracy.
        return factor._replace(inflation=1.0) if factor and self.ridge is not None else factor

    def for_separation(self, coef: Array) -> WorkingDesign:
        working = self.working
        if not any(own.vanishes for own in self.predictors):
            return working
        return working.with_rows(
            working.rows.view(methodcaller("vanishing", working.coding @ coef))
        )

    def damping(self, slope: Array) -> Array:
        """Levenberg-Marquardt damping of the Hessian's diagonal, to bound each coefficient's step.

        Otherwise a rare column can take a huge step, and the line search shortens all the others
        with it. The damping vanishes with the gradient, `slope`, so the last steps are Newton
        steps.
        """
        return abs(slope) * self._max_abs / _LONGEST_STEP

    @cached_property
    def _max_abs(self) -> Array:
        return self.working.column_max_abs()

    def minibatches(self, size: int | None, random: np.random.Generator) -> Iterator[Rows]:
        family, packed = self.vector_family, self.working.rows.view(Stacked.packed)  # type: ignore[arg-type]
        unit = _unit(family, self.totals)
        for batch in minibatches(packed, size, random):
            assert isinstance(batch, OneBlock)
            yield batch.view(lambda b: _stacked(family, self.predictors, unit, b).unpacked())  # type: ignore[arg-type,return-value]


def _unit(family: VectorFamily, totals: Totals) -> float | None:
    """The unit of the first predictor, in which steps are limited and judged, if it has one."""
    plain = family.mean_family
    if plain is None or (plain.unrestricted and plain.link.exponent != 1):
        return None
    return totals.unit(plain)


def _stacked(
    family: VectorFamily, predictors: Sequence[Predictor], unit: float | None, block: Block
) -> Stacked:
    stacked = family.stacked(family, predictors, block)
    stacked.unit = unit
    return stacked


class VectorProblem(NamedTuple):
    """Sets of coefficients, each with a working design and a column of `contrasts` in eta."""

    family: VectorFamily
    predictors: Sequence[Predictor]
    designs: tuple[WorkingDesign, ...]  # on the same rows
    sizes: Array  # of their designs
    contrasts: Array
    totals: Totals
    ridge: Array | None = None  # for each column, where the sets share one working design
    start: Array | None = None  # working coefficients that are better than constant predictors
    joint: WorkingDesign | None = None  # of full rank, where the sets can alias each other
    order: Array | None = None  # the sets' coefficients among the design's, if not in turn
    null: Array | None = None  # a mixture of the sets' own null vectors

    @classmethod
    def of(
        cls, design: VectorDesign, family: VectorFamily, totals: Totals, ranked: bool
    ) -> tuple["VectorProblem", Array]:
        """The problem of a design, and its aliased coefficients if it is to be `ranked`."""
        predictors = design.predictors
        if ranked and predictors[-1].location:
            problem = cls.of(design, family, totals, False)[0]
            joint = independent(problem.stack())
            return problem._replace(joint=joint), dropped(joint, design.size)
        free = [k for k, own in enumerate(predictors) if not own.fixed]
        base = design.base.with_rows(design.rows.with_scratch(4 * len(predictors)))
        keys = [
            k if ranked and _has_uninformative(family) else design.columns[k].tobytes()
            for k in free
        ]
        found = {}
        for key, k in dict(zip(keys, free, strict=True)).items():
            own = base if len(design.columns[k]) == base.size else base.select(design.columns[k])
            used = own
            if isinstance(key, int):  # each predictor has rows of its own
                used = own.with_rows(
                    own.rows.view(partial(_informative, family, len(predictors), k))
                )
            working, aliased = (
                full_rank(used) if ranked else (own.working(), np.zeros(own.size, bool))
            )
            null = null_mixture(used, working, aliased)
            if used is not own or (len(set(keys)) > 1 and working.rows is not own.rows):
                working = without_aliased(own, aliased)  # since the sets must share raw columns
            found[key] = working, aliased, 0.0 * aliased if null is None else null
        designs, masks, nulls = zip(*map(found.__getitem__, keys), strict=True)
        sizes, contrasts = np.array(list(map(len, masks))), np.eye(len(predictors))[:, free]
        aliased = np.concatenate(masks)
        # Each set has a multiple of its own, so that two cannot cancel in a contrast.
        null = np.concatenate([np.sqrt(2 + k) * own for k, own in enumerate(nulls)])
        order = design.by_predictor if predictors[-1].location else None
        problem = cls(family, predictors, designs, sizes, contrasts, totals, order=order)
        return problem._replace(null=null if aliased.any() else None), aliased

    @property
    def columns(self) -> WorkingDesign:
        return self.designs[0]

    @property
    def size(self) -> int:
        return sum(working.size for working in self.designs)

    @property
    def shared(self) -> bool:
        return all(working is self.columns for working in self.designs)

    def on(self, rows: Rows) -> "VectorProblem":
        moved = {id(working): working.with_rows(rows) for working in self.designs}
        return self._replace(designs=tuple(moved[id(working)] for working in self.designs))

    def stack(self) -> WorkingDesign:
        """The working design of all the sets, on stacked rows."""
        if self.joint is not None:
            return self.joint
        family, first = self.family, self.columns
        reduced = family.stacked.reduced(self.contrasts)
        without_rows = tuple(working.with_rows(Rows()) for working in self.designs)
        unit = _unit(family, self.totals)
        stack = Stack(
            first.rows.view(partial(_stacked, family, self.predictors, unit)),  # type: ignore[arg-type]
            matrices.side_by_side(reduced, [working.coding for working in self.designs]),
            np.tile(first.max_abs, len(reduced)),
            np.empty(0, np.intp),
            np.concatenate([working.noise for working in self.designs]),
            (_PerPredictor(without_rows, self.sizes, unit or 1.0),),
            stacked=family.stacked,
            count=len(self.predictors),
        )
        if self.order is not None:
            changes = (Selection(self.order, len(self.order)), *stack.changes)
            stack = self._centred(replace(stack, changes=changes))
        kept = family.stacked.raw_columns(self.predictors, len(first.max_abs))
        if kept is None:
            return stack
        return replace(stack, coding=stack.coding[kept], max_abs=stack.max_abs[kept])

    def _centred(self, stack: Stack) -> Stack:
        """With the location's columns centred, if all the other predictors have an intercept."""
        *others, location = self.designs
        shift = matrices.dense(location.coding[:1])[0]
        intercepts = np.array(list(map(_intercept, others)))
        if not (shift.any() and intercepts.all()):
            return stack
        starts, moved = np.cumsum([0, *(own.size for own in others)]), np.flatnonzero(shift)
        slopes = np.zeros((stack.size, len(moved)))
        slopes[starts[:-1]] = -shift[moved] / intercepts[:, None]
        rows = np.arange(len(stack.max_abs)) != len(others) * len(location.max_abs)
        return replace(
            stack,
            coding=matrices.scale_columns(stack.coding, rows[:, None]),
            changes=(*stack.changes, Orthogonalisation(starts[-1] + moved, slopes)),
        )

    def likelihood(self) -> VectorLikelihood:
        family, stack = self.family, self.stack()
        ridge = None if self.ridge is None else np.tile(self.ridge, len(self.designs))
        return VectorLikelihood(
            stack,
            _SURROGATE,
            self.totals,
            1.0,
            0.0,
            ridge,
            vector_family=family,
            predictors=self.predictors,
        )

    def statistics(self) -> Array:
        """The weighted sums of the family's statistics of the response."""
        family, count = self.family, len(self.predictors)
        return to_host(
            self.columns.rows.reduce(
                lambda b: family.statistics(family.response(b, count)) @ b.weights
            )
        )

    def constant(self, statistics: Array) -> Array:
        """Coefficients for the family's constant predictors, as far as there are intercepts."""
        if self.start is not None:
            return self.start
        totals, reduced = self.totals, self.family.stacked.reduced
        eta = self.family.constant(statistics / totals.weight, totals.nobs)
        eta = eta - totals.offset * np.array([own.offset for own in self.predictors])
        if self.predictors[-1].location:  # a profile holds one threshold at 0: keep their order
            held = [k for k, working in enumerate(self.designs[:-1]) if not _intercept(working)]
            eta = eta - eta[held[:1]].sum()
        intercepts = np.linalg.lstsq(reduced(self.contrasts), reduced(eta))[0]
        parts = [np.zeros(working.size) for working in self.designs]
        for part, working, intercept in zip(parts, self.designs, intercepts, strict=True):
            if value := _intercept(working):
                part[0] = intercept / value
        parts[0] /= _unit(self.family, totals) or 1.0
        coef = np.concatenate(parts)
        for change in self.joint.changes[2:] if self.joint else ():  # after the sets' own
            coef = change.to_working(coef)
        return coef


def _has_uninformative(family: VectorFamily) -> bool:
    return type(family).uninformative is not VectorFamily.uninformative


def _informative(family: VectorFamily, count: int, k: int, block: Block) -> Block:
    """The block without weight in the rows that say nothing about predictor k."""
    unused = family.uninformative(family.response(block, count), count)
    return block if unused is None else block.with_values(wt=block.weights * ~unused[k])


def _intercept(working: WorkingDesign) -> float:
    """The value of the first column if it is constant, and else 0."""
    ones = working.coding @ np.eye(1, working.size)[0]
    return 0.0 if ones[1:].any() else float(ones[0])
