"""Time and peak memory of fits to files of 5 and 50 million `insurance` rows.

A file repeats one table of a million rows, so its fit must have that table's coefficients.
The bound is twice the in-memory time per row plus one read of the file by DuckDB.
"""

import argparse
import resource
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.timing import best_time
from benchmarks.workloads import WORKLOADS, Workload


def write(data: pd.DataFrame, path: Path, repeats: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if path.suffix == ".parquet":
        table = pa.Table.from_pandas(data).replace_schema_metadata()
        with pq.ParquetWriter(path, table.schema) as writer:
            for _ in range(repeats):
                writer.write_table(table, row_group_size=2**17)
        return
    import polars as pl

    header, _, rows = pl.from_pandas(data).write_csv().encode().partition(b"\n")
    with path.open("wb") as file:
        file.writelines([header, b"\n", *[rows] * repeats])


def one_read(path: Path) -> float:
    import duckdb

    start, database = perf_counter(), duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    read = database.read_parquet if path.suffix == ".parquet" else database.read_csv
    for _ in read(str(path)).to_arrow_reader(2**16):
        pass
    return perf_counter() - start


def measured_fit(warm_up: Workload, path: Path) -> tuple[float, float, Any]:
    """Seconds, the process's peak in MB, and the coefficients."""
    import duckdb  # noqa: F401

    warm_up.fit()  # imports, and loads the compiled loops
    start = perf_counter()
    fit = replace(warm_up, data=path).fit()
    coef, _ = fit.coef, fit.se
    return perf_counter() - start, peak_bytes() / 1e6, coef


def peak_bytes() -> int:
    if sys.platform == "linux":  # where getrusage would count the parent's memory
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, nargs="+", default=[5, 50])
    parser.add_argument("--formats", nargs="+", default=["parquet", "csv"])
    options = parser.parse_args()
    workload = WORKLOADS["insurance"](seed=options.seed, scale=options.scale)
    n, expected = len(workload.data), workload.fit().coef
    if shutil.disk_usage(tempfile.gettempdir()).free < 250 * n * max(options.repeats):
        sys.exit("The temporary folder needs 250 bytes for each row.")
    resident = replace(workload, data=pd.concat([workload.data] * 5, ignore_index=True))
    per_row = best_time(lambda: resident.fit().se)[0] / (5 * n)  # noqa: F821
    del resident
    warm_up = replace(workload, data=workload.data[:100_000])
    print(
        "| Format | Rows | File, MB | In memory, s | One read, s | Bound, s | Fit, s | Peak, MB |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for suffix in options.formats:
        for repeats in options.repeats:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"insurance.{suffix}")
                write(workload.data, path, repeats)
                read, size = one_read(path), path.stat().st_size / 1e6
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    seconds, peak, coef = fresh.submit(measured_fit, warm_up, path).result()
            np.testing.assert_allclose(coef, expected, rtol=1e-8, atol=1e-8)
            memory = per_row * n * repeats
            print(
                f"| {suffix} | {n * repeats:,} | {size:,.0f} | {memory:.2f} | {read:.2f} "
                f"| {2 * memory + read:.2f} | {seconds:.2f} | {peak:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
