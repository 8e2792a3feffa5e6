"""Small charts as SVG elements, which need no plotting library and hold text only as text."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from pyglm.arrays import Array
from pyglm.effects.bands import Spell
from pyglm.rating.cells import round_step

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 480, 62, 468, 30, 230
_LETTER = 6.2  # about the width of one, in pixels
_LONGEST = 18  # label


class Series(NamedTuple):
    name: str
    style: str  # a class of the style sheet
    y: Array
    line: bool = True
    dots: bool = True


def element(parent: Element, tag: str, text: object = None, **attributes: object) -> Element:
    """`class_` is the attribute class."""
    pairs = ((key.rstrip("_").replace("_", "-"), value) for key, value in attributes.items())
    child = SubElement(
        parent, tag, {k: f"{v:.1f}" if isinstance(v, float) else str(v) for k, v in pairs}
    )
    child.text = None if text is None else str(text)
    return child


def chart(
    parent: Element,
    title: str,
    x: Array | Sequence[str],
    series: list[Series],
    error_bars: Array | None = None,
    exposure: Array | None = None,
    spell: Spell | None = None,
) -> None:
    """Over numbers, or over labels at even steps. Values that are not finite are left out."""
    svg = element(parent, "svg", role="img", aria_label=title)
    if isinstance(x, np.ndarray):
        across, depth = _scale(svg, x, _LEFT, _RIGHT, x, spell=spell)[0], 22.0
    else:
        across, depth = _labels(svg, x)
    svg.set("viewBox", f"0 0 {_WIDTH} {_BOTTOM + depth:.0f}")
    floor = _BOTTOM
    if exposure is not None:
        floor, width = _BOTTOM - 44, 0.8 * (_RIGHT - _LEFT) / len(across)
        for place, height in zip(across, 36 * exposure / (exposure.max() or 1), strict=True):
            element(
                svg, "rect", x=place - width / 2, y=_BOTTOM - height, width=width, height=height
            )
    values = np.concatenate([own.y for own in series])
    bars = np.empty((2, 0)) if error_bars is None else error_bars
    ups = _scale(svg, _shown(values, bars), floor, _TOP, *(own.y for own in series), bars)
    for place, low, high in zip(across, *ups[-1], strict=False):
        if np.isfinite(low + high):
            element(svg, "path", d=f"M{place:.1f} {low:.1f}V{high:.1f}", class_="actual")
    for own, up in zip(series, ups, strict=False):
        points = np.column_stack([across, up])[np.isfinite(own.y)].tolist()
        if own.line:
            path = " ".join(f"{a:.1f},{b:.1f}" for a, b in points)
            element(svg, "polyline", points=path, class_=own.style)
        for a, b in points if own.dots else ():
            element(svg, "circle", cx=a, cy=b, r=2.5, class_=own.style)
    _legend(svg, [own[:2] for own in series] + [("Exposure", "faint")] * (exposure is not None))


def _shown(values: Array, bars: Array) -> Array:
    """The range to draw. A small group's long error bar is cut, so as not to flatten the rest."""
    finite = values[np.isfinite(values)]
    if not len(finite) or not np.ptp(finite):
        return np.append(finite, bars)
    return np.append(
        finite, bars.clip(finite.min() - np.ptp(finite), finite.max() + np.ptp(finite))
    )


def _scale(
    svg: Element, shown: Array, start: float, end: float, *values: Array, spell: Spell | None = None
) -> list[Array]:
    """Draw an axis that covers what is shown, and give the positions of values on it."""
    shown = shown[np.isfinite(shown)]
    low, high = (shown.min(), shown.max()) if len(shown) else (0.0, 1.0)
    if high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    step = round_step(high - low, 4 if spell else 6)
    ticks = step * np.arange(np.floor(low / step + 1e-9), np.ceil(high / step - 1e-9) + 1)
    for tick, place in zip(ticks, np.linspace(start, end, len(ticks)).tolist(), strict=True):
        name = f"{tick + 0.0:.10g}" if 0 < abs(tick) < 1e7 else f"{tick + 0.0:.3g}"
        name = spell(tick) if spell else name
        if start > end:
            element(svg, "path", d=f"M{_LEFT} {place:.1f}H{_RIGHT}", class_="grid")
            element(svg, "text", name, x=_LEFT - 6, y=place + 4, text_anchor="end")
        else:
            side = "end" if place == end and len(name) > 3 else "middle"
            element(svg, "text", name, x=place, y=_BOTTOM + 16, text_anchor=side)
    return [np.interp(x, ticks[[0, -1]], [start, end]) for x in values]


def _labels(svg: Element, names: Sequence[str]) -> tuple[Array, float]:
    """Their places, and the depth that they take."""
    room = (_RIGHT - _LEFT) / len(names)
    places = _LEFT + room * (np.arange(len(names)) + 0.5)
    short = [x if len(x) <= _LONGEST else f"{x[: _LONGEST - 7]}…{x[-6:]}" for x in names]
    width = _LETTER * max(map(len, short))
    for place, name in zip(places.tolist(), short, strict=True):
        turn = f"translate({place + 3:.1f} {_BOTTOM + 10}) rotate(-55)"
        if width < room:
            element(svg, "text", name, x=place, y=_BOTTOM + 16, text_anchor="middle")
        else:
            element(svg, "text", name, transform=turn, text_anchor="end")
    return places, 22.0 if width < room else 22 + 0.95 * width


def _legend(svg: Element, entries: list[tuple[str, str]]) -> None:
    left = float(_LEFT)
    for name, style in entries:
        element(svg, "circle", cx=left + 4, cy=11, r=3.5, class_=style)
        element(svg, "text", name, x=left + 13, y=15)
        left += 28 + _LETTER * len(name)
