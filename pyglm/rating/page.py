"""An HTML page, built as a tree so that the user's text is escaped wherever it goes."""

from numbers import Real
from xml.etree.ElementTree import Element, tostring

import pandas as pd

from pyglm.arguments import one_or_more
from pyglm.rating.svg import element

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"  # it can load and run nothing
_STYLE = """
body {font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 1040px;
  margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere}
h2 {border-bottom: 1px solid #ccc; margin-top: 1.6em}
nav a {margin-right: 1.2em; color: #1f5c99; display: inline-block}
pre {background: #f6f6f6; padding: .8em; font-size: 13px; overflow-x: auto}
code {font-size: 14px}
.figures {display: grid; gap: 1.5em;
  grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr))}
figure {margin: 0; min-width: 0; break-inside: avoid}
figcaption {font-weight: 600}
.table {overflow: auto; max-height: 32em}
summary, small {color: #555; font-size: 13px}
summary {cursor: pointer}
table {border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums}
th, td {padding: .2em .6em; text-align: right; border-bottom: 1px solid #e4e4e4;
  white-space: nowrap}
th:first-child, tbody th {text-align: left}
svg {width: 100%; font-size: 11px}
svg text {fill: #333}
svg rect, svg .faint {fill: #d4d4d4}
svg .grid {stroke: #e8e8e8}
svg .actual {fill: #1f5c99; stroke: #1f5c99}
svg .expected {fill: #d1492e; stroke: #d1492e}
svg .other {fill: #2e8b57; stroke: #2e8b57}
svg .neutral {fill: #999; stroke: #999; stroke-dasharray: 3}
svg polyline[class] {fill: none; stroke-width: 1.5}
@media print {nav {display: none} .table {max-height: none} pre {white-space: pre-wrap}}
"""


class Page:
    def __init__(self, title: str) -> None:
        self.root = Element("html", lang="en")
        head = element(self.root, "head")
        element(head, "meta", charset="utf-8")
        element(head, "meta", http_equiv="Content-Security-Policy", content=_POLICY)
        element(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
        element(head, "title", title)
        element(head, "style", _STYLE)
        self.body = element(self.root, "body")
        element(self.body, "h1", title)
        self.links = element(self.body, "nav")

    def section(self, title: str, introduction: str = "") -> Element:
        key = title.lower().replace(" ", "-")
        element(self.links, "a", title, href=f"#{key}")
        section = element(self.body, "section", id=key)
        element(section, "h2", title)
        if introduction:
            element(section, "p", introduction)
        return section

    def encoded(self) -> bytes:
        text = f"<!DOCTYPE html>\n{tostring(self.root, 'unicode', method='html')}"
        return text.encode(errors="replace")


def figure(section: Element, caption: str) -> Element:
    """In the section's grid of figures."""
    grid = section.find("div[@class='figures']")
    grid = element(section, "div", class_="figures") if grid is None else grid
    found = element(grid, "figure")
    element(found, "figcaption", caption)
    return found


def table(parent: Element, cells: pd.DataFrame, folded: bool = False) -> None:
    if folded:
        parent = element(parent, "details")
        element(parent, "summary", "Table")
    found = element(element(parent, "div", class_="table"), "table")
    heading, body = element(element(found, "thead"), "tr"), element(found, "tbody")
    for name in (*cells.index.names, *cells.columns):
        element(heading, "th", "" if name is None else name)
    for names, *values in cells.itertuples(name=None):
        row = element(body, "tr")
        for name in one_or_more(names):
            element(row, "th", name)
        for value in values:
            element(row, "td", _number(value) if isinstance(value, Real) else value)


def _number(value: Real) -> str:
    x = float(value)
    return "" if x != x else f"{x:,.0f}" if 1e3 <= abs(x) < 1e15 else f"{x:.4g}"
