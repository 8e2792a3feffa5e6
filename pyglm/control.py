"""Settings of the iteration."""

from dataclasses import dataclass
from numbers import Real

from pyglm.arguments import check_count
from pyglm.errors import GLMError
from pyglm.r_names import explaining


@dataclass(frozen=True, kw_only=True)
class Control:
    """How a fit is computed. The defaults give the optimum to about nine digits or more.

    Attributes:
        tolerance: Stop once a step moves the linear predictor by less than this. It is absolute
            for links such as log and logit and relative for the others, so units do not matter.
        max_iter: The most iterations to take; by default 200 of IWLS, and more of the others.
        threads: Threads to use; by default one for each core. It changes no digit of the result.
        progress: Whether long fits show a progress bar; by default only on a terminal or in a
            notebook.
        trace: Whether to print the deviance at each iteration.
        device: Where the rows are held and summed, such as `"cuda"`; by default in NumPy.
        memory: For files and chunks, the bytes of encoded rows to keep in memory. The rest go
            to a temporary file.
        learning_rate: For `"gd"` and `"sgd"`, a first step size; by default one is found.
        batch_size: The rows in each minibatch of `"sgd"`.
        seed: Of the order in which `"sgd"` takes its minibatches.

    >>> glm("Purchased ~ Age", ads, binomial(), control=Control(threads=1)).converged
    True
    """

    tolerance: float = 2e-9
    max_iter: int | None = None
    threads: int | None = None
    progress: bool | None = None
    trace: bool = False
    device: str | None = None
    memory: int = 100 * 2**20
    learning_rate: float | None = None
    batch_size: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.tolerance, Real) and 0 < self.tolerance < 1):
            raise GLMError(f"tolerance={self.tolerance!r} must lie between 0 and 1, such as 1e-9.")
        for name in ("max_iter", "threads", "batch_size"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if not (isinstance(self.memory, Real) and self.memory >= 0):
            raise GLMError(f"memory={self.memory!r} must be a number of bytes, such as 2**30.")
        rate = self.learning_rate
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < float("inf")):
            raise GLMError(f"learning_rate={rate!r} must be a positive number.")


Control.__init__ = explaining(Control.__init__)  # type: ignore[method-assign]
