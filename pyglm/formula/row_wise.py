"""A test that a user's expression gives each row the same value whatever the other rows are."""

from collections.abc import Callable, Iterable

import numpy as np

from pyglm.arrays import Array
from pyglm.data.complete import missing
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Multi, Variable, label, take
from pyglm.errors import GLMError

_SAMPLE_ROWS = 23  # rows


def not_row_wise(name: str) -> GLMError:
    return GLMError(
        f"{name} depends on other rows, so it cannot be evaluated for new rows, or one chunk at a "
        "time. Use mean(), sd(), quantile(), scale(), cut() and the like, which are fitted once "
        "to all the rows, or compute the column beforehand."
    )


def comparable(variable: Variable) -> Array:
    """Its values as floats, or its labels as text."""
    if isinstance(variable, Factor):
        levels = [variable.levels[code] if code >= 0 else "" for code in variable.codes]
        return np.array([label(float(x) if type(x) is int else x) for x in levels])
    return (variable.values if isinstance(variable, Multi) else variable).astype(float)


def agree(found: Array, expected: Array) -> bool:
    if found.dtype.kind != "f" or expected.dtype.kind != "f" or found.shape != expected.shape:
        blank = all(np.isin(x.astype(str), ("", "nan")).all() for x in (found, expected))
        return blank or np.array_equal(found, expected)
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(found, expected, rtol=0, atol=1e-6 * size, equal_nan=True)


def is_row_wise(
    evaluate: Callable[[Frame], Variable], frame: Frame, columns: Iterable[str], full: Variable
) -> bool:
    """Compare `full`, the value on all rows, with the value on a sample and on single rows.

    The single rows are those where the expression or one of its `columns` is least, greatest or
    missing.
    """
    series = {name: frame.series(name) for name in columns}
    extreme = {
        row for variable in (full, *map(frame.variable, series)) for row in _extremes(variable)
    }
    sample = np.unique(np.linspace(0, frame.n - 1, min(_SAMPLE_ROWS, frame.n // 2)).astype(int))[
        ::-1
    ]
    trials = [sample, *(np.array([row]) for row in extreme)]
    for rows in trials:
        subset = {k: x.iloc[rows] if hasattr(x, "iloc") else x[rows] for k, x in series.items()}
        try:
            found = evaluate(Frame(subset))
        except GLMError:
            if rows is sample:  # it may hold the fit's own values, and so need as many rows
                trials.append(np.roll(np.arange(frame.n), 1))
            continue
        if not agree(comparable(found), comparable(take(full, rows))):
            return False
    return True


def _extremes(variable: Variable) -> list[int]:
    values: Array = getattr(variable, "codes", variable)
    values = values.values[:, 0] if isinstance(variable, Multi) else values
    absent = missing(variable)
    if not absent.any():
        return [int(values.argmin()), int(values.argmax())]
    known = np.flatnonzero(~absent)
    ends = [known[values[known].argmin()], known[values[known].argmax()]] if len(known) else []
    return [int(absent.argmax()), *map(int, ends)]
