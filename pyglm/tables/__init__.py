"""Several fits in one table."""
