"""The term `strata(id)`, which asks for a conditional likelihood and has no columns."""

from functools import lru_cache

from pyglm.errors import GLMError
from pyglm.formula.tokens import outermost, quoted, tokenize


@lru_cache(128)
def split_strata(formula: str) -> tuple[str, tuple[str, ...]]:
    """The formula with the columns of strata() taken out of its terms, and their names.

    They stay in it after a minus, so that rows which lack them are left out and a dot omits them.
    """
    if "strata" not in formula:
        return formula, ()
    tokens, names = tokenize(formula), list[str]()
    words = [*(token.text for token in tokens), "+"]
    for i, token in reversed(list(outermost(tokens))):
        if words[i : i + 2] != ["strata", "("]:
            continue
        end = words.index(")", i)
        inner = tokens[i + 2 : end]
        plain = len(inner) % 2 and all(t.text == "," for t in inner[1::2])
        if not (plain and i and words[i - 1] in ("+", "~") and words[end + 1] in ("+", "-")):
            raise GLMError(
                f"In {formula!r}, strata() must be a term of its own that names columns, as in "
                "'case ~ x + strata(id)'."
            )
        names = [t.text.strip("`") for t in inner[::2]] + names
        formula = f"{formula[: token.start]}1{formula[tokens[end].start + 1 :]}"
    return " - ".join([formula, *map(quoted, names)]), tuple(names)


def with_strata(formula: str, names: tuple[str, ...]) -> str:
    return f"{formula} + strata({', '.join(map(quoted, names))})" if names else formula
