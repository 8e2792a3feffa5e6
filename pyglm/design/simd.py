"""Four floats in one vector register, for compiled loops over tables of four columns.

numba does not vectorise across the entries of a tuple. With these, `eliminate` is 1.5x as fast.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

_VECTOR, _FOUR = ir.VectorType(ir.DoubleType(), 4), numba.types.UniTuple(numba.float64, 4)
_LANES = [ir.IntType(32)(k) for k in range(4)]


def _packed(builder: Any, value: Any) -> Any:
    """A tuple, or one number four times."""
    vector, single = _VECTOR(None), value.type == ir.DoubleType()
    for k, lane in enumerate(_LANES):
        entry = value if single else builder.extract_value(value, k)
        vector = builder.insert_element(vector, entry, lane)
    return vector


def _unpacked(context: Any, builder: Any, vector: Any) -> Any:
    return context.make_tuple(builder, _FOUR, [builder.extract_element(vector, k) for k in _LANES])


def _address(context: Any, builder: Any, signature: Any, table: Any, i: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, table).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [i])


@intrinsic
def load(typing: Any, table: Any, i: Any) -> Any:
    """Row i of a contiguous table."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, *arguments)
        return _unpacked(context, builder, builder.load(address, align=8))

    return _FOUR(table, numba.intp), code


@intrinsic
def store(typing: Any, table: Any, i: Any, row: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, *arguments[:2])
        builder.store(_packed(builder, arguments[2]), address, align=8)

    return numba.void(table, numba.intp, _FOUR), code


@intrinsic
def axpy(typing: Any, a: Any, x: Any, y: Any) -> Any:
    """y + a x."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, x, y = (_packed(builder, value) for value in arguments)
        product = builder.fmul(a, x, flags=["contract"])
        return _unpacked(context, builder, builder.fadd(product, y, flags=["contract"]))

    return _FOUR(numba.float64, _FOUR, _FOUR), code
