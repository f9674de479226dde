"""The wide priors that a regression takes from its data, and the summaries that they need."""
