"""The names that `pyglm` exports from this package."""

from pyglm.saving.file import load

__all__ = ["load"]
