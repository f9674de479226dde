"""Slow, independent answers for small mixtures."""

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
