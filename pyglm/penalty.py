"""Ridge, lasso and elastic-net penalties, as the user specifies them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyglm.arrays import Array
from pyglm.errors import GLMError, listing, suggestion
from pyglm.r_names import explaining

Factors: TypeAlias = Mapping[str, float] | ArrayLike | None


class _Model(Protocol):
    """The names of a model's columns and terms, and each column's term (0 for the intercept)."""

    @property
    def names(self) -> pd.Index: ...
    @property
    def term_labels(self) -> Sequence[str]: ...
    @property
    def assign(self) -> Array: ...


@dataclass(frozen=True, repr=False)
class Penalty:
    """lam * sum(factor * (l1_ratio |b| + (1 - l1_ratio) b^2 / 2)), over all but the intercept.

    It is added to deviance / (2 sum(weights)). Build one with `ridge`, `lasso` or `elastic_net`.

    >>> lasso(0.1).l1_ratio
    1.0
    """

    lam: float
    l1_ratio: float
    standardize: bool = True
    factors: Any = None  # kept as a dict by name, or a tuple by column

    def __post_init__(self) -> None:
        if not (isinstance(self.lam, Real) and 0 <= self.lam < inf):
            raise GLMError(
                f"lam={self.lam!r} must be one number, zero or more. For several, use glm_path."
            )
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise GLMError(f"l1_ratio={self.l1_ratio!r} must be from 0 (ridge) to 1 (lasso).")
        if not isinstance(self.standardize, bool | np.bool_):
            raise GLMError(f"standardize={self.standardize!r} must be True or False.")
        vars(self).update(
            lam=float(self.lam),
            l1_ratio=float(self.l1_ratio),
            standardize=bool(self.standardize),
            factors=_plain_factors(self.factors),
        )

    def __hash__(self) -> int:
        return hash((self.lam, self.l1_ratio, self.standardize))

    def __repr__(self) -> str:
        name = {0.0: "ridge", 1.0: "lasso"}.get(self.l1_ratio, "elastic_net")
        parts = [f"{self.lam:.6g}"] + [f"{self.l1_ratio:g}"] * (name == "elastic_net")
        parts += ["standardize=False"] * (not self.standardize)
        if self.factors is not None:
            parts.append(f"factors={self.factors if len(self.factors) <= 6 else '<values>'}")
        return f"{name}({', '.join(parts)})"

    def column_factors(self, model: _Model) -> Array:
        """The factor of each of a model's columns: 0 for the intercept, infinite to exclude.

        As in glmnet they are rescaled to sum to their number, an infinite one counting as 1.
        """
        slopes = np.asarray(model.assign) > 0
        factors = slopes * 1.0
        if isinstance(self.factors, dict):
            _assign_by_name(factors, self.factors, model)
        elif self.factors is not None:
            factors[slopes] = _by_position(self.factors, slopes, model)
        total = np.where(np.isinf(factors), 1.0, factors).sum()
        return factors * (slopes.sum() / total) if total else factors


@explaining
def ridge(lam: float, *, standardize: bool = True, factors: Factors = None) -> Penalty:
    """The penalty lam |b|^2 / 2, which shrinks every coefficient but the intercept.

    The arguments are those of `elastic_net`.

    >>> glm("Purchased ~ Age", ads, binomial(), penalty=ridge(0.1)).call.penalty
    ridge(0.1)
    """
    return Penalty(lam, 0.0, standardize, factors)


@explaining
def lasso(lam: float, *, standardize: bool = True, factors: Factors = None) -> Penalty:
    """The penalty lam |b|_1, which sets some coefficients to exactly zero.

    The arguments are those of `elastic_net`.

    >>> float(glm("Purchased ~ Age", ads, binomial(), penalty=lasso(1)).coef["Age"])
    0.0
    """
    return Penalty(lam, 1.0, standardize, factors)


@explaining
def elastic_net(
    lam: float, l1_ratio: float, *, standardize: bool = True, factors: Factors = None
) -> Penalty:
    """The penalty lam (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2).

    It is added to deviance / (2 sum(weights)), as in glmnet. The intercept is not penalised.

    Args:
        lam: The strength.
        l1_ratio: From 0 (ridge) to 1 (lasso); glmnet's `alpha`.
        standardize: Whether to penalise the coefficients that the columns would have at a
            standard deviation of 1. They are reported in the columns' own units either way.
        factors: Multiples of the penalty: a dict by term or coefficient name (the others get 1),
            or one number for each column. Zero leaves a column unpenalised, and infinity leaves
            it out. They are rescaled to average 1.

    >>> elastic_net(0.05, 0.5, factors={"Age": 0})
    elastic_net(0.05, 0.5, factors={'Age': 0.0})
    """
    return Penalty(lam, l1_ratio, standardize, factors)


def check_penalty(penalty: object) -> Penalty:
    if not isinstance(penalty, Penalty):
        raise GLMError(
            f"penalty={penalty!r} must be ridge(lam), lasso(lam) or elastic_net(lam, l1_ratio)."
        )
    return penalty


def _plain_factors(factors: Any) -> dict[str, float] | tuple[float, ...] | None:
    if factors is None:
        return None
    named = isinstance(factors, Mapping) or (
        isinstance(factors, pd.Series) and factors.index.inferred_type == "string"
    )
    values = np.asarray(list(dict(factors).values()) if named else factors)
    if values.ndim != 1 or values.dtype.kind not in "fiub":
        raise GLMError(
            "factors= must be numbers by term, such as {'Age': 0}, or one number for each column."
        )
    if not (values >= 0).all():
        raise GLMError(f"factors= must be zero or more, not {listing(values[~(values >= 0)])}.")
    numbers = values.astype(float).tolist()
    return dict(zip(map(str, factors.keys()), numbers, strict=True)) if named else tuple(numbers)


def _assign_by_name(factors: Array, given: dict[str, float], model: _Model) -> None:
    """Terms first, so that a coefficient's own factor overrides that of its term."""
    assign = np.asarray(model.assign)
    terms = {label: number for number, label in enumerate(model.term_labels, 1)}
    columns = {name: j for j, name in enumerate(model.names)}
    for name, factor in sorted(given.items(), key=lambda item: item[0] not in terms):
        if name in columns and assign[columns[name]] == 0:
            if factor:
                raise GLMError(f"{name!r} is the intercept, and is never penalised. Leave it out.")
        elif name in columns and name not in terms:
            factors[columns[name]] = factor
        elif name in terms:
            factors[assign == terms[name]] = factor
        else:
            raise GLMError(
                f"factors= names {name!r}, which is no term or coefficient of the model. "
                + suggestion(name, [*terms, *columns])
            )


def _by_position(given: tuple[float, ...], slopes: Array, model: _Model) -> Array:
    if len(given) == len(slopes):
        return np.array(given)[slopes]
    if len(given) != slopes.sum():
        raise GLMError(
            f"factors= has {len(given)} numbers, but needs one for each of the {slopes.sum()} "
            f"columns {listing(model.names[slopes])}. To give them by term, use a dict."
        )
    return np.array(given)
