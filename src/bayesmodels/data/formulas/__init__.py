"""Parsing and evaluation of formulas, and the design matrices that they make."""
