"""A data column read back from the design, for rows whose table is not in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.data.variables import Level
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.formula.coding import Categorical, Numeric
from pyglm.formula.model import Model
from pyglm.model_frame.coefficients import AnyModel

Reader = Callable[[Block], Array]


def recovered(
    model: AnyModel, design: Design, term: object
) -> tuple[Reader, tuple[Level, ...] | None] | None:
    """How to read a main effect from a block: its values, or its codes and their levels."""
    if not isinstance(term, str) or term not in model.term_labels:
        return None
    number = model.term_labels.index(term)
    kind = model.kinds.get(term) if isinstance(model, Model) else Numeric()
    constant, weights, levels = 0.0, np.ones(1), None
    if isinstance(kind, Categorical) and isinstance(model, Model):
        coding: Any = model.structure.coded[number].codings[0]
        levels, codes = kind.levels, np.arange(len(kind.levels), dtype=float)
        if coding.matrix is not None:
            if len(coding.suffixes) < len(levels) - 1:
                return None
            constant, *weights = np.linalg.lstsq(np.insert(coding.matrix, 0, 1, axis=1), codes)[0]
        else:
            constant = coding.reference or 0
            weights = codes[codes != coding.reference] - constant
    elif kind != Numeric():
        return None
    coef = np.zeros(design.size)
    coef[model.assign == number + 1] = weights
    raw = design.raw(coef)
    raw[0] += constant
    if levels is None:
        return lambda block: to_host(block.matvec(raw)), None
    return lambda block: np.rint(to_host(block.matvec(raw))).astype(np.intp), levels
