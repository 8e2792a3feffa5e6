"""Levels of new data that the fit did not see.

Under `unseen="average"` such a row's columns are the average of those that it would have at each
fitted level, weighted by the levels' shares of the fit's weight. The linear predictors and their
standard errors follow from those columns, so they do not depend on the contrasts.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from pyglm.arrays import Array
from pyglm.data.variables import Factor, Variable
from pyglm.errors import GLMError
from pyglm.formula.coding import Categorical, Kind, Numeric
from pyglm.formula.expression import Expression, parse_expression, text
from pyglm.formula.layout import Layout
from pyglm.formula.smooth_calls import by_argument, smooth_call

UNSEEN = ("error", "nan", "base", "average")
AVERAGE = "<average>"  # the level, after the fitted ones, of the rows that get their average
WAYS_OUT = (
    "Pass unseen='nan' to predict NaN there, unseen='base' to use the reference level, or "
    "unseen='average' to use the weighted average of the levels."
)


def base_position(kind: Categorical) -> int:
    """The level that treatment contrasts compare the others with; failing that, the first."""
    contrast = kind.contrast
    if contrast.matrix is None:
        return contrast.reference or 0
    return next((i for i, row in enumerate(contrast.matrix) if not any(row)), 0)


def substituted(known: Factor, new: Array, kind: Categorical, unseen: str) -> Factor:
    """A factor with the fitted levels, whose `new` rows get what `unseen` asks for."""
    if unseen == "nan":
        return known
    return known.with_level(
        AVERAGE if unseen == "average" else kind.levels[base_position(kind)], new
    )


def has_average(variable: Variable) -> bool:
    """Whether some rows of a variable of new data stand for the average of its fitted levels."""
    return isinstance(variable, Factor) and any(x is AVERAGE for x in variable.levels[-1:])


class LevelWeights:
    """The total prior weight at each level of each factor, summed when it is first needed."""

    def __init__(self, totals: dict[str, Array] | Callable[[], dict[str, Array]]) -> None:
        self._totals = totals

    @classmethod
    def of_rows(
        cls, kinds: Mapping[str, Kind], codes: Mapping[str, Array], weights: Array | None
    ) -> "LevelWeights":
        # Copies, since the caller may edit the data before the sums are needed.
        own = {name: x.copy() for name, x in codes.items()}
        weights = weights.copy() if own and weights is not None else None
        return cls(partial(level_totals, kinds, own, weights))

    @property
    def totals(self) -> dict[str, Array]:
        if callable(found := self._totals):
            self._totals = found = found()
        return found

    def shares(self, name: str) -> Array:
        """The weights of a factor's levels in its average, which add up to 1."""
        if name not in self.totals:
            raise GLMError(
                f"unseen='average' needs the weights of the levels of {name!r}, which this model "
                "lacks: it was saved by an earlier version, or has that factor only as a grouped "
                "term's slope. Pass unseen='base', or fit it again with the factor as a term."
            )
        return self.totals[name] / self.totals[name].sum()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.totals,)


def level_totals(
    kinds: Mapping[str, Kind], codes: Mapping[str, Array], weights: Array | None
) -> dict[str, Array]:
    return {
        name: np.bincount(codes[name], weights, len(kind.levels)).astype(float)
        for name, kind in kinds.items()
        if isinstance(kind, Categorical)
    }


def smooth_shares(
    variable: Expression, kinds: Mapping[str, Kind], weights: LevelWeights, unseen: str
) -> Array:
    """The weight of each level's curve in `s(x, by=g)`, at a new level of g."""
    smooth, call = kinds[variable.label], smooth_call(variable.tree, lambda _: True)
    node = call and by_argument(call)
    assert isinstance(smooth, Numeric) and smooth.smooth and node
    factors = (name for name, kind in kinds.items() if isinstance(kind, Categorical))
    terms, options = {text(parse_expression(name).tree): name for name in factors}, [node]
    if isinstance(node, ast.Call) and text(node.func) in ("ordered", "as.ordered"):
        options += [node.args[0], ast.Call(ast.Name("factor"), node.args[:1], [])]
    by = next((terms[key] for key in map(text, options) if key in terms), text(node))
    kind, count = kinds.get(by), smooth.smooth.basis.levels
    if not isinstance(kind, Categorical):
        raise GLMError(
            f"unseen={unseen!r} needs {by!r} as a term of the model beside "
            f"{variable.label}. Add it, which also gives each curve its own height."
        )
    base = np.arange(len(kind.levels)) == base_position(kind)
    shares = weights.shares(by) if unseen == "average" else base
    return shares[-count:]  # an ordered factor's first level has no curve


class AveragedLayout(Layout):
    """A layout in which some factors have one more level: the average of the rest by `shares`."""

    def __init__(self, layout: Layout, shares: Mapping[str, Array]) -> None:
        from scipy import sparse

        def with_average(name: str, k: int) -> Any:
            same = sparse.eye_array(k)
            return (
                sparse.vstack([same, sparse.coo_array([shares[name]])]) if name in shares else same
            )

        vars(self).update(vars(layout))
        self.smooths = {
            name: replace(own, basis=own.basis._replace(shares=shares.get(name)))
            for name, own in layout.smooths.items()
        }
        self.groups, blocks = [], [sparse.eye_array(len(layout.products))]
        for group in layout.groups:
            sizes = {name: k + (name in shares) for name, k in group.sizes.items()}
            self.groups.append(replace(group, sizes=sizes))
            parts = [with_average(*pair) for pair in reversed(group.sizes.items())]
            blocks.append(reduce(partial(sparse.kron, format="coo"), parts))
        coding, absorbed = layout.coding()
        self._coding = sparse.csr_array(sparse.block_diag(blocks)) @ coding, absorbed
        self._count_cells()
