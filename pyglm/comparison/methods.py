"""The methods that a fit gets from this package."""

from pyglm.results.results import Results


class Comparing(Results):
    """Comparing models: deviance tables, updating, selection and profiles."""
