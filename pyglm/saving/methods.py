"""The methods that a fit gets from this package."""

from pyglm.results.results import Results


class Saving(Results):
    """Models as versioned JSON."""
