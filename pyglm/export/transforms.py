"""The formula's stateful transforms in the graph. Each takes the state that `formula` fitted."""

from collections.abc import Callable, Sequence
from math import inf, nan
from typing import Any

import numpy as np

from pyglm.export import elementary
from pyglm.export.bases import CellBasis, interpolant, of_columns
from pyglm.export.graph import Node, as_node, band, finite, take
from pyglm.export.labels import Labels, coded
from pyglm.formula.transforms import TRANSFORMS


def _poly(
    x: Node, degree: int, centre: float = 0, alpha: Sequence[float] = (), norm: Sequence[float] = ()
) -> CellBasis:
    z, columns = finite(x) - centre, [as_node(0.0), as_node(1 / norm[0] if norm else 1.0)]
    for k in range(degree):
        previous, current = columns[-2:]
        columns.append(
            ((z - alpha[k]) * current - norm[k] * previous) / norm[k + 1] if norm else z * current
        )
    return of_columns(columns[2:])


def _cut(
    x: Node, ends: list[float], labels: Any, closed: bool, right: bool, ordered: bool
) -> Node | Labels:
    places = {x: i for i, x in enumerate(dict.fromkeys(labels or ()))}
    bands = [nan, *(map(places.__getitem__, labels) if labels else range(1, len(ends))), nan]
    edges, side = list(ends), 0 if right else -1
    if closed and abs(ends[side]) == inf:  # no number lies beyond it
        del edges[side], bands[side]
    elif closed:  # PostgreSQL may read a denormal number as zero, or refuse it
        outwards = -inf if right else inf
        edges[side] = (
            np.nextafter(ends[side], outwards) if ends[side] else 1e-300 * np.sign(outwards)
        )
    code = take(band(x, "le" if right else "lt", edges), bands)
    return code if labels is False else coded(code, list(places))


def _spline(name: str) -> Callable[..., CellBasis]:
    def basis(x: Node, **state: Any) -> CellBasis:
        (low, high), x = state["ends"], finite(x)
        cyclic = state.get("kind") == "cc"
        if cyclic:
            x = low + elementary.divmod_(x - low, as_node(high - low))[1]
        return interpolant(
            lambda points: TRANSFORMS[name].apply(points, **state).values,
            x,
            np.array([low, high, *state["inner"]]),
            state.get("degree", 3),
            linear=not (cyclic or name == "bs"),
        )

    return basis


TRANSFORMED: dict[Callable[..., Any], Callable[..., Any]] = {
    TRANSFORMS["scale"].apply: lambda x, centre, spread: (x - centre) / spread,
    TRANSFORMS["poly"].apply: _poly,
    TRANSFORMS["cut"].apply: _cut,
    **{TRANSFORMS[name].apply: _spline(name) for name in ("bs", "ns", "cr")},  # cr's is cc's too
}
