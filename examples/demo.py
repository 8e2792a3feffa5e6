"""A first fit."""

from pyglm import binomial, glm
from pyglm.datasets import simulated_ads

print("Simulated data: 400 customers.")
print(glm("Purchased ~ Age", simulated_ads(), binomial()).summary())
