"""Saved fits and comparisons. docs/storage.md describes the format.

All this lies below `results`, so that a fit can save itself. `loading` lies above the catalogue.
"""
