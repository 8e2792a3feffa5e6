"""What the two estimators share: scikit-learn's conventions for input, around one fit."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import (
    assert_all_finite,
    check_array,
    column_or_1d,
    validate_data,
)

from pyglm.arrays import Array
from pyglm.bounds import BoundsLike, plain_bounds
from pyglm.call import Call
from pyglm.control import Control
from pyglm.data.frame import Frame
from pyglm.errors import GLMError, check_choice, listing
from pyglm.families import Family
from pyglm.fit import Fit, estimate
from pyglm.formula.terms import parse_formula
from pyglm.formula.tokens import quoted
from pyglm.formula.unseen import UNSEEN
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.dispatch import read_matrix, read_table
from pyglm.model_frame.matrix import MatrixModel
from pyglm.model_frame.training import Training, padded
from pyglm.penalty import Penalty, elastic_net, ridge
from pyglm.sklearn.inputs import Offset, by_position, is_plain
from pyglm.sklearn.pickling import packed, unpacked
from pyglm.sklearn.product import by_blocks

# Too weak to move a finite estimate noticeably. Under separation it gives nearly the
# maximum-margin direction, with probabilities that still rank the rows.
_SEPARATION_PENALTY = ridge(1e-6)
_BOUNDARY_MARGIN = 1e-12  # between a mean and the end of its range
_LIMIT = 27.6  # stands for an infinite linear predictor: about the log of that margin
_NUMBERS = [np.float64, np.float32]


class GLMEstimator(BaseEstimator):
    """Subclasses choose the family and encode the response."""

    formula: str | None
    fit_intercept: bool
    alpha: float
    l1_ratio: float
    penalty: Penalty | None
    bounds: BoundsLike = None  # as in a pickle from before there were any
    method: str
    control: Control | None
    functions: dict[str, Any] | None
    unseen: str

    def _read(self, X: Any, reset: bool) -> Any:
        """A numeric matrix, or for a formula a table of any columns."""
        if self.formula is not None and (isinstance(X, dict) or hasattr(X, "columns")):
            if reset:  # new data is matched by name, and needs only the formula's columns
                self.feature_names_in_ = np.array(list(Frame(X).keys), object)
                self.n_features_in_ = len(self.feature_names_in_)
            return Frame(X)
        if reset and is_plain(X, 2) and not hasattr(self, "feature_names_in_"):
            self.n_features_in_ = X.shape[1]  # the fit looks for NaN as it reads X
        else:
            sparse = "csr" if self.formula is None else False
            finite = "allow-nan" if self._takes_missing() else True
            X = validate_data(
                self, X, reset=reset, accept_sparse=sparse, dtype=_NUMBERS, ensure_all_finite=finite
            )
        return X if self.formula is None else Frame(self._by_name(X))

    def _takes_missing(self) -> bool:
        """Whether some column may be missing. The formula then refuses NaN in the others."""
        return "addNA" in str(self.formula)

    def _by_name(self, X: Array) -> dict[str, Array]:
        names = getattr(self, "feature_names_in_", (f"x{j + 1}" for j in range(X.shape[1])))
        return dict(zip(names, X.T, strict=True))

    def _target(self, y: Any, dtype: type | None) -> Array:
        if y is None:
            name = type(self).__name__
            raise GLMError(f"{name} requires y to be passed, but the target y is None.")
        if is_plain(y, 1, "fi") and np.isfinite(y).all():
            return y
        y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=self)
        return column_or_1d(y, warn=True)

    def _fit(
        self, X: Any, y: Any, family: Family, weights: Array | None, offset: Offset
    ) -> tuple[Array, Array]:
        """Set `fit_` and `n_iter_`. Returns finite slopes and intercepts, by linear predictor."""
        check_choice("unseen", self.unseen, UNSEEN)
        call = Call(
            formula=None,
            family=family,
            control=self.control or Control(),
            weights=weights,
            offset=by_position(offset),
            na_action="fail",
            method=self.method,
            penalty=self._penalty(),
            bounds=plain_bounds(self.bounds),
        )
        if self.formula is None:
            model, training = self._matrix(call, X, y)
        else:
            formula, table = self._with_response(X, y)
            call = replace(call, formula=formula)
            model, training = read_table(call, table, self.functions or {})
        boundary = _eta_near_boundary(family, y, weights) if model.intercept else None
        if boundary is not None:  # the intercept alone fits every row, and is never penalised
            call = replace(call, method="iwls", penalty=None)
        self.fit_ = self._finite = fit = estimate(call, model, training)
        self.n_iter_ = max(fit.iterations, 1)
        if boundary is not None:
            self._finite = _constant(fit, boundary)
        elif fit.solution.directions and not (call.groups or fit.call.smooth):
            penalised = replace(call, family=fit.family, method="iwls", penalty=_SEPARATION_PENALTY)
            self._finite = estimate(penalised, fit.model, training)
        self._coefficients = self._split(self._finite.solution.coef.reshape(-1, len(model.assign)))
        return self._coefficients

    def _matrix(self, call: Call, X: Any, y: Any) -> tuple[AnyModel, Training]:
        named = hasattr(self, "feature_names_in_") and isinstance(X, np.ndarray)
        try:
            return read_matrix(call, self._by_name(X) if named else X, y, bool(self.fit_intercept))
        except GLMError:
            assert_all_finite(X, input_name="X")  # in scikit-learn's own words
            raise

    def _penalty(self) -> Penalty | None:
        if self.alpha == 0:
            return self.penalty
        if self.penalty is not None:
            raise GLMError("Give alpha= or penalty=, not both.")
        return elastic_net(self.alpha, self.l1_ratio, standardize=False)

    def _with_response(self, frame: Frame, y: Any) -> tuple[str, Frame]:
        """The whole formula, and the table with `y` as its response."""
        formula = str(self.formula)
        response = parse_formula(formula, list(frame.keys)).response
        if response is None:
            name = "y"
            while name in frame:
                name += "_"
            formula = f"{quoted(name)} ~ {formula.strip().removeprefix('~').strip()}"
        elif (name := response.column or "") == "":
            raise GLMError(
                f"The response is the y passed to fit, so it cannot be {response.label}. "
                "Write the formula as '~ terms', and pass that as y."
            )
        formula += "" if self.fit_intercept else " - 1"
        columns = {key: frame.column(key) for key in frame.keys}
        return formula, Frame(columns | {name: y})

    def _split(self, coef: Array) -> tuple[Array, Array]:
        """The slopes and the intercepts."""
        model = self.fit_.model
        if model.add_intercept if isinstance(model, MatrixModel) else model.intercept:
            return coef[:, 1:].copy(), coef[:, 0].copy()
        return coef.copy(), np.zeros(len(coef))

    def _predicted(self, X: Any, offset: Offset, result: Callable[[Array], Array]) -> Array:
        """A row-wise result of the finite linear predictors, a column for each row of `coef_`."""
        if not hasattr(self, "_finite"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        fit = self._finite
        if fit.formula is None and offset is None and not fit.model.offset:
            named = hasattr(self, "feature_names_in_")
            if named or not is_plain(X, 2) or X.shape[1] != self.n_features_in_:
                X = self._read(X, reset=False)
            return by_blocks(X, *self._coefficients, result, fit.call.control.threads)
        rows, offset = self._read(X, reset=False), by_position(offset)
        try:
            eta = fit.predict(rows, "link", offset=offset, unseen=self.unseen)
        except GLMError as error:
            where = f"Pass unseen='nan' to {type(self).__name__}(),"
            raise GLMError(str(error).replace("Pass unseen='nan'", where)) from None
        values = eta.to_numpy(copy=True).reshape(len(eta), -1)
        if fit.solution.directions:
            values = np.where(np.isinf(values), _LIMIT * np.sign(values), values)
        if not (absent := np.isnan(values).any(1)).any():
            return result(values)
        if self.unseen != "nan":
            raise GLMError(
                f"X or the offset is missing (NaN) in row(s) {listing(eta.index[absent])}. "
                "Impute those values, drop those rows, or in a formula use addNA()."
            )
        return padded(result(values[~absent]), np.flatnonzero(~absent), len(absent))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.formula is None
        tags.input_tags.categorical = tags.input_tags.string = self.formula is not None
        tags.input_tags.allow_nan = self._takes_missing()
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # As with any other estimator, a pickle does not hold the training data.
        state = dict(super().__getstate__())
        if state.get("_finite") is state.get("fit_"):
            state.pop("_finite", None)
        return {name: packed(value) for name, value in state.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {name: unpacked(value) for name, value in state.items()}
        super().__setstate__({"_finite": state["fit_"]} | state if "fit_" in state else state)


def _eta_near_boundary(family: Family, y: Any, weights: Array | None) -> float | None:
    """A finite eta near the boundary, if all of y is on a boundary where eta is infinite."""
    if not isinstance(y, np.ndarray):  # labels, of which there are several
        return None
    used = y if weights is None else y[weights > 0]
    for end, inward in zip(family.mu_range, (_BOUNDARY_MARGIN, -_BOUNDARY_MARGIN), strict=True):
        if used[0] == end and (used == end).all():
            with np.errstate(all="ignore"):
                at, near = family.linkfun(np.array([end, end + inward]))
            return float(near) if np.isinf(at) else None
    return None


def _constant(fit: Fit, eta: float) -> Fit:
    """A copy of the fit that predicts `eta` and any offset."""
    own = fit.model.assign == 0
    coef = np.where(own, eta / fit.column_means[own].sum(), 0.0)
    constant = copy(fit)
    constant.solution = replace(fit.solution, coef=coef, directions=(), infinite=None, null=None)
    return constant
