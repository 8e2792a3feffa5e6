"""The root of a decreasing function of one variable."""

from math import inf


class Root:
    """Newton's method for a decreasing function, safeguarded by secant steps and bisection."""

    def __init__(self, x: float) -> None:
        self.x, self.low, self.high = x, -inf, inf
        self.last: tuple[float, float] | None = None

    def advance(self, value: float, slope: float) -> float:
        """Move `x`, given the function's value and slope there. Returns the step."""
        x = self.x
        # The given slope holds the coefficients fixed; a short secant gives the profile's slope.
        if self.last and 1e-7 < abs(x - self.last[0]) < 1e-2:
            slope = (value - self.last[1]) / (x - self.last[0])
        step = max(-2.0, min(-value / slope, 2.0)) if slope < 0 else (1.0 if value > 0 else -1.0)
        if abs(step) > 1e-2:  # a smaller value may have the wrong sign, from an inexact inner fit
            self.low, self.high = (x, self.high) if value > 0 else (self.low, x)
            if not self.low < x + step < self.high:
                step = (self.low + self.high) / 2 - x
        self.last, self.x = (x, value), x + step
        return step
