"""Many lambdas solved together, by proximal Newton steps that form no Hessian.

A product with the Hessians of all the lambdas is two matrix products in single precision. The
scores, which decide the answer, are exact. As lambdas converge, later ones take their places. This
is 1.3 to 6 times as fast as solving each lambda in turn, until the Hessians grow ill conditioned.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf
from typing import TypeVar

import numpy as np

from pyglm.arrays import Array
from pyglm.design import costs
from pyglm.estimation.likelihood import quiet
from pyglm.optim.active_set import Bounds
from pyglm.optim.spectral import Metric, minimise_together
from pyglm.parallel import ordered_map
from pyglm.penalised.centring import ImplicitCentring
from pyglm.penalised.materialised import Materialised
from pyglm.penalised.proximal import Strengths
from pyglm.penalised.slices import RowTerms, Slice, Terms
from pyglm.penalised.sparse_products import LANES
from pyglm.penalised.warm_start import Optimum, enlarge, predicted

T = TypeVar("T")

_MOST_STEPS = 12
_LONGEST_STEP = 100  # in units of eta: with no line search, a longer one is diverging
_REDUCTION = 1e-4  # of the squared subgradient: Newton's next step corrects the rest more cheaply
_CANDIDATE = 0.97  # of its l1: a score this large may soon make a coefficient nonzero
_SPAN = 5  # the greatest ratio of lambdas in one batch
_WEAK_RIDGE = 1e-5  # of the diagonal: too little for single precision
_ROW_VALUES = 2**24  # linear predictors in memory at a time, unless one lambda has more


@dataclass
class _Trial:
    """The iteration at one lambda."""

    lam: float
    coef: Array
    steps: int = 0
    size: float = inf  # of the last step
    deviance: float | None = None  # once it has converged

    def moved(self, coef: Array, size: float, deviance: float, tolerance: float) -> None:
        """Record a step, and test it as `PathBatch` does."""
        rate = size / self.size if self.steps and size else 0.1
        self.coef, self.size, self.steps = coef, size, self.steps + 1
        if size * min(max(4 * rate, 0.1), 1.0) <= tolerance and deviance < inf:
            self.deviance = max(float(deviance), 0.0)


@dataclass
class ColumnBatch:
    """Coefficients are tables of linear predictors by columns, all with the same penalty."""

    matrix: Materialised
    terms: Terms
    strengths: Strengths
    bounds: Bounds
    usable: Array
    max_abs: Array
    threads: int | None
    unit: float = 1.0
    linear: bool = False  # whether one X'WX would serve the whole path

    def __post_init__(self) -> None:
        self.max_abs = np.where(self.max_abs > 0, self.max_abs, 1.0)
        self.whole = Slice.all_of(self.matrix, self.max_abs)
        self._choose(self.usable & (self.strengths.l1 == 0))
        free = not (self.strengths.l1[0] or self.strengths.l2[0] or self.bounds.finite[0])
        self.centring = None
        if free and self.usable[0] and not self.matrix.dense:
            self.centring = ImplicitCentring.of(self.matrix, self.max_abs)

    def path(
        self, start: Optimum, lambdas: Array, tolerance: float
    ) -> Iterator[tuple[Array, float]]:
        """The first optima and their deviances: as many as are quicker to find without Hessians."""
        waiting, trials, recent = list(lambdas[lambdas > 0][::-1]), list[_Trial](), [start]
        count, going = len(start[1]), True
        width = max(min(LANES // min(count, 2), _ROW_VALUES // (count * self.matrix.n)), 1)
        while going and (waiting or trials):
            pending = [trial for trial in trials if trial.deviance is None]
            known = [*recent, *((trial.lam, trial.coef) for trial in trials)][-2:]
            while waiting and len(pending) < width:
                if pending and _SPAN * waiting[-1] < pending[0].lam:
                    break
                lam = waiting.pop()
                coef = predicted(known, lam, self.strengths.l1)
                trials.append(_Trial(lam, self.bounds.clip(coef)))
                pending.append(trials[-1])
            going = self._step(pending, tolerance)
            while trials and trials[0].deviance is not None:
                yield trials[0].coef, trials[0].deviance
                recent = [recent[-1], (trials[0].lam, trials.pop(0).coef)]

    def _step(self, trials: list[_Trial], tolerance: float) -> bool:
        """Take a Newton step at each lambda. False if this method had better stop."""
        lambdas, coefs = np.array([t.lam for t in trials]), np.array([t.coef for t in trials])
        if (coefs.any((0, 1)) & ~self.chosen).any():
            self._choose(coefs.any((0, 1)) | self.chosen)
        inside = coefs[..., self.chosen]
        terms = self._each(lambda k: self.slices[k].terms(self.terms, inside), inside)
        complete = self._screen(lambdas, coefs, terms)
        inside, values = coefs[..., self.chosen], self.matrix.columns.size / len(self.usable)
        limit = costs.products_before_gram(inside[0].size, values, self.linear)
        coefs[..., self.chosen], reductions, sizes, products = self._stepped(
            lambdas[:, None], inside, terms, tolerance, 3 * limit
        )
        deviances = np.where(complete, sum(own.deviances for own in terms) - reductions, inf)
        for trial, *found in zip(trials, coefs, sizes, deviances, strict=True):
            trial.moved(*found, tolerance)  # type: ignore[call-arg]
        steady = all(t.steps < _MOST_STEPS and t.size < _LONGEST_STEP for t in trials)
        return steady and products <= limit

    def _each(self, function: Callable[[int], T], coefs: Array) -> list[T]:
        """For each slice's index: on threads, if products with so many `coefs` repay them."""
        work = coefs.size * self.whole[0].exact.size / len(self.usable)
        large = len(self.whole) > 1 and work > costs.THREAD_PRODUCTS
        return list(
            ordered_map(quiet()(function), range(len(self.whole)), self.threads if large else 1)
        )

    def _choose(self, chosen: Array) -> None:
        self.chosen, self.slices = chosen, [own.take(chosen) for own in self.whole]

    def _screen(self, lambdas: Array, coefs: Array, terms: list[RowTerms]) -> Array:
        """Renew the working set if a column outside it violates the KKT conditions.

        Returns the lambdas at which none does afterwards.
        """
        l1 = self.strengths.l1
        if not (self.usable & ~self.chosen).any():
            return np.ones(len(lambdas), bool)
        found: Array = sum(self._each(lambda k: self.whole[k].rough_scores(terms[k]), coefs))
        scores, error = found[..., :-1], found[..., -1:]
        if self.bounds.finite.any():
            scores = self.bounds.projected(coefs, scores)
        scores = (abs(scores) + error).max(1) * (self.max_abs / lambdas[:, None])
        violating = self.usable & (scores > l1)
        if (violating.any(0) & ~self.chosen).any():
            chosen, largest = self.usable & (coefs.any((0, 1)) | (l1 == 0)), scores.max(0)
            candidates = self.usable & (largest > _CANDIDATE * l1)
            enlarge(chosen, candidates, largest, l1, costs.WORKING_SET_GROWTH)
            most = chosen.mean() > (0.7 if self.matrix.dense else 0.3)  # no slower than a copy
            self._choose(self.usable if most else chosen)
        return ~(violating & ~self.chosen).any(1)

    def _stepped(
        self, lam: Array, coefs: Array, terms: list[RowTerms], tolerance: float, most: int
    ) -> tuple[Array, Array, Array, int]:
        """New coefficients, predicted reductions in deviance, the steps' norms, and the products.

        The subproblems are those of the scaled columns.
        """
        slices, flat = self.slices, (len(coefs), coefs[0].size)
        scale, l1, l2, lower, upper = (
            np.tile(x[self.chosen], coefs.shape[1])
            for x in (self.max_abs, *self.strengths, *self.bounds)
        )

        centring = self.centring and ImplicitCentring(*(x[self.chosen] for x in self.centring))

        def product(moves: Array) -> Array:
            moves = moves.reshape(coefs.shape)
            moves = centring.moves(moves) if centring else moves
            parts = self._each(lambda k: slices[k].product(moves, terms[k]), coefs)
            total = sum(parts[1:], parts[0])
            return (centring.sums(total) if centring else total).reshape(flat)

        parts = self._each(lambda k: slices[k].derivatives(terms[k]), coefs)
        scores, diagonal = sum(parts[1:], parts[0])
        scores /= self.max_abs[self.chosen]
        if centring:
            scores, metric = centring.sums(scores), centring.metric(diagonal)
        else:
            metric = Metric(diagonal.reshape(flat), np.zeros(flat), np.array([0, flat[1]]))
        old, scores = coefs.reshape(flat) * scale, scores.reshape(flat)
        l1, l2 = lam * l1 / scale, lam * l2 / scale**2
        # With more coefficients than rows, the ridge alone shows an error that leaves eta as it is.
        weakest = np.where(l2 > 0, l2 / (l2 + metric.diagonal), 1.0).min(1, initial=1.0)
        weakest[np.count_nonzero((old != 0) | (l1 == 0), axis=1) < self.matrix.n] = 1.0
        new, gradients, solved, products = minimise_together(
            product,
            metric,
            (old, scores, l1, l2),
            Bounds(lower * scale, upper * scale),
            np.minimum(weakest**2, _REDUCTION),
            1e-5 * tolerance * self.unit,
            most if weakest.min() > _WEAK_RIDGE else 0,
        )
        # A ridge spreads a step over thousands of columns, so its typical change in eta counts too.
        steps, weight = new - old, sum(own.weights.sum((1, 2)) for own in terms)
        typical = np.sqrt(abs(np.vecdot(steps, scores - gradients)) / weight)
        sizes = np.where(solved, np.maximum(abs(steps).max(1, initial=0.0), typical), inf)
        reductions = np.vecdot(steps, scores + gradients)
        new = new.reshape(coefs.shape)
        if centring:
            new[..., 0] -= steps.reshape(coefs.shape) @ centring.slopes
        return new / self.max_abs[self.chosen], reductions, sizes / self.unit, products
