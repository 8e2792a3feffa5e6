"""Coefficients in which the outer loop works: of full rank, with a diagonal penalty.

They come from a plain fit without the penalised columns. It finds the aliased and the infinite
coefficients, which no penalty changes, and the root of its covariance makes the rest orthonormal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyglm.arrays import Array
from pyglm.design import matrices
from pyglm.design.smooth_penalty import SmoothPenalty
from pyglm.design.vector import AnyDesign, VectorDesign
from pyglm.estimation.solution import Solution


@dataclass(frozen=True)
class Coordinates:
    """The model's coefficients are origin + basis c. The penalised c come first."""

    origin: Array
    basis: Array
    raw_origin: Array  # raw columns by predictors
    codings: Array  # the same by coordinates
    max_abs: Array  # of the raw columns
    weights: Array  # smoothing parameters by penalised coordinates: the diagonal of each penalty
    sp: Array  # those that are given, and NaN
    auxiliary: int  # how many of the last coordinates are never integrated out

    @property
    def size(self) -> int:
        return int(self.basis.shape[1])

    @cached_property
    def _flat(self) -> Array:
        return self.codings.reshape(self.raw_origin.size, self.size)

    def raw(self, coef: Array) -> Array:
        return self.raw_origin + (self._flat @ coef).reshape(self.raw_origin.shape)

    def from_raw(self, sums: Array) -> Array:
        return sums.ravel() @ self._flat

    def step_norm(self, step: Array, unit: float) -> float:
        """The most that a step in the first coordinates moves eta through one raw column."""
        moved = abs(self._flat[:, : len(step)] @ step).reshape(self.raw_origin.shape)
        moved[:, 0] /= unit
        return float((moved.T * self.max_abs).max())

    def with_constant(self, value: float) -> "Coordinates":
        """With a second predictor that is the same in every row, and starts at this value."""
        origin = np.pad(self.raw_origin, [(0, 0), (0, 1)])
        codings = np.pad(self.codings, [(0, 0), (0, 1), (0, 1)])
        origin[0, 1], codings[0, 1, -1] = value, 1.0
        basis = np.pad(self.basis, [(0, 0), (0, 1)])
        return replace(self, basis=basis, raw_origin=origin, codings=codings, auxiliary=1)


class Split:
    """A design's coefficients as those that the smooths' penalties act on, and the others."""

    def __init__(self, design: AnyDesign, smooths: Sequence[SmoothPenalty]) -> None:
        self.design, self.smooths = design, smooths
        self.base = design.base if isinstance(design, VectorDesign) else design
        self.column = design.column if isinstance(design, VectorDesign) else np.arange(design.size)
        self.rotation = np.eye(design.size) if smooths else None
        self.penalised = np.empty(0, np.intp)
        for smooth in smooths:
            assert self.rotation is not None
            self.rotation[np.ix_(smooth.columns, smooth.columns)], places = _rotation(smooth.root)
            self.penalised = np.append(self.penalised, smooth.columns[places])
        self.free = np.delete(np.arange(design.size), self.penalised)

    @cached_property
    def unpenalised(self) -> AnyDesign:
        """The design of the penalties' null space."""
        design, base = self.design, self.base
        if self.rotation is None:
            return design
        rotation = np.eye(base.size)
        for smooth in self.smooths:
            columns = self.column[smooth.columns]
            rotation[np.ix_(columns, columns)] = self.rotation[np.ix_(*[smooth.columns] * 2)]
        coding = base.coding @ matrices.like(base.coding, rotation)
        base = replace(base, shift=base.shift @ rotation, coding=coding)
        rotated = replace(design, base=base) if isinstance(design, VectorDesign) else base
        return rotated.select(self.free)

    def to_model(self, free: Array) -> Array:
        """Vectors in the columns of `unpenalised`, in the design's."""
        return free if self.rotation is None else self.rotation[:, self.free] @ free

    def widened(self, plain: Solution) -> Solution:
        """The aliasing and the separation of a fit of `unpenalised`, in the design's columns."""

        def placed(marks: Array) -> Array:
            return np.bincount(self.free, marks, self.design.size).astype(marks.dtype)

        return Solution(
            plain.family,
            plain.totals,
            self.to_model(plain.coef),
            plain.deviance,
            aliased=placed(plain.aliased),
            directions=tuple(d._replace(vector=self.to_model(d.vector)) for d in plain.directions),
            infinite=None if plain.infinite is None else placed(plain.infinite),
            null=None if plain.null is None else self.to_model(plain.null),
            free=None if plain.free is None else self.to_model(plain.free),
        )

    def coordinates(self, plain: Solution, auxiliary: Array) -> Coordinates:
        """About the fit of `unpenalised`. The coefficients that are `auxiliary` come last."""
        if plain.covariance is None:
            root = np.eye(len(plain.coef))[:, ~plain.aliased]
        else:
            root = plain.covariance.dense_root()
        basis, count = _separated_last(self.to_model(root), auxiliary)
        if self.rotation is not None:
            basis = np.hstack([self.rotation[:, self.penalised], basis])
        origin, shape = self.to_model(plain.coef), (len(self.base.max_abs), -1)
        raw = self.design.raw(origin).reshape(shape)
        codings = self.design.raw(basis).reshape(*raw.shape, basis.shape[1])
        weights = matrices.block_diagonal([smooth.weights for smooth in self.smooths])
        sp = np.concatenate([[], *(smooth.sp for smooth in self.smooths)])
        return Coordinates(origin, basis, raw, codings, self.base.max_abs, weights, sp, count)


def _rotation(root: Array) -> tuple[Array, Array]:
    """A B such that root B has some columns of the identity and else zeros; and where those are."""
    rank, k = root.shape
    places = np.flatnonzero(root.any(0))
    rotation = np.eye(k)
    if len(places) == rank:  # the null space has columns of its own, which keep their meaning
        rotation[np.ix_(places, places)] = np.linalg.inv(root[:, places])
        return rotation, places
    left, values, right = np.linalg.svd(root)
    return np.hstack([right[:rank].T / values @ left.T, right[rank:].T]), np.arange(rank)


def _separated_last(root: Array, chosen: Array) -> tuple[Array, int]:
    """The root, rotated so that only its last columns move the chosen rows; and how many do."""
    rows = root[chosen & root.any(1)]
    if not len(rows):
        return root, 0
    _, values, right = np.linalg.svd(rows / np.linalg.norm(rows, axis=1)[:, None])
    return root @ right[::-1].T, int((values > 1e-10).sum())
