"""The conjugate models of one column, built on one exponential-family core.

`pair` has the mathematics, `problem` binds it to data, and `solution` is the closed form. `poisson`
and `exponential` are whole models; those of chances and shares have their own folders.
"""
