import pytest

from pyglm.design import costs
from pyglm.optim import sparse_solver


@pytest.fixture(params=["dummies", "iteration", "factorisation"])
def solver(request, monkeypatch):
    """Each of the methods that larger data would choose between."""
    if request.param != "dummies":
        monkeypatch.setattr(costs, "dummies_are_quicker", lambda *sizes: False)
    if request.param == "factorisation":
        monkeypatch.setattr(sparse_solver, "_FIRST_ITERATIONS", 0)
        monkeypatch.setattr(costs, "forming", lambda *sizes: 0.0)
        monkeypatch.setattr(costs, "FACTORING", 0.0)
    return request.param
