"""The `fits` argument: one fit, a list of them, or a dict of them by title."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from pyglm.arguments import one_or_more
from pyglm.errors import GLMError
from pyglm.results.results import Results

Fits: TypeAlias = Results | Iterable[Results] | Mapping[str, Results]


def titled(fits: Fits, purpose: str) -> dict[str, Results]:
    """The fits by title: by default "Model 1" and so on."""
    if isinstance(fits, Mapping):
        found = dict(fits)
    else:
        found = {f"Model {i}": fit for i, fit in enumerate(one_or_more(fits), 1)}
    wrong = [fit for fit in found.values() if not isinstance(fit, Results)]
    if wrong or not found:
        raise GLMError(
            f"{purpose} takes a list of fits, or a dict of them by title, but it was given "
            + (f"a {type(wrong[0]).__name__}." if wrong else "none.")
        )
    return found
