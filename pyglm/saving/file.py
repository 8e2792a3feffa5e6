"""The file around a saved model: its format, version and checksum."""

import json
from hashlib import sha256
from typing import Any

from pyglm.errors import GLMError
from pyglm.results.results import Results
from pyglm.saving.atomic import PathLike, as_path, replacing
from pyglm.saving.document import Builder, F, read_fit, write_fit
from pyglm.saving.migration import VERSION, migrated
from pyglm.saving.record import Damaged, Record, pretty, strict
from pyglm.saving.rowless import without_rows
from pyglm.saving.supplied import Functions, Supplied
from pyglm.version import __version__

FORMAT = "pyglm model"


def save(fit: Results, path: PathLike) -> None:
    """Write the model as JSON, with none of its rows. `load` reads it back.

    The file appears whole or not at all: if writing fails, an earlier file is left as it was.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     glm("Purchased ~ Age", ads, binomial()).save(f"{folder}/model.json")
    ...     load(f"{folder}/model.json").nobs
    400
    """
    content = content_of(fit)
    text = pretty(content | {"sha256": checksum(content)})
    with replacing(path) as file:
        file.write(f"{text}\n".encode())


def content_of(fit: Results) -> dict[str, Any]:
    """The fields of a file, as plain values."""
    heading = {"format": FORMAT, "version": VERSION, "written_by": f"pyglm {__version__}"}
    return heading | strict(write_fit(without_rows(fit), fit.table_columns))


def read_file(path: PathLike, functions: Functions, build: Builder[F]) -> F:
    return read_content(_parsed(path), repr(str(path)), functions, build)


def read_content(content: object, name: str, functions: Functions, build: Builder[F]) -> F:
    if not (isinstance(content, dict) and content.get("format") == FORMAT):
        raise GLMError(f"{name} is not a model that pyglm saved. Write one with fit.save(path).")
    try:
        _check_whole(Record(content), name)
        return read_fit(Record(migrated(content)), Supplied(functions), build)
    except (Damaged, TypeError, OverflowError, RecursionError) as error:
        raise GLMError(f"{name} is damaged: {error}. Restore it, or save it again.") from None


def checksum(content: dict[str, Any]) -> str:
    """Of the content alone, so that spacing, line ends and the order of keys may change."""
    return sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _parsed(path: PathLike) -> Any:
    file = as_path(path)
    try:
        return json.loads(file.read_bytes())
    except OSError as error:
        raise GLMError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise GLMError(
            f"{str(path)!r} is damaged, or is not a saved model: it is not valid JSON ({error})."
        ) from None


def _check_whole(record: Record, name: str) -> None:
    version = record.count("version")
    record.require(version > 0, "version", "1 or more")
    if version > VERSION:
        raise GLMError(
            f"{name} has format version {version}, from a newer pyglm; this one reads up to "
            f"version {VERSION}. Upgrade pyglm to open it."
        )
    rest = {key: value for key, value in record.fields.items() if key != "sha256"}
    if record.has("sha256") and record.text("sha256") != checksum(rest):
        raise Damaged("its content has changed since it was saved, and no longer matches 'sha256'")
