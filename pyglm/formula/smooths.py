"""A smooth: a basis that is fitted to the rows in use, and the penalties on its coefficients.

The functions and penalties are mgcv's (Wood 2017, chapter 5), in the coordinates in which the
penalties are diagonal.
"""

from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import Level, Multi, label
from pyglm.design.basis import Basis, Pieces
from pyglm.design.smooth_penalty import SmoothPenalty
from pyglm.errors import GLMError
from pyglm.formula.column_statistics import Covariates
from pyglm.formula.penalised_splines import Penalised, cubic_spline, p_spline
from pyglm.formula.smooth_calls import MarginOptions, Options
from pyglm.formula.thin_plate import thin_plate


class SmoothTerm(NamedTuple):
    """One smooth of a model, or its copy for one level of a factor."""

    label: str
    term: int  # its term's number in the model's `assign`
    penalty: SmoothPenalty


@dataclass(frozen=True, eq=False)
class Smooth:
    labels: tuple[str, ...]  # one for each level of `by`, or just one
    basis: Basis
    penalty: SmoothPenalty  # on the columns of one level, counted from its first

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the columns."""
        return tuple(f"{own}.{j + 1}" for own in self.labels for j in self.penalty.columns.tolist())

    def terms(self, number: int, first: int) -> list[SmoothTerm]:
        """Its place in a model, as the term of this `number` whose columns start at `first`."""
        own = self.penalty.columns
        return [
            SmoothTerm(name, number, self.penalty._replace(columns=own + first + i * len(own)))
            for i, name in enumerate(self.labels)
        ]


def as_matrix(covariates: Array | Multi) -> Array:
    return covariates.values if isinstance(covariates, Multi) else covariates[:, None]


def fit_smooth(options: Options, data: Covariates, levels: list[Level] | None) -> Smooth:
    """The smooth of these covariates, with a copy for each of the `levels` of a factor `by`.

    It sums to zero over the rows, unless a number multiplies it or each of its margins does.
    """
    ends = accumulate(len(own.names) for own in options.margins)
    margins = [
        _margin(own, data.only(slice(end - len(own.names), end)), options.function)
        for own, end in zip(options.margins, ends, strict=True)
    ]
    scaled = options.by is not None and levels is None
    if scaled and options.monotone:
        raise GLMError("A monotone smooth takes only a factor as by=.")
    means, size = _means_and_norm(Basis(tuple(own.functions for own in margins)), data)
    if options.monotone:
        rotations = [np.tri(margins[0].functions.width)]  # sums of B-splines, from each onwards
        root = (margins[0].root @ rotations[0])[:, 1:]
        weights = np.ones((1, len(root)))
    else:
        alone = options.function == "s" and margins[0].at_knots is not None
        diagonalised = map(_orthogonal if alone else _eigenvectors, margins)
        rotations, roughness = map(list, zip(*diagonalised, strict=True))
        weights = np.array(np.meshgrid(*roughness, indexing="ij")).reshape(len(margins), -1)
        root = np.eye(weights.shape[1])[:, not scaled and options.function != "ti" :]
    # mgcv's scale for `sp`: each penalty's 1-norm is the squared infinity norm of the basis.
    weights *= [[size**2 / np.linalg.norm(own.root.T @ own.root, 1)] for own in margins]
    basis = _rotated(margins, rotations, means if root.shape[1] < len(means) else None)
    name = options.label + (f":{options.by}" if options.by else "")
    return Smooth(
        (name,) if levels is None else tuple(name + label(level) for level in levels),
        basis._replace(by=options.by is not None, levels=len(levels or ())),
        _penalty(root, weights, options.sp),
    )


def _margin(options: MarginOptions, data: Covariates, function: str) -> Penalised:
    _, bs, k, m, knots = options
    if bs == "tp":
        margin = thin_plate(data, k, m[0], knots)
    elif bs == "ps":
        margin = p_spline(data.column(0), k, knots, m[0] + 1, m[1])
    else:
        margin = cubic_spline(data.column(0), k, knots, bs == "cc")
    if function == "ti":
        means = data.mean(partial(margin.functions.values, compiled=data.compiled))
        margin = margin.recombined(np.linalg.qr(means[:, None], mode="complete").Q[:, 1:])
    if function != "s" and bs in ("tp", "ps") and len(options.names) == 1:
        # A tensor product takes each margin by its values at even steps (Wood 2006).
        steps = np.linspace(*data.column(0).range(), margin.functions.width)
        values = margin.functions.values(steps[:, None]).T
        if np.linalg.cond(values) < np.finfo(float).eps ** -0.66:
            constant = None if margin.constant is None else np.ones(len(steps))
            margin = margin.recombined(np.linalg.inv(values), constant)
    return margin


def _means_and_norm(basis: Basis, data: Covariates) -> tuple[Array, float]:
    """The mean of each column, and the largest sum of |values| in a row."""
    compiled = data.compiled

    def summary(x: Array) -> tuple[Array, float]:
        values = basis.values(x, compiled)
        return values.sum(1), np.abs(values, out=values).sum(0).max()

    sums, norms = zip(*data.map(summary), strict=True)
    return sum(sums) / data.n, max(norms)


def _eigenvectors(margin: Penalised) -> tuple[Array, Array]:
    """Those of the penalty, the constant first, and their eigenvalues in ascending order."""
    _, singular, vectors = np.linalg.svd(margin.root)
    vectors, free = vectors[::-1].T, len(vectors) - len(singular)
    if margin.constant is not None:
        within = np.linalg.qr(vectors[:, :free].T @ margin.constant[:, None], mode="complete").Q
        vectors[:, :free] = vectors[:, :free] @ within
    return vectors * _signs(vectors), np.append(np.zeros(free), singular[::-1] ** 2)


def _orthogonal(margin: Penalised) -> tuple[Array, Array]:
    """Likewise for a thin plate spline, but orthonormal over its knots (Demmler and Reinsch 1975).

    With an outlier its own functions are so nearly collinear that X'WX would lose all its digits.
    """
    rank, k = margin.root.shape
    free, upper = k - rank, np.linalg.qr(np.roll(margin.at_knots, k - rank, axis=1)).R
    unit = np.linalg.inv(margin.root[:, :rank])  # coefficients whose penalty is the identity
    _, sizes, vectors = np.linalg.svd(upper[free:, free:] @ unit)
    sizes = np.maximum(sizes, 1e-16 * sizes[0]) / len(margin.at_knots) ** 0.5
    rotation = np.roll(np.eye(k), rank, axis=0)
    rotation[:rank, free:] = unit @ vectors.T / sizes
    slopes = np.linalg.lstsq(upper[:free, :free], upper[:free, free:])[0]
    rotation[rank:, free:] = -slopes @ rotation[:rank, free:]
    return rotation * _signs(margin.at_knots @ rotation), np.append(np.zeros(free), sizes**-2)


def _signs(vectors: Array) -> Array:
    """Signs for the columns that do not depend on the choices of the linear algebra library."""
    return np.copysign(1.0, np.sqrt(np.arange(len(vectors)) + 2) @ vectors)


def _rotated(margins: list[Penalised], rotations: list[Array], means: Array | None) -> Basis:
    """The basis in new coordinates. Given the `means`, it is centred, without the constant."""
    pairs = zip(margins, rotations, strict=True)
    functions = tuple(own.functions.recombined(rotation) for own, rotation in pairs)
    if means is None:
        return Basis(functions)
    centre = (means @ reduce(np.kron, rotations))[1:]
    if len(functions) > 1 or not isinstance(functions[0], Pieces):
        return Basis(functions, centre)
    table = functions[0].table[1:].copy()
    table[..., 0] -= centre[:, None]
    return Basis((functions[0]._replace(table=table),))


def _penalty(root: Array, weights: Array, sp: Array) -> SmoothPenalty:
    """Without the margins whose `sp` is 0, and the directions that no other margin penalises."""
    weights = weights[sp != 0]
    kept = weights.any(0)
    return SmoothPenalty(np.arange(root.shape[1]), root[kept], weights[:, kept], sp[sp != 0])
