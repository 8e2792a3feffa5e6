"""The arguments of a fit, kept so that it can be described and repeated."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pyglm.control import Control
from pyglm.errors import GLMError, check_choice
from pyglm.families import Family, VectorFamily
from pyglm.penalty import Penalty, check_penalty
from pyglm.survey import Survey


@dataclass(frozen=True, kw_only=True)
class Call:
    formula: str | None  # None for `glm_fit`
    family: Family  # as asked for: theta may still be unknown
    control: Control
    weights: Any = None
    freq_weights: Any = None
    offset: Any = None
    subset: Any = None
    na_action: str = "omit"
    contrasts: Mapping[str, Any] | None = None
    start: Any = None
    method: str = "iwls"
    penalty: Penalty | None = None
    vcov: str | None = None
    cluster: Any = None
    design: Survey | None = None
    correlation: str | None = None
    time: Any = None
    formulas: Mapping[str, str] = field(default_factory=dict)  # of further linear predictors

    def __post_init__(self) -> None:
        check_choice("na_action", self.na_action, ("omit", "exclude", "fail"))
        check_choice("method", self.method, ("iwls", "firth", "gd", "sgd", "lbfgs"))
        if self.penalty is not None:
            check_penalty(self.penalty)
        if not isinstance(self.vcov, str | None):
            raise GLMError("A fit's vcov= is a type, such as 'HC3'. Pass a matrix to its methods.")
        check_choice("vcov", self.vcov, (None, "model", "HC0", "HC1", "HC2", "HC3", "HAC"))
        if not isinstance(self.design, Survey | None):
            raise GLMError("design= must be made by survey(), as in design=survey('weight').")
        if not isinstance(self.control, Control):
            raise GLMError(
                f"control={self.control!r} must be a Control, such as Control(max_iter=50)."
            )

    @property
    def has_likelihood(self) -> bool:
        """Whether the estimates maximise a likelihood, as a survey's and a GEE's do not."""
        return self.design is None and self.correlation is None

    def __str__(self) -> str:
        parts = [
            f"formula = {self.formula}" if self.formula else "X, y",
            f"family = {self.family!r}",
        ]
        for name in ("weights", "freq_weights", "offset", "subset", "cluster", "time"):
            if (value := getattr(self, name)) is not None:
                parts.append(f"{name} = {value if isinstance(value, str) else '<values>'}")
        parts += [f"{name} = {formula}" for name, formula in self.formulas.items()]
        parts += [f"method = {self.method!r}"] * (self.method != "iwls")
        for name in ("penalty", "vcov", "design", "correlation"):
            if (value := getattr(self, name)) is not None:
                parts.append(f"{name} = {value!r}")
        return f"{'glm' if self.formula else 'glm_fit'}({', '.join(parts)})"


def further_formulas(family: Family) -> list[str]:
    """The arguments, such as `zero`, by which a family's other linear predictors get terms."""
    predictors = family.predictors() if isinstance(family, VectorFamily) else ()
    return [own.name for own in predictors if own.formula]
