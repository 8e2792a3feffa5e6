"""Numerical optimisation and linear algebra, which know nothing of families."""
