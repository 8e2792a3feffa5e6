"""The file around a saved model: its format, version and checksum."""

import json
from hashlib import sha256
from typing import Any

from pyglm.errors import GLMError
from pyglm.saving.atomic import PathLike, as_path, replacing
from pyglm.saving.document import read_fit
from pyglm.saving.record import Damaged, Record, pretty, strict
from pyglm.saving.supplied import Functions, Supplied

FORMAT, VERSION = "pyglm model", 1


def write_file(sections: dict[str, Any], path: PathLike) -> None:
    from pyglm import __version__

    heading = {"format": FORMAT, "version": VERSION, "written_by": f"pyglm {__version__}"}
    content = heading | strict(sections)
    text = pretty(content | {"sha256": checksum(content)})
    with replacing(path) as file:
        file.write(f"{text}\n".encode())


def load(path: PathLike, functions: Functions = None) -> Any:
    """Read a model that `fit.save` wrote. It predicts and prints its summary, but has no rows.

    Nothing in the file is run as code: its formula may use only pyglm's functions and yours.

    Args:
        path: The file.
        functions: Your own functions that the formula calls, and your own `Family` and `Link`
            classes or instances: a dict by name, or a list.

    >>> import tempfile
    >>> def decades(age): return age / 10
    >>> fit = glm("Purchased ~ decades(Age)", ads, binomial())
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/model.json")
    ...     loaded = load(f"{folder}/model.json", functions={"decades": decades})
    >>> loaded.predict(ads).equals(fit.predict(ads))
    True
    """
    content, name = _parsed(path), repr(str(path))
    if not (isinstance(content, dict) and content.get("format") == FORMAT):
        raise GLMError(f"{name} is not a model that pyglm saved. Write one with fit.save(path).")
    try:
        record = Record(content)
        _check_whole(record, name)
        return read_fit(record, Supplied(functions))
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
