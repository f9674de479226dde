"""What `normal`, `gmm` and `pca` share: models of whole rows, any cell of which may be missing."""
