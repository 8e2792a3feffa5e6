"""Collinear columns: which are aliased, and a better basis for those that only nearly are.

X'WX squares the condition number. So a column that the others nearly explain is replaced by its
residual, computed row by row, and X'WX is formed again. This has the accuracy of a QR
factorisation, needs only the three products, and costs nothing for the columns that were fine.
"""

from dataclasses import replace

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.basis import ROUNDING, Basis, Gram, Selection, Shear
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.design.matrices import column_reach
from pyglm.solvers.cholesky import cholesky, schur

_SUSPECT = 1e-4  # of a column's sum of squares: with less left unexplained, it is replaced
_ROUNDS = 12


def full_rank(design: Design) -> tuple[Basis, Array]:
    """A well-conditioned basis of the design, and which columns are aliased.

    As in R, a column is aliased if it is a combination of those to its left.
    """
    basis = independent(design.basis())
    aliased = _dropped(basis, design.size)
    if design.tail is None or not aliased.any():
        return basis, aliased
    # The large factor was taken first, out of turn. The same null space gives R's choice.
    in_turn = _rightmost(design, basis, aliased)
    if (in_turn == aliased).all():
        return basis, aliased
    whole = design.basis()
    basis = independent(whole.without(np.flatnonzero(_selected(whole, in_turn))))
    return basis, _dropped(basis, design.size)


def independent(basis: Basis) -> Basis:
    """The basis without the columns that repeat others on the rows of positive weight."""
    for _ in range(_ROUNDS):
        sums, n = basis.rows.reduce(_unweighted_gram)
        gram, n = basis.gram(sums), max(n, 1)
        empty = gram.squares() <= n * basis.noise**2
        if empty.any():
            basis, gram = basis.without(np.flatnonzero(empty)), _without(gram, empty)
        shear = _shear(gram, n * basis.noise[: len(gram.head)] ** 2)
        if shear is None:
            break
        rms = np.sqrt(gram.squares() / n)
        copies = _exact_copies(basis, shear, rms, n)
        basis = copies or basis.sheared(shear, rms)
        if copies and (factor := cholesky(_without(gram, shear.columns))) and factor.sound:
            break
    return basis


def reconditioned(basis: Basis, gram: Gram) -> Basis | None:
    """A basis in which this X'WX, ill conditioned by its weights, is better; None if none is."""
    squares = gram.squares()
    if not (np.isfinite(squares).all() and squares.min() > 0):
        return None
    shear = _shear(gram, np.zeros(len(gram.head)))
    return shear and basis.sheared(shear, basis.column_reach())


def lost_in_rounding(basis: Basis, gram: Gram) -> bool:
    """Whether the weights leave some column nothing but its rounding errors in the heavy rows.

    Its step is then noise, and may be short while the rows that it stands for still run off.
    """
    squares = gram.squares()
    weight = (squares / basis.column_reach() ** 2).max(initial=0.0)
    return bool((squares < weight * (0.01 * basis.noise) ** 2).any())


def _unweighted_gram(block: Block) -> tuple[tuple[Array, Array], float]:
    xp = namespace(block.y)
    used = xp.ones_like(block.weights) if block.idle is None else xp.sign(block.weights)
    return block.gram(used), float(used.sum())


def _without(gram: Gram, columns: Array) -> Gram:
    q = len(gram.head)
    kept = np.delete(np.arange(q + len(gram.diagonal)), columns)
    head, tail = kept[kept < q], kept[kept >= q] - q
    return Gram(gram.head[np.ix_(head, head)], gram.cross[np.ix_(tail, head)], gram.diagonal[tail])


def _shear(gram: Gram, noise: Array) -> Shear | None:
    """The regressions of the suspect columns on the sound ones to their left, if any is needed."""
    factor, squares = cholesky(gram), gram.head.diagonal()
    if factor and factor.sound and (factor.root.diagonal() ** 2 * noise < 1).all():
        return None
    rest = schur(gram)
    for share in (_SUSPECT, 0.5):  # many mild dependences can add up, with no one column suspect
        lower, suspect = _skipping_cholesky(rest, np.maximum(share * squares, noise))
        if suspect.any():
            break
    else:
        return None
    from scipy.linalg import solve_triangular

    slopes = np.zeros((len(rest), suspect.sum()))
    if not suspect.all():
        sound = lower[np.ix_(~suspect, ~suspect)]
        slopes[~suspect] = solve_triangular(sound.T, lower[np.ix_(suspect, ~suspect)].T)
    on_tail = (gram.cross[:, suspect] - gram.cross @ slopes) / gram.diagonal[:, None]
    return Shear(np.flatnonzero(suspect), np.concatenate([slopes, on_tail]))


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


def _exact_copies(basis: Basis, shear: Shear, rms: Array, n: float) -> Basis | None:
    """The basis without the suspects, if one random mixture of their residuals is zero.

    Nested factors alias hundreds of columns at once, and this settles them all in one pass.
    """
    mixture = np.zeros(basis.size)
    draws = np.random.default_rng(0).uniform(1, 2, len(shear.columns))
    mixture[shear.columns] = draws / rms[shear.columns]
    raw = basis.coding @ shear.up(mixture)

    def square(block: Block) -> float:
        residual = block.matvec(raw)
        used = residual if block.idle is None else residual[~block.idle]
        return float(used @ used)

    if basis.rows.reduce(square) > n * ROUNDING**2 * float(draws @ draws):
        return None
    return replace(basis, changes=(*basis.changes, shear)).without(shear.columns)


def _selected(basis: Basis, marks: Array) -> Array:
    """A mark for each of the design's columns, carried to the basis's columns."""
    for change in basis.changes:
        marks = change.down(marks) if isinstance(change, Selection) else marks
    return marks


def _dropped(basis: Basis, size: int) -> Array:
    dropped = np.ones(size, bool)
    dropped[_selected(basis, np.arange(size))] = False
    return dropped


def null_part(basis: Basis, coef: Array) -> Array:
    """The part of the design's `coef` that the basis cannot see: it moves eta in no row."""
    return coef - basis.up(basis.down(coef))


def null_mixture(design: Design, basis: Basis, aliased: Array) -> Array | None:
    """A random mixture of the null vectors, in which each aliased column adds 1 to 2 at most."""
    if not aliased.any():
        return None
    draws = np.random.default_rng(0).uniform(1, 2, design.size)
    return null_part(basis, aliased * draws / column_sizes(design))


def _rightmost(design: Design, basis: Basis, aliased: Array) -> Array:
    """The last column of each null vector, once they are in echelon form."""
    assert design.tail is not None
    chosen = np.zeros(design.size, bool)
    chosen[design.tail.columns] = aliased[design.tail.columns]  # these are empty
    columns = np.flatnonzero(aliased & ~chosen)
    units = np.zeros((design.size, len(columns)))
    units[columns, np.arange(len(columns))] = 1.0
    null = (null_part(basis, units) * column_sizes(design)[:, None]).T.copy()
    for i, vector in enumerate(null):
        last = np.flatnonzero(abs(vector) > 1e-7 * abs(vector).max())[-1]
        chosen[last] = True
        others = i + 1 + np.flatnonzero(abs(null[i + 1 :, last]) > 1e-12 * abs(vector[last]))
        null[others] -= np.outer(null[others, last] / vector[last], vector)
    return chosen


def column_sizes(design: Design) -> Array:
    """How far each of the design's columns varies, or 1 if it does not."""
    reach = column_reach(design.coding, design.reach[1:])
    return np.where(reach > 0, reach, np.where(design.shift != 0, abs(design.shift), 1.0))
