"""One variable of a formula, such as `I(x^2)`: R's spelling of it, and its syntax tree."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from pyglm.data.variables import label
from pyglm.errors import GLMError
from pyglm.formula.tokens import Token, quoted, refuse, tokenize

# R's operators, as Python operators of the same precedence.
_PYTHON = {"^": "**", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "~": "not"}
_PYTHON |= {"%%": "%", "%/%": "//", "%in%": "@"}
_SPACED = {"+", "-", "*", "=", "==", "!=", "<", ">", "<=", ">=", "&", "&&", "|", "||", "%in%", "%"}


@dataclass(frozen=True)
class Expression:
    label: str  # as R prints it, which is also how coefficients are named
    tree: ast.expr = field(compare=False)
    source: str = field(default="", compare=False)  # as it was written: the label rounds numbers

    @property
    def column(self) -> str | None:
        """The name, if the expression is a bare name."""
        return self.tree.id if isinstance(self.tree, ast.Name) else None

    def names(self) -> list[str]:
        """The names that it uses as values: columns, or else the caller's variables."""
        nodes = list(ast.walk(self.tree))
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        found = [n.id for n in nodes if isinstance(n, ast.Name) and id(n) not in called]
        return list(dict.fromkeys(found))

    @staticmethod
    def of_column(name: str) -> "Expression":
        return Expression(quoted(name), ast.Name(name), quoted(name))


def text(node: ast.expr) -> str:
    """The source of a node: a name as it is, without Python's quoting."""
    return node.id if isinstance(node, ast.Name) else ast.unparse(node)


def calls_in(tree: ast.AST) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


def compared_in(tree: ast.AST) -> list[str]:
    """The text of each side of its comparisons."""
    tests = (node for node in ast.walk(tree) if isinstance(node, ast.Compare))
    return [text(side) for node in tests for side in (node.left, *node.comparators)]


def prefixes(name: str) -> list[str]:
    """a.b.c, a.b and a: a dot may be part of a name, as in R, or take an attribute."""
    return [name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)]


def columns_in(trees: Iterable[ast.AST], columns: Iterable[str]) -> list[str]:
    """The columns that expressions mention, also as in `date.dt.year`."""
    nodes = [x for tree in trees for x in ((tree,) if type(tree) is ast.Name else ast.walk(tree))]
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    mentioned = {
        name
        for node in nodes
        if isinstance(node, ast.Name)
        for name in prefixes(node.id)[id(node) in called :]
    }
    return [name for name in columns if name in mentioned]


@lru_cache(256)
def parse_expression(source: str) -> Expression:
    tokens = tokenize(source)
    if not tokens:
        raise GLMError("The expression is empty. Give a column's name, or one like 'log(x)'.")
    return expression(tokens)


def expression(tokens: Sequence[Token]) -> Expression:
    if len(tokens) == 1 and tokens[0].kind == "name":
        return Expression.of_column(tokens[0].text.strip("`"))
    names: dict[str, str] = {}
    code = " ".join(_python(tokens, names))
    try:
        tree = _Restore({alias: name for name, alias in names.items()}).visit(
            ast.parse(code, mode="eval").body
        )
    except (SyntaxError, RecursionError) as error:
        reason = error.msg if isinstance(error, _Ambiguous) else "This is not a valid expression."
        if any(token.text in ("and", "or", "not", "in") for token in tokens):
            reason += " Write and, or, not and in as &, |, ! and %in%."
        raise refuse(reason, tokens[0], tokens[-1]) from None
    written = tokens[0].source[tokens[0].start : tokens[-1].start + len(tokens[-1].text)]
    return Expression(deparse(tokens), tree, written)


def _python(tokens: Sequence[Token], names: dict[str, str]) -> list[str]:
    """The tokens in Python's syntax. Names get aliases, so that any column can be named."""
    words: list[str] = []
    for i, token in enumerate(tokens):
        if token.kind == "name" and not (i and tokens[i - 1].text == "."):
            words.append(names.setdefault(token.text.strip("`"), f"_{len(names)}"))
        elif token.kind == "number":
            text = token.text.rstrip("L")
            words.append(str(int(text)) if text.isdigit() else text)
            if _ends_range(tokens, i):
                words[-3:] = [f"{names.setdefault(':', '_range')}({words[-3]}, {words[-1]})"]
        else:
            words.append(_PYTHON.get(token.text, token.text))
    return words


def _ends_range(tokens: Sequence[Token], i: int) -> bool:
    """Whether the number at `i` ends something like 1:5, rather than an entry of a dict."""
    is_range = i > 1 and tokens[i - 1].text == ":" and tokens[i - 2].kind == "number"
    is_slice = i > 3 and tokens[i - 3].text == "[" and tokens[i - 4].kind == "name"
    if not is_range or is_slice or any(token.text == "{" for token in tokens[:i]):
        return False
    after = [token.text for token in tokens[i + 1 : i + 2]]
    if (i > 2 and tokens[i - 3].text in ("-", "^", "**")) or after in (["^"], ["**"]):
        raise refuse("Write this range out with c(...).", tokens[i - 3], tokens[i])
    return True


class _Ambiguous(SyntaxError):
    pass


class _Restore(ast.NodeTransformer):
    """Puts the real names back, and refuses what R and Python would group differently."""

    def __init__(self, names: dict[str, str]) -> None:
        self.names = names

    def visit_Name(self, node: ast.Name) -> ast.Name:
        node.id = re.sub(r"^(base|stats|splines|MASS)::", "", self.names[node.id])
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        for keyword in node.keywords:
            keyword.arg = self.names.get(str(keyword.arg))
        if isinstance(node.func, ast.Name) and node.func.id == "Q" and len(node.args) == 1:
            name = node.args[0]
            if isinstance(name, ast.Constant):
                return ast.copy_location(ast.Name(str(name.value)), node)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1:
            raise _Ambiguous("Join two comparisons with &, as in a < x & x < b.")
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        left = node.left
        tighter_in_r = isinstance(node.op, ast.Mod | ast.FloorDiv | ast.MatMult)
        product = isinstance(left, ast.BinOp) and isinstance(left.op, ast.Mult | ast.Div)
        if tighter_in_r and product and left.col_offset == node.col_offset:
            raise _Ambiguous("R and Python group this differently: add parentheses.")
        return self.generic_visit(node)


def deparse(tokens: Sequence[Token]) -> str:
    """The tokens with R's spacing, quotes and numbers."""
    words, after_value = [], False
    for token in tokens:
        text = "^" if token.text == "**" else token.text
        if token.kind == "name":
            text = quoted(text.strip("`")) if text.startswith("`") else text
        elif token.kind == "number":  # R's terms drop the L of an integer
            text = text[:-1] if text.endswith("L") else label(float(text))
        elif token.kind == "string" and '"' not in text and "\\" not in text:
            text = f'"{text[1:-1]}"'
        elif text in _SPACED and after_value:
            text = f" {text} "
        words.append(", " if text == "," else text)
        after_value = token.kind != "operator" or token.text in (")", "]", "}")
    return "".join(words)
