"""The methods that a fit gets from this package."""

from pyglm.results.results import Results
from pyglm.saving.file import save


class Saving(Results):
    """Models as versioned JSON."""

    save = save
