"""The methods that a fit gets from this package."""

from pyglm.reading.experience import actual_expected, lift
from pyglm.reading.margins import margins
from pyglm.reading.plots.coefficients import plot_coefficients
from pyglm.reading.plots.diagnostics import plot
from pyglm.reading.plots.performance import plot_actual_expected, plot_calibration, plot_lift
from pyglm.reading.plots.terms import plot_terms
from pyglm.reading.relativities import relativities
from pyglm.reading.tidy import glance, odds_ratios, rate_ratios, tidy
from pyglm.results.results import Results


class Reading(Results):
    """Reading a model: tidy tables, marginal effects and pictures."""

    tidy = tidy
    glance = glance
    odds_ratios = odds_ratios
    rate_ratios = rate_ratios
    margins = margins
    relativities = relativities
    lift = lift
    actual_expected = actual_expected
    plot = plot
    plot_terms = plot_terms
    plot_coefficients = plot_coefficients
    plot_calibration = plot_calibration
    plot_lift = plot_lift
    plot_actual_expected = plot_actual_expected
