"""Effect plots: the prediction along each data column, with a confidence band."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyglm.arguments import one_or_more
from pyglm.arrays import Array
from pyglm.data.variables import label
from pyglm.effects.curves import MOST_CURVES, Band, CurveAxis, Curves, DataPoints
from pyglm.effects.effects import Vcov
from pyglm.effects.observed import scored_sample
from pyglm.effects.sample import Given
from pyglm.effects.which_rows import sample_of
from pyglm.errors import GLMError, check_choice, check_level
from pyglm.formula.model import NO_OFFSET
from pyglm.inference.covariance import using
from pyglm.plots.bins import bin_means, equal_weight_bins
from pyglm.plots.canvas import AxesLike
from pyglm.plots.term_panels import Curve, Panel, Surface, draw
from pyglm.results.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS = 24
_MOST_POINTS = 2_000
_MOST_BINNED = 50_000  # rows behind the points of a plot of classes
_BINS = 10
_SIDE = 50  # points along each side of a surface
_TOO_FAR = 0.1  # from every row, in ranges of the columns, for a surface to be drawn there
_MOST_NOTED = 12  # columns whose fixed value the note gives


def plot_terms(
    fit: Results,
    variables: str | Iterable[str] | None = None,
    *,
    by: str | Iterable[str] | None = None,
    type: str | None = None,
    overlay: str | None = None,
    vcov: Vcov = None,
    level: float = 0.95,
    sharey: bool = True,
    newdata: object = None,
    offset: Given | None = None,
    weights: Given | None = None,
    y: Given | None = None,
    unseen: str = "error",
    ax: AxesLike = None,
) -> Figure:
    """The prediction along each data column, with a confidence band, as a matplotlib Figure.

    Every term that uses the column moves with it. The other columns are fixed at their median or
    their commonest level, and the offset at zero, as a note on the figure says. A smooth of two
    columns also gets a contour plot, if both are drawn.

    Args:
        variables: The data columns to draw; by default all that the terms use.
        by: Further columns, for a curve at each of their levels or quartiles. By default those
            that the column interacts with; `[]` for none. A multinomial has a curve for each
            class, and so a panel for each of these.
        type: `"response"` for the mean or the class probabilities, `"link"` for the linear
            predictor, or a part such as `"zero"`. The default is the mean, but partial residuals
            of a single linear predictor are drawn on its scale.
        overlay: `"data"` for the responses, or `"residuals"` for the partial residuals.
        vcov: The covariance for the bands: a type such as `"HC3"`, or a matrix.
        level: The bands' confidence level.
        sharey: Whether the panels have the same y scale.
        newdata: Rows to take the ranges, typical values and overlay from; by default the fit's.
        offset: For an overlay of new rows, as in `metrics`; and likewise `weights` and `y`.
        unseen: As in `predict`. `"nan"` leaves out, with a warning, rows with a new level.
        ax: Axes to draw in, one for each panel.

    >>> figure = glm("Purchased ~ ns(Age, 3) * Gender", ads, binomial()).plot_terms()
    >>> [ax.get_xlabel() for ax in figure.axes]
    ['Age', 'Gender']
    """
    check_level(level)
    fit, type = using(fit, vcov), _checked_type(fit, type, overlay)
    if overlay is None:
        sample = sample_of(fit, newdata, None if newdata is None else NO_OFFSET, unseen=unseen)
    else:
        sample = scored_sample(fit, newdata, None, offset, weights, y, unseen)
    curves = Curves(fit, sample)
    names = curves.columns if variables is None else one_or_more(variables)
    chosen = None if by is None else one_or_more(by)
    for name in names + (chosen or []):
        curves.check(name)
    _check_panels(len(names))
    moderators = {
        name: curves.moderators(name) if chosen is None else [x for x in chosen if x != name]
        for name in names
    }
    most = _MOST_BINNED if fit.family.categorical else _MOST_POINTS
    used = [x for name in names for x in (name, *moderators[name])]
    plot = _EffectPlot(curves, type, level, overlay, curves.points(used, most) if overlay else None)
    found = [panel for name in names for panel in plot.panels(name, moderators[name])]
    for first, second, *factors in curves.surfaces():
        if first in names and second in names:
            found += plot.surfaces(first, second, factors if chosen is None else moderators[first])
    _check_panels(len(found))
    return draw(found, _y_label(fit, type), plot.note, sharey, ax)


def _checked_type(fit: Results, type: str | None, overlay: str | None) -> str:
    check_choice("overlay", overlay, (None, "data", "residuals"))
    on_link = overlay == "residuals" and not fit.layout.several
    type = ("link" if on_link else "response") if type is None else type
    parts = [own.name for own in fit.layout.predictors if own.inverse_link]
    check_choice("type", type, ("response", "link", *parts))
    if overlay is not None and type != "response" and not on_link:
        raise GLMError(f"overlay={overlay!r} is on the scale of the mean. Leave type={type!r} out.")
    return type


def _check_panels(count: int) -> None:
    if not 0 < count <= _MOST_PANELS:
        raise GLMError(
            f"There are {count} panels to draw, and a figure takes from 1 to {_MOST_PANELS}. "
            "Name the columns to draw in variables=."
        )


class _EffectPlot(NamedTuple):
    """What the panels show, and the note that explains them."""

    curves: Curves
    type: str
    level: float
    overlay: str | None
    points: DataPoints | None

    def panels(self, column: str, by: list[str]) -> list[Panel]:
        """One with a curve for each setting of `by`; or one for each, if it has several curves."""
        fit, axes, settings = self.curves.fit, self.curves.axes, self.curves.settings(by)
        bands = [self._along(column, axes[column].positions, setting) for setting in settings]
        names = bands[0].names
        shown = np.arange(len(names))
        if len(names) > MOST_CURVES:  # the same classes in every panel
            typical = self._along(column, np.array([axes[column].typical]), {}).fit[0]
            shown = np.sort(np.argsort(-typical)[:MOST_CURVES])
        found = list(map(partial(self._curves, column, shown), settings, bands))
        panel = partial(Panel, column, axes[column], by, binned=fit.family.categorical)
        if names == [""]:
            legend = ", ".join(name + _omitted(axes[name]) for name in by)
            return [panel("", legend, [curve for (curve,) in found])]
        legend = _response(fit) if fit.family.categorical else "Part"
        legend += f" ({len(shown)} likeliest of {len(names):,})" * (len(shown) < len(names))
        titles = (_equations(axes, setting) for setting in settings)
        return [panel(title, legend, own) for title, own in zip(titles, found, strict=True)]

    def surfaces(self, first: str, second: str, by: list[str]) -> list[Panel]:
        """The prediction over two numbers, where there are rows nearby; not for several classes."""
        from scipy.spatial import KDTree

        curves, found = self.curves, []
        axes, by = curves.axes, [name for name in by if name != second]
        grids = [
            np.linspace(at[0], at[-1], _SIDE)
            for at in (axes[first].positions, axes[second].positions)
        ]
        x, y = (values.ravel() for values in np.meshgrid(*grids))
        rows = np.transpose([curves.examples.variable(name) for name in (first, second)])
        rows, ranges = rows[:: len(rows) // _MOST_BINNED + 1], np.ptp(grids, axis=1)
        rows = rows[np.isfinite(rows).all(1)]
        far = KDTree(rows / ranges).query(np.transpose([x, y]) / ranges)[0] > _TOO_FAR
        for setting in curves.settings(by):
            band = curves.along(first, x, {**setting, second: y}, self.type, self.level)
            if band.names == [""]:
                heights = np.where(far, np.nan, band.fit[:, 0]).reshape(_SIDE, _SIDE)
                title = ", ".join(
                    filter(None, [_y_label(curves.fit, self.type), _equations(axes, setting)])
                )
                surface = Surface(second, axes[second], grids[0], grids[1], heights)
                found.append(
                    Panel(first, axes[first], [second, *by], title, "", [], False, surface)
                )
        return found

    def _curves(
        self, column: str, shown: Array, setting: dict[str, float], band: Band
    ) -> list[Curve]:
        points, values = self._points(column, setting), _values(self.curves.axes, setting)
        return [
            Curve(
                ", ".join(values) if band.names == [""] else label(band.names[k]),
                band.fit[:, k],
                band.lower[:, k],
                band.upper[:, k],
                points and (points[0], points[1][:, k]),
            )
            for k in shown
        ]

    def _along(self, column: str, at: Array, setting: dict[str, float]) -> Band:
        return self.curves.along(column, at, setting, self.type, self.level)

    @np.errstate(all="ignore")  # a separated row has no finite residual
    def _points(self, column: str, setting: dict[str, float]) -> tuple[Array, Array] | None:
        """Those of the rows that have the curve's levels, and are nearest to its quartiles."""
        if self.points is None:
            return None
        positions, weights, y, residuals, _ = self.points
        axes, family = self.curves.axes, self.curves.fit.family
        own = np.isfinite(positions[column])
        for name, position in setting.items():
            x, contrasted = positions[name], axes[name].contrasted
            if axes[name].levels is None:
                x = contrasted[abs(x[:, None] - contrasted).argmin(1)]
            own &= x == position
        if not own.any():
            return None
        x, y, weights = positions[column][own], y[own], weights[own]
        if self.overlay == "residuals":
            curve, link = self._along(column, x, setting).fit, family.link
            plain = self.type == "link" or family.categorical
            y = curve + residuals[own] * (1.0 if plain else link.mu_eta(link.linkfun(curve)))
        if not family.categorical:
            return x, y
        if axes[column].levels is None:
            bins = equal_weight_bins(x, weights, _BINS)
        else:
            bins = np.unique(x, return_inverse=True)[1]
        x, *shares = (bin_means(bins, weights, values) for values in (x, *y.T))
        return x, np.transpose(shares)

    def note(self, found: list[Panel]) -> str:
        """What these panels keep fixed, and what their bands and points are."""
        fit, curves = self.curves.fit, [curve for panel in found for curve in panel.curves]
        sentences = _fixed(self.curves, found)
        if any(np.isfinite(curve.lower).any() for curve in curves):
            source = "" if fit.robust is None else f" ({fit.robust.name})"
            sentences.append(f"With {100 * self.level:g}% confidence intervals{source}.")
        if self.points is not None:
            what = "partial residuals" if self.overlay == "residuals" else "the data"
            if fit.family.categorical:
                what = f"{what}, averaged in bins"
            elif self.overlay == "data" and fit.solution.totals.has_offset:
                what += " per unit of exposure" * (fit.family.link.exponent == 0)
            what += f", from a sample of {len(self.points.y):,} rows" * self.points.sampled
            sentences.append(f"Points are {what}.")
        if any(np.isnan(curve.fit).any() for curve in curves):
            sentences.append("What the data cannot estimate is left out.")
        if any(panel.surface for panel in found):
            sentences.append("Surfaces are blank far from the data.")
        return " ".join(sentences)


def _values(axes: dict[str, CurveAxis], setting: dict[str, float]) -> list[str]:
    return [axes[name].describe(position) for name, position in setting.items()]


def _equations(axes: dict[str, CurveAxis], setting: dict[str, float]) -> str:
    return ", ".join(map("{} = {}".format, setting, _values(axes, setting)))


def _omitted(axis: CurveAxis) -> str:
    count, shown = len(axis.levels or ()), len(axis.contrasted)
    return f" ({shown} commonest of {count:,})" * (shown < count)


def _response(fit: Results) -> str:
    terms = getattr(fit.model, "terms", None)
    return terms.response.label if terms else "y"


def _y_label(fit: Results, type: str) -> str:
    family, classes, name = fit.family, fit.model.classes, _response(fit)
    if type == "link" and family.link.name != "identity":
        if family.symmetric and fit.penalty is None:
            return f"Log odds against {label(classes[0])}"
        return "Linear predictor" + f" ({family.link.name} scale)" * (not fit.layout.several)
    if type not in ("response", "link"):
        return f"Predicted {type} part"
    if family.categorical:
        return "Probability"
    if family.takes_labels and classes and classes[1] is not True:
        return f"Probability of {name} = {label(classes[1])}"
    return f"Probability of {name}" if family.takes_labels else f"Predicted {name}"


def _fixed(curves: Curves, found: list[Panel]) -> list[str]:
    """A sentence on the columns that some of these panels keep fixed, if there are any."""
    fixed = [x for x in curves.columns if any(x not in (p.column, *p.varied) for p in found)]
    setting = {name: curves.axes[name].typical for name in fixed[:_MOST_NOTED]}
    parts = [_equations(curves.axes, setting)] * bool(fixed)
    if len(fixed) > _MOST_NOTED:
        parts.append(f"{len(fixed) - _MOST_NOTED:,} more at their median or commonest level")
    parts += ["offset = 0"] * bool(curves.fit.solution.totals.has_offset)
    parts += ["group effects = 0"] * bool(curves.fit.model.groups)
    shown = any(x in (panel.column, *panel.varied) for panel in found for x in fixed)
    start = "Fixed where not shown" if shown else "Fixed"
    return [f"{start}: {', '.join(parts)}."] * bool(parts)
