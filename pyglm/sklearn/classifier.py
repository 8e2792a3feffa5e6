"""The estimator for a response of classes."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets

from pyglm.arrays import Array
from pyglm.bounds import BoundsLike
from pyglm.control import Control
from pyglm.errors import GLMError, listing
from pyglm.families import binomial, multinomial
from pyglm.families.links import LinkLike
from pyglm.penalty import Penalty
from pyglm.sklearn.base import GLMEstimator
from pyglm.sklearn.inputs import Offset, sample_weights

_LOG_ZERO = -700.0  # a finite stand-in for log(0)


class GLMClassifier(ClassifierMixin, GLMEstimator):
    """Binomial regression for two classes and multinomial for more, unpenalised by default.

    The other arguments are those of `GLMRegressor`.

    Args:
        link: For two classes, any link to a probability, such as `"probit"`.
        class_weight: A weight for each class, or `"balanced"` to give them equal totals.

    Attributes:
        fit_: The whole fit, with its summary, standard errors and tests.
        classes_: The labels, sorted. With two, the second is the event.
        coef_: The slopes: one row for two classes, else one for each. Finite under separation.
        intercept_: Likewise the intercepts.

    >>> model = GLMClassifier(formula="~ Age + Gender").fit(ads, ads["Purchased"])
    >>> model.predict_proba(ads).shape, list(model.fit_.coef.index)
    ((400, 2), ['(Intercept)', 'Age', 'GenderMale'])
    """

    def __init__(
        self,
        *,
        link: LinkLike = "logit",
        formula: str | None = None,
        fit_intercept: bool = True,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        penalty: Penalty | None = None,
        bounds: BoundsLike = None,
        class_weight: Mapping[Any, float] | str | None = None,
        method: str = "iwls",
        control: Control | None = None,
        functions: dict[str, Any] | None = None,
        unseen: str = "error",
    ) -> None:
        self.link, self.class_weight = link, class_weight
        self.formula, self.functions, self.fit_intercept = formula, functions, fit_intercept
        self.alpha, self.l1_ratio, self.penalty = alpha, l1_ratio, penalty
        self.method, self.control, self.unseen, self.bounds = method, control, unseen, bounds

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: Offset = None
    ) -> Self:
        """Fit, with `sample_weight` as R's prior weights and `offset` on the scale of the link.

        >>> GLMClassifier().fit(ads[["Age"]], ads["Gender"]).classes_.tolist()
        ['Female', 'Male']
        """
        X, y = self._read(X, reset=True), self._target(y, None)
        codes, classes = pd.factorize(y, sort=True)
        if classes.dtype.kind not in "iub":  # repeated, or it warns that the labels are unique
            check_classification_targets(classes.repeat(3))
        self.classes_ = classes = classes.astype(y.dtype)
        weights = self._weighted(sample_weights(sample_weight, X, y), codes)
        self._seen = seen = np.bincount(codes, weights) > 0
        if seen.sum() < 2:
            raise GLMError(f"y has only one class, {listing(classes[seen])}. It needs two or more.")
        if not seen.all():  # a row of no weight may as well be of the first class
            codes = np.where(seen, seen.cumsum() - 1, 0)[codes]
        family = (binomial if seen.sum() == 2 else multinomial)(link=self.link)
        labels = pd.Categorical.from_codes(codes, classes[seen], validate=False)
        self.coef_, self.intercept_ = self._fit(X, labels, family, weights, offset)
        if len(classes) > 2:
            self.coef_ = self._by_class(self.coef_.T, 0.0).T
            self.intercept_ = self._by_class(self.intercept_[None], _LOG_ZERO)[0]
        return self

    def decision_function(self, X: Any, offset: Offset = None) -> Array:
        """The linear predictors; for two classes one, positive where the event is likelier.

        >>> model = GLMClassifier().fit(ads[["Age"]], ads["Purchased"])
        >>> model.decision_function(pd.DataFrame({"Age": [20, 60]})).round(1)
        array([-3.3,  2.7])
        """
        return self._predicted(X, offset, self._scores)

    def predict(self, X: Any, offset: Offset = None) -> Array:
        """The likeliest class of each row. If `fit` was given an offset, this needs one too.

        >>> model = GLMClassifier().fit(ads[["Age"]], ads["Purchased"])
        >>> model.predict(pd.DataFrame({"Age": [20, 60]}))
        array([0, 1])
        """
        return self._predicted(X, offset, self._most_probable)

    def predict_proba(self, X: Any, offset: Offset = None) -> Array:
        """The probability of each of `classes_`.

        >>> model = GLMClassifier().fit(ads[["Age"]], ads["Purchased"])
        >>> model.predict_proba(pd.DataFrame({"Age": [20, 60]}))[:, 1].round(2)
        array([0.04, 0.94])
        """
        return self._predicted(X, offset, self._probabilities)

    def predict_log_proba(self, X: Any, offset: Offset = None) -> Array:
        """Their logarithms, exact also where a probability rounds to 0 or 1.

        >>> model = GLMClassifier().fit(ads[["Age"]], ads["Purchased"])
        >>> model.predict_log_proba(pd.DataFrame({"Age": [10_000]}))[:, 0].round(-2)
        array([-1500.])
        """
        return self._predicted(X, offset, self._logarithms)

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: Offset = None
    ) -> float:
        """The accuracy of `predict`; NaN if `unseen="nan"` leaves a row without a prediction.

        >>> model = GLMClassifier().fit(ads[["Age"]], ads["Purchased"])
        >>> model.score(ads[["Age"]], ads["Purchased"]) > 0.75
        True
        """
        predicted = self.predict(X, offset)
        if pd.isna(predicted).any():
            return np.nan
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def _scores(self, eta: Array) -> Array:
        if self._seen.sum() == 2:
            eta = eta - float(self.fit_.family.linkfun(0.5))  # 0 unless the link is asymmetric
        return eta[:, 0] if len(self.classes_) == 2 else self._by_class(eta, _LOG_ZERO)

    def _most_probable(self, eta: Array) -> Array:
        scores = self._scores(eta)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(1))

    def _probabilities(self, eta: Array) -> Array:
        if self._seen.sum() > 2:
            return softmax(np.asfortranarray(self._by_class(eta, -np.inf)), axis=1)
        both = np.empty((2, len(eta)))
        both[1] = self.fit_.family.linkinv(eta[:, 0])
        np.subtract(1, both[1], out=both[0])
        return self._by_class(both.T, 0.0)

    def _logarithms(self, eta: Array) -> Array:
        if self._seen.sum() > 2:
            return log_softmax(np.asfortranarray(self._by_class(eta, -np.inf)), axis=1)
        tails = self.fit_.family.link.tails(eta[:, 0])
        return self._by_class(np.column_stack([tails.log_complement, tails.log_mu]), -np.inf)

    def _by_class(self, values: Array, unseen: float) -> Array:
        """A column for every class: zeros for the reference, and `unseen` for one of no weight."""
        if values.shape[1] == len(self.classes_):
            return values
        out = np.tile(np.where(self._seen, 0.0, unseen), (len(values), 1))
        out[:, np.flatnonzero(self._seen)[-values.shape[1] :]] = values
        return out

    def _weighted(self, weights: Array | None, codes: Array) -> Array | None:
        if self.class_weight is None:
            return weights
        if isinstance(self.class_weight, Mapping):
            labels = self.classes_.tolist()
            if unknown := set(self.class_weight) - set(labels):
                raise GLMError(
                    f"class_weight names {listing(unknown)}, but y has {listing(labels)}."
                )
            by_class = np.array([self.class_weight.get(label, 1.0) for label in labels], float)
        elif self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            by_class = totals[totals > 0].mean() / np.where(totals > 0, totals, 1)
        else:
            raise GLMError(f"class_weight={self.class_weight!r} must be a dict or 'balanced'.")
        return by_class[codes] * (1.0 if weights is None else weights)
