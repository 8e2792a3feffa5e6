"""Estimators for scikit-learn's pipelines, searches and cross-validation."""

from importlib.util import find_spec

from pyglm.errors import not_installed

if find_spec("sklearn") is None:
    raise not_installed("pyglm.sklearn", "scikit-learn", "sklearn")

from pyglm.sklearn.classifier import GLMClassifier
from pyglm.sklearn.regressor import GLMRegressor

__all__ = ["GLMClassifier", "GLMRegressor"]
