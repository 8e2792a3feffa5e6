"""A formula's terms, in R's order."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from pyglm.errors import GLMError
from pyglm.formula.algebra import Algebra, Sum
from pyglm.formula.expression import Expression, expression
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

    @property
    def labels(self) -> list[str]:
        return [":".join(variable.label for variable in term) for term in self.terms]

    @cached_property
    def variables(self) -> list[Expression]:
        """The variables that some term uses, each once."""
        return list({v.label: v for term in self.terms for v in term}.values())

    def formula(self, labels: Sequence[str] | None = None) -> str:
        """The formula written out in full; with other terms, if their labels are given."""
        parts = [*(self.labels if labels is None else labels), *(o.label for o in self.offsets)]
        right = (" + ".join(parts) or "1") + ("" if self.intercept else " - 1")
        return f"{self.response.label} ~ {right}" if self.response else f"~ {right}"

    def subset(self, numbers: Sequence[int]) -> "Terms":
        """With the terms of these numbers, from 1; the intercept's number is 0."""
        terms = tuple(self.terms[i - 1] for i in numbers if i)
        return replace(self, terms=terms, intercept=0 in numbers, borrowed_intercept=False)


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
        if each[name].offsets:
            raise GLMError(f"{name}={text!r} has an offset, which only the main formula may have.")
    union = replace(main, intercept=any(own.intercept for own in each.values()))
    union = parse_formula(union.formula([label for own in each.values() for label in own.labels]))
    mentioned = {v.label: v for own in each.values() for v in own.mentioned}
    numbers = {frozenset(term): i for i, term in enumerate(union.terms, 1)}
    subsets = {
        name: (0,) * own.intercept + tuple(sorted(numbers[frozenset(term)] for term in own.terms))
        for name, own in each.items()
    }
    borrowed = union.intercept and not main.intercept
    return replace(union, mentioned=tuple(mentioned.values()), borrowed_intercept=borrowed), subsets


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
    taken = response.names() if response else []
    algebra = Algebra(response, [name for name in columns if name not in taken])
    found = algebra.sum(right, outer=True)
    return _in_order(found, list(algebra.numbers), response, algebra.intercept)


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
