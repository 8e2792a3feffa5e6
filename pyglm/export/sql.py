"""The graph as one SELECT.

A value that is needed more than once gets a name in an earlier step of the query, and a lookup
among many levels is a join to a table of constants.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import count

from sqlglot import Dialect, exp

from pyglm.errors import GLMError
from pyglm.export.graph import Node, Output, Search, in_order
from pyglm.export.sql_expressions import TABLE, Sql, Writer, double, is_join, joined

_PARTIAL = ("div", "exp", "log", "sqrt", "pow")  # which must stay inside the CASE that guards them
_CONDITIONS = ("lt", "le", "eq", "missing")  # which not every database has as values
_WITH_EXCLUDE = ("duckdb", "snowflake", "bigquery", "databricks", "spark", "clickhouse", "redshift")
_DEEPEST = 12  # operations in one expression: SQLite's parser has a stack of 100
_MOST_NAMES = 1_000  # PostgreSQL allows 1,664 columns, and SQLite 2,000
_ROW = "pyglm_row"


def query(outputs: dict[str, Output], table: Sequence[str], dialect: str) -> str:
    try:
        writer = Writer(Dialect.get_or_raise(dialect))
    except ValueError as error:
        raise GLMError(f"dialect={dialect!r} is not one of sqlglot's. {error}") from None
    names = dict(zip(("this", "db", "catalog"), map(_quoted, reversed(table)), strict=False))
    tree = _Query(writer, outputs).select(exp.Table(**names))
    text = str(tree.sql(dialect, pretty=True, copy=False))
    if "\0" in text:
        raise GLMError("A name or a level holds the character NUL, which SQL cannot.")
    return text


class _Query:
    def __init__(self, writer: Writer, outputs: dict[str, Output]) -> None:
        roots = [own.node for own in outputs.values()]
        nodes = in_order(roots)
        uses = Counter([*roots, *(arg for node in nodes for arg in _arguments(node))])
        steps = _steps(nodes, uses, 0)
        if len(steps) > _MOST_NAMES:
            steps = _steps(nodes, uses, 40)
        for node in filter(is_join, nodes):
            writer.joins.setdefault(node.value.search, []).append(node)
        writer.names = {
            node: f"pyglm_{i}" for i, node in enumerate(sorted(steps, key=steps.__getitem__), 1)
        }
        self.steps: list[list[Sql]] = [[] for _ in range(max(steps.values(), default=0))]
        for node, name in writer.names.items():
            self.steps[steps[node] - 1].append(exp.alias_(writer.write(node), name, copy=False))
        self.results = [
            exp.Alias(this=writer.result(own), alias=_quoted(name)) for name, own in outputs.items()
        ]
        self.writer, self.dialect = writer, writer.name

    def select(self, table: Sql) -> Sql:
        """Databases differ in how the steps' columns can be kept out of the result."""
        ordered = self.dialect == "duckdb" and bool(self.writer.joins)  # its joins reorder rows
        if ordered:
            table = exp.select("*", f"ROW_NUMBER() OVER () AS {_ROW}").from_(table).subquery()
        first = exp.select(f"{TABLE}.*").from_(exp.alias_(table, TABLE, table=True))
        first.set("joins", [self._join(search) for search in self.writer.joins])
        if self.dialect in _WITH_EXCLUDE and self.steps:
            return self._chained(first, ordered)
        if self.dialect == "sqlite":
            nested = (exp.Subquery(this=self._nested([x.this])) for x in self.results)
            pairs = zip(nested, self.results, strict=True)
            return first.select(
                *(exp.Alias(this=x, alias=own.args["alias"]) for x, own in pairs), copy=False
            )
        if self.dialect == "postgres":
            first.append("joins", self._lateral("pyglm_result", self._nested(self.results)))
            return first.select("pyglm_result.*", copy=False)
        for number, columns in enumerate(self.steps, 1):
            first.append(
                "joins", self._lateral(f"pyglm_step_{number}", exp.Select(expressions=columns))
            )
        return first.select(*self.results, copy=False)

    def _chained(self, step: Sql, ordered: bool) -> Sql:
        """Each step adds columns to the one before, and the last leaves them out."""
        helpers = [*self.writer.names.values(), *[_ROW] * ordered]
        last = exp.select(f"* EXCLUDE ({', '.join(helpers)})", dialect="duckdb")
        for number, columns in enumerate(self.steps, 1):
            last.with_(f"pyglm_step_{number}", step.select(*columns, copy=False), copy=False)
            step = exp.select("*").from_(f"pyglm_step_{number} AS {TABLE}")
        last.from_(f"pyglm_step_{len(self.steps)} AS {TABLE}", copy=False)
        if ordered:
            last.order_by(_ROW, dialect="duckdb", copy=False)
        return last.select(*self.results, copy=False)

    def _lateral(self, name: str, select: Sql) -> Sql:
        step = exp.Subquery(this=select)
        lateral = exp.Lateral(this=step, alias=exp.TableAlias(this=exp.to_identifier(name)))
        if self.dialect not in ("tsql", "fabric"):
            return exp.Join(this=lateral, kind="CROSS")
        lateral.set("cross_apply", True)
        return exp.Join(this=lateral)

    def _nested(self, results: list[Sql]) -> Sql:
        """The results for one row of the table. Each step passes on only what is still needed."""
        last = reader = exp.Select(expressions=results)
        steps = []
        for number, columns in reversed(list(enumerate(self.steps, 1))):
            needed = {own.name for own in reader.find_all(exp.Column) if not own.table}
            if made := [own.copy() for own in columns if own.alias in needed]:
                passed = sorted(needed - {own.alias for own in made})
                reader.from_(f"pyglm_step_{number}", copy=False)
                reader = exp.Select(expressions=[*map(exp.column, passed), *made])
                # The offset keeps the database from repeating an expression wherever its name is.
                steps.append((number, reader.limit(1, copy=False).offset(0, copy=False)))
        for number, step in reversed(steps):
            last.with_(f"pyglm_step_{number}", step, copy=False)
        return last

    def _join(self, search: Search) -> Sql:
        writer = self.writer
        columns = [list(search.keys), *(x.value.values[:-2].tolist() for x in writer.joins[search])]
        key = joined(writer.joins, search, 0)
        names = [joined(writer.joins, search, j).this for j in range(len(columns))]
        heading = exp.TableAlias(this=exp.to_identifier(key.table))
        table: Sql
        if self.dialect == "duckdb":  # which takes as long to read 3,000 VALUES as to score a table
            lists = [_split(x) if isinstance(x[0], str) else writer.array(x) for x in columns]
            pairs = zip(lists, names, strict=True)
            rows = [exp.Alias(this=exp.Explode(this=x), alias=name) for x, name in pairs]
            table = exp.Subquery(this=exp.Select(expressions=rows), alias=heading)
        else:
            cells = [list(map(writer.literal, row)) for row in zip(*columns, strict=True)]
            cells[0] = [x if x.is_string else double(x) for x in cells[0]]
            heading.set("columns", None if self.dialect == "sqlite" else names)  # SQLite's own
            table = exp.Values(expressions=[exp.Tuple(expressions=x) for x in cells], alias=heading)
        on = exp.EQ(this=writer.inline(search.key), expression=key)
        return exp.Join(this=table, on=on, side="LEFT")


def _arguments(node: Node) -> tuple[Node, ...]:
    """Twice, if its SQL repeats them."""
    return node.args * (2 if node.op in ("finite", "lookup") and not is_join(node) else 1)


def _steps(nodes: list[Node], uses: Counter[Node], small: int) -> dict[Node, int]:
    """The step, from 1, of each node that gets a name: not one of at most `small` operations."""
    named: dict[Node, int] = {}
    seen: dict[Node, tuple[int, int, int]] = {}  # the last step that it needs, its depth and size
    for node in nodes:
        steps, depths, sizes = zip((0, 0, 0), *(seen[arg] for arg in node.args), strict=True)
        seen[node] = step, depth, size = max(steps), 1 + max(depths), 1 + sum(sizes)
        wanted = uses[node] > 1 or (depth > _DEEPEST and node.op not in _PARTIAL)
        if is_join(node) or (wanted and size > max(small, 1) and node.op not in _CONDITIONS):
            named[node] = 1 if is_join(node) else step + 1
            seen[node] = named[node], 0, 1
    return named


def _quoted(name: str) -> Sql:
    return exp.to_identifier(name, quoted=True)


def _split(texts: list[str]) -> Sql:
    """A list from one string, in which a mark that none of them has lies between them."""
    used = set("".join(texts))
    mark = next(x for x in map(chr, count(ord("|"))) if x.isprintable() and x not in used)
    return exp.Split(this=exp.convert(mark.join(texts)), expression=exp.convert(mark))
