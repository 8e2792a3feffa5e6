"""The scoreboard: who gets the hard cases in `tests/hard_cases` right, with default settings."""

import json
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import pyglm
from benchmarks.timing import has_r, run_r

FOLDER = Path(__file__).parents[1] / "tests" / "hard_cases"
VERDICTS = (
    "right",
    "right, false warning",
    "wrong, warned",
    "wrong, silent",
    "error",
    "unsupported",
)
_TOLERANCE = 1e-3  # generous: a peer that merely stops early is not called wrong
Case = dict[str, Any]


class Answer(NamedTuple):
    coef: np.ndarray
    warned: bool = False


def ours(case: Case, data: pd.DataFrame) -> Answer:
    family = getattr(pyglm, case["family"])(link=case["link"])
    fit = pyglm.glm(case["formula"], data, family, weights=case["weights"], offset=case["offset"])
    return Answer(fit.coef.to_numpy())


def statsmodels(case: Case, data: pd.DataFrame) -> Answer:
    import statsmodels.api as sm

    X, links = pyglm.model_matrix(case["formula"], data), sm.families.links
    if case["family"] == "negative_binomial":
        return Answer(sm.NegativeBinomial(data["y"], X).fit(disp=0).params.to_numpy()[:-1])
    names = {"cloglog": "CLogLog", "cauchit": "Cauchy", "inverse": "InversePower"}
    link = getattr(links, names.get(case["link"], case["link"].title().replace("_", "")))
    family = getattr(sm.families, case["family"].title().replace("_", ""))(link())
    fit = sm.GLM(
        data["y"], X, family, data.get(case["offset"]), var_weights=data.get(case["weights"])
    ).fit()
    return Answer(fit.params.to_numpy(), not fit.converged)


def glum(case: Case, data: pd.DataFrame) -> Answer:
    from glum import GeneralizedLinearRegressor, TweedieLink

    if case["family"] == "negative_binomial" or case["link"] == "cauchit":
        raise NotImplementedError
    link = {"inverse": TweedieLink(2), "inverse_squared": TweedieLink(3)}.get(
        case["link"], case["link"]
    )
    X = pyglm.model_matrix(case["formula"], data).to_numpy()[:, 1:]
    model = GeneralizedLinearRegressor(family=case["family"].replace("_", "."), link=link, alpha=0)
    model.fit(X, data["y"], data.get(case["weights"]), data.get(case["offset"]))
    return Answer(np.append(model.intercept_, model.coef_))


def r(case: Case, data: pd.DataFrame) -> Answer:
    name = {"gamma": "Gamma"}.get(case["family"], case["family"].replace("_", "."))
    link = case["link"].replace("inverse_squared", "1/mu^2")
    rows = "".join(f", {role} = {case[role]}" for role in ("weights", "offset") if case[role])
    call = f"glm({case['formula']}, {name}('{link}'), d{rows})"
    if name == "negative.binomial":
        call = f"MASS::glm.nb({case['formula']}, d)"
    code = f"""
        warned <- FALSE
        f <- withCallingHandlers({call}, warning = function(w) warned <<- TRUE)
        report(list(sprintf("%.17g", coef(f)), warned))
    """
    coef, warned = run_r(code, data)
    return Answer(np.array([float(x.replace("NA", "nan")) for x in coef]), warned)


def verdict(fit: Callable[[Case, pd.DataFrame], Answer], case: Case) -> str:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for category in (DeprecationWarning, FutureWarning):
            warnings.simplefilter("ignore", category)
        warnings.filterwarnings("ignore", message=".*does not respect the domain")
        try:
            answer = fit(case, pd.read_csv(FOLDER / case["data"]))
        except NotImplementedError:
            return "unsupported"
        except Exception:
            return "error"
    warned, expect = answer.warned or bool(caught), case["expect"]
    if expect["outcome"] == "separation":  # any warning at all is taken as noticing it
        return "right" if warned else "wrong, silent"
    coef, se = (np.array(list(expect[key].values()), float) for key in ("coef", "se"))
    close = abs(answer.coef - coef) <= _TOLERANCE * np.maximum(abs(coef), se)
    if (close | (np.isnan(coef) & np.isnan(answer.coef))).all():
        return "right, false warning" if warned else "right"
    return "wrong, warned" if warned else "wrong, silent"


def main() -> None:
    cases = json.loads((FOLDER / "cases.json").read_text())
    packages = {
        "pyglm": ours,
        **({"R": r} if has_r() else {}),
        "statsmodels": statsmodels,
        "glum": glum,
    }
    print(f"| Of {len(cases)} cases | {' | '.join(VERDICTS)} |\n" + "|---" * 7 + "|")
    for name, fit in packages.items():
        counts = Counter(verdict(fit, case) for case in cases)
        print(f"| {name} | {' | '.join(str(counts[v]) for v in VERDICTS)} |")


if __name__ == "__main__":
    main()
