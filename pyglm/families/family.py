"""The base class of families."""

from math import inf, isnan, nan
from typing import Any, Literal, NamedTuple

import numpy as np

from pyglm.arrays import Array, floats, namespace
from pyglm.errors import GLMError
from pyglm.families.link import Link
from pyglm.families.links import LinkLike, as_link
from pyglm.families.probing import check_elementwise, valid_range
from pyglm.families.value import Value, is_users
from pyglm.optim.objective import Information

_R_NAMES = {"gamma": "Gamma", "inverse_gaussian": "inverse.gaussian", "tweedie": "Tweedie"}


class Working(NamedTuple):
    """Each row's contribution, at unit weight, to one step of IWLS."""

    deviance: Array
    score: Array  # the derivative of -deviance / 2 in eta
    weight: Array  # the information about eta that was asked for, or anything if none was


class Observations(NamedTuple):
    """Rows of positive weight, as a log-likelihood needs them."""

    y: Array
    eta: Array
    wt: Array
    trials: Array | None = None  # of a `cbind(successes, failures)` response


class Family(Value):
    """A variance function and a deviance, with a link.

    A subclass gives `name`, `variance` and `dev_resids`, and may set the other attributes.

    Attributes:
        name: What summaries call it.
        default_link: The link used when none is passed.
        mu_range: The open interval in which means lie; by default, where the variance is positive.
        dispersion: Its known value, or None to estimate it.

    >>> class geometric(Family):
    ...     name, default_link, mu_range, dispersion = "geometric", "log", (0, np.inf), 1.0
    ...     def variance(self, mu): return mu + mu**2
    ...     def dev_resids(self, y, mu, wt=1):
    ...         own = y * np.log(np.where(y > 0, y, 1) / mu)
    ...         return 2 * wt * (own - (1 + y) * np.log((1 + y) / (1 + mu)))
    >>> glm("Visits ~ Age", ads, geometric()).converged
    True
    """

    name: str = "custom"
    link: Link
    default_link: LinkLike = "identity"
    mu_range: tuple[float, float] = (-inf, inf)
    dispersion: float | None = None
    extra_parameters: int = 0  # what the AIC counts besides the coefficients
    open_range: bool = False  # whether the response, like the mean, must avoid the range's ends
    takes_labels: bool = False  # whether the response may be labels or a matrix of counts
    truncated: bool = False  # whether `dev_resids` is clipped at 0, unlike the working deviance
    canonical: bool = False  # whether observed and expected information are the same
    concave: bool = False  # whether the log-likelihood is known to have one maximum
    linear: bool = False  # whether the information is the same at every eta

    categorical: bool = False  # whether the response is one of several classes
    ordered: bool = False  # whether those classes have an order
    symmetric: bool = False  # whether adding the same to each of several predictors is neutral
    discrete: Literal["counts", "successes"] | None = None  # what must be whole numbers
    quasi: bool = False  # whether it is the quasi-likelihood version of another family
    normal: bool = False  # whether the log-likelihood is -n/2 log(deviance), but for a constant
    var_power: float | None = None  # p, where the variance is mu^p
    reduces_bias: bool = False  # whether `method="firth"` can fit it
    saturates: bool = True  # if not, there is no saturated model: the deviance is -2 log-likelihood
    default_interval: str = "profile"

    # A parameter besides the coefficients and the dispersion, which the outer loop can estimate.
    parameter_name: str = ""
    parameter_grid: tuple[float, ...] = ()  # starting values, of which the first is the default
    estimated: bool = False

    def __init__(self, link: LinkLike | None = None) -> None:
        self.link = as_link(getattr(self, "link", self.default_link) if link is None else link)

    def __init_subclass__(cls) -> None:
        # A built-in family's closed forms would ignore what a user's subclass of it redefines.
        if is_users(cls) and {"variance", "dev_resids"} & set(vars(cls)):
            for name in ("working", "variance_slope", "canonical", "concave", "linear"):
                if name not in vars(cls):
                    setattr(cls, name, vars(Family)[name])

    def _complete(self) -> None:
        if not isinstance(getattr(self, "link", None), Link):
            Family.__init__(self)
        check_elementwise(self, "variance")
        if self.mu_range == Family.mu_range:
            self.mu_range = valid_range(lambda mu: bool(np.all(self.variance(mu) > 0)))

    def variance(self, mu: Array) -> Array:
        """The variance of a response with this mean, at unit dispersion."""
        raise GLMError(f"{type(self).__name__} must define variance(mu).")

    def dev_resids(self, y: Array, mu: Array, wt: Array = 1) -> Array:
        """Each row's share of the deviance."""
        raise GLMError(f"{type(self).__name__} must define dev_resids(y, mu, wt).")

    def linkfun(self, mu: Array) -> Array:
        """The linear predictor of a mean."""
        return self.link.linkfun(mu)

    def linkinv(self, eta: Array) -> Array:
        """The mean of a linear predictor."""
        return self.link.linkinv(self.link.safe(eta))

    def mu_eta(self, eta: Array) -> Array:
        """The derivative of the mean in the linear predictor."""
        return self.link.mu_eta(self.link.safe(eta))

    def valideta(self, eta: Array) -> bool:
        """Whether every linear predictor has a mean."""
        return self.link.valideta(eta)

    def validmu(self, mu: Array) -> bool:
        """Whether every mean lies in the family's range."""
        mu = floats(mu)
        return bool(((mu > self.mu_range[0]) & (mu < self.mu_range[1])).all())

    @property
    def unrestricted(self) -> bool:
        """Whether every linear predictor is known to give a valid mean."""
        (low, high), (link_low, link_high) = self.mu_range, self.link.mu_range
        plain = self.link.any_eta and type(self).validmu is Family.validmu
        return plain and low <= link_low and link_high <= high

    @property
    def overshoots(self) -> bool:
        """Whether a response can lie beyond every mean that the link can give."""
        return self.reachable() != self.mu_range

    def admits(self, eta: Array) -> bool:
        """Whether the likelihood is defined at `eta`."""
        if self.unrestricted:
            return True
        if not self.valideta(eta):
            return False
        if self.validmu(mu := self.linkinv(eta)):
            return True
        # A mean that has only rounded to the boundary, far out in a tail, is still valid.
        ends = [end for end, limit in zip(self.mu_range, self.limits(), strict=True) if limit]
        for end in ends:
            mu = mu[mu != end]
        return self.validmu(mu)

    def limits(self) -> tuple[int, int]:
        """The sign of eta's divergence (0 if finite) as the mean nears its lowest and highest."""
        low, high = self.edges()
        return (low == inf) - (low == -inf), (high == inf) - (high == -inf)

    def reachable(self) -> tuple[float, float]:
        """The range of means that both the family and the link allow."""
        (low, high), (link_low, link_high) = self.mu_range, self.link.mu_range
        return max(low, link_low), min(high, link_high)

    def edges(self) -> list[float]:
        """The linear predictors of the lowest and the highest mean."""
        with np.errstate(all="ignore"):
            ends = self.linkfun(np.array(self.reachable(), float))
        return [inf if isnan(end) else float(end) for end in ends]

    def start(self, y: Array, wt: Array) -> Array:
        """A mean near each response, to start from."""
        return y + 0.1 * (y == self.mu_range[0]) - 0.1 * (y == self.mu_range[1])

    def variance_slope(self, mu: Array) -> Array:
        """dV / dmu. It affects only the Hessian, so a central difference is enough."""
        h = 1e-6 * abs(mu) + 1e-300
        slope = (self.variance(mu + h) - self.variance(mu - h)) / (2 * h)
        return namespace(mu).where(namespace(mu).isfinite(slope), slope, 0.0)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        """The deviance, score and information of each row."""
        mu, mu_eta = self.link.mean(eta)
        ratio = mu_eta / self.variance(mu)
        score, weight = (y - mu) * ratio, mu_eta * ratio
        if information == "observed" and not self.canonical:
            weight = weight - score * (self.link.curvature(eta) - ratio * self.variance_slope(mu))
        working = Working(self.dev_resids(y, mu, 1.0), score, weight)
        xp = namespace(eta)
        if xp.isfinite(ratio).all():
            return working
        on_boundary = (mu == y) & ~xp.isfinite(ratio)  # far out in a tail, where the variance is 0
        return Working(*(xp.where(on_boundary, 0.0, part) for part in working))

    def weighted(self, wt: Array | None) -> "Family":
        """The family for rows of these prior weights. Only surrogate families depend on them."""
        return self

    def deviance_at(self, y: Array, eta: Array) -> Array:
        """Each row's deviance, also where its mean is too extreme for a float."""
        return self.working(y, eta, None).deviance

    def loglik(self, rows: Observations, dispersion: float) -> Array:
        """Each row's log-likelihood; NaN where the family has only a quasi-likelihood."""
        return rows.y * nan

    def loglik_dispersion(self, deviance: float, nobs: float, total_weight: float) -> float:
        """The dispersion at which R evaluates the log-likelihood."""
        return self.dispersion or deviance / total_weight

    @property
    def parameter(self) -> float | None:
        """The extra parameter's value, if there is one and it is known."""
        return getattr(self, self.parameter_name, None)

    @property
    def pending(self) -> bool:
        """Whether the extra parameter is still to be estimated."""
        return self.estimated and self.parameter is None

    def at(self, value: float) -> "Family":
        """This family with an estimate of the extra parameter."""
        raise NotImplementedError

    def parameter_derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Each row's first and second derivative of the log-likelihood in the extra parameter."""
        raise NotImplementedError

    def parameter_moments(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Terms a and b for each row, such that sum(b) / sum(a) is its moment estimate."""
        raise NotImplementedError

    @property
    def bernoulli(self) -> bool:
        """Whether the deviance of 0s and 1s is known to be -2 times their log-likelihood."""
        return self.discrete == "successes" and not (self.quasi or is_users(type(self)))

    @property
    def title(self) -> str:
        """What R's reports call it."""
        return _R_NAMES.get(self.name, self.name)

    def parameters(self) -> dict[str, Any]:
        """The arguments, besides the link, that build this family again."""
        return {}

    def __repr__(self) -> str:
        arguments = {**self.parameters(), "link": self.link.name}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in arguments.items())})"
