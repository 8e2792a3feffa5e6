"""Seeded awkward problems, and checks on their answers that share no code with the solver."""

import warnings
from typing import NamedTuple

import mpmath as mp
import numpy as np
from scipy import optimize, stats

import pyglm

# Each link's mean, and a range of eta that keeps it valid.
MEANS = {
    "identity": (lambda eta: eta, (0.05, 0.95)),
    "log": (mp.exp, (-3, 3)),
    "logit": (lambda eta: 1 / (1 + mp.exp(-eta)), (-4, 4)),
    "probit": (mp.ncdf, (-2.5, 2.5)),
    "cloglog": (lambda eta: -mp.expm1(-mp.exp(min(eta, 40))), (-3, 1.5)),
    "loglog": (lambda eta: mp.exp(-mp.exp(min(-eta, 40))), (-1.5, 3)),
    "cauchit": (lambda eta: 0.5 + mp.atan(eta) / mp.pi, (-5, 5)),
    "inverse": (lambda eta: 1 / eta, (0.05, 2)),
    "1/mu^2": (lambda eta: 1 / mp.sqrt(eta), (0.05, 2)),
    "sqrt": (lambda eta: eta**2, (0.2, 3)),
}
LINKS = {
    "binomial": ["logit", "logit", "probit", "cloglog", "loglog", "cauchit", "log", "identity"],
    "poisson": ["log", "log", "identity", "sqrt"],
    "negative_binomial": ["log", "log", "sqrt", "identity"],
    "gaussian": ["identity", "log", "inverse"],
    "gamma": ["inverse", "log", "identity"],
    "inverse_gaussian": ["1/mu^2", "log", "inverse"],
    "tweedie": ["log"],
}
MIRRORS = {"logit": "logit", "probit": "probit", "cloglog": "loglog", "loglog": "cloglog"}
POWERS = {"gaussian": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2, "inverse_gaussian": 3}


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    family: pyglm.Family
    weights: np.ndarray
    offset: np.ndarray
    plain: np.ndarray  # well-conditioned columns with the same span

    def fit(self, copies=1, **options):
        X, y, weights, offset = (
            np.concatenate([a] * copies) for a in (self.X, self.y, self.weights, self.offset)
        )
        weights = None if (weights == 1).all() else weights
        with warnings.catch_warnings(action="ignore", category=pyglm.GLMWarning):
            return pyglm.glm_fit(
                X,
                y,
                self.family,
                weights=weights,
                offset=offset if offset.any() else None,
                **options,
            )


def draw(seed):
    rng = np.random.default_rng(seed)
    name = rng.choice([*LINKS, "binomial", "binomial", "poisson"])
    link = rng.choice(LINKS[name])
    n, k = rng.choice([12, 25, 60, 120]), rng.integers(1, 4)
    columns = [rng.choice([rng.normal, rng.uniform, rng.lognormal])(size=n) for _ in range(k)]
    groups = rng.permutation(np.arange(n) % 3)
    columns += [groups == 1, groups == 2] if rng.random() < 0.5 else []
    plain = np.column_stack([np.ones(n), *columns])
    eta = plain @ rng.normal(size=plain.shape[1])
    low, high = (-3, -0.05) if (name, link) == ("binomial", "log") else MEANS[link][1]
    high *= 20 if link == "identity" and name != "binomial" else 1
    eta = low + (high - low) * (eta - eta.min()) / np.ptp(eta)
    y = _response(name, np.array([float(MEANS[link][0](e)) for e in eta]), rng)
    weights, offset = np.ones(n), np.zeros(n)
    if name == "binomial" and rng.random() < 0.3:
        weights = rng.integers(1, 30, n).astype(float)
        y = rng.binomial(weights.astype(int), [float(MEANS[link][0](e)) for e in eta]) / weights
    elif rng.random() < 0.3:
        weights = 10 ** rng.uniform(-2, 2, n) * (rng.random(n) < 0.95)
    if rng.random() < 0.25:
        offset = rng.uniform(0, 0.1, n) * (high - low)
    if name in ("gaussian", "gamma", "inverse_gaussian") and not offset.any():
        y = y * 10.0 ** rng.integers(-10, 10)
    if rng.random() < 0.15:
        plain[0, 1] *= 10 ** rng.uniform(1, 3)  # an outlier
    return Problem(
        _ill_conditioned(plain, k, rng), y, getattr(pyglm, name)(link=link), weights, offset, plain
    )


def _response(name, mu, rng):
    shape = rng.choice([0.3, 2, 30])
    return {
        "binomial": lambda: rng.binomial(1, mu),
        "poisson": lambda: rng.poisson(mu),
        "negative_binomial": lambda: rng.poisson(rng.gamma(shape, mu / shape)),
        "gaussian": lambda: rng.normal(mu, 0.1 * mu.mean()),
        "gamma": lambda: rng.gamma(shape, mu / shape),
        "inverse_gaussian": lambda: rng.wald(mu, 10 * shape),
        "tweedie": lambda: rng.gamma(rng.poisson(mu**0.5), mu**0.5),
    }[name]().astype(float)


def _ill_conditioned(plain, k, rng):
    """The same model in columns that are nearly parallel, far from zero, or of any size."""
    X = plain.copy()
    if k > 1 and rng.random() < 0.3:
        X[:, 2] = X[:, 1] + 10 ** -rng.uniform(2, 5) * X[:, 2]
    elif rng.random() < 0.3:
        X[:, 1] += 10 ** rng.uniform(2, 6)
    X[:, 1 : k + 1] *= 10 ** rng.uniform(-8, 8, k) if rng.random() < 0.5 else 1
    return X


def separated_rows(problem):
    """The rows that some direction fits ever better, by linear programming."""
    used, side = problem.weights > 0, np.zeros(len(problem.y))
    link = problem.family.link.name
    if link not in ("identity", "sqrt", "inverse", "1/mu^2"):
        side[problem.y <= 0] = -1
        side[(problem.y == 1) & (problem.family.name == "binomial") & (link != "log")] = 1
    edge, X = used & (side != 0), problem.plain
    m, p, fixed = edge.sum(), X.shape[1], X[used & (side == 0)]
    best = optimize.linprog(
        np.r_[np.zeros(p), -np.ones(m)],
        np.c_[-side[edge, None] * X[edge], np.eye(m)],
        np.zeros(m),
        np.c_[fixed, np.zeros((len(fixed), m))],
        np.zeros(len(fixed)),
        [(None, None)] * p + [(0, 1)] * m,
    )
    edge[edge] = best.x[p:] > 0.5
    return edge


@mp.workdps(150)
def exact_step(problem, fit):
    """Fisher's step from our estimates, and the standard errors there, in 150-digit arithmetic."""
    mean, p = MEANS[problem.family.link.name][0], problem.X.shape[1]
    score, information, tiny = mp.zeros(p, 1), mp.zeros(p), mp.mpf(10) ** -22
    for i in np.flatnonzero(problem.weights):
        x = mp.matrix(problem.X[i].tolist())
        eta = mp.fdot(x, fit.coef.tolist()) + problem.offset[i]
        mu, h = mean(eta), tiny * (abs(eta) + tiny)
        residual, variance, rising = problem.y[i] - mu, _variance(fit, mu), mean
        if problem.family.name == "binomial" and problem.family.link.name in MIRRORS and eta > 0:
            mirror = MEANS[MIRRORS[problem.family.link.name]][0]  # 1 - mu, where mu rounds to 1
            rest = mirror(-eta)
            residual, variance = problem.y[i] - 1 + rest, mu * rest
            rising = lambda eta, mirror=mirror: -mirror(-eta)  # noqa: E731
        if problem.family.name == "binomial" and abs(residual) < 1e-300:
            continue
        slope = (rising(eta + h) - rising(eta - h)) / (2 * h)
        ratio = problem.weights[i] * slope / variance
        score += x * ratio * residual
        information += x * x.T * ratio * slope
    scale = mp.diag([information[j, j] ** -0.5 for j in range(p)])
    inverse = scale * mp.inverse(scale * information * scale) * scale
    return np.array((inverse * score).tolist(), float).ravel(), np.sqrt(
        [float(inverse[j, j]) for j in range(p)]
    )


def _variance(fit, mu):
    if fit.family.name == "binomial":
        return mu * (1 - mu)
    return mu + mu**2 / fit.theta if fit.theta else mu ** POWERS[fit.family.name]


def check(problem, fit):
    """Assert that the fit is the maximum: at infinity, on the boundary, or inside."""
    assert fit.converged
    separated = separated_rows(problem)
    used = problem.weights > 0
    assert (np.isinf(fit.linear_predictors.to_numpy()[: len(used)]) == separated)[used].all()
    assert bool(fit.separation) == separated.any()
    if fit.boundary:
        check_boundary(problem, fit, used & ~separated)
    elif not separated.any() and not fit.aliased:
        step, se = exact_step(problem, fit)
        copies = fit.nobs / used.sum()
        noise = se * (fit.dispersion if fit.dispersion > 0 else 1) ** 0.5
        assert (abs(step) <= 1e-7 * (abs(fit.coef) + noise)).all()
        np.testing.assert_allclose(np.sqrt(fit.unscaled_variances() * copies), se, rtol=1e-7)
    if fit.theta is not None and not separated.any() and np.isfinite(fit.fitted).all():
        _check_theta(problem, fit, used)


def check_boundary(problem, fit, used):
    """The KKT conditions: -score is a non-negative combination of the active bounds' normals."""
    eta = fit.linear_predictors.to_numpy()[: len(used)][used]
    X, y, family = problem.plain[used], problem.y[used], fit.family
    score = problem.weights[used] * family.working(y, eta, None).score
    bounds = [edge for edge in family.edges() if np.isfinite(edge)]
    gaps = np.array([eta - bound for bound in bounds])
    active = abs(gaps) < 1e-6 * abs(gaps).max() + 1e-9 * (family.name == "binomial")
    assert active.any()
    normals = np.vstack([np.sign(g[a])[:, None] * X[a] for g, a in zip(gaps, active, strict=True)])
    residual = optimize.nnls(normals.T, -X.T @ score)[1]
    assert residual <= 1e-6 * np.linalg.norm(abs(X.T) @ abs(score))


def _check_theta(problem, fit, used):
    mu, y, wt = fit.fitted.to_numpy()[: len(used)][used], problem.y[used], problem.weights[used]

    def loglik(theta):
        if theta == np.inf:
            return wt @ stats.poisson.logpmf(y, mu)
        return wt @ stats.nbinom.logpmf(y, theta, theta / (theta + mu))

    candidates = [*(10.0 ** np.arange(-2, 5)), 0.999 * fit.theta, 1.001 * fit.theta]
    assert loglik(fit.theta) >= max(map(loglik, candidates)) - 1e-8 * wt.sum()
