"""The arguments of a fit, kept so that it can be described and repeated."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pyglm.control import Control
from pyglm.errors import GLMError, check_choice
from pyglm.families import Family, VectorFamily
from pyglm.penalty import Penalty, check_penalty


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
    formulas: Mapping[str, str] = field(default_factory=dict)  # of further linear predictors

    def __post_init__(self) -> None:
        check_choice("na_action", self.na_action, ("omit", "exclude", "fail"))
        check_choice("method", self.method, ("iwls", "firth", "gd", "sgd", "lbfgs"))
        if self.penalty is not None:
            check_penalty(self.penalty)
        if not isinstance(self.control, Control):
            raise GLMError(
                f"control={self.control!r} must be a Control, such as Control(max_iter=50)."
            )

    def __str__(self) -> str:
        parts = [
            f"formula = {self.formula}" if self.formula else "X, y",
            f"family = {self.family!r}",
        ]
        for name in ("weights", "freq_weights", "offset", "subset"):
            if (value := getattr(self, name)) is not None:
                parts.append(f"{name} = {value if isinstance(value, str) else '<values>'}")
        parts += [f"{name} = {formula}" for name, formula in self.formulas.items()]
        parts += [f"method = {self.method!r}"] * (self.method != "iwls")
        parts += [f"penalty = {self.penalty!r}"] * (self.penalty is not None)
        return f"{'glm' if self.formula else 'glm_fit'}({', '.join(parts)})"


def further_formulas(family: Family) -> list[str]:
    """The arguments, such as `zero`, by which a family's other linear predictors get terms."""
    predictors = family.predictors() if isinstance(family, VectorFamily) else ()
    return [own.name for own in predictors if own.formula]
