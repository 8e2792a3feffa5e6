"""The generator's problems made harsher, and checks on the tables that refit them.

`make fuzz` runs this on fresh seeds, and prints those that fail.
"""

import secrets
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from scipy import optimize, stats

import pyglm
from tests.estimation.generator import check, draw

# On both sides of the sizes at which rows are sampled, compiled, or cut into blocks.
SIZES = (490, 510, 2_600, 8_100, 8_300, 39_000, 41_000, 59_900, 60_200, 130_000)


def draw_harsh(seed):
    """A problem with one optimum, and an outlier, a wide offset or heavy weights."""
    rng = np.random.default_rng([seed, 1])
    while not (problem := draw(int(rng.integers(2**31)))).family.concave:
        pass
    X, n = problem.plain.copy(), len(problem.y)
    problem, kind = problem._replace(X=X, plain=X), rng.choice(["outlier", "offset", "weights"])
    if kind == "outlier":
        X[-1, 1] = rng.choice([-1998, -99, 99, 999, 9990])
    elif kind == "offset" and problem.family.unrestricted and not problem.family.linear:
        spread = rng.choice([3, 10, 30])
        problem = problem._replace(
            offset=spread * (rng.normal(size=n) / 3 + X[:, 1] / X[:, 1].std())
        )
    else:
        problem = problem._replace(weights=problem.weights * 10.0 ** rng.integers(0, 6, n))
    return problem


def check_size(problem, size):
    """All but the last row repeated, against those rows with a frequency."""
    n = len(problem.y)
    copies = np.r_[np.full(n - 1, max(round(size / n), 1)), 1]
    small = problem._replace(weights=problem.weights * copies)
    check(small, expected := small.fit())
    rows = np.repeat(np.arange(n), copies)
    large = problem._replace(
        **{k: getattr(problem, k)[rows] for k in ("X", "y", "weights", "offset")}
    )
    fit = large.fit()
    assert fit.converged
    assert fit.deviance == _near(expected.deviance, expected)


def check_tables(problem, fit):
    """Each smaller model, and each end of a profile, against a fit of its own."""
    p = problem.X.shape[1]
    problem = problem._replace(family=fit.family)
    smaller = [_deviance(problem, np.delete(np.arange(p), j)) for j in range(1, p)]
    assert fit.drop1(test="LRT").resid_deviance.tolist()[1:] == _near(smaller, fit)
    in_turn = [_deviance(problem, np.arange(j)) for j in range(1, p + 1)]
    assert fit.anova(test="LRT").resid_deviance.tolist() == _near(in_turn, fit)
    if problem.offset.any():
        assert fit.null_deviance == _near(in_turn[0], fit)
    if fit.aliased or not 1e-9 * fit.deviance < fit.dispersion < np.inf:
        return
    ends, cutoff = fit.confint().to_numpy(), fit.dispersion * stats.chi2.ppf(0.95, 1)
    assert (ends[:, 0] <= fit.coef).all() and (fit.coef <= ends[:, 1]).all()
    for j, side in np.ndindex(ends.shape):
        _check_end(problem, fit, j, ends[j, side], 2 * side - 1, cutoff)


def _check_end(problem, fit, j, end, side, cutoff):
    def increase(value):
        fixed = problem._replace(offset=problem.offset + value * problem.X[:, j])
        return (_deviance(fixed, np.delete(np.arange(len(fit.coef)), j)) - fit.deviance) / cutoff

    if np.isinf(end):
        assert fit.separation or fit.family.overshoots
    elif fit.boundary or not fit.family.unrestricted:  # the means may leave their range first
        nudge = 1e-4 * side * np.ptp(fit.confint(parm=j).to_numpy())
        if abs(nudge) <= 1e-12 * min(abs(fit.coef).max(), 1):  # or allow it no other value
            assert increase(end + side * 1e-6) > 1
        elif np.isfinite(nudge):
            assert increase(end - nudge) < 1 < increase(end + nudge)
    else:
        assert increase(end) == pytest.approx(1, abs=1e-4)


def check_variances(problem, fit):
    """None is negative, and none depends on the order of the rows."""
    order = np.random.default_rng(0).permutation(len(problem.y))
    fields = ("X", "y", "weights", "offset")
    shuffled = problem._replace(**{k: getattr(problem, k)[order] for k in fields}).fit()
    se = fit.se.to_numpy()
    np.testing.assert_allclose(shuffled.se, se, rtol=1e-4, atol=1e-6 * np.nanmax(np.r_[se, 0]))
    for matrix in (fit.vcov(), fit.vcov("HC0"), fit.vcov("HC3")):
        assert not (np.diag(matrix) < 0).any()


def _check_flat(problem, fit):
    """No other optimiser finds a lower deviance."""
    X, y, wt = problem.X, problem.y, problem.weights

    def deviance(coef):
        with np.errstate(all="ignore"):
            return wt @ np.nan_to_num(
                fit.family.deviance_at(y, X @ coef + problem.offset), nan=1e300
            )

    best = optimize.minimize(deviance, fit.solution.coef, method="Nelder-Mead").fun
    assert fit.separation or fit.deviance <= best + 1e-7 * (1 + best)


def _deviance(problem, columns):
    try:
        fit = problem._replace(X=problem.X[:, columns]).fit()
    except pyglm.GLMError:  # no valid means
        return np.inf
    assert fit.converged or fit.solution.flat
    return fit.deviance


def _near(expected, fit):
    return pytest.approx(expected, rel=1e-7, abs=1e-9 * fit.solution.totals.weight)


def check_seed(seed):
    problem = draw_harsh(seed)
    with warnings.catch_warnings(action="ignore", category=pyglm.GLMWarning):
        if (fit := problem.fit()).solution.flat:  # it warns that it has not converged
            return _check_flat(problem, fit)
        check(problem, fit)
        check_variances(problem, fit)
        check_tables(problem, fit)
        if seed % 3 == 0:
            check_size(problem, SIZES[seed // 3 % len(SIZES)])


def _failure(seed):
    try:
        check_seed(seed)
    except Exception as error:
        place = error.__traceback__.tb_next.tb_next
        line = f"{place.tb_frame.f_code.co_name}:{place.tb_lineno}"
        return f"{seed} {draw_harsh(seed).family!r} {line} {error!r:.80}"


def main(count=1000, first=None):
    first = secrets.randbelow(10**9) if first is None else first
    with ProcessPoolExecutor() as pool:
        failures = list(filter(None, pool.map(_failure, range(first, first + count), chunksize=5)))
    print(*failures, f"{count - len(failures)} of {count} seeds from {first} pass.", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
