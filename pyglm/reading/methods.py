"""The methods that a fit gets from this package."""

from pyglm.results.results import Results


class Reading(Results):
    """Reading a model: tidy tables, marginal effects and pictures."""
