"""A regression's posterior in NumPy: its likelihood, coordinates, modes and approximations."""
