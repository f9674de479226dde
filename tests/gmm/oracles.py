"""Slow, independent answers for small mixtures."""

import math
from itertools import product

import numpy as np
from scipy.special import gammaln, logsumexp, multigammaln


def log_marginal(x, mean, kappa, scale, nu):
    """The evidence of rows from one Normal-inverse-Wishart component. `kappa` and `scale` broadcast."""
    n, d = x.shape
    if not n:
        return 0.0
    gap, kappa = x.mean(axis=0) - mean, np.asarray(kappa)
    after = (
        scale
        + n * np.atleast_2d(np.cov(x.T, ddof=0))
        + (kappa * n / (kappa + n))[..., None, None] * np.outer(gap, gap)
    )
    dets = nu / 2 * np.linalg.slogdet(scale)[1] - (nu + n) / 2 * np.linalg.slogdet(after)[1]
    gammas = multigammaln((nu + n) / 2, d) - multigammaln(nu / 2, d)
    return dets + gammas + d / 2 * np.log(kappa / (kappa + n)) - n * d / 2 * np.log(np.pi)


def by_labelling(x, k, alpha, *prior):
    """Every labelling of the rows, and log p(x, labelling) for each along the first axis."""
    n = len(x)
    members = (np.arange(2**n)[:, None] >> np.arange(n)) & 1 == 1
    each = [log_marginal(x[m], *prior) + gammaln(alpha + m.sum()) - gammaln(alpha) for m in members]
    each = np.array(np.broadcast_arrays(*each))
    labels = np.array(list(product(range(k), repeat=n)), dtype=np.int8)
    logs = sum(each[(labels == c) @ (1 << np.arange(n))] for c in range(k))
    return labels, logs + gammaln(k * alpha) - gammaln(k * alpha + n)


def enumerated_evidence(x, k, alpha, *prior):
    return logsumexp(by_labelling(x, k, alpha, *prior)[1], axis=0)


def from_the_prior(x, prior, covariance, heavy, size, rng):
    """Mixtures of two from a `PooledNormalInverseWishart` in two columns, with their likelihoods."""

    def gamma(shape, rate, floor, *axes):
        values = rng.gamma(shape, 1 / rate, 3 * size * math.prod(axes))
        return values[values > floor][: size * math.prod(axes)].reshape(size, *axes)

    kappa = gamma(prior.kappa_shape, prior.kappa_rate, 0)
    nu, df = gamma(prior.nu_shape, prior.nu_rate, prior.nu), gamma(2, 0.1, 1)
    scale = gamma(prior.scale_shape, prior.scale_rate, prior.scale_floor, 1, 2)
    n = nu[:, None]
    if covariance in ("full", "tied"):  # Bartlett's factor of the precision
        roots = np.zeros((size, 2, 2, 2))
        roots[..., 0, 0], roots[..., 1, 1] = (
            rng.chisquare(n - i, (size, 2)) ** 0.5 for i in (0, 1)
        )
        roots[..., 0, 1] = rng.normal(size=(size, 2))
        roots /= np.sqrt(scale * n[..., None] / prior.nu)[..., None, :]
        roots = roots[:, [0, 0]] if covariance == "tied" else roots
    else:
        precisions = rng.chisquare(n[..., None] - 1, (size, 2, 2))
        precisions /= scale * (n[..., None] - 1) / (prior.nu - 1)
        precisions = precisions[..., [0, 0]] if covariance == "spherical" else precisions
        roots = np.sqrt(precisions)[..., None] * np.eye(2)
    covs = np.linalg.inv(roots.mT @ roots)
    noise = rng.normal(size=(size, 2, 2, 1)) / np.sqrt(kappa)[:, None, None, None]
    means = prior.mean + np.linalg.solve(roots, noise)[..., 0]
    weights, likelihoods, v = rng.dirichlet([1, 1], size), np.ones(size), df[:, None]
    for row in x:
        if np.isnan(row[1]):
            cells, det = 1, covs[..., 0, 0]
            squares = (row[0] - means[..., 0]) ** 2 / det
        else:
            cells, det = 2, (roots[..., 0, 0] * roots[..., 1, 1]) ** -2
            squares = np.sum(np.einsum("skij,skj->ski", roots, row - means) ** 2, axis=2)
        each = np.exp(-squares / 2) / (2 * np.pi) ** (cells / 2)
        if heavy:
            each = np.exp(gammaln((v + cells) / 2) - gammaln(v / 2)) / (v * np.pi) ** (cells / 2)
            each = each * (1 + squares / v) ** (-(v + cells) / 2)
        likelihoods *= np.sum(weights * each / np.sqrt(det), axis=1)
    return {"kappa": kappa, "nu": nu} | ({"df": df} if heavy else {}), likelihoods
