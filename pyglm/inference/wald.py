"""Wald tests of linear hypotheses."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.errors import GLMError, check_choice, check_level, listing, suggestion
from pyglm.inference.covariance import finite_covariance
from pyglm.inference.delta_method import wald_frame
from pyglm.inference.hypotheses import hypothesis_text, parse_hypotheses
from pyglm.results import printing
from pyglm.results.estimability import estimates
from pyglm.results.results import Results


@dataclass(frozen=True, repr=False)
class WaldTest:
    """A joint test of linear hypotheses.

    Attributes:
        statistic: Chi-squared, or F.
        df: How many hypotheses there are.
        p_value: Of them all together.
        test: `"Chisq"` or `"F"`.
        df_residual: The F test's second degrees of freedom.
        estimates: For each hypothesis alone, the `estimate` of its left side less its right, with
            its `se`, `statistic`, `p_value`, `lower` and `upper`.

    >>> glm("Visits ~ Age + Gender", ads, poisson()).wald_test("Age = 0, GenderMale = 0").df
    2
    """

    statistic: float
    df: int
    p_value: float
    test: str
    df_residual: float
    estimates: pd.DataFrame

    def __repr__(self) -> str:
        columns = {
            "Estimate": printing.format_numbers(self.estimates["estimate"], 4),
            "Std. Error": printing.format_numbers(self.estimates["se"], 4),
        }
        table = printing.text_table(list(self.estimates.index), columns)
        df = f"{self.df} and {self.df_residual:.10g}" if self.test == "F" else self.df
        p = printing.format_p_values([self.p_value], 4)[0]
        result = f"{self.test} = {self.statistic:.5g} on {df} df, p-value: {p}"
        return f"Linear hypothesis test\n\n{table}\n\n{result}"


def wald_test(
    fit: Results,
    hypothesis: Any,
    rhs: Any = None,
    *,
    vcov: Any = None,
    test: str | None = None,
    level: float = 0.95,
    exponentiate: bool = False,
) -> WaldTest:
    """Test linear hypotheses about the coefficients together, as `car::linearHypothesis` does.

    Args:
        hypothesis: Text such as `"x1 = x2"`, `"2*x1 + x2 = 1, x3"` or `"x1 = x2 = x3"`, or a list
            of these. Or a matrix with a column for each coefficient, or a DataFrame, Series or
            dict that names those it uses.
        rhs: What the rows of a matrix are to equal; by default zero.
        vcov: A robust covariance: a type such as `"HC3"`, or a matrix.
        test: `"Chisq"`, or `"F"` on the residual degrees of freedom, a survey's default; in a
            linear mixed model, on Satterthwaite's.
        level: The confidence level of each estimate's interval.
        exponentiate: Whether to give the estimates and intervals as ratios. `se` stays as it is.

    >>> fit = glm("Purchased ~ Age + EstimatedSalary", ads, binomial())
    >>> fit.wald_test("Age = 10000 * EstimatedSalary").df
    1
    """
    from scipy.special import chdtrc, fdtrc

    test = test or ("Chisq" if fit.call.design is None else "F")
    check_choice("test", test, ("Chisq", "F"))
    check_level(level)
    matrix, target = _restrictions(fit, hypothesis, rhs)
    names, q = list(fit.layout.names), len(matrix)
    gap, half = matrix @ fit.solution.coef - target, _half_covariance(fit, matrix, vcov)
    se = np.sqrt((half * half).sum(1))
    statistic, residual = _squared_length(half, gap, se), fit.df_residual
    df: Array | float = residual if test == "F" else inf
    if test == "F":
        statistic /= q
        if vcov is None and np.ndim(fit.df_of(matrix)):
            df, residual = fit.df_of(matrix), joint_df(fit, matrix)
    p_value = float(fdtrc(q, residual, statistic) if test == "F" else chdtrc(q, statistic))
    labels = [hypothesis_text(row, value, names) for row, value in zip(matrix, target, strict=True)]
    table = wald_frame(gap, se, df, level, labels)
    if exponentiate:
        with np.errstate(over="ignore"):
            table[["estimate", "lower", "upper"]] = np.exp(table[["estimate", "lower", "upper"]])
    return WaldTest(statistic, q, p_value, test, residual, table)


def joint_df(fit: Results, rows: Array) -> float:
    """Satterthwaite's for the F test of several combinations (Fai and Cornelius 1996)."""
    axes = np.linalg.svd(rows @ fit.inverse_information().root, full_matrices=False)[0]
    df = np.asarray(fit.df_of(axes.T @ rows))
    if df.size == 1 or df.min() <= 2:
        return float(df.min() if df.size == 1 else 2.0)
    expectation = (df / (df - 2)).sum()
    return float(2 * expectation / (expectation - len(df)))


def _restrictions(fit: Results, hypothesis: Any, rhs: Any) -> tuple[Array, Array]:
    names = fit.layout.names
    texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if _is_text(texts):
        matrix, target = parse_hypotheses(list(texts), list(names))
    else:
        shown = fit.layout.reported
        matrix = _as_matrix(hypothesis, names[shown], fit.solution.aliased[shown])
        matrix = fit.layout.padded(matrix)
        target = np.zeros(len(matrix))
    if rhs is not None:
        try:
            target = target + np.broadcast_to(np.ravel(np.asarray(rhs, float)), target.shape)
        except (TypeError, ValueError):
            raise GLMError(
                f"rhs= needs {len(target)} number(s), one for each hypothesis."
            ) from None
    if not (np.isfinite(matrix).all() and np.isfinite(target).all()):
        raise GLMError("The hypothesis holds a missing or infinite number.")
    if not (len(matrix) and matrix.any(1).all()):
        raise GLMError("Each hypothesis must involve a coefficient, as in 'x1 = x2'.")
    if (
        lacking := (matrix != 0) @ fit.undefined & ~np.isfinite(estimates(fit.solution, matrix))
    ).any():
        used = matrix[lacking].any(0)
        undefined = used & fit.undefined
        raise GLMError(
            f"{listing(names[undefined])} cannot be tested, having no finite estimate. Drop an "
            "aliased column; under separation use drop1(), or fit with method='firth'."
        )
    return matrix, target


def _is_text(given: Any) -> bool:
    listed = isinstance(given, list | tuple | pd.Index | np.ndarray) and np.ndim(given[:1]) == 1
    return listed and all(isinstance(text, str) for text in given)


def _as_matrix(given: Any, names: pd.Index, aliased: Array) -> Array:
    given = pd.DataFrame([given]) if isinstance(given, dict | pd.Series) else given
    if isinstance(given, pd.DataFrame) and not given.columns.equals(pd.RangeIndex(given.shape[1])):
        for name in given.columns.difference(names, sort=False):
            raise GLMError(f"There is no coefficient {name!r}. {suggestion(name, names)}")
        given = given.reindex(columns=names, fill_value=0.0)
    try:
        matrix = np.atleast_2d(np.asarray(given, np.float64))
    except (TypeError, ValueError):
        raise GLMError("A hypothesis is text such as 'x1 = x2', or a matrix of numbers.") from None
    if matrix.shape[1:] == (len(names) - aliased.sum(),):  # as R has it, without the aliased ones
        matrix, kept = np.zeros((len(matrix), len(names))), matrix
        matrix[:, ~aliased] = kept
    if matrix.shape[1:] != (len(names),):
        raise GLMError(
            f"The hypothesis has shape {matrix.shape}, but needs a column for each of the "
            f"{len(names):,} coefficients."
        )
    return matrix


def _half_covariance(fit: Results, matrix: Array, vcov: Any) -> Array:
    """An H with H H' = L V L'. The model's own V is never formed, which would lose digits."""
    used = matrix.any(0)
    matrix = matrix[:, used]
    if vcov is None and fit.robust is None:
        root = fit.inverse_information("wald_test()").dense_root(used)
        return matrix @ root * np.sqrt(fit.dispersion)
    covariance = matrix @ finite_covariance(fit, vcov)[np.ix_(used, used)] @ matrix.T
    se = np.sqrt(abs(covariance.diagonal())) + 1e-300
    values, vectors = np.linalg.eigh(np.nan_to_num(covariance / se / se[:, None]))
    return se[:, None] * vectors * np.sqrt(np.where(values > 1e-14 * values[-1], values, 0.0))


def _squared_length(half: Array, gap: Array, se: Array) -> float:
    """gap' (H H')^-1 gap."""
    if not (se > 0).all():
        raise GLMError("A hypothesis has no variance to be tested against, as in an exact fit.")
    solution, _, rank, _ = np.linalg.lstsq(half / se[:, None], gap / se, rcond=1e-13)
    if rank < len(gap):
        raise GLMError(
            f"The {len(gap):,} hypotheses have a covariance of rank {rank:,}: one repeats or "
            "contradicts the others, or there are too few clusters. Test fewer."
        )
    return float(solution @ solution)
