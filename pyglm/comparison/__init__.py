"""Comparing models: deviance tables, updating, selection and profiles."""
