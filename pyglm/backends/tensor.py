"""The rows of a tensor that is on a device already, left where they are."""

from functools import partial

from pyglm.arrays import Array, beside, namespace
from pyglm.backends.device import BLOCK_VALUES, DeviceRows
from pyglm.design import loops
from pyglm.design.block import Block


def tensor_rows(X: Array, centre: Array, values: dict[str, Array]) -> DeviceRows:
    import torch

    kind = _InPlace if X.dtype == torch.float64 and not centre.any() else _Centred
    centre = torch.tensor(centre, device=X.device)
    values = {
        name: torch.asarray(x, device=X.device, copy=True).double() for name, x in values.items()
    }
    n, work = len(X), X.shape[1] + 1
    size = max(BLOCK_VALUES // work, 1) if X.is_cuda else max(2**20 // work, 1024)
    slices = [slice(start, start + size) for start in range(0, n, size)]
    return DeviceRows([partial(kind, X, centre, values, rows) for rows in slices], n, work)


class _Centred(Block):
    def __init__(self, X: Array, centre: Array, values: dict[str, Array], rows: slice) -> None:
        self.X = X[rows]
        super().__init__(
            partial(_centred, self.X, centre), None, {k: x[rows] for k, x in values.items()}
        )


class _InPlace(_Centred):
    """The products straight from X, until something has asked for the dense columns."""

    def dense_rows(self, rows: Array) -> Array:
        return _centred(self.X[rows], self.X.new_zeros(self.X.shape[1]))

    def matvec(self, raw: Array) -> Array:
        if not callable(self._dense):
            return super().matvec(raw)
        raw = beside(raw, self.X)
        return self.X @ raw[1:] + raw[0]

    def rmatvec(self, v: Array) -> Array:
        if not callable(self._dense):
            return super().rmatvec(v)
        return namespace(v).concat([v.sum(0)[None], self.X.T @ v])

    def _dense_gram(self, w: Array) -> Array:
        if not callable(self._dense):
            return super()._dense_gram(w)
        edge = self.rmatvec(w)
        square = edge.expand(len(edge), -1).clone()
        square[:, 0], square[1:, 1:] = edge, loops.device_gram(self.X.T, w)
        return square


def _centred(X: Array, centre: Array) -> Array:
    import torch

    dense = centre.new_empty((len(X), 1 + len(centre)))
    dense[:, 0] = 1.0
    torch.sub(X, centre, out=dense[:, 1:])
    return dense.T
