"""What leaving out each row would change, by R's one-step approximations."""

from collections.abc import Callable
from functools import partial
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyglm.arrays import Array, to_host
from pyglm.capacity import check_table
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.inference import vector
from pyglm.inference.contributions import contributions, leverage
from pyglm.inference.partialled import with_cells_of
from pyglm.results.new_data import predictions
from pyglm.results.results import Results

_MEASURES = pd.Index(["hat", "cooks_distance", "rstandard", "rstudent", "dffits"])


class _Deletion(NamedTuple):
    hat: Array
    inflation: Array  # 1 / (1 - hat), or NaN where the row is fitted exactly
    residual: Array  # the deviance residual
    sigma: Array  # the root mean deviance of the other rows
    score: Array
    information: Array


def influence(fit: Results) -> pd.DataFrame:
    """Each row's `hat`, `cooks_distance`, `rstandard`, `rstudent` and `dffits`, as in R.

    A row with a coefficient to itself has a hat value of 1 and NaN for the rest. Rows of weight
    zero, and separated rows that are fitted exactly, have zeros.

    >>> table = glm("Purchased ~ Age", ads, binomial()).influence()
    >>> round(float(table["hat"].sum()), 6)
    2.0
    """
    return predictions(fit, None, None, "error", partial(measures, fit), _MEASURES.view())


def measures(fit: Results, design: Design) -> Callable[[Block], Array]:
    """The function from a block to the columns of `influence`."""
    if fit.layout.several:
        return vector.measures(fit, design)
    dispersion, rank, deletion = (
        fit.dispersion or nan,
        fit.effective_rank or nan,
        _deletion(fit, design),
    )
    family = fit.family  # R takes the scale as known only for the binomial and the Poisson
    own_scale = not family.discrete or family.quasi or bool(family.parameter_name)

    def of(block: Block) -> Array:
        hat, inflation, residual, sigma, score, information = deletion(block)
        moved = score * score / (information + 1e-300) * hat * inflation
        out = np.empty((len(_MEASURES), len(hat)))
        out[0] = hat
        np.multiply(moved, inflation / (dispersion * rank), out=out[1])
        np.multiply(residual, np.sqrt(inflation / dispersion), out=out[2])
        np.copysign(np.sqrt(residual * residual + moved), residual, out=out[3])
        if own_scale:
            out[3] /= sigma
        np.divide(residual * np.sqrt(hat) * inflation, sigma, out=out[4])
        return out.T

    return of


def covratio(fit: Results) -> pd.Series:
    """The determinant of the covariance without each row, over that with it, as in R.

    >>> glm("Purchased ~ Age", ads, binomial()).covratio().shape
    (400,)
    """
    df, rank = fit.nobs - fit.rank or nan, fit.rank

    def ratios(design: Design) -> Callable[[Block], Array]:
        deletion = _deletion(fit, design)

        def of(block: Block) -> Array:
            row = deletion(block)
            studentised = (row.residual / row.sigma) ** 2 * row.inflation
            return row.inflation * (df / (df - 1 + studentised)) ** rank

        return of

    return predictions(fit, None, None, "error", ratios)


def dfbetas(fit: Results) -> pd.DataFrame:
    """How far each row moves each coefficient, in standard errors, as in R.

    >>> glm("Purchased ~ Age", ads, binomial()).dfbetas().shape
    (400, 2)
    """
    covariance, names = fit.inverse_information("dfbetas()"), fit.layout.names

    def changes(design: Design) -> Callable[[Block], Array]:
        check_table("dfbetas()", design.rows.n, len(names), "Use influence() instead.")
        if fit.layout.several:
            return vector.coefficient_changes(fit, design)
        deletion = _deletion(fit, design)
        moves, rows = covariance.matrix() / np.sqrt(fit.unscaled_variances()), None
        if absorption := fit.solution.absorption:
            raw, rows = absorption.partialled @ moves, with_cells_of(fit)
        else:
            raw = design.raw(moves)

        def of(block: Block) -> Array:
            row = deletion(block)
            pull = np.sqrt(row.information) * row.residual * row.inflation / row.sigma
            out = to_host((rows(block) if rows else block).matvec(raw))
            out *= np.where(row.hat == 1, 0.0, pull)[:, None]
            return out

        return of

    return predictions(fit, None, None, "error", changes, names).iloc[:, fit.layout.reported]


def _deletion(fit: Results, design: Design) -> Callable[[Block], _Deletion]:
    solution, family, total = fit.solution, fit.family, fit.deviance
    working, hat_of = contributions(design, solution), leverage(design, fit)
    eta_of = solution.eta(design)
    df = left - 1 if (left := fit.nobs - fit.effective_rank) > 1 else nan
    falling = family.mu_eta(np.array([solution.totals.typical_eta(family)]))[0] < 0

    def of(block: Block) -> _Deletion:
        parts = working(block)
        hat = to_host(hat_of(block, parts.weight))
        deviance, score, information = map(to_host, parts)
        inflation = 1 / (1 - hat)
        inflation[hat == 1] = nan
        side = -score if falling else score
        if solution.directions and family.overshoots:  # a separated row has a misfit but no score
            side = to_host(block.y - family.linkinv(eta_of(block)))
        residual = np.copysign(np.sqrt(np.maximum(deviance, 0.0)), side)
        sigma = np.sqrt((total - deviance * inflation) / df)
        return _Deletion(hat, inflation, residual, sigma, score, information)

    return of
