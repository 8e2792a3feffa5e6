"""The cumulative link family, and its faster sums."""

from pyglm.families.ordinal.family import ordinal

__all__ = ["ordinal"]
