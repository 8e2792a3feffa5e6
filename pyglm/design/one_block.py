"""Rows that are a single block, already loaded."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from pyglm.design.block import Block
from pyglm.design.rows import Rows, add

T = TypeVar("T")


class OneBlock(Rows):
    def __init__(self, block: Block, work: int) -> None:
        self.block, self.n, self.work = block, len(block.y), work

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        yield function(self.block)

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        return function(self.block)
