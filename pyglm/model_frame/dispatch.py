"""Which reader a call's data needs."""

from collections.abc import Mapping
from typing import Any

from pyglm.arrays import is_tensor
from pyglm.backends.large import large_table
from pyglm.call import Call
from pyglm.data.frame import Frame
from pyglm.formula.model import Model
from pyglm.model_frame.large import from_large
from pyglm.model_frame.matrix import MatrixModel, from_matrix
from pyglm.model_frame.table import from_table
from pyglm.model_frame.tensor import from_tensor
from pyglm.model_frame.training import Training


def read_table(call: Call, data: Any, caller: Mapping[str, Any]) -> tuple[Model, Training]:
    """The model and rows of a formula on any `data` that `glm` takes."""
    if (table := large_table(data, call.control)) is not None:
        return from_large(call, table, caller)
    return from_table(call, data if isinstance(data, Frame) else Frame(data), caller)


def read_matrix(call: Call, X: Any, y: Any, add_intercept: bool) -> tuple[MatrixModel, Training]:
    """The model and rows of any `X` and `y` that `glm_fit` takes."""
    return (from_tensor if is_tensor(X) else from_matrix)(call, X, y, add_intercept)
