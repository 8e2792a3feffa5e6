"""The user's own code, which a file can name but never hold."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pyglm.errors import GLMError
from pyglm.families import Family
from pyglm.families.link import Link

Functions = Mapping[str, Any] | Iterable[Any] | Callable[..., Any] | Family | None


class Supplied:
    """The `functions=` of `load`: by the names given, or else by their own."""

    def __init__(self, functions: Functions) -> None:
        if isinstance(functions, Mapping):
            self.by_name = dict(functions)
            items = list(functions.values())
        else:
            self.by_name = {}
            items = list(functions) if isinstance(functions, Iterable) else [functions]
        self.by_own_name = {_own_name(item): item for item in items}

    def get(self, name: str, kind: str = "function or object") -> Any:
        if name in self.by_name:
            return self.by_name[name]
        # np.digitize is called "digitize" by its own account.
        if (found := self.by_own_name.get(name.rpartition(".")[2])) is not None:
            return found
        raise GLMError(
            f"The model uses the {kind} {name!r}, and a saved model holds no code. Pass it in "
            f"Python: load(path, functions={{{name!r}: ...}})."
        )


def _own_name(item: Any) -> str | None:
    return getattr(type(item) if isinstance(item, Family | Link) else item, "__name__", None)
