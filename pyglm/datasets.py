"""Simulated data for the examples."""

import numpy as np
import pandas as pd


def simulated_ads(n: int = 400, seed: int = 1) -> pd.DataFrame:
    """Simulated customers: who they are, how often they visited, and whether they purchased.

    >>> list(simulated_ads().columns)
    ['Gender', 'Age', 'EstimatedSalary', 'Visits', 'Purchased']
    """
    random = np.random.RandomState(seed)  # whose stream, unlike a Generator's, never changes
    age, salary = random.randint(18, 61, n), 1000 * random.randint(15, 151, n)
    chance = 1 / (1 + np.exp(9.5 - 0.19 * age - 0.00002 * salary))
    rows = pd.DataFrame(
        {
            "Gender": random.choice(["Female", "Male"], n),
            "Age": age,
            "EstimatedSalary": salary,
            "Visits": random.poisson(random.gamma(2, np.exp(0.02 * age))),
            "Purchased": random.binomial(1, chance),
        }
    )
    return rows.astype(dict.fromkeys(rows.columns[1:], "int64"))  # which Windows draws as int32
