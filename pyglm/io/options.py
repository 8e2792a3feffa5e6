"""How files are to be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyglm.data.variables import ColumnType
from pyglm.io.paths import Found


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The arguments of `files`, and what a fitted model expects of new data."""

    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    skip: int | None = None
    na: tuple[str, ...] = ()
    text: tuple[str, ...] | bool = ()
    date_format: str | None = None
    names: tuple[str, ...] | None = None
    sheet: str | int = 0
    tz: str | None = None
    partitions: Found = field(default_factory=dict, compare=False)
    expected: Mapping[str, ColumnType] | None = field(default=None, compare=False)  # by a model
    every_line: bool = False  # whether empty rows and totals stay, as rows of missing values

    @property
    def plain(self) -> bool:
        """Whether numbers are written as Python writes them."""
        return self.decimal in (None, ".") and not (self.thousands or self.na)

    def is_text(self, name: str) -> bool:
        """Whether the column was asked for as labels."""
        return self.text is True or name in (self.text or ())
