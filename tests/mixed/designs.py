"""Small generated designs with random effects, on which optimisers often stop short."""

import numpy as np
import pandas as pd

TERMS = (
    "(1 | g)",
    "(1 + x | g)",
    "(1 + x || g)",
    "(1 | g) + (1 | h)",
    "(1 | g/h)",
    "(1 + x + z | g)",
    "(1 + x | g) + (1 | h)",
)


def design(seed):
    """The family's name, the formula and the data. Some variances are zero, and some large."""
    rng = np.random.default_rng(seed)
    family = ("gaussian", "binomial", "poisson")[seed % 3]
    terms, groups = TERMS[rng.integers(len(TERMS))], rng.integers(4, 25)
    g = np.repeat(np.arange(groups), rng.integers(1, 2 * rng.integers(4, 12), groups) + 2)
    h, (x, z) = rng.integers(0, rng.integers(3, 7), len(g)), rng.normal(size=(2, len(g)))
    sd = rng.choice([0, 0.1, 0.3, 0.7, 1.5], 4) * [1, 0.5, 0.5, 1]
    own = rng.normal(size=(groups, 3)) + rng.normal() * rng.normal(size=(groups, 1))
    own = (own / own.std(0) * sd[:3])[g]
    eta = rng.normal(0, 0.5) + 0.4 * x + own[:, 0] + own[:, 1] * x + own[:, 2] * z * ("z" in terms)
    eta += sd[3] * rng.normal(size=7)[h] * ("h" in terms)
    draws = rng.normal(eta), 1.0 * (rng.logistic(size=len(g)) < eta), rng.poisson(np.exp(eta))
    x = x * rng.choice([1, 1, 30]) + rng.choice([0, 0, 5])
    data = pd.DataFrame({"y": draws[seed % 3] * 1.0, "x": x, "z": z, "g": g, "h": h})
    return family, f"y ~ x + z + {terms}", data
