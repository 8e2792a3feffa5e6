"""Runs a `Loop` without importing numba, once some process has compiled it.

Importing numba and reading its own cache takes 0.5 s and 115 MB, which is several large fits.
So the machine code is kept on disk, and llvmlite alone links it in, in a twentieth of that time.
"""

import ctypes
import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from pyglm.design.compiled import Function, Loop
from pyglm.version import __version__

_lock = threading.Lock()


class Linked:
    """A loop's machine code for each combination of types that it has been called with."""

    def __init__(self, loop: Loop) -> None:
        self.loop, self.versions = loop, dict[tuple[Any, ...], Function]()

    def __call__(self, *arguments: Any) -> Any:
        kinds = tuple(map(_kind, arguments))
        if kinds not in self.versions:
            with _lock:
                self.versions[kinds] = self.versions.get(kinds) or self._version(kinds, arguments)
        return self.versions[kinds](*arguments)

    def _version(self, kinds: tuple[Any, ...], arguments: tuple[Any, ...]) -> Function:
        loop, function = self.loop, self.loop.function
        source, key = function.__code__.co_filename, repr((kinds, _machine())).encode()
        name = f"{function.__module__}.{loop.name}.{sha256(key).hexdigest()[:16]}.bin"
        paths = [folder / name for folder in _folders(source)]
        code = _read(paths, _stamp(source))
        if not code and (code := _compiler().machine_code(loop, kinds)):
            _write(paths, _stamp(source), code)
        linked = code and _linked(code, arguments, function.__annotations__["return"])
        return linked or _compiler().cached(loop)


def _compiler() -> ModuleType:
    return import_module("pyglm.design.compiler")


def _kind(x: Any) -> Any:
    """What numba's type of `x` depends on."""
    if isinstance(x, np.ndarray):
        flags = x.flags
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return x.dtype, x.ndim, layout, False, None, flags.aligned
    return (tuple, *map(_kind, x)) if type(x) is tuple else type(x)


def _leaves(arguments: tuple[Any, ...]) -> Iterator[Any]:
    for x in arguments:
        if type(x) is tuple:
            yield from _leaves(x)
        elif x is not None:
            yield x


def _linked(code: bytes, examples: tuple[Any, ...], returns: type | None) -> Function | None:
    """The function that `compiler.machine_code` made, unless it needs a symbol that is not here."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    header, files = code.split(b"\n", 1)
    name, needs, size = json.loads(header)
    if not all(map(llvm.address_of_symbol, needs)):
        return None
    for file in (files[:size], files[size:]):
        engine.add_object_file(llvm.ObjectFileRef.from_data(file))
    engine.finalize_object()
    loop, address = map(engine.get_function_address, (name, "entry"))
    engine.detach()  # the code stays for as long as the process does

    result = ctypes.c_double if returns is float else ctypes.c_int64
    types = map(_c_type, _leaves(examples))
    entry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.POINTER(result), *types)
    call, flat = entry(address), not any(x is None or type(x) is tuple for x in examples)

    def run(*arguments: Any) -> Any:
        out = result()
        if call(loop, out, *(arguments if flat else _leaves(arguments))):
            raise RuntimeError(f"The compiled loop {name} failed.")
        return returns and out.value

    return run


def _c_type(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return ctypes.py_object
    return ctypes.c_double if isinstance(x, float | np.floating) else ctypes.c_int64


@cache
def _machine() -> list[Any]:
    """All that machine code depends on, but for the source and the types.

    It calls nothing of numba's, and reads of NumPy only what its binary interface holds fixed. So
    their versions do not count, though that of LLVM, which links it, does.
    """
    features = ""
    with suppress(RuntimeError):  # where LLVM cannot tell
        features = llvm.get_host_cpu_features().flatten()
    settings = sorted(
        (k, v) for k, v in os.environ.items() if k.startswith("NUMBA_") and "CACHE" not in k
    )
    processor = llvm.get_process_triple(), llvm.get_host_cpu_name(), features
    return [*processor, llvm.llvm_version_info, sys.implementation.cache_tag, settings]


@cache
def _stamp(source: str) -> bytes:
    """A digest of the code that a loop is made from."""
    digest = sha256(f"{__version__} {object.__basicsize__}".encode())
    shared = (
        Path(__file__).with_name(f"{name}.py")
        for name in ("compiler", "elementary", "kernels", "linker", "simd")
    )
    for path in (Path(source), *shared):
        with suppress(OSError):  # a frozen application has no source
            digest.update(path.read_bytes())
    return digest.digest()


def _folders(source: str) -> list[Path]:
    """Where machine code may be kept: as the user says; else with the bytecode, or at home."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen)]
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    folders = (
        Path(cache_from_source(source)).parent,
        Path(home or os.path.expanduser("~/.cache"), "pyglm"),
    )
    return [folder for folder in folders if folder.is_absolute()]


def _read(paths: list[Path], stamp: bytes) -> bytes:
    """A file that is stale, damaged or half written fails its checksum, and costs a compilation."""
    for path in paths:
        with suppress(OSError):
            content = path.read_bytes()
            if content[:32] == sha256(stamp + content[32:]).digest():
                return content[32:]
    return b""


def _write(paths: list[Path], stamp: bytes, code: bytes) -> None:
    for path in paths:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(sha256(stamp + code).digest() + code)
            return


if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it lacks
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
