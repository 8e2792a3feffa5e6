"""Whether the user's own code in a formula gives a row the same value among any other rows."""

from collections.abc import Callable, Iterable

import numpy as np

from pyglm.arrays import Array
from pyglm.data.complete import missing
from pyglm.data.frame import Frame
from pyglm.data.variables import Factor, Multi, Variable, label, take
from pyglm.errors import GLMError

_SOME = 23  # rows


def not_row_wise(name: str) -> GLMError:
    return GLMError(
        f"{name} depends on other rows, so it cannot be evaluated for new rows, or one chunk at a "
        "time. Use mean(), sd(), quantile(), scale(), cut() and the like, which remember what they "
        "learn from all the rows, or compute the column beforehand."
    )


def comparable(variable: Variable) -> Array:
    """Its values as floats, or its labels as text."""
    if isinstance(variable, Factor):
        levels = [variable.levels[code] if code >= 0 else "" for code in variable.codes]
        return np.array([label(float(x) if type(x) is int else x) for x in levels])
    return (variable.values if isinstance(variable, Multi) else variable).astype(float)


def agree(here: Array, there: Array) -> bool:
    if here.dtype.kind != "f" or there.dtype.kind != "f" or here.shape != there.shape:
        blank = all(np.isin(x.astype(str), ("", "nan")).all() for x in (here, there))
        return blank or np.array_equal(here, there)
    size = np.abs(there[np.isfinite(there)]).max(initial=0)
    return np.allclose(here, there, rtol=0, atol=1e-6 * size, equal_nan=True)


def is_row_wise(
    evaluate: Callable[[Frame], Variable], frame: Frame, columns: Iterable[str], whole: Variable
) -> bool:
    """Try it on a few rows, and alone on those where it or a column is extreme or missing."""
    series = {name: frame.series(name) for name in columns}
    alone = {
        row for variable in (whole, *map(frame.variable, series)) for row in _extremes(variable)
    }
    some = np.unique(np.linspace(0, frame.n - 1, min(_SOME, frame.n // 2)).astype(int))[::-1]
    trials = [some, *(np.array([row]) for row in alone)]
    for rows in trials:
        try:
            found = evaluate(
                Frame(
                    {k: x.iloc[rows] if hasattr(x, "iloc") else x[rows] for k, x in series.items()}
                )
            )
        except GLMError:
            if rows is some:  # it may hold the fit's own values, and so need as many rows
                trials.append(np.roll(np.arange(frame.n), 1))
            continue
        if not agree(comparable(found), comparable(take(whole, rows))):
            return False
    return True


def _extremes(variable: Variable) -> list[int]:
    values: Array = (
        variable.values[:, 0]
        if isinstance(variable, Multi)
        else getattr(variable, "codes", variable)
    )
    gaps = missing(variable)
    known = np.flatnonzero(~gaps) if gaps.any() else None
    if known is None:
        return [int(values.argmin()), int(values.argmax())]
    ends = [known[values[known].argmin()], known[values[known].argmax()]] if len(known) else []
    return [int(gaps.argmax()), *map(int, ends)]
