"""Compiles a `Loop`: for numba to run, or as machine code for `linker`. Import this lazily."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from pyglm.design.compiled import Loop

# Sums may be reordered, to use vector registers; NaN and infinity keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "nogil": True}
_OPTIONS["no_cfunc_wrapper"] = True  # which we never call, and is a tenth of the compiling
# Without wrappers for Python or counted references, a loop also compiles sooner.
_BARE = {"no_cpython_wrapper": True, "_nrt": False}
_BYTES, _INTEGER = ir.IntType(8).as_pointer(), ir.IntType(64)


@cache
def _jitted(loop: Loop, bare: bool) -> Any:
    """numba's function, which calls those of any other loops that it names."""
    code, names = loop.function.__code__, loop.function.__globals__ | loop.calls
    names |= {x: _jitted(names[x], True) for x in code.co_names if isinstance(names.get(x), Loop)}
    function = FunctionType(code, names)
    function.__qualname__ = loop.name  # by which numba names its cache
    if "intrinsic" in loop.options:
        return intrinsic(function)
    return numba.njit(**_OPTIONS | loop.options | (_BARE if bare else {}))(function)


def cached(loop: Loop) -> Any:
    """`numba.njit`, with a cache on disk that cannot fail a fit."""
    dispatcher = _jitted(loop, False)
    with suppress(RuntimeError, OSError, AttributeError):  # nowhere to write, or numba is disabled
        dispatcher._cache = _Cache(dispatcher.py_func)  # as `cache=True` does
    return dispatcher


class _Cache(FunctionCache):
    """A full disk or a damaged file costs a compilation, and not the fit."""

    def load_overload(self, *key: Any) -> Any:
        try:
            return super().load_overload(*key)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *entry: Any) -> None:
        with suppress(Exception):
            super().save_overload(*entry)


def machine_code(loop: Loop, kinds: tuple[Any, ...]) -> bytes | None:
    """A line of JSON that describes two object files, and then those: the loop and its entry point.

    None if that fails, as it might with a release of numba that is very different.
    """
    try:
        dispatcher, signature = _jitted(loop, True), tuple(map(_type, kinds))
        dispatcher.compile(signature)
        result = dispatcher.overloads[signature]
        entry = _entry(result, loop.function.__annotations__["return"])
        own, other = (x.serialize_using_object_code()[2][0] for x in (result.library, entry))
        module = result.library._final_module
        foreign = [
            x.name for x in (*module.functions, *module.global_variables) if x.is_declaration
        ]
    except Exception:  # numba's usual way is tried next, which reports any fault of the loop's own
        return None
    needs = [name for name in foreign if not name.startswith("llvm.")]
    return json.dumps([result.fndesc.mangled_name, needs, len(own)]).encode() + b"\n" + own + other


def _type(kind: Any) -> Any:
    if not isinstance(kind, tuple):
        return numba.typeof(kind())
    if kind[0] is tuple:
        return types.BaseTuple.from_types([_type(each) for each in kind[1:]])
    return types.Array(numba.from_dtype(kind[0]), *kind[1:])


@global_compiler_lock
def _entry(result: Any, returns: type | None) -> Any:
    """A library with the C function `entry(loop, out, ...)`, which returns 0 unless the loop fails.

    Its further arguments are the loop's, without tuples: NumPy's objects, doubles and int64s.
    """
    context, (restype, argtypes) = (
        result.target_context,
        (result.signature.return_type, result.signature.args),
    )
    library = context.codegen().create_library("entry")
    library.enable_object_caching()
    module, wanted = (
        library.create_ir_module("entry"),
        types.float64 if returns is float else types.int64,
    )
    pointers = (
        context.call_conv.get_function_type(restype, argtypes),
        context.get_value_type(wanted),
    )
    c_types = [*(x.as_pointer() for x in pointers), *_c_types(argtypes)]
    function = ir.Function(module, ir.FunctionType(ir.IntType(32), c_types), "entry")
    builder, (loop, out, *given) = ir.IRBuilder(function.append_basic_block()), function.args
    leaves = iter(given)
    arguments = [_argument(context, builder, each, leaves) for each in argtypes]
    status, value = context.call_conv.call_function(builder, loop, restype, argtypes, arguments)
    if returns:
        builder.store(context.cast(builder, value, restype, wanted), out)
    builder.ret(builder.zext(status.is_error, ir.IntType(32)))
    library.add_ir_module(module)
    library.finalize()
    return library


def _c_types(argtypes: Any) -> Iterator[Any]:
    for each in argtypes:
        if isinstance(each, types.BaseTuple):
            yield from _c_types(each)
        elif isinstance(each, types.Array):
            yield _BYTES
        elif each is not types.none:
            yield ir.DoubleType() if isinstance(each, types.Float) else _INTEGER


def _argument(context: Any, builder: Any, wanted: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(wanted, types.BaseTuple):
        items = [_argument(context, builder, each, leaves) for each in wanted]
        return context.make_tuple(builder, wanted, items)
    if wanted is types.none:
        return context.get_dummy_value()
    if not isinstance(wanted, types.Array):
        narrow = builder.fptrunc if isinstance(wanted, types.Float) else builder.trunc
        return narrow(next(leaves), context.get_value_type(wanted))
    # NumPy's C interface fixes the fields after an object's header: data, ndim, shape, strides.
    array, intp = context.make_array(wanted)(context, builder), context.get_value_type(types.intp)
    fields = ir.LiteralStructType([array.data.type, ir.IntType(32), *[intp.as_pointer()] * 2])
    start = builder.gep(next(leaves), [intp(object.__basicsize__)])
    found = builder.load(builder.bitcast(start, fields.as_pointer()))
    data, shape, strides = (builder.extract_value(found, k) for k in (0, 2, 3))
    shape, strides = (
        [builder.load(builder.gep(x, [intp(k)])) for k in range(wanted.ndim)]
        for x in (shape, strides)
    )
    itemsize = np.dtype(str(wanted.dtype)).itemsize
    return populate_array(array, data, shape, strides, itemsize, None)._getvalue()
