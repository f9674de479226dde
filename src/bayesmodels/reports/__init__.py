"""Sentences, plots and pages, made from plain values."""
