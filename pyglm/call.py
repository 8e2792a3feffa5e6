"""The arguments of a fit, kept so that it can be described and repeated."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, cast

from pyglm.arguments import check_count
from pyglm.bounds import PlainBounds, intervals, plain_bounds
from pyglm.control import Control
from pyglm.errors import GLMError, check_choice, listing
from pyglm.families import Family, Predictor, VectorFamily
from pyglm.families.dispersion import can_model_dispersion, refuse_dispersion, with_dispersion
from pyglm.formula.monotone import mentions_monotone
from pyglm.formula.smooths import SmoothTerm
from pyglm.formula.strata import split_strata
from pyglm.formula.terms import GroupTerm, parse_formula
from pyglm.formula.tokens import outermost, tokenize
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
    bounds: PlainBounds = None
    vcov: str | None = None
    cluster: Any = None
    design: Survey | None = None
    correlation: str | None = None
    time: Any = None
    reml: bool | None = None
    quadrature: int = 1
    smooth: bool = False  # whether a smooth has a penalty, which only the fitted model can tell
    formulas: Mapping[str, str] = field(default_factory=dict)  # of further linear predictors

    def __post_init__(self) -> None:
        check_choice("na_action", self.na_action, ("omit", "exclude", "fail"))
        check_choice("method", self.method, ("iwls", "firth", "gd", "sgd", "lbfgs"))
        check_choice("reml", self.reml, (None, True, False))
        check_count("quadrature", self.quadrature)
        if self.penalty is not None:
            check_penalty(self.penalty)
        vars(self)["bounds"] = plain_bounds(self.bounds)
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
    def strata(self) -> tuple[str, ...]:
        """The columns in the formula's `strata()`, which make the likelihood conditional."""
        return split_strata(self.formula)[1] if isinstance(self.formula, str) else ()

    @property
    def terms_formula(self) -> str:
        """The formula without `strata()`."""
        return split_strata(self.formula)[0] if self.strata else cast(str, self.formula)

    @cached_property
    def groups(self) -> tuple[GroupTerm, ...]:
        """The formula's absorbed and random terms."""
        grouped = isinstance(self.formula, str) and "|" in self.formula
        return parse_formula(self.terms_formula, ["."]).groups if grouped else ()

    @cached_property
    def offered(self) -> set[str]:
        """The operations that have passed `check_offered`, which is a twentieth of a small fit."""
        return set()

    @property
    def absorbs(self) -> bool:
        return any(not term.random for term in self.groups)

    @property
    def mixed(self) -> bool:
        """Whether there are random effects."""
        return any(term.random for term in self.groups)

    def with_smooths(self, smooths: Iterable[SmoothTerm]) -> "Call":
        smooth = any(len(own.penalty.sp) for own in smooths)
        return self if smooth == self.smooth else replace(self, smooth=smooth)

    @property
    def plain(self) -> bool:
        """Whether IWLS alone fits it, with one linear predictor, on the CPU."""
        others = self.groups, self.strata, self.correlation, self.constrained, self.control.device
        return not (any(others) or isinstance(self.family, VectorFamily)) and self.method == "iwls"

    @property
    def hides_intercept(self) -> bool:
        """Whether strata or absorbed factors take its place."""
        return bool(self.strata) or any(t.columns.intercept and not t.random for t in self.groups)

    @cached_property
    def monotone(self) -> bool:
        """Whether some formula has `increasing()` or `decreasing()`."""
        return any(map(mentions_monotone, (self.formula, *self.formulas.values())))

    @property
    def constrained(self) -> bool:
        return self.bounds is not None or self.monotone

    @property
    def has_inequalities(self) -> bool:
        """Whether some constraint does more than fix a coefficient."""
        return self.monotone or any(lower != upper for lower, upper in intervals(self.bounds))

    @property
    def all_formulas(self) -> dict[str, str]:
        """`formulas`, and an intercept for each predictor that by default has no more."""
        constant = [p.name for p in _predictors(self.family) if p.constant or p.nuisance]
        return dict.fromkeys(constant, "~ 1") | dict(self.formulas)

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
        parts += [f"quadrature = {self.quadrature}"] * (self.quadrature > 1)
        if self.bounds is not None:
            parts.append(f"bounds = {self.bounds if len(self.bounds) <= 6 else '<values>'}")
        for name in ("penalty", "vcov", "design", "correlation", "reml"):
            if (value := getattr(self, name)) is not None:
                parts.append(f"{name} = {value!r}")
        return f"{'glm' if self.formula else 'glm_fit'}({', '.join(parts)})"


def _predictors(family: Family) -> tuple[Predictor, ...]:
    return family.predictors() if isinstance(family, VectorFamily) else ()


def further_formulas(family: Family) -> list[str]:
    """The arguments, such as `zero`, by which a family's other linear predictors get terms."""
    own = [predictor.name for predictor in _predictors(family) if predictor.formula]
    return list(dict.fromkeys([*own, *["dispersion"] * can_model_dispersion(family)]))


def check_dispersion(family: Family, arguments: Mapping[str, Any]) -> None:
    """Explain why a family takes no `dispersion=`, if it was given one."""
    if arguments.get("dispersion") is not None and "dispersion" not in further_formulas(family):
        raise refuse_dispersion(family)


def with_formulas(
    formula: str, family: Family, given: Mapping[str, str | None]
) -> tuple[str, Family, dict[str, str]]:
    """The main formula, the family and its further formulas. As in `pscl`, one may follow a `|`."""
    formulas = {name: text for name, text in given.items() if text is not None}
    names = [predictor.name for predictor in _predictors(family) if predictor.formula]
    if names and isinstance(formula, str):
        bars = [token.start for _, token in outermost(tokenize(formula)) if token.text == "|"]
        if len(bars) > len(names) or formulas.keys() & names[: len(bars)]:
            raise GLMError(
                f"The formula {formula!r} has a part too many. After each | come the terms of "
                f"{listing(names)} in turn, unless they are given by name."
            )
        main, *parts = (formula[a + 1 : b].strip() for a, b in pairwise([-1, *bars, len(formula)]))
        formula, formulas = (
            main if bars else formula,
            dict(zip(names, (f"~ {part}" for part in parts), strict=False)) | formulas,
        )
    return formula, with_dispersion(family, "dispersion" in formulas), formulas
