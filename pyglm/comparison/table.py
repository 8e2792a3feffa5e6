"""A deviance table: a DataFrame to compute with, which prints as R's report does."""

from collections.abc import Mapping, Sequence
from math import floor, log10
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pyglm.arrays import Array
from pyglm.results import printing

_DIGITS = 5
_STATISTICS = ("F", "F value", "Chisq")


class DevianceTable(pd.DataFrame):
    """What `anova`, `drop1` and `add1` return. Anything taken from it is plain pandas.

    >>> table = glm("Purchased ~ Age + Gender", ads, binomial()).anova()
    >>> list(table.columns)
    ['df', 'deviance', 'resid_df', 'resid_deviance', 'statistic', 'p_value']
    """

    _metadata: ClassVar[list[str]] = ["_heading", "_titles", "_made"]

    @classmethod
    def of(
        cls,
        labels: Sequence[Any],
        columns: Mapping[str, Any],
        heading: str,
        titles: dict[str, str],
    ) -> "DevianceTable":
        """`titles` gives R's name for each column that is printed, in R's order.

        >>> DevianceTable.of(["Age"], {"df": [1]}, "A table", {"df": "Df"})
        A table
            Df
        Age  1
        """
        table = cls(np.array(list(columns.values()), float).T, list(labels), list(columns))
        table._heading, table._titles, table._made = heading, titles, list(columns)
        return table

    def _report(self) -> tuple[list[str], dict[str, list[str]], Any] | None:
        """None once the user has changed the columns."""
        if getattr(self, "_made", None) != list(self.columns):
            return None
        shown = {
            title: _formatted(name, title, self[name].to_numpy(float))
            for name, title in self._titles.items()
        }
        return (
            list(map(str, self.index)),
            shown,
            self["p_value"] if "p_value" in self._titles else (),
        )

    def __repr__(self) -> str:
        report = self._report()
        return f"{self._heading}\n{printing.text_table(*report)}" if report else super().__repr__()

    def _repr_html_(self) -> str | None:
        if report := self._report():
            return f"<div>{printing.html_text(self._heading)}{printing.html_table(*report)}</div>"
        return super()._repr_html_()


def _formatted(name: str, title: str, values: Array) -> list[str]:
    if name == "p_value":
        return printing.format_p_values(values, _DIGITS - 1, missing="")
    if title in _STATISTICS:
        values = values.round(_DIGITS - 1)
    elif name.endswith("df"):
        return ["" if np.isnan(value) else f"{round(value, 4):.15g}" for value in values]
    elif largest := abs(values[np.isfinite(values)]).max(initial=0.0):
        values = values.round(max(floor(_DIGITS - log10(largest) + 0.5), 0))
    return printing.format_numbers(values, _DIGITS, missing="")
