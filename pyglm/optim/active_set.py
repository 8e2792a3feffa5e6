"""The penalised least squares problem of one proximal Newton step, by an active-set method.

A coefficient's breakpoints are its bounds and, under a lasso, zero. Given the active set (those
that are not at one) and their signs, the minimum is a linear solve. A coefficient leaves the set
when it reaches a breakpoint, and enters when it violates the KKT conditions there (Nocedal and
Wright 2006, 16.5).
"""

from typing import NamedTuple, Protocol

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs
from pyglm.design.working import Gram
from pyglm.optim.cholesky import DAMPING, DEPENDENT, ROUNDING, Cholesky, cholesky

_REDUCTION = 1e-10  # reduction in the Newton decrement at which a subproblem counts as solved


class Bounds(NamedTuple):
    """The least and the greatest value of each coefficient, either of which may be infinite."""

    lower: Array
    upper: Array

    @classmethod
    def infinite(cls, size: int) -> "Bounds":
        return cls(np.full(size, -np.inf), np.full(size, np.inf))

    @property
    def finite(self) -> Array:
        """Which coefficients have a bound."""
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    def take(self, columns: Array) -> "Bounds":
        return Bounds(self.lower[columns], self.upper[columns])

    def replaced(self, chosen: Array, lower: Array | float, upper: Array | float) -> "Bounds":
        return Bounds(np.where(chosen, lower, self.lower), np.where(chosen, upper, self.upper))

    def clip(self, coef: Array) -> Array:
        return np.minimum(np.maximum(coef, self.lower), self.upper)

    def snapped(self, coef: Array) -> Array:
        """Clipped, and exactly at a bound wherever it is there but for rounding."""
        for end in self:
            coef = np.where(abs(coef - end) <= 1e-10 * abs(coef), end, coef)
        return self.clip(coef)

    def reached(self, coef: Array) -> Array:
        return (coef <= self.lower) | (coef >= self.upper)

    def projected(self, coef: Array, slope: Array) -> Array:
        """A direction, with zeros where it would take `coef` out of bounds."""
        return np.where(np.where(slope > 0, coef < self.upper, coef > self.lower), slope, 0.0)


class Quadratic(Protocol):
    """X'WX, in whatever form."""

    def dot(self, v: Array) -> Array: ...

    def solve(self, active: Array, l2: Array, v: Array) -> Array:
        """(X'WX + diag(l2))^-1 v, all on the columns at the positions `active`."""


class GramQuadratic:
    """X'WX as a matrix: its `upper` rows, and the `diagonal` block of an absorbed factor."""

    def __init__(self, gram: Gram) -> None:
        self.diagonal = gram.diagonal
        whole = np.hstack([gram.dense, gram.cross.T]) if len(gram.diagonal) else gram.dense
        self.upper = np.ascontiguousarray(whole)
        self._factored: tuple[bytes, Cholesky | None] = b"", None  # of the last active set

    def squares(self) -> Array:
        return np.concatenate([self.upper.diagonal(), self.diagonal])

    def dot(self, v: Array) -> Array:
        q = len(self.upper)
        if q == len(v):
            return self.upper.dot(v)
        return np.concatenate([self.upper @ v, v[:q] @ self.upper[:, q:] + self.diagonal * v[q:]])

    def solve(self, active: Array, l2: Array, v: Array) -> Array:
        if (key := active.tobytes() + l2.tobytes()) != self._factored[0]:
            self._factored = key, self._factor(active, l2)
        factor = self._factored[1]
        return factor.solve(v) if factor else np.nan * v

    def _factor(self, active: Array, l2: Array) -> Cholesky | None:
        q = active.searchsorted(len(self.upper))
        rows = self.upper.take(active[:q], 0).take(active, 1)
        gram = Gram(rows[:, :q], rows[:, q:].T, self.diagonal[active[q:] - len(self.upper)])
        # Under a ridge no column depends on the others, so only rounding need be made up for.
        extra, ridged = l2, l2.any()
        for damping in (*[ROUNDING, 100 * ROUNDING] * int(ridged), DAMPING, 1.0, 1e8):
            factor = cholesky(gram.plus_diagonal(extra) if extra.any() else gram)
            if factor and (ridged or factor.inflation * DEPENDENT < 1):
                return factor
            squares = gram.squares() + l2
            extra = l2 + damping * np.where(squares > 0, squares, 1.0)
        return None


class ActiveFactor:
    """The compiled solver's state between calls: an active set and its Cholesky factor."""

    def __init__(self, for_path: bool = False) -> None:
        self.for_path, self.size = for_path, 0
        self.root, self.active = np.empty((0, 0)), np.empty(0, np.intp)

    def serves(self, quadratic: Quadratic, l1: Array) -> bool:
        if (
            not isinstance(quadratic, GramQuadratic)
            or len(quadratic.diagonal)
            or len(l1) > costs.COMPILED_ACTIVE_SET
        ):
            return False
        return self.for_path or (len(l1) > costs.UNCOMPILED_ACTIVE_SET and bool(l1.any()))

    def minimise_each(
        self,
        grams: Array,
        places: Array,
        problems: Array,
        bounds: Bounds | None,
        chained: bool,
        reduction: float,
    ) -> Array:
        """See `active_set_kernels.minimise_each`. Returns which problems were finished."""
        from pyglm.optim.active_set_kernels import minimise_each

        p, finished = problems.shape[2], np.empty(len(places), bool)
        if len(self.active) != p:
            self.root, self.active, self.size = np.empty((p, p)), np.empty(p, np.intp), 0
        kept = self.root, self.active, self.size, np.empty((3, p))
        given = grams, places, problems, np.array(bounds or Bounds.infinite(p)), chained, reduction
        self.size = minimise_each(*given, *kept, finished)
        return finished


def minimise(
    quadratic: Quadratic,
    coef: Array,
    gradient: Array,
    l1: Array,
    l2: Array,
    factor: ActiveFactor | None,
    bounds: Bounds | None = None,
) -> bool:
    """Move `coef` by the d that minimises d'Hd / 2 - gradient'd plus the penalty at coef + d.

    The penalty is sum(l1 |b| + l2 b^2 / 2), and b stays within any `bounds`, as `coef` must be.
    `gradient` is updated to gradient - Hd. Returns False if the iteration limit was reached. The
    compiled solver is used only if a `factor` is given.
    """
    if factor and factor.serves(quadratic, l1):
        assert isinstance(quadratic, GramQuadratic)
        problem = np.array([coef, gradient, l1, l2])[:, None]
        finished = factor.minimise_each(
            quadratic.upper[None], np.zeros(1), problem, bounds, False, _REDUCTION
        )
        if finished[0]:
            coef[:], gradient[:] = problem[:2, 0]
            return True
    sign, margin = np.sign(coef) + ((coef == 0) & (l1 == 0)), l1 * (1 + 1e-10)
    if bounds:
        sign[bounds.reached(coef)] = 0.0
    crossed, share, seen = True, 1.0, set()
    for _ in range(100 + 20 * len(coef)):
        if share == 1:
            entering, side = _entering(coef, gradient, l1, l2, margin, bounds)
            entering &= sign == 0
            if bounds and not crossed:  # only rounding can lead back to the same active set
                if (key := sign.tobytes() + coef[sign == 0].tobytes()) in seen:
                    return True
                seen.add(key)
            if entering.any():
                sign[entering] = np.sign(side[entering])
            elif not crossed:
                return True
        crossed, share = _subspace_step(quadratic, coef, gradient, l1, l2, sign, bounds)
    return False


def _entering(
    coef: Array, gradient: Array, l1: Array, l2: Array, margin: Array, bounds: Bounds | None
) -> tuple[Array, Array]:
    """Which coefficients at a breakpoint violate the KKT conditions, and their side of zero."""
    if bounds is None:
        return abs(gradient) > margin, gradient
    slope = bounds.projected(coef, gradient - l1 * np.sign(coef) - l2 * coef)
    return abs(slope) > (margin - l1 * (coef != 0)), np.where(coef == 0, slope, coef)


def _subspace_step(
    quadratic: Quadratic,
    coef: Array,
    gradient: Array,
    l1: Array,
    l2: Array,
    sign: Array,
    bounds: Bounds | None,
) -> tuple[bool, float]:
    """Step towards the minimum with these signs. Whether any left the set, and the step length."""
    (active,) = sign.nonzero()
    if not len(active):
        return False, 1.0
    slope, step = gradient - l1 * sign - l2 * coef, np.zeros(len(coef))
    step[active] = quadratic.solve(active, l2[active], slope[active])
    aim = coef + step
    end = np.where((aim * sign < 0) & (l1 > 0), 0.0, aim)
    end = bounds.clip(end) if bounds else end
    (crossing,) = (abs(end - aim) > 0).nonzero()
    if not len(crossing):
        coef[:] = aim
        gradient -= quadratic.dot(step)
        return False, 1.0
    room = end - coef
    breakpoints = room[crossing] / step[crossing]
    nearest = breakpoints.min()
    # Going on past the first breakpoint often drops many at once; stopping there surely descends.
    for share in [*(s for s in (1.0, 0.3, 0.1) if s > nearest), nearest]:
        move, stopped = share * step, crossing[breakpoints <= share]
        move[stopped] = room[stopped]
        change = quadratic.dot(move)
        if move @ (change + l2 * move) < 2 * (move @ slope):
            break
    coef += move
    gradient -= change
    coef[stopped], sign[stopped] = end[stopped], 0.0
    return True, share
