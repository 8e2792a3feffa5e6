"""The whole engine: from a block of rows to its deviance, score and X'WX."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.basis import Basis
from pyglm.design.block import Block
from pyglm.families.family import Family, Information
from pyglm.solvers.cholesky import Cholesky, cholesky
from pyglm.solvers.totals import Totals


class Point(NamedTuple):
    """The sums at some coefficients. The deviance is infinite where they are of no use."""

    coef: Array
    deviance: float
    score: Array = None
    gram: Any = None
    information: Information = None  # which X'WX `gram` is
    pearson: float = 0.0  # with the expected information, where the dispersion is estimated
    outside: bool = False  # whether some mean left the family's range


@dataclass(frozen=True)
class Likelihood:
    """A family on some columns, as `newton` needs it."""

    basis: Basis
    family: Family
    totals: Totals
    unit: float  # of eta
    typical_eta: float
    ridge: Array | None = None  # adds sum(ridge * coef^2) to the deviance

    @classmethod
    def of(cls, basis: Basis, family: Family, totals: Totals) -> "Likelihood":
        return cls(basis, family, totals, totals.unit(family), totals.typical_eta(family))

    def on(self, basis: Basis) -> "Likelihood":
        return replace(self, basis=basis)

    def under(self, family: Family) -> "Likelihood":
        return replace(self, family=family)

    @cached_property
    def canonical(self) -> bool:
        return self.family.canonical

    @cached_property
    def linear(self) -> bool:
        return self.family.linear

    @cached_property
    def patience(self) -> float:
        """The slowest rate of convergence at which an old X'WX is cheaper than a new one."""
        basis, n = self.basis, self.basis.rows.n
        factoring = basis.size * (basis.size - len(basis.cells)) ** 2
        work = basis.rows.work + factoring / (n * (basis.rows.work + 10) + 1)
        # The products of a pass grow with the columns, and those of X'WX with their square.
        return min(work**2 / 10**5 + work / 2000, 0.9) if work > 4 else 0.0

    def at(self, coef: Array, information: Information) -> Point:
        basis = self.basis
        if information and self.canonical:
            information = "expected"
        sums = partial(_sums, self.family, basis.coding.dot(coef), self.typical_eta, information)
        outside, deviance, score, gram, pearson = basis.rows.reduce(sums)
        if outside or not isfinite(deviance + float(score.sum())):
            return Point(coef, inf, outside=outside > 0)
        score, gram = basis.from_raw(score), gram and basis.gram(gram)
        if self.ridge is not None:
            deviance, score = deviance + self.ridge @ coef**2, score - self.ridge * coef
            gram = gram and gram.plus_diagonal(self.ridge)
        return Point(coef, deviance, score, gram, information, pearson)

    def factor(self, point: Point) -> Cholesky | None:
        return cholesky(point.gram, self.basis.rows.threads)

    def movement(self, step: Array, coef: Array) -> float:
        return self.basis.movement(step, coef, self.unit)

    def eta(self, coef: Array) -> "partial[Array]":
        """The function from a block to its linear predictor."""
        return partial(safe_eta, self.basis.coding @ coef, self.typical_eta)


def safe_eta(raw: Array, typical: float, block: Block) -> Array:
    """The linear predictor, with a harmless value in the rows that have no weight."""
    eta = block.eta(raw)
    if block.idle is not None:
        eta[block.idle] = typical
    return eta


def _sums(
    family: Family, raw: Array, typical: float, information: Information, block: Block
) -> tuple[int, float, Array, Any, float]:
    eta = safe_eta(raw, typical, block)
    outside = not family.admits(eta)
    deviance, score, weight = family.weighted(block.wt).working(block.y, eta, information)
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
    """A trial step may overflow: its deviance tells, so NumPy need not."""
    return np.errstate(all="ignore")
