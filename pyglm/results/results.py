"""The estimates of a fit, and the figures that follow from them directly."""

from copy import copy
from functools import cached_property
from itertools import compress
from math import inf, log, nan
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from pyglm.arrays import Array, namespace, to_host
from pyglm.call import Call
from pyglm.control import Control
from pyglm.design.block import Block
from pyglm.errors import GLMError, check_choice
from pyglm.families import Family, binomial
from pyglm.formula.limits import check_covariance
from pyglm.formula.model import Model
from pyglm.r_names import explain_methods, no_attribute
from pyglm.results import printing, rowwise
from pyglm.results.predict import predict
from pyglm.results.summary import deviance_lines, fit_notes, summarise
from pyglm.solvers.firth import PenalisedLikelihood, firth, has_penalised_likelihood
from pyglm.solvers.solution import Solution
from pyglm.training.matrix import MatrixModel
from pyglm.training.new_data import stream
from pyglm.training.training import Training

AnyModel: TypeAlias = Model | MatrixModel
_MOST_REFITS = 100  # for a summary


class Results:
    """The core of a `Fit`. Whatever needs another pass over the rows is computed when asked for.

    >>> fit = glm("Purchased ~ Age", ads, binomial())
    >>> fit.nobs, fit.rank, fit.df_residual, fit.converged
    (400, 2, 398, True)
    """

    def __init_subclass__(cls) -> None:
        explain_methods(cls)

    def __init__(
        self, call: Call, model: AnyModel, solution: Solution, training: Training | None
    ) -> None:
        self.call, self.model, self.solution, self._training = call, model, solution, training
        self.omitted = training.omitted if training else 0  # rows left out for missing values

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
    def coef(self) -> pd.Series:
        """The estimates: NaN where aliased, and infinite under separation."""
        solution = self.solution
        coef = np.where(solution.aliased, nan, solution.coef)
        if solution.infinite is not None:
            coef = np.where(solution.infinite != 0, np.copysign(inf, solution.infinite), coef)
        return pd.Series(coef, self.model.names, copy=False)

    @property
    def se(self) -> pd.Series:
        """Standard errors, from the expected information."""
        return pd.Series(
            np.sqrt(self.dispersion * self.unscaled_variances()), self.model.names, copy=False
        )

    @property
    def undefined(self) -> Array:
        """Which coefficients have no finite estimate."""
        solution = self.solution
        return (
            solution.aliased
            if solution.infinite is None
            else solution.aliased | (solution.infinite != 0)
        )

    def unscaled_variances(self) -> Array:
        """The coefficients' variances at unit dispersion.

        >>> glm("Purchased ~ Age", ads, binomial()).unscaled_variances().shape
        (2,)
        """
        covariance = self.solution.covariance
        return np.where(self.undefined, nan, covariance.diagonal() if covariance else nan)

    def unscaled_vcov(self) -> pd.DataFrame:
        """The inverse of X'WX.

        >>> glm("Purchased ~ Age", ads, binomial()).unscaled_vcov().shape
        (2, 2)
        """
        covariance, names, undefined = self.solution.covariance, self.model.names, self.undefined
        check_covariance(len(names))
        matrix = covariance.matrix() if covariance else np.full((len(names), len(names)), nan)
        matrix[undefined], matrix[:, undefined] = nan, nan
        return pd.DataFrame(matrix, names, names, copy=False)

    @property
    def has_penalised_likelihood(self) -> bool:
        """Whether this is a Firth fit whose tests and intervals come from that likelihood."""
        return self.call.method == "firth" and has_penalised_likelihood(self.family)

    @cached_property
    def likelihood_roots(self) -> Array | None:
        """For such a fit, the signed root of each coefficient's likelihood ratio statistic."""
        if not (self.has_penalised_likelihood and self.has_rows and self.rank <= _MOST_REFITS):
            return None
        likelihood = PenalisedLikelihood(self.training.design, self.solution)
        ratios = [
            nan if out else likelihood.at_value(j, 0.0) for j, out in enumerate(self.undefined)
        ]
        return np.sign(self.solution.coef) * np.sqrt(ratios)

    def vcov(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        return self.unscaled_vcov() * self.dispersion

    def covariance(self, vcov: Any = None) -> Array:
        """The matrix that a `vcov=` argument asks for."""
        return np.asarray(self.vcov() if vcov is None else vcov)

    def finite_covariance(self, vcov: Any = None) -> Array:
        """Likewise for the finite parts of the coefficients, as their combinations need it."""
        return self.covariance(vcov)

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones."""
        return list(compress(self.model.names.tolist(), self.solution.aliased))

    @property
    def separation(self) -> list[str]:
        """The coefficients that run off to infinity."""
        infinite = self.solution.infinite
        return [] if infinite is None else list(compress(self.model.names.tolist(), infinite))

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
        """How many coefficients are not aliased."""
        return self.solution.rank

    @property
    def nobs(self) -> float:
        """How many observations have positive weight."""
        nobs = self.solution.totals.nobs
        return int(nobs) if nobs == int(nobs) else nobs

    @property
    def df_residual(self) -> float:
        """Observations less the rank."""
        return self.nobs - self.rank

    @property
    def df_null(self) -> float:
        """Observations less the intercept."""
        return self.nobs - self.model.intercept

    @property
    def df_wald(self) -> float:
        """The degrees of freedom of t tests; infinite, for z tests, if the dispersion is known."""
        return self.df_residual if self.family.dispersion is None else inf

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self.solution.deviance

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the offset and, if the model has one, the intercept."""
        totals, intercept = self.solution.totals, self.model.intercept
        if intercept and self.call.method == "firth":  # which reduces the null model's bias too
            constant = self.training.design.constant()
            return firth(constant, self.family, Control(), totals=totals).least_deviance
        if totals.binary and intercept and not totals.has_offset:
            y, mu = np.array([0.0, 1.0]), np.full(2, totals.mean)
            return float(self.family.dev_resids(y, mu, totals.weight * abs(1 - y - mu)).sum())
        return rowwise.null_deviance(self.training.design, self.solution, intercept)

    @property
    def dispersion(self) -> float:
        """The family's own, or else Pearson's estimate."""
        if self.family.dispersion is not None:
            return float(self.family.dispersion)
        return self.solution.pearson / self.df_residual if self.df_residual > 0 else nan

    @property
    def theta(self) -> float | None:
        """The negative binomial's theta; infinite if the counts are not overdispersed."""
        return getattr(self.family, "theta", None)

    @property
    def theta_se(self) -> float:
        """Its standard error, if it was estimated."""
        return self.solution.theta_se

    @cached_property
    def loglik(self) -> float:
        """R's `logLik`; NaN for a quasi-likelihood."""
        totals = self.solution.totals
        if totals.binary and not totals.weighted and type(self.family) is binomial:
            return -self.deviance / 2  # the saturated model gives each row a probability of 1
        return rowwise.loglik(self.training.design, self.solution)

    @cached_property
    def saturated_loglik(self) -> float:
        """For a binomial fit, that of the saturated model with a row for each trial."""
        if self.solution.totals.binary or not self.family.takes_labels:
            return 0.0
        return self.training.design.rows.reduce(rowwise.negative_entropy)

    @property
    def df_loglik(self) -> int:
        """How many parameters the AIC counts."""
        return self.rank + self.family.extra_parameters

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return -2 * self.loglik + 2 * self.df_loglik

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian information criterion."""
        return -2 * self.loglik + log(self.nobs) * self.df_loglik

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

    @property
    def linear_predictors(self) -> pd.Series:
        """The linear predictor of each row, with its offset."""
        return self.predict(type="link")

    @property
    def fitted(self) -> pd.Series:
        """The fitted mean of each row."""
        return self.predict()

    def residuals(self, type: str = "deviance") -> pd.Series:
        """Residuals of `type` "deviance", "pearson", "working" or "response".

        >>> fit = glm("Purchased ~ Age", ads, binomial())
        >>> bool(np.isclose((fit.residuals() ** 2).sum(), fit.deviance))
        True
        """
        check_choice("type", type, rowwise.RESIDUALS)
        training, family = self.training, self.family
        eta = self.solution.eta(training.design)
        values = training.design.rows.column(lambda b: rowwise.residuals(family, type, b, eta(b)))
        return training.by_row(values)

    predict = predict
    stream = stream
    summary = summarise

    def cache_row_statistics(self) -> dict[str, Any]:
        """Compute and keep all that the summary and `save` need of the rows.

        >>> "null_deviance" in glm("Purchased ~ Age", ads, binomial()).cache_row_statistics()
        True
        """
        names = ("null_deviance", "loglik", "column_means", "saturated_loglik", "likelihood_roots")
        return {name: getattr(self, name) for name in names}

    def __getattr__(self, name: str) -> Any:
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

    def __repr__(self) -> str:
        estimates = {"Estimate": printing.format_numbers(self.coef, 4)}
        table = printing.text_table(list(self.model.names), estimates)
        return "\n".join([str(self.call), "", table, "", *deviance_lines(self), *fit_notes(self)])


explain_methods(Results)
