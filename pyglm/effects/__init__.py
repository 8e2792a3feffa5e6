"""Interpreting a fit: tidy tables, marginal effects, marginal means and their contrasts."""
