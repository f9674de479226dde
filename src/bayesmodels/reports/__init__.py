"""Plots and HTML, made from plain values."""
