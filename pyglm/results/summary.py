"""R's `summary.glm`."""

from dataclasses import dataclass
from math import inf
from numbers import Real
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from pyglm.data.variables import label
from pyglm.errors import GLMError, listing
from pyglm.estimation.firth import has_penalised_likelihood
from pyglm.results import mixed, printing, smooth_tests
from pyglm.results.absorbed import absorbed_notes
from pyglm.results.limits import limits, unexplained_separation
from pyglm.results.p_values import two_sided_p
from pyglm.results.printing import format_number, format_numbers
from pyglm.results.residuals import residuals
from pyglm.results.results import Results

_SMOOTHS = "Approximate significance of smooth terms:"


@dataclass(frozen=True, repr=False)
class Summary:
    """The report of a fit, with R's fields. It prints as R's does, and as HTML in notebooks.

    >>> list(glm("Purchased ~ Age", ads, binomial()).summary().coefficients.columns)
    ['Estimate', 'Std. Error', 'z value', 'Pr(>|z|)']
    """

    fit: Results
    coefficients: pd.DataFrame  # without the aliased ones, as in R
    dispersion: float
    notes: tuple[str, ...] = ()
    smooths: pd.DataFrame | None = None  # as `smooth_table`; their coefficients are not listed

    def __getattr__(self, name: str) -> Any:
        shared = ("call", "family", "deviance", "null_deviance", "df_residual", "df_null", "aic")
        if name not in (*shared, "aliased", "iterations", "converged", "theta", "theta_se"):
            raise AttributeError(f"A summary has no field {name!r}.")
        return getattr(self.fit, name)

    @property
    def iter(self) -> int:
        return self.fit.iterations

    @property
    def df(self) -> tuple[int, float, int]:
        return self.fit.rank, self.fit.df_residual, len(self.fit.layout.names)

    @property
    def deviance_resid(self) -> pd.Series:
        return residuals(self.fit, "deviance")

    @property
    def cov_unscaled(self) -> pd.DataFrame:
        kept = self.fit.unscaled_vcov().iloc[~self.fit.solution.aliased]
        return kept.iloc[:, ~self.fit.solution.aliased]

    @property
    def cov_scaled(self) -> pd.DataFrame:
        if self.fit.robust is None:
            return self.cov_unscaled * self.dispersion
        kept, table = ~self.fit.solution.aliased, self.cov_unscaled
        return 0 * table + self.fit.robust.matrix[np.ix_(kept, kept)]

    def __repr__(self) -> str:
        table = printing.text_table(*self._table()) if len(self.fit.layout.names) else ""
        smooths = [f"\n{_SMOOTHS}\n{printing.text_table(*own)}" for own in self._smooth_tables()]
        return "\n".join([self._heading(), self._by_part(table), *smooths, self._footing()])

    def _repr_html_(self) -> str:
        parts = [printing.html_text(self._heading()), printing.html_table(*self._table())]
        for own in self._smooth_tables():
            parts += [printing.html_text(_SMOOTHS), printing.html_table(*own)]
        return f"<div>{''.join(parts)}{printing.html_text(self._footing())}</div>"

    def _smooth_tables(self) -> list[tuple[list[str], dict[str, list[str]], Any]]:
        df = inf if "z value" in self.coefficients else self.fit.df_wald
        return [] if self.smooths is None else [smooth_tests.printed(self.smooths, df)]

    def _heading(self) -> str:
        aliased = int(self.fit.solution.aliased[self.fit.layout.reported].sum())
        title = "Coefficients:" if len(self.fit.layout.names) else "No Coefficients"
        title = "Parametric coefficients:" if self.fit.call.smooth else title
        if self.fit.call.mixed:
            parts = (
                [mixed.method(self.fit)],
                mixed.criteria_lines(self.fit),
                mixed.random_lines(self.fit),
            )
            title = "\n\n".join([*map("\n".join, parts), "Fixed effects:"])
        title += f" ({aliased} not defined because of singularities)" if aliased else ""
        return f"\nCall:\n{fill(str(self.fit.call), 100, subsequent_indent='    ')}\n\n{title}"

    def _table(self) -> tuple[list[str], dict[str, list[str]], Any]:
        names, shown = self.fit.layout.names, listed_coefficients(self.fit)
        values = np.full((len(names[shown]), self.coefficients.shape[1]), np.nan)
        values[~self.fit.solution.aliased[shown]] = self.coefficients.to_numpy()
        columns = coefficient_columns(values, list(self.coefficients.columns))
        for row in np.flatnonzero(self.fit.solution.held[shown]):
            for title in list(columns)[1:]:
                columns[title][row] = "at bound" * (title == "Std. Error")
        return list(names[shown]), columns, values[:, -1]

    def _by_part(self, table: str) -> str:
        """The table, with each linear predictor's title above its rows."""
        header, *lines = table.split("\n")
        layout, titled, last = self.fit.layout, [header], ""
        listed = listed_coefficients(self.fit)
        for k, predictor in enumerate(layout.predictors):
            columns = listed[layout.predictor[listed] == k]
            if len(columns) and not predictor.nuisance:
                titled += [f"{predictor.title}:"] * (predictor.title not in ("", last))
                titled, lines, last = (
                    titled + lines[: len(columns)],
                    lines[len(columns) :],
                    predictor.title,
                )
        return "\n".join(titled + lines)

    def _footing(self) -> str:
        fit = self.fit
        dispersion = format_number(self.dispersion, 7).replace("NA", "NaN")
        lines = [
            "",
            f"(Dispersion parameter for {fit.family.title} family taken to be {dispersion})",
        ]
        if any(own.name == "dispersion" and not own.nuisance for own in fit.layout.predictors):
            lines = []  # the table has it
        elif fit.gamma_shape is not None:
            lines = []  # the shape stands for it
        lines += ["", *deviance_lines(fit), ""]
        kind = "REML" if fit.call.smooth else "Fisher Scoring"
        lines += [f"Number of {kind} iterations: {fit.iterations}", ""]
        if fit.call.mixed:  # the heading has all that
            lines = ["", *_omitted_lines(fit)]
        if fit.family.estimated or fit.layout.predictors[-1].nuisance:
            lines += _theta_lines(fit)
        return "\n".join(lines + [fill(note, 100) for note in (*fit_notes(fit), *self.notes)])


def summarise(fit: Results, dispersion: float | None) -> Summary:
    coef, df, notes = fit.estimates, fit.df_of(), []
    if fit.layout.several and (reason := fit.no_covariance_reason):
        notes.append(f"There are no standard errors: {reason}.")
    if fit.robust is not None:
        se = fit.standard_errors
        notes.append(f"Standard errors: {fit.robust.name}.")
    elif dispersion is not None:
        if not (isinstance(dispersion, Real) and 0 < float(dispersion) < inf):
            raise GLMError(f"dispersion={dispersion!r} must be a positive number.")
        se, df = np.sqrt(dispersion * fit.unscaled_variances()), inf
    else:
        se = fit.standard_errors
    roots = fit.likelihood_roots if dispersion is None else None
    if roots is not None:
        notes.append("Each z value is the signed root of a penalised likelihood ratio statistic.")
    elif fit.call.method == "firth" and has_penalised_likelihood(fit.family):
        notes.append("These are Wald tests, which can mislead under separation: see drop1().")
    if np.ndim(df):
        notes.append("The degrees of freedom are Satterthwaite's.")
    table = wald_table(coef, se, df, fit.layout.names, roots).iloc[
        listed := listed_coefficients(fit)
    ]
    table, scale = table[~fit.solution.aliased[listed]], dispersion or fit.dispersion
    smooths = smooth_tests.table_under(fit, scale, np.min(df)) if fit.call.smooth else None
    return Summary(fit, table, scale, tuple(notes), smooths)


def listed_coefficients(fit: Results) -> Any:
    """The positions of the coefficients in a summary: not those of smooths, if any is penalised."""
    listed = np.arange(fit.layout.size)[fit.layout.reported]
    terms = [own.term for own in fit.model.smooths if fit.call.smooth]
    return listed[~np.isin(fit.layout.assign[listed], terms)] if terms else listed


def wald_table(coef: Any, se: Any, df: Any, names: Any, roots: Any = None) -> pd.DataFrame:
    with np.errstate(all="ignore"):
        statistic = coef / se if roots is None else roots
        values = np.column_stack([coef, se, statistic, two_sided_p(statistic, df)])
    letter = "z" if np.all(df == inf) else "t"
    titles = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
    table = pd.DataFrame(values, names, titles)
    if np.ndim(df):
        table.insert(2, "df", df)
    return table


def coefficient_columns(values: Any, titles: list[str]) -> dict[str, list[str]]:
    """The columns of a Wald table as text."""
    both = printing.format_estimates(values[:, :2].T.ravel().tolist())
    middle = [format_numbers(column.round(3), 4) for column in values.T[2:-1]]
    columns = [both[: len(values)], both[len(values) :], *middle]
    return dict(zip(titles, [*columns, printing.format_p_values(values[:, -1])], strict=True))


def _omitted_lines(fit: Results) -> list[str]:
    text = f"  ({fit.omitted} observation{'s' * (fit.omitted > 1)} deleted due to missingness)"
    return [text] * bool(fit.omitted)


def deviance_lines(fit: Results) -> list[str]:
    deviances = format_numbers([fit.null_deviance, fit.deviance], 5)
    freedoms = [
        f"{round(df, 2) if fit.call.smooth else df:.10g}" for df in (fit.df_null, fit.df_residual)
    ]
    widths = max(map(len, deviances)), max(map(len, freedoms))
    lines = [
        f"{title:>8} deviance: {deviance:>{widths[0]}}  on {df:>{widths[1]}}  degrees of freedom"
        for title, deviance, df in zip(("Null", "Residual"), deviances, freedoms, strict=True)
    ]
    lines += _omitted_lines(fit)
    if fit.call.smooth and fit.family.saturates and fit.null_deviance > 0:
        lines.append(f"Deviance explained: {1 - fit.deviance / fit.null_deviance:.1%}")
    if fit.working_correlation:
        return [*lines, f"QIC: {format_number(fit.qic, 5)}"]
    return [*lines, f"AIC: {format_number(fit.aic, 5)}"]


def brief(fit: Results) -> str:
    """What a fit prints as: the call, the estimates and the deviances."""
    coef = pd.DataFrame({"Estimate": fit.coef}) if fit.coef.ndim == 1 else fit.coef
    if fit.call.smooth:
        coef = pd.DataFrame({"Estimate": fit.estimates}, fit.layout.names).iloc[
            listed_coefficients(fit)
        ]
    columns = {label(name): format_numbers(values, 4) for name, values in coef.items()}
    table = printing.text_table(list(coef.index), columns)
    if fit.call.smooth:
        edf = fit.edf[
            [fit.layout.predictors[k].prefix + own.label for k, own in fit.layout.smooths]
        ]
        table += "\n\n" + printing.text_table(list(edf.index), {"edf": format_numbers(edf, 3)})
    rest = (
        [*mixed.random_lines(fit), "", *mixed.criteria_lines(fit)]
        if fit.call.mixed and fit.model.groups
        else []
    )
    return "\n".join(
        [str(fit.call), "", table, "", *(rest or deviance_lines(fit)), *fit_notes(fit)]
    )


def _theta_lines(fit: Results) -> list[str]:
    if len(fit.layout.predictors) - 1 in limits(fit):  # which has a note
        return []
    if fit.theta == inf:
        return ["Theta is infinite: the counts are not overdispersed, and this is the Poisson fit."]
    name, estimate, error = "Theta", fit.theta, fit.theta_se
    if fit.gamma_shape is not None:
        name, estimate, error = "Shape", fit.gamma_shape, fit.gamma_shape_se
    decimals = max(2 - int(np.floor(np.log10(error))), 0) if error > 0 else 3
    theta, se = (f"{value:.{decimals}f}" for value in (estimate, error))
    lines = ["", f"{name:>19}:  {theta} ", f"{'Std. Err.':>19}:  {se} ", ""]
    twice = round(2 * fit.loglik, 3)
    shown = max(len(format_number(twice, 7).partition(".")[2].partition("e")[0]), decimals)
    return [*lines, f" 2 x log-likelihood:  {twice:.{shown}f} ", ""]


def fit_notes(fit: Results) -> list[str]:
    """What R's report would not say."""
    notes = []
    if (first := fit.layout.predictors[0]).fixed:
        notes.append(f"The coefficients are log odds against the class {label(first.name)}.")
    elif len(fit.model.classes) == 2 and not fit.layout.several:
        other, event = map(label, fit.model.classes)
        notes.append(f"The event is {event} (against {other}).")
    if fit.call.strata:
        notes.append("The likelihood is conditional on the number of cases in each stratum.")
    if isinstance(fit.correlation, float):
        notes.append(f"Working correlation: {fit.call.correlation}, {fit.correlation:.4g}.")
    notes += mixed.boundary_notes(fit)
    if not (fit.family.saturates or fit.call.mixed):
        notes.append("The deviances are -2 times the log-likelihood.")
    notes += [*absorbed_notes(fit), *limits(fit).values()]
    if separation := unexplained_separation(fit):
        notes.append(f"Separation: the estimates of {listing(separation, 10)} are infinite.")
    if names := fit.at_bounds:
        known = " Standard errors and degrees of freedom take them as known."
        notes.append(f"At their bounds: {listing(names, 10)}." + known * (fit.penalty is None))
    if fit.boundary:
        notes.append("The optimum is on the boundary: some means are at the edge of their range.")
    if not fit.converged:
        notes.append("The fit did not converge: these results are not those of the optimum.")
    return notes
