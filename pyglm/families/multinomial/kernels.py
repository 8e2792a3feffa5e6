"""The softmax of a block in one sweep."""

from pyglm.arrays import Array
from pyglm.design.compiled import compiled
from pyglm.design.elementary import exp, in_order


@in_order
def _exp(x: float) -> float:
    return 0.0 if x <= -708 else exp(x)


@compiled
def softmax_residuals(
    eta: Array, y: Array, wt: Array, p: Array, totals: Array, scratch: Array
) -> float:
    """Turn `eta`, the log odds of the classes after the first, into wt (y - p).

    -log L is the result plus wt'log(totals). `p` gets the probabilities if it has room for them,
    and may else be as narrow as `scratch`, which has four rows.
    """
    size, loss = scratch.shape[1], 0.0
    largest, own, others, share = scratch[0], scratch[1], scratch[2], scratch[3]
    for first in range(0, len(y), size):
        labels, w, total = y[first : first + size], wt[first:], totals[first:]
        m, place = len(labels), first if p.shape[1] >= len(y) else 0
        for i in range(m):
            largest[i] = own[i] = 0.0
        for k in range(len(eta)):
            row = eta[k, first:]
            for i in range(m):
                value, previous = row[i], own[i]
                largest[i], own[i] = (
                    value if value > largest[i] else largest[i],
                    value if labels[i] == k + 1 else previous,
                )
        for i in range(m):
            loss += w[i] * (largest[i] - own[i])
            total[i] = others[i] = 0.0
        for k in range(len(p)):
            row, odds, used = eta[k - (k > 0), first:], p[k, place:], 1.0 if k else 0.0
            for i in range(m):
                odds[i] = value = _exp(used * row[i] - largest[i])
                total[i] += value
                others[i] += 0.0 if labels[i] == k else value  # 1 - p would lose its digits
        for i in range(m):
            share[i] = 1 / total[i]
        for k in range(len(p)):
            row, odds = eta[k - (k > 0), first:], p[k, place:]
            for i in range(m):
                value, rest = odds[i], others[i]
                row[i] = w[i] * share[i] * (rest if labels[i] == k else -value)
                odds[i] = share[i] * value
    return loss
