"""`pyglm fit` and `pyglm summary`."""

import json
import re
from argparse import Namespace
from contextlib import ExitStack
from inspect import signature
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from pyglm.call import Call, check_dispersion, further_formulas, with_formulas
from pyglm.cli.paths import check_output, data_files, given
from pyglm.control import Control
from pyglm.design.loops import uncompiled
from pyglm.errors import GLMError
from pyglm.families import Family, as_family
from pyglm.families.power_links import power
from pyglm.fit import Fit, estimate
from pyglm.fitting import load
from pyglm.model_frame.dispatch import read_table
from pyglm.penalty import Penalty
from pyglm.refusals import check_offered
from pyglm.results.p_values import two_sided_p

_COMPILED_FROM = 10**7  # values, from which numba repays its loading
_FAMILY_OPTIONS = {"theta": "negative_binomial", "var_power": "tweedie", "variance": "quasi"}
_FORMULA_OPTIONS = {"zero": "zero_inflated or hurdle", "nominal": "ordinal"}
_FAMILY = re.compile(r"([^()]+)(?:\(([^()=]*)(?:\(\))?\))?\s*")
_L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}
_STATISTICS = ("deviance", "null_deviance", "df_residual", "df_null", "dispersion", "loglik", "aic")
_OTHER_FIELDS = (
    "bic",
    "rank",
    "nobs",
    "omitted",
    "converged",
    "iterations",
    "aliased",
    "separation",
    "at_bounds",
)


def fit(arguments: Namespace) -> None:
    if "~" not in arguments.formula:
        raise GLMError(
            f'{arguments.formula!r} is no formula. Put it last, in quotes: pyglm fit DATA "y ~ x".'
        )
    formula, family, formulas = _model(arguments)
    clusters = arguments.cluster
    call = Call(
        formula=formula,
        formulas=formulas,
        family=family,
        cluster=clusters[0] if clusters and len(clusters) == 1 else clusters,
        penalty=_penalty(arguments),
        contrasts=dict(map(_contrast, arguments.contrasts)),
        bounds=dict(map(_bounds, arguments.bounds)),
        control=Control(**given(arguments, "max_iter", "tolerance", "threads", "memory", "device")),
        **given(arguments, "weights", "freq_weights", "offset", "subset", "na_action", "method"),
        **given(arguments, "vcov", "correlation", "time", "reml", "quadrature"),
    )
    check_offered(call)
    with data_files(arguments) as data, ExitStack() as stack:
        if arguments.save is not None:
            check_output("--save", arguments.save, data.paths)
        with uncompiled():
            model, training = read_table(call, data, {})
        rows = training.design.rows
        if call.penalty is None and rows.n * rows.work < _COMPILED_FROM:
            stack.enter_context(uncompiled())
        result = estimate(call, model, training)
        if arguments.save is not None:  # first, so that a closed pipe cannot lose the model
            result.save(arguments.save)
        _report(result, arguments.json)


def summary(arguments: Namespace) -> None:
    _report(load(arguments.model), arguments.json)


def _model(arguments: Namespace) -> tuple[str, Family, dict[str, str]]:
    """The main formula, the family, and the formulas of its further linear predictors."""
    family, formulas = _family(arguments), given(arguments, "zero", "dispersion", "nominal")
    check_dispersion(family, formulas)
    for name in formulas.keys() - further_formulas(family):
        raise GLMError(f"--{name} belongs to --family {_FORMULA_OPTIONS[name]}.")
    formulas = {name: text if "~" in text else f"~ {text}" for name, text in formulas.items()}
    return with_formulas(arguments.formula, family, formulas)


def _family(arguments: Namespace) -> Family:
    """From `name` or `outer(inner)`. The options and the link are then the inner family's."""
    parts = _FAMILY.fullmatch(arguments.family)
    if parts is None:
        raise GLMError(
            f"--family {arguments.family!r} must be a name, or one within another, such as "
            "'hurdle(poisson)'. Parameters have options, such as --link and --theta."
        )
    if not (inner := parts[2] and parts[2].strip()):
        return _named_family(parts[1], arguments)
    outer: Any = type(as_family(parts[1]))
    if "family" not in signature(outer.__init__).parameters:
        raise GLMError(f"The {outer.name} family is not built on another. For a link, use --link.")
    built: Family = outer(_named_family(inner, arguments))
    return built


def _named_family(text: str, arguments: Namespace) -> Family:
    family, options = as_family(text), given(arguments, *_FAMILY_OPTIONS)
    for name in options:
        if family.name != _FAMILY_OPTIONS[name]:
            raise GLMError(f"{name}= belongs to --family {_FAMILY_OPTIONS[name]}.")
    link = arguments.link
    if link is not None and link.removeprefix("-").replace(".", "", 1).isdecimal():
        link = power(float(link))
    return type(family)(**options, link=link)


def _penalty(arguments: Namespace) -> Penalty | None:
    chosen, ratio = given(arguments, *_L1_RATIOS), arguments.l1_ratio
    if ratio is not None and "elastic_net" not in chosen:
        raise GLMError("--l1-ratio belongs to --elastic-net.")
    for name, strength in chosen.items():
        if not 0 <= strength < np.inf:
            raise GLMError(f"--{name.replace('_', '-')} {strength:g} must be zero or more.")
        ratio = _L1_RATIOS[name] if ratio is None else ratio
        return Penalty(strength, ratio, not arguments.no_standardize)
    if arguments.no_standardize:
        raise GLMError("--no-standardize belongs to --ridge, --lasso or --elastic-net.")
    return None


def _contrast(option: str) -> tuple[str, str]:
    factor, _, coding = option.rpartition("=")
    if not factor:
        raise GLMError(f"--contrasts {option!r} must be a factor and its coding, as in g=sum.")
    return factor, coding


def _bounds(option: str) -> tuple[str, tuple[float | None, float | None]]:
    name, _, ends = option.rpartition("=")
    try:
        lower, upper = (float(end) if end.strip() else None for end in ends.split(":"))
    except ValueError:
        name = ""
    if not name:
        raise GLMError(f"--bounds {option!r} must be a name and its ends, as in x=0:1 or x=0:.")
    return name, (lower, upper)


def _report(result: Fit, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_json_value(_fields(result)), indent=2, allow_nan=False))
    else:
        print(result.summary())


def _fields(result: Fit) -> dict[str, Any]:
    coef, se = result.coef, result.se
    statistic = coef / se
    if result.likelihood_roots is not None:
        statistic[:] = result.likelihood_roots
    fields = {
        "formula": result.formula,
        "family": result.family.name,
        "link": result.family.link.name,
        "classes": list(result.model.classes),
        "coef": coef,
        "se": se,
        "statistic": statistic,
        "p_value": statistic.clip(0, 0) + two_sided_p(statistic.to_numpy(), result.df_of()),
    }
    if result.call.mixed:
        fields["var_corr"] = result.var_corr().to_dict("records")
    if result.call.smooth:
        fields["edf"] = result.edf
    theta = ("theta", "theta_se") if result.theta is not None else ()
    return fields | {name: getattr(result, name) for name in (*_STATISTICS, *_OTHER_FIELDS, *theta)}


def _json_value(value: Any) -> Any:
    """With null for NaN and infinity, which JSON does not have."""
    if isinstance(value, dict | pd.Series | pd.DataFrame):
        return {str(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_json_value, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not isfinite(value) else value
