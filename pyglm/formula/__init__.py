"""R's formulas: their dialect, transforms and coding. The only package that imports patsy."""
