"""Using a fit: `predict` beside glum, `summary` beside statsmodels and R, `margins` beside
statsmodels. Run as: python -m benchmarks.predicting [predict] [summary] [margins]
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

import pyglm
from benchmarks.timing import best_time, has_r, run_r
from benchmarks.workloads import WORKLOADS, Workload, simulate

Line = tuple[str, float, str, float | None]  # the job, our seconds, the peer, and its seconds

_FITTED_ROWS = 100_000  # the time to predict does not depend on how many rows were fitted
_time = partial(best_time, budget=0.4)


def _agree(ours: Any, theirs: Any, scale: Any) -> None:
    gap = np.max(abs(np.asarray(ours) - np.asarray(theirs)) / np.asarray(scale))
    if not gap < 1e-4:
        raise AssertionError(f"The answers differ by {gap:.1e}.")


def _glum(work: Workload, rows: Any) -> Callable[[Any], Callable[[], Any]]:
    """Its quickest way to predict from a frame: categoricals, no formula, and columns to hand."""
    from glum import GeneralizedLinearRegressor

    def arguments(data: Any) -> dict[str, Any]:
        offset = data[work.offset].to_numpy() if work.offset else None
        return {"X": data[work.numbers + work.factors].copy(), "offset": offset}

    model = GeneralizedLinearRegressor(
        family=work.family, link=work.link or "auto", alpha=0, drop_first=True, gradient_tol=1e-10
    ).fit(y=rows["y"], **arguments(rows))
    return lambda data: partial(model.predict, **arguments(data))


def predict(scale: float, seed: int) -> Iterator[Line]:
    for name, share in (("narrow", 0.2), ("dense", 1), ("insurance", 1)):
        work = WORKLOADS[name](seed=seed, scale=share * scale)
        rows = work.data.iloc[:_FITTED_ROWS]
        fit, peer = (
            pyglm.glm(work.formula, rows, work.family, offset=work.offset),
            _glum(work, rows),
        )
        for data in (work.data, work.data.iloc[:1]):
            ours, found = _time(partial(fit.predict, data))
            theirs, expected = _time(peer(data))
            _agree(found, expected, expected)
            yield f"predict, {name}, {len(data):,} row(s)", ours, "glum", theirs
    formula = "y ~ ns(x0, 4) + bs(x1, 5) + poly(x2, 2) * f0 + f1 + f5"
    fit = pyglm.glm(formula, rows, work.family, offset=work.offset)
    for data in (work.data, work.data.iloc[:1]):
        job = f"predict, splines and factors, {len(data):,} row(s)"
        yield job, _time(partial(fit.predict, data))[0], "", None


def _statsmodels(work: Workload) -> Any:
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    family = getattr(sm.families, work.family.title())()
    offset = work.data[work.offset] if work.offset else None
    return smf.glm(work.formula, work.data, family=family, offset=offset).fit(tol=1e-12)


def _first_summary(fit: Callable[[], Any], repeats: int) -> float:
    """Of fresh fits, since both libraries keep the null deviance and the likelihood."""
    seconds = []
    for fresh in (fit() for _ in range(repeats)):
        start = perf_counter()
        str(fresh.summary())
        seconds.append(perf_counter() - start)
    return min(seconds)


def summary(scale: float, seed: int) -> Iterator[Line]:
    for family in ("binomial", "poisson", "gaussian"):
        small = simulate(family, 400, 2, seed=seed)
        large = simulate(family, 200_000, 10, (5, 12), seed=seed, scale=scale)
        for work, repeats in ((small, 20), (large, 3)):
            job = f"summary as text, {family}{' with offset' * bool(work.offset)}"
            job, fit, peer = f"{job}, {len(work.data):,} rows", work.fit(), _statsmodels(work)
            _agree(np.sort(fit.se), np.sort(peer.bse), np.sort(fit.se))
            ours = _first_summary(work.fit, repeats)
            theirs = _first_summary(partial(peer.model.fit, peer.params), repeats)
            yield f"first {job}", ours, "statsmodels", theirs
            if has_r() and family == "binomial":
                code = f"""fit <- glm({work.formula}, binomial, d)
                    text <- function() capture.output(print(summary(fit)))
                    report(best_time(text, 0.4)$seconds)"""
                again = _time(lambda fit=fit: str(fit.summary()))[0]
                yield f"{job}, likelihood known (as in R)", again, "R", run_r(code, work.data)


def margins(scale: float, seed: int) -> Iterator[Line]:
    large = simulate("binomial", 200_000, 10, (5,), seed=seed, scale=scale)
    for work in (WORKLOADS["small"](seed=seed), large):
        fit, peer = work.fit(), _statsmodels(work)
        ours, found = _time(fit.margins)
        theirs, expected = _time(lambda peer=peer: peer.get_margeff().summary_frame())
        # statsmodels takes a slope in a dummy too, so only the numbers are comparable.
        numbers, k = found.loc[work.numbers], len(work.numbers)
        _agree(numbers.estimate, expected["dy/dx"][-k:], numbers.se)
        _agree(numbers.se, expected["Std. Err."][-k:], numbers.se)
        yield f"margins, {len(work.data):,} rows", ours, "statsmodels", theirs
    work = WORKLOADS["insurance"](seed=seed, scale=scale)
    for name, formula in {
        "6 factors of up to 200 levels": work.formula,
        "splines and interactions": "y ~ ns(x0, 4) * f1 + poly(x1, 2) + x2 * x3 + f5",
        "a slope for each of 200 levels": "y ~ x0 * f5 + x1",
    }.items():
        fit = pyglm.glm(formula, work.data, work.family, offset=work.offset)
        yield f"margins, {len(work.data):,} rows, {name}", _time(fit.margins)[0], "", None


def main() -> None:
    jobs = {"predict": predict, "summary": summary, "margins": margins}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="tabmat")
    print("| Job | pyglm (ms) | Peer | Peer (ms) | Speed-up |\n|---|--:|---|--:|--:|")
    for name in options.jobs:
        for job, ours, peer, theirs in jobs[name](options.scale, options.seed):
            compared = f"{1000 * theirs:,.2f} | {theirs / ours:.1f}x" if theirs else " | "
            print(f"| {job} | {1000 * ours:,.2f} | {peer} | {compared} |", flush=True)


if __name__ == "__main__":
    main()
