"""Small tables that several tests share."""

import numpy as np
import pandas as pd


def line(n=400, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame(
        {"x": x, "g": rng.choice(list("abc"), n), "y": 1 + 2 * x + rng.normal(size=n)}
    )
