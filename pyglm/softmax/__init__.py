"""Multinomial regression."""
