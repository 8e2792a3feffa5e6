"""The data columns that some fits read, and what their formulas make of each."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from pyglm.effects.sample import Sample
from pyglm.errors import GLMError
from pyglm.formula.expression import Expression, parse_expression
from pyglm.formula.model import Model
from pyglm.rating.cells import DataColumn
from pyglm.rating.expressions import Subexpression
from pyglm.results.results import Results

Names = tuple[str, ...]


class Inputs:
    """A column's levels come from the `samples`, and its range from the first that has it."""

    def __init__(self, fits: Sequence[Results], samples: Sequence[Sample]) -> None:
        self.fits, self.samples = fits, samples
        self.models = [_formula_model(fit) for fit in fits]
        self._known = {name for sample in samples for name in getattr(sample.frame, "keys", ())}
        self.variables = [
            self._whole(model, variable)
            for model in self.models
            for variable in (*model.terms.variables, *model.terms.group_variables)
        ]
        self.offsets = [
            summand
            for model in self.models
            for offset in self._offsets(model)
            for summand in self._whole(model, offset).summands()
        ]

    def _offsets(self, model: Model) -> list[Expression]:
        """Those of the formula, after that of `offset=` if it was given by name."""
        if not isinstance(given := model.offset, str):
            return list(model.terms.offsets)
        own = Expression.of_column(given)
        with suppress(GLMError):  # a column's name, with a space in it, of a saved model
            own = own if given in self._known else parse_expression(given)
        return [own, *model.terms.offsets]

    def _whole(self, model: Model, expression: Expression) -> Subexpression:
        found = Subexpression(model, self._known, expression, expression.tree)
        if not found.columns:
            raise GLMError(
                f"{expression.label} reads no column of the data, so no table can be looked up by "
                "it. Make it a column, and fit again."
            )
        return found

    def read_by(self, model: Model, variables: Iterable[Expression]) -> Names:
        return tuple(dict.fromkeys(n for v in variables for n in self._whole(model, v).columns))

    def columns(self, expressions: Iterable[Subexpression]) -> dict[str, DataColumn]:
        """Those that these read, with the uses that these make of them."""
        uses: dict[str, list[Subexpression]] = {}
        for use in (use for own in expressions for use in own.by_column()):
            uses.setdefault(use.columns[0], []).append(use)
        found, complete = {}, all(fit.has_rows for fit in self.fits)
        for name, own in uses.items():
            samples = [x for x in self.samples if name in x.frame]
            if complete and not samples:
                self.samples[0].check([name])
            examples = samples[0].examples([name], own[0].model) if samples else None
            found[name] = DataColumn(name, own, samples, examples, complete)
        return found


def _formula_model(fit: Results) -> Model:
    if not isinstance(fit.model, Model):
        raise GLMError(
            "A fit to a matrix does not know the levels and bands behind its columns. Fit a "
            "formula with glm(), or see relativities()."
        )
    return fit.model
