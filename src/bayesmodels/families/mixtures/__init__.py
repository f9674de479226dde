"""Models in which each row comes from one of k components: clusters, or the states of a series."""
