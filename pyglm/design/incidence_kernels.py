"""The compiled loops over the rows of several absorbed factors."""

import numpy as np

from pyglm.arrays import Array
from pyglm.design.compiled import compiled
from pyglm.design.simd import axpy, load, store

PRIME = 2**31 - 1  # arithmetic modulo this is exact, where that of floats could overflow
_ZEROS = (0.0, 0.0, 0.0, 0.0)


@compiled
def counting_sort(keys: Array, starts: Array, order: Array) -> None:
    """Fill `order` with the stable argsort of `keys`, and `starts` with where each key begins."""
    for key in keys:
        starts[key] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for i in range(len(keys) - 1, -1, -1):
        starts[keys[i]] -= 1
        order[starts[keys[i]]] = i


@compiled
def eliminate(
    starts: Array,
    codes: tuple[Array, ...],
    scales: Array | None,
    column: Array | None,
    w: Array,
    inverse: Array,
    own: float,
    x: Array,
    t: Array,
    out: Array,
) -> None:
    """Set t = -inverse (t + Q'W Dx), and add D'W (own Dx + Qt) to `out`, for four vectors x.

    D has the `scales` at the `codes`. Q has `column` at each row's level, by which rows are sorted.
    """
    for level in range(len(inverse)):
        first, last = np.uint64(starts[level]), np.uint64(starts[level + 1])
        total = load(t, level)
        for i in range(first, last):
            z = _ZEROS
            for g in range(len(codes)):
                z = axpy(1.0 if scales is None else scales[g, i], load(x, codes[g][i]), z)
            total = axpy(w[i] if column is None else w[i] * column[i], z, total)
        total = axpy(-inverse[level], total, _ZEROS)
        store(t, level, total)
        for i in range(first, last):
            z = total if column is None else axpy(column[i], total, _ZEROS)
            for g in range(len(codes)):
                z = axpy(own if scales is None else own * scales[g, i], load(x, codes[g][i]), z)
            for g in range(len(codes)):
                j, weight = codes[g][i], w[i] if scales is None else w[i] * scales[g, i]
                store(out, j, axpy(weight, z, load(out, j)))


@compiled
def entries(
    starts: Array, columns: Array, values: Array, dense: Array, i: Array, j: Array, out: Array
) -> None:
    """The entries [i, j] of the product of a CSR matrix and a symmetric dense one."""
    for e in range(len(out)):
        total, row = 0.0, dense[j[e]]
        for at in range(np.uintp(starts[i[e]]), np.uintp(starts[i[e] + 1])):
            total += values[at] * row[columns[at]]
        out[e] = total


@compiled
def components(first: Array, second: Array, used: Array, label: Array) -> None:
    """Label each vertex with the least of its component, by union-find, from `arange`."""
    for i in range(len(first)):
        if used[i]:
            a, b = label[first[i]], label[second[i]]
            while a != b and (label[a] != a or label[b] != b):
                label[a], label[b] = label[label[a]], label[label[b]]
                a, b = label[a], label[b]
            label[max(a, b)] = label[first[i]] = label[second[i]] = min(a, b)
    for vertex in range(len(label)):
        label[vertex] = label[label[vertex]]


@compiled
def peel(
    codes: Array,
    starts: Array,
    rows: Array,
    unknown: Array,
    known: Array,
    waiting: Array,
    out: Array,
) -> int:
    """Solve Dx = 0 a cell at a time, and return how many steps (cell, row) were put in `out`.

    A row with one `unknown` cell determines it. If there is none, a cell is taken as free, with
    the row -1. The rows of each cell are rows[starts[cell] : starts[cell + 1]]. `waiting` has
    room for two stacks of rows: those with one unknown, and those with two.
    """
    n, ones, twos, other, steps = len(unknown), 0, 0, 0, 0
    for i in range(n):
        if unknown[i] == 1:
            waiting[0, ones], ones = i, ones + 1
        elif unknown[i] == 2:
            waiting[1, twos], twos = i, twos + 1
    while other < n:
        if ones:
            ones -= 1
            i = int(waiting[0, ones])
        elif twos:
            twos -= 1
            i = int(waiting[1, twos])
        else:
            i, other = other, other + (unknown[other] == 0)
        if unknown[i]:
            g = 0
            while known[codes[g, i]]:
                g += 1
            cell = codes[g, i]
            known[cell], out[steps, 0], out[steps, 1] = True, cell, i if unknown[i] == 1 else -1
            steps += 1
            for row in rows[starts[cell] : starts[cell + 1]]:
                left = unknown[row] - 1
                unknown[row] = max(left, 0)
                if left == 1:
                    waiting[0, ones], ones = row, ones + 1
                elif left == 2:
                    waiting[1, twos], twos = row, twos + 1
    return steps


@compiled
def random_equation(codes: Array, used: Array, seed: int, out: Array) -> None:
    """Add a random multiple of each row of D that is used."""
    state = np.uint64(seed)
    for i in range(len(used)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        for g in range(len(codes) * used[i]):
            out[codes[g, i]] += np.int64(state >> np.uint64(36))


@compiled
def substitute(codes: Array, steps: Array, equation: Array) -> None:
    """Rewrite an equation in the cells as one in those that `peel` took as free."""
    for step in range(len(steps) - 1, -1, -1):
        cell, row = steps[step, 0], steps[step, 1]
        if row >= 0:
            multiple = equation[cell]
            for g in range(len(codes)):
                equation[codes[g, row]] = (equation[codes[g, row]] - multiple) % PRIME


@compiled
def reduce_equation(earlier: Array, pivots: Array, equation: Array) -> None:
    """Gaussian elimination of one more equation, by earlier ones that are 1 at their pivots."""
    for k in range(len(pivots)):
        multiple = PRIME - equation[pivots[k]]
        for j in range(len(equation)):
            equation[j] = np.uint64(equation[j] + multiple * earlier[k, j]) % np.uint64(PRIME)
