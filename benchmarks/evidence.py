"""`metrics` and the HTML report on a million rows, beside rustystats' diagnostics.

The report is compared with the diagnostics by every column, without the score tests, variance
inflation factors and robust errors that the report has not; `metrics` with the least that
rustystats can be asked for. Neither side's fit is timed.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import pyglm
from benchmarks.timing import Row, best_time, report

NUMBERS, FACTORS = [f"x{j}" for j in range(5)], {"g0": 5, "g1": 12, "g2": 22}
_NOT_IN_REPORT = dict.fromkeys(("compute_vif", "compute_robust_se", "compute_score_tests"), False)
_NOT_IN_METRICS = _NOT_IN_REPORT | dict.fromkeys(("compute_lift", "compute_coefficients"), False)


def policies(n: int, seed: int) -> pd.DataFrame:
    """Correlated numbers, levels that are unequally common, and about one claim in ten years."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(len(NUMBERS), n)) + 0.7 * rng.normal(size=n)
    columns, eta = dict(zip(NUMBERS, x, strict=True)), rng.normal(0, 0.15, len(x)) @ x - 2.3
    for name, k in FACTORS.items():
        shares = 1 / np.arange(2, k + 2)
        codes = rng.choice(k, n, p=shares / shares.sum())
        columns[name] = pd.Categorical.from_codes(codes, [f"l{i:02}" for i in range(k)])
        eta += rng.normal(0, 0.2, k)[codes]
    years = rng.uniform(0.1, 1, n)
    claims = rng.poisson(years * np.exp(eta))
    return pd.DataFrame(columns | {"years": years, "poisson": claims, "binomial": 1 * (claims > 0)})


def tasks(scale: float, seed: int) -> Iterator[Row]:
    import polars
    import rustystats

    data = policies(int(1_000_000 * scale), seed)
    theirs = polars.from_pandas(data)
    terms = {x: {"type": "linear"} for x in NUMBERS} | {g: {"type": "categorical"} for g in FACTORS}
    # rustystats writes its diagnostics into the working directory.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for family, exposure in (("poisson", "years"), ("binomial", None)):
            offset = exposure and f"log({exposure})"
            fit = pyglm.glm(f"{family} ~ {' + '.join(terms)}", data, family, offset=offset)
            peer = rustystats.glm_dict(
                family, terms, theirs, family=family, exposure=exposure
            ).fit()
            assert np.isclose(fit.metrics()["deviance"], peer.deviance, rtol=1e-6)
            least = partial(peer.diagnostics, theirs, **_NOT_IN_METRICS)
            by_column = partial(peer.diagnostics, theirs, list(FACTORS), NUMBERS, **_NOT_IN_REPORT)
            for name, ours, other in (
                ("metrics", fit.metrics, least),
                ("report", partial(fit.report, "report.html"), by_column),
            ):
                task = f"{name}, {family}, {len(data):,} rows"
                yield task, best_time(ours, 2)[0], "rustystats", best_time(other)[0]


if __name__ == "__main__":
    report(tasks, __doc__)
