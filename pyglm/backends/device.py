"""Rows held as PyTorch tensors, on a GPU or any other of its devices."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate, pairwise, starmap
from typing import Any, TypeVar

import numpy as np

from pyglm.arrays import Array, beside, to_host
from pyglm.backends.chunked import spread_positions
from pyglm.design.block import Block
from pyglm.design.codes import Codes
from pyglm.design.rows import Rows, add
from pyglm.errors import GLMError, not_installed

T = TypeVar("T")

BLOCK_VALUES = 2**27  # a gigabyte: enough to hide the cost of launching each operation


def find_device(name: Any) -> Any:
    """The PyTorch device of this name, if it is there and computes in double precision."""
    try:
        import array_api_compat  # noqa: F401
        import torch
    except ImportError as error:
        raise not_installed(f"device={name!r}", str(error.name).replace("_", "-"), "gpu") from None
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
        return _coalesced(parts, self.work)

    def with_values(self, **values: Array) -> Rows:
        def extended(load: Callable[[], Block], rows: slice) -> Block:
            block = load()
            added = {name: beside(x[rows].astype(float), block.y) for name, x in values.items()}
            return block.with_values(**added)

        ends = pairwise(accumulate(self.map(lambda block: len(block.y)), initial=0))
        pairs = zip(self.blocks, starmap(slice, ends), strict=True)
        return DeviceRows([partial(extended, *pair) for pair in pairs], self.n, self.work)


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
        return _coalesced(map(partial(_uploaded, device), rows.map(_loaded)), rows.work)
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
    return Block(block.dense_rows(rows), block.rest and block.rest.take(rows), values)


def _coalesced(blocks: Iterable[Block], work: int) -> DeviceRows:
    """Small blocks, joined into large ones."""
    joined, waiting, rows = list[Block](), [], 0
    for block in blocks:
        waiting.append(block)
        rows += len(block.y)
        if rows * work >= BLOCK_VALUES:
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
