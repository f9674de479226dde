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
MOST_SE = 0.2
FINITE_NATS = 1e9
IMPLAUSIBLE_NATS = 15.0
LEAST_OVERLAP = 40
"""The effective number of terms that each of the two averages needs."""


@dataclass(frozen=True)
class Bridged:
    log: float
    se: float
    doubts: tuple[str, ...] = ()
    how: str = ""
    """A sentence that says how it was found."""
    futile: bool = False
    """Whether it is known that more draws would not improve it."""

    def meets(self, target_se: float) -> bool:
        return self.se <= target_se and not self.doubts


def bridge_to_target(
    rounds: Iterable[Bridged], target_se: float, most_se: float = MOST_SE, floor: float = -np.inf
) -> Evidence:
    """The first of these estimates that meets the target or is futile; failing that, the last.

    `rounds` is a generator that draws more for each, and ends when its budget does. A log evidence
    that is three errors below `floor` is sharp enough, whatever its error.
    """
    for found in rounds:
        hopeless = found.log + 3 * found.se < floor
        if found.meets(target_se) or found.futile or hopeless:
            break
    if found.futile:
        why = "More draws would not help."
    elif hopeless and found.se > target_se:
        why = "It is too far behind to need a sharper figure."
    else:
        why = stopping_note(found.se, target_se)
    note = " ".join([found.how, why, *found.doubts])
    return Evidence(found.log, found.se, "bridge", found.meets(max(most_se, target_se)), note)


def stopping_note(se: float, target_se: float) -> str:
    """Why an estimator stopped drawing."""
    if se <= target_se:
        return f"The error met its target of {target_se:g}."
    return f"The budget was spent before the error met its target of {target_se:g}."


def bridge_ratios(at_posterior: Array, at_proposal: Array) -> Bridged:
    """The estimate from log(unnormalised posterior / proposal) at draws of each.

    `at_posterior` is (chain, draw); `at_proposal` is a vector, from independent draws.
    """
    usable = np.isfinite(at_posterior).all() and np.isfinite(at_proposal).any()
    if not usable or np.isnan(at_proposal).any():
        return Bridged(np.nan, np.inf, ("The density is not finite at the draws.",))
    middle = np.median(at_proposal[np.isfinite(at_proposal)])
    at_posterior = np.clip(at_posterior, middle - FINITE_NATS, middle + FINITE_NATS)
    at_proposal = np.minimum(at_proposal, middle + FINITE_NATS)
    size = min(effective_size(at_posterior), at_posterior.size)
    log, own, other, shared = _solve(at_posterior.ravel(), at_proposal, size)
    own = own.reshape(at_posterior.shape)
    own_size = min(effective_size(own), own.size)
    variance = own.var() / own.mean() ** 2 / own_size + other.var() / other.mean() ** 2 / other.size

    doubts = []
    # Both kinds of term are bounded, so a heavy tail shows as a few terms carrying the average.
    overlap = min(_carriers(own) * own_size / own.size, _carriers(other), 4 * shared)
    if overlap < LEAST_OVERLAP:
        doubts.append(
            f"The estimate rests on about {overlap:.0f} draws in the tails, and needs "
            f"{LEAST_OVERLAP}: the posterior is too far from the proposal."
        )
    # The ratios average to the integral, so by Markov's inequality none can be far above it.
    elif at_proposal.max() > log + IMPLAUSIBLE_NATS:
        doubts.append("The proposal found mass that the draws have missed.")
    if len(own) > 1:
        between = own.mean(axis=1).var(ddof=1) / own.mean() ** 2 / len(own)
        within = np.mean([chain.var() / effective_size(chain[None]) for chain in own])
        expected = within / own.mean() ** 2 / len(own)
        if between > 8 * expected and between > 0.02**2:
            doubts.append("The chains give different estimates, so they have not mixed.")
            variance = max(variance, between)
    return Bridged(log, float(np.sqrt(variance)), tuple(doubts))


def warp_bridge(
    log_density: Callable[[Array], Array],
    chains: Array,
    rng: np.random.Generator,
    guide: Gaussian | None = None,
) -> Bridged:
    """The log integral of exp(`log_density`), from (chain, draw, size) draws of it.

    The first part of each chain shapes the proposal, and only the rest is scored. `guide` is a
    candidate shape that costs no draws.
    """
    count, length, size = chains.shape
    if count * length < LEAST_DRAWS:
        return Bridged(np.nan, np.inf, (f"Bridge sampling needs at least {LEAST_DRAWS} draws.",))
    split = length // 2 if size > 20 else length // 4
    frame = _proposal(chains[:, :split].reshape(-1, size), guide)
    if frame is None:
        return Bridged(np.nan, np.inf, ("The draws do not vary in every direction.",))

    def log_ratio(z: Array) -> Array:
        # Mirroring the posterior about its mean removes its skew, and keeps its integral.
        mirrored = np.logaddexp(log_density(frame.place(z)), log_density(frame.place(-z)))
        return mirrored - np.log(2) + frame.log_det - standard_log_density(z)

    scored = frame.standardise(chains[:, split:].reshape(-1, size))
    fresh = rng.standard_normal((len(scored), size))
    return bridge_ratios(log_ratio(scored).reshape(count, -1), log_ratio(fresh))


def mixture_bridge(
    log_density: Callable[[Array], Array],
    chains: Array,
    rng: np.random.Generator,
    mixture: ModeMixture,
) -> Bridged:
    """As `warp_bridge`, from a proposal with a component for each mode."""
    count, length, size = chains.shape
    if count * length < LEAST_DRAWS:
        return Bridged(np.nan, np.inf, (f"Bridge sampling needs at least {LEAST_DRAWS} draws.",))
    seen, scored = (part.reshape(-1, size) for part in np.split(chains, [length // 4], axis=1))
    labels = mixture.labels(seen)
    counts = np.bincount(labels, minlength=len(mixture))
    frames = [
        (_proposal(seen[labels == k], frame) if counts[k] > 50 + 10 * size else None) or frame
        for k, frame in enumerate(mixture.frames)
    ]
    proposal = ModeMixture(frames, (mixture.shares + counts / len(seen)) / 2)
    fresh = proposal.sample(len(scored), rng)
    own, other = (log_density(x) - proposal.log_density(x) for x in (scored, fresh))
    return bridge_ratios(own.reshape(count, -1), other)


def _proposal(points: Array, guide: Gaussian | None) -> Gaussian | None:
    """The shape that best predicts draws it has not seen. A full covariance needs many."""

    def shapes(seen: Array) -> list[Gaussian | None]:
        mean, sd = seen.mean(axis=0), seen.std(axis=0)
        if not np.all(sd > 0):
            return [None] * 3
        guided = guide and Gaussian(mean, guide.root * guide.standardise(seen).std(axis=0))
        return [matching(seen), Gaussian(mean, sd), guided]

    cut = 3 * len(points) // 4
    fits = [
        shape.log_density(points[cut:]).mean() if shape else -np.inf
        for shape in shapes(points[:cut])
    ]
    return shapes(points)[int(np.argmax(fits))]


def _solve(own: Array, other: Array, own_size: float) -> tuple[float, Array, Array, float]:
    """The root of the bridge equation, the terms of its two averages there, and an overlap.

    That is how many of the proposal's draws could pass for the posterior's.
    """
    from scipy.optimize import brentq

    log_odds = np.log(own_size / len(other))

    def log_terms(log: float) -> tuple[Array, Array]:
        return -np.logaddexp(0, own - log + log_odds), -np.logaddexp(0, log - other - log_odds)

    def gap(log: float) -> float:
        mine, theirs = log_terms(log)
        return float(log_mean_exp(theirs) - log_mean_exp(mine) - log_odds)

    ends = own.min(), own.max(), other.max()
    log = brentq(gap, min(ends) - 60, max(ends) + 60, xtol=1e-10, maxiter=500)
    mine, theirs = log_terms(log)
    return (
        float(log),
        np.exp(mine - mine.max()),
        np.exp(theirs - theirs.max()),
        float(np.exp(theirs).sum()),
    )


def _carriers(terms: Array) -> float:
    return float(terms.sum() ** 2 / (terms**2).sum())
