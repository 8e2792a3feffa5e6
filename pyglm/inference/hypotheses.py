"""Linear hypotheses written as text, such as "x1 = x2"."""

import ast
import re
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError, suggestion

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|(?P<sign>==|\*\*|[-+*/^()=,;\n])")
_SIGNS = {"==": "=", "^": "**"}
_CALL = re.compile(r"([A-Za-z]\w*)\s*\(")
_WORD = re.compile(r"`[^`]*`|[^-+*/^=,;\n]+")


def parse_hypotheses(texts: Sequence[str], names: Sequence[str]) -> tuple[Array, Array]:
    """The L and r of L coef = r. An expression without `=` is set to zero."""
    places = {name: j for j, name in enumerate(names)}
    rows = []
    for text in texts:
        for equation in filter(str.strip, re.split("[,;\n]", as_python(text, places))):
            sides = [_linear(side, len(names), text) for side in equation.split("=")]
            rows += [left - right for left, right in pairwise(sides)] or sides
    table = np.reshape(rows, (-1, len(names) + 1))
    return table[:, :-1], -table[:, -1] + 0.0


def as_python(text: str, places: dict[str, int], functions: Collection[str] = ()) -> str:
    """The text with b0, b1, ... for the coefficients, whose names may hold any character.

    The result is for `ast.parse`. It holds only those names, numbers, signs and the `functions`.
    """
    lengths, tokens, at = sorted({len(name) for name in places}, reverse=True), list[str](), 0
    while at < len(text):
        name, end = _name_at(text, at, places, lengths)
        if name is not None:
            implied = bool(tokens) and tokens[-1][0].isdigit()  # as in "2 x"
            tokens.append("*" * implied + f"b{places[name]}")
        elif (call := _CALL.match(text, at)) and call[1] in functions:
            tokens.append(f"{call[1]}(")
            end = call.end()
        elif token := _TOKEN.match(text, at):
            number, sign, end = token["number"], token["sign"], token.end()
            tokens.append(repr(min(float(number), 1e308)) if number else _SIGNS.get(sign, sign))
        elif text[at].isspace():
            end = at + 1
        else:
            raise _unknown(_WORD.findall(text, at)[0].strip().strip("`"), places, functions)
        at = end
    return " ".join(tokens)


def _unknown(word: str, names: Collection[str], functions: Collection[str]) -> GLMError:
    while word.endswith(")") and word.count(")") > word.count("("):
        word = word[:-1].rstrip()
    message = f"There is no coefficient {word!r}. {suggestion(word, names)}"
    if functions and (call := _CALL.match(word)):
        message += f" Nor is {call[1]!r} among the functions: {', '.join(functions)}."
    return GLMError(message)


def _name_at(
    text: str, at: int, places: dict[str, int], lengths: list[int]
) -> tuple[str | None, int]:
    """The longest whole name that starts here, with or without backticks, and where it ends."""
    for length in lengths:
        name, after = text[at : at + length], text[at + length : at + length + 1]
        if name in places and (not after or after.isspace() or after in "-+*/^)=,;"):
            return name, at + len(name)
    quoted = text[at + 1 :].partition("`")[0] if text[at] == "`" else None
    return (quoted, at + len(quoted) + 2) if quoted is not None and quoted in places else (None, at)


def _linear(source: str, size: int, text: str) -> Array:
    """The multiple of each coefficient in an expression, and last its constant."""
    try:
        return _evaluate(ast.parse(source.strip(), mode="eval").body, size)
    except (SyntaxError, RecursionError, MemoryError):
        raise GLMError(
            f"{text[:80]!r} is not a linear hypothesis such as 'x1 = x2' or '2*x1 + x2 = 1'. "
            "Write it so, or pass a matrix."
        ) from None


def _evaluate(node: ast.expr, size: int) -> Array:
    form = np.zeros(size + 1)
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        form += _evaluate(node.right, size) * (1 if isinstance(node.op, ast.Add) else -1)
        node = node.left  # a loop, because a sum may have hundreds of terms
    match node:
        case ast.Name(id=name):
            form[int(name[1:])] += 1
        case ast.Constant(value=float(value)):
            form[-1] += value
        case ast.UnaryOp(op=sign, operand=operand):
            form += _evaluate(operand, size) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as operator, right=right):
            form += _product(_evaluate(left, size), operator, _evaluate(right, size))
        case _:
            raise SyntaxError
    return form


def _product(left: Array, operator: ast.operator, right: Array) -> Array:
    if isinstance(operator, ast.Mult) and not left[:-1].any():
        return left[-1] * right
    if right[:-1].any() or (isinstance(operator, ast.Div) and not right[-1]):
        raise SyntaxError
    return left * right[-1] if isinstance(operator, ast.Mult) else left / right[-1]


def hypothesis_text(row: Array, rhs: float, names: Sequence[str]) -> str:
    """One row of L coef = r, written out."""
    terms = [
        f"{'-' if row[j] < 0 else '+'} {f'{abs(row[j]):g}*' * bool(abs(row[j]) != 1)}{names[j]}"
        for j in map(int, np.flatnonzero(row))
    ]
    return f"{' '.join(terms).removeprefix('+ ')} = {rhs:g}"
