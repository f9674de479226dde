"""EM for a mixture: its posterior mode, its maximum likelihood, and a variational evidence.

`shared` holds the hyperparameters kappa, nu and the scale, and a Student t's df.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm.conjugate import ComponentSummary, posteriors
from bayesmodels.families.mixtures.gmm.prior import DF, KAPPA, NU, SCALE
from bayesmodels.families.mixtures.gmm.sampler import MixtureSampler
from bayesmodels.families.mixtures.gmm.values import Mixtures, symmetric
from bayesmodels.numerics import factors
from bayesmodels.numerics.special import log_gamma_integral
from bayesmodels.problem import Objective

STARTS = 8
"""The searches from which EM starts. More would find a rare optimum more often, at a cost in proportion."""
ROUND = 5
"""The steps of EM between updates of `shared`, each of which needs a line search."""
FIRST_ROUNDS = 6
"""The rounds that every start gets, which serve only to rank them."""
MOST_ROUNDS = 600
"""The most rounds for the best start. EM is slow where components overlap."""
EM_BUDGET = 2e10
"""The nanoseconds that those rounds may take, which on a large table allows fewer."""
LARGEST_EXCESS = 1000.0
"""The most by which nu and df may exceed their floors. The best df of normal rows is infinite."""

type Goal = Objective | Literal["bound"]
"""What EM maximises: the posterior, the likelihood, or the variational bound on the evidence."""


@dataclass(frozen=True, eq=False)
class EMRun:
    """Where a run of EM ended. It is `degenerate` if a component lost its weight or its volume."""

    mixture: Mixtures
    value: float
    converged: bool = False
    degenerate: bool = False


def optimum(
    sampler: MixtureSampler, objective: Objective, rng: np.random.Generator
) -> tuple[Mixtures, tuple[str, ...]]:
    """Return the best interior optimum that the starts lead to, and any reason to doubt it."""
    starts = [
        sampler.search(2, start_rng).state
        for start_rng in rng.spawn(STARTS if sampler.k > 1 else 1)
    ]
    runs = [_run_em(sampler, start, objective, FIRST_ROUNDS) for start in starts]
    cost = 3 * ROUND * sampler.data.pass_cost(sampler.k)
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


def variational(sampler: MixtureSampler, start: Mixtures) -> tuple[Mixtures, float]:
    """Return a variational fit from this start, and roughly a lower bound on the log evidence.

    That is `MixtureSampler.bound`, which is at one value of `shared`, plus the log volume
    of its posterior.
    """
    mixture = _run_em(sampler, start, "bound", 2).mixture
    # In logs, each element of `shared` has a variance of about one over its Gamma's shape.
    shapes = _shapes(sampler, mixture.shared[0], int(mixture.occupied[0]))
    shapes[[NU, DF]] = 10.0  # these have no Gamma posterior, and count as known to about a third
    return mixture, sampler.bound(mixture) + np.log(
        2 * np.pi / shapes[sampler.prior.learned]
    ).sum() / 2


def _run_em(sampler: MixtureSampler, mixture: Mixtures, objective: Goal, rounds: int) -> EMRun:
    """Run EM for so many rounds, or until a round gains nothing."""
    value = -np.inf
    for _ in range(rounds):
        previous = value
        for step in range(ROUND):
            value, summary = sampler.expected(mixture)
            if step == 0:
                value += _log_prior_of_mode(sampler, mixture) if objective == "map" else 0.0
                round_value = value
                shared = _best_shared(sampler, mixture, summary, objective)
            if (better := _maximise(sampler, shared, summary, objective)) is None:
                return EMRun(mixture, round_value, degenerate=True)
            mixture = better
        if abs((value := round_value) - previous) < 1e-8 + 1e-12 * abs(value):
            return EMRun(mixture, value, converged=True)
    return EMRun(mixture, value)


def _maximise(
    sampler: MixtureSampler, shared: Array, summary: ComponentSummary, objective: Goal
) -> Mixtures | None:
    """Take the M step, or return None if a component has collapsed.

    Each covariance is the conjugate posterior's scale over its degrees of freedom plus an offset,
    which makes it the mode, the maximum likelihood, or the inverse of the expected precision.
    """
    prior = sampler.prior
    counts = summary.counts
    alpha = sampler.concentration
    in_force = shared.copy()
    nu_offset, weights, least_weight = 0.0, counts + alpha, 0.0
    if objective == "map":
        nu_offset = prior.block + 1 + prior.copies(sampler.k)
        weights = counts + alpha - 1
        least_weight = 1e-3
    elif objective == "mle":
        in_force[KAPPA] = in_force[SCALE:] = 0.0
        nu_offset = sampler.d - prior.block - shared[NU]
        weights = counts
        least_weight = 0.5 + (0 if prior.tied else prior.block)
    if not np.all(weights > least_weight):
        return None
    (centres, scales, nus), _ = posteriors(prior, in_force, summary)
    covs = symmetric(scales) / (nus + nu_offset)[:, None, None]
    if not (np.all(factors.diagonal(covs) > 1e-22) and factors.is_definite(covs, 1e-11)):
        return None
    parts = np.log(weights / weights.sum()), centres, factors.whitener(covs), shared
    occupied = np.array(max(1.0, np.sum(counts > 0.5)), dtype=float)
    return Mixtures(*(part[None] for part in (*parts, occupied)))


def _best_shared(
    sampler: MixtureSampler, mixture: Mixtures, summary: ComponentSummary, objective: Goal
) -> Array:
    """Update `shared` with the components integrated out, since a joint mode would make them all alike.

    Line searches give df and nu. Kappa and the scale are the means of their
    truncated Gamma conditionals.
    """
    from scipy.optimize import minimize_scalar

    prior = sampler.prior
    shared = mixture.shared[0].copy()
    d = sampler.d

    def tune(at: int, log_likelihood: Callable[[], float]) -> None:
        def loss(log_excess: float) -> float:
            shared[at] = value = prior.floors[at] + np.exp(log_excess)
            log_prior = (prior.shapes[at] - 1) * np.log(value) - prior.rates[at] * value
            return -log_likelihood() - (objective != "mle") * (log_prior + log_excess)

        options = {"xatol": 0.2 if objective == "bound" else 1e-7}
        loss(minimize_scalar(loss, bounds=(-5, np.log(LARGEST_EXCESS)), options=options).x)

    if prior.learned[DF]:
        tune(DF, lambda: sampler.log_likelihood(mixture._replace(shared=shared[None])).item())
    if objective == "mle" or not prior.learned[SCALE]:
        return shared
    if prior.learned[NU]:
        tune(NU, lambda: posteriors(prior, shared, summary)[1])
    (centres, scales, nus), _ = posteriors(prior, shared, summary)
    is_occupied = summary.counts >= min(0.5, summary.counts.max())
    precisions = np.linalg.inv(symmetric(scales[is_occupied]) / nus[is_occupied, None, None])
    gaps = centres[is_occupied] - prior.centre
    rates = prior.rates.copy()
    outside_block = d - prior.block
    squares = np.einsum("ki,kij,kj", gaps, precisions, gaps)
    rates[KAPPA] += (squares + np.sum(d / (shared[KAPPA] + summary.totals[is_occupied]))) / 2
    traces = factors.diagonal(precisions).sum(axis=0) / (is_occupied.sum() if prior.tied else 1)
    stretch = (shared[NU] - outside_block) / (prior.floors[NU] - outside_block)
    rates[SCALE:] += stretch * traces[: len(rates) - SCALE] / 2
    which = np.r_[KAPPA, SCALE : len(rates)]
    shapes = _shapes(sampler, shared, int(is_occupied.sum()))[which]
    logs = [log_gamma_integral(shapes + up, rates[which], prior.floors[which]) for up in (1, 0)]
    shared[which] = np.exp(logs[0] - logs[1])
    return shared


def _shapes(sampler: MixtureSampler, shared: Array, occupied: int) -> Array:
    """Return the shapes of the Gamma conditionals of kappa and the scale, given so many components."""
    prior, shapes = sampler.prior, sampler.prior.shapes.copy()
    shapes[KAPPA] += occupied * sampler.d / 2
    shapes[SCALE:] += (1 if prior.tied else occupied) * (shared[NU] - sampler.d + prior.block) / 2
    return shapes


def _log_prior_of_mode(sampler: MixtureSampler, mixture: Mixtures) -> float:
    """Return the log prior as a density of the weights and covariances, and not of the free vector."""
    prior = sampler.prior
    powers = (2 * prior.block - np.arange(sampler.d) % prior.block) / prior.copies(sampler.k)
    jacobian = np.sum(np.log(factors.diagonal(mixture.roots)) * powers) - mixture.log_weights.sum()
    return float(sampler.coordinates.log_prior(mixture)[0] + jacobian)
