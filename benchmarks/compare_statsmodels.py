"""pyglm and statsmodels side by side: estimates, standard errors, largest difference and time.

python benchmarks/compare_statsmodels.py                 # every family, on simulated data
python benchmarks/compare_statsmodels.py data.csv "y ~ x + g" --family binomial
"""

import argparse
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm

if not __package__:  # run as a script
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import pyglm
from benchmarks import several_predictors
from benchmarks.timing import best_time
from benchmarks.workloads import simulate
from pyglm.families import as_family

TOLERANCE = 1e-6
LINKS = {
    "identity": "Identity",
    "log": "Log",
    "logit": "Logit",
    "probit": "Probit",
    "cloglog": "CLogLog",
    "loglog": "LogLog",
    "cauchit": "Cauchy",
    "inverse": "InversePower",
    "1/mu^2": "InverseSquared",
    "sqrt": "Sqrt",
}
FAMILIES = {
    "gaussian": "Gaussian",
    "binomial": "Binomial",
    "quasibinomial": "Binomial",
    "poisson": "Poisson",
    "quasipoisson": "Poisson",
    "gamma": "Gamma",
    "inverse_gaussian": "InverseGaussian",
    "negative_binomial": "NegativeBinomial",
    "tweedie": "Tweedie",
}
QUASI = {"constant": 0, "mu": 1, "mu^2": 2, "mu^3": 3}


class Case(NamedTuple):
    formula: str
    data: pd.DataFrame
    family: pyglm.Family
    weights: str | None = None
    offset: str | None = None


def simulated(scale: float, seed: int) -> Iterator[Case]:
    """A model for each family, on 50,000 rows of three numbers and two factors."""
    for drawn_from, family in [
        ("gaussian", pyglm.gaussian()),
        ("binomial", pyglm.binomial()),
        ("binomial", pyglm.binomial("probit")),
        ("binomial", pyglm.quasibinomial()),
        ("poisson", pyglm.poisson()),
        ("negative_binomial", pyglm.quasipoisson()),
        ("gamma", pyglm.gamma("log")),
        ("gamma", pyglm.quasi("log", "mu^2")),
        ("inverse_gaussian", pyglm.inverse_gaussian("log")),
        ("negative_binomial", pyglm.negative_binomial(1.5)),
        ("negative_binomial", pyglm.negative_binomial()),
        ("tweedie", pyglm.tweedie(1.5)),
    ]:
        work = simulate(drawn_from, 50_000, 3, (3, 5), seed=seed, scale=scale)
        yield Case(work.formula, work.data, family, offset=work.offset)


def fit_pyglm(case: Case) -> tuple[pyglm.Fit, pd.Series]:
    fit = pyglm.glm(case.formula, case.data, case.family, weights=case.weights, offset=case.offset)
    return fit, fit.se


def their_family(family: Any) -> Any:
    link = getattr(sm.families.links, LINKS[family.link.name])()
    if family.name == "quasi":
        return sm.families.Tweedie(link, QUASI[family.varfun], check_link=False)
    options = {"var_power": family.var_power} if family.name == "tweedie" else {}
    if family.name == "negative_binomial":
        options = {"alpha": 1 / family.theta}
    return getattr(sm.families, FAMILIES[family.name])(link, **options, check_link=False)


def fit_statsmodels(case: Case, inputs: Callable[[], tuple[Any, Any, dict]], exact: bool) -> Any:
    """At its default settings, or else iterated to the optimum."""
    (y, X, options), family = inputs(), case.family
    stop = {"atol": 1e-12, "rtol": 1e-11, "tol_criterion": "params"} if exact else {}
    if family.estimated:  # its GLM cannot estimate theta, but another class can
        counts = sm.NegativeBinomial(y, X, offset=options.get("offset"))
        found = counts.fit(disp=0)
        if not exact:
            return found.params[:-1], found.bse[:-1]
        alpha = counts.fit(found.params, "newton", disp=0, tol=1e-12).params.iloc[-1]
        family = family.at(1 / alpha)
    model = sm.GLM(y, X, their_family(family), **options)
    fit = model.fit(scale=family.dispersion or "X2", **stop)
    return fit.params, fit.bse


def their_inputs(case: Case, fit: pyglm.Fit) -> tuple[Callable[[], tuple[Any, Any, dict]], bool]:
    """How statsmodels gets its matrices: by patsy if that gives R's model, else from pyglm."""
    block = fit.training.design.rows.column
    rows, names = fit.fitted.index, fit.coef.index.difference(fit.aliased, sort=False)
    y = pd.Series(block(lambda b: b.y), rows)
    weights = block(lambda b: b.weights)
    options = {"var_weights": weights} if (weights != 1).any() else {}
    if fit.solution.totals.has_offset:
        options["offset"] = block(lambda b: b.offset)
    ours = pyglm.model_matrix(case.formula, case.data).loc[rows, names]
    used, right = case.data.loc[rows], case.formula.partition("~")[2]

    def by_patsy() -> pd.DataFrame:
        return patsy.dmatrix(right, used, return_type="dataframe").rename(columns=r_name)

    try:
        same = by_patsy().shape == ours.shape and np.allclose(by_patsy()[names], ours)
    except (patsy.PatsyError, KeyError, SyntaxError):
        same = False
    return lambda: (y, by_patsy() if same else ours, options), same


def r_name(name: str) -> str:
    """`g[T.b]` as `gb`."""
    return "(Intercept)" if name == "Intercept" else re.sub(r"\[(?:T\.)?(.*?)\]", r"\1", name)


def compare(case: Case) -> list[str]:
    """Print the estimates side by side, and return the case's line of the summary."""
    ours, (fit, se) = best_time(lambda: fit_pyglm(case), 0.2)
    inputs, by_patsy = their_inputs(case, fit)
    with warnings.catch_warnings(action="ignore"):
        theirs, _ = best_time(lambda: fit_statsmodels(case, inputs, False), 0.2)
        their_coef, their_se = fit_statsmodels(case, inputs, True)
    columns = {"pyglm": fit.coef, "statsmodels": their_coef, "pyglm SE": se}
    table = pd.DataFrame({**columns, "statsmodels SE": their_se}, fit.coef.index)
    print(f"\n### {case.family!r}: `{case.formula}`, {fit.nobs:,} rows\n")
    if not by_patsy:
        print("patsy reads this formula differently, so statsmodels got pyglm's matrix, untimed.\n")
    rows = [[f"`{name}`", *(f"{v:.9g}" for v in values)] for name, *values in table.itertuples()]
    print_table(["", *table.columns], rows)
    # An estimate near zero is measured against its standard error.
    gaps = pd.concat([(fit.coef - their_coef) / np.fmax(abs(fit.coef), se), their_se / se - 1])
    gap = np.inf if fit.separation or their_coef.isna().any() else abs(gaps).max()
    times = [f"{ours:.4f}", f"{theirs:.4f}", f"{theirs / ours:.1f}x"]
    return [repr(case.family), f"{gap:.1e}", "yes" if gap < TOLERANCE else "NO", *times]


def compare_several(scale: float, seed: int) -> Iterator[list[str]]:
    """Families with several linear predictors, by log-likelihood, as their scales differ."""
    for model in several_predictors.MODELS.values():
        data = model.data(int(10_000 * scale), seed)
        ours, fit = best_time(partial(several_predictors.fit_pyglm, model, data), 0.2)
        theirs, found = best_time(partial(several_predictors.fit_statsmodels, model, data), 0.2)
        if found:
            gap = abs(found.llf / fit.loglik - 1)
            times = [f"{ours:.4f}", f"{theirs:.4f}", f"{theirs / ours:.1f}x"]
            yield [repr(fit.family), f"{gap:.1e}", "yes" if gap < TOLERANCE else "NO", *times]


def print_table(titles: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(titles, *rows, strict=True)]
    for row in (titles, ["-" * max(width, 1) for width in widths], *rows):
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")


def own_case(arguments: argparse.Namespace) -> Case:
    read = pd.read_parquet if arguments.data.suffix == ".parquet" else pd.read_csv
    given = {name: getattr(arguments, name) for name in ("link", "theta", "var_power")}
    family = type(as_family(arguments.family))(**{k: v for k, v in given.items() if v is not None})
    if family.estimated and (arguments.weights or family.link != pyglm.log):
        raise pyglm.GLMError("statsmodels estimates theta only unweighted and with the log link.")
    data = read(arguments.data).reset_index(drop=True)
    return Case(arguments.formula, data, family, arguments.weights, arguments.offset)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="?", type=Path, help="a CSV or Parquet file of your own")
    parser.add_argument("formula", nargs="?")
    parser.add_argument("--family", default="gaussian", choices=FAMILIES)
    parser.add_argument("--link", choices=[*LINKS])
    parser.add_argument("--theta", type=float, help="of the negative binomial; else estimated")
    parser.add_argument("--var-power", type=float, help="of the Tweedie family")
    parser.add_argument("--weights", help="a column or an expression")
    parser.add_argument("--offset", help="a column or an expression")
    parser.add_argument("--scale", type=float, default=1.0, help="of the simulated rows")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.data and not arguments.formula:
        parser.error("a file needs a formula too")
    try:
        own = [own_case(arguments)] if arguments.data else None
        lines = [compare(case) for case in own or simulated(arguments.scale, arguments.seed)]
        lines += [] if own else compare_several(arguments.scale, arguments.seed)
    except (pyglm.GLMError, OSError) as error:
        parser.error(str(error))
    print("\n### Summary\n")
    print("statsmodels is timed at its defaults, and compared after iterating to the optimum.\n")
    titles = ["Family", "Largest relative difference", "Agree", "pyglm (s)", "statsmodels (s)"]
    print_table([*titles, "Speed-up"], lines)
    return int(any(line[2] != "yes" for line in lines))


if __name__ == "__main__":
    sys.exit(main())
