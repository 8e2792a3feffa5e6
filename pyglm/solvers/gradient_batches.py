"""Minibatches of rows, wherever the rows live."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.design.rows import Rows, add

T = TypeVar("T")


class Batch(Rows):
    """A few rows of a block."""

    def __init__(self, block: Block, chosen: Array, work: int) -> None:
        values = {name: x[chosen] for name, x in block.values.items()}
        rest = block.rest.take(chosen) if block.rest else None
        self.block = Block(block.dense[:, chosen], rest, values)
        self.n, self.work = len(chosen), work

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        yield function(self.block)

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        return function(self.block)


def minibatches(rows: Rows, size: int | None, random: np.random.Generator) -> Iterator[Batch]:
    """One epoch: the blocks in turn, each shuffled and cut into batches of at most `size` rows."""
    size = size or min(max(rows.n // 32, 32), 2048)
    for block in rows.map(_loaded):
        order = random.permutation(len(block.y))
        for chosen in np.array_split(order, -(-len(order) // size)):
            yield Batch(block, np.sort(chosen), rows.work)


def _loaded(block: Block) -> Block:
    return Block(block.dense, block.rest, block.values)
