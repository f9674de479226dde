"""Mixtures of normal or Student-t components, fitted by Gibbs sampling."""
