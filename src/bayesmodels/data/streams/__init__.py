"""Passes over lazy tables, of which only statistics are kept."""
