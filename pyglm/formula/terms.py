"""A formula's terms, in R's order."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from pyglm.errors import GLMError
from pyglm.formula.algebra import Algebra, Sum, Tokens, is_random, split, summands
from pyglm.formula.expression import Expression, expression, parse_expression
from pyglm.formula.tokens import outermost, refuse, tokenize

Term = tuple[Expression, ...]


@dataclass(frozen=True)
class Terms:
    response: Expression | None
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Expression, ...]
    mentioned: tuple[Expression, ...]  # every variable on the right, even of removed terms
    # Whether the intercept is only another formula's, so that factors are coded as without one.
    borrowed_intercept: bool = False
    groups: tuple["GroupTerm", ...] = ()

    @property
    def labels(self) -> list[str]:
        return [":".join(variable.label for variable in term) for term in self.terms]

    @cached_property
    def variables(self) -> list[Expression]:
        """The variables that some term uses, each once."""
        return list({v.label: v for term in self.terms for v in term}.values())

    @cached_property
    def group_variables(self) -> list[Expression]:
        """Those of the absorbed and random terms: grouping factors and slopes."""
        found = (v for group in self.groups for v in (*group.factors, *group.columns.variables))
        return list({v.label: v for v in found}.values())

    def formula(self, labels: Sequence[str] | None = None) -> str:
        """The formula written out in full; with other terms, if their labels are given."""
        parts = [*(self.labels if labels is None else labels), *(o.label for o in self.offsets)]
        parts += [group.label for group in self.groups if group.random]
        right = (" + ".join(parts) or "1") + ("" if self.intercept else " - 1")
        if absorbed := [group.label for group in self.groups if not group.random]:
            right += f" | {' + '.join(absorbed)}"
        return f"{self.response.label} ~ {right}" if self.response else f"~ {right}"

    def subset(self, numbers: Sequence[int]) -> "Terms":
        """With the terms of these numbers, from 1; the intercept's number is 0."""
        terms = tuple(self.terms[i - 1] for i in numbers if i)
        return replace(self, terms=terms, intercept=0 in numbers, borrowed_intercept=False)


@dataclass(frozen=True)
class GroupTerm:
    """Columns with a coefficient for each level of some crossed factors: random, or absorbed."""

    by: tuple[Expression, ...]
    columns: Terms
    random: bool
    correlated: bool = True

    @cached_property
    def factors(self) -> tuple[Expression, ...]:
        """`by` as factors, even where the same columns are numbers in other terms."""
        return tuple(parse_expression(f"factor({variable.source})") for variable in self.by)

    @property
    def name(self) -> str:
        return ":".join(variable.label for variable in self.by)

    @property
    def label(self) -> str:
        slopes, intercept = self.columns.labels, self.columns.intercept
        if self.random:
            columns = " + ".join([str(int(intercept)), *slopes])
            return f"({columns} {'|' if self.correlated else '||'} {self.name})"
        listed = f"[{', '.join(slopes)}]" * bool(slopes)
        return self.name + (listed if intercept else f"[{listed}]")


def parse_formulas(
    formula: str, others: Mapping[str, str], columns: Sequence[str]
) -> tuple[Terms, dict[str, tuple[int, ...]]]:
    """The union of the formulas' terms; and, if there are several, each one's term numbers."""
    main = parse_formula(formula, columns)
    if not (others and main.response):
        return main, {}
    each = {"": main}
    for name, text in others.items():
        if not (isinstance(text, str) and text.strip().startswith("~")):
            raise GLMError(f"{name}={text!r} must be a formula without a response, such as '~ x'.")
        each[name] = parse_formula(f"{main.response.label} {text}", columns)
        if each[name].offsets or each[name].groups:
            what = "an offset" if each[name].offsets else "a grouped term"
            raise GLMError(f"{name}={text!r} has {what}, which only the main formula may have.")
    union = replace(main, intercept=any(own.intercept for own in each.values()))
    union = parse_formula(union.formula([label for own in each.values() for label in own.labels]))
    mentioned = {v.label: v for own in each.values() for v in own.mentioned}
    numbers = {_identity(term): i for i, term in enumerate(union.terms, 1)}
    subsets = {
        name: (0,) * own.intercept + tuple(sorted(numbers[_identity(term)] for term in own.terms))
        for name, own in each.items()
    }
    borrowed = union.intercept and not main.intercept
    return replace(union, mentioned=tuple(mentioned.values()), borrowed_intercept=borrowed), subsets


def _identity(term: Sequence[Expression]) -> frozenset[str | Expression]:
    """The same for any order of its variables, and any spelling of a column."""
    return frozenset(variable.column or variable for variable in term)


def parse_formula(formula: str, columns: Sequence[str] = ()) -> Terms:
    """The terms of a formula, in which `.` stands for the `columns` not in the response."""
    if not isinstance(formula, str):
        raise GLMError(
            f"The formula must be text such as 'y ~ x', not a {type(formula).__name__}. "
            "The order is glm(formula, data, family)."
        )
    return _parse(formula, tuple(columns) if "." in formula else ())


@lru_cache(128)
def _parse(formula: str, columns: tuple[str, ...]) -> Terms:
    tokens = tokenize(formula)
    tildes = [i for i, token in outermost(tokens) if token.text == "~"]
    if len(tildes) > 1:
        raise refuse("A formula has one ~.", tokens[tildes[1]])
    left, right = (tokens[: tildes[0]], tokens[tildes[0] + 1 :]) if tildes else ([], tokens)
    if not right:
        raise GLMError(f"The formula {formula!r} has no terms. For an intercept alone, write ~ 1.")
    response = expression(left) if left else None
    fixed, *absorbed = split(right, ("|",))[0]
    if len(absorbed) > 1:
        raise refuse("A formula has one | before its absorbed factors.", absorbed[1][0])
    groups = _group_terms(fixed, absorbed)
    taken = [
        name for v in (response, *(v for g in groups for v in g.by)) if v for name in v.names()
    ]
    terms = replace(_terms(fixed, response, [n for n in columns if n not in taken]), groups=groups)
    if not groups:
        return terms
    # An absorbed factor spans the constant, so other factors are coded as beside an intercept.
    spanned = any(group.columns.intercept and not group.random for group in groups)
    mentioned = tuple(dict.fromkeys([*terms.mentioned, *terms.group_variables]))
    return replace(terms, intercept=terms.intercept or spanned, mentioned=mentioned)


def _terms(tokens: Tokens, response: Expression | None = None, dot: Sequence[str] = ()) -> Terms:
    algebra = Algebra(response, list(dot))
    found = algebra.sum(tokens, outer=True)
    return _in_order(found, list(algebra.numbers), response, algebra.intercept)


def _group_terms(fixed: Tokens, absorbed: list[Tokens]) -> tuple[GroupTerm, ...]:
    signed = [(sign, _random(part)) for sign, part in summands(fixed) if is_random(part)]
    signed += [(sign, _absorbed(part)) for tokens in absorbed for sign, part in summands(tokens)]
    found: dict[str, GroupTerm] = {}
    for sign, groups in signed:
        own = {group.label: group for group in groups}
        found = found | own if sign > 0 else {k: v for k, v in found.items() if k not in own}
    return tuple(found.values())


def _random(tokens: Tokens) -> list[GroupTerm]:
    """(x | a/b) is (x | a) + (x | b:a), as lme4 names them."""
    (left, right, *more), (bar, *_) = split(tokens[1:-1], ("|", "||"))
    columns, nested = _terms(left), any(token.text == "/" for _, token in outermost(right))
    groups = _terms(right).terms
    if more or columns.offsets or not (groups and (columns.intercept or columns.terms)):
        raise refuse("Write this as (1 | group) or (1 + x | group).", tokens[0], tokens[-1])
    return [GroupTerm(by[:: -1 if nested else 1], columns, True, bar == "|") for by in groups]


def _absorbed(tokens: Tokens) -> list[GroupTerm]:
    """As in fixest: f, f:g or f^g; f[x] with a slope for each level; f[[x]] with only that."""
    if len(tokens) == 1 and tokens[0].text in ("0", "1"):
        return []
    if is_random(tokens):
        raise refuse("Put random effects before the |.", tokens[0], tokens[-1])
    opening = next((i for i, token in outermost(tokens) if token.text == "["), len(tokens))
    inner = tokens[opening + 1 : -1]
    intercept = not (inner and inner[0].text == "[")
    inner = inner if intercept else inner[1:-1]
    slopes = split(inner, (",",))[0] if inner else []
    if opening < len(tokens) and not (opening and slopes and tokens[-1].text == "]"):
        raise refuse("Write this as f, f:g or f[x].", tokens[0], tokens[-1])
    terms = tuple(term for slope in slopes for term in _terms(slope).terms)
    crossed = [t._replace(text=":") if t.text == "^" else t for t in tokens[:opening]]
    columns = Terms(None, terms, intercept, (), ())
    return [GroupTerm(by, columns, False) for by in _terms(crossed).terms]


def _in_order(
    found: Sum, variables: list[Expression], response: Expression | None, intercept: bool
) -> Terms:
    """Terms by degree, and the variables in each by first appearance. Offsets are set apart."""
    offsets = {i for i, variable in enumerate(variables) if _is_offset(variable)}
    if any(len(term) > 1 and term & offsets for term in found):
        raise GLMError("An offset cannot be part of an interaction. Add it with + offset(...).")
    terms = [tuple(variables[i] for i in sorted(term)) for term in found if not term & offsets]
    return Terms(
        response,
        tuple(term for term in sorted(terms, key=len) if term != (response,)),
        intercept,
        tuple(variables[i] for i in sorted(offsets)),
        tuple(v for i, v in enumerate(variables) if i not in offsets and v != response),
    )


def _is_offset(variable: Expression) -> bool:
    tree = variable.tree
    return (
        isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) and tree.func.id == "offset"
    )
