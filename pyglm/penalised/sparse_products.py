"""A sparse matrix times sixteen vectors in one sweep: 3 times as fast as SciPy's products.

The matrix is X' in compressed columns, and the vectors have its precision.
"""

from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.design.columns import aligned
from pyglm.design.compiled import compiled, intrinsic
from pyglm.design.matrices import Matrix

LANES = 16


def product(columns: Matrix, vectors: Array, transposed: bool) -> Array:
    """X v, or X'v if `transposed`, for each row v of `vectors`."""
    (size, n), kind = columns.shape, vectors.dtype
    out = np.empty((len(vectors), size if transposed else n), kind)
    lanes = aligned(size + 1, LANES).reshape(-1).view(kind)[: (size + 1) * LANES].reshape(-1, LANES)
    for first in range(0, len(vectors), LANES):
        given, found = vectors[first : first + LANES], out[first : first + LANES]
        lanes[:] = 0.0
        if not transposed:
            lanes[:size, : len(given)] = given.T
        by_row = given if transposed else found
        _sweep(columns.indptr, columns.indices, columns.data, lanes, by_row, int(transposed))
        if transposed:
            found[:] = lanes[:size, : len(given)].T
    return out


@compiled
def _sweep(
    starts: Array, places: Array, values: Array, lanes: Array, by_row: Array, transposed: int
) -> None:
    """The last row of `lanes` is scratch space."""
    own = lanes[-1]
    for i in range(len(starts) - 1):
        start, stop = np.uintp(starts[i]), np.uintp(starts[i + 1])
        if transposed:
            for lane in range(len(by_row)):
                own[lane] = by_row[lane, i]
            _scatter(lanes, own, places[start:stop], values[start:stop])
        else:
            _gather(lanes, own, places[start:stop], values[start:stop])
            for lane in range(len(by_row)):
                by_row[lane, i] = own[lane]


@intrinsic
def _gather(typing: Any, lanes: Any, own: Any, places: Any, values: Any) -> Any:
    """own = values @ lanes[places]"""
    return _row_loop((lanes, own, places, values), gather=True)


@intrinsic
def _scatter(typing: Any, lanes: Any, own: Any, places: Any, values: Any) -> Any:
    """lanes[places] += outer(values, own)"""
    return _row_loop((lanes, own, places, values), gather=False)


def _row_loop(kinds: tuple[Any, ...], gather: bool) -> Any:
    """With `own` in vector registers, where numba's loops would not keep it."""
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes, own, places, values = (
            context.make_array(kind)(context, builder, x)
            for kind, x in zip(kinds, arguments, strict=True)
        )
        vector = ir.VectorType(context.get_value_type(kinds[0].dtype), LANES)
        table, row = (builder.bitcast(x.data, vector.as_pointer()) for x in (lanes, own))
        zeros = ir.VectorType(ir.IntType(32), LANES)(None)
        first = vector(None) if gather else builder.load(row, align=4)
        held = cgutils.alloca_once_value(builder, first)
        with cgutils.for_range(builder, places.nitems) as loop:
            place, x = (builder.load(builder.gep(a.data, [loop.index])) for a in (places, values))
            x = builder.insert_element(vector(None), x, loop.index.type(0))
            entry = builder.gep(table, [place])
            source, target = (entry, held) if gather else (held, entry)
            factors = builder.shuffle_vector(x, x, zeros), builder.load(source, align=4)
            terms = builder.fmul(*factors, flags=["contract"]), builder.load(target, align=4)
            builder.store(builder.fadd(*terms, flags=["contract"]), target, align=4)
        if gather:
            builder.store(builder.load(held), row, align=4)

    return types.void(*kinds), code
