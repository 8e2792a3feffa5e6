"""A formula's fitted state: all that it took from outside each row, for use on new data."""

from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd


@dataclass
class Memory:
    """`state` holds a caller's constant under "$name", and a call's state under "label@number".

    The levels of a factor that `<` or `>` compares by their order are under `order_key`.
    """

    state: dict[str, Any] = field(default_factory=dict)  # plain data: transforms and constants
    objects: dict[str, Any] = field(default_factory=dict)  # the caller's functions and modules
    across_rows: set[str] = field(default_factory=set)  # variables that depend on other rows
    trusted: bool = True  # if not, the formula may reach no attribute of any object

    def __getstate__(self) -> dict[str, Any]:
        modules = {k: v.__name__ for k, v in self.objects.items() if isinstance(v, ModuleType)}
        objects = {k: v for k, v in self.objects.items() if k not in modules}
        return {**vars(self), "objects": objects, "modules": modules}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state["objects"] |= {k: import_module(name) for k, name in state.pop("modules").items()}
        vars(self).update(state)


def order_key(expression: str) -> str:
    return f"order of {expression}"


def is_plain(value: object) -> bool:
    """Whether the value is a constant, or a list of them, that JSON can hold."""
    if isinstance(value, list):
        return all(map(is_plain, value))
    return value is None or isinstance(value, str | int | float)


def as_plain(value: Any) -> Any:
    """A number, or a sequence of any library, as a new Python number or list."""
    if isinstance(value, np.generic | np.ndarray | pd.Series | pd.Index):
        return value.tolist()
    if type(value) in (list, tuple, range, set):
        return [as_plain(item) for item in value]
    return value
