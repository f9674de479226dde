"""What `normal`, `gmm`, `pca` and `factor` share: models of whole rows, whose cells may be missing."""
