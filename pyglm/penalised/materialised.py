"""The model matrix, materialised in memory."""

import numpy as np

from pyglm.arrays import Array, to_host
from pyglm.design.block import Block
from pyglm.design.codes import Codes
from pyglm.design.matrices import Matrix, with_data
from pyglm.design.one_block import OneBlock
from pyglm.design.sparse import Sparse
from pyglm.design.working import WorkingDesign


class Materialised(OneBlock):
    """The transposed model matrix `columns`, dense or CSR, with the response and other `values`."""

    def __init__(self, columns: Matrix, values: dict[str, Array]) -> None:
        self.columns, self.dense = columns, type(columns) is np.ndarray
        if self.dense:
            block = Block(columns, None, values)
        else:
            block = Block(np.empty((0, columns.shape[1])), Sparse(columns.T), values)
        super().__init__(block, columns.shape[0])

    @classmethod
    def of(cls, working: WorkingDesign) -> "Materialised":
        """The columns of a working design, in the rows of positive weight."""
        from scipy import sparse

        coding = sparse.csr_array(working.coding.T)
        n = working.rows.reduce(lambda block: int((block.weights > 0).sum()))
        columns, parts, values, done = None, [], [], 0
        for part, block_values in working.rows.map(lambda block: coded(coding, block)):
            if type(part) is np.ndarray:
                columns = np.empty((working.size, n)) if columns is None else columns
                columns[:, done : done + part.shape[1]] = part
                done += part.shape[1]
            else:
                parts.append(part)
            values.append(block_values)
        columns = sparse.hstack(parts, format="csr") if parts else columns
        return cls(columns, {name: np.concatenate([v[name] for v in values]) for name in values[0]})

    def squares(self, w: Array) -> Array:
        """Each column's weighted sum of squares."""
        if self.dense:
            return np.einsum("ji,ji,i->j", self.columns, self.columns, w)
        return with_data(self.columns, self.columns.data**2) @ w


class ColumnCache:
    """A contiguous copy of a subset of the columns, updated by copying only the new ones."""

    def __init__(self, matrix: Materialised) -> None:
        self.matrix, self.order, self.buffer = matrix, np.empty(0, np.intp), np.empty((0, matrix.n))

    def take(self, wanted: Array) -> tuple[Array, Materialised]:
        """The positions of the `wanted` columns, and a view of them that lasts until the next call.

        The first stays first for as long as it is wanted.
        """
        whole, k = self.matrix, int(wanted.sum())
        if k == whole.work:
            return np.arange(k), whole
        if not whole.dense:
            order = np.flatnonzero(wanted)
            return order, Materialised(whole.columns[order], whole.block.values)
        if k > len(self.buffer):
            self.order, self.buffer = self.order[:0], np.empty((min(4 * k, whole.work), whole.n))
        staying = np.flatnonzero(wanted[self.order[:k]])
        order, vacant, new = np.empty(k, np.intp), np.ones(k, bool), wanted.copy()
        order[staying], vacant[staying], new[self.order[staying]] = self.order[staying], 0, 0
        order[vacant] = np.flatnonzero(new)
        self.order, self.buffer[:k][vacant] = order, whole.columns[order[vacant]]
        return order, Materialised(self.buffer[:k], whole.block.values)


def coded(coding: Matrix, block: Block) -> tuple[Matrix, dict[str, Array]]:
    """`coding` times the raw columns of a block, and its values, in the rows that have weight."""
    from scipy import sparse

    raw, rest = to_host(block.dense), block.rest
    if isinstance(rest, Sparse):
        raw = sparse.vstack([sparse.csr_array(raw), rest.matrix.T], format="csr")
    elif isinstance(rest, Codes):
        raw = sparse.vstack([sparse.csr_array(raw), _indicators(rest)], format="csr")
    values = {name: to_host(x) for name, x in block.values.items()}
    if block.zero_weight is None:
        return coding @ raw, values
    used = np.flatnonzero(values["wt"])
    return coding @ raw[:, used], {name: x[used] for name, x in values.items()}


def _indicators(rest: Codes) -> Matrix:
    from scipy import sparse

    codes, multipliers = to_host(rest.codes), to_host(rest.multipliers)
    groups, n = codes.shape
    values = np.concatenate([np.ones(n) if by < 0 else multipliers[by] for by in rest.by])
    return sparse.csr_array(
        (values, (codes.ravel(), np.tile(np.arange(n), groups))), (rest.width, n)
    )
