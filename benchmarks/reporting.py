"""From a fit to a paper, beside R and statsmodels: each task at 500 and at 200,000 rows.

A task whose R package is missing is left out. Set TASKS, as in TASKS=GEE,HAC, to run only some.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.timing import Row, best_time, report, run_r
from pyglm import Fit, binomial, glm, survey

FORMULA = "y ~ x1 + x2 + x3 + arm * site"
_R = """
if (!requireNamespace("{package}", quietly = TRUE)) {{ report(list()); quit() }}
fit <- glm({formula}, binomial, d, control = glm.control(epsilon = 1e-13))
fit <- update(fit, start = coef(fit))
with(best_time(function() {code}, 0.5), report(list(seconds, unname(value))))
"""


class Task(NamedTuple):
    ours: Callable[[Fit, pd.DataFrame], object]  # figures that must agree with R's
    package: str
    code: str
    tolerance: float = 1e-4


def _gee(structure: str) -> Task:
    return Task(
        lambda _, d: glm(FORMULA, d, binomial(), cluster="id", correlation=structure).se,
        "geepack",
        f"summary(geepack::geeglm({FORMULA}, binomial, d, id = id, corstr = "
        f"'{structure}'))$coef[, 2]",
        1e-3,
    )


TASKS = {
    "emmeans": Task(
        lambda fit, _: fit.emmeans("site", type="link")["se"],
        "emmeans",
        "suppressMessages(summary(emmeans::emmeans(fit, ~ site)))$SE",
    ),
    "pairwise": Task(
        lambda fit, _: fit.pairwise("site", by="arm")["p_value"] + 1,
        "emmeans",
        "summary(pairs(emmeans::emmeans(fit, ~ site | arm)))$p.value + 1",
    ),
    "average_predictions": Task(
        lambda fit, _: fit.average_predictions("site")["se"],
        "marginaleffects",
        "marginaleffects::avg_predictions(fit, variables = 'site')$std.error",
    ),
    "risk ratios by subgroup": Task(
        lambda fit, _: fit.margins("arm", by="site", scale="ratio")["estimate"],
        "marginaleffects",
        "exp(marginaleffects::avg_comparisons(fit, variables = 'arm', by = 'site', "
        "comparison = 'lnratioavg')$estimate)",
    ),
    "delta": Task(
        lambda fit, _: fit.delta("x1 / x2")["se"], "car", "car::deltaMethod(fit, 'x1 / x2')$SE"
    ),
    "HAC": Task(
        lambda fit, _: np.diag(fit.vcov("HAC")),
        "sandwich",
        "diag(sandwich::NeweyWest(fit, prewhite = FALSE))",
    ),
    "survey fit": Task(
        lambda _, d: glm(FORMULA, d, binomial(), design=survey("w", "id", "stratum")).se,
        "survey",
        f"survey::SE(survey::svyglm({FORMULA}, family = quasibinomial(), "
        "survey::svydesign(~id, strata = ~stratum, weights = ~w, data = d)))",
        1e-3,
    ),
    "GEE, exchangeable": _gee("exchangeable"),
    "GEE, AR(1)": _gee("ar1"),
    "GEE, unstructured": _gee("unstructured"),
    "bootstrap, 20 replicates": Task(
        lambda fit, _: fit.bootstrap(20, "x1", seed=1, level=0.8).table["se"],
        "boot",
        f"sd(boot::boot(d, function(d, i) coef(glm({FORMULA}, binomial, d[i, ], "
        "start = coef(fit)))[2], 20)$t)",
        1.0,  # the draws differ
    ),
}


def _rows(n: int, seed: int) -> pd.DataFrame:
    rng, person = np.random.default_rng(seed), np.arange(n) // 5
    x, site = rng.normal(size=(3, n)) + rng.normal(size=n), rng.integers(6, size=n)
    arm = rng.integers(2, size=n)
    eta = [0.4, -0.3, 0.1] @ x + 0.4 * arm + 0.1 * site + rng.normal(size=n)[person] - 0.5
    columns = {f"x{j + 1}": values for j, values in enumerate(x)}
    columns |= {"arm": np.array(["a", "b"])[arm], "site": np.array(list("pqrstu"))[site]}
    columns |= {"id": person, "stratum": person % 20, "w": rng.uniform(1, 5, n)}
    return pd.DataFrame(columns | {"y": (rng.logistic(size=n) < eta).astype(int)})


def _statsmodels_gee(data: pd.DataFrame) -> object:
    import statsmodels.api as sm

    structure, family = sm.cov_struct.Exchangeable(), sm.families.Binomial()
    return sm.GEE.from_formula(FORMULA, "id", data, family=family, cov_struct=structure).fit().bse


def tasks(scale: float, seed: int) -> Iterator[Row]:
    for n in (500, int(200_000 * scale)):
        data = _rows(n, seed)
        fit = glm(FORMULA, data, binomial())
        for name, task in TASKS.items():
            if not any(name.startswith(word) for word in os.environ.get("TASKS", "").split(",")):
                continue
            if not (found := run_r(_R.format(formula=FORMULA, **task._asdict()), data)):
                continue
            seconds, figures = best_time(partial(task.ours, fit, data), 0.5)
            np.testing.assert_allclose(
                np.ravel(figures), found[1], rtol=task.tolerance, err_msg=name
            )
            peers = {task.package: found[0]}
            if name == "GEE, exchangeable":
                peers["statsmodels"] = best_time(partial(_statsmodels_gee, data), 0.5)[0]
            peer = min(peers, key=peers.__getitem__)
            yield f"{name}, {n:,} rows", seconds, peer, peers[peer]


if __name__ == "__main__":
    report(tasks, __doc__)
