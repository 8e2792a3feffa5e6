"""`pyglm predict`, a chunk of rows at a time."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import pandas as pd

from pyglm.cli.paths import check_output, data_files
from pyglm.design.loops import uncompiled
from pyglm.errors import GLMError, suggestion
from pyglm.fit import Fit
from pyglm.fitting import load
from pyglm.io.files import Files
from pyglm.saving.atomic import replacing

_NOT_CSV = (".parquet", ".xlsx", ".xls", ".json", ".gz", ".bz2", ".xz", ".zst", ".zip")


def predict(arguments: Namespace) -> None:
    fit = load(arguments.model)
    output = None if arguments.output == "-" else arguments.output
    with data_files(arguments) as data, uncompiled():  # reading takes longer than scoring
        if output is not None:
            check_output("--output", output, [arguments.model, *data.paths])
            if output.lower().endswith(_NOT_CSV):
                raise GLMError(f"The output is CSV: name it {os.path.splitext(output)[0]}.csv.")
        kept = data.columns if arguments.keep_all else list(dict.fromkeys(arguments.keep))
        tables = _scores(fit, data, arguments)
        from pyglm.cli.csv import write_csv  # once the reader has found that Arrow is installed

        with nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
            write_csv(_with_kept(tables, data, kept) if kept else tables, file)


def _scores(fit: Fit, data: Files, arguments: Namespace) -> Iterator[pd.DataFrame]:
    options = {"type": arguments.type, "offset": arguments.offset, "unseen": arguments.unseen}
    if arguments.se or arguments.level is not None:
        options |= {"se_fit": True, "level": 0.95 if arguments.level is None else arguments.level}
    return (_named(part, "se_fit" in options) for part in fit.stream("predict", data, **options))


def _named(scores: pd.Series | pd.DataFrame, with_se: bool) -> pd.DataFrame:
    if isinstance(scores, pd.Series):
        return scores.to_frame("prediction")
    if isinstance(scores.columns, pd.MultiIndex):
        names = [str(name) if part == "fit" else f"{name}_{part}" for part, name in scores.columns]
        return scores.set_axis(names, axis=1)
    return scores.rename(columns={"fit": "prediction"} if with_se else str)


def _with_kept(
    tables: Iterator[pd.DataFrame], data: Files, kept: list[str]
) -> Iterator[pd.DataFrame]:
    """With the kept columns first, read as text so that identifiers keep their leading zeros."""
    for name in set(kept) - set(columns := data.columns):
        raise GLMError(f"There is no column {name!r} to keep. {suggestion(name, columns)}")
    copies, rows = (
        replace(data, text=True, na=(), every_line=True).frames(kept),
        pd.DataFrame(columns=kept),
    )
    for scores in tables:
        scores = scores.rename(columns=lambda name: _unique_name(name, kept))
        if scores.empty:
            yield pd.concat([rows, scores], axis=1)
        while not scores.empty:  # the two are read in chunks of different lengths
            rows = next(copies) if rows.empty else rows
            n = min(len(rows), len(scores))
            yield pd.concat([rows.iloc[:n], scores.iloc[:n]], axis=1)
            rows, scores = rows.iloc[n:], scores.iloc[n:]


def _unique_name(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name
