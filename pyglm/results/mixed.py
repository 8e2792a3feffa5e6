"""The random effects of a fit, and their variances."""

from math import isnan, log1p, pi

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.errors import GLMError
from pyglm.estimation.marginal import (
    Marginal,
    VarianceComponent,
    VarianceParameter,
    variance_parameters,
)
from pyglm.formula.groups import Grouping
from pyglm.results.printing import format_numbers, text_table
from pyglm.results.results import Results

_LATENT_VARIANCES = {"logit": pi**2 / 3, "probit": 1.0, "cloglog": pi**2 / 6, "loglog": pi**2 / 6}


def _marginal(fit: Results) -> Marginal:
    if not (fit.call.mixed and fit.solution.marginal):
        raise GLMError("This fit has no random effects. Add a term such as (1 | group).")
    return fit.solution.marginal


def components(fit: Results) -> list[tuple[Grouping, VarianceComponent]]:
    return list(zip(fit.model.groups, _marginal(fit).components, strict=True))


def is_restricted(fit: Results) -> bool:
    """Whether its `loglik` is a REML criterion."""
    return fit.call.mixed and _marginal(fit).reml and not fit.model.smooths


def ranef(fit: Results, sd: bool = False) -> dict[str, pd.DataFrame]:
    """The predicted random effects: for each grouping factor, a table with a row for each level.

    Args:
        sd: Whether to add their conditional standard deviations, as `sd_(Intercept)` and so on.

    >>> fit = glm("Visits ~ Age + (1 | Gender)", ads, poisson())
    >>> list(fit.ranef(sd=True)["Gender"].columns)
    ['(Intercept)', 'sd_(Intercept)']
    """
    tables = {}
    for grouping, own in components(fit):
        names = grouping.names + [f"sd_{name}" for name in grouping.names if sd]
        values = np.hstack([grouping.effects, own.conditional_sd])[:, : len(names)]
        tables[grouping.name] = pd.DataFrame(values, grouping.index(), names)
    return tables


def parameters(fit: Results) -> list[VarianceParameter]:
    groups = [grouping.group for grouping in fit.model.groups]
    return variance_parameters(groups, not isnan(_marginal(fit).dispersion))


def parameter_names(fit: Results) -> list[str]:
    """As lme4's `confint` has them: `sd_x|g`, `cor_x.(Intercept)|g` and `sigma`."""

    def name(number: int, first: int, second: int) -> str:
        if number < 0:
            return "sigma"
        names, group = fit.model.groups[number].names, fit.model.groups[number].name
        own = f"sd_{names[first]}" if first == second else f"cor_{names[second]}.{names[first]}"
        return f"{own}|{group}"

    return [name(*parameter) for parameter in parameters(fit)]


@np.errstate(invalid="ignore")
def parameter_values(marginal: Marginal, wanted: list[VarianceParameter]) -> Array:
    """Rows of a variance or covariance, and its standard deviation or correlation."""
    matrices = [*(own.covariance for own in marginal.components), np.array([[marginal.dispersion]])]
    rows = []
    for number, i, j in wanted:
        matrix = matrices[number]
        correlation = np.round(matrix[i, j] / np.sqrt(matrix[i, i] * matrix[j, j]), 14)
        rows.append((matrix[i, j], np.sqrt(matrix[i, i]) if i == j else correlation))
    return np.array(rows)


def var_corr(fit: Results) -> pd.DataFrame:
    """The variances and covariances of the random effects, as lme4's `as.data.frame(VarCorr())`.

    `sd_cor` is a standard deviation, or a correlation where there is a `term2`.

    >>> list(glm("Visits ~ Age + (1 | Gender)", ads, poisson()).var_corr().columns)
    ['group', 'term1', 'term2', 'variance', 'sd_cor']
    """
    labels, wanted = list[tuple[str | float, ...]](), parameters(fit)
    for number, i, j in wanted:
        own = fit.model.groups[number]
        terms = own.name, own.names[i], np.nan if i == j else own.names[j]
        labels.append(("Residual", np.nan, np.nan) if number < 0 else terms)
    variance, sd_cor = parameter_values(_marginal(fit), wanted).T
    table = pd.DataFrame(labels, columns=["group", "term1", "term2"])
    return table.assign(variance=variance, sd_cor=sd_cor)


def singular(fit: Results) -> bool:
    """Whether some random effects have a variance of 0, or a correlation of 1 or -1."""
    return fit.call.mixed and any(own.rank < len(own.factor) for _, own in components(fit))


def icc(fit: Results) -> pd.Series:
    """Each grouping factor's intraclass correlation, on the link scale. Their sum is the model's.

    It is the factor's share of the variance that the fixed effects leave (Nakagawa, Johnson and
    Schielzeth 2017).

    >>> list(glm("Visits ~ Age + (1 | Gender)", ads, poisson()).icc().index)
    ['Gender']
    """
    shares = pd.Series({grouping.name: own.mean_variance for grouping, own in components(fit)})
    return (shares / (shares.sum() + _residual_variance(fit))).rename("icc")


def _residual_variance(fit: Results) -> float:
    """That of the latent response, or of the log response if it were lognormal."""
    family, link = fit.family, fit.family.link
    latent = family.ordered or (family.bernoulli and not fit.layout.several)
    if latent and link.name in _LATENT_VARIANCES:
        return _LATENT_VARIANCES[link.name]
    if family.linear:
        return fit.dispersion
    if fit.layout.several or link.exponent != 0:
        raise GLMError(
            f"There is no agreed residual variance for {family!r}, and so no intraclass "
            "correlation. var_corr() has the variances of the random effects."
        )
    mean = np.array([fit.solution.totals.mean])
    return log1p(fit.dispersion * float((family.variance(mean) / mean**2)[0]))


def method(fit: Results) -> str:
    marginal, nodes = _marginal(fit), fit.call.quadrature
    criterion = "REML" if marginal.reml else "maximum likelihood"
    if fit.family.linear:
        return f"Linear mixed model fit by {criterion}"
    how = f"adaptive quadrature, {nodes} nodes" if nodes > 1 else "Laplace approximation"
    return f"Generalised linear mixed model fit by {criterion} ({how})"


def criteria_lines(fit: Results) -> list[str]:
    if is_restricted(fit):
        return [f"REML criterion at convergence: {-2 * fit.loglik:.1f}"]
    values = {"AIC": fit.aic, "BIC": fit.bic, "logLik": fit.loglik, "-2*log(L)": -2 * fit.loglik}
    columns = {title: [f"{value:9.1f}"] for title, value in values.items()}
    return text_table([""], columns | {"df.resid": [f"{round(fit.df_residual, 1):9.10g}"]}).split(
        "\n"
    )


def random_lines(fit: Results) -> list[str]:
    """The table of variances, with each correlation beside the later of its terms."""
    table = var_corr(fit)
    own, pairs = table[table.term2.isna()], table[table.term2.notna()]
    groups = ["Groups", *own.group.mask(own.group.duplicated(), "")]
    names = ["Name", *own.term1.fillna("")]
    width = max(map(len, groups))
    title, *labels = [
        f" {group:<{width}} {name:<4}" for group, name in zip(groups, names, strict=True)
    ]
    columns = {
        "Variance": format_numbers(own.variance, 4),
        "Std.Dev.": format_numbers(own.sd_cor, 4),
    }
    header, *lines = text_table(labels, columns).split("\n")
    for i, (group, term) in enumerate(zip(own.group, own.term1, strict=True)):
        found = pairs.sd_cor[(pairs.group == group) & (pairs.term2 == term)]
        lines[i] += "".join(f" {value:5.2f}".replace("nan", "NaN") for value in found)
    sizes = "; ".join(f"{own.name}, {len(own.cells)}" for own in fit.model.groups)
    header = title + header[len(title) :] + "  Corr" * bool(len(pairs))
    return ["Random effects:", header, *lines, f"Number of obs: {fit.nobs:.10g}, groups: {sizes}"]


def boundary_notes(fit: Results) -> list[str]:
    notes = []
    for grouping, own in components(fit) if fit.call.mixed else ():
        zero = [name for name, row in zip(grouping.names, own.factor, strict=True) if not row.any()]
        if zero:
            notes.append(f"the variance of {', '.join(zero)} by {grouping.name} is 0")
        if own.rank + len(zero) < len(own.factor):
            notes.append(f"the effects of {grouping.name} are perfectly correlated")
    return [f"The optimum is on the boundary (a singular fit): {'; '.join(notes)}."] * bool(notes)
