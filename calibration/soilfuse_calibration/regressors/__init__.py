"""Regressions from features to attributes. Each gives a formula and its out-of-fold predictions."""
