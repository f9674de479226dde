"""The default Bayes factors for a difference in means, and for a contingency table."""
