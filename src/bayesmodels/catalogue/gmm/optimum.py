"""The posterior mode and the maximum likelihood of a mixture, by EM from several starts."""

from dataclasses import dataclass

import numpy as np

from bayesmodels.catalogue.gmm.likelihood import expected_statistics
from bayesmodels.catalogue.gmm.sampler import Sampler
from bayesmodels.catalogue.gmm.values import (
    Hyperprior,
    Mixtures,
    log_gamma_integral,
    log_prior,
    prior_statistics,
)
from bayesmodels.core.arrays import Array
from bayesmodels.problem import Objective

STARTS = 8
FIRST_STEPS, MOST_STEPS = 30, 3000
STEP_BUDGET = 2e10
"""Nanoseconds for the last climb."""


@dataclass(frozen=True, eq=False)
class Climb:
    mixture: Mixtures
    height: float
    converged: bool = False
    degenerate: bool = False


def optimum(
    sampler: Sampler, objective: Objective, rng: np.random.Generator
) -> tuple[Mixtures, tuple[str, ...]]:
    """The best interior optimum that the starts lead to, and any reason to doubt it."""
    starts = [sampler.search(1, own).state for own in rng.spawn(STARTS if sampler.k > 1 else 1)]
    climbs = [_climb(sampler, start, objective, FIRST_STEPS) for start in starts]
    steps = int(np.clip(STEP_BUDGET / (3 * sampler.data.pass_cost(sampler.k)), 100, MOST_STEPS))
    for first in sorted(climbs, key=lambda climb: (climb.degenerate, -climb.height))[:4]:
        best = first if first.converged else _climb(sampler, first.mixture, objective, steps)
        if not best.degenerate:
            break
    if best.degenerate:
        return best.mixture, (
            "The optimum lies on a boundary or is unbounded: a component has no weight, or has "
            "shrunk onto a few rows. Use a smaller k, or method='auto'.",
        )
    return best.mixture, () if best.converged else ("EM did not converge. Use method='auto'.",)


def _climb(sampler: Sampler, mixture: Mixtures, objective: Objective, steps: int) -> Climb:
    data, prior, d = sampler.data, sampler.prior, sampler.d
    height = -np.inf
    for _ in range(steps):
        previous = height
        height, counts, sums, scatters = expected_statistics(
            data.complete, data.incomplete, *(part[0] for part in mixture[:3])
        )
        kappa, scale, extra, weights = 0.0, np.zeros((d, d)), 0.0, counts
        if (
            objective == "map"
        ):  # the last term turns a density of precisions into one of covariances
            height += log_prior(mixture, prior)[0] + 2 * (d + 1) * mixture.log_dets.sum()
            (kappa, scale), extra, weights = (
                _expected_scales(mixture, prior),
                prior.nu + d + 2,
                counts + prior.alpha - 1,
            )
        if abs(height - previous) < 1e-9 + 1e-13 * abs(height):
            return Climb(mixture, height, converged=True)
        if not np.all(weights > (d + 0.5 if objective == "mle" else 1e-3)):
            return Climb(mixture, height, degenerate=True)
        # The prior counts as kappa more rows at its centre. All sums are about the old means.
        pull = prior.centre - mixture.means[0]
        shift = (sums + kappa * pull) / (counts + kappa)[:, None]
        scatters = (
            scatters
            + scale
            + kappa * _outer(pull)
            - (counts + kappa)[:, None, None] * _outer(shift)
        )
        covariances = scatters / (counts + extra)[:, None, None]
        if not _regular(covariances):
            return Climb(mixture, height, degenerate=True)
        mixture = Mixtures(
            np.log(weights / weights.sum()),
            mixture.means[0] + shift,
            np.tril(np.linalg.inv(np.linalg.cholesky(covariances))),
            np.array(kappa),
            np.diag(scale),
            np.array(float(np.sum(counts > 0.5))),
        ).take(np.newaxis)
    return Climb(mixture, height)


def _expected_scales(mixture: Mixtures, prior: Hyperprior) -> tuple[float, Array]:
    """kappa and the scale; if they are learned, their expectations, which integrates them out."""
    if not prior.learned:
        return prior.kappa, prior.scale
    (squares,), (precision,) = prior_statistics(mixture, prior)
    _, k, d = mixture.means.shape
    shape, rate = prior.scale_shape + k * prior.nu / 2, prior.scale_rate + np.diag(precision) / 2
    logs = [log_gamma_integral(power, rate, prior.scale_floor) for power in (shape + 1, shape)]
    return (prior.kappa_shape + k * d / 2) / (prior.kappa_rate + squares / 2), np.diag(
        np.exp(logs[0] - logs[1])
    )


def _outer(vectors: Array) -> Array:
    return vectors[:, :, None] * vectors[:, None, :]


def _regular(covariances: Array) -> bool:
    variances = np.einsum("kii->ki", covariances)
    if not np.all(variances > 1e-22):
        return False
    return bool(np.linalg.eigvalsh(covariances / _outer(np.sqrt(variances))).min() > 1e-11)
