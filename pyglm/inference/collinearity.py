"""Fox and Monette's generalised variance inflation factors."""

from math import nan

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.results.results import Results

_COLUMNS = pd.Index(["gvif", "df", "adjusted"])


def vif(fit: Results) -> pd.DataFrame:
    """Each term's `gvif` and `df`, and `adjusted` = gvif^(1 / (2 df)), as `car::vif` gives them.

    `adjusted` is how many times wider the term's intervals are for its collinearity with the
    others. Aliased and infinite coefficients are left out. With absorbed factors, it is the
    collinearity that is left within their levels.

    >>> glm("Purchased ~ Age + Gender", ads, binomial()).vif().round(1)
            gvif  df  adjusted
    Age      1.0   1       1.0
    Gender   1.0   1       1.0
    """
    labels, kept = fit.model.term_labels, (fit.layout.assign > 0) & ~fit.unestimated
    root, extra = (part[kept] for part in fit.inverse_information("vif()"))
    term, dense = fit.layout.assign[kept] - 1, extra == 0
    whole, triangle = _factored(root, extra)
    precision = np.zeros((len(term), len(triangle)))  # a root of the inverse, on the dense block
    precision[dense] = np.linalg.inv(triangle)
    df, log_gvif = np.bincount(term, minlength=len(labels)), np.full(len(labels), nan)
    for t in np.flatnonzero(df):
        own = term == t
        log_gvif[t] = _factored(root[own], extra[own])[0]
        if dense[own].all():
            log_gvif[t] += _factored(precision[own], extra[own])[0]
        else:
            log_gvif[t] += _factored(root[~own], extra[~own])[0] - whole
    with np.errstate(over="ignore"):
        columns = np.exp(log_gvif), df, np.exp(log_gvif / (2 * np.maximum(df, 1)))
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), labels)


def _factored(root: Array, extra: Array) -> tuple[float, Array]:
    """log det(root root' + diag(extra)), and a root of the dense block's conditional variance."""
    absorbed, log_det = extra > 0, 0.0
    if absorbed.any():
        scaled = root[absorbed] / np.sqrt(extra[absorbed])[:, None]
        inner: Array = np.linalg.qr(np.vstack([np.eye(root.shape[1]), scaled]), "r")
        log_det = np.log(extra[absorbed]).sum() + _log_det(inner)
        root = np.linalg.solve(inner.T, root[~absorbed].T).T
    triangle = np.sqrt(root @ root.T) if len(root) == 1 else np.linalg.qr(root.T, "r")[: len(root)]
    return log_det + _log_det(triangle), triangle


def _log_det(triangle: Array) -> float:
    return 2 * float(np.log(abs(triangle.diagonal())).sum())
