"""Classes drawn from a multinomial fit."""

from typing import Any

import numpy as np
import pandas as pd

from pyglm.errors import GLMError
from pyglm.inference.randomised import check_draws, random_streams
from pyglm.softmax.figures import Figures


def simulate(fit: Figures, n: int = 1, seed: Any = None) -> pd.DataFrame:
    """`n` columns of classes, drawn once for each row whatever its weight: see `Fit.simulate`.

    >>> glm("pmin(Visits, 2) ~ Age", ads, multinomial()).simulate(3, seed=1).shape
    (400, 3)
    """
    rows = fit.training.design.rows
    check_draws(rows.n, n)
    if rows.reduce(lambda block: int("share0" in block.values)):
        raise GLMError(
            "simulate() draws one class for each row, but this response is a matrix of counts. "
            "Pass each row's total and fit.fitted to NumPy's Generator.multinomial."
        )
    fitted, random = fit.fitted, random_streams(seed)(0)
    edges = fitted.to_numpy().cumsum(1)[:, :-1]
    missing, draws = np.isnan(edges[:, 0]), {}
    for i in range(n):
        codes = (random.random((len(edges), 1)) >= edges).sum(1)
        codes[missing] = -1
        draws[f"sim_{i + 1}"] = pd.Categorical.from_codes(codes, pd.Index(fit.model.classes))
    return pd.DataFrame(draws, fitted.index)
