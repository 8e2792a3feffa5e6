"""The caterpillar plot of random effects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pyglm.errors import GLMError, check_level, suggestion
from pyglm.plots.canvas import BLUE, GREY, AxesLike, panels, text
from pyglm.results.mixed import components
from pyglm.results.p_values import critical_value
from pyglm.results.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LABELS, _MOST_LINES = 40, 1_000


def plot_ranef(
    fit: Results, group: str | None = None, *, level: float = 0.95, ax: AxesLike = None
) -> Figure:
    """Each level's random effect with its interval, in order of size, as a matplotlib Figure.

    There is a panel for each term of each grouping factor. Of more than 1,000 levels, 1,000 are
    drawn, evenly spaced in that order.

    Args:
        group: The grouping factor to show; by default all.
        level: The intervals' level. They come from the conditional standard deviations.
        ax: Axes to draw in, one for each panel.

    >>> len(glm("Visits ~ Age + (1 | Gender)", ads, poisson()).plot_ranef().axes)
    1
    """
    check_level(level)
    found = [pair for pair in components(fit) if group in (None, pair[0].name)]
    if not found:
        names = [grouping.name for grouping in fit.model.groups]
        raise GLMError(f"There is no grouping factor {group!r}. {suggestion(group, names)}")
    wanted = [(grouping, own, j) for grouping, own in found for j in range(len(own.factor))]
    height = 1.5 + 0.16 * min(max(len(grouping.cells) for grouping, _ in found), _MOST_LABELS)
    figure, axes = panels(len(wanted), ax, (4, height))
    for axis, (grouping, own, j) in zip(axes, wanted, strict=True):
        count = len(grouping.cells)
        ranks = np.linspace(0, count - 1, min(count, _MOST_LINES)).round().astype(int)
        shown = np.argsort(grouping.effects[:, j], kind="stable")[ranks]
        effect, few = grouping.effects[shown, j], count <= _MOST_LABELS
        width = critical_value(level, np.inf) * own.conditional_sd[shown, j]
        axis.axvline(0, color=GREY, linestyle=":", linewidth=1)
        axis.hlines(ranks + 1, effect - width, effect + width, BLUE, alpha=1 if few else 0.3)
        axis.plot(effect, ranks + 1, "o", color=BLUE, markersize=4 if few else 1.5)
        if few:
            axis.set_yticks(ranks + 1, [text(name, 24) for name in grouping.index()[shown]])
        name = text(grouping.name, 40)
        axis.set(xlabel=text(grouping.names[j], 40), ylabel=name if few else f"{name}, by rank")
    return figure
