"""The files that a path, a glob or a folder stands for."""

import glob
import os
import re
from pathlib import Path

from pyglm.errors import GLMError, not_installed

PathLike = str | os.PathLike[str]
FoundFiles = dict[str, dict[str, object]]  # each file's partition keys, as in year=2024/

# Their folders also hold the files of deleted rows, which only their logs can tell apart.
_TABLE_FORMATS = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json": "an Iceberg",
    ".hoodie": "a Hudi",
}


def found_at(given: PathLike) -> FoundFiles:
    """The files with their partition keys, in natural order: part2 before part10."""
    path = _absolute(given)
    if os.path.isfile(path):
        return {path: {}}
    if os.path.isdir(path):
        _refuse_table_formats(Path(path))
        found = _dataset(path, path)
    else:
        found = {name: {} for name in glob.glob(path, recursive=True) if os.path.isfile(name)}
        if found and all(name.lower().endswith(".parquet") for name in found):
            _refuse_table_formats(Path(next(iter(found))).parent)
            found = _dataset(list(found), path)
    if not found and os.path.isdir(path):
        raise GLMError(f"The folder {path} has no Parquet files. For CSV, add /*.csv.")
    if not found and os.path.exists(path):
        raise GLMError(f"{path} is not a regular file. Save its rows in one.")
    if not found:
        raise GLMError(f"There is no file {path}.")
    order = sorted(found, key=lambda name: (re.sub(r"\d+", lambda m: m[0].zfill(20), name), name))
    return {name: found[name] for name in order}


def _absolute(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike):
        raise GLMError(f"A file is given by its path, not by a {type(path).__name__}.")
    if re.match(r"\w{2,}://", os.fspath(path)):
        raise GLMError(f"{path} is not a local file. Download it, or read it with Dask.")
    return os.path.abspath(os.path.expanduser(path))


def _refuse_table_formats(folder: Path) -> None:
    for root in (folder, *folder.parents):
        for mark, name in _TABLE_FORMATS.items():
            if any(root.glob(mark)):
                raise GLMError(
                    f"{root} is {name} table, whose files include deleted rows. Read it with that "
                    "format's library, and pass the table or its batches."
                )
        if "=" not in root.name and root.name != "data":
            break


def _dataset(source: str | list[str], name: str) -> FoundFiles:
    try:
        import pyarrow as pa
        import pyarrow.dataset as ds
    except ImportError as error:
        raise not_installed("Reading files", error.name, "files") from None
    try:
        dataset = ds.dataset(source, format="parquet", partitioning="hive")
    except (pa.ArrowException, OSError) as error:
        raise GLMError(
            f"{name} cannot be read as Parquet files. For CSV, add /*.csv; to leave out other "
            f"files, add /**/*.parquet. Arrow says: {error!s:.300}"
        ) from error
    keys = {
        os.path.normpath(f.path): ds.get_partition_keys(f.partition_expression)
        for f in dataset.get_fragments()
    }
    names = sorted({key for own in keys.values() for key in own})
    return {path: {key: own.get(key) for key in names} for path, own in keys.items()}
