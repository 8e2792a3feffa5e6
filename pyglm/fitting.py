"""The front doors: `glm`, `glm_fit`, `model_matrix` and `load`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pyglm.arrays import to_host
from pyglm.call import Call, check_dispersion, further_formulas, with_formulas
from pyglm.control import Control
from pyglm.data.frame import Frame
from pyglm.families import FamilyLike, as_family, gaussian
from pyglm.fit import Fit, estimate, new_fit
from pyglm.formula.scope import caller_names
from pyglm.inference.sampling import read_data
from pyglm.model_frame.dispatch import read_matrix
from pyglm.model_frame.table import from_table
from pyglm.r_names import check_keywords, explaining
from pyglm.refusals import check_offered
from pyglm.results.warnings import warn_of_fractions
from pyglm.saving.atomic import PathLike
from pyglm.saving.file import read_file
from pyglm.saving.supplied import Functions
from pyglm.survey import Survey

_GAUSSIAN, _CONTROL = gaussian(), Control()


@explaining
def glm(
    formula: str,
    data: Any,
    family: FamilyLike = _GAUSSIAN,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    start: Any = None,
    method: str = "iwls",
    penalty: Any = None,
    bounds: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    design: Survey | None = None,
    correlation: str | None = None,
    time: Any = None,
    reml: bool | None = None,
    quadrature: int = 1,
    control: Control | None = None,
    **formulas: str | None,
) -> Fit:
    """Fit a generalised linear model, as R's `glm` does.

    Args:
        formula: A formula in R's dialect, such as `"y ~ x + log(z) * group"`.
        data: A pandas or polars frame, an Arrow table or a dict of columns; or, for data beyond
            memory, a path or glob, a function that returns an iterator of frames, or a Dask frame.
        family: A family, its class or its name.
        weights: R's prior weights: a column's name, an expression or an array.
        freq_weights: Likewise, how many observations each row stands for.
        offset: Likewise, a known part of the linear predictor, such as `"log(exposure)"`.
        subset: The rows to use: a condition such as `"Age > 30"`, a mask, or positions.
        na_action: `"omit"` rows with missing values, `"exclude"` them but pad row-wise results
            with NaN, or `"fail"`.
        contrasts: The coding of each factor named: `"treatment"`, `"sum"`, `"helmert"`, `"poly"`,
            `"diff"`, `"SAS"`, a patsy contrast, or a matrix with a row for each level.
        start: Coefficients to start from. They are never needed.
        method: `"iwls"`; `"firth"` for bias reduction; `"gd"`, `"sgd"` or `"lbfgs"`.
        penalty: `ridge(...)`, `lasso(...)` or `elastic_net(...)`.
        bounds: `(lower, upper)` by coefficient or term, as in `{"x": (0, None)}`; or one pair for
            every slope. Equal ends fix a coefficient.
        vcov: The covariance that the fit reports: `"HC0"` to `"HC3"`, or `"HAC"`.
        cluster: A column's name or values, or a list of these, for clustered standard errors.
        design: A `survey(...)`, for design-based ones. `subset` is then a domain.
        correlation: With `cluster`, the working correlation of a GEE: `"exchangeable"`, `"ar1"`,
            `"unstructured"` or `"independence"`.
        time: The column that orders a cluster's rows for it; by default they are in order.
        reml: With random effects, whether to maximise the restricted likelihood. By default only
            a linear model does.
        quadrature: With one grouping factor, the nodes of adaptive Gauss-Hermite quadrature for
            each of its effects; 1 is the Laplace approximation.
        control: Tolerance, iteration limit, threads and the like.
        formulas: The terms of a family's further linear predictors, such as `zero="~ z"`.

    >>> fit = glm("Purchased ~ Age + Gender", ads, binomial())
    >>> list(fit.coef.index)
    ['(Intercept)', 'Age', 'GenderMale']
    """
    family = as_family(family)
    if formulas:
        check_dispersion(family, formulas)
        check_keywords("glm", [glm], formulas, further_formulas(family))
    formula, family, further = with_formulas(formula, family, formulas)
    call = Call(
        formula=formula,
        formulas=further,
        family=family,
        control=control or _CONTROL,
        weights=weights,
        freq_weights=freq_weights,
        offset=offset,
        subset=subset,
        na_action=na_action,
        contrasts=contrasts,
        start=start,
        method=method,
        penalty=penalty,
        bounds=bounds,
        vcov=vcov,
        cluster=cluster,
        design=design,
        correlation=correlation,
        time=time,
        reml=reml,
        quadrature=quadrature,
    )
    check_offered(call)
    fit = estimate(call, *read_data(call, data, caller_names()))
    warn_of_fractions(fit)
    return fit


@explaining
def glm_fit(
    X: Any,
    y: Any,
    family: FamilyLike = _GAUSSIAN,
    *,
    add_intercept: bool = False,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    na_action: str = "fail",
    start: Any = None,
    method: str = "iwls",
    penalty: Any = None,
    bounds: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
) -> Fit:
    """Fit a model whose matrix you have already. The other arguments are those of `glm`.

    Args:
        X: An array of any real dtype, a SciPy sparse matrix, a numeric frame or a torch tensor.
            Columns without names are called `x1`, `x2` and so on.
        y: The response; for a binomial family also labels, or successes and failures side by side.
        add_intercept: Whether to put a column of ones first.

    >>> fit = glm_fit(ads[["Age"]], ads["Purchased"], binomial(), add_intercept=True)
    >>> list(fit.coef.index)
    ['(Intercept)', 'Age']
    """
    call = Call(
        formula=None,
        family=as_family(family),
        control=control or _CONTROL,
        weights=to_host(weights),
        freq_weights=to_host(freq_weights),
        offset=to_host(offset),
        subset=to_host(subset),
        na_action=na_action,
        start=to_host(start),
        method=method,
        penalty=penalty,
        bounds=bounds,
        vcov=vcov,
        cluster=to_host(cluster),
    )
    fit = estimate(call, *read_matrix(call, X, y, bool(add_intercept)))
    warn_of_fractions(fit)
    return fit


def model_matrix(
    formula: str, data: Any, contrasts: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """The design of a formula, with R's columns in R's order. Incomplete rows are left out.

    >>> model_matrix("~ x * g", {"x": [1, 2, 3], "g": ["a", "b", "b"]})
       (Intercept)    x   gb  x:gb
    0          1.0  1.0  0.0   0.0
    1          1.0  2.0  1.0   2.0
    2          1.0  3.0  1.0   3.0
    """
    call = Call(formula=formula, family=_GAUSSIAN, control=_CONTROL, contrasts=contrasts)
    model, training = from_table(call, Frame(data), caller_names(), fitting=False)
    return training.by_row(training.design.matrix(), model.names)


def load(path: PathLike, functions: Functions = None) -> Fit:
    """Read a model that `fit.save` wrote. It predicts and prints its summary, but has no rows.

    Nothing in the file is run as code: its formula may use only pyglm's functions and yours.

    Args:
        path: The file.
        functions: Your own functions that the formula calls, and your own `Family` and `Link`
            classes or instances: a dict by name, or a list.

    >>> import tempfile
    >>> def decades(age): return age / 10
    >>> fit = glm("Purchased ~ decades(Age)", ads, binomial())
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/model.json")
    ...     loaded = load(f"{folder}/model.json", functions={"decades": decades})
    >>> loaded.predict(ads).equals(fit.predict(ads))
    True
    """
    return read_file(path, functions, new_fit)
