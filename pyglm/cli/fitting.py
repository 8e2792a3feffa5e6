"""`pyglm fit` and `pyglm summary`."""

import json
from argparse import Namespace
from contextlib import ExitStack
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from pyglm.call import Call
from pyglm.cli.paths import check_output, data_files, given
from pyglm.control import Control
from pyglm.design.loops import uncompiled
from pyglm.errors import GLMError
from pyglm.families import Family, as_family
from pyglm.families.power_links import power
from pyglm.fit import estimate
from pyglm.fitting import load
from pyglm.model_frame.dispatch import read_table
from pyglm.penalty import Penalty
from pyglm.results.p_values import two_sided_p

_COMPILED_FROM = 10**7  # values, from which numba repays its loading
_FAMILY_OPTIONS = {"theta": "negative_binomial", "var_power": "tweedie", "variance": "quasi"}
_L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}
_FIGURES = ("deviance", "null_deviance", "df_residual", "df_null", "dispersion", "loglik", "aic")
_FACTS = ("bic", "rank", "nobs", "omitted", "converged", "iterations", "aliased", "separation")


def fit(arguments: Namespace) -> None:
    if "~" not in arguments.formula:
        raise GLMError(
            f'{arguments.formula!r} is no formula. Put it last, in quotes: pyglm fit DATA "y ~ x".'
        )
    call = Call(
        formula=arguments.formula,
        family=_family(arguments),
        penalty=_penalty(arguments),
        contrasts=dict(map(_contrast, arguments.contrasts)),
        control=Control(**given(arguments, "max_iter", "tolerance", "threads", "memory", "device")),
        **given(arguments, "weights", "freq_weights", "offset", "subset", "na_action", "method"),
    )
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
        vcov = result.vcov(cluster=arguments.cluster) if arguments.cluster else arguments.vcov
        _report(result, arguments.json, vcov)


def summary(arguments: Namespace) -> None:
    _report(load(arguments.model), arguments.json)


def _family(arguments: Namespace) -> Family:
    family, options = as_family(arguments.family), given(arguments, *_FAMILY_OPTIONS)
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


def _report(result: Any, as_json: bool, vcov: Any = None) -> None:
    if as_json:
        print(json.dumps(_plain(_fields(result, vcov)), indent=2, allow_nan=False))
    else:
        print(result.summary() if vcov is None else result.summary(vcov=vcov))


def _fields(result: Any, vcov: Any) -> dict[str, Any]:
    coef, se = result.coef, result.se.copy()
    if vcov is not None:
        se[:] = np.sqrt(np.diag(result.covariance(vcov))).reshape(se.shape, order="F")
    statistic = coef / se
    if vcov is None and result.likelihood_roots is not None:
        statistic[:] = result.likelihood_roots
    fields = {
        "formula": result.formula,
        "family": result.family.name,
        "link": result.family.link.name,
        "classes": list(result.model.classes),
        "coef": coef,
        "se": se,
        "statistic": statistic,
        "p_value": statistic.clip(0, 0) + two_sided_p(statistic.to_numpy(), result.df_wald),
    }
    theta = ("theta", "theta_se") if result.family.parameter_name else ()
    return fields | {name: getattr(result, name) for name in (*_FIGURES, *_FACTS, *theta)}


def _plain(value: Any) -> Any:
    """With null for NaN and infinity, which JSON does not have."""
    if isinstance(value, dict | pd.Series | pd.DataFrame):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not isfinite(value) else value
