"""`pyglm predict`, a bounded run of rows at a time."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from pyglm.cli.paths import check_output, data_files
from pyglm.errors import GLMError, suggestion
from pyglm.formula.coding import Categorical
from pyglm.formula.expression import parse_expression
from pyglm.formula.model import Model
from pyglm.saving.atomic import replacing
from pyglm.saving.file import load
from pyglm.sources.files import Files

_NOT_CSV = (".parquet", ".xlsx", ".xls", ".json", ".gz", ".bz2", ".xz", ".zst", ".zip")


def predict(arguments: Namespace) -> None:
    fit, output = load(arguments.model), arguments.output
    output = None if output == "-" else output
    with data_files(arguments) as data:
        if output is not None:
            check_output("--output", output, [arguments.model, *data.paths])
            if output.lower().endswith(_NOT_CSV):
                raise GLMError(f"The output is CSV: name it {os.path.splitext(output)[0]}.csv.")
        columns = data.columns
        from pyglm.cli.csv import write_csv  # once the reader has found that Arrow is installed

        with nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
            write_csv(_tables(fit, data, columns, arguments), file)


def _tables(fit: Any, data: Files, columns: list[str], arguments: Namespace) -> Iterator[Any]:
    kept = columns if arguments.keep_all else list(dict.fromkeys(arguments.keep))
    used = _used(fit.model, arguments, columns)
    for name in (*kept, *used):
        if name not in columns:
            raise GLMError(f"There is no column {name!r}. {suggestion(name, columns)}")
    # Read as text, an identifier keeps its leading zeros.
    verbatim = [name for name in kept if name not in used]
    data = replace(data, text=(*data.text, *verbatim))
    for frame in data.frames(list(dict.fromkeys([*used, *kept])) or columns[:1]):
        scores = _scores(fit, frame, arguments)
        names = [_unlike(name, kept) for name in scores.columns]
        yield pd.concat([frame[kept], scores.set_axis(names, axis=1)], axis=1)


def _used(model: Any, arguments: Namespace, columns: list[str]) -> list[str]:
    """The columns that predictions read."""
    offset = model.offset if arguments.offset is None else arguments.offset
    names = []
    if isinstance(offset, str):
        names = [offset] if offset in columns else parse_expression(offset).names()
    if not isinstance(model, Model):
        return list(dict.fromkeys([*model.columns, *(name for name in names if name in columns)]))
    names += [name for v in (*model.terms.variables, *model.terms.offsets) for name in v.names()]
    return [name for name in columns if name in names]


def _scores(fit: Any, frame: pd.DataFrame, arguments: Namespace) -> pd.DataFrame:
    options = {"offset": arguments.offset, "unseen": arguments.unseen}
    if arguments.se or arguments.level is not None:
        options |= {"se_fit": True, "level": 0.95 if arguments.level is None else arguments.level}
    scores = fit.predict(frame, arguments.type, **options)
    if isinstance(scores, pd.Series):
        return scores.to_frame("prediction")
    if isinstance(scores.columns, pd.MultiIndex):
        names = [str(name) if part == "fit" else f"{name}_{part}" for part, name in scores.columns]
        return scores.set_axis(names, axis=1)
    return scores.rename(columns={"fit": "prediction"} if "se_fit" in options else str)


def _unlike(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name
