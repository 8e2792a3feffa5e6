"""R's glm() for Python.

>>> fit = glm("Purchased ~ Age", ads, binomial())
>>> report = fit.summary()
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pyglm.version import __version__ as __version__

if TYPE_CHECKING:
    from pyglm.public import *  # noqa: F403
else:  # on first use, so that the command line can prepare its process before NumPy is loaded

    def __getattr__(name: str) -> object:
        if name not in __dir__():
            raise AttributeError(f"module 'pyglm' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        public = import_module("pyglm.public")
        globals().update({name: getattr(public, name) for name in ("__all__", *public.__all__)})
        return sorted(globals())
