"""The `pyglm` command."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pkgutil import resolve_name

from pyglm.cli.messages import tell
from pyglm.errors import GLMError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status.

    >>> main(["--version"])
    pyglm ...
    0
    """
    try:
        status = _run(argv)
        sys.stdout.flush()
        return status
    except GLMError as error:
        tell("error", error)
    except BrokenPipeError:  # the reader, such as head, has had enough
        _discard_output()
        return 141
    except KeyboardInterrupt:
        tell("error", "Interrupted.")
        return 130
    except MemoryError:
        tell("error", "There is not enough memory. Use fewer terms, or fewer levels.")
    except OSError as error:
        tell("error", error)
        _discard_output()
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        cause = f"{type(error).__name__}: {error!s:.200}"
        tell("error", f"This is a fault in pyglm ({cause}). PYTHONDEVMODE=1 shows where.")
    return 1


def _run(argv: Sequence[str] | None) -> int:
    if argv is None:
        _own_the_process()
    from pyglm.cli.arguments import parser

    with suppress(AttributeError):  # a name that the terminal cannot show must not stop a report
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        arguments = parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    command = resolve_name(arguments.command)
    if argv is None:
        gc.freeze()
        gc.enable()
    said = set()

    def show(message: Warning | str, *_: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            tell("warning", message)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        command(arguments)
    return 0


def _own_the_process() -> None:
    # An orderly exit removes temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Our threads are the parallel ones: OpenBLAS's would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting the libraries' objects, as they load and at exit, takes longer than a small fit.
    gc.disable()
    atexit.register(gc.freeze)


def _discard_output() -> None:
    """Python flushes standard output as it exits, which would fail again."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
