"""How files are to be read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from pyglm.data.variables import ColumnType
from pyglm.io.paths import FoundFiles

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?")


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
    partitions: FoundFiles = field(default_factory=dict, compare=False)
    expected: Mapping[str, ColumnType] | None = field(default=None, compare=False)  # by a model
    every_line: bool = False  # whether empty rows and totals stay, as rows of missing values
    # Filled in during a read: whether each column of numbers is one of zero-padded codes.
    padded: dict[str, bool] = field(default_factory=dict, compare=False)

    @property
    def plain(self) -> bool:
        """Whether numbers are written as Python writes them."""
        return self.decimal in (None, ".") and not (self.thousands or self.na)

    @property
    def na_numbers(self) -> list[float]:
        """The numbers among `na`, which are missing however they are written or stored."""
        plain = filter(_PLAIN_NUMBER.fullmatch, self.na)
        return [float(word) for word in plain if not (self.thousands == "." and "." in word)]

    def is_text(self, name: str) -> bool:
        """Whether the column was asked for as labels."""
        return self.text is True or name in (self.text or ())
