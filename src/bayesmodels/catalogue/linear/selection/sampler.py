"""A Markov chain over models and g, with the coefficients and the noise integrated out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.catalogue.linear.selection import kernel
from bayesmodels.catalogue.linear.selection.submodels import Submodels, distinct_rows
from bayesmodels.core.arrays import Array, Draws, log_sum_exp
from bayesmodels.engines.base import Budget
from bayesmodels.engines.chains import PIECE_COST
from bayesmodels.problem import Chain, Evidence, Sweeps
from bayesmodels.scores.bridge import Bridged, bridge_ratios, bridge_to_target
from bayesmodels.scores.longer_runs import bridges_on_longer_runs

WARMUP, PARTNERS = 200, 3
TILTS = np.array([-1.5, -0.7, 0.0, 0.0, 0.6, 1.2])
"""Shifts of every term's log odds, which let a proposal's size vary as the posterior's does."""
BUDGET = Budget(25.0)
"""For all the further runs that the evidence may make."""


class ModelChain(Chain):
    releases_gil = True

    def __init__(self, sampler: "Sampler", start: Array, rng: np.random.Generator) -> None:
        self.given, self.rng, self.g = sampler.given, rng, sampler.submodels.weighing.typical_g
        self.state = kernel.new_state(self.given, start)
        piece = int(np.clip(PIECE_COST / sampler.cost(start.sum()), 1, 20))
        for _ in range(0, WARMUP, piece):
            self.advance(1, piece)

    def advance(self, draws: int, thin: int) -> Draws:
        models, gs = np.empty((draws, len(self.state.model)), bool), np.empty(draws)
        kernel.advance(self.given, self.state, self.g, thin, models, gs, self.rng)
        self.g = float(gs[-1])
        return {"included": models, "g": gs}


@dataclass(frozen=True, eq=False)
class Sampler:
    submodels: Submodels

    @cached_property
    def given(self) -> kernel.Given:
        submodels, space = self.submodels, self.submodels.space
        starts = np.append(0, np.cumsum(space.widths))
        unit = submodels.unit[:, :-1]
        likeness = np.abs(unit.T @ unit)
        for axis in (0, 1):
            likeness = np.maximum.reduceat(likeness, starts[:-1], axis)
        np.fill_diagonal(likeness, -1)
        nearest = np.argsort(-likeness[np.ix_(space.free, space.free)], axis=1, kind="stable")
        return kernel.Given(
            np.ascontiguousarray(submodels.unit.T),
            starts,
            np.ascontiguousarray(space.needs),
            np.ascontiguousarray(space.needs.T),
            space.needs.any(axis=0) | space.needs.any(axis=1),
            space.free,
            np.ascontiguousarray(space.free[nearest[:, :PARTNERS]]),
            space.log_weights,
            float(submodels.data.rows),
            float(submodels.weighing.rate),
            float(submodels.floor),
        )

    def cost(self, size: float) -> float:
        """Roughly the nanoseconds of a sweep among models with so many terms."""
        columns, rows = self.given.columns.shape
        return columns * (200 + 0.6 * rows * (4 + size * columns / len(self.given.related)))

    @cached_property
    def sweeps(self) -> Sweeps:
        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            return self.submodels.draw(draws["included"], draws["g"], rng)

        pilot = ModelChain(self, self.submodels.space.kept, np.random.default_rng(0))
        return Sweeps(self.chains, self.cost(pilot.state.model.sum()), finish)

    def chains(self, count: int, rng: np.random.Generator) -> list[ModelChain]:
        """They start from the least model to the largest, so that R-hat can see a trap."""
        space, chains = self.submodels.space, []
        for size, own in zip(
            np.linspace(0, space.most, count).astype(int), rng.spawn(count), strict=True
        ):
            start = space.kept.copy()
            start[own.permutation(space.free)[:size]] = True
            chains.append(ModelChain(self, start & space.eligible(start[None])[0], own))
        return chains

    def measure(self, models: Array) -> tuple[Array, Array]:
        """Each model's rank and 1 - R^2."""
        ranks, left = np.empty(len(models), np.int64), np.empty(len(models))
        state = kernel.new_state(self.given, models[0])
        kernel.measure(self.given, state, np.ascontiguousarray(models), ranks, left)
        return ranks, left

    def log_posterior(self, models: Array) -> Array:
        """The prior weight times the Bayes factor against the intercept alone."""
        space, (distinct, which) = self.submodels.space, distinct_rows(models)
        factors = self.submodels.weighing.log_factors(*self.measure(distinct))
        return (factors + space.log_weights[distinct[:, space.free].sum(axis=1)])[which]

    def evidence(
        self, chains: Array | None, target_se: float, rng: np.random.Generator
    ) -> Evidence:
        """By bridge sampling, from these (chain, draw, term) models and then from longer runs."""
        log_total, error = self.submodels.space.log_total_weight(rng)

        def bridge(draws: Draws) -> Bridged:
            models = draws["included"]
            estimate = self._bridge(models, rng)
            return replace(
                estimate,
                log=estimate.log - log_total + self.submodels.log_null,
                se=float(np.hypot(estimate.se, error)),
                how=f"Bridge sampling on {models[..., 0].size:,} draws of models.",
            )

        in_hand = {"included": chains} if chains is not None and chains.shape[1] >= 100 else None
        rounds = bridges_on_longer_runs(bridge, in_hand, self.sweeps, BUDGET, rng)
        return bridge_to_target(rounds, target_se)

    def _bridge(self, chains: Array, rng: np.random.Generator) -> Bridged:
        """Half of the proposal repeats earlier draws. The rest picks terms one by one."""
        space = self.submodels.space
        seen, scored = (np.concatenate(half) for half in np.array_split(chains, 2, axis=1))
        odds = np.log((seen.sum(0) + 0.5) / ((space.eligible(seen) & ~seen).sum(0) + 0.5))
        logits = odds[space.free] + TILTS[:, None]
        fresh = np.tile(space.kept, (len(scored), 1))
        noise = rng.logistic(size=(len(fresh), len(space.free)))
        fresh[:, space.free] = noise < logits[rng.integers(len(TILTS), size=len(fresh))]
        fresh &= space.eligible(fresh)
        repeats = rng.random(len(fresh)) < 0.5
        fresh[repeats] = rng.choice(seen, repeats.sum())

        both = np.concatenate([scored, fresh])
        which = distinct_rows(np.concatenate([seen, both]))[1]
        shares = np.bincount(which[: len(seen)], minlength=which.max() + 1)[which[len(seen) :]]
        each = both[:, space.free] @ logits.T
        each -= space.eligible(both)[:, space.free] @ np.logaddexp(0, logits).T
        with np.errstate(divide="ignore"):
            picked = log_sum_exp(each, axis=1) - np.log(len(TILTS))
            proposal = np.logaddexp(picked, np.log(shares / len(seen))) - np.log(2)
        own, other = np.split(self.log_posterior(both) - proposal, 2)
        return bridge_ratios(own.reshape(len(chains), -1), other)
