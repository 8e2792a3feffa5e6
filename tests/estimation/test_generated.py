"""Generated problems over families, links, scales and conditioning."""

import numpy as np
import pytest

from tests.estimation.generator import check, draw
from tests.estimation.harsh import check_seed


@pytest.mark.parametrize("seed", [*range(100), 3140, 3726, 4842, 5327, 14033, 16684, 20177, 20707])
def test_reaches_the_maximum(seed):
    problem = draw(seed)
    check(problem, problem.fit())


@pytest.mark.parametrize("seed", range(2066, 2076))
def test_reaches_it_from_a_sample_of_many_rows(seed):
    problem = draw(seed)
    check(problem, problem.fit(copies=70_000 // len(problem.y)))


@pytest.mark.parametrize("seed", range(30))
def test_any_start_reaches_it(seed):
    problem = draw(seed)
    fit, rng = problem.fit(), np.random.default_rng(seed)
    start = fit.solution.coef * rng.normal(1, 10 ** rng.uniform(-2, 2), problem.X.shape[1])
    assert problem.fit(start=start).deviance == pytest.approx(fit.deviance, rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("seed", [*range(24), 168, 226, 286, 335, 376, 483, 642, 645, 653])
def test_harsh_problems_and_their_tables(seed):
    check_seed(seed)
