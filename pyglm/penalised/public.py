"""The names that `pyglm` exports from this package."""

from pyglm.penalised.penalty import Penalty, elastic_net, lasso, ridge

__all__ = ["Penalty", "elastic_net", "lasso", "ridge"]
