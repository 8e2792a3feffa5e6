"""Files that appear whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

from pyglm.errors import GLMError

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise GLMError(f"Give the file's path, such as 'model.json', not a {type(path).__name__}.")
    return Path(path).expanduser()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only if the block succeeds."""
    target = as_path(path)
    try:
        if target.exists() and (not target.is_file() or _is_descriptor(target)):
            with target.open("ab") as file:  # a pipe, a device or an open log cannot be replaced
                yield file
        else:
            with _draft_of(Path(os.path.realpath(target))) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GLMError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error


def _is_descriptor(path: Path) -> bool:
    """Whether it names an open file, as /dev/stdout and /dev/fd/3 do."""
    if re.fullmatch(r"/(dev|proc/.+)/fd", path.parent.resolve().as_posix()):
        return True
    return path.is_symlink() and _is_descriptor(path.parent / path.readlink())


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".pyglm-{token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():  # before any content, so that a private file stays private
                target.open("ab").close()  # which refuses if it is read-only
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
