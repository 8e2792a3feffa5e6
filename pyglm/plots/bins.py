"""Mean residuals in bins, and how far from zero they should fall if the model is right."""

from typing import NamedTuple

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.effects.metrics import tied_runs
from pyglm.effects.observed import Observed, gather
from pyglm.effects.sample import Sample
from pyglm.errors import GLMError, listing
from pyglm.results.results import Results

_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


class Residuals(NamedTuple):
    """The rows of positive weight. `variance` is the model's, at unit weight."""

    weights: Array
    mean: Array
    residual: Array
    variance: Array
    exposure: Array
    frequencies: Array
    position: Array  # what the rows are to be binned by: the block's "by", or else the mean

    @classmethod
    def of(cls, fit: Results, sample: Sample) -> "Residuals":
        dispersion = fit.dispersion

        def read(rows: Observed) -> list[Array]:
            mu, variance = rows.mean[0], dispersion * rows.variance[0]
            position = to_host(rows.block.values.get("by", mu))
            return [mu, rows.y[0] - mu, variance, rows.exposure, rows.frequencies, position]

        return cls(*gather(fit, sample, 6, read))

    def standard_errors(self, bins: Array, kind: str) -> Array:
        """Of each bin's total residual over its total exposure: the model's, or a sandwich's.

        The sandwich is that of a regression of the residuals on the bins (MacKinnon and White
        1985). Without weights, HC2 is each bin's standard deviation over the root of its size.
        """
        weights, exposure = self.weights, self.exposure
        size = np.bincount(bins, weights * exposure)
        with np.errstate(divide="ignore", invalid="ignore"):  # a bin of one row has no spread
            if kind == "model":
                return np.sqrt(np.bincount(bins, weights * self.variance)) / size
            centre = np.bincount(bins, weights * self.residual) / size
            own, n = weights / self.frequencies, self.frequencies.sum()
            squares = weights * own * (self.residual - exposure * centre[bins]) ** 2
            squares /= (1 - own * exposure / size[bins]) ** _LEVERAGE_POWERS[kind]
            correction = n / (n - len(size)) if kind == "HC1" else 1.0
            return np.sqrt(correction * np.bincount(bins, squares)) / size


def equal_weight_bins(x: Array, weights: Array, count: int) -> Array:
    """Each row's bin, from 0. Ties stay together, so there may be fewer bins than `count`."""
    order, starts = tied_runs(x)
    reached = np.cumsum(np.add.reduceat(weights[order], starts))
    of_run = np.unique(np.ceil(reached * count / reached[-1] - 1e-9).clip(1), return_inverse=True)[
        1
    ]
    bins = np.empty(len(x), np.intp)
    bins[order] = np.repeat(of_run, np.diff(starts, append=len(x)))
    return bins


def bin_means(bins: Array, weights: Array, values: Array) -> Array:
    return np.bincount(bins, weights * values) / np.bincount(bins, weights)


def band_type(fit: Results, vcov: object) -> str:
    """The variance that a band uses. A robust fit does not trust its family's, unless it must."""
    if vcov is None:
        totals = fit.solution.totals
        bernoulli = fit.family.takes_labels and totals.binary and not totals.weighted
        return "model" if fit.robust is None or bernoulli else "HC0"
    if not isinstance(vcov, str) or vcov not in ("model", *_LEVERAGE_POWERS):
        raise GLMError(
            "This band comes from the variance of the responses, not of the coefficients, so "
            f"vcov= must be one of {listing(['model', *_LEVERAGE_POWERS])}."
        )
    return vcov


def band_label(level: float, kind: str) -> str:
    return f"{100 * level:g}% range if calibrated" + f" ({kind})" * (kind != "model")
