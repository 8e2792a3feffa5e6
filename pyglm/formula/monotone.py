"""`increasing()` and `decreasing()`: columns whose coefficients all have one sign.

A number keeps its column. A factor gets a column for the step from each level to the next.
"""

import ast
import re
from dataclasses import replace

from pyglm.data.variables import Factor, Multi, Variable
from pyglm.errors import GLMError
from pyglm.formula.contrasts import BuiltIn
from pyglm.formula.expression import Expression, text

SIGNS = {"increasing": 1, "decreasing": -1}
_CALL = re.compile(r"(?<![\w.`])(?:in|de)creasing\s*\(")


def monotone(x: Variable) -> Variable:
    """The value of either call. The solver gives its coefficients their sign."""
    if isinstance(x, Multi):
        raise GLMError(
            "Only a number, a factor, cut() or s() can be monotone, and the argument has several "
            "columns. For a monotone curve, write increasing(s(x))."
        )
    return replace(x, contrast=BuiltIn("steps")) if isinstance(x, Factor) else x


def mentions_monotone(formula: object) -> bool:
    return isinstance(formula, str) and _CALL.search(formula) is not None


def sign_of(variable: Expression) -> int:
    """1 if it is a call of `increasing`, -1 of `decreasing`, and else 0."""
    tree = variable.tree
    return SIGNS.get(text(tree.func), 0) if isinstance(tree, ast.Call) else 0
