"""A DataFrame whose text stays text in a spreadsheet."""

import re
from collections.abc import Callable
from importlib.util import find_spec
from io import BytesIO
from typing import Any

import pandas as pd

from pyglm.errors import GLMError, not_installed
from pyglm.saving.atomic import PathLike, replacing

# What a spreadsheet would take for a formula, and our own mark. A signed number is only a number.
_FORMULA = re.compile(r"(?![+-]\d*\.?\d+\Z)(?:\s*[=+\-@]|['\t\r\n])")
# What XML cannot hold, and what looks like Excel's escape for it.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_EXCEL_ROWS = 2**20


class RatingTable(pd.DataFrame):
    """What `rating_table` returns: a DataFrame that writes no level as a spreadsheet formula.

    >>> fit = glm("y ~ g", {"y": [1, 2], "g": ["=1+1", "b"]}, poisson())
    >>> rating_table(fit)[["variable", "level"]].to_csv().split()
    ['variable,level', '(Intercept),', "g,'=1+1", 'g,b']
    """

    @property
    def _constructor(self) -> type["RatingTable"]:
        return RatingTable

    def _with_text(self, change: Callable[[str], str]) -> pd.DataFrame:
        def changed(value: Any) -> Any:
            return change(value) if isinstance(value, str) else value

        table = pd.DataFrame(self).rename(index=changed, columns=changed)
        return table.apply(lambda x: x if x.dtype.kind in "fiub" else x.map(changed))

    def to_csv(self, path_or_buf: Any = None, *, escape: bool = True, **options: Any) -> Any:
        """As in pandas, but by default without the index.

        Text that starts as a formula does, or with an apostrophe, gets an apostrophe in front.
        `escape=False` writes it as it is, for a file that no spreadsheet will open.

        >>> rating_table(glm("Visits ~ Gender", ads, poisson())).to_csv().split()[0]
        'variable,level,from,to,exposure,relativity,closed'
        """
        table = self._with_text(lambda x: "'" * bool(escape and _FORMULA.match(x)) + x)
        return table.to_csv(path_or_buf, **{"index": self._is_labelled, **options})

    @property
    def _is_labelled(self) -> bool:
        return self.index.name is not None or self.index.dtype.kind != "i"

    def to_excel(self, excel_writer: PathLike | pd.ExcelWriter, **options: Any) -> None:
        """As in pandas, by openpyxl, but by default without the index. No cell is a formula.

        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     rating_table(glm("Visits ~ Age", ads, poisson())).to_excel(f"{folder}/rates.xlsx")
        """
        if not find_spec("openpyxl"):
            raise not_installed("to_excel()", "openpyxl", "tables")
        if len(self) >= _EXCEL_ROWS:
            raise GLMError(f"A sheet has too few rows for {len(self):,}. Use to_csv().")
        if (getattr(excel_writer, "engine", options.get("engine")) or "openpyxl") != "openpyxl":
            raise GLMError("To keep text from becoming formulas, write with engine='openpyxl'.")
        if isinstance(excel_writer, pd.ExcelWriter):
            return self._write_sheet(excel_writer, options)
        with pd.ExcelWriter(content := BytesIO(), engine="openpyxl") as writer:
            self._write_sheet(writer, options)
        if hasattr(excel_writer, "write"):
            excel_writer.write(content.getvalue())
            return None
        with replacing(excel_writer) as file:
            file.write(content.getvalue())

    def _write_sheet(self, writer: pd.ExcelWriter, options: dict[str, Any]) -> None:
        options = {"index": self._is_labelled, "sheet_name": "Sheet1", **options}
        name = options["sheet_name"]
        kept = _formulas(writer.sheets[name]) if name in writer.sheets else {}
        table = self._with_text(lambda x: _ESCAPED.sub(lambda c: f"_x{ord(c[0]):04X}_", x))
        table.to_excel(writer, **options)
        for cell, value in _formulas(writer.sheets[name]).items():
            if kept.get(cell) != value:  # else the sheet had it before
                cell.data_type, cell.quotePrefix = "s", True


def _formulas(sheet: Any) -> dict[Any, str]:
    """The cells that openpyxl takes for formulas, or for errors such as #N/A."""
    return {cell: cell.value for row in sheet.iter_rows() for cell in row if cell.data_type in "fe"}
