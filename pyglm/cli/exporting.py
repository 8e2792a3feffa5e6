"""`pyglm sql` and `pyglm onnx`."""

import sys
from argparse import Namespace
from contextlib import nullcontext
from typing import Any

from pyglm.cli.paths import check_output, given
from pyglm.fitting import load
from pyglm.saving.atomic import replacing


def sql(arguments: Namespace) -> None:
    output = None if arguments.output == "-" else arguments.output
    if output is not None:
        check_output("--output", output, [arguments.model])
    query = load(arguments.model).to_sql(arguments.table, arguments.dialect, **_options(arguments))
    with nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
        file.write(f"{query}\n".encode())  # as bytes, so that no level is changed on the way


def onnx(arguments: Namespace) -> None:
    check_output("FILE", arguments.file, [arguments.model])
    load(arguments.model).to_onnx(arguments.file, missing=arguments.missing, **_options(arguments))


def _options(arguments: Namespace) -> dict[str, Any]:
    return given(arguments, "type", "name", "offset", "unseen", "random")
