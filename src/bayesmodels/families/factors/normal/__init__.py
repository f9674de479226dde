"""The multivariate normal with a free covariance."""
