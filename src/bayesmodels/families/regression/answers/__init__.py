"""What is derived from a fitted regression: means, effects, tests, checks, plots and sentences."""
