"""What was observed in some rows, beside what a fit predicts for them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.capacity import lacks_memory
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.effects.sample import Given, Sample
from pyglm.effects.which_rows import observed_sample
from pyglm.errors import GLMError
from pyglm.estimation.linear_predictors import LinearPredictors
from pyglm.families import Family, VectorFamily
from pyglm.results.results import Results

_SORTING_COPIES = 4  # of the gathered columns, while they are sorted and summed


@dataclass(frozen=True)
class Observed:
    """A block's responses beside its predictions. Tables have a row for each class, or one."""

    family: Family
    block: Block
    eta: Array
    y: Array

    @property
    def weights(self) -> Array:
        return to_host(self.block.weights)

    @property
    def frequencies(self) -> Array:
        """How many observations each row stands for."""
        return to_host(self.block.values.get("freq", np.ones(self.y.shape[1])))

    @property
    def exposure(self) -> Array:
        return exposure_of(self.family, self.block)

    @property
    def rate(self) -> Array:
        """The mean for a unit of exposure; 0 where there is none."""
        exposure = self.exposure
        return np.divide(self.mean[0], exposure, np.zeros(len(exposure)), where=exposure > 0)

    @cached_property
    def mean(self) -> Array:
        if isinstance(self.family, VectorFamily):
            return self.family.mean(self.eta)
        return self.family.linkinv(self.eta)[None]

    @property
    def variance(self) -> Array:
        """At unit weight and dispersion."""
        if isinstance(self.family, VectorFamily) and not self.family.categorical:
            return self.family.variance_at(self.eta)
        return self.family.variance(self.mean)

    @property
    def deviance(self) -> Array:
        """Of each row at unit weight. It is infinite for an outcome that separation ruled out."""
        family, y = self.family, self.y if self.family.categorical else self.y[0]
        if isinstance(family, VectorFamily):
            whole = to_host(family.response(self.block, len(self.eta)))
            return family.working(whole, self.eta, None).deviance
        deviance = family.deviance_at(y, self.eta)
        limit = np.isinf(self.eta) | family.truncated
        if limit.any():
            mu = self.mean[0]
            missed = np.where(family.variance(mu) == 0, np.inf, family.dev_resids(y, mu))
            deviance = np.where(limit, np.where(y == mu, 0.0, missed), deviance)
        return deviance

    @property
    def log_odds(self) -> Array:
        """Of a binomial's mean, with all its digits where the mean rounds to 0 or 1."""
        eta = self.eta if self.eta.ndim == 1 else self.family.linkfun(self.mean[0])
        tails, mu = self.family.link.tails(eta), self.mean[0]
        exact = np.isfinite(eta) & (mu >= 0) & (mu <= 1)
        limit = np.where(mu > 0.5, np.inf, -np.inf)
        return np.where(exact, tails.log_mu - tails.log_complement, limit)


def exposure_of(family: Family, block: Block) -> Array:
    """As given, or else exp(offset) under the log link, or else 1."""
    values = block.values
    if "exposure" in values:
        return to_host(values["exposure"])
    if "offset" in values and family.link.exponent == 0:
        return np.exp(to_host(values["offset"]))
    return np.ones(len(block.y))


def observer(fit: Results, design: Design) -> Callable[[Block], Observed]:
    """The function from a block of `design` to what was observed and predicted in it."""
    family = fit.family
    eta: Callable[[Block], Array]
    y: Callable[[Block], Array]
    if fit.layout.several:
        predictors = LinearPredictors(fit.layout.vector(design), fit.solution)
        eta, y = (
            predictors.distribution,
            lambda b: predictors.family.observed(predictors.response(b)),
        )
    else:
        eta, y = fit.solution.eta(design), lambda block: block.y
    return lambda block: Observed(
        family, block, to_host(eta(block)), np.atleast_2d(to_host(y(block)))
    )


def scored_sample(
    fit: Results,
    newdata: object = None,
    exposure: Given | None = None,
    offset: Given | None = None,
    weights: Given | None = None,
    y: Given | None = None,
    unseen: str = "error",
) -> Sample:
    """The rows that the arguments of `metrics` ask for, with all that `Observed` reads."""
    sample = observed_sample(fit, newdata, offset, weights, y, unseen)
    if exposure is not None:
        sample = sample.with_amounts("exposure", "exposure", exposure)
    return sample


def gather(
    fit: Results, sample: Sample, count: int, read: Callable[[Observed], list[Array]]
) -> Array:
    """The weights and `count` further columns, one to a row, for the rows of positive weight."""
    rows, observe = sample.design.rows, observer(fit, sample.design)
    if shortfall := lacks_memory(rows.n, count + 1, _SORTING_COPIES):
        raise GLMError(
            f"The predictions of all {rows.n:,} rows must be sorted, {shortfall}. Pass a sample "
            "of the rows as newdata=."
        )

    def used_rows(block: Block) -> Array:
        table = np.array([to_host(block.weights), *read(observe(block))], float)
        return table if block.zero_weight is None else table[:, table[0] > 0]

    table = np.concatenate(list(rows.map(used_rows)), axis=1)
    if not table.size:
        raise GLMError("No rows are left: each has a weight of zero.")
    return table
