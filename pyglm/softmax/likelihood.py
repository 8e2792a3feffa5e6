"""The multinomial deviance, on a basis's columns repeated for each class."""

from dataclasses import dataclass
from functools import cached_property, partial
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.design import matrices
from pyglm.design.basis import Basis, Change, Gram
from pyglm.design.matrices import Matrix
from pyglm.families import binomial
from pyglm.families.family import Information
from pyglm.softmax.contests import assembled
from pyglm.softmax.pairs import Pairs
from pyglm.softmax.sums import sums
from pyglm.solvers.cholesky import Cholesky, cholesky
from pyglm.solvers.likelihood import Likelihood, Point
from pyglm.solvers.totals import Totals

_ON_PAIRS = binomial()
_LONGEST_STEP = 10.0  # in eta


class EachClass(NamedTuple):
    """The same changes of columns in each of several `runs` of coefficients."""

    changes: tuple[Change, ...]
    runs: int

    def up(self, coef: Array) -> Array:
        return self._apply([change.up for change in reversed(self.changes)], coef)

    def down(self, coef: Array) -> Array:
        return self._apply([change.down for change in self.changes], coef)

    def _apply(self, steps: list[Any], coef: Array) -> Array:
        runs = np.split(coef, self.runs)
        for step in steps:
            runs = [step(run) for run in runs]
        return np.concatenate(runs)


@dataclass(frozen=True)
class Stack(Basis):
    """A basis whose rows are `Pairs`, and whose coefficients are the classes' end to end."""

    classes: int = 2

    @classmethod
    def of(cls, basis: Basis, contrasts: Array) -> "Stack":
        """Each column of `contrasts` is what one run of coefficients adds to each class."""
        classes, count = contrasts.shape
        return cls(
            basis.rows.view(partial(Pairs, classes)),  # type: ignore[arg-type]
            kronecker(contrasts[1:] - contrasts[0], basis.coding),
            np.tile(basis.reach, classes - 1),
            np.empty(0, np.intp),
            np.tile(basis.noise, count),
            (EachClass(basis.changes, count),),
            classes,
        )

    def gram(self, contests: Any) -> Gram:
        matrix, none = assembled(contests, self.classes), np.empty(0)
        return Gram(matrix, matrix[:0], none) if self._uncoded else super().gram((matrix, none))

    @cached_property
    def _uncoded(self) -> bool:
        """Whether these are the raw columns themselves."""
        coding, size = self.coding, self.size
        return bool(
            coding.shape[0] == size == (coding != 0).sum() and (coding.diagonal() == 1).all()
        )


def kronecker(small: Array, matrix: Matrix) -> Matrix:
    """Dense if it is tiny, else sparse."""
    (a, b), (i, j) = small.nonzero(), matrix.nonzero()
    entries = np.outer(small[a, b], matrix[i, j] if len(i) else ())
    m, n = matrix.shape
    rows, columns = np.add.outer(a * m, i), np.add.outer(b * n, j)
    shape = (len(small) * m, small.shape[1] * n)
    return matrices.from_entries(rows.ravel(), columns.ravel(), entries.ravel(), shape)


def against_first(classes: int) -> Array:
    """The contrasts of an unpenalised fit."""
    return np.eye(classes)[:, 1:]


@dataclass(frozen=True)
class Softmax(Likelihood):
    """What `newton` and `Ascent` need. The family is that of the pairs."""

    @classmethod
    def over(cls, stack: Basis, totals: Totals, ridge: Array | None = None) -> "Softmax":
        return cls(stack, _ON_PAIRS, totals, 1.0, 0.0, ridge)

    @property
    def patience(self) -> float:
        return 0.1 if self.basis.size * self.basis.rows.n > 10**5 else 0.003

    def factor(self, point: Point) -> Cholesky | None:
        """Under a ridge only steps come of it, and those need few digits: it is always sound."""
        if self.ridge is None:
            return cholesky(point.gram)
        for jitter in (0.0, 1e-13, 1e-8):
            if factor := cholesky(point.gram.plus_diagonal(jitter * point.gram.squares() + 1e-300)):
                return factor._replace(inflation=1.0)
        return None

    def damping(self, slope: Array) -> Array:
        """What to add to the Hessian's diagonal, so that no one coefficient takes a wild step.

        That of a rare column otherwise can, and all the others' steps are then cut short with it.
        It vanishes with the `slope` of the objective, so the last steps are Newton's own.
        """
        return abs(slope) * self._reach / _LONGEST_STEP

    @cached_property
    def _reach(self) -> Array:
        return self.basis.column_reach()

    def at(self, coef: Array, information: Information) -> Point:
        basis = self.basis
        of_block: Any = partial(sums, basis.coding @ coef, bool(information and basis.size))
        deviance, score, gram = basis.rows.reduce(of_block)
        if not isfinite(deviance + float(score.sum())):
            return Point(coef, inf)
        score, gram = basis.from_raw(score), gram and basis.gram(gram)
        if not basis.size:  # all is separated, and the raw Hessian may be vast
            gram = Gram(np.empty((0, 0)), np.empty((0, 0)), score)
        if self.ridge is not None:
            deviance, score = deviance + self.ridge @ coef**2, score - self.ridge * coef
            gram = gram and gram.plus_diagonal(self.ridge)
        return Point(coef, deviance, score, gram, information and "expected")
