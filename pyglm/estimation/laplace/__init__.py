"""Random effects and smooths: the Laplace approximation, and the outer loop that optimises it."""
