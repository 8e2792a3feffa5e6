"""One file, as columns. Each format is a subclass of `Reader`."""

import os
from typing import TYPE_CHECKING

from pyglm.errors import GLMError
from pyglm.sources.formats.plain_text import WORKBOOKS
from pyglm.sources.formats.reader import Reader, blaming

if TYPE_CHECKING:
    from pyglm.sources.files import Files


def opened(path: str, options: "Files") -> Reader:
    with blaming(path):
        with open(path, "rb") as file:
            start = file.read(4)
        if not start:
            raise GLMError("It is empty.")
        suffix = os.path.splitext(path)[1].lower()
        if suffix in (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt"):
            from pyglm.sources.formats.statistical import Statistical

            return Statistical(path, options)
        if start == b"PK\x03\x04" and suffix not in WORKBOOKS:
            raise GLMError(
                "It is a zip archive, or a workbook without its suffix. Unpack or rename it."
            )
        if start == b"PAR1" or path.lower().endswith(".parquet"):
            from pyglm.sources.formats.parquet import Parquet

            return Parquet(path, options)
        from pyglm.sources.formats.delimited import Delimited

        return Delimited(path, options)
