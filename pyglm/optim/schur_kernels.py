"""The two loops of a sparse Schur complement.

The entries of a level of the eliminated term run from `first[level]`, by ascending column. Entry
(i, j) of the complement's lower triangle is at `rows[i] + places[j]`, both given by entry.
"""

from pyglm.arrays import Array
from pyglm.design.compiled import compiled


@compiled
def subtract_products(
    first: Array, rows: Array, places: Array, left: Array, right: Array, out: Array
) -> None:
    """Subtract left' right from the complement."""
    for level in range(len(first) - 1):
        start, stop = first[level], first[level + 1]
        own, values = places[start:stop], right[start:stop]
        for e in range(stop - start):
            row, scale = out[rows[start + e] :], left[start + e]
            for f in range(e + 1):
                row[own[f]] -= scale * values[f]


@compiled
def sampled_product(
    first: Array, rows: Array, places: Array, left: Array, symmetric: Array, out: Array
) -> None:
    """Add to `out` the entries of left times the symmetric matrix that `left` has itself."""
    for level in range(len(first) - 1):
        start, stop = first[level], first[level + 1]
        own, values, target = places[start:stop], left[start:stop], out[start:stop]
        for e in range(stop - start):
            row, scale = symmetric[rows[start + e] :], values[e]
            total = scale * row[own[e]]
            for f in range(e):
                entry = row[own[f]]
                total += entry * values[f]
                target[f] += entry * scale
            target[e] += total
