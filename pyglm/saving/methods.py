"""The methods that a fit gets from this package."""

from pyglm.call import Call
from pyglm.results.results import AnyModel, Results
from pyglm.saving.atomic import PathLike
from pyglm.saving.document import write_fit
from pyglm.saving.file import write_file
from pyglm.saving.rowless import without_rows
from pyglm.solvers.solution import Solution


class Saving(Results):
    """Models as versioned JSON."""

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, with none of its rows. `load` reads it back.

        The file appears whole or not at all: if writing fails, an earlier file is left as it was.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     glm("Purchased ~ Age", ads, binomial()).save(f"{folder}/model.json")
        ...     load(f"{folder}/model.json").nobs
        400
        """
        # Only the columns' names are wanted, so a table that was edited since is no obstacle.
        columns = None if self._training is None else self._training.frame
        write_file(write_fit(without_rows(self), columns), path)

    def _saved_solution(self) -> Solution:
        return self.solution

    @staticmethod
    def _coefficient_sets(call: Call, model: AnyModel) -> int:
        """How many coefficients each column has."""
        return 1
