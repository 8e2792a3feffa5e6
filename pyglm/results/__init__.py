"""The fit, and what it reports."""
