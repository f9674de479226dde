"""EM for a mixture's posterior mode, or for its maximum likelihood.

`shared` holds the hyperparameters kappa, nu and the scale, and a Student t's df.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm import variational
from bayesmodels.families.mixtures.gmm.conjugate import ComponentSummary, posteriors
from bayesmodels.families.mixtures.gmm.likelihood import expected_summary
from bayesmodels.families.mixtures.gmm.prior import DF, KAPPA, NU, SCALE
from bayesmodels.families.mixtures.gmm.sampler import MixtureSampler
from bayesmodels.families.mixtures.gmm.values import Mixtures, symmetric
from bayesmodels.numerics import factors
from bayesmodels.problem import Objective

ROUND = 5
"""The steps of EM between updates of df, each of which needs a line search."""
FIRST_ROUNDS = 6
"""The rounds that every start gets, which serve only to rank them."""
MOST_ROUNDS = 600
"""The most rounds for the best start. EM is slow where components overlap."""
EM_BUDGET = 2e10
"""The nanoseconds that those rounds may take, which on a large table allows fewer."""
LARGEST_DF = 1000.0
"""The search for the best df ends here. That of normal rows is infinite."""
LEAST_LEVEL_COUNT = 1e-12
"""A level that a component never has gets this count, so that the log of its probability is finite."""


@dataclass(frozen=True, eq=False)
class EMRun:
    """Where a run of EM ended. It is `degenerate` if a component lost its weight or its volume."""

    mixture: Mixtures
    value: float
    converged: bool = False
    degenerate: bool = False


def optimum(
    sampler: MixtureSampler, starts: Sequence[Mixtures], objective: Objective
) -> tuple[Mixtures, tuple[str, ...]]:
    """Return the best interior optimum that the starts lead to, and any reason to doubt it."""
    runs = [_run_em(sampler, start, objective, FIRST_ROUNDS) for start in starts]
    cost = 3 * ROUND * sampler.rows.pass_cost(sampler.k)
    rounds = int(np.clip(EM_BUDGET / cost, 20, MOST_ROUNDS))
    for first in sorted(runs, key=lambda run: (run.degenerate, -run.value))[:4]:
        best = first if first.converged else _run_em(sampler, first.mixture, objective, rounds)
        if not best.degenerate:
            break
    if best.degenerate:
        return best.mixture, (
            "The optimum lies on a boundary or is unbounded: a component has no weight, or has "
            "shrunk onto a few rows. Use a smaller k, or method='auto'.",
        )
    return best.mixture, () if best.converged else ("EM did not converge. Use method='auto'.",)


def _run_em(sampler: MixtureSampler, mixture: Mixtures, objective: Objective, rounds: int) -> EMRun:
    """Run EM for so many rounds, or until a round gains nothing."""
    previous = -np.inf
    for _ in range(rounds):
        shared = mixture.shared[0].copy()
        if sampler.prior.learned[DF]:
            shared[DF] = _best_df(sampler, mixture, objective)
        for _ in range(ROUND):
            value, summary = expected_summary(sampler.rows, mixture)
            variational.recentre(summary, mixture.means[0])
            if objective == "map":
                value += _log_prior_of_mode(sampler, mixture)
                variational.update_shared(sampler.prior, summary, shared)
            if (better := _maximise(sampler, shared.copy(), summary, objective)) is None:
                return EMRun(mixture, value, degenerate=True)
            mixture = better
        if abs(value - previous) < 1e-8 + 1e-12 * abs(value):
            return EMRun(mixture, value, converged=True)
        previous = value
    return EMRun(mixture, previous)


def _best_df(sampler: MixtureSampler, mixture: Mixtures, objective: Objective) -> float:
    """Return the df that suits one Student-t mixture best, by a line search in its log."""
    from scipy.optimize import minimize_scalar

    floor, trial = sampler.prior.floors[DF], mixture.take(slice(None))

    def loss(log_excess: float) -> float:
        trial.shared[0, DF] = floor + np.exp(log_excess)
        log_prior = sampler.coordinates.log_prior_of_shared(trial.shared[0])
        return -sampler.log_likelihood(trial)[0] - (log_prior if objective == "map" else 0.0)

    best = minimize_scalar(loss, bounds=(-5, np.log(LARGEST_DF)), options={"xatol": 1e-7}).x
    return float(floor + np.exp(best))


def _maximise(
    sampler: MixtureSampler, shared: Array, summary: ComponentSummary, objective: Objective
) -> Mixtures | None:
    """Take the M step, or return None if a component has collapsed.

    Each covariance is the conjugate posterior's scale over its degrees of freedom plus an offset,
    which makes it the mode or the maximum likelihood.
    """
    prior, counts, in_force = sampler.prior, summary.counts, shared.copy()
    if objective == "map":
        nu_offset = prior.block + 1 + prior.copies(sampler.k)
        weights, least_weight = counts + sampler.concentration - 1, 1e-3
        level_counts = summary.level_counts + prior.pseudocount - 1
    else:
        in_force[KAPPA] = in_force[SCALE:] = 0.0
        nu_offset = sampler.d - prior.block - shared[NU]
        weights, least_weight = counts, 0.5 + (0 if prior.tied else prior.block)
        level_counts = summary.level_counts
    if not np.all(weights > least_weight):
        return None
    centres, scales, nus = posteriors(prior, in_force, summary)
    covariances = symmetric(scales) / (nus + nu_offset)[:, None, None]
    has_volume = np.all(factors.diagonal(covariances) > 1e-22)
    if sampler.d and not (has_volume and factors.is_definite(covariances, 1e-11)):
        return None
    log_weights, roots = np.log(weights / weights.sum()), factors.whitener(covariances)
    log_probabilities = prior.log_shares(np.maximum(level_counts, LEAST_LEVEL_COUNT))
    occupied = np.array(max(1.0, np.sum(counts > 0.5)), dtype=float)
    parts = log_weights, centres, roots, log_probabilities, shared, occupied
    return Mixtures(*(np.ascontiguousarray(part[None]) for part in parts))


def _log_prior_of_mode(sampler: MixtureSampler, mixture: Mixtures) -> float:
    """Return the log prior as a density of the weights and covariances, and not of the free vector."""
    prior = sampler.prior
    powers = (2 * prior.block - np.arange(sampler.d) % prior.block) / prior.copies(sampler.k)
    jacobian = np.sum(np.log(factors.diagonal(mixture.roots)) * powers)
    jacobian -= mixture.log_weights.sum() + mixture.log_probabilities.sum()
    return float(sampler.coordinates.log_prior(mixture)[0] + jacobian)
