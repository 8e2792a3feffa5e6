"""A rough inverse of X'WX on a face, for weights that stay the same along a path.

It is edited as columns come and go, and spares conjugate gradients most of their steps.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pyglm.arrays import Array

Product = Callable[[Array], Array]

_RIDGE = 1e-4  # on columns of unit size, so that single precision is enough


class Inverse:
    """Each column of the face has a slot in `matrix`, whose other rows and columns are zero."""

    def __init__(self, columns: int, room: int) -> None:
        self.matrix = np.zeros((room, room), np.float32)
        self.slot, self.owner, self.used = np.full(columns, -1), np.full(room, -1), 0

    def on(self, face: Any, weigh: Product, diagonal: Array) -> Product | None:
        """About v -> H^-1 v, where H = face weigh(face') for `Coarse` columns; if it can be had."""
        if len(diagonal) > len(self.owner):
            return None
        scales, slots, unwanted = diagonal**-0.5, self.slot[face.chosen], self.owner >= 0
        unwanted[slots[slots >= 0]] = False
        try:
            if unwanted.any():
                self._drop(np.flatnonzero(unwanted))
            if len(new := np.flatnonzero(slots < 0)):
                rows = map(weigh, face[new].toarray() * scales[new, None])
                self._add(face.chosen, new, np.array([face @ row for row in rows]) * scales)
        except np.linalg.LinAlgError:  # rounding has piled up, so start afresh next time
            self.matrix[:], self.slot[:], self.owner[:] = 0, -1, -1
            return None
        return partial(self._product, self.slot[face.chosen], scales)

    def _product(self, slots: Array, scales: Array, v: Array) -> Array:
        spread, v = np.zeros(self.used, np.float32), v * scales
        size = abs(v).max()
        spread[slots] = v / size
        return (self.matrix[: self.used, : self.used] @ spread)[slots] * (size * scales)

    def _drop(self, slots: Array) -> None:
        rows = self.matrix[slots, : self.used]
        self._update(rows, rows[:, slots], -1)
        self.matrix[slots], self.matrix[:, slots] = 0, 0
        self.slot[self.owner[slots]], self.owner[slots] = -1, -1

    def _add(self, columns: Array, new: Array, products: Array) -> None:
        """Border the matrix, given the products of the `new` ones among the face's `columns`."""
        slots = np.flatnonzero(self.owner < 0)[: len(new)]
        self.used = m = max(self.used, slots[-1] + 1)
        self.slot[columns[new]], self.owner[slots] = slots, columns[new]
        border = np.zeros((len(new), m), np.float32)
        border[:, self.slot[columns]] = products
        slopes = border @ self.matrix[:m, :m]
        left = products[:, new] + _RIDGE * np.eye(len(new)) - slopes @ border.T
        slopes[np.arange(len(new)), slots] = -1
        self._update(slopes, left, 1)

    def _update(self, rows: Array, square: Array, sign: int) -> None:
        """Add sign * rows' square^-1 rows."""
        half = np.linalg.inv(np.linalg.cholesky(square)).astype(np.float32) @ rows
        self.matrix[: self.used, : self.used] += (sign * half.T) @ half
