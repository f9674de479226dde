"""Saved fits and comparisons. docs/storage.md describes the format.

`writing` lies below `results`, so that a fit can save itself. `reading` lies above the catalogue.
"""
