"""A formula's terms, in R's order. patsy expands the operators; we translate R's dialect."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import comb

from pyglm.errors import GLMError
from pyglm.formula.expression import Expression, expression
from pyglm.formula.tokens import Token, closing, outermost, refuse, tokenize

Term = tuple[Expression, ...]

_MOST_TERMS = 20_000
_MOST_CROSSED = 400  # operands in one bracket or product: patsy recurses once for each
_OPERATORS = {"+": "+", "-": "-", "*": "*", "/": "/", ":": ":", "^": "**", "**": "**"}
_COMPARISONS = {"<", ">", "<=", ">=", "==", "!=", "&"}


@dataclass(frozen=True)
class Terms:
    response: Expression | None
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Expression, ...]
    mentioned: tuple[Expression, ...]  # every variable on the right, also of terms taken out again

    @property
    def labels(self) -> list[str]:
        return [":".join(variable.label for variable in term) for term in self.terms]

    @property
    def variables(self) -> list[Expression]:
        """The variables that some term uses, each once."""
        return list({v.label: v for term in self.terms for v in term}.values())

    def formula(self, labels: Sequence[str] | None = None) -> str:
        """The formula written out in full; with other terms, if their labels are given."""
        parts = [*(self.labels if labels is None else labels), *(o.label for o in self.offsets)]
        right = (" + ".join(parts) or "1") + ("" if self.intercept else " - 1")
        return f"{self.response.label} ~ {right}" if self.response else f"~ {right}"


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
    algebra = _Algebra([name for name in columns if name not in taken])
    for sign, part in _summands(right):
        algebra.include(sign, part)
    return algebra.result(response)


def _summands(tokens: Sequence[Token]) -> Iterator[tuple[int, Sequence[Token]]]:
    """The parts between + and -, taken one by one so that thousands overflow no stack."""
    start, sign = 0, 1
    for i, token in outermost(tokens):
        if token.text in ("+", "-"):
            if i > start:
                yield sign, tokens[start:i]
                sign = 1
            start, sign = i + 1, -sign if token.text == "-" else sign
    if start == len(tokens):
        raise refuse("A term is missing after this.", tokens[-1])
    yield sign, tokens[start:]


class _Algebra:
    """Collects terms, as sets of variables that are numbered in order of first appearance."""

    def __init__(self, dot: list[str]) -> None:
        self.dot, self.intercept = dot, True
        self.numbers: dict[Expression, int] = {}
        self.terms: dict[frozenset[int], None] = {}

    def include(self, sign: int, tokens: Sequence[Token]) -> None:
        if len(tokens) == 1 and tokens[0].text in ("0", "1"):
            self.intercept = (tokens[0].text == "1") == (sign > 0)
            return
        for term in self._expand(tokens):
            if sign > 0:
                self.terms.setdefault(term)
            else:
                self.terms.pop(term, None)
        if len(self.terms) > _MOST_TERMS:
            raise refuse(
                f"A formula may have at most {_MOST_TERMS:,} terms.", tokens[0], tokens[-1]
            )

    def result(self, response: Expression | None) -> Terms:
        variables = list(self.numbers)
        offsets = {i for i, variable in enumerate(variables) if _is_offset(variable)}
        if any(len(term) > 1 and term & offsets for term in self.terms):
            raise GLMError("An offset cannot be part of an interaction. Add it with + offset(...).")
        terms = [tuple(variables[i] for i in sorted(t)) for t in self.terms if not t & offsets]
        return Terms(
            response,
            tuple(term for term in sorted(terms, key=len) if term != (response,)),
            self.intercept,
            tuple(variables[i] for i in sorted(offsets)),
            tuple(variable for i, variable in enumerate(variables) if i not in offsets),
        )

    def _expand(self, tokens: Sequence[Token]) -> list[frozenset[int]]:
        words = self._translate(tokens)
        if len(tokens) == 1 or len(words) == 1:
            return [frozenset([int(word[1:])]) for word in words if word[0] == "v"]
        _check_size(words, tokens)
        from patsy import ModelDesc, PatsyError

        try:
            terms = ModelDesc.from_formula("0 + " + " ".join(words)).rhs_termlist
        except PatsyError:
            raise refuse("These operators do not make a term.", tokens[0], tokens[-1]) from None
        return [frozenset(int(factor.code[1:]) for factor in term.factors) for term in terms]

    def _translate(self, tokens: Sequence[Token]) -> list[str]:
        """The tokens in patsy's dialect, with a placeholder for each variable."""
        words: list[str] = []
        i = 0
        while i < len(tokens):
            token = tokens[i]
            if token.text in _OPERATORS or token.text == "%in%":
                words.append(_OPERATORS.get(token.text, "%in%"))
                i += 1
                continue
            end = _operand_end(tokens, i)
            operand = self._operand(tokens[i:end], words[-1] if words else "+")
            words += operand
            i = end
        return _nested(words, tokens) if "%in%" in words else words

    def _operand(self, tokens: Sequence[Token], after: str) -> list[str]:
        first = tokens[0]
        if after not in (*_OPERATORS.values(), "%in%"):
            raise refuse("Is a + missing here? A name with spaces needs `backticks`.", first)
        if first.kind == "number" and after == "**" and first.text.isdigit() and int(first.text):
            return [first.text]
        if first.text == ".":
            words = [w for name in self.dot for w in ("+", self._name(Expression.of_column(name)))]
            if not words:
                raise refuse("There are no other columns for . to stand for.", first)
            return ["(", *words[1:], ")"]
        if first.text == "(" and closing(tokens, 0) == len(tokens) - 1:
            inner = tokens[1:-1]
            signs = {token.text for _, token in outermost(inner)}
            if signs & _COMPARISONS:
                return [self._name(expression(inner))]
            if "|" in signs:
                raise refuse(
                    "Random effects are not supported. For 'or', use I(...).", first, tokens[-1]
                )
            return ["(", *self._translate(inner), ")"]
        if first.kind != "name" and first.text != "(":
            raise refuse(
                "This has no meaning among terms. Put arithmetic inside I(...), and 0 or 1 "
                "outside all parentheses.",
                first,
            )
        return [self._name(expression(tokens))]

    def _name(self, variable: Expression) -> str:
        return f"v{self.numbers.setdefault(variable, len(self.numbers))}"


def _operand_end(tokens: Sequence[Token], i: int) -> int:
    """The end of the name, call or bracket at `i`, with any methods and subscripts after it."""
    end = closing(tokens, i) + 1
    while end < len(tokens) and tokens[i].text != ".":
        if tokens[end].text in ("(", "["):
            end = closing(tokens, end) + 1
        elif tokens[end].text == "." and end + 1 < len(tokens):
            end += 2
        else:
            break
    return end


def _nested(words: list[str], tokens: Sequence[Token]) -> list[str]:
    """`a %in% b` is a's terms, each crossed with all of b's variables at once."""
    out, depth, inside = [], 0, False
    for word in words:
        depth += (word == "(") - (word == ")")
        inside = word == "%in%" or (inside and (depth > 0 or word not in ("+", "-", "*", "/")))
        depth *= word != "%in%"
        if inside and word in ("-", "**"):
            raise refuse("After %in%, name only the variables to nest in.", tokens[0], tokens[-1])
        out.append(":" if inside and word in ("%in%", "+", "*", "/") else word)
    return out


def _check_size(words: list[str], tokens: Sequence[Token]) -> None:
    """Refuse an expansion that is far too large before it is made."""
    count = sum(word[0] == "v" for word in words)
    power = max((int(word) for word in words if word.isdigit()), default=1)
    most = max(
        sum(comb(count, k) for k in range(min(power, count) + 1)), 2 ** (words.count("*") + 1)
    )
    if count > _MOST_CROSSED or most > _MOST_TERMS:
        raise refuse(
            f"This expands too far: at most {_MOST_CROSSED} variables in one bracket, and "
            f"{_MOST_TERMS:,} terms. Choose the interactions that matter.",
            tokens[0],
            tokens[-1],
        )


def _is_offset(variable: Expression) -> bool:
    tree = variable.tree
    return (
        isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) and tree.func.id == "offset"
    )
