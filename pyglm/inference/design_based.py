"""Design-based covariances: by linearisation (Binder 1983), or from replicate weights."""

from dataclasses import replace

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.data.frame import Frame
from pyglm.errors import GLMError, warn
from pyglm.inference.partialled import partialled
from pyglm.inference.sampling import column, replicate_weights, stages
from pyglm.inference.unit_scores import UnitScores
from pyglm.model_frame.bounds import bounds_of
from pyglm.penalised.constrained import constrained
from pyglm.results.results import Results
from pyglm.results.robust import RobustCovariance
from pyglm.survey import REPLICATE_TYPES, Survey


def design_covariance(fit: Results, design: Survey) -> RobustCovariance:
    frame = fit.training.frame
    assert frame is not None
    method = _linearised if design.replicates is None else _replicated
    name, matrix, df = method(fit, design, frame)
    if df < fit.rank:
        warn(
            f"The design has {df:,} degrees of freedom, too few for {fit.rank:,} coefficients, so "
            "there are no p-values or intervals. Use fewer terms."
        )
    return RobustCovariance(f"design-based, from {name}", matrix, df + 1 - fit.rank)


def _in_use(fit: Results, values: Array) -> Array:
    rows = fit.training.rows
    return values if rows is None else values[rows]


def _linearised(fit: Results, design: Survey, frame: Frame) -> tuple[str, Array, int]:
    """Each stratum adds (1 - f) n / (n - 1) times the scatter of its n units' scores.

    Units outside the domain count, with scores of zero. A later stage's strata add theirs times
    the chance that they were sampled.
    """
    fit = partialled(fit)
    training, matrix, chance = fit.training, 0.0, np.ones(frame.n)
    levels = stages(design, frame)
    for unit, stratum, size, fraction, example in levels:
        rows = training.with_values(group=_in_use(fit, unit).astype(np.uint32))
        scores = UnitScores(fit, rows, len(stratum), "design=")
        z = scores.whitened()
        for own in z.T:
            own -= (np.bincount(stratum, own) / size)[stratum]
        z *= np.sqrt(chance[example] * (1 - fraction) * size / np.maximum(size - 1, 1))[
            stratum, None
        ]
        matrix, chance = matrix + scores.sandwich(z.T @ z), chance * fraction[stratum[unit]]
    weighted = training.design.rows.column(lambda block: to_host(block.weights) > 0)
    units = np.flatnonzero(np.bincount(_in_use(fit, levels[0].unit)[weighted]))
    strata = len(np.unique(levels[0].stratum[units]))
    name = f"{len(units):,} sampling units" + f" in {strata:,} strata" * (strata > 1)
    return name, matrix, int(len(units) - strata)


def _replicated(fit: Results, design: Survey, frame: Frame) -> tuple[str, Array, int]:
    """The scatter of the estimates under each replicate's weights."""
    training, solution = fit.training, fit.solution
    table = np.array([column(frame, "replicates", c) for c in replicate_weights(design, frame)])
    kind, scales = _scales(design, table, frame)
    table = _in_use(fit, table.T).T
    trials = training.design.rows.column(lambda b: to_host(b.values.get("trials", 1 + 0 * b.y)))
    control, draws = replace(fit.call.control, trace=False), []
    bounds, rank = bounds_of(fit.call, fit.layout), np.count_nonzero(~solution.aliased)
    for number, weights in enumerate(table, 1):
        rows = training.design.with_rows(
            training.with_values(wt=trials * weights / (weights.mean() or 1))
        )
        found = weights.any() and constrained(
            fit.layout.design(rows), bounds, fit.family, control, solution.coef, warm=True
        )
        if not found or not found.converged or (~found.aliased).sum() < rank or found.directions:
            raise GLMError(
                f"Replicate {number} has no finite estimates, as when it leaves out all of a rare "
                "level. Merge the rare levels, or use fewer terms."
            )
        draws.append(found.coef)
    centre = solution.coef if design.mse else np.mean(np.array(draws)[scales > 0], axis=0)
    spread = (draws - centre) * np.sqrt(scales)[:, None]
    values = np.linalg.eigvalsh(table @ table.T)
    return (
        f"{len(table)} {kind} replicates",
        spread.T @ spread,
        int((values > 1e-10 * values[-1]).sum()) - 1,
    )


def _scales(design: Survey, table: Array, frame: Frame) -> tuple[str, Array]:
    """The type of the replicates, and the multiplier of each one's squares (Wolter 2007)."""
    kind, count = design.type or "other", len(table)
    if design.type is None and design.scale is None:
        if not (
            np.isclose(table, 2 * column(frame, "weights", design.weights)) | (table == 0)
        ).all():
            raise GLMError(
                "These replicates are not half-samples, and their variance depends on how they "
                f"were made. Pass survey() the type=, one of {', '.join(REPLICATE_TYPES)}."
            )
        kind = "BRR"
    by_type = {
        "BRR": 1 / count,
        "Fay": 1 / (count * (1 - (design.rho or 0)) ** 2),
        "JK1": (count - 1) / count,
        "bootstrap": 1 / (count - 1),
        "successive-difference": 4 / count,
    }
    each = np.asarray(1.0 if design.rscales is None else design.rscales, float)
    if each.shape not in ((), (count,)) or not (each >= 0).all():
        raise GLMError(f"rscales= needs a number, zero or more, for each of {count} replicates.")
    return kind, np.ones(count) * each * (design.scale or by_type.get(kind, 1.0))
