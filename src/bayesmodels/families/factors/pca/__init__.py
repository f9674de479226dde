"""Probabilistic PCA: the factor model in which all columns have the same noise."""
