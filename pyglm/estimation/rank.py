"""Collinear columns: which are aliased, and a reparameterisation for those that nearly are.

X'WX squares the condition number. So a column that the others nearly explain is replaced by its
residual, computed row by row, and X'WX is formed again. This has the accuracy of a QR
factorisation, needs only the three products, and costs nothing for the other columns.
"""

from dataclasses import replace

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.matrices import column_max_abs
from pyglm.design.working import ROUNDING, Gram, Orthogonalisation, WorkingDesign
from pyglm.optim.cholesky import cholesky, eliminated
from pyglm.optim.projection import identified

_SUSPECT = 1e-4  # of a column's sum of squares: with less left unexplained, it is replaced
_ROUNDS = 12
_MOST_REORDERED = 64  # redundant levels of three or more large factors: each costs a solve


def full_rank(design: Design) -> tuple[WorkingDesign, Array]:
    """A well-conditioned working design of full rank, and which columns are aliased.

    As in R, a column is aliased if it is a combination of those to its left.
    """
    working = independent(design.working())
    aliased = dropped(working, design.size)
    if design.absorbed is None or not aliased.any() or working.singular:
        return working, aliased
    # The absorbed factor was eliminated first. R's choice follows from the same null space.
    in_turn = _rightmost(design, working, aliased)
    if (in_turn == aliased).all():
        return working, aliased
    working = independent(without_aliased(design, in_turn))
    return working, dropped(working, design.size)


def without_aliased(design: Design, aliased: Array) -> WorkingDesign:
    whole = design.working()
    return whole.without(np.flatnonzero(whole.places(aliased)))


def independent(working: WorkingDesign) -> WorkingDesign:
    """The working design without columns that depend on others in the rows of positive weight."""
    for attempt in range(_ROUNDS):
        sums, n = working.rows.reduce(_unweighted_gram)
        gram, n = working.penalised(working.gram(sums)), max(n, 1)  # a penalty identifies columns
        empty = gram.squares() <= n * working.noise**2
        if empty.any():
            working, gram = working.without(np.flatnonzero(empty)), _without(gram, empty)
        if gram.sparse is not None and not attempt:
            working, dependent = identified(working, gram)
            gram = _without(gram, dependent)
        orthogonalisation = _orthogonalisation(gram, n * working.noise[: len(gram.dense)] ** 2)
        if orthogonalisation is None:
            break
        rms = np.sqrt(gram.squares() / n)
        copies = _exact_copies(working, orthogonalisation, rms, n)
        working = copies or working.orthogonalised(orthogonalisation, rms)
        if (
            copies
            and (factor := cholesky(_without(gram, orthogonalisation.columns)))
            and factor.well_conditioned
        ):
            break
    return working


def reconditioned(working: WorkingDesign, gram: Gram) -> WorkingDesign | None:
    """A working design that improves an X'WX ill conditioned by its weights; None if none does."""
    squares = gram.squares()
    if not (np.isfinite(squares).all() and squares.min() > 0):
        return None
    orthogonalisation = _orthogonalisation(gram, np.zeros(len(gram.dense)))
    return orthogonalisation and working.orthogonalised(orthogonalisation, working.column_max_abs())


def lost_in_rounding(working: WorkingDesign, gram: Gram) -> bool:
    """Whether some column's weighted sum of squares is only rounding error from heavy rows.

    Its step is then noise, and may be short although its own rows are still diverging.
    """
    squares = gram.squares()
    weight = (squares / working.column_max_abs() ** 2).max(initial=0.0)
    return bool((squares < weight * (0.01 * working.noise) ** 2).any())


def _unweighted_gram(block: Block) -> tuple[tuple[Array, Array], float]:
    xp = namespace(block.y)
    used = xp.ones_like(block.weights) if block.zero_weight is None else xp.sign(block.weights)
    return block.gram(used), float(used.sum())


def _without(gram: Gram, columns: Array) -> Gram:
    q = len(gram.dense)
    kept = np.delete(np.arange(q + len(gram.diagonal)), columns)
    dense, absorbed = kept[kept < q], kept[kept >= q] - q
    return Gram(
        gram.dense[np.ix_(dense, dense)],
        gram.cross[np.ix_(absorbed, dense)],
        gram.diagonal[absorbed],
        gram.sparse.select(absorbed) if gram.sparse and len(absorbed) else None,
    )


def _orthogonalisation(gram: Gram, noise: Array) -> Orthogonalisation | None:
    """The regressions of nearly dependent columns on the independent ones to their left, if any."""
    factor, squares = cholesky(gram), gram.dense.diagonal()
    if factor and factor.well_conditioned and (factor.root.diagonal() ** 2 * noise < 1).all():
        return None
    rest, on_absorbed = eliminated(gram)
    for share in (_SUSPECT, 0.5):  # many mild dependences can add up, with no one column suspect
        lower, suspect = _skipping_cholesky(rest, np.maximum(share * squares, noise))
        if suspect.any():
            break
    else:
        return None
    from scipy.linalg import solve_triangular

    slopes = np.zeros((len(rest), suspect.sum()))
    if not suspect.all():
        independent_block = lower[np.ix_(~suspect, ~suspect)]
        slopes[~suspect] = solve_triangular(independent_block.T, lower[np.ix_(suspect, ~suspect)].T)
    on_absorbed = on_absorbed[:, suspect] - on_absorbed @ slopes
    return Orthogonalisation(np.flatnonzero(suspect), np.concatenate([slopes, on_absorbed]))


def _skipping_cholesky(matrix: Array, least: Array) -> tuple[Array, Array]:
    """Factor from left to right, passing over the columns whose pivot is `least` or less."""
    q = len(matrix)
    lower, skipped = np.zeros((q, q)), np.zeros(q, bool)
    for first in range(0, q, 64):  # in panels, so that most of the work is one matrix product
        panel = matrix[first:, first : first + 64]
        panel = panel - lower[first:, :first] @ lower[first : first + 64, :first].T
        for j in range(first, min(first + 64, q)):
            column = panel[j - first :, j - first] - lower[j:, first:j] @ lower[j, first:j]
            skipped[j] = not column[0] > least[j]
            if not skipped[j]:
                lower[j:, j] = column / np.sqrt(column[0])
    return lower, skipped


def _exact_copies(
    working: WorkingDesign, orthogonalisation: Orthogonalisation, rms: Array, n: float
) -> WorkingDesign | None:
    """The design without the suspect columns, if a random combination of their residuals is zero.

    Nested factors alias hundreds of columns at once, and this settles them all in one pass.
    """
    mixture = np.zeros(working.size)
    draws = np.random.default_rng(0).uniform(1, 2, len(orthogonalisation.columns))
    mixture[orthogonalisation.columns] = draws / rms[orthogonalisation.columns]
    coef = orthogonalisation.to_model(mixture)
    raw = working.coding @ coef

    def square(block: Block) -> float:
        residual = block.matvec(raw)
        used = residual if block.zero_weight is None else residual[~block.zero_weight]
        return float(used @ used)

    penalty = 0.0 if working.penalty is None else np.square(working.penalty @ coef).sum()
    if working.rows.reduce(square) + penalty > n * ROUNDING**2 * float(draws @ draws):
        return None
    return replace(working, changes=(*working.changes, orthogonalisation)).without(
        orthogonalisation.columns
    )


def dropped(working: WorkingDesign, size: int) -> Array:
    """Which of the model's columns the working design has left out."""
    return ~np.isin(np.arange(size), working.places(np.arange(size)))


def null_part(working: WorkingDesign, coef: Array) -> Array:
    """The part of the model's `coef` in the working design's null space: it changes no eta."""
    return coef - working.to_model(working.to_working(coef))


def null_mixture(design: Design, working: WorkingDesign, aliased: Array) -> Array | None:
    """A random mixture of the null vectors, in which each aliased column adds 1 to 2 at most."""
    if not aliased.any():
        return None
    draws = np.random.default_rng(0).uniform(1, 2, design.size)
    return null_part(working, aliased * draws / column_sizes(design))


def _rightmost(design: Design, working: WorkingDesign, aliased: Array) -> Array:
    """The last column of each null vector, once they are in echelon form."""
    assert design.absorbed is not None
    chosen = np.zeros(design.size, bool)
    chosen[design.absorbed.columns] = aliased[design.absorbed.columns]  # these are empty
    if len(design.absorbed.shapes) > 2 and np.count_nonzero(chosen) <= _MOST_REORDERED:
        chosen[:] = False  # or redundant, and then the last only if there are two factors
    columns = np.flatnonzero(aliased & ~chosen)
    units = np.zeros((design.size, len(columns)))
    units[columns, np.arange(len(columns))] = 1.0
    null = (null_part(working, units) * column_sizes(design)[:, None]).T.copy()
    for i, vector in enumerate(null):
        last = np.flatnonzero(abs(vector) > 1e-7 * abs(vector).max())[-1]
        chosen[last] = True
        others = i + 1 + np.flatnonzero(abs(null[i + 1 :, last]) > 1e-12 * abs(vector[last]))
        null[others] -= np.outer(null[others, last] / vector[last], vector)
    return chosen


def column_sizes(design: Design) -> Array:
    """How far each of the design's columns varies, or 1 if it does not."""
    max_abs = column_max_abs(design.coding, design.max_abs[1:])
    return np.where(max_abs > 0, max_abs, np.where(design.shift != 0, abs(design.shift), 1.0))
