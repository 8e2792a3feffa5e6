"""The interfaces of an objective function and of its factored Hessian."""

from typing import Any, Literal, NamedTuple, Protocol

from pyglm.arrays import Array

Information = Literal["expected", "observed"] | None


class Point(NamedTuple):
    """The deviance and its derivatives at `coef`. The deviance is infinite if `coef` is invalid."""

    coef: Array
    deviance: float
    score: Array = None
    gram: Any = None  # the information, in whatever form its objective's `factor` takes
    information: Information = None  # which information that is
    pearson: float = 0.0  # with the expected information, where the dispersion is estimated
    outside: bool = False  # whether some mean left the family's range


class Solver(Protocol):
    """An inverse Hessian, exact or approximate."""

    def solve(self, v: Array, /) -> Array: ...


class Factorisation(Solver, Protocol):
    @property
    def well_conditioned(self) -> bool:
        """Whether it is well enough conditioned to solve with."""


class Differentiable(Protocol):
    """A deviance to minimise, with its score."""

    def at(self, coef: Array, information: Information) -> Point: ...

    def step_norm(self, step: Array, coef: Array) -> float:
        """The length of a step, in units of the linear predictor."""


class Objective(Differentiable, Protocol):
    """A deviance with second derivatives too."""

    @property
    def canonical(self) -> bool:
        """Whether the observed and the expected information coincide."""

    @property
    def linear(self) -> bool:
        """Whether the information is the same everywhere."""

    @property
    def reuse_threshold(self) -> float:
        """The slowest rate of convergence at which an old Hessian is cheaper than a new one."""

    def factor(self, point: Point) -> Factorisation | None: ...


class History(list[float]):
    """The deviance by iteration, which is printed as it comes if `trace` is set."""

    def __init__(self, trace: bool = False) -> None:
        self.trace = trace

    def add(self, deviance: float) -> None:
        self.append(deviance)
        if self.trace:
            print(f"Deviance = {deviance:.10g} Iterations - {len(self)}")
