"""Working correlations within clusters, with the moment estimates of Yan and Fine (2004).

Rows are in order of cluster and then of time. A pair of rows counts w1 w2 times, as in geepack.
"""

import numpy as np

from pyglm.arrays import Array
from pyglm.errors import GLMError

_MOST_TIMES = 100  # of an unstructured correlation


class Independence:
    """R, the block-diagonal correlation of the rows."""

    value: float | Array = 0.0

    def __init__(self, cluster: Array, time: Array) -> None:
        self.cluster, self.time = cluster, time
        self.starts = np.flatnonzero(np.diff(cluster, prepend=-1))
        self.sizes = np.diff(self.starts, append=len(cluster))

    def estimate(self, z: Array, w: Array) -> None:
        """From the prior weights, and these times the standardised residuals of unit weight."""

    def solve(self, v: Array) -> Array:
        """R^-1 v, for a `v` with a column for each row."""
        return v

    def _require(self, valid: bool | np.bool_) -> None:
        if not valid:
            raise GLMError(
                f"The estimated {type(self).__name__.lower()} working correlation is not positive "
                "definite. Use a simpler one, or correlation='independence', which is still valid."
            )


class Exchangeable(Independence):
    def estimate(self, z: Array, w: Array) -> None:
        products, pairs = ((np.add.reduceat(x, self.starts) ** 2).sum() - x @ x for x in (z, w))
        self.value = float(products / pairs) if self.sizes.max() > 1 else 0.0
        self._require(self.value < 1 and self.value * (self.sizes.max() - 1) > -1)

    def solve(self, v: Array) -> Array:
        """By the Sherman-Morrison formula."""
        share = self.value / (1 + (self.sizes - 1) * self.value)
        common = np.add.reduceat(v, self.starts, axis=-1) * share
        return (v - np.repeat(common, self.sizes, axis=-1)) / (1 - self.value)


class AR1(Independence):
    def estimate(self, z: Array, w: Array) -> None:
        """Least squares of the products at each lag d on value^d, by Gauss-Newton steps."""
        value, span = float(self.value), self.time.max() + 1
        products, pairs = np.zeros((2, span))
        longest = -32 / np.log(max(abs(value), 0.5))  # past which value^d is rounding
        for k in range(1, int(min(self.sizes.max(), longest + 2))):
            lag = (self.time[k:] - self.time[:-k]) * (self.cluster[k:] == self.cluster[:-k])
            products += np.bincount(lag, z[k:] * z[:-k], span)
            pairs += np.bincount(lag, w[k:] * w[:-k], span)
        lags = np.flatnonzero(pairs[1:]) + 1
        value = value or 0.3 * bool(len(lags))
        for _ in range(100 * bool(len(lags))):
            slope = lags * value ** (lags - 1)
            step = slope @ (products[lags] - pairs[lags] * value**lags) / (slope**2 @ pairs[lags])
            value += float(np.clip(step, -0.2, 0.2))
            if not (abs(step) > 1e-14 and abs(value) < 1.5):
                break
        self._require(abs(value) < 1)
        self.value = value

    def solve(self, v: Array) -> Array:
        """The inverse is tridiagonal, since the process is Markov."""
        same = np.diff(self.cluster) == 0
        rho = same * self.value ** (np.diff(self.time) * same)
        innovations = v.copy()
        innovations[..., 1:] = (v[..., 1:] - rho * v[..., :-1]) / (1 - rho * rho)
        innovations[..., :-1] -= rho * innovations[..., 1:]
        return innovations


class Unstructured(Independence):
    def __init__(self, cluster: Array, time: Array) -> None:
        super().__init__(cluster, time)
        if (span := time.max() + 1) > _MOST_TIMES:
            raise GLMError(
                f"correlation='unstructured' takes up to {_MOST_TIMES} times, but there are "
                f"{span:,}. Use 'ar1' or 'exchangeable'."
            )
        self.shape, self.patterns = (len(self.starts), span), []
        for size in np.unique(self.sizes):  # clusters that have the same times share an inverse
            rows = self.starts[self.sizes == size, None] + np.arange(size)
            same = (time[rows] == time[rows[0]]).all()
            times, which = (
                (time[rows[:1]], 0) if same else np.unique(time[rows], axis=0, return_inverse=True)
            )
            self.patterns.append((rows, times, np.ravel(which)))

    def estimate(self, z: Array, w: Array) -> None:
        tables = np.zeros((2, *self.shape))
        tables[:, np.repeat(np.arange(self.shape[0]), self.sizes), self.time] = z, w
        products, pairs = tables.mT @ tables
        self.value = value = products / np.where(pairs > 0, pairs, 1.0)
        np.fill_diagonal(value, 1.0)
        blocks = [value[times[:, :, None], times[:, None]] for _, times, _ in self.patterns]
        self._require(all(np.linalg.eigvalsh(own).min() > 1e-8 for own in blocks))
        self.inverses = list(map(np.linalg.inv, blocks))

    def solve(self, v: Array) -> Array:
        out = np.empty_like(v)
        for (rows, times, which), inverse in zip(self.patterns, self.inverses, strict=True):
            if len(times) == 1:
                out[..., rows] = v[..., rows] @ inverse[0]
            else:
                out[..., rows] = np.einsum("...gj,gjk->...gk", v[..., rows], inverse[which])
        return out


STRUCTURES = {
    "independence": Independence,
    "exchangeable": Exchangeable,
    "ar1": AR1,
    "unstructured": Unstructured,
}
