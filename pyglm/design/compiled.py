"""Loops that numba compiles. Declaring one imports nothing: that waits for its first call."""

import sysconfig
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any

Function = Callable[..., Any]

# Whether `linker` runs them. A fault there would be a crash, so it serves only where it has been
# tested. Elsewhere numba runs them itself, from its own cache.
LINKED = sysconfig.get_platform() in ("linux-x86_64", "win-amd64")


class Loop:
    """A function in numba's subset of Python, compiled for the types that it is called with.

    It takes arrays, numbers, None and tuples of these, runs without the GIL, and allocates nothing.
    It returns nothing, an int or a float, as its annotation says. `options` are numba's, and
    `calls` are other loops, which take the place of the global names that they are given by.
    """

    def __init__(
        self, function: Function, calls: dict[str, "Loop"] | None = None, **options: Any
    ) -> None:
        self.function, self.calls, self.options = function, calls or {}, options
        self.name: str = "_".join([function.__name__, *(x.name for x in self.calls.values())])

    def __call__(self, *arguments: Any) -> Any:
        return self._runner(*arguments)

    @cached_property
    def _runner(self) -> Any:
        if LINKED:
            return import_module("pyglm.design.linker").Linked(self)
        return import_module("pyglm.design.compiler").cached(self)


def compiled(function: Function) -> Any:
    return Loop(function)


def inlined(function: Function) -> Any:
    """For a function that only loops call, and that is copied into each before it is compiled."""
    return Loop(function, inline="always")


def intrinsic(function: Function) -> Any:
    """`numba.extending.intrinsic`, applied only when a loop that calls it is compiled."""
    return Loop(function, intrinsic=True)
