"""Generated panels, and the same models written with dummies."""

import re
import warnings

import numpy as np
import pandas as pd

from pyglm import glm


def panel(seed=0, n=400, levels=(30, 8, 5)):
    rng = np.random.default_rng(seed)
    codes = {name: rng.integers(k, size=n) for name, k in zip("fghk", levels, strict=False)}
    effects = sum(rng.normal(0, 0.4, own.max() + 1)[own] for own in codes.values())
    x, z = rng.normal(size=(2, n)) + effects
    eta = effects + 0.3 * x - 0.2 * z
    columns = {
        "x": x,
        "z": z,
        "t": 2000.0 + rng.integers(12, size=n),
        "a": rng.choice(list("pqr"), n),
        "w": rng.uniform(0.5, 2, n),
        "times": rng.integers(1, 4, n),
        "y": eta + rng.normal(size=n),
        "count": rng.negative_binomial(3, 3 / (3 + np.exp(1 + eta))),
        "amount": rng.gamma(20, np.exp(eta / 3) / 20),
        "success": (rng.logistic(size=n) < eta) * 1,
    }
    return pd.DataFrame(columns | {k: [f"{k}{i:03}" for i in own] for k, own in codes.items()})


def with_dummies(formula):
    """With the absorbed terms first, so that it is the covariates that are aliased."""
    response, own, absorbed = map(str.strip, re.split(r"[~|]", formula))
    absorbed = re.sub(r"(\w+)\[\[(\w+)\]\]", r"\1:\2", absorbed)
    absorbed = re.sub(r"(\w+)\[(\w+)\]", r"\1 + \1:\2", absorbed)
    return f"{response} ~ {absorbed} + {own}"


def both(formula, data, *arguments, **options):
    fit = glm(formula, data, *arguments, **options)
    with warnings.catch_warnings(action="ignore"):  # of levels that are separated
        return fit, glm(with_dummies(formula), data, *arguments, **options)
