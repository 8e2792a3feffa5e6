"""A table of text, written out by pandas, tabulate and python-docx. Every cell stays text."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from io import BytesIO
from pathlib import Path
from types import ModuleType

import pandas as pd

from pyglm.errors import GLMError, not_installed

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+")
_MARKDOWN_PUNCTUATION = re.compile(r"[`*_\[\]]|(?<=-)-")  # Pandoc sets -- as a dash
# Only entities escape these in every dialect of Markdown. The < of "<0.001" begins no tag.
_MARKDOWN_ENTITIES = re.compile(r"[&\\|$~^@{]|<(?![\d =])")
# What tabulate leaves: after a row's \\, both [ and * would be read as its arguments.
_LATEX = str.maketrans({"[": "{[}", "*": "{*}", "|": r"\textbar{}", "`": r"\textasciigrave{}"})
_LATEX_LIGATURES = re.compile(r"([-',])(?=\1)")
# A notebook would set what lies between two dollar signs as mathematics.
_HTML_CLASSES = "pyglm tex2jax_ignore mathjax_ignore"
_NOTEBOOK_STYLE = "<style>table.pyglm tbody th {text-align: left}</style>"


@dataclass(frozen=True, repr=False, eq=False)
class RegressionTable:
    """What `regression_table` returns. It prints as text, and in a notebook as HTML.

    Attributes:
        cells: The text of each cell, by `variable` and `level`. Edits show in every format.

    >>> regression_table(glm("Purchased ~ Age", ads, binomial())).cells.shape
    (4, 1)
    """

    cells: pd.DataFrame

    def _shown(self) -> pd.DataFrame:
        """The cells, each on one line, and without the levels if there are none."""
        shown = self.cells.map(_one_line).rename(index=_one_line, columns=_one_line)
        shown = shown if any(shown.index.get_level_values(1)) else shown.droplevel(1)
        return shown.rename_axis([None] * shown.index.nlevels)

    def _grid(self) -> tuple[list[list[str]], list[str]]:
        """The heading and the rows, with each variable named once; and the columns' alignments."""
        shown = self._shown()
        depth = shown.index.nlevels
        labels = shown.index.to_frame().to_numpy(object, copy=True)
        labels[1:, 0][labels[1:, 0] == labels[:-1, 0]] = ""
        rows = [[*names, *cells] for names, cells in zip(labels, shown.to_numpy(), strict=True)]
        heading = ["Variable", "Level"][:depth] + list(shown.columns)
        return [heading, *rows], ["left"] * depth + ["right"] * shown.shape[1]

    def _tabulated(self, purpose: str, form: str, escape: Callable[[str], str] = str) -> str:
        tabulate = _library(purpose, "tabulate", "tabulate").tabulate
        grid, alignments = self._grid()
        heading, *rows = ([escape(text) for text in row] for row in grid)
        alignments = alignments if rows else []
        return tabulate(rows, heading, form, disable_numparse=True, colalign=alignments)

    def __repr__(self) -> str:
        shown = self._shown()
        return shown.set_axis([f" {title}" for title in shown], axis=1).to_string(sparsify=True)

    def _repr_html_(self) -> str:
        return f"<div>{_NOTEBOOK_STYLE}{self.to_html()}</div>"

    def to_html(self) -> str:
        """A `<table>` element.

        >>> regression_table(glm("Visits ~ Age", ads, poisson())).to_html()[:6]
        '<table'
        """
        return self._shown().to_html(classes=_HTML_CLASSES, border=0, sparsify=True)

    def to_markdown(self) -> str:
        """A pipe table, as GitHub, Pandoc and Quarto read it.

        >>> regression_table(glm("Visits ~ Age", ads, poisson())).to_markdown()[:10]
        '| Variable'
        """
        return self._tabulated("to_markdown()", "pipe", _as_markdown)

    def to_latex(self) -> str:
        r"""A `tabular` environment, which needs `\usepackage{booktabs}`.

        >>> regression_table(glm("Visits ~ Age", ads, poisson())).to_latex().split()[0]
        '\\begin{tabular}{lr}'
        """
        table = self._tabulated("to_latex()", "latex_booktabs")
        return _LATEX_LIGATURES.sub(r"\1{}", table.translate(_LATEX))

    def to_docx(self, path: str | os.PathLike[str]) -> None:
        """Write a Word document that holds the table.

        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     regression_table(glm("Visits ~ Age", ads, poisson())).to_docx(f"{folder}/t.docx")
        """
        if not isinstance(path, str | os.PathLike):
            raise GLMError(f"Give a path such as 'table.docx', not a {type(path).__name__}.")
        docx = _library("to_docx()", "docx", "python-docx")
        (grid, alignments), document, content = self._grid(), docx.Document(), BytesIO()
        document.core_properties.author = document.core_properties.comments = ""
        table = document.add_table(0, len(alignments), "Table Grid")
        for number, row in enumerate(grid):
            for cell, text, side in zip(table.add_row().cells, row, alignments, strict=True):
                (paragraph,) = cell.paragraphs
                paragraph.alignment = docx.enum.text.WD_ALIGN_PARAGRAPH[side.upper()]
                paragraph.add_run(text).bold = number == 0
        document.save(content)
        try:
            Path(path).expanduser().write_bytes(content.getvalue())
        except OSError as error:
            raise GLMError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error


def _library(purpose: str, module: str, package: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise not_installed(purpose, package, "tables") from None


def _one_line(text: object) -> str:
    """A line break would end a row in Markdown, and Word's XML holds no control characters."""
    return _CONTROL.sub(" ", str(text))


def _as_markdown(text: str) -> str:
    text = _MARKDOWN_ENTITIES.sub(lambda found: f"&#{ord(found[0])};", text)
    return _MARKDOWN_PUNCTUATION.sub(r"\\\g<0>", text)
