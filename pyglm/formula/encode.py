"""Evaluated variables, as the raw columns of a design."""

from functools import partial, reduce

import numpy as np

from pyglm.arrays import Array
from pyglm.data.complete import Cases
from pyglm.data.variables import Multi
from pyglm.design import costs
from pyglm.design.basis import Basis, LazyColumns
from pyglm.design.codes import Codes
from pyglm.design.columns import Columns
from pyglm.design.design import Design, centre_and_max_abs
from pyglm.design.rows import Rows
from pyglm.formula.column_statistics import Covariates
from pyglm.formula.layout import CodedFactors, Layout, Product
from pyglm.formula.smooths import as_matrix
from pyglm.parallel import serial_blas


def numeric_columns(layout: Layout, cases: Cases) -> tuple[Columns, Array, Array]:
    """The dense columns, with their least and greatest values."""
    arrays, ends = [], np.zeros((2, len(layout.products)))
    for j, by in enumerate(layout.products):
        (name, column), *others = by
        if name in layout.smooths:
            if column == 0:
                basis = layout.smooths[name].basis
                array, size = _expanded(basis, name, cases)
                arrays.append(array)
                ends[:, j : j + basis.width] = -size, size
            continue
        arrays.append(_product(by, cases))
        if not others:
            ends[:, j] = cases.ranges[name][0][column], cases.ranges[name][1][column]
        elif cases.n:
            ends[:, j] = np.ravel(Columns(arrays[-1:], cases.n, cases.rows).extent()[:2])
    return Columns(arrays, cases.n, cases.rows), ends[0], ends[1]


def _expanded(basis: Basis, name: str, cases: Cases) -> tuple[Array, Array]:
    """A smooth's columns, and about the largest |value| of each."""
    x = as_matrix(cases.variables[name])
    if basis.piecewise and basis.shares is None:
        by = abs(np.array(cases.ranges[name])[:, -1]).max() if basis.by and not basis.levels else 1
        return LazyColumns(basis, x), basis.max_abs() * by
    # A thin plate surface costs a logarithm for each row and knot, so it is computed only once.
    values = np.zeros((len(x), basis.width), order="F")
    if cases.n:
        rows = slice(None) if cases.rows is None else cases.rows
        data = Covariates(x[rows])
        parts = data.map(partial(basis.values, compiled=data.compiled))
        with serial_blas():
            values[rows] = np.concatenate(list(parts), axis=1).T
    return values, abs(values).max(0, initial=0.0)


def _product(by: Product, cases: Cases) -> Array:
    variables = [(cases.variables[name], j) for name, j in by]
    columns: list[Array] = [v.values[:, j] if isinstance(v, Multi) else v for v, j in variables]
    if len(columns) == 1:
        return columns[0]
    with np.errstate(invalid="ignore"):  # in rows that are left out
        return reduce(lambda a, b: np.multiply(a, b, dtype=np.float64), columns)


def factor_codes(layout: Layout, cases: Cases, levels: dict[str, Array]) -> Codes | None:
    """The cell of each row in each group, from each factor's `levels` on the rows in use."""
    if not layout.groups:
        return None
    codes = np.empty(
        (len(layout.groups), cases.n), np.uint16 if layout.cells < 2**16 else np.uint32
    )
    first = 0
    for group, size, out in zip(layout.groups, layout.sizes, codes, strict=True):
        _cells(group, levels, out)
        out += first
        first += size
    products = layout.multipliers
    multipliers = np.empty((len(products), cases.n))
    for by, out in zip(products, multipliers, strict=True):
        out[:] = _product(by, cases) if cases.rows is None else _product(by, cases)[cases.rows]
    compiled = costs.codes_repay_compiling(cases.n, len(codes), len(layout.products))
    return Codes(codes, layout.by, multipliers, layout.cells, layout.absorbed_cells, (), compiled)


def _cells(group: CodedFactors, levels: dict[str, Array], out: Array) -> None:
    """Write into `out` each row's index in the cross-classification of the group's factors."""
    slowest, *others = reversed(group.sizes)
    out[:] = levels[slowest]
    for name in others:
        out *= group.sizes[name]
        np.add(out, levels[name], out=out, dtype=out.dtype, casting="unsafe")


def multiplier_max_abs(codes: Codes | None) -> Array:
    """The largest |value| of each multiplier."""
    return np.empty(0) if codes is None else abs(codes.multipliers).max(1, initial=0.0)


def assemble(layout: Layout, rows: Rows, low: Array, high: Array, multipliers: Array) -> Design:
    """The design of `rows`, given each numeric column's range and each multiplier's max |x|."""
    centre, max_abs = centre_and_max_abs(low, high)
    shift = np.zeros(layout.size)
    shift[: layout.intercept], shift[layout.dense_columns] = 1.0, centre
    cells = np.concatenate([multipliers, [1.0]])[layout.by].repeat(layout.sizes)  # index -1: none
    max_abs = np.concatenate([[1.0], max_abs, cells])
    coding, absorbed = layout.coding()
    return Design(rows, shift, coding, max_abs, layout.intercept, absorbed)
