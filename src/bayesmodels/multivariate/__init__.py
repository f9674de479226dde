"""Models of whole rows, whose cells may be missing: what `normal`, `gmm`, `pca` and `factor` share."""
