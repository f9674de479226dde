"""Regressions of times to an event, which may be right-censored and have late entry."""
