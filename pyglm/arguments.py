"""Two kinds of argument that many methods take: a count, and one name or several."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from pyglm.errors import GLMError


def check_count(argument: str, value: Any, least: int = 1) -> None:
    """Refuse what is not a whole number of this size or more."""
    if isinstance(value, bool) or not (isinstance(value, Integral) and int(value) >= least):
        raise GLMError(f"{argument}={value!r} must be a whole number of {least} or more.")


def one_or_more(given: Any) -> list[Any]:
    """A name or several, as a list."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
