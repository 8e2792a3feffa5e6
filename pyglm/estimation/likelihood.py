"""The deviance, score and X'WX of a GLM, summed over blocks of rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf, isfinite

import numpy as np

from pyglm.arrays import Array, largest, namespace
from pyglm.design.block import Block
from pyglm.design.rows import Rows
from pyglm.design.working import WorkingDesign
from pyglm.estimation.minibatches import minibatches
from pyglm.estimation.totals import Totals
from pyglm.families.family import Family, Information
from pyglm.families.kernels import working_rows
from pyglm.optim.cholesky import Cholesky, cholesky
from pyglm.optim.convergence import UNSEEN_STEP
from pyglm.optim.objective import Point


@dataclass(frozen=True)
class Likelihood:
    """A family on a working design: the `Objective` that `newton` minimises."""

    working: WorkingDesign
    family: Family
    totals: Totals
    unit: float  # of eta
    typical_eta: float
    ridge: Array | None = None  # adds sum(ridge * coef^2) to the deviance
    exact: bool = True  # whether a step that is solved for by iteration must be

    @classmethod
    def of(cls, working: WorkingDesign, family: Family, totals: Totals) -> "Likelihood":
        scales = totals.unit(family), totals.typical_eta(family)
        return cls(working, family, totals, *scales, exact=family.linear)

    def for_separation(self, coef: Array) -> WorkingDesign:
        """The working design, with responses that show in which direction each row may diverge."""
        return self.working

    def on(self, working: WorkingDesign) -> "Likelihood":
        return replace(self, working=working)

    def under(self, family: Family) -> "Likelihood":
        return replace(self, family=family)

    def coef_from(self, other: "Likelihood", coef: Array) -> Array:
        """Coefficients of another working design of the same model, expressed in this one."""
        return self.working.to_working(other.working.to_model(coef))

    @cached_property
    def canonical(self) -> bool:
        return self.family.canonical

    @cached_property
    def linear(self) -> bool:
        return self.family.linear

    @cached_property
    def reuse_threshold(self) -> float:
        """The slowest rate of convergence at which an old X'WX is cheaper than a new one."""
        working, n = self.working, self.working.rows.n
        factoring = working.size * (working.size - len(working.cells)) ** 2
        work = working.rows.work + factoring / (n * (working.rows.work + 10) + 1)
        # The cost of a pass is linear in the columns, and that of X'WX quadratic.
        return min(work**2 / 10**5 + work / 2000, 0.9) if work > 4 else 0.0

    def at(self, coef: Array, information: Information) -> Point:
        working = self.working
        if information and self.canonical:
            information = "expected"
        sums = partial(_sums, self.family, working.coding.dot(coef), self.typical_eta, information)
        outside, deviance, score, gram, pearson = working.rows.reduce(sums)
        if outside or not isfinite(deviance + float(score.sum())):
            return Point(coef, inf, outside=outside > 0)
        return self.point_from(coef, deviance, score, gram, information, pearson)

    def point_from(
        self,
        coef: Array,
        deviance: float,
        score: Array,
        raw_gram: tuple[Array, Array] | None,
        information: Information,
        pearson: float = 0.0,
    ) -> Point:
        """The point from sums over the raw columns, with any penalties added."""
        working = self.working
        score = working.from_raw(score)
        gram = None if raw_gram is None else working.penalised(working.gram(raw_gram))
        if working.penalty is not None:
            residual = working.penalty @ coef
            deviance, score = deviance + residual @ residual, score - working.penalty.T @ residual
        if self.ridge is not None:
            deviance, score = deviance + self.ridge @ coef**2, score - self.ridge * coef
            gram = gram and gram.plus_diagonal(self.ridge)
        return Point(coef, deviance, score, gram, information, pearson)

    @property
    def model_family(self) -> Family:
        """The family being fitted, for which `family` may be a surrogate."""
        return self.family

    def factor(self, point: Point) -> Cholesky | None:
        unit = 0.0 if self.exact else self.unit
        return cholesky(point.gram, self.working.rows.threads, point.score, unit)

    def step_norm(self, step: Array, coef: Array) -> float:
        working = self.working
        bound = working.step_norm(step, coef, self.unit)
        if not (working.singular and UNSEEN_STEP < bound < 0.1):
            return bound
        # Rounding moves redundant cells by up to 1e-3, in directions that leave eta as it is.
        moves = partial(_largest_move, working.coding @ step)
        return min(bound, working.rows.reduce(moves, max) / self.unit)

    def minibatches(self, size: int | None, random: np.random.Generator) -> Iterator[Rows]:
        return minibatches(self.working.rows, size, random)

    def eta(self, coef: Array) -> "partial[Array]":
        """The function from a block to its linear predictor."""
        return partial(safe_eta, self.working.coding @ coef, self.typical_eta)


def _largest_move(raw: Array, block: Block) -> float:
    return largest(abs(block.matvec(raw)) * (block.weights > 0))


def safe_eta(raw: Array, typical: float, block: Block) -> Array:
    """The linear predictor, with a harmless value in the rows that have no weight."""
    eta = block.eta(raw)
    if block.zero_weight is not None:
        eta[block.zero_weight] = typical
    return eta


def _sums(
    family: Family, raw: Array, typical: float, information: Information, block: Block
) -> tuple[int, float, Array, tuple[Array, Array] | None, float]:
    eta = safe_eta(raw, typical, block)
    outside = not family.admits(eta)
    deviance, score, weight = working_rows(family.weighted(block.wt), block, eta, information)
    total = block.total(deviance)
    pearson = total
    if information == "expected" and family.dispersion is None and not family.linear:
        pearson = block.total(pearson_terms(family, block.y, eta, score, weight))
    gram = block.gram(block.weigh(weight)) if information else None
    return int(outside), total, block.rmatvec(block.weigh(score)), gram, pearson


def pearson_terms(family: Family, y: Array, eta: Array, score: Array, weight: Array) -> Array:
    """(y - mu)^2 / V(mu): from the score and the expected weight, unless that has underflowed."""
    terms = score * (score / weight)
    if len(weight) and not weight.min() > 1e-290:
        lost = ~(weight > 1e-290)
        mu, xp = family.linkinv(eta[lost]), namespace(eta)
        terms[lost] = xp.where(y[lost] == mu, 0.0, (y[lost] - mu) ** 2 / family.variance(mu))
    return terms


def quiet() -> np.errstate:
    """Silence NumPy: overflow in a trial step is detected from its deviance."""
    return np.errstate(all="ignore")
