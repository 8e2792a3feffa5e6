"""What other fits offer and a multinomial one does not."""

from collections.abc import Sequence
from typing import Any, NoReturn

from pyglm.errors import GLMError, check_choice, listing


def check_offered(argument: str, value: Any, offered: Sequence[str], others: Sequence[str]) -> None:
    """Like `check_choice`, where the `others` are options of other families."""
    if value in others:
        raise GLMError(f"A multinomial fit has no {argument}={value!r}. Use {listing(offered)}.")
    check_choice(argument, value, offered)


def undefined(name: str, instead: str = "fit one class against the others with binomial()") -> Any:
    """A method that says what to do `instead`."""

    def refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise GLMError(
            f"{name}() needs one mean for each row, and a multinomial fit has one for each "
            f"class. Instead, {instead}."
        )

    refuse.__name__, refuse.__doc__ = name, "Refused: it needs one mean for each row."
    return refuse
