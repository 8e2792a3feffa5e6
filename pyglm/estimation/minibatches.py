"""Minibatches of rows, wherever the rows live."""

from collections.abc import Iterator

import numpy as np

from pyglm.arrays import Array
from pyglm.design.block import Block
from pyglm.design.one_block import OneBlock
from pyglm.design.rows import Rows


def minibatches(rows: Rows, size: int | None, random: np.random.Generator) -> Iterator[Rows]:
    """One epoch: the blocks in turn, each shuffled and cut into batches of at most `size` rows."""
    size = size or min(max(rows.n // 32, 32), 2048)
    for block in rows.map(_loaded):
        order = random.permutation(len(block.y))
        for chosen in np.array_split(order, -(-len(order) // size)):
            yield OneBlock(_taken(block, np.sort(chosen)), rows.work)


def _taken(block: Block, rows: Array) -> Block:
    values = {name: x[rows] for name, x in block.values.items()}
    return Block(block.dense[:, rows], block.rest.take(rows) if block.rest else None, values)


def _loaded(block: Block) -> Block:
    return Block(block.dense, block.rest, block.values)
