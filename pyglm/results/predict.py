"""Prediction, with standard errors and intervals."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyglm.arrays import Array, to_host
from pyglm.capacity import check_table
from pyglm.data.frame import Frame
from pyglm.design.block import Block
from pyglm.design.design import Design
from pyglm.errors import GLMError, check_choice, check_level, listing, warn
from pyglm.estimation.linear_predictors import count_invalid
from pyglm.estimation.solution import row_variance
from pyglm.families import VectorFamily
from pyglm.families.stacked import FAR
from pyglm.families.vector import trials_of
from pyglm.formula.model import NO_OFFSET
from pyglm.formula.response import numeric
from pyglm.formula.unseen import UNSEEN
from pyglm.optim.cholesky import Covariance
from pyglm.refusals import check_offered
from pyglm.results import distribution, vector
from pyglm.results.absorbed import prediction_variance
from pyglm.results.estimability import count_not_estimable
from pyglm.results.mixed import components
from pyglm.results.new_data import predictions
from pyglm.results.p_values import critical_value
from pyglm.results.residuals import check_type
from pyglm.results.results import Results

Predictor = Callable[[Block], Array]
WITH_SE = ["fit", "se", "lower", "upper"]


def predict(
    fit: Results,
    newdata: Any = None,
    type: str = "response",
    *,
    se_fit: bool = False,
    interval: str | None = None,
    level: float = 0.95,
    offset: Any = None,
    unseen: str = "error",
    at: Any = None,
    weights: Any = None,
) -> Any:
    """As `Fit.predict` describes it, under the covariance that the fit reports."""
    if (at is not None and type != "distribution") or (
        weights is not None and interval != "prediction"
    ):
        raise GLMError("at= belongs to type='distribution', and weights= to interval='prediction'.")
    check_choice("interval", interval, (None, "confidence", "prediction"))
    check_choice("unseen", unseen, UNSEEN)
    check_level(level)
    width = critical_value(level, fit.df_wald) if se_fit or interval else None
    if type not in ("link", "terms"):
        check_offered(fit.call, "a prediction of the response")
    if interval == "prediction":
        if type != "response" or fit.family.categorical:
            raise GLMError("interval='prediction' needs type='response', and a numeric response.")
        return _new_response(fit, newdata, weights, level=level, offset=offset, unseen=unseen)
    if type == "distribution":
        if width is not None:
            raise GLMError("There are no standard errors for type='distribution'.")
        if not fit.family.categorical:
            return _distribution(fit, newdata, offset, unseen, distribution.counts_asked(fit, at))
        type = "response"
    if fit.layout.several:
        return _several(fit, newdata, type, offset, unseen, width)
    check_choice("type", type, ("response", "link", "terms", "class", "distribution"))
    if width is not None and (fit.solution.covariance is None or type == "class"):
        raise GLMError("There are no standard errors for these predictions.")
    if type == "terms":
        return _terms(fit, newdata, offset, unseen, width)
    if type == "class":
        return _classes(fit, predict(fit, newdata, offset=offset, unseen=unseen))
    linear = type == "link"
    columns = None if width is None else WITH_SE

    def means(design: Design) -> Predictor:
        if newdata is not None:
            warn_if_not_estimable(fit, design)
        return _mean(fit, design, linear, width)

    return predictions(fit, newdata, offset, unseen, means, columns)


def _distribution(
    fit: Results, newdata: Any, offset: Any, unseen: str, counts: Array
) -> pd.DataFrame:
    def rowwise(design: Design) -> Predictor:
        check_table("type='distribution'", design.rows.n, len(counts), "Choose fewer with at=.")
        return distribution.probabilities(fit, design, counts)

    return predictions(fit, newdata, offset, unseen, rowwise, counts)


def _new_response(fit: Results, newdata: Any, weights: Any, **options: Any) -> pd.DataFrame:
    """The mean and its standard error, with the interval of a new observation."""
    table, width = (
        predict(fit, newdata, se_fit=True, **options),
        critical_value(options["level"], fit.df_wald),
    )
    link = predict(fit, newdata, "link", se_fit=not fit.layout.several, **options).to_numpy().T
    if fit.call.mixed:
        link = np.array([link[0], np.sqrt(link[1] ** 2 + _effects_variance(fit, newdata, options))])
    if isinstance(fit.family, VectorFamily):
        eta, trials = np.nan_to_num(link, nan=np.nan, posinf=FAR, neginf=-FAR), None
        if fit.family.takes_labels:
            trials = _new_weights(fit, newdata, weights, len(table))
        ends = distribution.vector_interval(fit.family, eta, table["se"].to_numpy(), trials, width)
    else:
        ends = distribution.prediction_interval(
            fit, link[0], link[1], _new_weights(fit, newdata, weights, len(table)), width
        )
    return table.assign(lower=ends[0], upper=ends[1])


def _effects_variance(fit: Results, newdata: Any, options: dict[str, Any]) -> Array:
    """What the random effects add to the variance of each row's linear predictor."""
    if fit.layout.several or not fit.model.groups:
        raise GLMError(
            "With random effects, interval='prediction' needs one linear predictor, and each "
            "row's group. For a group that was not seen, give a new level; or use simulate()."
        )
    parts = [(grouping.group, own) for grouping, own in components(fit)]

    def variance(block: Block) -> Array:
        return sum(own.row_variances(group, block.values) for group, own in parts)

    return predictions(
        fit, newdata, options["offset"], options["unseen"], lambda _: variance
    ).to_numpy()


def _new_weights(fit: Results, newdata: Any, weights: Any, n: int) -> Array:
    """The prior weights that set the variance of the new observations."""
    totals, call = fit.solution.totals, fit.call
    importance = call.design is not None or (
        fit.family.discrete == "counts" and not totals.fractions
    )
    weighted = call.weights is not None or (fit.family.takes_labels and not totals.binary)
    if weights is None and weighted and not importance:
        if newdata is not None:
            raise GLMError(
                "The fit has weights or trials, which set an observation's variance. Pass those "
                "of the new rows as weights=."
            )
        return fit.training.by_row(fit.training.design.rows.column(trials_of)).to_numpy()
    if isinstance(weights, str):
        frame = fit.training.frame if newdata is None else Frame(newdata)
        assert frame is not None
        weights = numeric(frame.variable(weights), weights)
    values = np.asarray(1.0 if weights is None else weights, float)
    if values.shape not in ((), (n,)) or (values <= 0).any():
        raise GLMError(f"weights= needs a positive number, or one for each of the {n:,} rows.")
    return values * np.ones(n)


def _several(
    fit: Results, newdata: Any, kind: str, offset: Any, unseen: str, width: float | None
) -> pd.Series | pd.DataFrame:
    """Of a model with several linear predictors."""
    predictors, classes = fit.layout.predictors, list(fit.model.classes) * fit.family.categorical
    offered = ["response", "link", *(own.name for own in predictors if own.inverse_link)]
    check_type(fit, kind, offered + ["class"] * bool(classes), ("terms", "class"))
    free = [own.name for own in predictors if own.in_eta]
    names: Any = free if kind == "link" else classes if kind == "response" else []
    root = None
    if width is not None:
        if kind == "class":
            raise GLMError("There are no standard errors for classes. Ask for probabilities.")
        root = (fit.reported_covariance or fit.inverse_information("se_fit=")).root
        names = pd.MultiIndex.from_product([WITH_SE, names]) if names else WITH_SE

    def rowwise(design: Design) -> Predictor:
        if newdata is not None:
            warn_if_not_estimable(fit, design)
            warn_if_invalid(fit, design, "new")
        model = fit.layout.vector(design), fit.solution, kind
        if width is None:
            return vector.predictor(*model)
        return vector.predictor_with_interval(*model, root, width)

    found = predictions(fit, newdata, offset, unseen, rowwise, names)
    if kind == "class":
        return class_labels(classes, found)
    return found.to_frame(names[0]) if len(names) == 1 else found


def warn_if_not_estimable(fit: Results, design: Design) -> None:
    """Such a row, in an empty cell say, has a prediction that depends on the order of terms."""
    if count := count_not_estimable(fit.solution, fit.layout.design(design)):
        taken = f"take {listing(fit.aliased)} to be 0" if fit.aliased else "are arbitrary"
        warn(
            f"{count:,} of the new rows are not estimable: the fit had no rows like them, and "
            f"their predictions {taken}. Drop those terms or rows."
        )


def warn_if_invalid(fit: Results, design: Design, which: str) -> None:
    family = fit.family
    if isinstance(family, VectorFamily) and (
        count := count_invalid(fit.layout.vector(design), fit.solution)
    ):
        warn(f"{count:,} of the {which} rows have NaN predictions: {family.invalid_reason}.")


def _mean(fit: Results, design: Design, linear: bool, width: float | None) -> Predictor:
    eta_of, family = fit.solution.eta(design), fit.family
    if width is None:
        return eta_of if linear else lambda block: family.linkinv(eta_of(block))
    assert fit.reported_covariance is not None
    if fit.call.absorbs and fit.model.groups:
        variance = prediction_variance(fit, design)
    else:
        variance = row_variance(design, fit.reported_covariance)

    def with_interval(block: Block) -> Array:
        eta, se = to_host(eta_of(block)), np.sqrt(to_host(variance(block)).clip(0))
        se[np.isinf(eta)] = np.nan
        if block.offset is not None:  # no exposure, and so no doubt
            se[to_host(block.offset) == -np.inf] = 0.0
        low, high = eta - width * se, eta + width * se
        if linear:
            return np.column_stack([eta, se, low, high])
        if family.link.exponent not in (None, 0, 1):  # an interval that reaches eta = 0 ends there
            low, high = (
                np.where(eta > 0, low.clip(0), low),
                np.where(eta < 0, -(-high).clip(0), high),
            )
        ends = family.linkinv(low), family.linkinv(high)
        spread = se * abs(family.mu_eta(eta))
        return np.column_stack([family.linkinv(eta), spread, np.minimum(*ends), np.maximum(*ends)])

    return with_interval


def _classes(fit: Results, probability: pd.Series) -> pd.Series:
    if not fit.family.takes_labels:
        raise GLMError(f"type='class' needs a binomial or multinomial fit, not {fit.family.name}.")
    codes = pd.Series(np.heaviside(probability.to_numpy() - 0.5, 0), probability.index)
    return class_labels(fit.model.classes or (0, 1), codes)


def class_labels(classes: Sequence[Any], codes: pd.Series) -> pd.Series:
    """The classes at these positions, which are floats and may be missing."""
    missing = ~((values := codes.to_numpy()) >= 0)
    labels = pd.Series(classes).take(np.where(missing, 0, values).astype(np.intp))
    labels.index = codes.index
    return labels.where(~missing) if missing.any() else labels


def _terms(
    fit: Results, newdata: Any, offset: Any, unseen: str, width: float | None
) -> pd.DataFrame:
    """Each term's columns times their coefficients, less its mean over the fit's rows."""
    labels, solution = fit.model.term_labels, fit.solution
    if not labels:
        raise GLMError("type='terms' needs a term, and this model has none. Use type='link'.")
    members = fit.model.assign[:, None] == np.arange(1, len(labels) + 1)
    means = fit.column_means if fit.model.intercept else np.zeros(len(members))
    unbounded = np.isinf(fit.estimates) @ members  # a separated term has no finite mean

    def shares(design: Design) -> Predictor:
        if newdata is not None:
            warn_if_not_estimable(fit, design)
        centred = replace(design, shift=design.shift - means)
        raw = centred.raw(members * solution.coef[:, None])
        raw[0, unbounded] = np.nan
        if width is None:
            return lambda block: block.matvec(raw)
        covariance = fit.reported_covariance or fit.inverse_information()
        variances = [_term_variance(design, covariance, means, m) for m in members.T]

        def with_interval(block: Block) -> Array:
            share = to_host(block.matvec(raw))
            se = np.sqrt(np.column_stack([to_host(v(block)) for v in variances]).clip(0))
            se[:, unbounded] = np.nan
            return np.hstack([share, se, share - width * se, share + width * se])

        return with_interval

    columns = labels if width is None else pd.MultiIndex.from_product([WITH_SE, labels])
    table = predictions(
        fit, newdata, NO_OFFSET if newdata is not None else offset, unseen, shares, columns
    )
    table.attrs["constant"] = np.nan if unbounded.any() else float(means @ solution.coef)
    return table


def _term_variance(
    design: Design, covariance: Covariance, means: Array, member: Array
) -> Predictor:
    centred = replace(design, shift=design.shift - means)
    dense = row_variance(
        centred, Covariance(covariance.root * member[:, None], np.zeros(len(means)))
    )
    extra = covariance.extra * member  # times (x - m)^2 = x^2 - 2mx + m^2
    raw, constant = design.raw_squares(extra) - design.raw(2 * extra * means), extra @ means**2
    return lambda block: dense(block) + block.matvec(raw) + constant
