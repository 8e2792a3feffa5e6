"""`glm_path` and `cv_glm`, by formula and by matrix."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from pyglm.call import Call, further_formulas, with_formulas
from pyglm.comparison.scope import dots_replaced
from pyglm.control import Control
from pyglm.cross_validation import CrossValidation, check_folds, in_folds
from pyglm.families import FamilyLike, as_family, gaussian
from pyglm.formula.scope import caller_names
from pyglm.formula.tokens import quoted
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.dispatch import read_matrix, read_table
from pyglm.model_frame.placement import check_scales
from pyglm.path import Grid, PenalisedPath
from pyglm.penalised.losses import check_measure
from pyglm.penalty import Factors, Penalty
from pyglm.r_names import check_keywords, explaining

_GAUSSIAN = gaussian()


@explaining
def glm_path(
    formula: Any,
    data: Any,
    family: FamilyLike = _GAUSSIAN,
    l1_ratio: float = 1.0,
    lambdas: ArrayLike | None = None,
    *,
    n_lambdas: int = 100,
    lambda_min_ratio: float | None = None,
    standardize: bool = True,
    factors: Factors = None,
    bounds: Any = None,
    add_intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    na_action: str | None = None,
    contrasts: Mapping[str, Any] | None = None,
    control: Control | None = None,
    **formulas: str | None,
) -> PenalisedPath:
    """Penalised fits along a sequence of lambdas, as `glmnet` gives them.

    Call it with a formula and data, as `glm`, or with a matrix X and a response y, as `glm_fit`.
    The arguments not listed here are theirs and `elastic_net`'s.

    Args:
        l1_ratio: From 0 (ridge) to 1 (lasso).
        lambdas: The lambdas, in any order. By default they fall geometrically from the least at
            which every penalised coefficient is zero, and end early if the fit becomes perfect.
        n_lambdas: How many that default has.
        lambda_min_ratio: Its last over its first: 1e-4, or 0.01 with more columns than rows.
        add_intercept: For a matrix, whether to put a column of ones first.

    >>> path = glm_path("Purchased ~ Age + Gender", ads, binomial())
    >>> len(path), int(path.table["nonzero"].iloc[0]), int(path.table["nonzero"].iloc[-1])
    (100, 0, 2)
    >>> list(glm_path(ads[["Age"]], ads["Purchased"], binomial()).coef.columns)
    ['(Intercept)', 'Age']
    """
    by_formula = isinstance(formula, str)
    grid = Grid(lambdas, n_lambdas, lambda_min_ratio)
    family = as_family(family)
    check_keywords("glm_path", [glm_path], formulas, further_formulas(family) * by_formula)
    main, family, further = with_formulas(formula if by_formula else "", family, formulas)
    call = Call(
        formula=main if by_formula else None,
        formulas=further,
        family=family,
        control=control or Control(),
        weights=weights,
        freq_weights=freq_weights,
        offset=offset,
        subset=subset,
        na_action=na_action or ("omit" if by_formula else "fail"),
        contrasts=contrasts,
        penalty=Penalty(1.0, l1_ratio, standardize, factors),
        bounds=bounds,
    )
    model: AnyModel
    if by_formula:
        model, training = read_table(call, data, caller_names())
    else:
        model, training = read_matrix(call, formula, data, bool(add_intercept))
    check_scales(model, training)
    return PenalisedPath(call, model, training, grid)


@explaining
def cv_glm(
    formula: Any,
    data: Any,
    family: FamilyLike = _GAUSSIAN,
    l1_ratio: float = 1.0,
    lambdas: ArrayLike | None = None,
    *,
    folds: int | str | ArrayLike = 10,
    stratify: bool = False,
    seed: int | None = None,
    measure: str = "deviance",
    **path_arguments: Any,
) -> CrossValidation:
    """Choose lambda by cross-validation, as `cv.glmnet` does. It takes all `glm_path`'s arguments.

    Args:
        folds: How many random folds of equal size; or each row's fold, as labels or as the name
            of a column.
        stratify: Whether random folds share out the response evenly: by class if it is binary or
            multinomial, else by quantile.
        seed: Of the random folds.
        measure: `"deviance"`, `"mse"`, `"mae"`, `"class"` for the share misclassified, or for a
            binomial fit `"auc"`, the area under the ROC curve, which is maximised.

    >>> cv = cv_glm("Purchased ~ Age + Gender", ads, binomial(), folds=5, seed=1)
    >>> cv.fit("1se").nonzero
    ['Age']
    >>> cv = cv_glm("Purchased ~ Age", ads, binomial(), measure="auc", stratify=True, seed=1)
    >>> bool(cv.table.loc[cv.lambda_min, "mean"] == cv.table["mean"].max())
    True
    """
    check_folds(folds, stratify)
    check_measure(measure, as_family(family))
    check_keywords(
        "cv_glm", (cv_glm, glm_path), path_arguments, further_formulas(as_family(family))
    )
    if isinstance(formula, str) and isinstance(folds, str):
        formula = _without_folds(formula, folds)
    path = glm_path(formula, data, family, l1_ratio, lambdas, **path_arguments)
    return CrossValidation(path, *in_folds(path, folds, stratify, seed), measure)


def _without_folds(formula: str, folds: str) -> str:
    """The formula with the column of folds left out of any dot."""
    return dots_replaced(formula, f"(. - {quoted(folds)})")
