"""The command line beside scripts for R and glum, each timed as a whole process.

python -m benchmarks.command_line [--scale 0.1] [--seed 0]
"""

import compileall
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import polars

import pyglm
from benchmarks.timing import Row, best_time, has_r, report
from benchmarks.workloads import WORKLOADS, Workload

# Each script takes: fit or predict, the data, the model, the output, the family and the offset.
_R = """
a <- commandArgs(TRUE)
d <- data.table::fread(a[2], stringsAsFactors = TRUE, data.table = FALSE)
if (a[1] == "fit") {
  offset <- if (a[6] == "") "" else sprintf("- %s + offset(%s)", a[6], a[6])
  fit <- glm(as.formula(paste("y ~ .", offset)), a[5], d, model = FALSE, y = FALSE)
  print(summary(fit))
  fit[c("data", "residuals", "fitted.values", "effects", "weights", "offset")] <- NULL
  fit[c("prior.weights", "linear.predictors")] <- fit$qr$qr <- NULL
  saveRDS(fit, a[3])
} else {
  data.table::fwrite(list(prediction = predict(readRDS(a[3]), d, type = "response")), a[4])
}
"""
_GLUM = """
import pickle, sys
import pandas as pd, glum
task, data, model, output, family, offset = sys.argv[1:]
X = pd.read_csv(data, engine="pyarrow")
y, offset = X.pop("y"), X.pop(offset) if offset else None
X = X.astype({name: "category" for name in X.select_dtypes(exclude="number")})
if task == "fit":
    fit = glum.GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True)
    fit.fit(X, y, offset=offset)
    print(fit.coef_table(X, y, offset=offset, robust=False).to_string())
    pickle.dump(fit, open(model, "wb"))
else:
    scores = pickle.load(open(model, "rb")).predict(X, offset=offset)
    pd.DataFrame({"prediction": scores}).to_csv(output, index=False)
"""


def commands(scale: float, seed: int) -> Iterator[Row]:
    compileall.compile_dir(Path(pyglm.__file__).parent, quiet=1)  # as installing it does
    # R needs two minutes and several gigabytes for `insurance`, so it gets a smaller model.
    large = WORKLOADS["medium"](seed=seed, scale=50 * scale)
    for work in (WORKLOADS["small"](seed=seed), large):
        with tempfile.TemporaryDirectory() as folder:
            yield from _scripts(work, Path(folder))


def _scripts(work: Workload, folder: Path) -> Iterator[Row]:
    data, model, output = (str(folder / name) for name in ("data.csv", "model", "scores.csv"))
    polars.from_pandas(work.data).write_csv(data)
    (folder / "peer.R").write_text(_R)
    command, offset = [sys.executable, "-m", "pyglm"], ["--offset", work.offset] * bool(work.offset)
    ours = {
        "fit": _seconds(
            [*command, "fit", data, work.formula, "-f", work.family, "--save", model, *offset]
        ),
        "predict": _seconds([*command, "predict", model, data, "--output", output]),
    }
    wanted = pd.read_csv(output)
    peers = {"pandas and glum": [sys.executable, "-c", _GLUM]}
    peers |= {"Rscript": ["Rscript", str(folder / "peer.R")]} if has_r() else {}
    for peer, script in peers.items():
        for task, seconds in ours.items():
            theirs = _seconds([*script, task, data, model, output, work.family, work.offset or ""])
            yield f"`pyglm {task}`, {len(work.data):,} rows", seconds, peer, theirs
        np.testing.assert_allclose(pd.read_csv(output), wanted, rtol=1e-3)


def _seconds(command: list[str]) -> float:
    """Of the whole process, with its start."""
    return best_time(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), 0.1)[0]


if __name__ == "__main__":
    report(commands, __doc__)
