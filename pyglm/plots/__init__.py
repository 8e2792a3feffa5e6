"""Plots of a fit. Only these modules import matplotlib, and only when they draw."""
