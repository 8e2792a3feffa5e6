"""Which options do not combine, and what to do instead."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from pyglm.call import Call
from pyglm.errors import GLMError
from pyglm.families import FAMILIES, VectorFamily
from pyglm.formula.monotone import mentions_monotone

FITTING = "fit"  # the operation of every call


class Rule(NamedTuple):
    applies: Callable[[Call], object]
    message: str  # with the fields {call}, {operation} and {advice}
    operations: Mapping[str, str] = {FITTING: ""}  # each with its advice


def _vector(call: Call) -> bool:
    return isinstance(call.family, VectorFamily)


def _symmetric(call: Call) -> bool:
    return call.family.symmetric


def _given(call: Call, names: str) -> bool:
    return any(getattr(call, name) is not None for name in names.split())


def _each(names: str, advice: str = "") -> dict[str, str]:
    return dict.fromkeys(names.split(), advice)


_BIAS_REDUCED = ", ".join(name for name, family in FAMILIES.items() if family.reduces_bias)

RULES = (
    Rule(
        lambda call: call.absorbs and call.mixed,
        "Absorbed factors and random effects do not combine. Add the factors with + instead.",
    ),
    Rule(
        lambda call: call.absorbs and (_vector(call) or call.correlation or call.control.device),
        "Absorbed factors take a family with one linear predictor, and no correlation= or "
        "Control(device=). Add the factors with + instead.",
    ),
    Rule(
        lambda call: call.absorbs and call.design and call.design.replicates is not None,
        "Absorbed factors do not combine with replicate weights. Add the factors with + instead.",
    ),
    Rule(
        lambda call: call.absorbs,
        "{operation}() needs the covariance of the absorbed effects. Add those factors with +.",
        _each("covratio"),
    ),
    Rule(
        lambda call: call.mixed and _given(call, "vcov cluster design correlation"),
        "Random effects already model the dependence within groups, and take no vcov=, cluster=, "
        "design= or correlation=. For errors that assume less, use cluster= without them.",
    ),
    Rule(
        lambda call: call.mixed and call.family.quasi,
        "Random effects need a likelihood, which {call.family.name} has not. For overdispersion, "
        "use negative_binomial() or beta_binomial().",
    ),
    Rule(
        lambda call: call.smooth and (call.penalty or call.method != "iwls" or call.strata),
        "A smooth has a penalty of its own, and takes no penalty=, method= or strata(). For a "
        "curve of fixed flexibility, write ns(x, 4) or s(x, k=5, fx=TRUE).",
    ),
    Rule(
        lambda call: call.smooth and _given(call, "vcov cluster design correlation"),
        "Smoothness is chosen as if the rows were independent, so a smooth takes no vcov=, "
        "cluster=, design= or correlation=. Add (1 | group), or write s(x, k=5, fx=TRUE).",
    ),
    Rule(
        lambda call: call.smooth,
        "{advice} would ignore the penalties of the smooths. Use smooth_table(), Wald tests and "
        "intervals, or anova() and compare() on fits from update().",
        {"sandwich": "A sandwich covariance", "Rao": "The score test", "profile": "A profile"}
        | {"submodels": "This table"}
        | {
            name: f"{name}()"
            for name in ("add1", "step", "vif", "covratio", "profile_power", "nominal_test")
        },
    ),
    Rule(
        lambda call: (call.mixed or call.smooth) and call.control.device,
        "Random effects and smooths are fitted on the CPU. Leave Control(device=) out.",
    ),
    Rule(
        lambda call: (
            call.mixed
            and call.quadrature > 1
            and (call.reml or len({t.by for t in call.groups}) > 1)
        ),
        "quadrature= needs one grouping factor, and maximum likelihood. Leave it out for the "
        "Laplace approximation.",
    ),
    Rule(
        lambda call: call.mixed,
        "{advice} takes the rows to be independent, which with random effects they are not. Use "
        "anova(), confint(), residuals('quantile') or simulate().",
        {"sandwich": "A sandwich covariance", "Rao": "The score test"}
        | {
            name: f"{name}()"
            for name in (
                *("influence", "dfbetas", "covratio", "plot", "step", "profile_power"),
                *("overdispersion_test", "nominal_test"),
            )
        },
    ),
    Rule(
        lambda call: call.groups and (call.penalty or call.method != "iwls" or call.strata),
        "Absorbed factors and random effects take no penalty=, method= or strata(). Add the "
        "factors with + instead; a random effect is itself a ridge penalty.",
    ),
    Rule(
        lambda call: (
            call.strata
            and not (call.family.bernoulli and call.family.canonical and call.method == "iwls")
        ),
        "strata() needs binomial() with its logit link, and the default method. For another "
        "family, make the strata a factor.",
    ),
    Rule(
        lambda call: (
            call.strata and _given(call, "weights freq_weights penalty vcov cluster design")
        ),
        "The conditional likelihood of strata() takes no weights, penalty or other covariance.",
    ),
    Rule(
        lambda call: call.strata,
        "A conditional fit has no {advice}: strata() eliminates the baseline risks. Use "
        "odds_ratios(), anova() or predict(type='link').",
        {"a prediction of the response": "probabilities", "sandwich": "sandwich covariance"}
        | {"Rao": "score test"}
        | {
            name: f"{name}()"
            for name in (
                *("residuals", "simulate", "bootstrap", "influence", "dfbetas", "covratio"),
                *("margins", "average_predictions", "emmeans", "relativities", "metrics", "lift"),
                *("actual_expected", "hosmer_lemeshow", "overdispersion_test", "weights", "plot"),
                *("plot_terms", "plot_roc", "plot_calibration", "plot_binned_residuals"),
                *("plot_lift", "plot_actual_expected", "plot_rootogram", "pairwise"),
                *("double_lift", "plot_double_lift", "lorenz", "plot_lorenz", "scorecard"),
            )
        },
    ),
    Rule(
        lambda call: call.penalty is not None and _given(call, "vcov cluster design correlation"),
        "A penalised fit has no valid standard errors, and so takes no vcov=, cluster=, design= or "
        "correlation=. For sampling weights, use weights=.",
    ),
    Rule(
        lambda call: call.design and _given(call, "weights freq_weights vcov cluster correlation"),
        "design= sets the weights and the covariance, so leave out weights=, freq_weights=, vcov=, "
        "cluster= and correlation=. For binomial trials, write cbind(successes, failures).",
    ),
    Rule(
        lambda call: call.correlation is not None and call.cluster is None,
        "correlation= needs cluster=, the column that says which rows belong together.",
    ),
    Rule(
        lambda call: call.time is not None and call.correlation is None,
        "time= orders the rows for correlation=. For a time series, use vcov='HAC'.",
    ),
    Rule(
        lambda call: call.correlation and (_vector(call) or _given(call, "vcov freq_weights")),
        "correlation= takes a family with one linear predictor, and no vcov= or freq_weights=. "
        "Use cluster= alone, which is valid under any correlation.",
    ),
    Rule(
        lambda call: (
            call.constrained and (call.method != "iwls" or call.strata or call.correlation)
        ),
        "bounds=, increasing() and decreasing() take no method=, strata() or correlation=. To fix "
        "a coefficient there, move its term to the offset.",
    ),
    Rule(
        lambda call: _symmetric(call) and (call.monotone or (call.bounds and call.penalty)),
        "The classes of {call.family.name}() have no order to be monotone in, and under a penalty "
        "no reference to be bounded against. Use ordinal(), or bounds= without a penalty.",
    ),
    Rule(
        lambda call: mentions_monotone(call.formulas.get("nominal")),
        "A term of nominal= cannot be monotone. Put it in the main formula.",
    ),
    Rule(
        lambda call: call.constrained,
        "{advice} would refit the model without its constraints. Use Wald's tests and "
        "intervals, as in drop1(test='Wald'); bootstrap(); or compare() on fits from update().",
        {"submodels": "This table", "profile": "A profile"}
        | {name: f"{name}()" for name in ("step", "nominal_test")},
    ),
    Rule(
        lambda call: call.has_inequalities,
        "anova() would be invalid under inequality constraints, where a likelihood ratio is not "
        "chi-squared. Use the larger fit's drop1() or wald_test(), or compare().",
        {"anova of several fits": ""},
    ),
    Rule(
        lambda call: call.method == "firth" and not call.has_likelihood,
        "method='firth' needs a likelihood, which a fit with design= or correlation= has not.",
    ),
    Rule(
        lambda call: not call.has_likelihood,
        "{advice} needs a likelihood of independent rows, which a survey or GEE fit has not. Use "
        "Wald tests and intervals, which are its default.",
        {"likelihood ratio": "This test", "profile": "A profile"}
        | {name: f"{name}()" for name in ("step", "overdispersion_test", "profile_power")},
    ),
    Rule(
        lambda call: call.design,
        "bootstrap() would ignore the strata and stages of the survey design. Use the fit's own "
        "standard errors, or give survey() replicate weights.",
        _each("bootstrap"),
    ),
    Rule(
        lambda call: call.correlation,
        "{advice} treats the rows as independent, and this fit has a working correlation. Fit "
        "with cluster= alone for that.",
        {"sandwich": "That covariance"}
        | {
            name: f"{name}()"
            for name in ("add1", "influence", "dfbetas", "covratio", "plot", "bootstrap")
        },
    ),
    Rule(
        lambda call: call.method == "firth" and _symmetric(call),
        "method='firth' is not available for {call.family.name}(). For finite estimates under "
        "separation, use a penalty such as ridge(1e-3).",
    ),
    Rule(
        lambda call: (
            call.penalty is not None
            and call.method != "iwls"
            and (call.method == "firth" or call.penalty.l1_ratio > 0 or _vector(call))
        ),
        "method={call.method!r} cannot fit {call.penalty!r}: 'gd', 'sgd' and 'lbfgs' take ridge "
        "alone, on one linear predictor, and 'firth' is a penalty of its own. Leave method= out.",
    ),
    Rule(
        lambda call: call.method == "firth" and not call.family.reduces_bias,
        "method='firth' is not available for {call.family.name}. It needs one of the families "
        f"{_BIAS_REDUCED}; for others, use penalty=ridge(...) to keep estimates finite.",
    ),
    Rule(
        lambda call: call.family.categorical,
        "{operation}() needs one mean for each row, and a {call.family.name} fit has one for each "
        "class. Instead, {advice}.",
        _each("relativities rate_ratios", "use odds_ratios()")
        | _each("plot", "use plot_coefficients()")
        | _each("profile_power", "fit an amount with tweedie()")
        | _each(
            "lift plot_lift actual_expected plot_actual_expected plot_calibration "
            "overdispersion_test double_lift plot_double_lift lorenz plot_lorenz scorecard",
            "fit one class against the others with binomial()",
        ),
    ),
    Rule(
        lambda call: call.penalty is not None,
        "{operation}() would be invalid for a penalised fit: its estimates are shrunk and "
        "selected, so the usual standard errors and tests do not hold. Fit without penalty= "
        "for those, or compare penalties with cv_glm.",
        _each(
            "vcov covariance unscaled_vcov anova drop1 add1 step confint wald_test vif influence "
            "dfbetas covratio plot overdispersion_test bootstrap"
        ),
    ),
    Rule(
        lambda call: call.penalty is not None and _symmetric(call),
        "{operation}() would be invalid for a penalised fit, which has no reference class. "
        "Fit without penalty=.",
        _each("odds_ratios"),
    ),
    Rule(
        lambda call: call.penalty is not None and call.family.dispersion is None,
        "{advice} needs the {call.family.name} family's dispersion, which a penalised fit does "
        "not estimate. Fit without penalty=.",
        {"simulate": "simulate()", "quantile residuals": "A quantile residual"},
    ),
    Rule(
        _vector,
        "{operation}() needs one linear predictor, and a {call.family.name} fit has several. "
        "Instead, {advice}.",
        _each("relativities rate_ratios", "use tidy(exponentiate=True)")
        | _each("covratio", "use influence()")
        | _each("plot overdispersion_test", "look at residuals('quantile')"),
    ),
)
RESTRICTED = frozenset(name for rule in RULES for name in rule.operations)


def check_offered(call: Call, operation: str = FITTING) -> None:
    """Refuse an operation that is not valid for a model that was asked for in this way."""
    if operation in call.offered:
        return
    for applies, message, operations in RULES:
        if operation in operations and applies(call):
            advice = operations[operation]
            raise GLMError(message.format(call=call, operation=operation, advice=advice))
    call.offered.add(operation)
