"""Rows held as PyTorch tensors, on a GPU or any other of its devices."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from pyglm.arrays import Array, beside, namespace, to_host
from pyglm.design import tensor_kernels
from pyglm.design.block import Block
from pyglm.design.codes import Codes
from pyglm.design.rows import Rows, add
from pyglm.errors import GLMError
from pyglm.sources.chunked import spread_positions

T = TypeVar("T")

_BLOCK_VALUES = 2**27  # a gigabyte: enough to hide the cost of launching each operation


def find_device(name: Any) -> Any:
    """The PyTorch device of this name, if it is there and computes in double precision."""
    try:
        import array_api_compat  # noqa: F401
        import torch
    except ImportError as error:
        raise GLMError(
            f"device={name!r} needs {error.name}: pip install 'pyglm-stats[gpu]'."
        ) from None
    try:
        return torch.zeros(1, dtype=torch.float64, device=name).device
    except (AssertionError, RuntimeError, TypeError, ImportError) as error:
        raise GLMError(
            f"device={name!r} is not available ({str(error).splitlines()[0]}). "
            "Leave device= out to fit on the CPU."
        ) from None


class DeviceRows(Rows):
    """Blocks of tensors, worked on in turn: the device is what is parallel."""

    largest_sample = 2**27

    def __init__(self, blocks: Sequence[Callable[[], Block]], n: int, work: int) -> None:
        self.blocks, self.n, self.work = blocks, n, work
        self.device = blocks[0]().y.device

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        return (function(block()) for block in self.blocks)

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        return reduce(combine, self.map(function))

    def sample(self, size: int) -> Rows:
        parts = self.map(lambda block: _take(block, spread_positions(len(block.y), size / self.n)))
        return _held(parts, self.work)


def solver_on(device: Any, matrix: Array) -> Callable[[Array], Array] | None:
    """The function v -> inverse(matrix) v, worked on a device; None unless positive definite."""
    import torch

    lower, failed = torch.linalg.cholesky_ex(torch.tensor(matrix, device=device))
    if failed:
        return None
    identity = torch.eye(len(matrix), dtype=lower.dtype, device=device)
    root = torch.linalg.solve_triangular(lower, identity, upper=False)
    return lambda v: to_host(root.T @ (root @ beside(v, root)))


def on_device(rows: Rows, name: Any) -> Rows:
    """A copy of any rows on a device."""
    device = find_device(name)
    import torch

    try:
        return _held(map(partial(_uploaded, device), rows.map(_loaded)), rows.work)
    except torch.OutOfMemoryError:
        raise GLMError(
            f"The {rows.n:,} rows do not fit in the memory of device={name!r}. "
            "Leave device= out to fit on the CPU."
        ) from None


def _loaded(block: Block) -> Block:
    if block.rest is None or isinstance(block.rest, Codes):
        return Block(block.dense, block.rest, block.values)
    return Block(np.concatenate([block.dense, block.rest.dummies()]), None, block.values)


def _uploaded(device: Any, block: Block) -> Block:
    import torch

    move, rest = partial(torch.tensor, device=device), block.rest
    if isinstance(rest, Codes):
        rest = replace(
            rest, codes=move(rest.codes.astype(np.int32)).long(), multipliers=move(rest.multipliers)
        )
    return Block(move(block.dense), rest, {name: move(x) for name, x in block.values.items()})


def _take(block: Block, positions: Array) -> Block:
    import torch

    rows = torch.as_tensor(positions, device=block.y.device)
    values = {name: x[rows] for name, x in block.values.items()}
    if type(block) is _InPlace:
        return Block(_centred(block.X[rows], block.X.new_zeros(block.X.shape[1])), None, values)
    return Block(block.dense.T[rows].T, block.rest and block.rest.take(rows), values)


def _held(blocks: Iterable[Block], work: int) -> DeviceRows:
    """Small blocks, joined into large ones."""
    joined, waiting, rows = list[Block](), [], 0
    for block in blocks:
        waiting.append(block)
        rows += len(block.y)
        if rows * work >= _BLOCK_VALUES:
            joined, waiting, rows = [*joined, _joined(waiting)], [], 0
    joined += [_joined(waiting)] if waiting else []
    return DeviceRows(
        [partial(_same, block) for block in joined], sum(len(b.y) for b in joined), work
    )


def _same(block: Block) -> Block:
    return block


def _joined(blocks: list[Block]) -> Block:
    import torch

    first = blocks[0]
    rest = first.rest and first.rest.stack([block.rest for block in blocks])
    values = {name: torch.cat([block.values[name] for block in blocks]) for name in first.values}
    return Block(torch.cat([block.dense.T for block in blocks]).T, rest, values)


def tensor_rows(X: Array, centre: Array, values: dict[str, Array]) -> DeviceRows:
    """The rows of a matrix that is on a device already, left where they are."""
    import torch

    kind = _InPlace if X.dtype == torch.float64 and not centre.any() else _Centred
    centre = torch.tensor(centre, device=X.device)
    values = {
        name: torch.asarray(x, device=X.device, copy=True).double() for name, x in values.items()
    }
    n, work = len(X), X.shape[1] + 1
    size = max(_BLOCK_VALUES // work, 1) if X.is_cuda else max(2**20 // work, 1024)
    runs = [slice(start, start + size) for start in range(0, n, size)]
    return DeviceRows([partial(kind, X, centre, values, run) for run in runs], n, work)


class _Centred(Block):
    def __init__(self, X: Array, centre: Array, values: dict[str, Array], rows: slice) -> None:
        self.X = X[rows]
        super().__init__(
            partial(_centred, self.X, centre), None, {k: x[rows] for k, x in values.items()}
        )


class _InPlace(_Centred):
    """The products straight from X, until something has asked for the dense columns."""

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
        square[:, 0], square[1:, 1:] = edge, tensor_kernels.gram(self.X.T, w)
        return square


def _centred(X: Array, centre: Array) -> Array:
    import torch

    dense = centre.new_empty((len(X), 1 + len(centre)))
    dense[:, 0] = 1.0
    torch.sub(X, centre, out=dense[:, 1:])
    return dense.T
