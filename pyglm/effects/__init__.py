"""Reading a model: tidy tables, marginal effects and pictures."""
