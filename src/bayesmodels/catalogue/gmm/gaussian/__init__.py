"""Normal components with full covariances, under a Normal-inverse-Wishart prior."""
