"""Bootstrap resamples: a fit's own encoded rows, with other frequency weights or responses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arrays import Array
from pyglm.backends.chunked import MemoryRows
from pyglm.capacity import check_table
from pyglm.design.rows import Rows
from pyglm.errors import GLMError
from pyglm.inference.covariance import cluster_columns
from pyglm.inference.randomised import simulate
from pyglm.model_frame.training import Training
from pyglm.results.results import Results
from pyglm.results.rowwise import unit_weights

Values: TypeAlias = dict[str, Array]  # what a replicate changes of each row: "wt", "freq" or "y"
Sampler: TypeAlias = Callable[[np.random.Generator], Values]


def case_sampler(fit: Results, cluster: str | ArrayLike | None) -> tuple[Training, Sampler]:
    """Draws of observations or of clusters, with replacement. Those of weight zero take no part."""
    training = fit.training
    rows = training.design.rows
    weight = rows.column(unit_weights)
    freq = rows.column(lambda block: block.values.get("freq", block.weights > 0)) * (weight > 0)
    repeated = cluster is None and fit.call.freq_weights is not None
    units = np.arange(rows.n) if cluster is None else _cluster_codes(fit, cluster)
    used = np.flatnonzero(np.bincount(units, freq))
    if cluster is not None and len(used) < 2:
        raise GLMError("cluster= puts all rows in one cluster. It needs two or more.")

    def sampler(random: np.random.Generator) -> Values:
        counts = np.zeros(rows.n if cluster is None else units.max() + 1)
        if repeated:
            counts[used] = random.multinomial(round(freq.sum()), freq[used] / freq.sum())
        else:
            counts[used] = np.bincount(random.integers(len(used), size=len(used)), None, len(used))
        counts = counts if cluster is None else counts[units] * freq
        return {"freq": counts, "wt": counts * weight}

    return training, sampler


def _cluster_codes(fit: Results, cluster: str | ArrayLike) -> Array:
    """Numbered by first appearance, so that a seed draws the same ones however rows are stored."""
    columns = cluster_columns(cluster)
    if len(columns) > 1:
        raise GLMError(
            f"bootstrap() resamples by one column of clusters, and there are {len(columns)}. "
            "Pass one as cluster=."
        )
    if fit.formula is None and isinstance(columns[0], str):
        raise GLMError("A fit by glm_fit has no table. Pass cluster= a value for each row.")
    rows, _ = fit.training.grouped(columns)
    return pd.factorize(rows.column(lambda block: block.values["group"]))[0]


def parametric_sampler(fit: Results) -> tuple[Training, Sampler]:
    """Draws of the response from the fitted model."""
    training = fit.training if fit.call.freq_weights is None else _expanded(fit.training)
    unlabelled = fit.with_training(Training(training.design, None))
    observed = training.design.rows.column(lambda block: block.y)

    def sampler(random: np.random.Generator) -> Values:
        drawn = simulate(unlabelled, 1, random)["sim_1"]
        y = (drawn.cat.codes if drawn.dtype == "category" else drawn).to_numpy(float)
        return {"y": np.where(np.isnan(y), observed, y)}  # rows of weight zero have no draw

    return training, sampler


def _expanded(training: Training) -> Training:
    """The rows as often as their frequencies say, since each repeat needs a response of its own."""
    rows = training.design.rows
    freq = rows.column(lambda block: block.values["freq"])
    if not isinstance(rows, MemoryRows) or (freq % 1).any():
        raise GLMError(
            "kind='parametric' repeats each row as freq_weights= says, which needs whole numbers "
            "and a table in memory. Use kind='cases'."
        )
    check_table("kind='parametric'", int(freq.sum()), rows.work + 10, "Use kind='cases'.")
    repeats = np.repeat(np.arange(rows.n), freq.astype(np.intp))
    values = {"freq": np.ones(rows.n), "wt": rows.column(unit_weights)}
    chunk = replace(rows.chunk, values=rows.chunk.values | values).take(repeats)
    positions = repeats if training.rows is None else training.rows[repeats]
    design = training.design.with_rows(MemoryRows(chunk, rows.threads))
    return Training(design, training.frame, positions)


@dataclass(frozen=True, kw_only=True)
class Resample(Training):
    """Resampled rows. The table that they came from does not have their weights and responses."""

    original: Training
    values: Values

    @classmethod
    def of(cls, original: Training, values: Values) -> "Resample":
        design = original.design.with_rows(original.with_values(**values))
        return cls(design, original.frame, original.rows, original=original, values=values)

    def with_values(self, **values: Array) -> Rows:
        if isinstance(self.design.rows, MemoryRows):
            return super().with_values(**values)
        return self.original.with_values(**self.values | values)

    @property
    def portable(self) -> bool:
        return False

    @property
    def source(self) -> NoReturn:
        raise GLMError(
            "A bootstrap replicate has no table of its own, so a statistic cannot fit another "
            "model to it. To bootstrap two models on the same resamples, give both one seed."
        )
