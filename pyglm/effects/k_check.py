"""Whether each smooth has enough columns: a test for pattern left in the residuals."""

from functools import partial
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.design.basis import Basis
from pyglm.effects.sample import Sample
from pyglm.effects.slices import columns_read
from pyglm.effects.totals import row_weights
from pyglm.effects.which_rows import sample_of
from pyglm.errors import GLMError
from pyglm.formula.model import Model
from pyglm.formula.smooths import as_matrix
from pyglm.results import effective_df
from pyglm.results.residuals import residuals
from pyglm.results.results import Results

_MOST_ROWS = 10_000
_SHUFFLES = 400
_NEIGHBOURS = 3


def k_check(fit: Results, seed: Any = 0) -> pd.DataFrame:
    """For each smooth, whether the residuals of neighbouring rows are alike, as `mgcv::k.check`.

    `k_index` is the variance of the residuals as estimated from neighbours' differences, over their
    variance. Well below 1, with a small `p_value` and an `edf` near the number of `columns`, it
    suggests a larger `k`. Of more than 10,000 rows a sample is used.

    Args:
        seed: Of the sample, and of the 400 shuffles of the residuals that give the p-value.

    >>> list(glm("Purchased ~ s(Age)", ads, binomial()).k_check().columns)
    ['columns', 'edf', 'k_index', 'p_value']
    """
    model, rng = fit.model, np.random.default_rng(seed)
    if not (model.smooths and isinstance(model, Model)):
        raise GLMError("k_check() is for a model with smooths, such as s(x).")
    sample, terms = sample_of(fit, None), {own.term for own in model.smooths}
    used = (model.terms.terms[term - 1][0] for term in terms)
    columns = {name for variable in used for name in columns_read(variable, model, sample.frame)}
    share, rowless = _MOST_ROWS / sample.design.rows.n, fit.with_training(None)
    parts = list(
        sample.map(
            partial(_rows, rowless, model, columns, share, int(rng.integers(2**32))), columns
        )
    )
    errors, *covariates = map(np.concatenate, zip(*parts, strict=True))
    edf, labels, rows = effective_df.by_coefficient(fit.solution), [], []
    for k, (label, term, penalty) in fit.layout.smooths:
        smooth = model.structure.coded[term - 1].smooth
        assert smooth is not None
        x, basis = covariates[sorted(terms).index(term)], smooth.basis
        own = x[:, -1] == smooth.labels.index(label) if basis.levels else slice(None)
        test = _test(errors[own], x[own, : x.shape[1] - basis.by], basis, rng)
        labels.append(fit.layout.predictors[k].prefix + label)
        rows.append((len(penalty.columns), edf[penalty.columns].sum(), *test))
    return pd.DataFrame(rows, labels, ["columns", "edf", "k_index", "p_value"])


def _rows(
    fit: Results, model: Model, columns: set[str], share: float, seed: int, part: Sample
) -> list[Array]:
    """The residuals of a share of some rows, and each smooth term's covariates there."""
    weights = part.design.rows.column(row_weights)
    draws = np.random.default_rng(seed).random(len(weights))
    chosen, fit = np.flatnonzero((draws < share) & (weights > 0)), fit.with_training(part.source)
    found = residuals(fit, "pearson" if fit.layout.several else "deviance")
    errors = (found.dropna() if part.source.exclude else found).to_numpy()[chosen]
    if errors.ndim > 1:  # a trend over the classes
        errors = errors @ (np.arange(errors.shape[1]) - (errors.shape[1] - 1) / 2)
    rows, terms = part.columns(columns).some(chosen), sorted({own.term for own in model.smooths})
    return [errors, *(as_matrix(rows.evaluate(model.terms.terms[i - 1][0], model)) for i in terms)]


def _test(errors: Array, x: Array, basis: Basis, rng: np.random.Generator) -> tuple[float, float]:
    """The index, and the share of shuffles in which it is lower (Wood 2017, section 5.9)."""
    if len(x) <= _NEIGHBOURS or not errors.any():
        return nan, nan
    if x.shape[1] == 1:
        order = np.argsort(x[:, 0], kind="stable")
        first, second = order[:-1], order[1:]
    else:
        from scipy.spatial import KDTree

        x = x / (x.std(0) + (x.std(0) == 0)) if len(basis.margins) > 1 else x
        nearest = KDTree(x).query(x, _NEIGHBOURS + 1)[1]
        first, place = np.nonzero(nearest != np.arange(len(x))[:, None])
        second = nearest[first, place]

    def index(e: Array) -> float:
        return float(np.square(e[first] - e[second]).mean() / 2 / np.square(errors).mean())

    observed = index(errors)
    return observed, sum(
        index(rng.permutation(errors)) < observed for _ in range(_SHUFFLES)
    ) / _SHUFFLES
