"""Numbers and tables as R prints them, in text and in HTML."""

from collections.abc import Iterable, Sequence
from html import escape
from math import floor, isfinite, log10

LEGEND = "---\nSignif. codes:  0 <***> 0.001 <**> 0.01 <*> 0.05 <.> 0.1 < > 1".translate(
    str.maketrans("<>", "\u2018\u2019")
)
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_EPSILON = 2.0**-52


def format_numbers(values: Iterable[float], digits: int, missing: str = "NA") -> list[str]:
    """In a common form that shows each to `digits` significant digits, as R's `format` does."""
    values = [float(value) for value in values]
    shapes = [_shape(value, digits) for value in values if isfinite(value)] or [(1, 0)]
    decimals = max(max(significant - 1 - exponent, 0) for significant, exponent in shapes)
    fixed_width = max(max(exponent + 1, 1) for _, exponent in shapes) + decimals + (decimals > 0)
    mantissa = max(significant for significant, _ in shapes) - 1
    form = f".{decimals}f" if fixed_width <= 5 + mantissa + (mantissa > 0) else f".{mantissa}e"
    special = {"nan": missing, "inf": "Inf", "-inf": "-Inf"}
    return [format(v + 0.0, form) if isfinite(v) else special[str(v)] for v in values]


def format_number(value: float, digits: int) -> str:
    return format_numbers([value], digits)[0]


def _shape(value: float, digits: int) -> tuple[int, int]:
    """The significant digits that a value needs, and its power of ten."""
    mantissa, exponent = f"{abs(value):.{digits - 1}e}".split("e")
    return max(len(mantissa.replace(".", "").rstrip("0")), 1), int(exponent)


def format_p_values(values: Iterable[float], digits: int = 3, missing: str = "NA") -> list[str]:
    values = list(values)
    out = [missing] * len(values)
    for low, high in ((1e-4, 2.0), (_EPSILON, 1e-4)):
        places = [i for i, p in enumerate(values) if low <= p < high]
        for i, text in zip(
            places, format_numbers([values[i] for i in places], digits), strict=True
        ):
            out[i] = text
    widest = max(
        (len(text) for text, p in zip(out, values, strict=True) if p >= _EPSILON), default=0
    )
    shown = max(1, digits - 2)
    shown = max(1, widest - 7) if widest and shown > 1 and shown + 6 > widest else shown
    tiny = "<" + " " * (shown > 1 or widest > 6) + format_number(_EPSILON, shown)
    return [tiny if p < _EPSILON else text for text, p in zip(out, values, strict=True)]


def format_estimates(values: Sequence[float], digits: int = 4) -> list[str]:
    """Estimates and standard errors together, with the decimals that the smallest needs."""
    sizes = [abs(value) for value in values if isfinite(value) and value]
    decimals = max(1, digits - 1 - floor(log10(min(sizes)))) if sizes else 1
    return format_numbers([round(float(value), decimals) for value in values], digits)


def stars(p: float) -> str:
    return next((mark for limit, mark in _STARS if p <= limit), "")


def text_table(
    labels: Sequence[str], columns: dict[str, list[str]], p: Iterable[float] = ()
) -> str:
    """Labels to the left, columns aligned right, then stars and their legend if any is earned."""
    width = max(map(len, labels), default=0)
    lines = [label.ljust(width) for label in ("", *labels)]
    for title, cells in columns.items():
        width = max(map(len, (title, *cells)))
        lines = [
            f"{line} {cell:>{width}}" for line, cell in zip(lines, (title, *cells), strict=True)
        ]
    marks = [stars(value) for value in p]
    if any(marks):
        width = max(map(len, marks))
        lines = [f"{line} {mark:<{width}}" for line, mark in zip(lines, ("", *marks), strict=True)]
        lines.append(LEGEND)
    return "\n".join(lines)


def html_table(
    labels: Sequence[str], columns: dict[str, list[str]], p: Iterable[float] = ()
) -> str:
    marks = [stars(value) for value in p]
    columns = {**columns, "": marks} if any(marks) else columns
    head = "".join(f"<th>{escape(title)}</th>" for title in ("", *columns))
    body = "".join(
        f'<tr><th style="text-align:left">{escape(label)}</th>'
        + "".join(f'<td style="text-align:right">{escape(cell)}</td>' for cell in cells)
        + "</tr>"
        for label, *cells in zip(labels, *columns.values(), strict=True)
    )
    legend = html_text(LEGEND.removeprefix("---\n")) if any(marks) else ""
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{legend}"


def html_text(text: str) -> str:
    return f"<pre>{escape(text.strip(chr(10)))}</pre>"
