"""A design that is given as a matrix."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pyglm.arrays import Array, to_host
from pyglm.backends.chunked import MemoryRows
from pyglm.call import Call
from pyglm.capacity import lacks_memory
from pyglm.data.complete import Cases, complete_cases
from pyglm.data.convert import library
from pyglm.data.frame import Frame
from pyglm.data.variables import Level, Multi, Variable
from pyglm.design import matrices
from pyglm.design.chunk import Chunk, few_enough_for_dummies
from pyglm.design.columns import Columns
from pyglm.design.design import Design, centre_and_max_abs
from pyglm.design.rows import Rows
from pyglm.design.sparse import Sparse
from pyglm.errors import GLMError
from pyglm.formula.groups import Grouping
from pyglm.formula.memory import Memory
from pyglm.formula.model import Encoded, argument
from pyglm.formula.response import (
    Roles,
    classes_with_weight,
    numeric,
    offset_values,
    response_classes,
    row_values,
)
from pyglm.formula.scope import Scope
from pyglm.formula.smooths import SmoothTerm
from pyglm.model_frame.table import role_variables, subset_rows, training_of, usable_cases
from pyglm.model_frame.training import Training


@dataclass(frozen=True)
class MatrixModel:
    """The counterpart of `Model` for a matrix. Each column is a term."""

    columns: tuple[str, ...]
    named: bool  # whether the names came with X, so that new data is matched by them
    add_intercept: bool
    constant: int | None = None  # the column of X that is its own intercept
    classes: tuple[Level, ...] = ()
    offset: bool = False
    formula = None
    groups: ClassVar[tuple[Grouping, ...]] = ()
    smooths: ClassVar[tuple[SmoothTerm, ...]] = ()
    term_subsets: ClassVar[dict[str, tuple[int, ...]]] = {}

    @property
    def names(self) -> pd.Index:
        return self._names.view()

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(["(Intercept)"] * self.add_intercept + list(self.columns))

    @property
    def intercept(self) -> bool:
        return self.add_intercept or self.constant is not None

    @property
    def assign(self) -> Array:
        is_term = np.arange(len(self.names)) != (0 if self.add_intercept else self.constant)
        return np.cumsum(is_term) * is_term

    @property
    def term_labels(self) -> list[str]:
        return list(self.names[self.assign > 0])

    def encode(
        self, data: Any, offset: Any = None, unseen: str = "error", threads: int | None = None
    ) -> Encoded:
        if len(self.columns) > 1 and isinstance(data, pd.Series):  # one row
            data = data.to_frame().T
        elif len(self.columns) > 1 and isinstance(data, list | np.ndarray) and np.ndim(data) == 1:
            data = np.atleast_2d(data)
        matrix = _Matrix(data, self.columns if self.named else None)
        if len(matrix.columns) != len(self.columns):
            raise GLMError(
                f"X has {len(matrix.columns)} columns, but the fit had {len(self.columns)}."
            )
        if self.offset and offset is None:
            raise GLMError("The fit had an offset, so new data needs one too: pass offset=.")
        offsets = {}
        if offset is not None:
            name, variable = argument(Scope(matrix.frame, Memory()), "offset", offset)
            offsets[name] = numeric(variable, name)
        cases = complete_cases(
            matrix.variables | offsets, matrix.frame, threads=threads, offsets=offsets
        )
        values = offset_values(cases, Roles(offsets=tuple(offsets)))
        design = matrix.design(cases, values, self.add_intercept, threads)
        return Encoded(design, cases.rows, matrix.frame.index)


def from_matrix(call: Call, X: Any, y: Any, add_intercept: bool) -> tuple[MatrixModel, Training]:
    matrix = _Matrix(X, index=y.index if isinstance(y, pd.Series | pd.DataFrame) else None)
    frame, p = matrix.frame, len(matrix.columns)
    if call.penalty is None and (shortfall := lacks_memory(p, p)):
        raise GLMError(f"X has {p:,} columns, {shortfall}. Use fewer, or a penalty.")
    scope = Scope(frame, Memory(), {})
    arguments, roles = role_variables(call, scope)
    roles = roles._replace(response="the response y")
    variables = matrix.variables | arguments | {"the response y": frame.aligned(y, "y")}
    chosen = subset_rows(scope, call.subset)
    cases = usable_cases(call, variables, frame, chosen)
    classes = response_classes(cases.take("the response y"), "y", call.family)
    if call.family.ordered:
        classes = classes_with_weight(cases, roles, classes)
    values = row_values(cases, frame, roles, call.family, classes)
    design = matrix.design(cases, values, add_intercept, call.control.threads)
    constant = None if add_intercept else matrix.constant(design, cases)
    model = MatrixModel(
        matrix.columns, matrix.named, add_intercept, constant, classes, bool(roles.offsets)
    )
    design = replace(design, intercept=add_intercept or constant == 0)
    return model, training_of(call, design, frame, cases, chosen)


class _Matrix:
    """An array, a sparse matrix or a numeric frame, as variables."""

    def __init__(
        self, X: Any, columns: tuple[str, ...] | None = None, index: pd.Index | None = None
    ) -> None:
        self.sparse, self.variables = None, dict[str, Variable]()
        X = X.to_frame() if isinstance(X, pd.Series) else X
        self.named = library(X) != "scipy" and (isinstance(X, dict) or hasattr(X, "columns"))
        if self.named:
            self._read_frame(Frame(X), columns)
            return
        X = self._read_sparse(X) if library(X) == "scipy" else _as_array(X)
        self.columns = tuple(f"x{j + 1}" for j in range(X.shape[1]))
        self.frame = Frame(
            {"": range(X.shape[0])},
            index if index is not None and len(index) == X.shape[0] else None,
        )
        if self.sparse is None:
            self.variables[""] = Multi(self.frame.kept(X), self.columns)

    def _read_frame(self, frame: Frame, columns: tuple[str, ...] | None) -> None:
        self.frame, self.columns = frame, columns or tuple(frame.keys)
        self.variables = {name: numeric(frame.variable(name), name) for name in self.columns}

    def _read_sparse(self, X: Any) -> Any:
        from scipy.sparse import csr_array

        _check_real(X, (2,))
        self.sparse = X = csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        non_finite = np.flatnonzero(~np.isfinite(X.data))
        if len(non_finite):  # copied to a dense column, which the usual checks then see
            column = self.variables[f"x{X.indices[non_finite[0]] + 1}"] = np.zeros(X.shape[0])
            column[np.searchsorted(X.indptr, non_finite, "right") - 1] = X.data[non_finite]
        return X

    def design(
        self, cases: Cases, values: dict[str, Array], add_intercept: bool, threads: int | None
    ) -> Design:
        dense = self.variables if self.sparse is None else {}
        arrays = [v.values if isinstance(v, Multi) else v for v in dense.values()]
        ends = [np.concatenate([[], *(cases.ranges[name][i] for name in dense)]) for i in (0, 1)]
        centre, max_abs = centre_and_max_abs(*ends)
        shift, rest = centre, None
        if self.sparse is not None:
            rest = Sparse(self.sparse if cases.rows is None else self.sparse[cases.rows])
            shift, max_abs = np.zeros(rest.width), np.zeros(rest.width)
            np.maximum.at(max_abs, rest.matrix.indices, abs(rest.matrix.data))
        p = len(self.columns)
        expand = rest is not None and few_enough_for_dummies(cases.n, 1 + p)
        chunk = Chunk(Columns(arrays, cases.n, cases.rows), centre, rest, values, expand)
        rows = MemoryRows(chunk, threads)
        return matrix_design(rows, shift, max_abs, add_intercept)

    def constant(self, design: Design, cases: Cases) -> int | None:
        """The first column that has the same nonzero value in every row."""
        if self.sparse is None:
            return constant_column(design)
        used = self.sparse if cases.rows is None else self.sparse[cases.rows]
        same = np.bincount(used.indices, used.data != 0, len(self.columns)) == cases.n
        same[same] = np.ptp(used[:, same].toarray(), axis=0) == 0
        return _first(same)


def matrix_design(rows: Rows, centre: Array, max_abs: Array, add_intercept: bool) -> Design:
    """The design whose column j is raw column j plus `centre[j]`."""
    p, places = len(centre), np.arange(len(centre))
    shape = (p, p + add_intercept)
    coding = matrices.from_entries(places, places + add_intercept, np.ones(p), shape)
    shift = np.concatenate([[1.0] * add_intercept, centre])
    return Design(rows, shift, coding, np.concatenate([[1.0], max_abs]), add_intercept)


def constant_column(design: Design) -> int | None:
    """The first of a dense matrix's own columns that has the same nonzero value in every row."""
    return _first((design.max_abs[1:] == 0) & (design.shift != 0))


def _first(found: Array) -> int | None:
    return int(found.argmax()) if found.any() else None


def _as_array(X: Any) -> Array:
    X = to_host(X) if library(X) == "torch" else X
    try:
        array = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
        array = array if array.dtype.kind in "fiubc" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise GLMError(
            f"X must hold numbers ({error}). For labels, use glm() with a formula."
        ) from None
    _check_real(array, (1, 2))
    return array[:, None] if array.ndim == 1 else array


def _check_real(X: Any, dimensions: tuple[int, ...]) -> None:
    if X.ndim not in dimensions or X.dtype.kind == "c":
        raise GLMError(f"X must be a real matrix, but it is {X.dtype} of shape {X.shape}.")
