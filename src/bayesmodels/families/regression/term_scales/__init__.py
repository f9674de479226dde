"""`priors.TermScales`, the default prior for a regression's evidence."""
