"""Errors that answer R's name for an argument or an attribute with ours."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, TypeVar

from pyglm.errors import GLMError, suggestion

F = TypeVar("F", bound=Callable[..., Any])

_ARGUMENTS = {
    "alpha": ["l1_ratio"],
    "conf_level": ["level"],
    "deg": ["degree"],
    "df": ["k"],
    "epsilon": ["tolerance", "control=Control(tolerance"],
    "foldid": ["folds"],
    "init_theta": ["theta"],
    "lambda": ["lambdas", "lam"],
    "lambda_": ["lambdas", "lam"],
    "link_power": ["link"],
    "lower_bounds": ["bounds"],
    "lower_limits": ["bounds"],
    "maxit": ["max_iter", "control=Control(max_iter"],
    "max_iter": ["control=Control(max_iter"],
    "nfolds": ["folds"],
    "nlambda": ["n_lambdas"],
    "nsim": ["n"],
    "p": ["var_power"],
    "penalty_factor": ["factors"],
    "power": ["var_power"],
    "s": ["lam"],
    "se": ["se_fit"],
    "size": ["theta"],
    "trace": ["control=Control(trace"],
    "type_measure": ["measure"],
    "upper_bounds": ["bounds"],
    "upper_limits": ["bounds"],
}
_ATTRIBUTES = {
    "AIC": "aic",
    "BIC": "bic",
    "SE_theta": "theta_se",
    "coefficients": "coef",
    "coefs": "coef",
    "cooks_distance": "influence()",
    "dffits": "influence()",
    "fitted_values": "fitted",
    "hatvalues": "influence()",
    "iter": "iterations",
    "logLik": "loglik",
    "resid": "residuals()",
    "rstandard": "influence()",
    "rstudent": "influence()",
    "twologlik": "loglik",
    # And statsmodels'.
    "bse": "se",
    "conf_int": "confint()",
    "cov_params": "vcov()",
    "df_resid": "df_residual",
    "fittedvalues": "fitted",
    "llf": "loglik",
    "params": "coef",
    "pvalues": "tidy()",
    "scale": "dispersion",
}


class ArgumentError(GLMError, TypeError):
    pass


def no_attribute(fit: object, name: str) -> AttributeError:
    ours = _ATTRIBUTES.get(name.replace(".", "_"))
    hint = f" Use fit.{ours}." if ours else ""
    if not (ours or name.startswith("_")):
        hint = " " + suggestion(name, (own for own in dir(type(fit)) if not own.startswith("_")))
    return AttributeError(f"A fit has no attribute {name!r}.{hint}")


def checked_call(
    name: str, function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """The call. If the arguments do not fit, the error uses this `name` and lists ours."""
    try:
        return function(*arguments, **keywords)
    except TypeError as error:
        if isinstance(error, ArgumentError):
            raise
        signature = inspect.signature(function)
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as mismatch:
            known = [key for key in signature.parameters if key not in ("self", "fit")]
            raise ArgumentError(_explanation(name, known, keywords, str(mismatch))) from None
        raise


def check_keywords(
    name: str,
    takers: Sequence[Callable[..., Any]],
    keywords: Mapping[str, Any],
    others: Sequence[str] = (),
) -> None:
    """For a function that hands its keywords on to these `takers`, or uses the `others` itself."""
    known = [key for taker in takers for key in inspect.signature(taker).parameters]
    known = [key for key in (*known, *others) if key != "formulas"]
    if keywords.keys() - set(known):
        raise ArgumentError(_explanation(name, known, keywords, ""))


def _explanation(name: str, known: list[str], keywords: Mapping[str, Any], fault: str) -> str:
    for key in (key for key in keywords if key not in known):
        plain = key.replace(".", "_")
        ours = [x for x in (plain, *_ARGUMENTS.get(plain, ())) if x.partition("=")[0] in known]
        if not ours:
            return f"{name}() has no argument {key!r}. {suggestion(key, known)}"
        return f"{name}() has no argument {key!r}. Write {ours[0]}=...{')' * ('(' in ours[0])}."
    return f"{name}(): {fault}. Its arguments are {', '.join(known)}."


def explaining(function: F) -> F:
    """The function, with `checked_call`'s errors."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        name = type(arguments[0]).__name__ if function.__name__ == "__init__" else function.__name__
        return checked_call(name, function, arguments, keywords)

    return call  # type: ignore[return-value]


def explain_methods(cls: type) -> None:
    """Likewise for each public method that a class defines."""
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(cls, name, explaining(member))
