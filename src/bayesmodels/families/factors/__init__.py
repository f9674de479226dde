"""Models of whole rows as one Gaussian with gaps: a free covariance, PCA and factor analysis."""
