"""Randomised quantile residuals and simulated responses.

The random numbers follow the order of the rows, so a seed gives the same result however the rows
are stored and however many threads work on them.
"""

from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arguments import check_count
from pyglm.arrays import Array, to_host
from pyglm.capacity import check_table
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import GLMError
from pyglm.families import Family, tweedie
from pyglm.inference.amounts import Gamma, InverseGaussian, Normal, Tweedie
from pyglm.inference.counts import Binomial, Counts, NegativeBinomial, Poisson, is_whole
from pyglm.inference.distribution import Distribution, Random, normal_score
from pyglm.parallel import ordered_map
from pyglm.results.results import Results
from pyglm.results.rowwise import residuals, unit_weights

_RUN = 16_384  # rows that share a stream of random numbers
_DISTRIBUTIONS: dict[str, type[Distribution]] = {
    "gaussian": Normal,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "negative_binomial": NegativeBinomial,
    "tweedie": Tweedie,
}


def _distribution_of(family: Family) -> type[Distribution] | None:
    """None for a family that is known only by its variance."""
    if isinstance(family, tweedie):
        family = family.named() or family
    if getattr(family, "theta", None) == np.inf:
        return Poisson
    return _DISTRIBUTIONS.get(family.name) if type(family).__module__.startswith("pyglm.") else None


def quantile_residuals(fit: Results, seed: Any) -> pd.Series:
    """Dunn and Smyth's residuals: standard normal if the model is right."""
    training, kind, streams = fit.training, _distribution_of(fit.family), random_streams(seed)
    design, family, eta = training.design, fit.family, fit.solution.eta(training.design)

    def by_deviance() -> Array:
        values = design.rows.column(lambda b: residuals(family, "deviance", b, eta(b)))
        return values / np.sqrt(fit.dispersion or nan)

    def scores(response: Distribution, y: Array, random: Random) -> Array:
        return normal_score(response.tails(y), random.random(len(y)))

    if kind is None:
        return training.by_row(by_deviance())
    values = _by_runs(fit, design, kind, streams, scores, ())
    if (far := np.isinf(values)).any():  # the area underflows, and the two residuals agree closely
        values[far] = by_deviance()[far]
    return training.by_row(values)


def simulate(fit: Results, n: int = 1, seed: Any = None) -> pd.DataFrame:
    """`n` sets of responses drawn from the fitted model, on the scale of `fitted`.

    Args:
        n: How many columns, `sim_1` and so on, to draw.
        seed: A whole number or a NumPy `Generator`.

    >>> glm("Visits ~ Age", ads, poisson()).simulate(3, seed=1).shape
    (400, 3)
    """
    training, kind = fit.training, _distribution_of(fit.family)
    if kind is None:
        raise GLMError(
            f"The {fit.family.name} family has no distribution to simulate from. Fit one that has, "
            "such as negative_binomial() for overdispersed counts."
        )
    check_draws(training.design.rows.n, n)

    def draws(response: Distribution, y: Array, random: Random) -> Array:
        return response.draw(random, n)

    values = _by_runs(fit, training.design, kind, random_streams(seed), draws, (n,))
    return training.by_row(values.T, [f"sim_{i + 1}" for i in range(n)])


def check_draws(rows: int, n: int) -> None:
    check_count("n", n)
    check_table("simulate()", rows, n, "Draw fewer at a time.")


def random_streams(seed: Any) -> Callable[[int], Random]:
    try:
        entropy = int(np.random.default_rng(seed).integers(2**63))
    except (TypeError, ValueError):
        raise GLMError(f"seed={seed!r} must be a whole number of 0 or more, or None.") from None
    return lambda start: np.random.default_rng([entropy, start])


def _by_runs(
    fit: Results,
    design: Design,
    kind: type[Distribution],
    streams: Callable[[int], Random],
    compute: Callable[[Distribution, Array, Random], Array],
    shape: tuple[int, ...],
) -> Array:
    """A random result for each row: NaN in those without weight, and so without a distribution."""
    y, mu, wt = _columns(fit, design, kind)
    family, dispersion = fit.family, fit.dispersion
    out = np.empty((*shape, len(y)))

    @np.errstate(all="ignore")
    def run(start: int) -> None:
        rows: Any = slice(start, start + _RUN)
        if not wt[rows].all():
            out[..., rows], rows = nan, start + np.flatnonzero(wt[rows])
        response = kind(family, mu[rows], wt[rows], dispersion)
        out[..., rows] = compute(response, y[rows], streams(start))

    if not dispersion > 0 and not issubclass(kind, Counts):
        raise GLMError("The fit is exact, so it has no dispersion. Use fewer terms or more rows.")
    threads = fit.call.control.threads if len(y) > _RUN else 1
    list(ordered_map(run, range(0, len(y), _RUN), threads))
    return out


def _columns(fit: Results, design: Design, kind: type[Distribution]) -> tuple[Array, Array, Array]:
    """The response, its mean, and the weight that sets its variance."""
    eta, link, binomial = fit.solution.eta(design), fit.family.link, kind is Binomial

    def columns(block: Block) -> Array:
        wt = block.values.get("trials") if binomial else None
        parts = block.y, link.linkinv(eta(block)), unit_weights(block) if wt is None else wt
        y, mu, wt = map(to_host, parts)
        return np.array([y, mu, wt if block.idle is None else wt * ~to_host(block.idle)]).T

    y, mu, wt = design.rows.column(columns).T
    # On counts, as in R, weights only say how much each row matters. On rates they are exposures.
    if (
        kind in (Poisson, NegativeBinomial)
        and fit.solution.totals.weighted
        and is_whole(y[wt > 0]).all()
    ):
        wt = np.sign(wt)
    return y, np.clip(mu, *fit.family.mu_range), wt
