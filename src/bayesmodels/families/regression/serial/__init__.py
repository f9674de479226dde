"""Regressions whose normal errors follow a first-order autoregression in continuous time.

Two errors of one series that are `gap` steps apart have the correlation rho^gap, and each has the sd
`sigma`. Given its neighbours in time, an error is independent of all the others.
"""
