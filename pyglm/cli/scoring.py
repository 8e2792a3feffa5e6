"""`pyglm predict`, a chunk of rows at a time."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pkgutil import resolve_name

import pandas as pd

from pyglm.cli.paths import check_output, data_files, given
from pyglm.design.loops import uncompiled
from pyglm.errors import GLMError, suggestion
from pyglm.fit import Fit
from pyglm.fitting import load
from pyglm.io.files import Files
from pyglm.saving.atomic import replacing

_PARQUET = (".parquet", ".pq")
_NOT_WRITTEN = (".xlsx", ".xls", ".json", ".gz", ".bz2", ".xz", ".zst", ".zip")


def predict(arguments: Namespace) -> None:
    fit = load(arguments.model)
    output = None if arguments.output == "-" else arguments.output
    with data_files(arguments) as data, uncompiled():  # reading takes longer than scoring
        if output is not None:
            check_output("--output", output, [arguments.model, *data.paths])
            if output.lower().endswith(_NOT_WRITTEN):
                stem = os.path.splitext(output)[0]
                raise GLMError(
                    f"The output is CSV or Parquet: name it {stem}.csv or {stem}.parquet."
                )
        kept = data.columns if arguments.keep_all else list(dict.fromkeys(arguments.keep))
        tables = _scores(fit, data, arguments)
        parquet = (output or "").lower().endswith(_PARQUET)
        if kept:
            tables = _with_kept(tables, _copies(data, kept, parquet), kept)
        # Imported once the reader has found that Arrow is installed.
        write = resolve_name(
            "pyglm.cli." + ("parquet:write_parquet" if parquet else "csv:write_csv")
        )
        with nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
            write(tables, file)


def _scores(fit: Fit, data: Files, arguments: Namespace) -> Iterator[pd.DataFrame]:
    options = given(arguments, "type", "offset", "unseen", "random")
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


def _copies(data: Files, kept: list[str], typed: bool) -> Iterator[pd.DataFrame]:
    """The kept columns: as text, so that identifiers keep their leading zeros, or as stored."""
    for name in set(kept) - set(columns := data.columns):
        raise GLMError(f"There is no column {name!r} to keep. {suggestion(name, columns)}")
    if typed:
        from pyglm.cli.parquet import typed_frames

        if frames := typed_frames(data, kept):
            return frames
    return replace(data, text=True, na=(), every_line=True).frames(kept)


def _with_kept(
    tables: Iterator[pd.DataFrame], copies: Iterator[pd.DataFrame], kept: list[str]
) -> Iterator[pd.DataFrame]:
    rows = pd.DataFrame(columns=kept)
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
