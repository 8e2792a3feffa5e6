"""The files that a command reads, and those that it may write."""

import os
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pyglm.errors import GLMError
from pyglm.io.files import Files, files
from pyglm.saving.atomic import as_path

_READING = "sep decimal thousands encoding skip na text date_format names sheet tz"


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that were passed."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


@contextmanager
def data_files(arguments: Namespace) -> Iterator[Files]:
    options = given(arguments, *_READING.split())
    if options.get("sep") == r"\t":
        options["sep"] = "\t"
    with ExitStack() as stack:
        paths = [_standard_input(stack) if path == "-" else path for path in arguments.data]
        yield files(paths, **options)


def _standard_input(stack: ExitStack) -> str:
    """A copy in a file, since a pipe can be read only once."""
    path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "standard input")
    with open(path, "wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return path


def check_output(option: str, path: str, inputs: Iterable[str]) -> None:
    """Refuse, before any work is done, a path that is one of the inputs under any name."""
    target = as_path(path)
    if target.is_dir() or not target.resolve().parent.is_dir():
        raise GLMError(f"{option} {path!r} must name a file in a folder that exists.")
    for source in inputs if target.exists() else ():
        if target.samefile(as_path(source)) or (target.is_file() and _is_standard_input(target)):
            raise GLMError(f"{option} {path!r} would overwrite an input. Choose another name.")


def _is_standard_input(path: os.PathLike[str]) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(sys.stdin.fileno()))
    except (OSError, AttributeError, ValueError):  # there is none
        return False
