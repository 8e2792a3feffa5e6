"""The multinomial family."""

from pyglm.arrays import Array, floats, namespace, special
from pyglm.errors import GLMError
from pyglm.families.family import Family
from pyglm.families.links import LinkLike
from pyglm.families.probability_links import Logit


class multinomial(Family):
    """One of several classes: softmax regression, as `nnet::multinom` fits it.

    The response is labels of any kind, or `cbind` of a count for each class. The linear
    predictors are the log odds of each class against the first. Here the last axis of `eta`,
    `mu` and `y` runs over the classes.

    >>> multinomial().linkinv([0.0, np.log(2)])
    array([0.25, 0.25, 0.5 ])
    """

    name = "multinomial"
    default_link = "logit"
    mu_range = (0.0, 1.0)
    dispersion = 1.0
    takes_labels = True
    canonical = True
    concave = True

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


def softmax(eta: Array) -> tuple[Array, Array]:
    """The probabilities and log(sum(exp(eta))), over the first axis. Nothing overflows."""
    xp = namespace(eta)
    top = xp.max(eta, axis=0)
    odds = xp.exp(eta - top)
    total = odds.sum(0)
    odds /= total
    return odds, top + xp.log(total)
