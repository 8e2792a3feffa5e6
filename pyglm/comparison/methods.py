"""The methods that a fit gets from this package."""

from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from pyglm.comparison import by_term, intervals, single_terms, updating
from pyglm.comparison.nested import Nested
from pyglm.comparison.refits import Refits
from pyglm.comparison.significance import chosen_test
from pyglm.comparison.table import DevianceTable
from pyglm.design.design import Design
from pyglm.errors import check_choice
from pyglm.results.results import AnyModel, Results

_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


class Comparing(Results):
    """Comparing models: deviance tables, updating, selection and profiles."""

    steps: DevianceTable | None = None  # the path by which `step` came to this fit

    def anova(self, type: int | str = 1, test: str | None = None) -> DevianceTable:
        """The analysis of deviance, by term.

        Args:
            type: 1 tests each term after those to its left, 2 after all that do not contain it,
                and 3 after all the others, as `car::Anova` does.
            test: `"LRT"`, `"F"`, `"Rao"` or `"Wald"`; by default F where the dispersion is
                estimated, and else the likelihood ratio.

        >>> glm("Purchased ~ Age * Gender", ads, binomial()).anova(type=2)["df"].to_dict()
        {'Age': 1.0, 'Gender': 1.0, 'Age:Gender': 1.0}
        """
        check_choice("type", type, _TYPES)
        kind, test = _TYPES[type], chosen_test(self, test)
        return by_term.sequential(self, test) if kind == 1 else by_term.marginal(self, kind, test)

    def drop1(
        self, scope: str | Sequence[str] | None = None, test: str | None = None, k: float = 2
    ) -> DevianceTable:
        """The model without each term in turn.

        Args:
            scope: The terms, as a formula or a list; by default all that no other term contains.
            test: As for `anova`.
            k: The AIC's penalty for each parameter.

        >>> list(glm("Purchased ~ Visits + Age * Gender", ads, binomial()).drop1().index)
        ['<none>', 'Visits', 'Age:Gender']
        """
        return single_terms.drop1(self, scope, chosen_test(self, test), k)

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
        return single_terms.add1(self, scope, chosen_test(self, test), k)

    def update(self, formula: str | None = None, **arguments: Any) -> Self:
        """Fit again, with a formula in which `.` is what was there, or other arguments of `glm`.

        >>> glm("Purchased ~ Age", ads, binomial()).update(". ~ . + Gender").formula
        'Purchased ~ Age + Gender'
        """
        return updating.update(self, formula, arguments)

    def confint(
        self, level: Any = 0.95, method: str | None = None, parm: Any = None
    ) -> pd.DataFrame:
        """Confidence intervals for the coefficients.

        Args:
            level: The confidence level. As in R, names of coefficients may stand here instead.
            method: `"profile"` likelihood, with normal cutoffs as in R and the default wherever
                there is one; or `"wald"`, which agrees with the summary's z or t tests.
            parm: The coefficients wanted, by name, term or position; by default all.

        >>> list(glm("Purchased ~ Age", ads, binomial()).confint("Age").columns)
        ['lower', 'upper']
        """
        if parm is None and isinstance(level, str | list | tuple | pd.Index):
            level, parm = 0.95, level
        return intervals.confint(self, level, method, parm)

    def submodels(self, model: AnyModel | None = None, design: Design | None = None) -> Nested:
        """The models within this one, or within a larger one on the same rows, by their columns.

        >>> fit = glm("Purchased ~ Age", ads, binomial())
        >>> (intercept_only,) = fit.submodels().measures([np.array([0])])
        >>> bool(np.isclose(intercept_only.deviance, fit.null_deviance))
        True
        """
        return Refits(self, model, design)
