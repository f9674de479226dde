"""Latent Dirichlet allocation: topics in documents' counts of words."""
