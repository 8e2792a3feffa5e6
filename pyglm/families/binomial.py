"""The binomial family."""

from pyglm.arrays import Array, floats, namespace, special
from pyglm.families.family import Family, Information, Observations, Working
from pyglm.families.link import Tails
from pyglm.families.numerics import stirling_rest, x_log_ratio
from pyglm.families.probability_links import Logit


class binomial(Family):
    """Successes among trials; the logit link by default.

    The response is 0 and 1, booleans, two labels (the second is the event), proportions with the
    trials as weights, or `cbind(successes, failures)`.

    >>> binomial().variance([0.5])
    array([0.25])
    """

    name = "binomial"
    default_link = "logit"
    mu_range = (0.0, 1.0)
    dispersion: float | None = 1.0
    takes_labels = reduces_bias = True
    discrete = "successes"

    @property
    def canonical(self) -> bool:  # type: ignore[override]
        return type(self.link) is Logit

    @property
    def concave(self) -> bool:  # type: ignore[override]
        return self.link.log_concave

    def variance(self, mu: Array) -> Array:
        mu = floats(mu)
        return mu * (1 - mu)

    def dev_resids(self, y: Array, mu: Array, wt: Array = 1) -> Array:
        y, mu = floats(y), floats(mu)
        return floats(wt) * _deviance(y, mu, 1 - mu)

    def start(self, y: Array, wt: Array) -> Array:
        trials = namespace(y).clip(wt, 1.0, None)
        return (trials * y + 0.5) / (trials + 1)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        binary = y.dot(y) == y.sum()
        if binary and self.canonical:
            return _logistic(y, eta)
        tails = self.link.tails(eta)
        success, failure = y * tails.up, (1 - y) * tails.down
        if information == "observed" and not self.canonical:
            curvature = self.link.curvature(eta)
            weight = success * (tails.up - curvature) + failure * (tails.down + curvature)
        else:
            weight = tails.up * tails.down
        deviance = -2 * _log_kernel(y, tails) if binary else _proportion_deviance(y, tails)
        return Working(deviance, success - failure, weight)

    def loglik(self, rows: Observations, dispersion: float) -> Array:
        # As in R, weights stand for the trials unless `cbind` gave them, and counts are rounded.
        xp = namespace(rows.y)
        if rows.trials is None and (rows.wt == 1).all():
            return -0.5 * self.deviance_at(xp.round(rows.y), rows.eta)
        trials = rows.wt if rows.trials is None else rows.trials
        n, k = xp.round(trials), xp.round(trials * rows.y)
        share = k / xp.clip(n, 1.0, None)
        density = -0.5 * n * self.deviance_at(share, rows.eta)
        if ((k > 0) & (k < n)).any():
            density += stirling_rest(n) - stirling_rest(k) - stirling_rest(n - k)
        return density * (rows.wt / trials)


def _logistic(y: Array, eta: Array) -> Working:
    """Logistic regression of 0s and 1s from one `exp`, exact in both tails."""
    xp = namespace(eta)
    odds = xp.exp(-abs(eta))  # of the less likely outcome
    total = 1.0 + odds
    smaller = odds / total
    residual = y - 1.0
    residual += xp.signbit(eta)  # y less the likelier outcome
    deviance = xp.log1p(odds)
    deviance -= residual * eta
    deviance += deviance
    residual += xp.copysign(smaller, eta)
    smaller /= total
    return Working(deviance, residual, smaller)


def _log_kernel(y: Array, tails: Tails) -> Array:
    return y * tails.log_mu + (1 - y) * tails.log_complement


def _deviance(y: Array, mu: Array, complement: Array) -> Array:
    difference = namespace(mu).where(mu < 0.5, y - mu, complement - (1 - y))
    return 2 * (x_log_ratio(y, difference, mu) + x_log_ratio(1 - y, -difference, complement))


def _proportion_deviance(y: Array, tails: Tails) -> Array:
    xp = namespace(y)
    deviance = _deviance(y, xp.exp(tails.log_mu), xp.exp(tails.log_complement))
    far = xp.minimum(tails.log_mu, tails.log_complement) < -700  # where a probability underflows
    if far.any():
        xlogy = special(y).xlogy
        saturated = xlogy(y, y) + xlogy(1 - y, 1 - y)
        deviance = xp.where(far, 2 * (saturated - _log_kernel(y, tails)), deviance)
    return deviance
