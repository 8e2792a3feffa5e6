"""Expansion of a formula's operators into terms (Wilkinson and Rogers 1973), as R does it."""

import itertools
from collections.abc import Iterator, Sequence

from pyglm.formula.expression import Expression, expression
from pyglm.formula.tokens import Token, closing, outermost, refuse

Sum = list[frozenset[int]]  # terms, each a set of variables' numbers
Tokens = Sequence[Token]

MOST_TERMS = 20_000
_MOST_OPERANDS = 100  # in one product or sum that patsy sees: it recurses once for each
_COMPARISONS = {"<", ">", "<=", ">=", "==", "!=", "&"}
_BARS = {"|", "||"}


class Algebra:
    """Expands terms, and numbers their variables in order of first appearance."""

    def __init__(self, response: Expression | None, dot: list[str]) -> None:
        self.dot, self.intercept = dot, True
        self.numbers: dict[Expression, int] = {response: 0} if response else {}
        self.spellings: dict[str, Expression] = {}

    def sum(self, tokens: Tokens, outer: bool = False) -> Sum:
        """Expand the summands in a loop, so that thousands of them cannot overflow the stack."""
        terms: dict[frozenset[int], None] = {}
        for sign, part in summands(tokens):
            if outer and is_random(part):
                continue
            if outer and len(part) == 1 and part[0].text in ("0", "1"):
                self.intercept = (part[0].text == "1") == (sign > 0)
            elif sign > 0:
                terms |= dict.fromkeys(self._crossed(part))
            else:
                for term in self._crossed(part):
                    terms.pop(term, None)
            _check_size(len(terms), part)
        return list(terms)

    def _crossed(self, tokens: Tokens) -> Sum:
        """The operators from the loosest to the tightest: * and /, then %in%, then :, then ^."""
        parts, signs = split(tokens, ("*", "/"))
        return _product([self._nested(part) for part in parts], signs, tokens)

    def _nested(self, tokens: Tokens) -> Sum:
        """`a %in% b` is a's terms, each crossed with all of b's variables at once."""
        terms, *nests = map(self._interaction, split(tokens, ("%in%",))[0])
        within = frozenset[int]().union(*itertools.chain(*nests))
        return list(dict.fromkeys(term | within for term in terms))

    def _interaction(self, tokens: Tokens) -> Sum:
        parts, signs = split(tokens, (":",))
        return _product([self._power(part) for part in parts], signs, tokens)

    def _power(self, tokens: Tokens) -> Sum:
        (base, *powers), _signs = split(tokens, ("^", "**"))
        terms = result = self._operand(base)
        if not powers:
            return terms
        power = "".join(token.text for token in tokens[len(base) + 1 :]).removesuffix("L")
        if not power.isdecimal() or int(power) < 1:
            raise refuse("A power of terms is a whole number. Is I(...) missing?", *_ends(tokens))
        for _ in range(min(int(power), len(terms) + 1) - 1):
            result = _product([terms, result], [":"], tokens, repeats=2 * int(power))
        return result

    def _operand(self, tokens: Tokens) -> Sum:
        first, end = tokens[0], _operand_end(tokens)
        if end < len(tokens):
            raise refuse(_unexpected_token(tokens[end]), tokens[end])
        if first.text == ".":
            if not self.dot:
                raise refuse("There are no other columns for . to stand for.", first)
            return [self._term(Expression.of_column(name)) for name in self.dot]
        if first.text == "(" and closing(tokens, 0) == len(tokens) - 1:
            return self._bracket(tokens)
        if first.kind != "name" and first.text != "(":
            raise refuse(
                "This has no meaning among terms. Put arithmetic inside I(...), and 0 or 1 "
                "outside all parentheses.",
                first,
            )
        return [self._term(expression(tokens))]

    def _bracket(self, tokens: Tokens) -> Sum:
        inner = tokens[1:-1]
        if not inner:
            raise refuse("These parentheses are empty.", *_ends(tokens))
        signs = {token.text for _, token in outermost(inner)}
        if signs & _COMPARISONS:
            return [self._term(expression(inner))]
        if signs & _BARS:
            raise refuse(
                "Add a random effect by itself, with +. For 'or', use I().", *_ends(tokens)
            )
        return self.sum(inner)

    def _term(self, variable: Expression) -> frozenset[int]:
        if variable.column is not None:  # `a b` and Q("a b") are one variable
            variable = self.spellings.setdefault(variable.column, variable)
        return frozenset([self.numbers.setdefault(variable, len(self.numbers))])


def is_random(tokens: Tokens) -> bool:
    """Whether they are a bracket such as (1 + x | g)."""
    if tokens[0].text != "(" or closing(tokens, 0) != len(tokens) - 1:
        return False
    signs = {token.text for _, token in outermost(tokens[1:-1])}
    return bool(signs & _BARS and not signs & _COMPARISONS)


def summands(tokens: Tokens) -> Iterator[tuple[int, Tokens]]:
    """Each operand of + and -, with its sign."""
    start, sign = 0, 1
    for i, token in outermost(tokens):
        if token.text in ("+", "-"):
            if i > start:
                yield sign, tokens[start:i]
            elif sign < 0:
                raise refuse("A term is missing after this.", tokens[i - 1])
            start, sign = i + 1, -1 if token.text == "-" else 1
    if start == len(tokens):
        raise refuse("A term is missing after this.", tokens[-1])
    yield sign, tokens[start:]


def split(tokens: Tokens, signs: tuple[str, ...]) -> tuple[list[Tokens], list[str]]:
    """The operands between these signs, and the signs."""
    cuts = [i for i, token in outermost(tokens) if token.text in signs]
    parts = [tokens[a + 1 : b] for a, b in itertools.pairwise([-1, *cuts, len(tokens)])]
    for part, i in zip(parts, [*cuts[:1], *cuts], strict=False):
        if not part:
            raise refuse("This operator needs a term on each side.", tokens[i])
    return parts, [tokens[i].text for i in cuts]


def _product(operands: list[Sum], signs: list[str], tokens: Tokens, repeats: int = 1) -> Sum:
    """Sums joined by `*`, `/` or `:`. Each term is expected to arise `repeats` times at most."""
    if not signs:
        return operands[0]
    if not all(operands):
        raise refuse("One side of this is left with no terms.", *_ends(tokens))
    if len(operands) > _MOST_OPERANDS:
        raise refuse(f"At most {_MOST_OPERANDS} variables can be crossed.", *_ends(tokens))
    count, code = len(operands[0]), _code(operands[0])
    for sign, terms in zip(signs, operands[1:], strict=True):
        count = count * len(terms) * (sign != "/") + (count + len(terms)) * (sign != ":")
        code += sign + _code(terms)
    _check_size(count // min(repeats, 8), tokens)
    from patsy import ModelDesc

    expanded = ModelDesc.from_formula(f"0 + {code}").rhs_termlist
    return [frozenset(int(factor.code[1:]) for factor in term.factors) for term in expanded]


def _code(terms: Sum) -> str:
    """A sum as a patsy formula, bracketed in halves to keep patsy's recursion shallow."""
    if len(terms) > _MOST_OPERANDS:
        return f"({_code(terms[: len(terms) // 2])} + {_code(terms[len(terms) // 2 :])})"
    return f"({' + '.join(':'.join(f'v{i}' for i in term) for term in terms)})"


def _operand_end(tokens: Tokens) -> int:
    """The end of the first name, call or bracket, with any methods and subscripts after it."""
    end = closing(tokens, 0) + 1
    while end < len(tokens) and tokens[0].text != ".":
        if tokens[end].text in ("(", "["):
            end = closing(tokens, end) + 1
        elif tokens[end].text == "." and end + 1 < len(tokens):
            end += 2
        else:
            break
    return end


def _unexpected_token(token: Token) -> str:
    if token.kind == "operator":
        return "This has no meaning among terms. Put arithmetic and comparisons inside I(...)."
    return "Is a + missing here? A name with spaces needs `backticks`."


def _check_size(count: int, tokens: Tokens) -> None:
    if count > MOST_TERMS:
        raise refuse(
            f"This expands too far: a formula may have at most {MOST_TERMS:,} terms. "
            "Choose the interactions that matter.",
            *_ends(tokens),
        )


def _ends(tokens: Tokens) -> tuple[Token, Token]:
    return tokens[0], tokens[-1]
