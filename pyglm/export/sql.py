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
_MOST_MERGED = 5_000  # operations, beyond which the database may not merge the steps into one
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
        self.results = {name: writer.result(own) for name, own in outputs.items()}
        size: dict[Node, int] = {}
        for node in nodes:
            size[node] = 1 + sum(size[arg] for arg in _arguments(node))
        self.writer, self.dialect = writer, writer.name
        self.fenced = sum(map(size.__getitem__, roots)) > _MOST_MERGED

    def select(self, table: Sql) -> Sql:
        """Databases differ in how the steps' columns can be kept out of the result."""
        ordered = self.dialect == "duckdb" and bool(self.writer.joins)  # its joins reorder rows
        if ordered:
            table = exp.select("*", f"ROW_NUMBER() OVER () AS {_ROW}").from_(table).subquery()
        first = exp.select(f"{TABLE}.*").from_(exp.alias_(table, TABLE, table=True))
        first.set("joins", [self._join(search) for search in self.writer.joins])
        if self.dialect in _WITH_EXCLUDE and self.steps:
            return self._chained(first, ordered)
        if self.dialect == "sqlite" and self.steps:
            self.results = {name: self._correlated(x) for name, x in self.results.items()}
        else:
            for number, columns in enumerate(self.steps, 1):
                first.append("joins", self._lateral(f"pyglm_step_{number}", columns))
        return self._with_results(first)

    def _with_results(self, select: Sql) -> Sql:
        named = (exp.Alias(this=x, alias=_quoted(name)) for name, x in self.results.items())
        return select.select(*named, copy=False)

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
        return self._with_results(last)

    def _lateral(self, name: str, columns: list[Sql]) -> Sql:
        step = exp.Subquery(this=self._step(columns))
        lateral = exp.Lateral(this=step, alias=exp.TableAlias(this=exp.to_identifier(name)))
        if self.dialect not in ("tsql", "fabric"):
            return exp.Join(this=lateral, kind="CROSS")
        lateral.set("cross_apply", True)
        return exp.Join(this=lateral)

    def _correlated(self, result: Sql) -> Sql:
        """The steps within a subquery for each row."""
        last = exp.Select(expressions=[result]).from_(f"pyglm_step_{len(self.steps)}", copy=False)
        for number, columns in enumerate(self.steps, 1):
            step = self._step([exp.Star()] * (number > 1) + [own.copy() for own in columns])
            if number > 1:
                step.from_(f"pyglm_step_{number - 1}", copy=False)
            last.with_(f"pyglm_step_{number}", step, copy=False)
        return exp.Subquery(this=last)

    def _step(self, columns: list[Sql]) -> Sql:
        """One row. An offset keeps the database from writing each name's expression out again."""
        step = exp.Select(expressions=columns)
        if self.fenced and self.dialect in ("postgres", "sqlite"):
            step.limit(1, copy=False).offset(0, copy=False)
        return step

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
