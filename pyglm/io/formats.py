"""Which reader a file needs."""

import os

from pyglm.errors import GLMError
from pyglm.io.options import ReadOptions
from pyglm.io.plain_text import WORKBOOKS
from pyglm.io.reader import Reader, blaming


def opened(path: str, options: ReadOptions) -> Reader:
    with blaming(path):
        with open(path, "rb") as file:
            start = file.read(4)
        if not start:
            raise GLMError("It is empty.")
        suffix = os.path.splitext(path)[1].lower()
        if suffix in (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt"):
            from pyglm.io.statistical import Statistical

            return Statistical(path, options)
        if start == b"PK\x03\x04" and suffix not in WORKBOOKS:
            raise GLMError(
                "It is a zip archive, or a workbook without its suffix. Unpack or rename it."
            )
        if start == b"PAR1" or path.lower().endswith(".parquet"):
            from pyglm.io.parquet import Parquet

            return Parquet(path, options)
        from pyglm.io.delimited import Delimited

        return Delimited(path, options)
