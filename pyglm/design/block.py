"""A block of rows, small enough for the cache: the unit that every sum is taken over."""

from collections.abc import Callable
from copy import copy
from typing import Any, Protocol, Self

import numpy as np

from pyglm.arrays import Array, beside, contiguous, namespace
from pyglm.design import costs, kernels, loops

EFFECTS = "effects"  # the key of the fitted share of eta of absorbed and random terms
LEVEL = "level "  # how the keys of their codes begin


class Rest(Protocol):
    """The columns that are not dense: factor codes or a sparse matrix."""

    @property
    def width(self) -> int: ...
    @property
    def absorbed(self) -> int: ...
    @property
    def compiled(self) -> bool: ...
    @property
    def work(self) -> int: ...
    def take(self, rows: slice | Array) -> Self: ...
    @staticmethod
    def stack(parts: Any) -> Any: ...
    def dummies(self) -> Array: ...
    def add_matvec(self, coef: Array, out: Array) -> None: ...
    def rmatvec(self, v: Array) -> Array: ...
    def gram(self, w: Array, dense: Array) -> tuple[Array, Array, Array]: ...


def _product(a: Array, b: Array) -> Array:
    """a @ b. On a few hundred rows NumPy's `dot` takes half the time."""
    return a.dot(b) if type(a) is np.ndarray else a @ b


def _total_offset(offset: Array | None, effects: Array) -> Array:
    """Effects with a column for each class after the first give a table of all the classes."""
    if effects.ndim == 2:
        effects = np.vstack([np.zeros(len(effects)), effects.T])
        if offset is not None and offset.ndim == 1:
            effects[1:] += offset
            return effects
    return effects if offset is None else offset + effects


class Block:
    """Raw columns Z, with each row's response, weight and offset.

    Z is a column of ones, the centred numeric columns, and the rest. The model matrix is Z times
    a small matrix (see `Design`), so contrasts never touch the rows. Treat a block as read-only.
    """

    def __init__(
        self,
        dense: Array | Callable[[], Array],
        rest: Rest | None,
        values: dict[str, Array],
        compiled: bool = False,
    ) -> None:
        self._dense, self.rest, self.compiled = dense, rest, compiled
        self._set_values(values)

    def _set_values(self, values: dict[str, Array]) -> None:
        self.values = values  # y, wt, offset, trials, freq: any may be absent
        self.y: Array = values.get("y")
        self.wt: Array | None = values.get("wt")
        self.offset: Array | None = values.get("offset")  # all of eta that is not Zb
        if (effects := values.get(EFFECTS)) is not None:
            self.offset = _total_offset(self.offset, effects)
        # Rows of weight zero, if there are any.
        self.zero_weight: Array | None = None if self.wt is None or self.wt.all() else self.wt == 0

    @property
    def dense(self) -> Array:
        """The dense columns, transposed. They are loaded only if a sum needs them."""
        if callable(self._dense):
            self._dense = self._dense()
        return self._dense

    def dense_rows(self, rows: Array) -> Array:
        """The dense columns of some rows."""
        return self.dense.T[rows].T

    @property
    def weights(self) -> Array:
        """The prior weights, also where all are 1."""
        return namespace(self.y).ones_like(self.y) if self.wt is None else self.wt

    def weigh(self, v: Array) -> Array:
        """`v` times the prior weights."""
        return v if self.wt is None else v * self.wt

    def total(self, v: Array) -> float:
        """The sum of `v` times the prior weights."""
        return float(v.sum() if self.wt is None else v @ self.wt)

    def with_values(self, **values: Array) -> "Block":
        block = copy(self)
        block._set_values({**self.values, **values})
        return block

    def with_columns(self, columns: Array) -> "Block":
        """This block with more dense columns in front."""
        block = copy(self)
        block._dense = contiguous(namespace(columns).concat([columns, self.dense]))
        return block

    def matvec(self, raw: Array) -> Array:
        """Zb. If b has several columns, each of the result's is contiguous."""
        dense = self.dense
        raw = beside(raw, dense)
        own = raw[: len(dense)]
        out = (own.T @ dense).T if raw.ndim > 1 else _product(own, dense)
        if self.rest is not None:
            self.rest.add_matvec(raw[len(dense) :], out)
        return out

    def eta(self, raw: Array) -> Array:
        """Zb plus the offset."""
        eta = self.matvec(raw)
        if self.offset is not None:
            eta += self.offset
        return eta

    def rmatvec(self, v: Array) -> Array:
        """Z'v; v may have several columns."""
        sums = _product(self.dense, v)
        return sums if self.rest is None else namespace(v).concat([sums, self.rest.rmatvec(v)])

    def gram(self, w: Array) -> tuple[Array, Array]:
        """Z'WZ without the absorbed factor's columns, and the diagonal of that factor's block."""
        square = self._dense_gram(w)
        if self.rest is None:
            return square, w[:0]
        xp = namespace(w)
        with_dense, among_rest, diagonal = self.rest.gram(w, self.dense)
        k, kept = len(square), among_rest.shape[1]
        table = xp.empty((k + len(with_dense), k + kept), dtype=w.dtype, device=w.device)
        table[:k, :k], table[:k, k:] = square, with_dense[:kept].T
        table[k:, :k], table[k:, k:] = with_dense, among_rest
        return table, diagonal

    def _dense_gram(self, w: Array) -> Array:
        dense = self.dense
        if type(dense) is not np.ndarray:
            return loops.device_gram(dense, w)
        k = len(dense)
        if self.compiled and k <= costs.COMPILED_GRAM_COLUMNS:
            padded = np.zeros((k + 2, k + 2))
            kernels.gram(dense, w, padded)
            return padded[:k, :k]
        if k > costs.SYMMETRIC_GRAM_COLUMNS and w.min() >= 0:
            scaled = dense * np.sqrt(w)
            return scaled @ scaled.T  # which NumPy knows to be symmetric: half the work
        if k <= costs.DOT_GRAM_COLUMNS and len(w) > costs.ALIGNED_ROWS:
            return np.vecdot(dense[:, None], dense * w)
        return dense.dot((dense * w).T)
