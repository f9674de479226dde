"""The posterior mode and the maximum likelihood of a normal, by EM over any missing cells."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.normal.canonical_prior import CanonicalPrior
from bayesmodels.families.factors.normal.gaps import IncompleteSample
from bayesmodels.numerics.factors import outer, whitener

MOST_EM_STEPS = 5_000
"""EM slows as the missing share of the information nears one. This is enough for about 99.5%."""
TOLERANCE = 1e-9
"""EM stops when no parameter moves by more than this, in the normal's own standard units."""
ROUNDING = 1e-15
"""The relative error of a few floating-point operations, which no tolerance can get below."""
RIDGE = 1e-13
"""This share of each column's variance keeps a maximum likelihood cov invertible."""


class NormalMode(NamedTuple):
    """The (d,) mean and (d, d) cov at an optimum, whether they were known or not."""

    mean: Array
    cov: Array
    converged: bool
    singular: bool = False
    """Whether only the ridge keeps `cov` from being singular."""


def posterior_mode(prior: CanonicalPrior, sample: IncompleteSample, variances: Array) -> NormalMode:
    """Find the joint mode, starting from independent columns with these `variances`."""
    d = len(variances)
    mean = sample.origin if prior.known_mean is None else prior.known_mean
    cov = np.diag(variances) if prior.known_cov is None else prior.known_cov
    for _ in range(MOST_EM_STEPS):
        root, last_mean, last_cov = whitener(cov), mean, cov
        precision = root.T @ root
        moments = sample.expected_moments(mean, precision)
        if prior.known_mean is None:
            mean = prior.mean_conditional(precision, moments)[0]
        if prior.known_cov is None:
            scale, nu = prior.cov_conditional(mean, moments)
            cov = scale / (nu + d + 1)
        # Each change is whitened, and what its own rounding could explain is taken off.
        magnitudes, sds = np.abs(root), np.sqrt(np.diag(cov))
        mean_change = np.abs(root @ (mean - last_mean)) - ROUNDING * magnitudes @ (
            np.abs(mean) + sds
        )
        cov_change = (
            np.abs(root @ (cov - last_cov) @ root.T) - ROUNDING * (magnitudes @ sds).max() ** 2
        )
        if max(mean_change.max(), cov_change.max()) < TOLERANCE:
            return NormalMode(mean, cov, True)
    return NormalMode(mean, cov, False)


def maximum_likelihood(
    prior: CanonicalPrior, sample: IncompleteSample, variances: Array
) -> NormalMode:
    """Find the mode under a flat prior with a tiny ridge. Of `prior`, it uses only what is known."""
    flat = CanonicalPrior.of("flat", prior.known_mean, prior.known_cov, len(variances))
    with_ridge = replace(flat, scale=np.diag(RIDGE * sample.count * variances))
    mode = posterior_mode(with_ridge, sample, variances)
    least_eigenvalue = np.linalg.eigvalsh(mode.cov / outer(np.sqrt(variances)))[0]
    # The margin allows for rounding in the scatter, which grows with the root of the rows.
    is_singular = prior.known_cov is None and least_eigenvalue < 2 * RIDGE * sample.count**0.5
    return mode._replace(singular=bool(is_singular))
