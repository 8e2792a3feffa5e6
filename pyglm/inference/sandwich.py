"""Sandwich covariances: B M B, where B is the inverse of X'WX and M sums products of scores."""

from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np

from pyglm.arrays import Array, namespace, to_host
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import warn
from pyglm.inference import vector
from pyglm.inference.contributions import contributions, leverage
from pyglm.inference.partialled import Partialled
from pyglm.optim.cholesky import Covariance
from pyglm.parallel import serial_blas
from pyglm.results.results import Results

TYPES = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}  # the power of 1 - hat that each divides by
_WORST_CANCELLATION = 1e6


def heteroscedastic(fit: Results, kind: str) -> Array:
    """The covariance of `sandwich::vcovHC`."""
    if fit.solution.absorption:
        within = Partialled(fit, leverage=bool(TYPES[kind]))
        matrix = _sandwich(within.fit, kind)
        return matrix * within.heteroscedastic_factor() if kind == "HC1" else matrix
    if fit.layout.several:
        matrix = vector.sandwich(fit, f"vcov({kind!r})", TYPES[kind] / 2)
    else:
        matrix = _sandwich(fit, kind)
    return matrix * (fit.nobs / (fit.nobs - fit.rank or nan)) if kind == "HC1" else matrix


def _sandwich(fit: Results, kind: str) -> Array:
    bread, design = fit.inverse_information(f"vcov({kind!r})"), fit.training.design
    omega, root = _squared_scores(fit, design, TYPES[kind]), design.raw(bread.root)

    def sums(block: Block) -> tuple[tuple[Array, Array], int]:
        weight, exact = omega(block)
        return block.gram(weight), exact

    (table, diagonal), exact = design.rows.reduce(sums)
    if exact:
        warn(
            f"{exact:,} row(s) have a hat value of 1, so {kind} learns nothing from them, and "
            "understates the variance of the coefficients that fit them. Merge the rare levels."
        )
    with serial_blas():
        table, diagonal = to_host(table), to_host(diagonal)
        half, squares = _times(table, diagonal, root), np.concatenate([table.diagonal(), diagonal])
        if _cancels(root, half, squares):  # row by row, the condition number is not squared
            half = to_host(
                design.rows.reduce(lambda b: b.rmatvec(omega(b)[0][:, None] * b.matvec(root)))
            )
        matrix = assemble(bread, root.T @ half, design.from_raw(half) * bread.extra[:, None])
    if bread.extra.any():
        matrix[np.diag_indices(len(matrix))] += design.from_raw(squares) * bread.extra**2
    return matrix


def _squared_scores(fit: Results, design: Design, power: int) -> Callable[[Block], Any]:
    """The function from a block to each row's weight in M, and how many have a hat value of 1."""
    working = contributions(design, fit.solution)
    hat_of = leverage(design, fit) if power else None

    def of(block: Block) -> tuple[Array, int]:
        _, score, information = working(block)
        weight, exact = score * score, 0
        if hat_of is not None:
            room = 1 - hat_of(block, information)
            weight /= room if power == 1 else room * room
            if exact := int((room == 0).sum()):
                weight = namespace(room).where(room == 0, 0.0, weight)
        return weight * block.values["freq"] if "freq" in block.values else weight, exact

    return of


def _times(table: Array, diagonal: Array, root: Array) -> Array:
    """Z'WZ root, from the sums of `Block.gram`."""
    k = table.shape[1]
    product = table @ root[:k]
    product[:k] += table[k:].T @ root[k:]
    product[k:] += diagonal[:, None] * root[k:]
    return product


def _cancels(root: Array, half: Array, squares: Array) -> bool:
    """Whether root' M root is far smaller than the terms that were added up for it."""
    return bool((squares @ root**2).sum() > _WORST_CANCELLATION * (root * half).sum())


def assemble(bread: Covariance, inner: Array, mixed: Array) -> Array:
    """B M B but for its part in `extra` alone, from root' M root and diag(extra) M root."""
    half = (0.5 * bread.root @ inner + mixed) @ bread.root.T
    return half + half.T
