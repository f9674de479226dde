"""Numerical tools that know nothing of any model: factorisations, quadrature and distributions."""
