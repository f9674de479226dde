"""A user's own PyMC model, as a problem."""
