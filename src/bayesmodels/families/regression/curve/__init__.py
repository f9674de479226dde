"""Curves in one input, on polynomial, spline or Fourier bases."""
