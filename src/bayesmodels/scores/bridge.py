"""Bridge sampling: a normalising constant from posterior draws, with its error.

The optimal bridge is that of Meng and Wong (1996), the warp is warp-III of Meng and Schilling
(2002), and the error is that of Frühwirth-Schnatter (2004).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp
from bayesmodels.engines.diagnostics import effective_size
from bayesmodels.engines.gaussian import Gaussian, matching, standard_log_density
from bayesmodels.engines.mode_mixture import ModeMixture
from bayesmodels.problem import Evidence

LEAST_DRAWS = 100
"""With fewer, too few are left to score once some have shaped the proposal."""
MOST_SE = 0.2
"""An estimate that misses its target is still reliable up to this error, about 20% in a Bayes factor."""
FINITE_NATS = 1e9
"""Log ratios are clipped this far from their median, so that the root can be bracketed."""
IMPLAUSIBLE_NATS = 15.0
"""By Markov's inequality, a ratio is this far above the integral with probability under 3e-7."""
LEAST_OVERLAP = 40
"""The effective number of terms that each of the two averages needs, for its error to be estimated."""
MOST_VARIANCE_RATIO = 8
"""The chains' estimates may vary this many times as much as their own errors predict. Four mixed
chains exceed it less than once in 10,000."""
HARMLESS_DISAGREEMENT = 0.02
"""Chains that disagree by fewer nats than this are well inside the default target, and are not doubted."""


@dataclass(frozen=True)
class Bridged:
    """One bridge estimate of a log integral, with its standard error and any doubts."""

    log: float
    se: float
    doubts: tuple[str, ...] = ()
    how: str = ""
    """A sentence that says how it was found."""
    futile: bool = False
    """Whether it is known that more draws would not improve it."""

    def meets(self, target_se: float) -> bool:
        """Whether it is free of doubts, and at least this precise."""
        return self.se <= target_se and not self.doubts


def bridge_to_target(
    rounds: Iterable[Bridged], target_se: float, most_se: float = MOST_SE, floor: float = -np.inf
) -> Evidence:
    """Return the first of these estimates that meets the target or is futile; failing that, the last.

    `rounds` is a generator that draws more for each, and ends when its budget does. A log evidence
    that is three errors below `floor` is sharp enough, whatever its error.
    """
    for estimate in rounds:
        hopeless = estimate.log + 3 * estimate.se < floor
        if estimate.meets(target_se) or estimate.futile or hopeless:
            break
    if estimate.futile:
        why = "More draws would not help."
    elif hopeless and estimate.se > target_se:
        why = "It is too far behind to need a sharper figure."
    else:
        why = stopping_note(estimate.se, target_se)
    note = " ".join([estimate.how, why, *estimate.doubts])
    return Evidence(
        estimate.log, estimate.se, "bridge", estimate.meets(max(most_se, target_se)), note
    )


def stopping_note(se: float, target_se: float) -> str:
    """Say why an estimator stopped drawing."""
    if se <= target_se:
        return f"The error met its target of {target_se:g}."
    return f"The budget was spent before the error met its target of {target_se:g}."


def bridge_ratios(at_posterior: Array, at_proposal: Array) -> Bridged:
    """Estimate the log integral from log(unnormalised posterior / proposal) at draws of each.

    `at_posterior` is (chain, draw); `at_proposal` is a vector, from independent draws.
    """
    usable = np.isfinite(at_posterior).all() and np.isfinite(at_proposal).any()
    if not usable or np.isnan(at_proposal).any():
        return Bridged(np.nan, np.inf, ("The density is not finite at the draws.",))
    middle = np.median(at_proposal[np.isfinite(at_proposal)])
    at_posterior = np.clip(at_posterior, middle - FINITE_NATS, middle + FINITE_NATS)
    at_proposal = np.minimum(at_proposal, middle + FINITE_NATS)
    ess = min(effective_size(at_posterior), at_posterior.size)
    log_integral, posterior_terms, proposal_terms, passing = _solve_bridge(
        at_posterior.ravel(), at_proposal, ess
    )
    posterior_terms = posterior_terms.reshape(at_posterior.shape)
    terms_ess = min(effective_size(posterior_terms), posterior_terms.size)
    variance = (
        posterior_terms.var() / posterior_terms.mean() ** 2 / terms_ess
        + proposal_terms.var() / proposal_terms.mean() ** 2 / proposal_terms.size
    )

    doubts = []
    # Both kinds of term are bounded, so a heavy tail shows as a few terms carrying the average.
    overlap = min(
        _effective_count(posterior_terms) * terms_ess / posterior_terms.size,
        _effective_count(proposal_terms),
        4 * passing,
    )
    if overlap < LEAST_OVERLAP:
        doubts.append(
            f"The estimate rests on about {overlap:.0f} draws in the tails, and needs "
            f"{LEAST_OVERLAP}: the posterior is too far from the proposal."
        )
    # The ratios average to the integral, so by Markov's inequality none can be far above it.
    elif at_proposal.max() > log_integral + IMPLAUSIBLE_NATS:
        doubts.append("The proposal found mass that the draws have missed.")
    if len(posterior_terms) > 1:
        between = (
            posterior_terms.mean(axis=1).var(ddof=1)
            / posterior_terms.mean() ** 2
            / len(posterior_terms)
        )
        within = np.mean([chain.var() / effective_size(chain[None]) for chain in posterior_terms])
        expected = within / posterior_terms.mean() ** 2 / len(posterior_terms)
        if between > MOST_VARIANCE_RATIO * expected and between > HARMLESS_DISAGREEMENT**2:
            doubts.append("The chains give different estimates, so they have not mixed.")
            variance = max(variance, between)
    return Bridged(log_integral, float(np.sqrt(variance)), tuple(doubts))


def warp_bridge(
    log_density: Callable[[Array], Array],
    chains: Array,
    rng: np.random.Generator,
    guide: Gaussian | None = None,
    thin: int = 1,
) -> Bridged:
    """Estimate the log integral of exp(`log_density`), from (chain, draw, size) draws of it.

    The first part of each chain shapes the proposal, and only every `thin`-th of the rest is scored.
    `guide` is a
    candidate shape that costs no draws.
    """
    count, length, size = chains.shape
    if count * length < LEAST_DRAWS:
        return Bridged(np.nan, np.inf, (f"Bridge sampling needs at least {LEAST_DRAWS} draws.",))
    # In many dimensions, a covariance needs more of the draws.
    split = length // 2 if size > 20 else length // 4
    frame = _best_proposal(chains[:, :split].reshape(-1, size), guide)
    if frame is None:
        return Bridged(np.nan, np.inf, ("The draws do not vary in every direction.",))

    def log_ratio(z: Array) -> Array:
        # Mirroring the posterior about its mean removes its skew, and keeps its integral.
        mirrored = np.logaddexp(log_density(frame.place(z)), log_density(frame.place(-z)))
        return mirrored - np.log(2) + frame.log_det - standard_log_density(z)

    scored = frame.standardise(chains[:, split::thin].reshape(-1, size))
    fresh = rng.standard_normal((len(scored), size))
    return bridge_ratios(log_ratio(scored).reshape(count, -1), log_ratio(fresh))


def mixture_bridge(
    log_density: Callable[[Array], Array],
    chains: Array,
    rng: np.random.Generator,
    mixture: ModeMixture,
) -> Bridged:
    """Estimate the log integral as `warp_bridge` does, but from a proposal with a component for
    each mode.

    A component is reshaped by the first draws if enough of them fall in it.
    """
    count, length, size = chains.shape
    if count * length < LEAST_DRAWS:
        return Bridged(np.nan, np.inf, (f"Bridge sampling needs at least {LEAST_DRAWS} draws.",))
    shaping, scored = (part.reshape(-1, size) for part in np.split(chains, [length // 4], axis=1))
    labels = mixture.labels(shaping)
    counts = np.bincount(labels, minlength=len(mixture))
    frames = [
        (_best_proposal(shaping[labels == k], frame) if counts[k] > 50 + 10 * size else None)
        or frame
        for k, frame in enumerate(mixture.frames)
    ]
    proposal = ModeMixture(frames, (mixture.shares + counts / len(shaping)) / 2)
    fresh = proposal.sample(len(scored), rng)
    at_posterior, at_proposal = (log_density(x) - proposal.log_density(x) for x in (scored, fresh))
    return bridge_ratios(at_posterior.reshape(count, -1), at_proposal)


def _best_proposal(points: Array, guide: Gaussian | None) -> Gaussian | None:
    """Fit a Gaussian to (count, size) points, with the shape that best predicts a held-out quarter.

    The candidates are a full covariance, which needs many points, a diagonal one, and the guide's.
    """

    def shapes(seen: Array) -> list[Gaussian | None]:
        mean, sd = seen.mean(axis=0), seen.std(axis=0)
        if not np.all(sd > 0):
            return [None] * 3
        guided = guide and Gaussian(mean, guide.root * guide.standardise(seen).std(axis=0))
        return [matching(seen), Gaussian(mean, sd), guided]

    cut = 3 * len(points) // 4
    held_out_scores = [
        shape.log_density(points[cut:]).mean() if shape else -np.inf
        for shape in shapes(points[:cut])
    ]
    return shapes(points)[int(np.argmax(held_out_scores))]


def _solve_bridge(
    at_posterior: Array, at_proposal: Array, posterior_ess: float
) -> tuple[float, Array, Array, float]:
    """Solve Meng and Wong's equation for the log integral Z, from the log ratios r at both sets of draws.

    With s the posterior's effective draws over the proposal's number, the mean of 1 / (1 + s
    r / Z) over the posterior, times s, equals that of 1 / (1 + Z / (s r)) over the proposal. It
    returns log Z, the terms of those two means, and how many of the proposal's draws could pass
    for the posterior's.
    """
    from scipy.optimize import brentq

    log_odds = np.log(posterior_ess / len(at_proposal))

    def log_terms(log: float) -> tuple[Array, Array]:
        return -np.logaddexp(0, at_posterior - log + log_odds), -np.logaddexp(
            0, log - at_proposal - log_odds
        )

    def imbalance(log: float) -> float:
        posterior_logs, proposal_logs = log_terms(log)
        return float(log_mean_exp(proposal_logs) - log_mean_exp(posterior_logs) - log_odds)

    ends = at_posterior.min(), at_posterior.max(), at_proposal.max()
    log = brentq(imbalance, min(ends) - 60, max(ends) + 60, xtol=1e-10, maxiter=500)
    posterior_logs, proposal_logs = log_terms(log)
    return (
        float(log),
        np.exp(posterior_logs - posterior_logs.max()),
        np.exp(proposal_logs - proposal_logs.max()),
        float(np.exp(proposal_logs).sum()),
    )


def _effective_count(terms: Array) -> float:
    """Return Kish's effective number of these positive terms."""
    return float(terms.sum() ** 2 / (terms**2).sum())
