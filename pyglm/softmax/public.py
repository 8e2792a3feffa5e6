"""The names that `pyglm` exports from this package."""

__all__: list[str] = []
