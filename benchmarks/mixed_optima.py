"""How often pyglm, lme4 and glmmTMB reach the best likelihood that any of them finds.

The designs are small and generated. All three maximise the same Laplace likelihood, or for linear
models the restricted one. glmer's own value is a little off, as its inner loop stops early, so its
estimates are scored by glmmTMB's objective.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import pyglm
from benchmarks.timing import run_r
from tests.mixed.designs import design

_R = """
suppressMessages({library(lme4); library(glmmTMB)})
quiet <- function(x) tryCatch(suppressMessages(suppressWarnings(x)), error = function(e) NA_real_)
scored <- function(fit, tmb) {
  if (isLMM(fit)) return(as.numeric(logLik(fit)))
  theta <- unlist(lapply(VarCorr(fit), function(v) {
    if (nrow(v) == 1) return(log(sqrt(v[1]) + 1e-8))
    root <- t(chol(v + diag(1e-9 * diag(v) + 1e-16)))
    root <- root / diag(root)
    c(log(sqrt(diag(v)) + 1e-8), t(root)[upper.tri(root)])
  })[order(match(sub("[.].*", "", names(VarCorr(fit))), names(VarCorr(tmb)$cond)))])
  -as.numeric(tmb$obj$fn(c(fixef(fit), theta)))
}
report(lapply(split(d, d$seed), function(one) {
  formula <- as.formula(as.character(one$formula[1]))
  family <- as.character(one$family[1])
  tmb <- quiet(glmmTMB(formula, one, family, REML = family == "gaussian"))
  fit <- quiet(if (family == "gaussian") lmer(formula, one) else glmer(formula, one, family))
  c(quiet(scored(fit, tmb)), quiet(-tmb$fit$objective))
}))
"""
TOLERANCE = 1e-4


def logliks(seeds: range) -> pd.DataFrame:
    designs, ours = dict(zip(seeds, map(design, seeds), strict=True)), []
    for family, formula, data in designs.values():
        with warnings.catch_warnings(record=True, action="always") as caught:
            ours.append((pyglm.glm(formula, data, family).loglik, len(caught)))
    parts = [d.assign(seed=s, family=family, formula=f) for s, (family, f, d) in designs.items()]
    theirs = pd.DataFrame(list(run_r(_R, pd.concat(parts)).values()), seeds, ["lme4", "glmmTMB"])
    table = pd.DataFrame(ours, seeds, ["pyglm", "warnings"])
    return table.join(theirs.apply(pd.to_numeric, errors="coerce"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=500)
    arguments = parser.parse_args()
    table = logliks(range(arguments.first, arguments.first + arguments.count))
    found = table.drop(columns="warnings")
    best = found.ge(found.max(axis=1) - TOLERANCE, axis=0)
    print(f"At the best likelihood, of {len(table)}:\n{best.sum().to_string()}")
    print(f"pyglm warned of {np.count_nonzero(table.warnings)}")
    print(table[~best.pyglm | (table.warnings > 0)].to_string())


if __name__ == "__main__":
    main()
