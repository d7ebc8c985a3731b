"""The built-in classifiers, from expression to per-cell probabilities. Arrays only, so that they can be saved."""
