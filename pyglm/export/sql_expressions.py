"""The graph's nodes as sqlglot's trees, in which users' text is a literal or a quoted name."""

from collections.abc import Sequence
from copy import copy
from math import inf, isinf, isnan
from typing import Any

import numpy as np
from sqlglot import Dialect, exp

from pyglm.export.graph import FEW, Column, Node, Output, Search

Sql = Any  # a syntax tree
TABLE = "t"

_ARITHMETIC: dict[str, Any] = {"add": exp.Add, "sub": exp.Sub, "mul": exp.Mul, "div": exp.Div}
_TESTS: dict[str, Any] = {"lt": exp.LT, "le": exp.LTE, "eq": exp.EQ}
_REVERSED: dict[str, Any] = {"lt": exp.GT, "le": exp.GTE, "eq": exp.EQ}
_WITHOUT_NAN = ("sqlite", "mysql", "tsql", "fabric", "teradata", "exasol", "starrocks", "doris")
_NO_VALUE = -1e308  # stands for NULL in an array, which PostgreSQL would then have to scan
_WIDTH = 25  # characters of a double


def is_join(node: Node) -> bool:
    keys = node.value.search.keys if node.op == "lookup" else ()
    return len(keys) > FEW and not isinstance(keys, range)


def joined(joins: dict[Search, list[Node]], search: Search, column: int) -> Sql:
    """A column, from 0, of a search's table of constants."""
    return exp.column(f"column{column + 1}", f"pyglm_levels_{list(joins).index(search) + 1}")


class Writer:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self.name = dialect, type(dialect).__name__.lower()
        self.names: dict[Node, str] = {}  # of those that are columns of the query's steps
        self.joins: dict[Search, list[Node]] = {}  # the lookups in each table of constants

    def value(self, node: Node) -> Sql:
        return exp.column(self.names[node]) if node in self.names else self.write(node)

    def inline(self, node: Node) -> Sql:
        """Without the names of the steps, which come after the joins."""
        plain = copy(self)
        plain.names = {}
        return plain.write(node)

    def result(self, output: Output) -> Sql:
        value = self.value(output.node)
        pairs = (map(exp.convert, pair) for pair in enumerate(output.labels))
        return exp.Case(this=value, ifs=_ifs(pairs)) if output.labels else value

    def write(self, node: Node) -> Sql:
        if node.op == "lookup":
            return self._joined(node) if is_join(node) else self._lookup(node)
        args = list(map(self.value, node.args))
        match node.op:
            case "constant":
                return self.literal(node.value)
            case "number" | "text":
                return self._column(node.value, node.op)
            case "case":
                return self._case(list(zip(args[::2], args[1::2], strict=False)), args[-1])
            case "missing":
                return _is_null(args[0])
            case "known" if self.name in _WITHOUT_NAN:
                return args[0]
            case "known":
                return exp.Nullif(this=args[0], expression=double(exp.convert("NaN")))
            case "finite":
                bounded = exp.LT(this=exp.Abs(this=args[0].copy()), expression=self.literal(1e300))
                return self._case([(bounded, args[0])], exp.Null())
            case "mul" if node.args[0].op == "constant" and node.args[0].value == -1:
                return exp.Neg(this=_enclosed(args[1]))
            case "lt" | "le" | "eq" if node.args[0].op == "constant":
                return _REVERSED[node.op](this=args[1], expression=args[0])
            case "lt" | "le" | "eq":
                return _TESTS[node.op](this=args[0], expression=args[1])
            case "add" | "sub" | "mul" | "div":
                return self._arithmetic(node.op, *args)
            case "pow":  # some releases of sqlglot would write a ^ b, without parentheses
                return exp.Anonymous(this="POWER", expressions=args)
        return exp.func("ln" if node.op == "log" else node.op, *args, copy=False)

    def _arithmetic(self, op: str, left: Sql, right: Sql) -> Sql:
        if op in ("mul", "div") and isinstance(left, exp.Add | exp.Sub):
            left = _enclosed(left)
        if op in ("mul", "div") or not isinstance(right, exp.Mul | exp.Div):
            right = _enclosed(right)
        found = _ARITHMETIC[op](this=left, expression=right)
        if op == "div":  # of doubles and never by zero, so sqlglot need add nothing
            found.args.update(typed=self.dialect.TYPED_DIVISION, safe=self.dialect.SAFE_DIVISION)
        return found

    def _column(self, column: Column, op: str) -> Sql:
        own = exp.column(exp.to_identifier(column.name, quoted=True), TABLE)
        if op == "text" and self.name == "sqlite":  # without the column's collation and affinity,
            # one of which may ignore case, and the other keeps a join from using an index
            return exp.DPipe(this=exp.cast(own, "text"), expression=exp.convert(""))
        if op == "text":
            return exp.cast(own, "text")
        if column.kind == "dates":
            seconds = double(exp.TimeToUnix(this=own))
            if self.name == "sqlite":  # whose dates are text. It keeps their milliseconds
                days = self._arithmetic("sub", exp.func("JULIANDAY", own), self.literal(2440587.5))
                ms = exp.func("ROUND", self._arithmetic("mul", days, self.literal(864e5)))
                seconds = self._arithmetic("div", ms, self.literal(1e3))
            return self._arithmetic("div", seconds, self.literal(86400))
        if column.kind == "unknown" and self.name == "postgres":  # which casts no boolean
            truth = _ifs(map(exp.convert, pair) for pair in (("false", 0), ("true", 1)))
            text = exp.cast(own, "text")
            return exp.Case(this=text, ifs=truth, default=double(text.copy()))
        if self.name == "sqlite":  # which reads text such as '' or 'NA' as 0
            numeric = exp.DataType(this=exp.DataType.Type.USERDEFINED, kind="NUMERIC")
            test = exp.EQ(this=exp.Cast(this=own.copy(), to=numeric), expression=own.copy())
            return self._case([(test, double(own))], exp.Null())
        return double(own)

    def _joined(self, node: Node) -> Sql:
        search, (other, missing) = node.value.search, node.value.values[-2:]
        value = joined(self.joins, search, self.joins[search].index(node) + 1)
        if isnan(other) and isnan(missing):
            return value
        branches = [
            (_is_null(self.inline(search.key)), self.literal(missing)),
            (_is_null(joined(self.joins, search, 0)), self.literal(other)),
        ]
        return self._case(branches, value)

    def _lookup(self, node: Node) -> Sql:
        search, (*values, other, missing) = node.value.search, node.value.values.tolist()
        key = self.value(search.key)
        absent = [(_is_null(key.copy()), self.literal(missing))]
        if len(values) > FEW:
            element = self._element(values, key)
            return element if isnan(missing) else self._case(absent, element)
        branches = [
            (_TESTS[search.test](this=key.copy(), expression=self.literal(own)), self.literal(x))
            for own, x in zip(search.keys, values, strict=True)
            if search.test != "eq" or not _same(x, other)
        ]
        return self._case(absent * (not _same(other, missing)) + branches, self.literal(other))

    def _element(self, values: list[float], position: Sql) -> Sql:
        """Of an array; or where there are none, of a string of numbers of equal width."""
        filled = np.where(np.isnan(values), _NO_VALUE, values).tolist()
        index: Sql = exp.Cast(this=position, to=exp.DataType.build("int"))
        if self.name in ("duckdb", "postgres"):
            index = exp.Add(this=index, expression=exp.convert(1))
            array = exp.Paren(this=self.array(filled))
            found = exp.Bracket(this=array, expressions=[index], offset=1)
        else:
            text: Sql = exp.convert("".join(self._digits(x).rjust(_WIDTH) for x in filled))
            if self.name == "sqlite":  # which would count characters from the start
                text = exp.cast(text, "blob", dialect="sqlite")
            start = self._arithmetic("mul", index, exp.convert(_WIDTH))
            start = self._arithmetic("add", start, exp.convert(1))
            found = double(
                exp.Anonymous(this="SUBSTR", expressions=[text, start, exp.convert(_WIDTH)])
            )
        return (
            exp.Nullif(this=found, expression=self.literal(_NO_VALUE))
            if _NO_VALUE in filled
            else found
        )

    def array(self, values: Sequence[float]) -> Sql:
        """From one string, which a database reads much faster than a list of numbers."""
        text = ", ".join("NULL" if isnan(x) else self._digits(x) for x in values)
        text = f"{{{text}}}" if self.name == "postgres" else f"[{text}]"
        return exp.Cast(this=exp.convert(text), to=exp.DataType.build("double[]", "duckdb"))

    def _case(self, branches: list[tuple[Sql, Sql]], default: Sql) -> Sql:
        ifs = _ifs(branches)
        if isinstance(default, exp.Case) and not default.this:
            return exp.Case(ifs=ifs + default.args["ifs"], default=default.args.get("default"))
        constant = default.is_number or isinstance(default, exp.Null)
        if not ifs or (constant and self.name == "postgres"):  # where 1e0 is a slow NUMERIC
            default = double(default)
        otherwise = None if isinstance(default, exp.Null) else default
        return exp.Case(ifs=ifs, default=otherwise) if ifs else default

    def literal(self, value: Any) -> Sql:
        """A number has an exponent, without which it would be a DECIMAL or an INTEGER."""
        if isinstance(value, str) or isnan(value):
            return exp.convert(value)
        if isinf(value) and self.name not in _WITHOUT_NAN:
            return double(exp.convert(self._digits(value)))
        text = self._digits(abs(value))
        literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
        return exp.Neg(this=literal) if value < 0 else literal

    def _digits(self, value: float) -> str:
        if abs(value) == inf:
            large = "1e300" if self.name in _WITHOUT_NAN else "Infinity"
            return "-" * bool(value < 0) + ("9e999" if self.name == "sqlite" else large)
        text = repr(float(value)).removesuffix(".0")
        # SQLite misreads the last digit of a few of the shortest forms.
        return f"{value:.17e}" if self.name == "sqlite" and len(text) > 15 else text


def double(value: Sql) -> Sql:
    return exp.Cast(this=value, to=exp.DataType(this=exp.DataType.Type.DOUBLE))


def _ifs(branches: Any) -> list[Sql]:
    return [exp.If(this=condition, true=value) for condition, value in branches]


def _is_null(value: Sql) -> Sql:
    return exp.Is(this=_enclosed(value), expression=exp.Null())


def _enclosed(value: Sql) -> Sql:
    return exp.Paren(this=value) if isinstance(value, exp.Binary | exp.Neg) else value


def _same(a: float, b: float) -> bool:
    return a == b or (isnan(a) and isnan(b))
