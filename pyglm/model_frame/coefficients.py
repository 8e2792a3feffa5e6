"""Which column of the model matrix, and which linear predictor, each coefficient belongs to."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeAlias

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.call import Call
from pyglm.design.design import Design
from pyglm.design.vector import AnyDesign, Predictor, VectorDesign, coefficient_places
from pyglm.errors import GLMError
from pyglm.families import VectorFamily
from pyglm.formula.model import Model
from pyglm.formula.smooths import SmoothTerm
from pyglm.model_frame.matrix import MatrixModel

AnyModel: TypeAlias = Model | MatrixModel

_SINGLE_PREDICTOR = (Predictor("mean", offset=True),)


def predictors_of(call: Call, model: AnyModel) -> tuple[Predictor, ...]:
    if isinstance(call.family, VectorFamily):
        predictors = call.family.predictors(model.classes, call.penalty is not None)
        return tuple(
            p._replace(constant=False, nuisance=False)
            if (p.argument or p.name) in call.formulas
            else p
            for p in predictors
        )
    return _SINGLE_PREDICTOR


@dataclass(frozen=True)
class CoefficientLayout:
    """Predictor k has the model's `columns[k]`, in the order of `coefficient_places`."""

    model: AnyModel
    predictors: tuple[Predictor, ...]
    columns: tuple[Array, ...]
    conditional: bool = False  # whether strata or absorbed factors take the place of the intercept
    main_only: bool = False  # whether `within` keeps all of each predictor with its own formula

    @classmethod
    def of(cls, call: Call, model: AnyModel) -> "CoefficientLayout":
        def columns(predictor: Predictor) -> Array:
            subsets = model.term_subsets
            if predictor.location:
                own = np.isin(model.assign, subsets[""]) if subsets else True
                return np.flatnonzero(own & (model.assign > 0))
            if predictor.argument and subsets:  # which always has an intercept
                if not model.intercept:
                    raise GLMError(f"The {call.family.name} family needs an intercept.")
                return np.flatnonzero(np.isin(model.assign, (0, *subsets[predictor.argument])))
            if predictor.constant or predictor.nuisance:
                if not model.intercept:
                    raise GLMError(f"The {call.family.name} family needs add_intercept=True.")
                return np.flatnonzero(model.assign == 0)
            if predictor.fixed or not subsets:
                return np.arange(len(model.assign) * (not predictor.fixed))
            return np.flatnonzero(np.isin(model.assign, subsets.get(predictor.name, subsets[""])))

        predictors = predictors_of(call, model)
        return cls(model, predictors, tuple(map(columns, predictors)), call.hides_intercept)

    @property
    def several(self) -> bool:
        """Whether the family is a `VectorFamily`, which nearly always has several predictors."""
        return self.predictors != _SINGLE_PREDICTOR

    @property
    def size(self) -> int:
        return len(self.column if self.several else self.columns[0])

    @property
    def reported(self) -> slice:
        """The coefficients that tables show: all but a nuisance, or an eliminated intercept."""
        return slice(
            int(self.conditional and self.model.intercept), self.size - self.predictors[-1].nuisance
        )

    def padded(self, values: Array) -> Array:
        """Values for the reported coefficients along the last axis, with zeros for the others."""
        ends = self.reported.start, self.size - self.reported.stop
        return np.pad(values, [(0, 0)] * (values.ndim - 1) + [ends])

    @cached_property
    def column(self) -> Array:
        """The model-matrix column of each coefficient."""
        return coefficient_places(self.predictors, self.columns)[0]

    @cached_property
    def predictor(self) -> Array:
        """The linear predictor of each coefficient."""
        return coefficient_places(self.predictors, self.columns)[1]

    @property
    def assign(self) -> Array:
        """The number of each coefficient's term, with 0 for an intercept."""
        return self.model.assign[self.column]

    @property
    def names(self) -> pd.Index:
        return self._prefixed.view() if self.several else self.model.names

    @cached_property
    def _prefixed(self) -> pd.Index:
        names = self.model.names.tolist()
        owners = (self.predictors[k] for k in self.predictor)
        return pd.Index(
            [
                own.name if own.argument and own.constant else own.prefix + names[j]
                for own, j in zip(owners, self.column, strict=True)
            ]
        )

    @property
    def smooths(self) -> list[tuple[int, SmoothTerm]]:
        """Each predictor's smooths, with their penalties' `columns` among the coefficients."""
        found = []
        for k, smooth in product(range(len(self.predictors)), self.model.smooths):
            own = np.isin(self.column, smooth.penalty.columns) & (self.predictor == k)
            if own.any():
                penalty = smooth.penalty._replace(columns=np.flatnonzero(own))
                found.append((k, smooth._replace(penalty=penalty)))
        return found

    def within(self, columns: Array) -> Array:
        """Which coefficients belong to these columns."""
        kept = [
            self.main_only and (own.argument or own.name) in self.model.term_subsets
            for own in self.predictors
        ]
        chosen = np.zeros(len(self.model.assign), bool)
        chosen[np.asarray(columns, np.intp)] = True
        return chosen[self.column] | np.array(kept)[self.predictor]

    def any_by_column(self, flags: Array) -> Array:
        """Which columns have a flagged coefficient."""
        return np.bincount(self.column, flags, len(self.model.assign)) > 0

    def vector(self, design: Design) -> VectorDesign:
        return VectorDesign(design, self.predictors, self.columns)

    def design(self, design: Design) -> AnyDesign:
        """What the solver takes, for rows with the model's columns."""
        return self.vector(design) if self.several else design
