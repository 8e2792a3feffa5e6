"""Four floats in one vector register, for compiled loops over tables of four columns.

numba does not vectorise across the entries of a tuple. With these, `eliminate` is 1.5x as fast.
"""

from typing import Any

from pyglm.design.compiled import intrinsic


def _vector() -> Any:
    from llvmlite import ir

    return ir.VectorType(ir.DoubleType(), 4)


def _types() -> tuple[Any, ...]:
    """numba's types of four floats, of a float, of an index and of nothing."""
    from numba import types

    return types.UniTuple(types.float64, 4), types.float64, types.intp, types.void


def _lanes(context: Any) -> list[Any]:
    return [context.get_constant(_types()[2], k) for k in range(4)]


def _packed(context: Any, builder: Any, value: Any) -> Any:
    """A tuple, or one number four times."""
    vector, single = _vector()(None), value.type == _vector().element
    for k, lane in enumerate(_lanes(context)):
        entry = value if single else builder.extract_value(value, k)
        vector = builder.insert_element(vector, entry, lane)
    return vector


def _unpacked(context: Any, builder: Any, vector: Any) -> Any:
    entries = [builder.extract_element(vector, lane) for lane in _lanes(context)]
    return context.make_tuple(builder, _types()[0], entries)


def _address(context: Any, builder: Any, signature: Any, table: Any, i: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, table).data
    return builder.gep(builder.bitcast(data, _vector().as_pointer()), [i])


@intrinsic
def load(typing: Any, table: Any, i: Any) -> Any:
    """Row i of a contiguous table."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, *arguments)
        return _unpacked(context, builder, builder.load(address, align=8))

    four, _, index, _ = _types()
    return four(table, index), code


@intrinsic
def store(typing: Any, table: Any, i: Any, row: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, *arguments[:2])
        builder.store(_packed(context, builder, arguments[2]), address, align=8)

    four, _, index, nothing = _types()
    return nothing(table, index, four), code


@intrinsic
def axpy(typing: Any, a: Any, x: Any, y: Any) -> Any:
    """y + a x."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, x, y = (_packed(context, builder, value) for value in arguments)
        product = builder.fmul(a, x, flags=["contract"])
        return _unpacked(context, builder, builder.fadd(product, y, flags=["contract"]))

    four, number, *_ = _types()
    return four(number, four, four), code
