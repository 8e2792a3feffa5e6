"""The tokeniser of formulas."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyglm.errors import GLMError

_TOKEN = re.compile(
    r"""(?P<space>\s+)
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?L?)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<name>`[^`]+`|(?:base|stats|splines|MASS)::[\w.]+|(?:[^\W\d]|(?<![)\]`])\.(?=[\w.]))[\w.\u0300-\u036f\u0900-\u0dff]*)
    |(?P<operator>%[^%\s()]*%|\*\*|//|[<>=!]=|&&|\|\||[-+*/^:~<>=!&|%.,()\[\]{}])""",
    re.VERBOSE,
)
_PLAIN_NAME = re.compile(r"(?:[^\W\d_]|\.(?![\d]))[\w.]*")
_RESERVED = {"if", "else", "repeat", "while", "function", "for", "in", "next", "break", "."}
CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    source: str


def refuse(message: str, first: Token, last: Token | None = None) -> GLMError:
    """An error that underlines part of the formula."""
    end = (last or first).start + len((last or first).text)
    left = max(first.start - 60, 0)
    shown = re.sub(r"\s", " ", first.source[left : end + 60])
    return GLMError(
        f"{message}\n    {shown}\n    {' ' * (first.start - left)}{'^' * (end - first.start)}"
    )


def tokenize(source: str) -> list[Token]:
    tokens, position = [], 0
    while position < len(source):
        match = _TOKEN.match(source, position)
        if match is None:
            raise refuse(
                f"{source[position]!r} has no meaning here. Put backticks around a column name "
                "that contains it, and close every quote.",
                Token("operator", source[position], position, source),
            )
        if match.lastgroup != "space":
            tokens.append(Token(str(match.lastgroup), match.group(), position, source))
        position = match.end()
    _check_brackets(tokens)
    return tokens


def _check_brackets(tokens: Sequence[Token]) -> None:
    opened: list[Token] = []
    for token in tokens:
        if token.text in CLOSERS:
            opened.append(token)
            if len(opened) > 50:
                raise refuse("Brackets may be nested at most 50 deep.", token)
        elif token.text in CLOSERS.values() and (
            not opened or CLOSERS[opened.pop().text] != token.text
        ):
            raise refuse("This bracket closes nothing.", token)
    if opened:
        raise refuse("This bracket is never closed.", opened[-1])


def outermost(tokens: Sequence[Token]) -> Iterator[tuple[int, Token]]:
    """The tokens that are inside no brackets, the outermost brackets included."""
    depth = 0
    for i, token in enumerate(tokens):
        depth -= token.text in (")", "]", "}")
        if depth == 0:
            yield i, token
        depth += token.text in CLOSERS


def closing(tokens: Sequence[Token], start: int) -> int:
    """The position of the bracket that closes the one at `start`."""
    depth = 0
    for i in range(start, len(tokens)):
        depth += (tokens[i].text in CLOSERS) - (tokens[i].text in (")", "]", "}"))
        if depth == 0:
            break
    return i


def quoted(name: str) -> str:
    """A column's name as R writes it in a formula."""
    return name if _PLAIN_NAME.fullmatch(name) and name not in _RESERVED else f"`{name}`"
