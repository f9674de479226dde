"""Annealed importance sampling, for a posterior that no mixture of Student's t's can match.

Particles go from a proposal q to the posterior p through the densities q^(1 - b) p^b, as b rises from
0 to 1. At each stage they are weighted, a few are resampled, and each of those runs a Metropolis chain
all of whose states are the next particles: the waste-free sampler of Dau and Chopin (2022). The mean
weights multiply to the evidence. Separate populations are the chains of R-hat.

Short chains all miss the same outlying mass, and then agree on too low an evidence. So its error has
two parts: the spread between populations, and the change from a run with much shorter chains.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp, log_sum_exp
from bayesmodels.core.records import field_values
from bayesmodels.engines.base import Budget
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.mode_mixture import ModeMixture
from bayesmodels.engines.proposal import Proposal
from bayesmodels.engines.weighted_draws import OVERHEAD
from bayesmodels.problem import Batched, Evidence

POPULATIONS = 8
"""Their spread gives the error of the evidence to within about a quarter."""
WALKERS = 32
"""The chains in each population. All take a step together, in one call of the density."""
LENGTHS = (4, 16, 64, 256, 1024)
"""The steps of each chain at each stage, in successive runs. The evidence's shortfall about halves
from one to the next, so the last change is about as large as the shortfall that remains."""
KEPT_SHARE = 0.4
"""Each stage is as long as leaves this share of the particles effective."""
WIDE_SHARE, WIDE_SD = 0.25, 2.0
"""Of the first particles, these come from all plausible coordinates, to find mass far from any peak."""
MOST_STAGES = 100
"""A sharp posterior needs about twenty. The last allowed stage goes all the way, and its error shows it."""
JUMPS = 3
"""Of so many moves, all but one are jumps. Steps are slower, but get out of where jumps seldom go."""
STEP_SIZES = np.array([0.15, 0.5, 1.0])
"""Multiples of the step that is best for a normal target. Short ones get through narrow parts."""
MOST_SE = 0.5
"""In nats. With a larger spread between populations, the spread itself cannot be trusted."""


@dataclass(frozen=True, eq=False)
class Particles:
    """States of the chains, each with its log density under the proposal and the posterior.

    `points` are (populations, walkers, steps, size), and the densities lack the last axis.
    """

    points: Array
    log_proposal: Array
    log_posterior: Array

    @property
    def log_ratios(self) -> Array:
        """log(p / q), as (populations, particles)."""
        return (self.log_posterior - self.log_proposal).reshape(len(self.points), -1)

    def resampled(self, log_weights: Array, count: int, rng: np.random.Generator) -> "Particles":
        """Choose so many particles from each population, by systematic resampling."""
        shares = np.cumsum(np.exp(log_weights - log_sum_exp(log_weights, axis=1)[:, None]), axis=1)
        levels = (rng.random((len(shares), 1)) + np.arange(count)) / count
        chosen = np.minimum(list(map(np.searchsorted, shares, levels)), shares.shape[1] - 1)
        walkers, steps = np.divmod(chosen[..., None], self.points.shape[2])
        which = np.arange(len(shares))[:, None, None], walkers, steps
        return Particles(self.points[which], self.log_proposal[which], self.log_posterior[which])


@dataclass(frozen=True, eq=False)
class Path:
    """The densities q^(1 - power) p^power, from the proposal q to the posterior p."""

    batched: Batched
    proposal: Proposal

    def walk(
        self,
        power: float,
        starts: Particles,
        guide: "Guide",
        steps: int,
        thin: int,
        rng: np.random.Generator,
    ) -> Particles:
        """Run a Metropolis chain from each start, and keep so many states, `thin` apart."""
        shape, kept = starts.points.shape[:2], []
        points = starts.points.reshape(-1, starts.points.shape[-1])
        log_q, log_p = starts.log_proposal.ravel(), starts.log_posterior.ravel()
        for step in range(1, steps * thin + 1):
            new, log_odds = (guide.jump if step % JUMPS else guide.step)(points, rng)
            new_q, new_p = self.proposal.log_density(new), self.batched.values(new)
            log_odds += (1 - power) * (new_q - log_q) + power * (new_p - log_p)
            moves = np.log(rng.random(len(new))) < log_odds
            points = np.where(moves[:, None], new, points)
            log_q, log_p = np.where(moves, new_q, log_q), np.where(moves, new_p, log_p)
            if step % thin == 0:
                kept.append((points, log_q, log_p))
        parts = (np.stack(part, axis=1) for part in zip(*kept, strict=True))
        return Particles(*(part.reshape(*shape, *part.shape[1:]) for part in parts))


@dataclass(frozen=True, eq=False)
class Guide:
    """Recent particles and mixtures that are fitted to them, which shape the chains' moves.

    Each half of the populations is guided by the other half. A mixture is too dense at the very
    particles that it was fitted to, so their own jumps would drain the posterior's tails.
    A move gives the proposed points, and the log of the Hastings ratio for each.
    """

    points: Array
    """For each half, the other's particles. Shape (2, particles, size)."""
    mixtures: tuple[Proposal, ...]

    @classmethod
    def of(cls, particles: Particles, earlier: tuple[Proposal, ...]) -> "Guide":
        others = particles.points.reshape(2, -1, particles.points.shape[-1])[::-1]
        mixtures = (
            mixture.adapted(points, np.ones(len(points)), grow=True)
            for mixture, points in zip(earlier, others, strict=True)
        )
        return cls(others, tuple(mixtures))

    def jump(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Propose a fresh draw from the mixture, which crosses the posterior at once."""
        proposed, log_ratios = [], []
        for mixture, half in zip(self.mixtures, np.split(points, 2), strict=True):
            new, log_densities = mixture.sample(len(half), rng)
            proposed.append(new)
            log_ratios.append(mixture.log_density(half) - log_densities)
        return np.vstack(proposed), np.concatenate(log_ratios)

    def step(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Add a multiple of the difference of two particles (ter Braak 2006), to explore nearby."""
        count, size = points.shape
        halves = np.repeat([0, 1], count // 2)
        first, second = self.points[halves, rng.integers(self.points.shape[1], size=(2, count))]
        lengths = rng.choice(STEP_SIZES, (count, 1)) * 2.38 / np.sqrt(2 * size)
        return points + lengths * (first - second), np.zeros(count)


@dataclass(frozen=True, eq=False)
class Annealed:
    """Particles that have reached the posterior, and each population's estimate of the log evidence."""

    path: Path
    guide: Guide
    particles: Particles
    log_evidences: Array
    stages: int
    change: float = 0.0
    """How far the log evidence is from that of the run before, whose chains were shorter."""

    @property
    def evidence(self) -> Evidence:
        log = float(log_mean_exp(self.log_evidences))
        spread = float(np.std(self.log_evidences, ddof=1) / np.sqrt(POPULATIONS))
        count = self.particles.log_posterior.size
        note = f"Annealed importance sampling of {count:,} particles, in {self.stages} stages."
        if not (reliable := bool(spread <= MOST_SE)):
            note += " Its separate populations disagree."
        se = float(np.hypot(spread, self.change))
        return Evidence(log, se, "importance", reliable, note)

    def run_on(self, steps: int, thin: int, rng: np.random.Generator) -> "Annealed":
        """Continue the chains on the posterior itself, and keep so many states, `thin` apart."""
        ends = Particles(*(part[:, :, -1:] for part in field_values(self.particles).values()))
        guide = Guide.of(self.particles, self.guide.mixtures)
        return replace(
            self, guide=guide, particles=self.path.walk(1.0, ends, guide, steps, thin, rng)
        )


def anneal(
    batched: Batched, target_se: float, budget: Budget, rng: np.random.Generator
) -> Annealed | None:
    """Anneal at least twice, with ever longer chains, until the evidence's error meets the target.

    Each run after the second must fit in the budget. None if the particles find no density.
    """
    last = _run(batched, LENGTHS[0], rng)
    for steps in LENGTHS[1:]:
        if last is None or (longer := _run(batched, steps, rng)) is None:
            return None
        last = replace(longer, change=longer.evidence.log - last.evidence.log)
        next_points = LENGTHS[1] / LENGTHS[0] * steps * POPULATIONS * WALKERS * (last.stages + 1)
        if last.evidence.se <= target_se or not budget.allows(next_points, batched.cost + OVERHEAD):
            break
    return last


def _run(batched: Batched, steps: int, rng: np.random.Generator) -> Annealed | None:
    """Anneal with chains of so many steps at each stage. None if a population finds no density."""
    path, shape = Path(batched, _first_proposal(batched)), (POPULATIONS, WALKERS, steps)
    points, log_proposal = path.proposal.sample(int(np.prod(shape)), rng)
    particles = Particles(
        points.reshape(*shape, -1),
        log_proposal.reshape(shape),
        batched.values(points).reshape(shape),
    )
    if not np.isfinite(particles.log_ratios).any(axis=1).all():
        return None
    power, stages, log_evidences = 0.0, 0, np.zeros(POPULATIONS)
    mixtures: tuple[Proposal, ...] = (path.proposal, path.proposal)
    while power < 1:
        stages += 1
        rise = 1 - power if stages == MOST_STAGES else _next_rise(particles.log_ratios, 1 - power)
        log_weights, power = rise * particles.log_ratios, min(power + rise, 1.0)
        log_evidences += log_mean_exp(log_weights.T)
        guide = Guide.of(particles.resampled(log_weights, WALKERS * steps, rng), mixtures)
        mixtures = guide.mixtures
        particles = path.walk(
            power, particles.resampled(log_weights, WALKERS, rng), guide, steps, 1, rng
        )
    return Annealed(path, guide, particles, log_evidences, stages)


def _first_proposal(batched: Batched) -> Proposal:
    peaks = [Gaussian(mean, root) for mean, root in batched.peaks]
    body = Proposal.at(peaks, batched.values(np.array([peak.mean for peak in peaks]))).body
    wide = Gaussian(np.zeros(body.size), WIDE_SD * np.eye(body.size))
    shares = np.append((1 - WIDE_SHARE) * body.shares, WIDE_SHARE)
    return Proposal(ModeMixture([*peaks, wide], shares))


def _next_rise(log_ratios: Array, most: float) -> float:
    """Return the largest rise in the power, on a ladder, that keeps enough effective particles."""
    finite = log_ratios[np.isfinite(log_ratios)]
    for rise in most * 0.7 ** np.arange(100):
        weights = np.exp(rise * (finite - finite.max()))
        if weights.sum() ** 2 >= KEPT_SHARE * len(finite) * (weights @ weights):
            break
    return float(rise)
