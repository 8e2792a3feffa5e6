"""Parquet output."""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pyglm.errors import GLMError
from pyglm.io.files import Files
from pyglm.io.parquet import Parquet


def write_parquet(tables: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    """Tables with the same columns, one under another. NaN is written as null."""
    parts = (pa.Table.from_pandas(table, preserve_index=False) for table in tables)
    first = next(parts)
    schema = pa.schema(field.with_type(_plain(field.type)) for field in first.schema)
    with pq.ParquetWriter(file, schema) as writer:
        for part in chain([first], parts):
            try:
                writer.write_table(part.cast(schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise GLMError(f"A kept column changes its type between files: {error}") from None


def _plain(kind: pa.DataType) -> pa.DataType:
    """A type that suits later tables too, which may have other labels."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if pa.types.is_null(kind) else kind


def typed_frames(data: Files, names: list[str]) -> Iterator[pd.DataFrame] | None:
    """These columns with the types that they have in their files, if all the files are Parquet."""
    readers = [reader for reader in map(data.opened, data.paths) if isinstance(reader, Parquet)]

    def frames() -> Iterator[pd.DataFrame]:
        start = 0
        for columns, n in chain.from_iterable(reader._batches(names) for reader in readers):
            frame = pa.table(columns, names).to_pandas(types_mapper=pd.ArrowDtype)
            yield frame.set_axis(pd.RangeIndex(start, start := start + n))

    alike = len(readers) == len(data.paths) and all({*names} <= {*own.columns} for own in readers)
    return frames() if alike else None
