"""The multinomial's Z'WZ as a sum over pairs of classes, which avoids cancellation.

diag(p) - pp' is the sum over j < k of p[j] p[k] (e[j] - e[k]) (e[j] - e[k])'.
"""

import numpy as np

from pyglm.arrays import Array, namespace
from pyglm.design.block import Block
from pyglm.families.stacked import GramBlocks, index_pairs

_TILE_VALUES = 120_000  # which stay in the cache
_MOST_VALUES = 2**23  # in a tile, however short that makes it
_FEW_VALUES = 30_000  # for which picking rows by index is quicker than a loop

Factors = tuple[Array, Array]


def pairwise_gram(block: Block, *factors: Factors) -> GramBlocks:
    """Z'WZ for each pair of classes j < k, with weight the sum of a[j] b[k] over the `factors`."""
    xp, classes, columns = namespace(block.y), len(factors[0][0]), len(block.dense)
    first, second = index_pairs(classes)
    if block.rest is None and (columns <= len(first) or (columns < 32 and not block.compiled)):
        sums = (_by_columns if classes > columns**2 + 16 else _by_tiles)(block.dense, factors)
        tables = xp.empty((len(first), columns, columns), dtype=sums.dtype, device=sums.device)
        left, right = index_pairs(columns, 0)
        tables[:, left, right] = tables[:, right, left] = sums
        return GramBlocks(tables, tables[:, 0, :0])
    pairs = zip(first, second, strict=True)
    weights = (_summed([a[j] * b[k] for a, b in factors]) for j, k in pairs)
    return GramBlocks(*map(xp.stack, zip(*map(block.gram, weights), strict=True)))


def _summed(parts: list[Array]) -> Array:
    return sum(parts[1:], parts[0])


def _by_tiles(dense: Array, factors: tuple[Factors, ...]) -> Array:
    """The weights of every pair times the products of every two columns."""
    (k, m), count = dense.shape, len(index_pairs(len(factors[0][0]))[0])
    row = count + k * (k + 1) // 2
    wanted = max(_TILE_VALUES // row, 512) if type(dense) is np.ndarray else m
    step, total = max(min(wanted, _MOST_VALUES // row), 8), 0.0
    for start in range(0, max(m, 1), step):
        x, rows = dense[:, start : start + step], slice(start, start + step)
        weights = _summed([_crossed(a[:, rows], b[:, rows], 1) for a, b in factors])
        total += weights @ _crossed(x, x, 0).T
    return total


def _by_columns(dense: Array, factors: tuple[Factors, ...]) -> Array:
    """The same without forming those weights, where classes are many and columns few."""
    pairs, products = index_pairs(len(factors[0][0])), _crossed(dense, dense, 0)
    sums = [_summed([(a * x) @ b.T for a, b in factors])[pairs] for x in products]
    return namespace(dense).stack(sums).T


def _crossed(a: Array, b: Array, min_distance: int) -> Array:
    """a[j] b[k] for each k >= j + min_distance."""
    xp, (first, second) = namespace(a), index_pairs(len(a), min_distance)
    if len(first) * a.shape[1] <= _FEW_VALUES:
        return a[first] * b[second]
    out, start = xp.empty((len(first), a.shape[1]), dtype=a.dtype, device=a.device), 0
    for j in range(len(a) - min_distance):
        stop = start + len(a) - j - min_distance
        xp.multiply(a[j], b[j + min_distance :], out=out[start:stop])
        start = stop
    return out


def assembled(sums: GramBlocks, classes: int) -> Array:
    """The information matrix, from the Gram matrices of the pairs of classes."""
    tables, (first, second) = sums.squares(), index_pairs(classes)
    width = tables.shape[1]
    n = classes - 1  # the pairs with the first class come first
    blocks = np.zeros((n, width, n, width))
    j, k, each = first[n:] - 1, second[n:] - 1, np.arange(n)
    blocks[j, :, k] = blocks[k, :, j] = -tables[n:]
    blocks[each, :, each] = tables[:n] - blocks.sum(0).swapaxes(0, 1)
    return sums.bordered(blocks.reshape(n * width, n * width))
