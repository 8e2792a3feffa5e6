"""The multinomial family, and its faster sums."""

from pyglm.families.multinomial.family import multinomial

__all__ = ["multinomial"]
