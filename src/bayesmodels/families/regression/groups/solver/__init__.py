"""The latent-Gaussian solver, which integrates group effects and smooths out of a posterior.

Every model goes through one blocked sparse Cholesky factorisation of a quadratic log likelihood, to
which each term brings a root of its own covariance:

- `design` lays out the effects, in the order that `ordering` chooses;
- `factorisation` integrates them out, for many values of the scales at once.

For a normal response the quadratic is the likelihood itself (`normal`, and `unequal` if the noise
has a formula). For any other, `laplace` makes a quadratic that is close, and `corrected` restores
the true density by `quadrature` over the largest factor and importance weights for the rest.
"""
