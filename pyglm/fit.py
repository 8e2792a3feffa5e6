"""A fitted model, with everything that can be asked of it."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import compress
from math import log
from typing import Any, TypeVar

import pandas as pd

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.comparison import by_term, intervals, single_terms, smooths, updating
from pyglm.comparison.nested import Nested
from pyglm.comparison.nominal import nominal_test
from pyglm.comparison.refits import submodels
from pyglm.comparison.significance import prepared
from pyglm.comparison.table import DevianceTable
from pyglm.effects.actual_expected import actual_expected
from pyglm.effects.averages import average_predictions
from pyglm.effects.hosmer_lemeshow import hosmer_lemeshow
from pyglm.effects.k_check import k_check
from pyglm.effects.lift import double_lift, lift, lorenz
from pyglm.effects.marginal_means import emmeans, pairwise
from pyglm.effects.margins import margins
from pyglm.effects.metrics import metrics
from pyglm.effects.relativities import relativities
from pyglm.effects.tidy import glance, odds_ratios, rate_ratios, tidy
from pyglm.errors import GLMError, check_choice
from pyglm.estimation.solution import Solution
from pyglm.export.methods import to_onnx, to_sql
from pyglm.inference import covariance
from pyglm.inference.bootstrap import bootstrap
from pyglm.inference.collinearity import vif
from pyglm.inference.covariance import using
from pyglm.inference.expressions import delta
from pyglm.inference.influence import covratio, dfbetas, influence
from pyglm.inference.overdispersion import overdispersion_test
from pyglm.inference.own_covariance import own_covariance, solve_gee
from pyglm.inference.randomised import quantile_residuals, simulate
from pyglm.inference.tweedie_power import profile_power
from pyglm.inference.wald import wald_test
from pyglm.model_frame.coefficients import AnyModel, CoefficientLayout
from pyglm.model_frame.grouped import with_effects
from pyglm.model_frame.training import Training
from pyglm.plots.checks import plot_binned_residuals, plot_roc, plot_rootogram
from pyglm.plots.coefficients import plot_coefficients
from pyglm.plots.diagnostics import plot
from pyglm.plots.performance import (
    plot_actual_expected,
    plot_calibration,
    plot_double_lift,
    plot_lift,
    plot_lorenz,
)
from pyglm.plots.random_effects import plot_ranef
from pyglm.plots.terms import plot_terms
from pyglm.r_names import explain_methods
from pyglm.rating.report import report
from pyglm.rating.scorecard import scorecard
from pyglm.refusals import RESTRICTED, check_offered
from pyglm.results import accessors, mixed
from pyglm.results.absorbed import absorbed
from pyglm.results.new_data import stream
from pyglm.results.penalised_summary import PenalisedSummary
from pyglm.results.predict import predict
from pyglm.results.residuals import residuals
from pyglm.results.results import Results, without_groups
from pyglm.results.separated_levels import without_separated_levels
from pyglm.results.smooth_tests import smooth_table
from pyglm.results.summary import Summary, brief, summarise
from pyglm.results.warnings import warn_of_fractions, warn_of_solution
from pyglm.saving.file import save
from pyglm.solving import solve

C = TypeVar("C", bound=type)

_ANOVA_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


def _checked(cls: C) -> C:
    """The class, with its methods refused where `refusals.RULES` say so."""

    def guarded(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(fit: Results, *arguments: Any, **keywords: Any) -> Any:
            check_offered(fit.call, name)
            return method(fit, *arguments, **keywords)

        return call

    explain_methods(cls)
    for name in RESTRICTED & vars(cls).keys():
        setattr(cls, name, guarded(name, vars(cls)[name]))
    return cls


@_checked
class Fit(Results):
    """What `glm` returns.

    >>> fit = glm("Purchased ~ Age", ads, binomial())
    >>> list(fit.coef.index)
    ['(Intercept)', 'Age']
    """

    steps: DevianceTable | None = None  # the path by which `step` came to this fit

    model_matrix = accessors.model_matrix
    weights = accessors.weights
    y = property(accessors.response)
    stream = stream
    simulate = simulate
    absorbed = absorbed
    save = save
    to_sql = to_sql
    to_onnx = to_onnx

    tidy = tidy
    glance = glance
    odds_ratios = odds_ratios
    rate_ratios = rate_ratios
    relativities = relativities
    margins = margins
    lift = lift
    actual_expected = actual_expected
    double_lift = double_lift
    lorenz = lorenz
    scorecard = scorecard
    report = report

    wald_test = wald_test
    nominal_test = nominal_test
    overdispersion_test = overdispersion_test
    profile_power = profile_power
    vif = vif
    influence = influence
    dfbetas = dfbetas
    covratio = covratio

    emmeans = emmeans
    pairwise = pairwise
    average_predictions = average_predictions
    metrics = metrics
    hosmer_lemeshow = hosmer_lemeshow
    plot_roc = plot_roc
    plot_binned_residuals = plot_binned_residuals
    plot_rootogram = plot_rootogram
    delta = delta
    bootstrap = bootstrap

    smooth_table = smooth_table
    k_check = k_check

    ranef = mixed.ranef
    var_corr = mixed.var_corr
    icc = mixed.icc
    singular = property(mixed.singular)
    plot_ranef = plot_ranef

    plot = plot
    plot_terms = plot_terms
    plot_coefficients = plot_coefficients
    plot_calibration = plot_calibration
    plot_lift = plot_lift
    plot_double_lift = plot_double_lift
    plot_lorenz = plot_lorenz
    plot_actual_expected = plot_actual_expected

    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        se_fit: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        vcov: Any = None,
        offset: Any = None,
        unseen: str = "error",
        at: Any = None,
        weights: Any = None,
        random: bool = True,
    ) -> pd.Series | pd.DataFrame:
        """Predictions, one for each row of `newdata`: NaN where a value is missing.

        Args:
            newdata: Rows like those of the fit; by default the fit's own.
            type: `"response"` for the mean, or each class's probability; `"link"` for the linear
                predictors; `"terms"` for each term's centred share; `"class"` for the likeliest
                label; `"distribution"` for the probability of each count; or one of several
                parts by its name, such as `"zero"`.
            se_fit: Whether to return a DataFrame of `fit`, `se`, `lower` and `upper`.
            interval: `"confidence"` asks for the same, made on the link scale. `"prediction"`
                gives the interval of a new observation instead.
            level: The interval's level.
            vcov: Another covariance than the fit's: a type such as `"HC3"`, or a matrix.
            offset: The new rows' offset. One given by name or in the formula is re-evaluated.
            unseen: For a level that the fit did not see: `"error"`, `"nan"`, `"base"` for the
                reference level, or `"average"` for the levels' weighted average on the link scale.
            at: The counts of `type="distribution"`; by default 0 to the largest response.
            weights: For a prediction interval, the new rows' prior weights or binomial trials.
            random: Whether to add the random effects. A new level's are 0 in any case.

        >>> fit = glm("Purchased ~ Age", ads, binomial())
        >>> list(fit.predict({"Age": [30, 50]}, interval="confidence").columns)
        ['fit', 'se', 'lower', 'upper']
        """
        options = {"level": level, "offset": offset, "unseen": unseen, "at": at, "weights": weights}
        fit = using(self, vcov)
        if self.call.mixed and not random:
            fit = without_groups(fit, rows=newdata is None)
        return predict(fit, newdata, type, se_fit=se_fit, interval=interval, **options)

    @property
    def linear_predictors(self) -> pd.Series | pd.DataFrame:
        """The linear predictor of each row, with its offset; a column for each, if several."""
        return self.predict(type="link")

    @property
    def fitted(self) -> pd.Series | pd.DataFrame:
        """The fitted mean of each row, or its probability of each class."""
        return self.predict()

    def residuals(self, type: str = "deviance", *, seed: Any = None) -> pd.Series | pd.DataFrame:
        """Of `type` "deviance", "pearson", "working", "response", "quantile" or "partial".

        Quantile residuals are standard normal if the model is right. For a discrete response they
        are randomised, from `seed`. Partial residuals are the working ones plus each term.

        >>> fit = glm("Purchased ~ Age", ads, binomial())
        >>> bool(np.isclose((fit.residuals() ** 2).sum(), fit.deviance))
        True
        """
        if type == "quantile" and not self.family.symmetric:
            check_offered(self.call, "quantile residuals")
            return quantile_residuals(self, seed)
        if type == "partial" and not self.layout.several:
            return predict(self, type="terms") + residuals(self, "working").to_numpy()[:, None]
        return residuals(self, type)

    def summary(
        self, dispersion: float | None = None, vcov: Any = None
    ) -> Summary | PenalisedSummary:
        """The table of coefficients, the deviances and the AIC.

        Args:
            dispersion: A known dispersion to use in place of the fit's; the tests are then z tests.
            vcov: A robust covariance for the standard errors: a type such as `"HC3"`, or a matrix.

        >>> print(glm("Purchased ~ Age", ads, binomial()).summary())
        <BLANKLINE>
        Call:
        glm(formula = Purchased ~ Age, family = binomial(link='logit'))
        ...
        """
        if dispersion is not None or vcov is not None:
            check_offered(self.call, "vcov")
        if self.penalty is not None:
            return PenalisedSummary(self)
        return summarise(
            using(self, "model" if vcov is None and dispersion and self.robust else vcov),
            dispersion,
        )

    def vcov(
        self,
        type: str | None = None,
        cluster: Any = None,
        *,
        fix: bool = False,
        lags: int | None = None,
        order_by: Any = None,
    ) -> pd.DataFrame:
        """The covariance of the estimates: the one that the fit reports, or another.

        Args:
            type: `"model"`; `"HC0"` to `"HC3"`, as `sandwich::vcovHC`, or with clusters as
                `sandwich::vcovCL`, whose default is `"HC0"`; or `"HAC"`, as
                `sandwich::NeweyWest(prewhite = FALSE)`.
            cluster: A column's name or its values; or a list of these, for multi-way clusters.
            fix: Whether to set negative eigenvalues, which multi-way clusters can give, to zero.
            lags: For `"HAC"`, the longest lag; by default Newey and West's automatic choice.
            order_by: For `"HAC"`, the column of times; by default the rows are in order.

        >>> fit = glm("Visits ~ Age", ads, poisson())
        >>> bool(fit.vcov("HC3").loc["Age", "Age"] > fit.vcov().loc["Age", "Age"])
        True
        """
        if type in (None, "model") and cluster is None and lags is None and order_by is None:
            matrix = covariance.requested(self, type)
        else:
            matrix = covariance.blanked(
                self, covariance.sandwich(self, type, cluster, lags, order_by).matrix
            )
        if fix:
            matrix = covariance.without_negative_eigenvalues(matrix, self.undefined)
        names, shown = self.layout.names, self.layout.reported
        return pd.DataFrame(matrix[shown, shown], names[shown], names[shown], copy=False)

    def covariance(self, vcov: Any = None) -> Array:
        """The matrix that a `vcov=` argument asks for: a type, or a matrix aligned by name.

        >>> glm("Visits ~ Age", ads, poisson()).covariance("HC1").shape
        (2, 2)
        """
        return covariance.requested(self, vcov)

    def confint(
        self,
        level_or_parm: Any = None,
        method: str | None = None,
        parm: Any = None,
        *,
        level: float = 0.95,
        vcov: Any = None,
    ) -> pd.DataFrame:
        """Confidence intervals for the coefficients.

        Args:
            level_or_parm: A number is the `level`. Names are `parm`, which comes first in R.
            method: `"profile"` likelihood, with normal cutoffs as in R; or `"wald"`, which agrees
                with the summary's z or t tests. The default is the profile wherever there is
                one, but Wald's under a robust covariance, and for several linear predictors other
                than an ordinal fit's.
            parm: The coefficients wanted, by name, term or position; by default all.
            level: The confidence level.
            vcov: Another covariance than the fit's, for Wald intervals.

        >>> list(glm("Purchased ~ Age", ads, binomial()).confint("Age", level=0.9).columns)
        ['lower', 'upper']
        """
        if parm is None and isinstance(level_or_parm, str | list | tuple | pd.Index):
            parm = level_or_parm
        elif level_or_parm is not None:
            level = level_or_parm
        if vcov is not None and method == "profile":
            raise GLMError("Profile intervals use no covariance. With vcov=, use method='wald'.")
        return intervals.confint(
            using(self, vcov), level, "wald" if vcov is not None else method, parm
        )

    def anova(
        self,
        type: int | str = 1,
        test: str | None = None,
        *,
        vcov: Any = None,
        dispersion: float | None = None,
    ) -> DevianceTable:
        """The analysis of deviance, by term.

        Args:
            type: 1 tests each term after those to its left, 2 after all that do not contain it,
                and 3 after all the others, as `car::Anova` does. With smooths, 1 is taken as 3.
            test: `"LRT"`, `"F"`, `"Rao"` or `"Wald"`; by default F where the dispersion is
                estimated, Wald's under a robust covariance, and else the likelihood ratio.
            vcov: Another covariance than the fit's, for Wald tests.
            dispersion: A known dispersion to use in place of the fit's.

        >>> glm("Purchased ~ Age * Gender", ads, binomial()).anova(type=2)["df"].to_dict()
        {'Age': 1.0, 'Gender': 1.0, 'Age:Gender': 1.0}
        """
        if isinstance(type, Results):
            raise GLMError("To compare fits, write anova(small, large).")
        check_choice("type", type, _ANOVA_TYPES)
        (fit, test), kind = prepared(self, test, vcov, dispersion), _ANOVA_TYPES[type]
        if fit.call.smooth:
            return smooths.wald_tests(fit, kind)
        return by_term.sequential(fit, test) if kind == 1 else by_term.marginal(fit, kind, test)

    def drop1(
        self,
        scope: str | Sequence[str] | None = None,
        test: str | None = None,
        k: float = 2,
        *,
        vcov: Any = None,
    ) -> DevianceTable:
        """The model without each term in turn.

        Args:
            scope: The terms, as a formula or a list; by default all that no other term contains.
            test: As for `anova`.
            k: The AIC's penalty for each parameter.
            vcov: As for `anova`.

        >>> list(glm("Purchased ~ Visits + Age * Gender", ads, binomial()).drop1().index)
        ['<none>', 'Visits', 'Age:Gender']
        """
        fit, test = prepared(self, test, vcov)
        return single_terms.drop1(fit, scope, test, k)

    def add1(
        self, scope: str | Sequence[str], test: str | None = None, k: float = 2
    ) -> DevianceTable:
        """The model with each further term in turn.

        Args:
            scope: A list of terms; or a formula, from which an interaction is tried only if the
                model has its margins.
            test: As for `anova`.
            k: The AIC's penalty for each parameter.

        >>> list(glm("Purchased ~ Age", ads, binomial()).add1("~ . * Gender + Visits").index)
        ['<none>', 'Gender', 'Visits']
        """
        fit, test = prepared(self, test)
        return single_terms.add1(fit, scope, test, k)

    def update(self, formula: str | None = None, **arguments: Any) -> "Fit":
        """Fit again, with a formula in which `.` is what was there, or other arguments of `glm`.

        >>> glm("Purchased ~ Age", ads, binomial()).update(". ~ . + Gender").formula
        'Purchased ~ Age + Gender'
        """
        request, new_response = updating.update(self, formula, arguments)
        fit = estimate(*request)
        if new_response:
            warn_of_fractions(fit)
        return fit

    def submodels(self) -> Nested:
        """The models within this one, by their columns.

        >>> fit = glm("Purchased ~ Age", ads, binomial())
        >>> (intercept_only,) = fit.submodels().measures([np.array([0])])
        >>> bool(np.isclose(intercept_only.deviance, fit.null_deviance))
        True
        """
        return submodels(self)

    def __repr__(self) -> str:
        return brief(self) if self.penalty is None else repr(self.summary()).strip("\n")


class PenalisedFit(Fit):
    """What `glm` returns with a `penalty`. The AIC, `df_residual` and `se` are NaN.

    >>> fit = glm("Purchased ~ Age + Gender", ads, binomial(), penalty=lasso(0.05))
    >>> fit.nonzero
    ['Age']
    """


@_checked
class MultinomialFit(Fit):
    """What `glm` returns for the multinomial family, with the conventions of `nnet::multinom`.

    `coef` and `se` have a column for each class after the first, or if the fit is penalised for
    every class. Elsewhere, as in `vcov`, coefficients are named `class:coefficient`.

    >>> fit = glm("pmin(Visits, 2) ~ Age", ads, multinomial())
    >>> fit.coef.shape, list(fit.vcov().columns)
    ((2, 2), ['1:(Intercept)', '1:Age', '2:(Intercept)', '2:Age'])
    """

    @property
    def classes(self) -> list[Any]:
        """The response's labels, the reference first."""
        return list(self.model.classes)

    @property
    def fitted_classes(self) -> list[Any]:
        """Those that have coefficients."""
        return [own.name for own in self.layout.predictors if not own.fixed]

    def _tabled(self, values: Array) -> pd.DataFrame:
        table = values.reshape(len(self.fitted_classes), -1).T
        return pd.DataFrame(table, self.model.names, self.fitted_classes)

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones."""
        return list(compress(self.model.names, self.layout.any_by_column(self.solution.aliased)))

    @property
    def df_residual(self) -> float:
        """Observations times the classes after the first, less the rank."""
        return super().df_residual + self.nobs * (len(self.classes) - 2)

    @property
    def df_null(self) -> float:
        """Likewise, with only the intercepts."""
        return (self.nobs - self.model.intercept) * (len(self.classes) - 1)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, in which each trial is an observation."""
        return -2 * self.loglik + log(self.trials) * self.df_loglik

    def residuals(self, type: str = "response", *, seed: Any = None) -> pd.Series | pd.DataFrame:
        """Residuals by class of `type` "response" or "pearson"; or one "deviance" for each row.

        >>> glm("pmin(Visits, 2) ~ Age", ads, multinomial()).residuals().shape
        (400, 3)
        """
        return super().residuals(type)

    def summary(  # type: ignore[override]
        self, vcov: Any = None, *, dispersion: float | None = None
    ) -> Summary | PenalisedSummary:
        """As `Fit.summary`, with `vcov` first.

        >>> glm("pmin(Visits, 2) ~ Age", ads, multinomial()).summary("HC0").coefficients.shape
        (4, 4)
        """
        return super().summary(dispersion, vcov)


def new_fit(
    call: Call, layout: CoefficientLayout, solution: Solution, training: Training | None
) -> Fit:
    """A fit of the class that suits the call."""
    kind = Fit if call.penalty is None else PenalisedFit
    return (MultinomialFit if call.family.symmetric else kind)(call, layout, solution, training)


def estimate(call: Call, model: AnyModel, training: Training) -> Fit:
    """Fit a model to its rows, and warn of whatever is amiss with the optimum."""
    layout = CoefficientLayout.of(call, model)
    layout, solution, training = with_effects(layout, solve(call, layout, training), training)
    if solution.directions:
        layout = without_separated_levels(layout, solution, training.design)
    fit = new_fit(call, layout, solution, training)
    if call.freq_weights is not None and fit.df_residual < 0:
        raise GLMError(
            f"freq_weights= add up to {fit.nobs:g} observations, too few for {fit.rank} "
            "coefficients. They count repeats of a row: pass shares or precisions as weights=."
        )
    if call.correlation is not None:
        solve_gee(fit)
    else:
        fit.robust = own_covariance(fit)
    warn_of_solution(fit)
    if training.transient:
        fit.cache_row_statistics()
    return fit
