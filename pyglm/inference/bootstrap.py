"""The bootstrap, with percentile intervals (Davison and Hinkley 1997, 5.3.1 and 7.2.3).

Each resample is refitted from the fit's estimates, and has its own stream of random numbers, so
that threads change nothing.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import ceil, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arguments import check_count
from pyglm.arrays import Array
from pyglm.backends.chunked import MemoryRows
from pyglm.backends.progress import Progress
from pyglm.capacity import check_table
from pyglm.errors import GLMError, check_choice, check_level, warn
from pyglm.estimation.solution import Solution
from pyglm.inference.expressions import Expressions, Texts
from pyglm.inference.randomised import random_streams
from pyglm.inference.resampling import Resample, Values, case_sampler, parametric_sampler
from pyglm.model_frame.grouped import with_effects
from pyglm.model_frame.training import Training
from pyglm.parallel import ordered_map
from pyglm.results import mixed
from pyglm.results.printing import html_text
from pyglm.results.results import Results
from pyglm.solving import solve

# With fewer rows, replicates on threads wait for the interpreter's lock. With more, each pass has
# blocks enough for the threads, and one replicate at a time bounds the memory.
_THREADED_ROWS = range(20_000, 500_000)

_NOT_CONVERGED, _SEPARATED = "not converged", "separated"
_LOST_LEVEL, _UNDEFINED = "lost a level", "undefined statistic"
_REMEDIES = {
    _NOT_CONVERGED: "Raise Control(max_iter=), or simplify the model.",
    _SEPARATED: "Use method='firth', or simplify the model.",
    _LOST_LEVEL: "Merge rare levels, or use kind='parametric'.",
    _UNDEFINED: "Choose a statistic that is never NaN.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap:
    """What `Fit.bootstrap` returns.

    Attributes:
        table: Each statistic's `estimate`, bootstrap `se`, and percentile `lower` and `upper`.
        draws: A row for each replicate, which is NaN if it failed.
        failures: Why each of those failed, by its row in `draws`.
        resampled: `"cases"`, `"clusters"` or `"responses"`.
        level: The intervals' confidence level.

    >>> result = glm("Purchased ~ Age", ads, binomial()).bootstrap(99, seed=1)
    >>> result.draws.shape, result.failed
    ((99, 2), 0)
    """

    table: pd.DataFrame
    draws: pd.DataFrame
    failures: pd.Series
    resampled: str
    level: float

    @property
    def failed(self) -> int:
        """How many replicates are left out of the table."""
        return len(self.failures)

    def _heading(self) -> str:
        failed = f"{self.failed:,} failed" + f" ({_counted(self.failures)})" * bool(self.failed)
        return (
            f"Bootstrap of {self.resampled}: {len(self.draws):,} replicates, {failed}\n"
            f"{100 * self.level:g}% percentile intervals"
        )

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.table!r}"

    def _repr_html_(self) -> str:
        return f"<div>{html_text(self._heading())}{self.table.to_html(max_rows=100)}</div>"


def bootstrap(
    fit: Results,
    n: int = 999,
    statistic: Callable[[Any], Any] | Texts | None = None,
    cluster: str | ArrayLike | None = None,
    kind: str | None = None,
    *,
    seed: int | np.random.Generator | None = None,
    level: float = 0.95,
) -> Bootstrap:
    """Refit the model to `n` resamples, for standard errors and percentile intervals.

    A replicate fails if it does not converge, is separated, or loses a level. Failures are counted,
    and left out of the table with a warning.

    Args:
        n: How many replicates.
        statistic: A function from a fit to a number, an array, a dict or a Series; or expressions,
            as in `delta`. By default the coefficients, and the parameters of any random effects.
        cluster: A column's name or its values, to resample whole clusters; by default the fit's.
        kind: `"cases"` resamples rows; `"parametric"` draws responses from the fitted model,
            with new random effects. The default is the first, or with random effects the second.
        seed: A whole number or a NumPy `Generator`.
        level: The intervals' confidence level.

    >>> fit = glm("Purchased ~ Age", ads, binomial())
    >>> list(fit.bootstrap(99, "exp(10 * Age)", seed=1).table.columns)
    ['estimate', 'se', 'lower', 'upper']
    """
    check_count("n", n, 2)
    kind = kind or ("parametric" if fit.call.mixed else "cases")
    check_choice("kind", kind, ("cases", "parametric"))
    check_level(level)
    cluster = fit.call.cluster if cluster is None else cluster
    _check_resamplable(fit, kind, cluster)
    streams = random_streams(seed)
    training, sampler = case_sampler(fit, cluster) if kind == "cases" else parametric_sampler(fit)
    wanted = _statistic(fit, training, statistic)
    check_table("bootstrap()", n, len(wanted.names), "Ask for fewer replicates or statistics.")
    draws, reasons = _replicates(fit, training, lambda i: sampler(streams(i)), wanted, n)
    failures = pd.Series(reasons, dtype=object)
    _report_failures(failures, n, level)
    table = _percentile_table(wanted, np.delete(draws, list(reasons), 0), level)
    resampled = "responses" if kind == "parametric" else "cases" if cluster is None else "clusters"
    return Bootstrap(table, pd.DataFrame(draws, columns=wanted.names), failures, resampled, level)


def _check_resamplable(fit: Results, kind: str, cluster: object) -> None:
    call = fit.call
    if call.mixed and (kind == "cases" or cluster is not None):
        raise GLMError(
            "A fit with random effects has only the parametric bootstrap, which draws new effects "
            "for its groups. Leave out kind= and cluster=."
        )
    if call.vcov == "HAC" and cluster is None:
        raise GLMError(
            "bootstrap() would ignore the autocorrelation that vcov='HAC' allows for. Pass blocks "
            "of consecutive rows as cluster=."
        )
    if kind == "parametric" and cluster is not None:
        raise GLMError(
            "kind='parametric' draws independent responses, and so would ignore the clusters. "
            "Use kind='cases'."
        )
    if reason := _failure(fit.solution, fit.solution):
        raise GLMError(f"The fit itself is {reason}, so it has no bootstrap. {_REMEDIES[reason]}")


class _Statistic(NamedTuple):
    names: pd.Index
    estimate: Array
    of: Callable[[Solution, Values], Array]


def _statistic(
    fit: Results, training: Training, given: Callable[[Any], Any] | Texts | None
) -> _Statistic:
    if given is None:
        blank = np.where(fit.solution.aliased, nan, 0.0)
        if not fit.call.mixed:
            own = slice(fit.layout.reported.start, None)
            names, estimates = fit.layout.names[own], fit.estimates[own]
            return _Statistic(names, estimates, lambda found, _: (found.coef + blank)[own])

        def with_variances(found: Solution, _: Values) -> Array:
            assert found.marginal is not None
            variances = mixed.parameter_values(found.marginal, mixed.parameters(fit))[:, 1]
            return np.append(found.coef + blank, np.nan_to_num(variances))

        names = fit.layout.names.append(pd.Index(mixed.parameter_names(fit)))
        return _Statistic(names, with_variances(fit.solution, {}), with_variances)
    if not callable(given):
        parsed = Expressions(fit, given)
        estimate = parsed.values(fit.solution.coef)
        return _Statistic(parsed.names, estimate, lambda found, _: parsed.values(found.coef))
    call = replace(fit.call, vcov=None, cluster=None)  # repeats of a cluster are not one cluster
    first = _labelled(given(type(fit)(call, fit.layout, fit.solution, fit.training)))

    def of(found: Solution, values: Values) -> Array:
        replicate = type(fit)(call, *with_effects(fit.layout, found, Resample.of(training, values)))
        result = _labelled(given(replicate))
        if not result.index.equals(first.index):
            raise GLMError("statistic= must return the same labels, in order, for every replicate.")
        return result.to_numpy()

    return _Statistic(first.index, first.to_numpy(), of)


def _labelled(result: object) -> pd.Series:
    """What a statistic returns, as numbers with labels. A table is taken column by column."""
    try:
        if isinstance(result, pd.DataFrame):
            return pd.concat(dict(result.items())).astype(float)
        if isinstance(result, pd.Series | Mapping):
            return pd.Series(result).astype(float)
        values = np.asarray(result).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise GLMError(
            "statistic= must return a number, or an array, dict, Series or DataFrame of numbers, "
            f"but it returned {result!r:.80}."
        ) from None
    return pd.Series(values.ravel(), None if values.ndim else ["statistic"])


def _replicates(
    fit: Results, training: Training, sample: Callable[[int], Values], wanted: _Statistic, n: int
) -> tuple[Array, dict[int, str]]:
    """The draws, and why any failed. The statistic runs here, so it need not be thread-safe."""

    def replicate(number: int) -> tuple[Solution | None, Values]:
        values = sample(number)
        return _refit(fit, Resample.of(training, values)), values

    rows, control = training.design.rows, fit.call.control
    threads = control.threads if isinstance(rows, MemoryRows) and rows.n in _THREADED_ROWS else 1
    found = Progress(control.progress).track(
        ordered_map(replicate, range(n), threads), n, "Bootstrap", unit="replicates"
    )
    draws, reasons = np.full((n, len(wanted.names)), nan), {}
    for number, (solution, values) in enumerate(found):
        if solution is None or (reason := _failure(solution, fit.solution)):
            reasons[number] = _NOT_CONVERGED if solution is None else reason
        elif (np.isnan(draw := wanted.of(solution, values)) > np.isnan(wanted.estimate)).any():
            reasons[number] = _UNDEFINED
        else:
            draws[number] = draw
    return draws, reasons


def _refit(fit: Results, training: Training) -> Solution | None:
    """None if no valid start is found. The call's family is used, so theta is estimated again."""
    call = replace(fit.call, control=replace(fit.call.control, trace=False, progress=False))
    try:
        return solve(call, fit.layout, training, fit.solution.coef)
    except GLMError:
        return None


def _failure(solution: Solution, original: Solution) -> str:
    """Why a solution cannot be used; empty if it can."""
    if (solution.aliased != original.aliased).any():
        return _LOST_LEVEL
    if solution.directions and (solution.absorption is None or np.any(solution.infinite)):
        return _SEPARATED
    return "" if solution.converged else _NOT_CONVERGED


def _counted(failures: pd.Series) -> str:
    return ", ".join(f"{reason}: {count:,}" for reason, count in failures.value_counts().items())


def _report_failures(failures: pd.Series, n: int, level: float) -> None:
    if len(failures):
        counts = f"{len(failures):,} of {n:,} bootstrap replicates failed ({_counted(failures)})"
        remedy = _REMEDIES[failures.mode()[0]]
        if n - len(failures) < 2:
            raise GLMError(f"{counts}. {remedy}")
        warn(f"{counts}. They are left out, so the intervals may be too narrow. {remedy}")
    if n - len(failures) < (needed := ceil(round(2 / (1 - level), 6)) - 1):
        warn(
            f"A {100 * level:g}% percentile interval needs {needed:,} replicates at the very "
            f"least, and there are {n - len(failures):,}, so it is too narrow. Raise n."
        )


@np.errstate(all="ignore")
def _percentile_table(wanted: _Statistic, draws: Array, level: float) -> pd.DataFrame:
    ordered = np.sort(draws, axis=0)
    lower, upper = (_quantile(ordered, (1 + sign * level) / 2) for sign in (-1, 1))
    table = {"estimate": wanted.estimate, "se": draws.std(0, ddof=1)}
    return pd.DataFrame(table | {"lower": lower, "upper": upper}, wanted.names)


def _quantile(ordered: Array, p: float) -> Array:
    """The (R + 1) p-th of R ordered draws. Unlike NumPy's, it allows infinite ones, as of theta."""
    place = min(max(round((len(ordered) + 1) * p, 9), 1), len(ordered)) - 1
    below, share = ordered[int(place)], place % 1
    return (1 - share) * below + share * ordered[int(place) + 1] if share else below
