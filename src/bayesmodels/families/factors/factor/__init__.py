"""Factor analysis, in which each column has noise of its own."""
