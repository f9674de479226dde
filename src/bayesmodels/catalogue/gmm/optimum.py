"""EM for a mixture: its posterior mode, its maximum likelihood, and a variational evidence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmodels.catalogue.gmm.conjugate import Summary, posteriors
from bayesmodels.catalogue.gmm.prior import DF, KAPPA, NU, SCALE
from bayesmodels.catalogue.gmm.sampler import Sampler
from bayesmodels.catalogue.gmm.values import Mixtures, symmetric
from bayesmodels.core.arrays import Array
from bayesmodels.numerics import factors
from bayesmodels.numerics.special import log_gamma_integral
from bayesmodels.problem import Objective

STARTS = 8
ROUND = 5
"""The steps of EM between updates of `shared`."""
FIRST_ROUNDS, MOST_ROUNDS = 6, 600
CLIMB_BUDGET = 2e10
"""Nanoseconds for the last climb."""
LARGEST_EXCESS = 1000.0
"""Of nu and df over their floors. The maximum likelihood df of normal rows is infinite."""


@dataclass(frozen=True, eq=False)
class Climb:
    mixture: Mixtures
    value: float
    converged: bool = False
    degenerate: bool = False


def optimum(
    sampler: Sampler, objective: Objective, rng: np.random.Generator
) -> tuple[Mixtures, tuple[str, ...]]:
    """The best interior optimum that the starts lead to, and any reason to doubt it."""
    starts = [sampler.search(2, own).state for own in rng.spawn(STARTS if sampler.k > 1 else 1)]
    climbs = [_climb(sampler, start, objective, FIRST_ROUNDS) for start in starts]
    cost = 3 * ROUND * sampler.data.pass_cost(sampler.k)
    rounds = int(np.clip(CLIMB_BUDGET / cost, 20, MOST_ROUNDS))
    for first in sorted(climbs, key=lambda climb: (climb.degenerate, -climb.value))[:4]:
        best = first if first.converged else _climb(sampler, first.mixture, objective, rounds)
        if not best.degenerate:
            break
    if best.degenerate:
        return best.mixture, (
            "The optimum lies on a boundary or is unbounded: a component has no weight, or has "
            "shrunk onto a few rows. Use a smaller k, or method='auto'.",
        )
    return best.mixture, () if best.converged else ("EM did not converge. Use method='auto'.",)


def variational(sampler: Sampler, start: Mixtures) -> tuple[Mixtures, float]:
    """A variational fit from this start, and its `Sampler.bound` with the volume of `shared`."""
    mixture = _climb(sampler, start, "bound", 2).mixture
    # In logs, each element of `shared` has a variance of about one over its Gamma's shape.
    shapes = _shapes(sampler, mixture.shared[0], int(mixture.occupied[0]))
    shapes[[NU, DF]] = 10.0
    return mixture, sampler.bound(mixture) + np.log(
        2 * np.pi / shapes[sampler.prior.learned]
    ).sum() / 2


def _climb(sampler: Sampler, mixture: Mixtures, objective: str, rounds: int) -> Climb:
    value = -np.inf
    for _ in range(rounds):
        previous = value
        for step in range(ROUND):
            value, summary = sampler.expected(mixture)
            if step == 0:
                value += _log_prior_of_mode(sampler, mixture) if objective == "map" else 0.0
                height, shared = value, _best_shared(sampler, mixture, summary, objective)
            if (better := _maximise(sampler, shared, summary, objective)) is None:
                return Climb(mixture, height, degenerate=True)
            mixture = better
        if abs((value := height) - previous) < 1e-8 + 1e-12 * abs(value):
            return Climb(mixture, value, converged=True)
    return Climb(mixture, value)


def _maximise(sampler: Sampler, shared: Array, summary: Summary, objective: str) -> Mixtures | None:
    """The better mixture, unless a component has collapsed."""
    prior, counts, alpha, used = sampler.prior, summary[0], sampler.concentration, shared.copy()
    extra, weights, least = 0.0, counts + alpha, 0.0
    if objective == "map":
        extra, weights, least = prior.block + 1 + prior.copies(sampler.k), counts + alpha - 1, 1e-3
    elif objective == "mle":
        used[KAPPA] = used[SCALE:] = 0.0
        extra, weights = sampler.d - prior.block - shared[NU], counts
        least = 0.5 + (0 if prior.tied else prior.block)
    if not np.all(weights > least):
        return None
    (centres, scales, nus), _ = posteriors(prior, used, summary)
    covs = symmetric(scales) / (nus + extra)[:, None, None]
    if not (np.all(factors.diagonal(covs) > 1e-22) and factors.is_definite(covs, 1e-11)):
        return None
    parts = np.log(weights / weights.sum()), centres, factors.whitener(covs), shared
    occupied = np.array(max(1.0, np.sum(counts > 0.5)), dtype=float)
    return Mixtures(*(part[None] for part in (*parts, occupied)))


def _best_shared(sampler: Sampler, mixture: Mixtures, summary: Summary, objective: str) -> Array:
    """With the components integrated out: jointly, the mode would make them all alike."""
    from scipy.optimize import minimize_scalar

    prior, shared, d = sampler.prior, mixture.shared[0].copy(), sampler.d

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
    full = summary[0] >= min(0.5, summary[0].max())
    precisions = np.linalg.inv(symmetric(scales[full]) / nus[full, None, None])
    gaps, rates, unused = centres[full] - prior.centre, prior.rates.copy(), d - prior.block
    squares = np.einsum("ki,kij,kj", gaps, precisions, gaps)
    rates[KAPPA] += (squares + np.sum(d / (shared[KAPPA] + summary[1][full]))) / 2
    traces = factors.diagonal(precisions).sum(axis=0) / (full.sum() if prior.tied else 1)
    stretch = (shared[NU] - unused) / (prior.floors[NU] - unused)
    rates[SCALE:] += stretch * traces[: len(rates) - SCALE] / 2
    which = np.r_[KAPPA, SCALE : len(rates)]
    shapes = _shapes(sampler, shared, int(full.sum()))[which]
    logs = [log_gamma_integral(shapes + up, rates[which], prior.floors[which]) for up in (1, 0)]
    shared[which] = np.exp(logs[0] - logs[1])
    return shared


def _shapes(sampler: Sampler, shared: Array, occupied: int) -> Array:
    """Of the Gamma posteriors of kappa and the scale, given so many components."""
    prior, shapes = sampler.prior, sampler.prior.shapes.copy()
    shapes[KAPPA] += occupied * sampler.d / 2
    shapes[SCALE:] += (1 if prior.tied else occupied) * (shared[NU] - sampler.d + prior.block) / 2
    return shapes


def _log_prior_of_mode(sampler: Sampler, mixture: Mixtures) -> float:
    """As a density of the weights and covariances, and not of the free vector."""
    prior = sampler.prior
    powers = (2 * prior.block - np.arange(sampler.d) % prior.block) / prior.copies(sampler.k)
    jacobian = np.sum(np.log(factors.diagonal(mixture.roots)) * powers) - mixture.log_weights.sum()
    return float(sampler.coordinates.log_prior(mixture)[0] + jacobian)
