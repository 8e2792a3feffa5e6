"""Formulas with dots, and the terms that marginality lets a model drop or add."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError
from pyglm.formula.expression import Expression
from pyglm.formula.terms import Terms, parse_formula
from pyglm.formula.tokens import Token, outermost, tokenize
from pyglm.model_frame.coefficients import AnyModel

Scope = dict[frozenset[str], str]  # the label of each term, by its variables


def terms_of(model: AnyModel) -> Terms:
    """A model's terms; for a matrix, its columns."""
    if model.formula is not None:
        return model.terms
    columns = tuple(map(Expression.of_column, model.term_labels))
    return Terms(None, tuple((column,) for column in columns), model.intercept, (), columns)


def main_terms(model: AnyModel) -> Terms:
    """Those of the main formula, where further linear predictors have formulas of their own."""
    terms = terms_of(model)
    return terms.subset(model.term_subsets[""]) if model.term_subsets else terms


def labelled(terms: Terms) -> Scope:
    keys = (frozenset(variable.label for variable in term) for term in terms.terms)
    return dict(zip(keys, terms.labels, strict=True))


def scope_of(model: AnyModel) -> Scope:
    return labelled(terms_of(model))


def term_numbers(model: AnyModel) -> dict[frozenset[str], int]:
    return {term: i for i, term in enumerate(scope_of(model), 1)}


def columns_of(model: AnyModel, numbers: Iterable[int]) -> Array:
    """The columns of the terms with these numbers, from 1; the intercept's number is 0."""
    wanted = np.zeros(len(model.term_labels) + 1, bool)
    wanted[list(numbers)] = True
    return np.flatnonzero(wanted[model.assign])


def response_of(model: AnyModel) -> str:
    response = terms_of(model).response
    return response.label if response else "y"


def described(model: AnyModel) -> str:
    """The formula in full if it has a dot, and else as it was written."""
    if model.formula is None:
        return "y " + terms_of(model).formula()
    return main_terms(model).formula() if _dots(tokenize(model.formula)) else model.formula


def updated(old: Terms, formula: str) -> Terms:
    """R's `update.formula`: on each side, a dot stands for what was there."""
    if not isinstance(formula, str):
        raise GLMError(f"The formula must be text such as '. ~ . + x', not {formula!r}.")
    tilde = next((t for _, t in outermost(tokenize(formula)) if t.text == "~"), None)
    left, right = (formula[: tilde.start], formula[tilde.start + 1 :]) if tilde else ("", formula)
    if not tilde and right.lstrip().startswith(("+", "-")):
        right = ". " + right
    response = old.response.label if old.response else ""
    left = _filled(left.strip() or ".", response, response)
    right, absorbed = _absorbed_apart(old, right)
    if _dots(tokens := tokenize(right)):
        kept = [offset.label for offset in old.offsets] + ["1" if old.intercept else "0"]
        kept += [group.label for group in old.groups if group.random]
        everything = " + ".join(old.labels)
        # With no terms to stand for, the dot is a placeholder that is taken out again.
        right = _filled(right, everything or "1", f"({everything or '`.`'})")
        right = " + ".join(kept) + (" " if tokens[0].text in "+-" else " + ") + right
    new = parse_formula(f"{left} ~ {right}{absorbed}")
    # A formula keeps every offset that it mentions, also after a minus.
    compact = "".join(right.split())
    offsets = [o for o in new.offsets if "-" + "".join(o.label.split()) not in compact]
    new = replace(new, offsets=tuple(offsets))
    labels = [":".join(v.label for v in term if v.column != ".") for term in new.terms]
    return parse_formula(new.formula([label for label in labels if label]))


def _absorbed_apart(old: Terms, right: str) -> tuple[str, str]:
    """A right-hand side before and from its bar. With a dot and no bar, the old factors stay."""
    bar = next((t.start for _, t in outermost(tokenize(right)) if t.text == "|"), None)
    before = " + ".join(group.label for group in old.groups if not group.random)
    if bar is None:
        return right, f" | {before}" * bool(before and has_dot(right))
    return right[:bar], f" | {dots_replaced(right[bar + 1 :], before or '0')}"


def has_dot(formula: str) -> bool:
    return bool(_dots(tokenize(formula)))


def dots_replaced(formula: str, replacement: str) -> str:
    return _filled(formula, replacement, replacement)


def _dots(tokens: Sequence[Token]) -> list[int]:
    """Where the dots are that do not reach for an attribute."""
    return [
        i
        for i, token in enumerate(tokens)
        if token.text == "." and not (i + 1 < len(tokens) and tokens[i + 1].kind == "name")
    ]


def _filled(text: str, summand: str, operand: str) -> str:
    """The text with each dot replaced: by `summand` where it is only added."""
    tokens = tokenize(text)
    top, words = dict(outermost(tokens)), ["+", *(token.text for token in tokens), "+"]
    for i in reversed(_dots(tokens)):
        added = i in top and words[i] == "+" and words[i + 2] in "+-" and summand != "1"
        start = tokens[i].start
        text = text[:start] + (summand if added else operand) + text[start + 1 :]
    return text


def named(model: AnyModel, scope: str | Sequence[str], main: bool = False) -> Scope:
    """The terms of a formula, or of a list of labels. A dot is the model's, or the `main` ones."""
    if isinstance(scope, str):
        return _fixed(model, updated(main_terms(model) if main else terms_of(model), scope))
    if not (isinstance(scope, Iterable) and all(isinstance(label, str) for label in scope)):
        raise GLMError(f"scope={scope!r} must be a formula such as '~ . + x', or a list of terms.")
    known = dict(zip(model.term_labels, scope_of(model).items(), strict=True))
    found: Scope = {}
    for label in scope:
        found |= (
            dict([known[label]]) if label in known else _fixed(model, parse_formula(f"~ {label}"))
        )
    return found


def _fixed(model: AnyModel, terms: Terms) -> Scope:
    present = {term.label for term in terms_of(model).groups}
    for term in (term for term in terms.groups if term.label not in present):
        raise GLMError(
            f"scope= takes only fixed terms, and not {term.label}. To test that, fit the model "
            "with it, and compare the two by anova()."
        )
    return labelled(terms)


def droppable(present: Scope, lower: Scope | None = None) -> Scope:
    """The terms outside `lower` that no other term contains."""
    crossed = [term for term in present if len(term) > 1]
    return {
        term: label
        for term, label in present.items()
        if term not in (lower or ()) and not any(term < other for other in crossed)
    }


def addable(present: Scope, upper: Scope) -> Scope:
    """The terms of `upper` that the model lacks, and that contain no other that it lacks."""
    absent = {term: label for term, label in upper.items() if term not in present}
    return {
        term: label
        for term, label in absent.items()
        if len(term) == 1 or not any(other < term for other in absent)
    }
