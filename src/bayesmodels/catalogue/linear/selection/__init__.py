"""A linear regression, averaged over which of its terms are in."""
