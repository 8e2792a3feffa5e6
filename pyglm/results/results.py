"""The estimates of a fit, and the statistics that follow from them directly."""

from collections.abc import Container
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from math import inf, log, nan
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from pyglm.arrays import Array, namespace, to_host
from pyglm.call import Call
from pyglm.capacity import lacks_memory
from pyglm.control import Control
from pyglm.design.block import Block
from pyglm.design.groups import no_effects
from pyglm.errors import GLMError
from pyglm.estimation.conditional import conditional_logit
from pyglm.estimation.firth import PenalisedLikelihood, firth, has_penalised_likelihood
from pyglm.estimation.iwls import with_covariance
from pyglm.estimation.likelihood import quiet
from pyglm.estimation.marginal import variance_parameters
from pyglm.estimation.null import null_deviance, vector_null_deviance
from pyglm.estimation.solution import Solution
from pyglm.families import Family, VectorFamily
from pyglm.formula.limits import check_covariance
from pyglm.formula.model import Model
from pyglm.model_frame.coefficients import AnyModel, CoefficientLayout
from pyglm.model_frame.specification import optimum_of
from pyglm.model_frame.training import Training
from pyglm.optim.cholesky import Covariance
from pyglm.parallel import serial_blas
from pyglm.penalty import Penalty
from pyglm.r_names import explain_methods, no_attribute
from pyglm.refusals import check_offered
from pyglm.results import effective_df, rowwise
from pyglm.results.robust import RobustCovariance, WorkingCorrelation

_MOST_CARRIED = 3_000  # coefficients of several predictors whose covariance is kept without rows
_MOST_REFITS = 100  # for a summary


class Results:
    """The core of a `Fit`. Whatever needs another pass over the rows is computed when asked for.

    >>> fit = glm("Purchased ~ Age", ads, binomial())
    >>> fit.nobs, fit.rank, fit.df_residual, fit.converged
    (400, 2, 398, True)
    """

    robust: RobustCovariance | None = None
    working_correlation: WorkingCorrelation | None = None
    given_dispersion: float | None = None  # of a copy that is tested under it

    def __init__(
        self, call: Call, layout: CoefficientLayout, solution: Solution, training: Training | None
    ) -> None:
        call = call.with_smooths(layout.model.smooths)
        self.call, self.layout, self.solution, self._training = call, layout, solution, training
        self.omitted = training.omitted if training else 0  # rows left out for missing values

    @property
    def model(self) -> AnyModel:
        """How data becomes the model matrix."""
        return self.layout.model

    @property
    def table_columns(self) -> Container[str] | None:
        """The names in the fit's table, if it holds one, even if that has been edited since."""
        return None if self._training is None else self._training.frame

    @property
    def training(self) -> Training:
        """The rows of the fit, checked to be as they were."""
        if self._training is None:
            raise GLMError(
                "This needs the rows of the fit, which a saved model, or a pickled fit to data "
                "beyond memory, does not hold. Fit again."
            )
        self._training.check()
        return self._training

    @property
    def has_rows(self) -> bool:
        """Whether the fit holds its rows, as a loaded model does not."""
        return self._training is not None

    def with_training(self, training: Training | None) -> Self:
        """A copy that holds these rows in place of its own, or none.

        >>> glm("Purchased ~ Age", ads, binomial()).with_training(None).has_rows
        False
        """
        other = copy(self)
        other._training = training
        return other

    @property
    def formula(self) -> str | None:
        """The formula as it was written."""
        return self.call.formula

    @property
    def family(self) -> Family:
        """The family, with theta filled in if it was estimated."""
        return self.solution.family

    @property
    def penalty(self) -> Penalty | None:
        """The penalty, if there is one."""
        return self.call.penalty

    @property
    def estimates(self) -> Array:
        """`coef` as a vector."""
        solution = self.solution
        coef = np.where(solution.aliased, nan, solution.coef)
        if solution.infinite is not None:
            coef = np.where(solution.infinite != 0, np.copysign(inf, solution.infinite), coef)
        return coef

    @property
    def standard_errors(self) -> Array:
        """`se` as a vector."""
        if self.robust is None:
            return np.sqrt(self.dispersion * self.unscaled_variances())
        return np.sqrt(np.where(self.unestimated, nan, self.robust.matrix.diagonal()))

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """The estimates: NaN where aliased, and infinite under separation."""
        return self._tabled(self.estimates)

    @property
    def se(self) -> pd.Series | pd.DataFrame:
        """From the expected information; or with several linear predictors, the observed."""
        if self.layout.several and self.penalty is None:
            self.inverse_information("se")
        return self._tabled(self.standard_errors)

    def _tabled(self, values: Array) -> pd.Series | pd.DataFrame:
        shown, names = self.layout.reported, self.layout.names
        names = names if shown == slice(0, len(names)) else names[shown]
        return pd.Series(values[shown], names, copy=False)

    @property
    def nonzero(self) -> list[str]:
        """The columns, besides the intercept, with a coefficient that is not zero."""
        used = self.layout.any_by_column(self.solution.coef != 0)
        return list(self.model.names[used & (self.model.assign > 0)])

    @property
    def model_covariance(self) -> Covariance | None:
        """The inverse information, if there is one. A Hessian-free fit forms it on first use."""
        solution = self.solution
        if solution.covariance is None and self.layout.several and not self._obstacle():
            self.solution = with_covariance(self.layout.vector(self.training.design), solution)
        return self.solution.covariance

    @property
    def reported_covariance(self) -> Covariance | None:
        """That of standard errors, tests and intervals: the fit's own, or else the model's."""
        if self.robust is not None:
            return self.robust.factored
        covariance, dispersion = self.model_covariance, self.dispersion
        if covariance is None or dispersion == 1:
            return covariance
        return covariance.scaled(dispersion)

    @property
    def no_covariance_reason(self) -> str:
        """Why there is none; empty if there is one."""
        if self.model_covariance is not None:
            return ""
        return self._obstacle() or "the information is singular where this fit stopped"

    def _obstacle(self) -> str:
        if self.penalty is not None:
            return "a penalised fit has no valid one. Fit the model without a penalty"
        if self.layout.several and not self.has_rows:
            return "this one was too large to keep without its rows. Fit the model again"
        shortfall = self.layout.several and lacks_memory(self.rank, self.rank)
        return f"there are {self.rank:,} coefficients, {shortfall}" if shortfall else ""

    def inverse_information(self, purpose: str = "This") -> Covariance:
        """`model_covariance`, or an error that says what it was wanted for.

        >>> glm("Purchased ~ Age", ads, binomial()).inverse_information().matrix().shape
        (2, 2)
        """
        if (covariance := self.model_covariance) is None:
            raise GLMError(
                f"{purpose} needs the covariance of the estimates, but {self.no_covariance_reason}."
            )
        return covariance

    @property
    def portable_solution(self) -> Solution:
        """For a copy without the rows: with its covariance, unless that is vast."""
        vast = self.layout.several and self.rank > _MOST_CARRIED
        covariance = None if vast else self.model_covariance
        return replace(self.solution, covariance=covariance and covariance.portable())

    @property
    def undefined(self) -> Array:
        """Which coefficients have no finite estimate."""
        solution = self.solution
        return (
            solution.aliased
            if solution.infinite is None
            else solution.aliased | (solution.infinite != 0)
        )

    @property
    def unestimated(self) -> Array:
        """Which have no standard error: those, and the ones that are at a bound."""
        return self.undefined | self.solution.held

    def unscaled_variances(self) -> Array:
        """The coefficients' variances at unit dispersion.

        >>> glm("Purchased ~ Age", ads, binomial()).unscaled_variances().shape
        (2,)
        """
        covariance = self.model_covariance
        return np.where(self.unestimated, nan, covariance.diagonal() if covariance else nan)

    def unscaled_vcov(self) -> pd.DataFrame:
        """The inverse of X'WX.

        >>> glm("Purchased ~ Age", ads, binomial()).unscaled_vcov().shape
        (2, 2)
        """
        check_offered(self.call, "vcov")
        if self.layout.several:
            self.inverse_information("vcov()")
        covariance, names, undefined = self.model_covariance, self.layout.names, self.undefined
        check_covariance(len(names))
        matrix = covariance.matrix() if covariance else np.full((len(names), len(names)), nan)
        matrix[undefined], matrix[:, undefined] = nan, nan
        return pd.DataFrame(matrix, names, names, copy=False)

    @property
    def has_penalised_likelihood(self) -> bool:
        """Whether this is a Firth fit whose tests and intervals come from that likelihood."""
        return (
            self.call.method == "firth"
            and has_penalised_likelihood(self.family)
            and not self.robust
        )

    @cached_property
    def likelihood_roots(self) -> Array | None:
        """For such a fit, the signed root of each coefficient's likelihood ratio statistic."""
        if not (
            self.has_penalised_likelihood
            and not self.robust
            and self.has_rows
            and self.rank <= _MOST_REFITS
        ):
            return None
        likelihood = PenalisedLikelihood(self.training.design, self.solution)
        ratios = [
            nan if out else likelihood.at_value(j, 0.0) for j, out in enumerate(self.undefined)
        ]
        return np.sign(self.solution.coef) * np.sqrt(ratios)

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones."""
        shown = self.layout.reported
        return list(compress(self.layout.names[shown].tolist(), self.solution.aliased[shown]))

    @property
    def separation(self) -> list[str]:
        """The coefficients whose estimates are infinite."""
        if (infinite := self.solution.infinite) is None:
            return []
        return list(compress(self.layout.names[(shown := self.layout.reported)], infinite[shown]))

    @property
    def at_bounds(self) -> list[str]:
        """The coefficients that are at a bound. Standard errors treat them as known."""
        return list(self.layout.names[self.solution.held])

    @property
    def boundary(self) -> bool:
        """Whether some fitted means are on the edge of their range at finite coefficients."""
        return self.solution.boundary

    @property
    def converged(self) -> bool:
        """Whether the optimum was reached."""
        return self.solution.converged

    @property
    def iterations(self) -> int:
        """How many iterations were made on all the rows."""
        return len(self.solution.history)

    @property
    def history(self) -> list[float]:
        """The deviance by iteration."""
        return list(self.solution.history)

    @property
    def rank(self) -> int:
        """How many coefficients are neither aliased nor at a bound."""
        return self.solution.rank

    @property
    def effective_rank(self) -> float:
        """The rank; or with smooths, the model's effective degrees of freedom."""
        return effective_df.total(self.solution) if self.call.smooth else self.rank

    @property
    def edf(self) -> pd.Series:
        """The effective degrees of freedom of each term, the intercept included."""
        return effective_df.by_term(self.layout, self.solution) * (nan if self.penalty else 1)

    @property
    def sp(self) -> pd.Series:
        """The smoothing parameters, on mgcv's scale."""
        return effective_df.smoothing_parameters(self.layout, self.solution)

    @property
    def nobs(self) -> float:
        """How many observations have positive weight."""
        nobs = self.solution.totals.nobs
        return int(nobs) if nobs == int(nobs) else nobs

    @property
    def df_residual(self) -> float:
        """Observations less the rank; a survey's own; or NaN under a penalty, which shrinks."""
        if self.call.design is not None and self.robust and self.robust.df is not None:
            return self.robust.df
        if self.call.mixed and not self.call.smooth:
            return self._counted - self.df_loglik
        return self._counted - self.effective_rank if self.penalty is None else nan

    @property
    def _counted(self) -> float:
        """The observations, of which an ordinal fit has one for each trial, as in `clm`."""
        return self.trials if self.family.ordered and self.call.has_likelihood else self.nobs

    @property
    def df_null(self) -> float:
        """Observations less the intercept."""
        return self._counted - int(np.count_nonzero(self.layout.assign == 0)) * (
            not self.call.strata
        )

    @property
    def df_wald(self) -> float:
        """The degrees of freedom of t tests; infinite, for z tests, if the dispersion is known."""
        if self.robust is not None and self.robust.df is not None:
            return self.robust.df
        known = self.call.mixed or (self.call.smooth and self.family.parameter_name)
        return self.df_residual if self.family.dispersion is None and not known else inf

    def df_of(self, combinations: Array | None = None) -> Array | float:
        """Those of rows of weights on the coefficients, by default of each coefficient.

        A linear mixed model has Satterthwaite's (Giesbrecht and Burns 1985). Others have `df_wald`.

        >>> glm("Visits ~ Age", ads).df_of()
        398
        """
        covariance = self.reported_covariance if self.call.mixed and not self.robust else None
        if covariance is None or (changes := self.covariance_changes) is None:
            return self.df_wald
        rows = np.eye(self.layout.size) if combinations is None else combinations
        variance, slopes = np.square(rows @ covariance.root).sum(1), (rows @ changes * rows).sum(2)
        with np.errstate(all="ignore"):
            return 2 * variance**2 / np.square(slopes).sum(0)

    @cached_property
    def covariance_changes(self) -> Array | None:
        """In a linear mixed model, how the covariance varies with the variances' estimates."""
        if not (self.call.mixed and self.family.linear) or self.model.smooths:
            return None
        with serial_blas(), quiet():
            return optimum_of(
                self.call, self.layout, self.solution, self.training
            ).covariance_changes()

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self.solution.deviance

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the offset and, if the model has one, the intercept."""
        if self.model.groups:
            return without_groups(self, rows=True).null_deviance
        totals, intercept = self.solution.totals, self.model.intercept
        if isinstance(self.family, VectorFamily):
            intercepts = [not self.model.assign[own].all() for own in self.layout.columns]
            design = self.layout.vector(self.training.design)
            return vector_null_deviance(design, self.family, totals, intercepts)
        if self.call.strata:
            rows = self.training.grouped(self.call.strata)[0]
            constant = self.training.design.with_rows(rows).constant()
            return conditional_logit(constant, self.family, Control(), totals).deviance
        if intercept and self.call.method == "firth":  # which reduces the null model's bias too
            constant = self.training.design.constant()
            return firth(constant, self.family, Control(), totals=totals).least_deviance
        if totals.binary and intercept and not totals.has_offset:
            y, mu = np.array([0.0, 1.0]), np.full(2, totals.mean)
            return float(self.family.dev_resids(y, mu, totals.weight * abs(1 - y - mu)).sum())
        return null_deviance(self.training.design, self.solution, intercept)

    @property
    def dispersion(self) -> float:
        """The family's own, or else Pearson's estimate."""
        if self.working_correlation is not None:
            return self.working_correlation.dispersion
        if known := self.given_dispersion or self.family.dispersion:
            return float(known)
        if self.solution.marginal and (self.call.mixed or self.family.parameter_name):
            return float(np.nan_to_num(self.solution.marginal.dispersion, nan=1.0))
        df = self.nobs - self.effective_rank if self.penalty is None else 0
        return self.solution.pearson / df if df > 0 else nan

    @property
    def correlation(self) -> float | pd.DataFrame | None:
        """A GEE's working correlation: a number, or if it is unstructured a table by time."""
        return self.working_correlation and self.working_correlation.value

    @property
    def qic(self) -> float:
        """A GEE's quasi-likelihood information criterion, as `geepack::QIC`; else NaN."""
        return self.working_correlation.qic if self.working_correlation else nan

    @property
    def theta(self) -> float | None:
        """The negative binomial's theta; infinite if the counts are not overdispersed."""
        found = self._nuisance("theta")
        return found[0] if found else getattr(self.family, "theta", None)

    @property
    def theta_se(self) -> float:
        """Its standard error, if it was estimated."""
        found = self._nuisance("theta")
        return found[1] if found else self.solution.parameter_se

    @property
    def gamma_shape(self) -> float | None:
        """In a gamma hurdle, the shape of the positive amounts: 1 over their dispersion."""
        found = self._nuisance("shape")
        return found[0] if found else None

    @property
    def gamma_shape_se(self) -> float:
        """Its standard error."""
        found = self._nuisance("shape")
        return found[1] if found else nan

    def _nuisance(self, name: str) -> tuple[float, float] | None:
        """The estimate and standard error of this parameter, if the last coefficient is its log."""
        last = self.layout.predictors[-1]
        if not (last.nuisance and last.parameter == name):
            return None
        value = float(np.exp(self.estimates[-1]))
        return value, value * float(self.standard_errors[-1])

    @cached_property
    def loglik(self) -> float:
        """R's `logLik`, marginal over random effects; NaN for a quasi-likelihood, survey or GEE."""
        if not self.call.has_likelihood:
            return nan
        if (marginal := self.solution.marginal) is None or not self.call.mixed:
            return self._conditional_loglik()
        known = np.isnan(marginal.dispersion)
        saturated = self._conditional_loglik() + self.deviance / 2 if known else 0.0
        return saturated - marginal.criterion / 2

    def _conditional_loglik(self) -> float:
        totals = self.solution.totals
        if isinstance(family := self.family, VectorFamily):
            saturated = partial(rowwise.saturated, family, len(self.layout.predictors))
            return self.training.design.rows.reduce(saturated) - self.deviance / 2
        if totals.binary and not totals.weighted and family.bernoulli:
            return -self.deviance / 2  # the saturated model gives each row a probability of 1
        return rowwise.loglik(self.training.design, self.solution)

    @cached_property
    def saturated_loglik(self) -> float:
        """For a binomial fit, that of the saturated model with a row for each trial."""
        if self.solution.totals.binary or self.family.categorical or not self.family.takes_labels:
            return 0.0
        return self.training.design.rows.reduce(rowwise.negative_entropy)

    @property
    def df_loglik(self) -> float:
        """How many parameters the AIC counts; NaN under a penalty."""
        variances = len(variance_parameters([own.group for own in self.model.groups], False))
        rank: float = self.rank
        if self.call.smooth:
            rank = effective_df.for_aic(self.layout, self.solution) + effective_df.absorbed(
                self.solution
            )
        return rank + self.family.extra_parameters + variances if self.penalty is None else nan

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return -2 * self.loglik + 2 * self.df_loglik

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian information criterion. As in `clogit`, strata() counts the cases."""
        n = self._counted * (self.solution.totals.mean if self.call.strata else 1)
        return -2 * self.loglik + log(n) * self.df_loglik

    @cached_property
    def column_means(self) -> Array:
        """The mean of each column of the model matrix."""
        design = self.training.design

        def sums(block: Block) -> Array:
            return block.rmatvec(block.values.get("freq", namespace(block.y).ones_like(block.y)))

        totals = to_host(design.rows.reduce(sums))
        return design.from_raw(totals) / totals[0]

    @property
    def trials(self) -> float:
        """How many observations there would be if grouped outcomes had a row each."""
        totals = self.solution.totals
        return totals.weight if self.family.takes_labels else totals.nobs

    def cache_row_statistics(self) -> dict[str, Any]:
        """Compute and keep all that the summary and `save` need of the rows.

        >>> "null_deviance" in glm("Purchased ~ Age", ads, binomial()).cache_row_statistics()
        True
        """
        if self.layout.several and self.rank <= _MOST_CARRIED:
            self.solution = self.portable_solution
        names = ("null_deviance", "loglik", "column_means", "saturated_loglik", "likelihood_roots")
        return {name: getattr(self, name) for name in (*names, "covariance_changes")}

    def __getattr__(self, name: str) -> Any:
        if hasattr(type(self), name):  # a property failed with an AttributeError of its own
            return object.__getattribute__(self, name)
        raise no_attribute(self, name)

    def __getstate__(self) -> dict[str, Any]:
        if self._training is None or self._training.portable:
            return vars(self)
        # Rows on disk or on workers stay there. What a summary needs of them is cached first.
        self.cache_row_statistics()
        return {**vars(self), "_training": None}

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other


explain_methods(Results)


R = TypeVar("R", bound=Results)


def without_groups(fit: R, rows: bool = False) -> R:
    """A copy to predict with, whose absorbed or random effects are 0; in its own `rows` too."""
    if not (fit.model.groups and isinstance(fit.model, Model)):
        return fit
    other = fit.with_training(fit.training.with_derived(no_effects)) if rows else copy(fit)
    other.layout = replace(fit.layout, model=fit.model.without_groups())
    return other
