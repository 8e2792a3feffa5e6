"""Rows that arrive in chunks give what they give in one frame."""

import numpy as np
from numpy.testing import assert_allclose

from pyglm import Control, glm


def test_chunks_give_the_frames_results(simulated):
    data = simulated(6000, 300)
    data.loc[::17, "x"] = np.nan

    def chunks():
        return (data[start : start + 1700] for start in range(0, len(data), 1700))

    whole, streamed = (
        glm("count ~ x + f", source, "poisson", method="firth", control=Control(memory=0))
        for source in (data, chunks)
    )
    for result in (
        lambda fit: fit.coef,
        lambda fit: fit.vcov("HC3"),
        lambda fit: fit.vcov(cluster=["id", "g"]),
        lambda fit: fit.influence(),
        lambda fit: fit.residuals("quantile", seed=1),
        lambda fit: fit.simulate(2, seed=1),
        lambda fit: fit.overdispersion_test(),
    ):
        assert_allclose(result(streamed), result(whole), rtol=1e-6, atol=1e-9)
