"""A multinomial fit as one vector of coefficients, which the tools of any fit can work on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.variables import Level, label
from pyglm.design.design import Design
from pyglm.errors import GLMError
from pyglm.fit import Fit
from pyglm.results.results import AnyModel
from pyglm.softmax import sandwich
from pyglm.softmax.figures import Figures
from pyglm.softmax.refusals import check_offered


@dataclass(frozen=True)
class FlatModel:
    """A model's columns once for each of the `fitted` classes, named `class:column`."""

    model: AnyModel
    fitted: tuple[Level, ...]
    classes = ()  # for none of them is "the event"

    @cached_property
    def names(self) -> Any:
        names = self.model.names.tolist()
        return pd.Index([f"{k}:{name}" for k in map(label, self.fitted) for name in names])

    @property
    def assign(self) -> Array:
        return np.tile(self.model.assign, len(self.fitted))

    @property
    def term_labels(self) -> list[str]:
        return self.model.term_labels

    @property
    def intercept(self) -> bool:
        return self.model.intercept


def _from_whole(name: str) -> Any:
    return property(lambda flat: getattr(flat.whole, name))


class Flat(Fit):
    """Only for what needs no more than the estimates and their covariance."""

    def __init__(self, whole: Figures, model: FlatModel) -> None:
        super().__init__(whole.call, model, whole.solution, whole._training)  # type: ignore[arg-type]
        self.whole, self.omitted = whole, whole.omitted

    df_residual = _from_whole("df_residual")
    df_null = _from_whole("df_null")
    null_deviance = _from_whole("null_deviance")
    loglik = _from_whole("loglik")

    def residuals(self, type: str = "deviance", *, seed: Any = None) -> Any:
        return self.whole.residuals(type)

    def covariance(self, vcov: Any = None) -> Array:
        self.whole.covariance_root("vcov=")
        return super().covariance(vcov)

    def confint(self, level: float = 0.95, method: str | None = None, parm: Any = None) -> Any:
        check_offered("method", method or "wald", ("wald",), ("profile",))
        return super().confint(level, "wald", parm)

    def _heteroscedastic(self, kind: str) -> Array:
        return sandwich.heteroscedastic(self.whole, kind)

    def _cluster_products(self, design: Design, groups: int, kind: str) -> tuple[Array, int]:
        if kind not in ("HC0", "HC1"):
            raise GLMError(f"A multinomial fit has no clustered {kind}. Use 'HC0' or 'HC1'.")
        return sandwich.cluster_products(self.whole, design, groups)
