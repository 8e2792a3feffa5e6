"""Immutable objects that compare by value."""

from typing import Any

from pyglm.r_names import checked_call


def is_users(cls: type) -> bool:
    """Whether a class was defined outside pyglm."""
    return not cls.__module__.startswith("pyglm.")


class _FrozenOnceBuilt(type):
    # Freezing after `__init__` lets a user's subclass assign attributes in the ordinary way.
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        value: Any = object.__new__(cls)  # type: ignore[arg-type]
        checked_call(cls.__name__, value.__init__, args, kwargs)
        if is_users(cls):
            value._complete()
        vars(value)["_frozen"] = True
        return value


class Value(metaclass=_FrozenOnceBuilt):
    def _complete(self) -> None:
        """Infer the attributes that a user's subclass did not set."""

    def __setattr__(self, name: str, value: object) -> None:
        if "_frozen" in vars(self):
            raise AttributeError(f"{self!r} is immutable: build a new one to change {name!r}.")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))
