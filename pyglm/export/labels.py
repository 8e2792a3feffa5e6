"""Factors in the graph. Each is known only by where its values lie among any given levels."""

import re
from collections.abc import Callable, Iterator, Sequence
from math import floor, inf, log10, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.data.text import is_number
from pyglm.data.variables import Factor, Level, label
from pyglm.errors import GLMError
from pyglm.export.graph import Column, Node, Search, as_node, band, case, lookup, take

_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d\S*)?")


class Labels(NamedTuple):
    # Each row's position among some levels: their count if it is another, or else missing.
    among: Callable[[Sequence[Level]], Node]
    levels: Sequence[Level] = ()  # all that it can have, in order, if they are known
    text: Node | None = None  # if it is a column as it stands


class Fragment(str):
    """A part of a pasted level, which may not be a value that the fit saw."""


def position(value: Any, levels: Sequence[Level]) -> Node:
    """`Labels.among`, also for a number or a constant."""
    if isinstance(value, Labels):
        return value.among(levels)
    if isinstance(value, Node):
        return _among_numbers(value, levels)
    return as_node(nan if value != value else _places([value], levels)[0])


def is_missing(value: Any) -> Node:
    """As a condition."""
    return (value.text or value.among(()) if isinstance(value, Labels) else value).missing()


def _places(own: Sequence[Level], levels: Sequence[Level]) -> Array:
    found = Factor(None, tuple(own)).positions(levels)
    return np.where(found < 0, len(levels), found)


def coded(code: Node, own: Sequence[Level]) -> Labels:
    """The factor whose level in each row is own[code]."""
    return Labels(lambda levels: take(code, _places(own, levels)), own)


def of_text(name: str) -> Labels:
    text = Node("text", (), Column(name, "labels"))

    def among(levels: Sequence[Level]) -> Node:
        places = {x if isinstance(x, str) else label(x): i for i, x in enumerate(levels)}
        return lookup(Search(text, "eq", list(places)), list(places.values()), len(levels))

    return Labels(among, text=text)


def _among_numbers(x: Node, levels: Sequence[Level]) -> Node:
    places = {key: i for i, level in enumerate(levels) if (key := _number(level)) is not None}
    places = {_in_single(key): i for key, i in places.items()} | places
    keys, source = sorted(places), x.args[0] if x.op == "known" else x
    if source.op == "number" and any(type(key) is int and abs(key) >= 2**53 for key in keys):
        return of_text(source.value.name).among(levels)  # a double would round these
    if all(abs(key) < 2**53 and key == int(key) for key in keys):
        return lookup(Search(x, "eq", keys), [places[key] for key in keys], len(levels))
    # A fraction equals a level with the same label, which has 15 digits: a band around it.
    edges, values = [-inf], [places.get(-inf, len(levels))]
    for key, after in zip(keys, [*keys[1:], inf], strict=True):
        half = 5 * 10.0 ** (floor(log10(abs(key))) - 15) if 0 < abs(key) < inf else 0.0
        low, high = float(label(key)) - half, float(label(key)) + half
        edges += max(min(low, np.nextafter(key, -inf)), edges[-1]), key
        edges[-1] = max(key, min(high, np.nextafter(after, -inf)))
        values += len(levels), places[key]
    return take(band(x, "le", edges), [*values, len(levels)])


def _in_single(key: float) -> float:
    """What a float32 column holds where its level is this fraction, if it can have that level."""
    single = np.float32(key if abs(key) < 2**24 else 0)
    return float(single) if float(str(single)) == key != float(single) else key


def _number(level: Level) -> float | None:
    """The number, truth value or date that has this label, if one has."""
    if not isinstance(level, str):
        return level
    if is_number(level):
        return int(level) if level.lstrip("-").isdecimal() else float(level)
    if _DATE.fullmatch(level):
        return (pd.to_datetime(level, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return {"FALSE": 0, "TRUE": 1, "Inf": inf, "-Inf": -inf}.get(level)


def restricted(x: Any, own: Sequence[Level]) -> tuple[Node, Node]:
    """The position among these levels, missing for any other; and 1 where it is another, or 0."""
    found = position(x, own)
    return take(found, [*range(len(own)), nan]), take(found, [0] * len(own) + [1], 0)


def with_missing_as(x: Any, level: Level) -> Labels:
    def among(levels: Sequence[Level]) -> Node:
        return take(position(x, levels), range(len(levels) + 1), _places([level], levels)[0])

    return Labels(among)


def chosen(test: Node, yes: Any, no: Any) -> Labels:
    def among(levels: Sequence[Level]) -> Node:
        return case((test.equals(0), position(no, levels)), (abs(test) > 0, position(yes, levels)))

    return Labels(among)


def crossed(positions: Sequence[Node], sizes: Sequence[int], cells: Array, values: Array) -> Node:
    """values[i] where the factors' positions are the column cells[:, i]; elsewhere values[-1]."""
    if np.prod(np.add(sizes, 1.0)) >= 2**53:
        raise GLMError("These factors cross too many levels. Make their combinations one column.")
    key = as_node(0.0)
    for own, size in zip(positions, sizes, strict=True):
        key = key * (size + 1) + own
    keys, first = np.unique(np.ravel_multi_index(cells, np.add(sizes, 1)), return_index=True)
    return lookup(Search(key, "eq", keys.tolist()), values[first], values[-1])


def pasted(parts: Sequence[Any], sep: str) -> Labels:
    """paste(), by each way to split a level into its parts, so that no text is built in a row."""

    def among(levels: Sequence[Level]) -> Node:
        words: list[dict[str, int]] = [{} for _ in parts]
        cells, owners = [], []
        for i, level in enumerate(levels):
            for split in _splits(label(level), parts, sep):
                pairs = zip(words, split, strict=True)
                cells.append([own.setdefault(word, len(own)) for own, word in pairs])
                owners.append(i)
        positions = [position(part, list(own)) for part, own in zip(parts, words, strict=True)]
        table = np.array(cells, np.intp).reshape(-1, len(parts)).T
        return crossed(positions, list(map(len, words)), table, np.array([*owners, len(levels)]))

    return Labels(among)


def _splits(text: str, parts: Sequence[Any], sep: str) -> Iterator[tuple[str, ...]]:
    ends = (
        [i for i in range(len(text) + 1) if text.startswith(sep, i)] if parts[1:] else [len(text)]
    )
    for end in ends:
        word = Fragment(text[:end])
        if isinstance(parts[0], Node):
            number = _number(word)
            possible = number is not None and (
                not is_number(word) or word in (label(number), label(float(number)))
            )
        else:
            possible = isinstance(parts[0], Labels) or word == label(parts[0])
        if possible:
            rests = _splits(text[end + len(sep) :], parts[1:], sep) if parts[1:] else [()]
            yield from ((word, *rest) for rest in rests)
