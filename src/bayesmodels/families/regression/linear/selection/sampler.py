"""A Markov chain over models and g, with the coefficients and the noise integrated out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, Draws, log_sum_exp
from bayesmodels.engines.base import Budget
from bayesmodels.engines.chains import PIECE_COST
from bayesmodels.families.regression.linear.selection import kernel
from bayesmodels.families.regression.linear.selection.submodels import Submodels, distinct_rows
from bayesmodels.problem import Chain, Evidence, Sweeps
from bayesmodels.scores.bridge import Bridged, bridge_ratios, bridge_to_target
from bayesmodels.scores.longer_runs import bridges_on_longer_runs

WARMUP = 200
"""The sweeps that are discarded. Each offers every term, so the start is soon forgotten."""
LONGEST_PIECE = 20
"""The most warm-up sweeps in one compiled call, between which a run can be interrupted."""
PARTNERS = 3
"""The most correlated terms with which each may swap. More would make each swap rarer."""
FEWEST_BRIDGE_DRAWS = 100
"""Shorter chains than this are too short to halve for a bridge, and new ones are run."""
TILTS = np.array([-1.5, -0.7, 0.0, 0.0, 0.6, 1.2])
"""Shifts of every term's log odds, which let a proposal's size vary as the posterior's does."""
BUDGET = Budget(25.0)
"""The time for all the further runs that the evidence may make to reach its target error."""


class ModelChain(Chain):
    """One chain, whose state is a model and g."""

    releases_gil = True

    def __init__(self, sampler: "SubsetSampler", start: Array, rng: np.random.Generator) -> None:
        self.inputs, self.rng, self.g = (
            sampler.inputs,
            rng,
            sampler.submodels.bayes_factors.typical_g,
        )
        self.qr = kernel.empty_factorisation(self.inputs, start)
        piece = int(np.clip(PIECE_COST / sampler.cost(start.sum()), 1, LONGEST_PIECE))
        for _ in range(0, WARMUP, piece):
            self.advance(1, piece)

    def advance(self, draws: int, thin: int) -> Draws:
        """Return so many further draws of the model and g, with `thin` sweeps for each."""
        models, g_draws = np.empty((draws, len(self.qr.model)), bool), np.empty(draws)
        kernel.advance(self.inputs, self.qr, self.g, thin, models, g_draws, self.rng)
        self.g = float(g_draws[-1])
        return {"included": models, "g": g_draws}


@dataclass(frozen=True, eq=False)
class SubsetSampler:
    """The sampler of a selection with too many models to list, and its estimate of the evidence."""

    submodels: Submodels

    @cached_property
    def inputs(self) -> kernel.SweepInputs:
        """The arrays that the kernels read."""
        submodels, space = self.submodels, self.submodels.space
        starts = np.append(0, np.cumsum(space.widths))
        unit = submodels.unit_columns[:, :-1]
        correlations = np.abs(unit.T @ unit)
        for axis in (0, 1):
            correlations = np.maximum.reduceat(correlations, starts[:-1], axis)
        np.fill_diagonal(correlations, -1)
        nearest = np.argsort(-correlations[np.ix_(space.free, space.free)], axis=1, kind="stable")
        return kernel.SweepInputs(
            np.ascontiguousarray(submodels.unit_columns.T),
            starts,
            np.ascontiguousarray(space.needs),
            np.ascontiguousarray(space.needs.T),
            space.needs.any(axis=0) | space.needs.any(axis=1),
            space.free,
            np.ascontiguousarray(space.free[nearest[:, :PARTNERS]]),
            space.log_weights,
            float(submodels.data.rows),
            float(submodels.bayes_factors.g_rate),
            float(submodels.least_unexplained),
        )

    def cost(self, size: float) -> float:
        """Return roughly the nanoseconds of a sweep among models with `size` terms."""
        columns, rows = self.inputs.columns.shape
        return columns * (200 + 0.6 * rows * (4 + size * columns / len(self.inputs.related)))

    @cached_property
    def sweeps(self) -> Sweeps:
        """The Gibbs sampler, whose cost is judged at the size of model that a pilot chain reaches."""

        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            return self.submodels.draw(draws["included"], draws["g"], rng)

        pilot = ModelChain(self, self.submodels.space.kept, np.random.default_rng(0))
        return Sweeps(self.chains, self.cost(pilot.qr.model.sum()), finish)

    def chains(self, count: int, rng: np.random.Generator) -> list[ModelChain]:
        """Start chains at sizes from the smallest model to the largest, so that R-hat can see a trap."""
        space, chains = self.submodels.space, []
        for size, stream in zip(
            np.linspace(0, space.max_size, count).astype(int), rng.spawn(count), strict=True
        ):
            start = space.kept.copy()
            start[stream.permutation(space.free)[:size]] = True
            chains.append(ModelChain(self, start & space.eligible(start[None])[0], stream))
        return chains

    def fit_models(self, models: Array) -> tuple[Array, Array]:
        """Return the rank and 1 - R^2 of each of (models, terms) models."""
        ranks, unexplained = np.empty(len(models), np.int64), np.empty(len(models))
        qr = kernel.empty_factorisation(self.inputs, models[0])
        kernel.fit_models(self.inputs, qr, np.ascontiguousarray(models), ranks, unexplained)
        return ranks, unexplained

    def log_posterior(self, models: Array) -> Array:
        """Return the log of each model's prior weight times its Bayes factor against the intercept alone."""
        space, (distinct, which) = self.submodels.space, distinct_rows(models)
        factors = self.submodels.bayes_factors.log_factors(*self.fit_models(distinct))
        return (factors + space.log_weights[distinct[:, space.free].sum(axis=1)])[which]

    def evidence(
        self, chains: Array | None, target_se: float, rng: np.random.Generator
    ) -> Evidence:
        """Estimate the evidence by bridge sampling, on (chains, draws, terms) models and then longer runs."""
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

        in_hand = (
            {"included": chains}
            if chains is not None and chains.shape[1] >= FEWEST_BRIDGE_DRAWS
            else None
        )
        rounds = bridges_on_longer_runs(bridge, in_hand, self.sweeps, BUDGET, rng)
        return bridge_to_target(rounds, target_se)

    def _bridge(self, chains: Array, rng: np.random.Generator) -> Bridged:
        """Estimate the sum of exp(`log_posterior`) over all models.

        The first half of each chain trains the proposal, and the second is scored. Half of the
        proposal repeats training draws. The other half picks each eligible term independently, with
        its odds in training shifted by one of the `TILTS`.
        """
        space = self.submodels.space
        training, scored = (np.concatenate(half) for half in np.array_split(chains, 2, axis=1))
        log_odds = np.log(
            (training.sum(0) + 0.5) / ((space.eligible(training) & ~training).sum(0) + 0.5)
        )
        logits = log_odds[space.free] + TILTS[:, None]
        proposed = np.tile(space.kept, (len(scored), 1))
        noise = rng.logistic(size=(len(proposed), len(space.free)))
        proposed[:, space.free] = noise < logits[rng.integers(len(TILTS), size=len(proposed))]
        proposed &= space.eligible(proposed)
        repeats = rng.random(len(proposed)) < 0.5
        proposed[repeats] = rng.choice(training, repeats.sum())

        both = np.concatenate([scored, proposed])
        which = distinct_rows(np.concatenate([training, both]))[1]
        visits = np.bincount(which[: len(training)], minlength=which.max() + 1)[
            which[len(training) :]
        ]
        log_by_tilt = both[:, space.free] @ logits.T
        log_by_tilt -= space.eligible(both)[:, space.free] @ np.logaddexp(0, logits).T
        with np.errstate(divide="ignore"):
            log_independent = log_sum_exp(log_by_tilt, axis=1) - np.log(len(TILTS))
            log_proposal = np.logaddexp(log_independent, np.log(visits / len(training))) - np.log(2)
        of_posterior, of_proposal = np.split(self.log_posterior(both) - log_proposal, 2)
        return bridge_ratios(of_posterior.reshape(len(chains), -1), of_proposal)
