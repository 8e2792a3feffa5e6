"""The methods that a fit gets from this package."""

from pyglm.results.results import Results


class Inference(Results):
    """Robust covariance, hypothesis tests and diagnostics."""
