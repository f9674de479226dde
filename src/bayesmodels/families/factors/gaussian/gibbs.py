"""Gibbs chains for a factor model, and the evidence from their draws. Neither needs PyMC."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Protocol

import numpy as np

from bayesmodels.core.arrays import Array, Draws, merge_chains
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.chains import advance_all, run_until_mixed
from bayesmodels.engines.diagnostics import ENOUGH, check_chains
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.prior import GibbsPrior
from bayesmodels.numerics.gap_patterns import CompressedRows
from bayesmodels.problem import Chain
from bayesmodels.scores.bridge import Bridged, warp_bridge

WARM_UP = 150
"""The sweeps that are discarded. Chains start near the posterior, so a few would mostly do."""
AIMING_SHARE = 0.05
"""The share of the engine's budget that may be spent to reach the usual standard of mixing."""
START_SPREAD = 2.0
"""Chains start about this many posterior sds from its middle, so that R-hat can see slow mixing."""


class IdentifiedPosterior(Protocol):
    """The posterior with the rotation integrated out, in coordinates that make it near N(0, I).

    `points` always have the shape (draws, size).
    """

    @property
    def size(self) -> int:
        """The number of coordinates."""

    def log_density(self, points: Array) -> Array:
        """Give the unnormalised log density, whose integral is the evidence. Shape (draws,)."""

    def parameters(self, points: Array, rng: np.random.Generator) -> FactorParameters:
        """Convert points to parameters, drawing any that the coordinates leave out."""

    def points(self, parameters: FactorParameters) -> Array:
        """Convert parameters, with their loadings in any rotation, to points."""


@dataclass(frozen=True, eq=False)
class FactorSampler:
    """The Gibbs sampler of one model and table. `gibbs_kernel.py` describes a sweep."""

    rows: CompressedRows
    """The scaled data, with the prior of the mean as one more row."""
    k: int
    prior: GibbsPrior
    rounds: int
    """How often a sweep draws the loadings and noise, for each time that it draws the gaps."""
    posterior: IdentifiedPosterior
    """It gives the chains their starts, and bridge sampling its density."""
    scoring_thin: ClassVar[int] = 1
    """A bridge scores one in so many draws."""

    @cached_property
    def cost(self) -> float:
        """Roughly the nanoseconds that a sweep takes."""
        values, k = self.rows.values, self.k
        count, width = values.shape
        is_tall = count > 2 * width
        gaps = np.isnan(values).sum(axis=1)
        filling = values.size * (3 + k / 4 + width / 10) + np.sum(200 * gaps + gaps**3 / 3)
        length = width if is_tall else count
        if self.prior.tied:
            one_round = 3000 + width * (250 + (k + 1) * (60 + 2 * length)) + 2 * k**3
        else:
            one_round = width * (800 + (k + 2) ** 2 * (25 + length / 2))
        return float(filling + self.rounds * one_round)

    def chain(self, rng: np.random.Generator) -> "FactorChain":
        """Start one chain."""
        return FactorChain(self, rng)

    def chains(self, count: int, rng: np.random.Generator) -> list[Chain]:
        """Start so many chains, and warm them up."""
        chains: list[Chain] = [self.chain(stream) for stream in rng.spawn(count)]
        advance_all(chains, WARM_UP, 1, self.cost, "", False)
        return chains

    def sample(
        self, finish: Callable[[Draws], Draws], label: str, sampling: Sampling, budget: Budget
    ) -> Posterior:
        """Run the chains. `finish` turns their draws into the posterior's variables.

        A weak component, or an answer that few rows give, mixes slowly. So
        the whole budget is spent only to reach `ENOUGH`.
        """
        chains, to_enough = (
            self.chains(sampling.chains, sampling.rng("gibbs")),
            partial(check_chains, standard=ENOUGH),
        )
        run = partial(run_until_mixed, chains, finish, sampling, self.cost, label=label)
        _, drawn, diagnostics = run(Budget(AIMING_SHARE * budget.seconds))
        if not (diagnostics.ok or (diagnostics := to_enough(drawn)).ok) and budget.seconds:
            _, drawn, diagnostics = run(budget, check=to_enough)
        return Posterior("gibbs", "sample", drawn, diagnostics)

    def bridge(self, chains: Draws, rng: np.random.Generator) -> Bridged:
        """Estimate the log evidence from the fields of `FactorParameters`, as (chain, draw, ...)."""
        count, length = chains["mean"].shape[:2]
        points = self.posterior.points(FactorParameters(**merge_chains(chains)))
        points = points.reshape(count, length, -1)
        estimate = warp_bridge(self.posterior.log_density, points, rng, thin=self.scoring_thin)
        return replace(estimate, how=f"Bridge sampling on {count * length:,} draws.")


class FactorChain(Chain):
    """One Gibbs chain. Its draws are the fields of `FactorParameters`, in any rotation."""

    releases_gil = True

    def __init__(self, sampler: FactorSampler, rng: np.random.Generator) -> None:
        point = START_SPREAD * rng.standard_normal((1, sampler.posterior.size))
        start = sampler.posterior.parameters(point, rng)
        self.sampler, self.rng = sampler, rng
        self.state = tuple(
            np.array(part, order="C")
            for part in (start.mean[0], start.loadings[0], start.noise_variances[0, 0])
        )

    def sweep(self, kept: tuple[Array, ...], thin: int) -> None:
        """Run on, and fill the arrays in `kept` with every `thin`-th state."""
        from bayesmodels.families.factors.gaussian.gibbs_kernel import run_sweeps

        sampler = self.sampler
        run_sweeps(sampler.rows, self.state, kept, sampler.prior, thin, sampler.rounds, self.rng)

    def advance(self, draws: int, thin: int) -> Draws:
        kept = tuple(np.empty((draws, *part.shape)) for part in self.state)
        self.sweep(kept, thin)
        mean, loadings, noise = kept
        noise_sd = np.sqrt(noise[:, 0] if self.sampler.prior.tied else noise)
        return FactorParameters(mean, loadings, noise_sd).as_draws()
