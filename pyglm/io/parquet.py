"""A Parquet file, read by Arrow. Text arrives as the codes that the file holds."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pyglm.data.partition import Column, compact, labels, part_rows
from pyglm.data.variables import Factor, Level
from pyglm.io.options import ReadOptions
from pyglm.io.reader import Reader, without_na

_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
# In nanoseconds, the year 9999 with which warehouses mark an open end would wrap around.
_OPTIONS = {"coerce_int96_timestamp_unit": "us", "buffer_size": 2**18, "pre_buffer": False}


class Parquet(Reader):
    def __init__(self, path: str, options: ReadOptions) -> None:
        super().__init__(path, options)
        pa.array(pd.array([], "period[D]"))  # which makes pandas teach Arrow its own types
        with pq.ParquetFile(path, **_OPTIONS) as file:
            self.metadata, self.schema = file.metadata, file.schema_arrow
        own = [name for name in self.schema.names if not _PANDAS_INDEX.fullmatch(name)]
        keys = options.partitions.get(path, {})
        self.folders = {name: _typed(value) for name, value in keys.items() if name not in own}
        self.columns = own + sorted(self.folders)
        self.repeated = {name for name, count in Counter(own).items() if count > 1}

    def _batches(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], int]]:
        own = [name for name in dict.fromkeys(names) if name not in self.folders]
        text = [name for name in own if _is_text(self.schema.field(name).type)]
        coded = set(text) - self._delta_encoded()
        options = {"metadata": self.metadata, "read_dictionary": coded, **_OPTIONS}
        with pq.ParquetFile(self.path, **options) as file:
            for batch in file.iter_batches(part_rows(len(names)), columns=own, use_threads=False):
                for name, value in self.folders.items():
                    batch = batch.append_column(name, pa.repeat(value, len(batch)))
                yield [batch[name] for name in names], len(batch)

    def _delta_encoded(self) -> set[str]:
        """The columns that Arrow cannot read as codes."""
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        chunks = (group.column(j) for group in groups for j in range(group.num_columns))
        return {c.path_in_schema for c in chunks if any("DELTA" in e for e in c.encodings)}

    def _converter(self, name: str, own: str) -> Callable[[pa.Array], Column]:
        convert = self._typed_converter(name, own)
        return lambda cells: without_na(convert(cells), name, self.options)

    def _typed_converter(self, name: str, own: str) -> Callable[[pa.Array], Column]:
        if own in self.folders:
            field = pa.field(own, self.folders[own].type)
        else:
            field = self.schema.field(own)
        if _is_text(field.type) or _has_no_order(field):
            return labels
        if self.options.is_text(name) or self.options.is_text(own):
            return lambda cells: labels(cells.cast(pa.string()))
        if pa.types.is_dictionary(field.type):
            return partial(_in_order, name, {})
        if self._was_categorical(own):  # of numbers, whose order the file does not keep
            return lambda cells: compact(cells.to_pandas().astype("category"), name)
        return lambda cells: compact(cells, name)

    def _was_categorical(self, name: str) -> bool:
        saved = (self.schema.pandas_metadata or {}).get("columns", ())
        own = name not in self.folders
        return own and any(c["name"] == name and c["pandas_type"] == "categorical" for c in saved)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _has_no_order(field: pa.Field) -> bool:
    """Whether it is a polars Categorical, whose levels are in no meaningful order."""
    return any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())


def _in_order(name: str, seen: dict[Level, None], cells: pa.Array) -> Factor:
    """A factor, with the levels of the groups of rows so far in the order that they declare."""
    found = compact(cells, name)
    seen |= dict.fromkeys(found.levels)
    return found.recoded(list(seen))


def _typed(value: object) -> pa.Scalar:
    """The value of a partition key, as in year=2024. Arrow leaves dates as text."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)):
        return pa.scalar(value).cast(pa.date32())
    return pa.scalar(value, pa.string() if value is None else None)
