"""The multinomial family."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from pyglm.arrays import Array, beside, floats, namespace, special
from pyglm.data.variables import label
from pyglm.design.block import Block
from pyglm.errors import GLMError
from pyglm.families.family import Working
from pyglm.families.links import LinkLike
from pyglm.families.multinomial.pairs import Pairs, SoftmaxHessians, shares, softmax
from pyglm.families.probability_links import Logit
from pyglm.families.vector import Predictor, VectorFamily
from pyglm.optim.objective import Information


class multinomial(VectorFamily):
    """One of several classes: softmax regression, as `nnet::multinom` fits it.

    The response is labels of any kind, or `cbind` of a count for each class. The linear
    predictors are the log odds of each class against the first. In `linkfun`, `linkinv` and the
    like, the last axis runs over the classes.

    >>> multinomial().linkinv([0.0, np.log(2)])
    array([0.25, 0.25, 0.5 ])
    """

    name = "multinomial"
    default_link = "logit"
    mu_range = (0.0, 1.0)
    dispersion = 1.0
    takes_labels = categorical = canonical = concave = symmetric = True
    stacked, row_hessians = Pairs, SoftmaxHessians

    def __init__(self, link: LinkLike | None = None) -> None:
        super().__init__(link)
        if type(self.link) is not Logit:
            raise GLMError(
                f"multinomial() has only the logit link, not {self.link.name!r}. For two classes, "
                "binomial() has others."
            )

    def linkfun(self, mu: Array) -> Array:
        logs = namespace(mu).log(floats(mu))
        return logs[..., 1:] - logs[..., :1]

    def linkinv(self, eta: Array) -> Array:
        eta, xp = floats(eta), namespace(eta)
        eta = xp.concat([xp.zeros_like(eta[..., :1]), eta], axis=-1)
        return xp.moveaxis(softmax(xp.moveaxis(eta, -1, 0))[0], 0, -1)

    def mu_eta(self, eta: Array) -> Array:
        """The derivative of each class's probability in its own linear predictor."""
        return self.variance(self.linkinv(eta))[..., 1:]

    def variance(self, mu: Array) -> Array:
        mu = floats(mu)
        return mu * (1 - mu)

    def dev_resids(self, y: Array, mu: Array, wt: Array = 1) -> Array:
        y = floats(y)
        return -2 * floats(wt) * special(y).xlogy(y, floats(mu)).sum(-1)

    def predictors(
        self, classes: Sequence[Any] = (), penalised: bool = False
    ) -> tuple[Predictor, ...]:
        """As in glmnet, a penalty gives the first class coefficients too."""
        return tuple(
            Predictor(name, f"{label(name)}:", offset=k > 0, fixed=not (k or penalised))
            for k, name in enumerate(classes)
        )

    def response(self, block: Block, count: int) -> Array:
        return shares(block, count)

    def working(self, y: Array, eta: Array, information: Information) -> Working:
        xp, (p, log_total) = namespace(eta), softmax(eta)
        deviance = 2 * xp.where(y > 0, y * (log_total - eta), 0.0).sum(0)
        weight = (beside(np.eye(len(p)), p)[:, :, None] - p) * p[:, None] if information else None
        return Working(deviance, y - p, weight)

    def trace_gradient(self, eta: Array, table: Array) -> Array:
        """W (diag V - (V + V') p). With 7 classes, random effects are 3x quicker than without."""
        p = softmax(eta)[0]
        v = table.diagonal().T - np.einsum("jki,ki->ji", table, p)
        v -= np.einsum("kji,ki->ji", table, p)
        return p * (v - np.einsum("ki,ki->i", p, v))

    def mean(self, eta: Array) -> Array:
        return softmax(eta)[0]

    def mean_gradient(self, eta: Array, mu: Array, which: int) -> Array:
        gradient = -mu[which] * mu
        gradient[which] += mu[which]
        return gradient

    def mean_changes(self, eta: Array, mu: Array, moves: Array) -> Array:
        moves = moves - moves[mu.argmax(0), np.arange(mu.shape[1])]  # accurate as p nears 1
        return mu[:, :, None] * (moves - (mu[:, :, None] * moves).sum(0))

    def variance_at(self, eta: Array) -> Array:
        return self.mean(eta)

    def constant(self, means: Array, n: float) -> Array:
        return np.log(means + 1e-3 / n)

    def null_deviance(self, totals: Array) -> float:
        totals = totals[totals > 0]
        return float(-2 * totals @ np.log(totals / totals.sum()))

    def at_limit(self, eta: Array, moves: Sequence[tuple[Array, float]]) -> Array:
        """Minus infinity for each class whose predictor grows more slowly than another's."""
        xp = namespace(eta)
        for move, threshold in moves:
            move = xp.where(eta == -inf, -inf, move)
            eta = xp.where(move < xp.max(move, axis=0) - threshold, -inf, eta)
        return eta

    def draw(self, eta: Array, random: np.random.Generator) -> Array:
        return (random.random(eta.shape[1]) >= self.mean(eta).cumsum(0)[:-1]).sum(0)
