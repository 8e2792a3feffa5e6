"""The methods that a fit gets from this package."""

from pyglm.call import Call
from pyglm.results.results import AnyModel, Results
from pyglm.saving.file import save
from pyglm.solvers.solution import Solution


class Saving(Results):
    """Models as versioned JSON."""

    save = save

    def _saved_solution(self) -> Solution:
        return self.solution

    @staticmethod
    def _coefficient_sets(call: Call, model: AnyModel) -> int:
        """How many coefficients each column has."""
        return 1
