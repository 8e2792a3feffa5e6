"""Estimators for scikit-learn's pipelines, searches and cross-validation."""

from importlib.util import find_spec

from pyglm.errors import GLMError

if find_spec("sklearn") is None:
    raise GLMError("pyglm.sklearn needs scikit-learn: pip install 'pyglm-stats[sklearn]'.")

from pyglm.sklearn.classifier import GLMClassifier
from pyglm.sklearn.regressor import GLMRegressor

__all__ = ["GLMClassifier", "GLMRegressor"]
