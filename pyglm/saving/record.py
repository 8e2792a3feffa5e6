"""Strict JSON: writing any number, and reading each field with its type checked."""

import json
from collections.abc import Callable, Mapping
from math import inf, isfinite, nan
from typing import Any, TypeVar

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError

T = TypeVar("T")

_NOT_FINITE = {"NaN": nan, "Infinity": inf, "-Infinity": -inf}


class Damaged(GLMError):
    """What is wrong with a file's content."""


def strict(value: Any) -> Any:
    """Python's and NumPy's values as JSON's, which has no literal for NaN or infinity."""
    if isinstance(value, np.ndarray | np.generic):
        ready = value.dtype.kind in "biuf" and np.isfinite(value).all()
        return value.tolist() if ready else strict(value.tolist())
    if isinstance(value, Mapping):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else strict(item) for item in value]
    if isinstance(value, float) and not isfinite(value):
        return {"number": json.dumps(value)}
    return value


def pretty(value: Any, margin: str = "\n") -> str:
    """JSON with a line for each field, and for each list of values."""
    inner = margin + "  "
    if isinstance(value, dict) and len(value) > 1:
        fields = (f"{json.dumps(key)}: {pretty(item, inner)}" for key, item in value.items())
        return f"{{{inner}{f',{inner}'.join(fields)}{margin}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return f"[{inner}{f',{inner}'.join(pretty(item, inner) for item in value)}{margin}]"
    return json.dumps(value, allow_nan=False)


def is_constant(value: Any) -> bool:
    """Whether it is text, a number, a truth value, nothing, or a list of these."""
    if isinstance(value, list | tuple):
        return all(map(is_constant, value))
    return value is None or isinstance(value, str | int | float | np.number | np.bool_)


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return [_restored(item) if type(item) in (list, dict) else item for item in value]
    if isinstance(value, dict) and len(value) == 1:
        return _NOT_FINITE.get(str(value.get("number")), value)
    return value


class Record:
    """A JSON object, whose fields are refused by name if they are missing or malformed."""

    def __init__(self, fields: Any, place: str = "") -> None:
        if not isinstance(fields, dict):
            raise Damaged(f"{place.rstrip('.')!r} must be an object")
        self.fields, self.place = fields, place

    def has(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def require(self, holds: object, key: str, rule: str) -> None:
        if not holds:
            raise Damaged(f"{self.place + key!r} must be {rule}")

    def _raw(self, key: str) -> Any:
        if key not in self.fields:
            raise Damaged(f"{self.place + key!r} is missing")
        return self.fields[key]

    def _typed(self, key: str, types: tuple[type, ...], rule: str) -> Any:
        value = _restored(self._raw(key))
        self.require(type(value) in types, key, rule)
        return value

    def optional(self, read: Callable[[str], T], key: str) -> T | None:
        return read(key) if self.has(key) else None

    def text(self, key: str) -> str:
        return str(self._typed(key, (str,), "text"))

    def choice(self, key: str, *options: str) -> str:
        self.require(self.text(key) in options, key, " or ".join(map(repr, options)))
        return self.text(key)

    def flag(self, key: str) -> bool:
        return bool(self._typed(key, (bool,), "true or false"))

    def number(self, key: str) -> float:
        return float(self._typed(key, (int, float), "a number"))

    def count(self, key: str, below: float = inf) -> int:
        value = self._typed(key, (int,), "a whole number")
        self.require(0 <= value < below, key, f"at least 0 and below {below}")
        return int(value)

    def constant(self, key: str) -> Any:
        value = _restored(self._raw(key))
        self.require(is_constant(value), key, "a plain value")
        return value

    def constants(self, key: str) -> dict[str, Any]:
        inner = self.record(key)
        return {name: inner.constant(name) for name in inner.fields}

    def labels(self, key: str, types: tuple[type, ...] = (str, int, float, bool)) -> Any:
        values = self._typed(key, (list,), "a list")
        self.require(set(map(type, values)) <= set(types), key, "a list of plain values")
        return tuple(values)

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self.labels(key, (str,)))

    def positions(self, key: str, below: int) -> list[int]:
        values = self.labels(key, (int,))
        self.require(all(0 <= i < below for i in values), key, f"positions below {below}")
        return list(values)

    def array(self, key: str, *shape: int | None) -> Array:
        """Finite numbers in nested lists of this shape, in which None is any length."""
        rule = f"{' by '.join(str('some' if k is None else k) for k in shape)} finite numbers"
        try:
            values = np.array(self._raw(key))
        except ValueError as error:  # ragged
            self.require(isinstance(error, Damaged), key, rule)
            raise
        if not values.size and (0 in shape or not shape[0]):  # empty lists do not show their shape
            values = values.reshape(
                [len(values) if shape[0] is None else shape[0], *(k or 0 for k in shape[1:])]
            )
        valid = values.ndim == len(shape) and values.dtype.kind in "if"
        valid = valid and all(k in (None, m) for k, m in zip(shape, values.shape, strict=True))
        self.require(valid and np.isfinite(values).all(), key, rule)
        return values.astype(np.float64, copy=False)

    def record(self, key: str) -> "Record":
        return Record(self._raw(key), f"{self.place}{key}.")

    def records(self, key: str) -> list["Record"]:
        self.require(isinstance(items := self._raw(key), list), key, "a list")
        return [Record(item, f"{self.place}{key}[{i}].") for i, item in enumerate(items)]
