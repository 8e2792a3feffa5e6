"""The statistics of each row that the diagnostic panels show, sampled if rows are very many."""

import numpy as np
import pandas as pd

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.inference.influence import measures
from pyglm.results.results import Results
from pyglm.results.rowwise import residuals

_COLUMNS = ["eta", "pearson", "hat", "cooks_distance", "rstandard"]
_MOST_ROWS = 1_000_000
_EXTREMES = 5_000  # rows at each end of each statistic, which a sample always keeps


def row_diagnostics(fit: Results, labelled: int) -> pd.DataFrame:
    """A table of the rows that have weight and a finite prediction, by the data's index.

    `position` is a row's place among all, and `count` how many it stands for.
    """
    training = fit.training
    design, family = training.design, fit.family
    eta_of, influence = fit.solution.eta(design), measures(fit, design)

    def statistics(block: Block) -> Array:
        eta = eta_of(block)
        used = np.where(to_host(block.weights) > 0, to_host(eta), np.nan)
        pearson = to_host(residuals(family, "pearson", block, eta))
        return np.array([used, pearson, *influence(block).T[:3]]).T

    tables, start, n = [], 0, design.rows.n
    for part in training.runs():
        table = part.by_row(part.design.rows.column(statistics), _COLUMNS)
        table = table.assign(position=start + np.arange(len(table)), count=1)
        start, table = start + len(table), table[np.isfinite(table["eta"].to_numpy())]
        extremes = max(labelled, _EXTREMES * len(table) // n)
        tables.append(table if n <= _MOST_ROWS else _thinned(table, -(-n // _MOST_ROWS), extremes))
    return pd.concat(tables)


def _thinned(table: pd.DataFrame, stride: int, extremes: int) -> pd.DataFrame:
    """One row in so many, at random, and the most extreme by each statistic."""
    count = np.where(np.random.default_rng(len(table)).random(len(table)) < 1 / stride, stride, 0)
    for name in _COLUMNS:
        for side in (1, -1):
            count[largest(np.nan_to_num(side * table[name].to_numpy(), nan=-np.inf), extremes)] = 1
    return table.assign(count=count)[count > 0]


def largest(values: Array, count: int) -> Array:
    """The positions of the `count` largest values, in no order."""
    return (
        np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    )
