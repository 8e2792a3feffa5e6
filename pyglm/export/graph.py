"""A graph of operations on each row, in double precision, which SQL and ONNX can both express.

NaN stands for a missing value: arithmetic keeps it, and every comparison with it is false.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import Level

FEW = 16  # keys, up to which trying each in turn is as quick as a search

_FOLDED: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "lt", "le", "eq")},
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "abs", "floor", "sin", "cos")},
    **{"div": np.divide, "pow": np.power, "atan": np.arctan, "missing": np.isnan},
}


class Column(NamedTuple):
    name: str
    kind: str  # "numbers", "dates" (as days since 1970), "labels", or "unknown": numbers or logical


@dataclass(frozen=True, eq=False)
class Search:
    """The first of `keys` for which `key test keys[i]` holds. Numeric keys ascend."""

    key: "Node"
    test: str  # "eq", with text or whole numbers; or with few keys "lt" or "le"
    keys: Sequence[Any]  # a range, if the key is a position that is always among them


class Lookup(NamedTuple):
    search: Search
    values: Array  # one for each key, one for any other value, and one for a missing value


@dataclass(frozen=True, eq=False)
class Node:
    """An operation: one of `_FOLDED`, "case", "known" or "finite"; or one with a `value`:
    "constant", "lookup", or a column as a "number" or as "text".
    """

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None

    __array_ufunc__ = None  # so that a NumPy number on the left defers to the methods below

    def __add__(self, other: "Number") -> "Node":
        return apply("add", self, other)

    def __sub__(self, other: "Number") -> "Node":
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> "Node":
        return apply("sub", other, self)

    def __mul__(self, other: "Number") -> "Node":
        return apply("mul", self, other)

    def __truediv__(self, other: "Number") -> "Node":
        """For a divisor that cannot be zero."""
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return apply("div", other, self)

    def __neg__(self) -> "Node":
        return apply("mul", -1.0, self)

    def __abs__(self) -> "Node":
        return apply("abs", self)

    def __lt__(self, other: "Number") -> "Node":
        return apply("lt", self, other)

    def __le__(self, other: "Number") -> "Node":
        return apply("le", self, other)

    def __gt__(self, other: "Number") -> "Node":
        return apply("lt", other, self)

    def __ge__(self, other: "Number") -> "Node":
        return apply("le", other, self)

    def equals(self, other: "Number") -> "Node":
        return apply("eq", self, other)

    def missing(self) -> "Node":
        return apply("missing", self)

    __radd__, __rmul__ = __add__, __mul__


Number = Node | float


class Output(NamedTuple):
    """A column of the result."""

    suffix: str  # its class or linear predictor; empty if it is the only column
    node: Node
    labels: Sequence[Level] = ()  # if there are any, the node is a position among them


def as_node(value: Number) -> Node:
    return value if isinstance(value, Node) else Node("constant", (), float(value))


def apply(op: str, *operands: Number) -> Node:
    """The operation, worked out at once if its operands are constants or it changes nothing.

    Outside its domain it may be an error in SQL, so it belongs directly in a `case` that tests so.
    """
    args = tuple(map(as_node, operands))
    constants = [arg.value if arg.op == "constant" else None for arg in args]
    if None not in constants:
        with np.errstate(all="ignore"):
            return as_node(_FOLDED[op](*constants))
    neutral = {"add": 0.0, "sub": 0.0, "mul": 1.0, "div": 1.0, "pow": 1.0}.get(op, nan)
    if constants[-1] == neutral:
        return args[0]
    return args[1] if constants[0] == neutral and op in ("add", "mul") else Node(op, args)


def case(*branches: tuple[Node, Number], default: Number = nan) -> Node:
    """The value beside the first condition that holds."""
    args: list[Node] = []
    for condition, value in branches:
        if condition.op != "constant":
            args += condition, as_node(value)
        elif condition.value:
            default = value
            break
    return Node("case", (*args, as_node(default))) if args else as_node(default)


def known(x: Node) -> Node:
    """x, with any NaN that infinities or a table gave it made SQL's NULL."""
    return x if x.op in ("known", "finite", "constant", "lookup") else Node("known", (x,))


def finite(x: Node) -> Node:
    """x, or missing where it is infinite."""
    if x.op in ("finite", "constant"):
        return x
    return Node("finite", x.args if x.op == "known" else (x,))


def pairwise(combine: Callable[[Node, Node], Node], nodes: Sequence[Node]) -> Node:
    """`reduce` as a balanced tree, since databases limit the depth of an expression."""
    half = (len(nodes) + 1) // 2
    if len(nodes) == 1:
        return nodes[0]
    return combine(pairwise(combine, nodes[:half]), pairwise(combine, nodes[half:]))


def total(nodes: Iterable[Number]) -> Node:
    return pairwise(operator.add, [*map(as_node, nodes)] or [as_node(0.0)])


def lookup(search: Search, values: Array, other: float = nan, missing: float = nan) -> Node:
    return Node("lookup", (search.key,), Lookup(search, np.array([*values, other, missing], float)))


def band(x: Node, test: str, edges: Sequence[float]) -> Node:
    """The position of the first edge for which `x test edge` holds, or else their count."""
    if len(edges) <= FEW:
        return lookup(Search(x, test, list(edges)), np.arange(len(edges)), len(edges))
    coarse = band(x, test, edges[1::2])
    edge = take(coarse, [*edges[::2], nan][: len(edges) // 2 + 1])
    return 2 * coarse + case((x >= edge if test == "lt" else x > edge, 1.0), default=0.0)


def take(position: Node, values: Array, missing: float = nan) -> Node:
    """values[position], as one lookup if the position is a lookup too."""
    return taker(position, len(values))(values, missing)


def taker(position: Node, count: int) -> Callable[..., Node]:
    """`take` for several tables of `count` values, which then share one search."""
    search, places = Search(position, "eq", range(count)), np.append(np.arange(count), [nan, nan])
    if position.op == "lookup":
        search, places = position.value
    elif position.op == "constant":
        places = np.array([position.value])
    index = np.where(np.isnan(places), count, places).astype(np.intp)

    def table(values: Array, missing: float = nan) -> Node:
        found = np.append(values, float(missing))[index]
        if position.op == "constant":
            return as_node(found[0])
        return Node("lookup", (search.key,), Lookup(search, found))

    return table


def in_order(roots: Iterable[Node]) -> list[Node]:
    """Every node that the roots need, each after its arguments."""
    done: dict[Node, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, ready = pending.pop()
        if ready:
            done[node] = None
        elif node not in done:
            pending += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return list(done)
