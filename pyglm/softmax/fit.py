"""A fitted multinomial model."""

from dataclasses import replace
from functools import cached_property
from textwrap import fill
from typing import Any

import pandas as pd

from pyglm.arrays import Array, namespace
from pyglm.call import Call
from pyglm.comparison.methods import Comparing
from pyglm.data.variables import label
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.families.multinomial import softmax
from pyglm.reading.tidy import glance
from pyglm.results import printing
from pyglm.results.results import AnyModel
from pyglm.results.rowwise import unit_weights
from pyglm.results.summary import Summary, deviance_lines, fit_notes
from pyglm.saving.methods import Saving
from pyglm.softmax.figures import Figures
from pyglm.softmax.flat import Flat, FlatModel
from pyglm.softmax.margins import margins
from pyglm.softmax.nested import Refits
from pyglm.softmax.pairs import shares
from pyglm.softmax.predict import Predictor, predict
from pyglm.softmax.refusals import check_offered, undefined
from pyglm.softmax.simulate import simulate


class MultinomialFit(Figures, Saving):
    """What `glm` returns for the multinomial family.

    Tables by coefficient have a column for each class after the first, or if the fit is penalised
    for every class. Where they are one list, as in `vcov`, their names are `class:coefficient`.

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
        return self.classes[self.call.penalty is None :]

    @cached_property
    def _flat_model(self) -> FlatModel:
        return FlatModel(self.model, tuple(self.fitted_classes))

    def _flat(self, covariance: bool = True) -> Flat:
        """The fit as one vector; with its `covariance`, if it can have one."""
        if covariance:
            self._without_covariance()
        return Flat(self, self._flat_model)

    def _tested(self, purpose: str) -> Flat:
        """Likewise, for a purpose that fails without a covariance."""
        self.covariance_root(purpose)
        return self._flat()

    def _by_class(self, values: pd.Series) -> pd.DataFrame:
        table = values.to_numpy().reshape(len(self.fitted_classes), -1).T
        return pd.DataFrame(table, self.model.names, self.fitted_classes)

    @property
    def coef(self) -> pd.DataFrame:
        """The estimates: NaN where aliased, and infinite under separation."""
        return self._by_class(self._flat(False).coef)

    @property
    def se(self) -> pd.DataFrame:
        """Their standard errors; NaN for a penalised fit."""
        return self._by_class((self._flat() if self.call.penalty else self._tested("se")).se)

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones."""
        return list(self.model.names[self.solution.aliased[: len(self.model.names)]])

    @property
    def separation(self) -> list[str]:
        """The coefficients that run off to infinity, as `class:coefficient`."""
        return self._flat(False).separation

    def unscaled_vcov(self) -> pd.DataFrame:
        """The inverse of the information."""
        return self._tested("vcov()").unscaled_vcov()

    def vcov(
        self, type: str | None = None, cluster: Any = None, *, fix: bool = False
    ) -> pd.DataFrame:
        """The covariance of the estimates, or a sandwich estimate of it: see `Fit.vcov`.

        >>> glm("pmin(Visits, 2) ~ Age", ads, multinomial()).vcov("HC3").shape
        (4, 4)
        """
        return self._tested("vcov()").vcov(type, cluster, fix=fix)

    def covariance(self, vcov: Any = None) -> Array:
        """The matrix that a `vcov=` argument asks for."""
        return self._flat().covariance(vcov)

    def confint(
        self, level: Any = 0.95, method: str | None = None, parm: Any = None
    ) -> pd.DataFrame:
        """Wald intervals, as `nnet` gives. `parm` chooses coefficients by name, term or position.

        >>> list(glm("pmin(Visits, 2) ~ Age", ads, multinomial()).confint(parm="Age").index)
        ['1:Age', '2:Age']
        """
        return self._tested("confint()").confint(level, method, parm)

    def wald_test(self, hypothesis: Any, rhs: Any = None, **options: Any) -> Any:
        """Test linear hypotheses, within or across classes: see `Fit.wald_test`.

        >>> glm("pmin(Visits, 2) ~ Age", ads, multinomial()).wald_test("`1:Age` = `2:Age`").df
        1
        """
        return self._tested("wald_test()").wald_test(hypothesis, rhs, **options)

    def tidy(
        self,
        exponentiate: bool = False,
        *,
        vcov: Any = None,
        level: float = 0.95,
        method: str | None = None,
    ) -> pd.DataFrame:
        """A row for each coefficient, with its Wald test and interval: see `Fit.tidy`.

        >>> glm("pmin(Visits, 2) ~ Age", ads, multinomial()).tidy().shape
        (4, 6)
        """
        return self._flat().tidy(exponentiate, vcov=vcov, level=level, method=method)

    def odds_ratios(
        self, *, vcov: Any = None, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """The ratios of each class's odds against the first, or "relative risk ratios".

        >>> list(glm("pmin(Visits, 2) ~ Age", ads, multinomial()).odds_ratios().index)
        ['1:Age', '2:Age']
        """
        return self._flat().odds_ratios(vcov=vcov, level=level, method=method)

    def vif(self) -> pd.DataFrame:
        """Each term's variance inflation, over its coefficients in all the classes: see `Fit.vif`.

        >>> glm("pmin(Visits, 2) ~ Age + Gender", ads, multinomial()).vif()["df"].tolist()
        [2, 2]
        """
        return self._tested("vif()").vif()

    def plot_coefficients(self, terms: Any = None, **options: Any) -> Any:
        """The coefficients of every class, with Wald intervals: see `Fit.plot_coefficients`.

        >>> figure = glm("pmin(Visits, 2) ~ Age", ads, multinomial()).plot_coefficients()
        >>> [tick.get_text() for tick in figure.axes[0].get_yticklabels()]
        ['1:Age', '2:Age']
        """
        return self._flat().plot_coefficients(terms, **options)

    relativities = undefined("relativities", "use odds_ratios()")
    rate_ratios = undefined("rate_ratios", "use odds_ratios()")
    plot = undefined("plot", "use plot_coefficients()")
    plot_terms = undefined("plot_terms", "use margins(), or predict() along a grid")
    profile_power = undefined("profile_power", "fit an amount with tweedie()")
    influence, dfbetas = undefined("influence"), undefined("dfbetas")
    lift, plot_lift = undefined("lift"), undefined("plot_lift")
    actual_expected = undefined("actual_expected")
    plot_actual_expected = undefined("plot_actual_expected")
    plot_calibration = undefined("plot_calibration")
    overdispersion_test = undefined("overdispersion_test")

    simulate = simulate
    predict = predict
    margins = margins
    glance = glance
    steps: Any = None  # the path by which `step` came to this fit
    anova: Any = Comparing.anova
    drop1: Any = Comparing.drop1
    add1: Any = Comparing.add1
    update: Any = Comparing.update

    def submodels(self, model: AnyModel | None = None, design: Design | None = None) -> Refits:
        return Refits(self, design)

    def residuals(self, type: str = "response", *, seed: Any = None) -> Any:
        """Residuals by class of `type` "response" or "pearson"; or one "deviance" for each row.

        None is random, so `seed` changes nothing.

        >>> fit = glm("pmin(Visits, 2) ~ Age", ads, multinomial())
        >>> bool(np.isclose((fit.residuals("deviance") ** 2).sum(), fit.deviance))
        True
        """
        check_offered("type", type, ("response", "pearson", "deviance"), ("working", "quantile"))
        training, classes = self.training, len(self.classes)
        predictor = Predictor(training.design, self.solution, classes)
        values = training.design.rows.column(lambda block: _residuals(predictor, type, block))
        return training.by_row(values, self.classes)

    def summary(self, vcov: Any = None, *, dispersion: float | None = None) -> Summary:  # type: ignore[override]
        """The table of coefficients, the deviances and the AIC: see `Fit.summary`.

        >>> glm("pmin(Visits, 2) ~ Age", ads, multinomial()).summary().coefficients.shape
        (4, 4)
        """
        reason = self._without_covariance()
        summary = self._flat().summary(dispersion, vcov)
        notes = [self._reference()] + [f"There are no standard errors: {reason}."] * bool(reason)
        return replace(summary, notes=(*notes, *summary.notes))

    @staticmethod
    def _coefficient_sets(call: Call, model: AnyModel) -> int:
        return len(model.classes) - (call.penalty is None)

    def _reference(self) -> str:
        return f"The coefficients are log odds against the class {label(self.classes[0])}."

    def __repr__(self) -> str:
        columns = {label(k): printing.format_numbers(b, 4) for k, b in self.coef.items()}
        table, flat = printing.text_table(list(self.model.names), columns), self._flat(False)
        notes = [fill(note, 100) for note in (self._reference(), *fit_notes(flat))]
        return "\n".join([str(self.call), "", table, "", *deviance_lines(flat), *notes])


def _residuals(predictor: Predictor, kind: str, block: Block) -> Array:
    eta = predictor.limiting(block)
    xp, (p, log_total) = namespace(eta), softmax(eta)
    y, wt = shares(block, len(p)), unit_weights(block)
    if kind == "deviance":
        loss = xp.where((y > 0) & (wt > 0), y * (log_total - eta), 0.0).sum(0)
        return xp.sqrt(2 * wt * loss)
    return (y - p if kind == "response" else xp.where(p > 0, (y - p) * xp.sqrt(wt / p), 0.0)).T
