"""Errors and warnings as one line each, in the command line's own words."""

import re
import sys

_OPTIONS = (
    "sep|decimal|thousands|encoding|skip|na|text|date_format|names|sheet|tz|family|link|theta|var_power|variance"
    "|weights|freq_weights|offset|subset|na_action|contrasts|method|l1_ratio|max_iter|tolerance"
    "|threads|memory|device|unseen|level|type"
    "|zero|dispersion|nominal|vcov|cluster|correlation|time|reml|quadrature|dialect|name"
)
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_CALL = re.compile(rf"(?:files\(\.\.\., |Control\()((?:{_QUOTED}|[^()])*)\)")
_ARGUMENT = re.compile(rf"{_QUOTED}|(?<![\w=/(])({_OPTIONS})=(?:\[?({_QUOTED}|-?[\w.]*\w)\]?)?")
_UNDERLINED = re.compile(r"\n( +[^\n]*)\n( +)(\^+)")


def tell(kind: str, message: object) -> None:
    print(f"pyglm: {kind}: {one_line(str(message))}", file=sys.stderr)


def one_line(message: str) -> str:
    """With Python's arguments spelt as options.

    >>> one_line("Pass files(..., decimal=',') or text=['id'].")
    "Pass --decimal ',' or --text 'id'."
    """
    message = _UNDERLINED.sub(_pointed_at, message)
    message = _ARGUMENT.sub(_as_option, _CALL.sub(r"\1", message))
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(message.split()))


def _pointed_at(match: re.Match[str]) -> str:
    line, start = match[1], len(match[2])
    return f" See {line[start : start + len(match[3])]!r} in {line.strip()!r}."


def _as_option(match: re.Match[str]) -> str:
    if match[1] is None:  # the user's own text
        return match[0]
    return f"--{match[1].replace('_', '-')} {match[2] or ''}".strip()
