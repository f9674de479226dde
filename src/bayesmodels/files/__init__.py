"""Saving fits and comparisons to files. docs/storage.md describes the format.

This package lies below `results`, so that a fit can save itself. Reading a file needs the
catalogue, so it is completed by `bayesmodels.loading`, which lies above that.
"""
