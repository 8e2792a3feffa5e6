"""The errors and warnings that pyglm raises."""

import os
import sys
import warnings
from collections.abc import Collection, Hashable, Iterable
from numbers import Real
from types import FrameType


class GLMError(ValueError):
    """Input that cannot be used. The message names the cause and the way out.

    >>> glm("Purchased ~ Aeg", ads, binomial())
    Traceback (most recent call last):
    pyglm.errors.GLMError: There is no column 'Aeg'. Did you mean 'Age'?
    """


class GLMWarning(UserWarning):
    """The base of every warning from pyglm.

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=GLMWarning):
    ...     fit = glm("Purchased ~ Age", ads, binomial())
    """


class ConvergenceWarning(GLMWarning):
    """The iteration stopped short of the optimum.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
    ...     glm("Purchased ~ Age", ads, binomial(), control=Control(max_iter=1)).converged
    False
    """


class SeparationWarning(GLMWarning):
    """The likelihood has its maximum at infinite coefficients.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=SeparationWarning):
    ...     glm("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, binomial()).separation
    ['(Intercept)', 'x']
    """


class BoundaryWarning(GLMWarning):
    """The optimum has fitted means on the edge of their range, such as a probability of 1.

    >>> import warnings
    >>> rows = {"x": [0, 1, 2, 3], "y": [0, 0, 3, 9]}
    >>> with warnings.catch_warnings(action="ignore", category=BoundaryWarning):
    ...     glm("y ~ x", rows, poisson("identity")).boundary
    True
    """


_PACKAGE = os.path.dirname(__file__) + os.sep


def calling_frame() -> tuple[FrameType, int]:
    """The code that called into pyglm, and how many calls above our caller it is."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str, category: type[GLMWarning] = GLMWarning) -> None:
    """Warn, pointing at the user's line."""
    warnings.warn(message, category, stacklevel=1 + calling_frame()[1])


def listing(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted, for a message."""
    items = [value.item() if hasattr(value, "item") else value for value in values]
    shown = ", ".join(repr(value) for value in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence with the known name nearest to a mistyped one, or else the known names."""
    from difflib import get_close_matches

    by_spelling = {str(option).casefold(): option for option in known}
    word = str(name).casefold()
    close = [x for x in by_spelling if sorted(x) == sorted(word) and x[:1] == word[:1]]
    close = close or get_close_matches(word, by_spelling, n=1, cutoff=0.75)  # not lag for log
    close = close or get_close_matches(
        word, (x for x in by_spelling if abs(len(x) - len(word)) == 1), 1, 0.65
    )
    if close:
        return f"Did you mean {by_spelling[close[0]]!r}?"
    return f"Choose from {listing(by_spelling.values(), most=15)}."


def check_choice(argument: str, value: object, options: Collection[object]) -> None:
    """Refuse a value that is not among an argument's options."""
    if not isinstance(value, Hashable) or value not in list(options):
        raise GLMError(f"{argument}={value!r} is not known. {suggestion(value, options)}")


def check_level(level: float) -> None:
    """Refuse a confidence level that is not a probability."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise GLMError(f"level={level!r} must lie between 0 and 1, such as 0.95.")


def not_installed(purpose: str, library: object, extra: str) -> GLMError:
    return GLMError(
        f"{purpose} needs {library}, which is not installed. Install it, or in pyglm's folder run: "
        f'pip install ".[{extra}]"'
    )
