"""One file, as columns. Each format is a subclass of `Reader`."""

from typing import TYPE_CHECKING

from pyglm.errors import GLMError
from pyglm.sources.formats.reader import Reader, blaming

if TYPE_CHECKING:
    from pyglm.sources.files import Files


def opened(path: str, options: "Files") -> Reader:
    with blaming(path):
        with open(path, "rb") as file:
            start = file.read(4)
        if not start:
            raise GLMError("It is empty.")
        if start == b"PK\x03\x04":
            raise GLMError("It is a workbook or a zip archive. Save or unpack it as CSV.")
        if start == b"PAR1" or path.lower().endswith(".parquet"):
            from pyglm.sources.formats.parquet import Parquet

            return Parquet(path, options)
        from pyglm.sources.formats.delimited import Delimited

        return Delimited(path, options)
