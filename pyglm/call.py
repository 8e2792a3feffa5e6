"""The arguments of a fit, kept so that it can be described and repeated."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyglm.control import Control
from pyglm.errors import GLMError, check_choice
from pyglm.families import Family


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
    penalty: Any = None

    def __post_init__(self) -> None:
        check_choice("na_action", self.na_action, ("omit", "exclude", "fail"))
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
        parts += [f"method = {self.method!r}"] * (self.method != "iwls")
        parts += [f"penalty = {self.penalty!r}"] * (self.penalty is not None)
        return f"{'glm' if self.formula else 'glm_fit'}({', '.join(parts)})"
