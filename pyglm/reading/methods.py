"""The methods that a fit gets from this package."""

from pyglm.reading.margins import margins
from pyglm.reading.tidy import glance, odds_ratios, rate_ratios, tidy
from pyglm.results.results import Results


class Reading(Results):
    """Reading a model: tidy tables, marginal effects and pictures."""

    tidy = tidy
    glance = glance
    odds_ratios = odds_ratios
    rate_ratios = rate_ratios
    margins = margins
