"""The importance engine, for few unknowns. It needs no PyMC, and compiles nothing.

It resamples weighted draws. Where the weights stay uneven, it anneals or takes Hamiltonian steps.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from bayesmodels.core.arrays import (
    Array,
    split_chains,
)
from bayesmodels.core.records import record
from bayesmodels.engines.annealing import POPULATIONS, WALKERS, Annealed, anneal
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Budget, Posterior, Sampling
from bayesmodels.engines.diagnostics import check_chains
from bayesmodels.engines.hamiltonian import hamiltonian_runs
from bayesmodels.engines.target import Target
from bayesmodels.engines.weighted_draws import (
    OVERHEAD,
    WANTED_SHARE,
    first_proposal,
    weighted_draws,
)
from bayesmodels.errors import Refusal
from bayesmodels.problem import Batched

CHEAP = Budget(0.03)
"""Work that no user would notice."""
COSTLY = Budget(1.0)
"""A density is costly if evaluating it once for each wanted effective draw takes longer than this.
Importance sampling needs several evaluations for each, so the user would wait for seconds."""
ANNEALED_SE = 0.2
"""In nats. An annealed evidence that is this sharp shows that the chains have found nearly all the mass."""
LENGTHENING_BUDGET = Budget(2.0)
"""The most work for one more run of annealing with longer chains, if the error is above `ANNEALED_SE`."""
MIXING_BUDGET = Budget(30.0)
"""For running annealed chains on until they have mixed."""


@record("Importance", eq=True)
class Importance:
    """Importance resampling from a mixture of Student's t's, which is adapted to the posterior.

    Its weights also give the evidence. If they stay uneven or heavy-tailed, it anneals where the
    model allows that. Otherwise it refuses, and "auto" goes on to NUTS.

    Examples
    --------
    >>> fit = bm.glm.fit([1, 2, 3, 4], [0, 2, 1, 7], family="poisson", method=bm.Importance())
    >>> fit.evidence().se < 0.05
    True
    """

    name: ClassVar[str] = "importance"

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        """Draw until the weights are worth the draws asked for, and resample; or else anneal."""
        rng = sampling.rng(self.name)
        wanted = WANTED_SHARE * max(sampling.total, DEFAULT_CHAINS * DEFAULT_DRAWS)
        if CHEAP.allows(2 * wanted, target.batched.cost):  # fewer repeats, at no cost to speak of
            wanted *= 2
        elif _is_costly(target.batched, wanted) and sampling.fixed_draws is None:
            wanted /= 2  # still four times what the diagnostics ask for
        try:
            weighted = weighted_draws(target, wanted, rng, hasty=bool(target.batched.gradient))
        except Refusal:
            batched = target.batched
            if batched.may_anneal:
                if annealed := anneal(batched, ANNEALED_SE, LENGTHENING_BUDGET, rng):
                    return _annealed_posterior(annealed, target, sampling, rng)
            if batched.gradient and (moved := _hamiltonian_posterior(target, sampling, rng)):
                return moved
            raise
        chosen = weighted.resampled(sampling.total, rng)
        posterior = _posterior_at(
            weighted.points[chosen], weighted.log_densities[chosen], target, sampling, rng
        )
        diagnostics = replace(posterior.diagnostics, pareto_k=weighted.pareto_k)
        return replace(
            posterior,
            diagnostics=diagnostics.adding(note=weighted.note),
            evidence=weighted.evidence,
        )


def _is_costly(batched: Batched, points: float) -> bool:
    """Whether so many points are slow to weigh, with no cheaper surrogate to weigh them by."""
    return batched.shortcuts is None and not COSTLY.allows(points, batched.cost)


def _posterior_at(
    points: Array,
    log_densities: Array,
    target: Target,
    sampling: Sampling,
    rng: np.random.Generator,
    independent: bool = True,
) -> Posterior:
    """Return the posterior whose draws are these (draws, size) points, with their diagnostics."""
    draws = target.finish(target.batched.sample(points, rng), rng)
    chains, shape = split_chains(draws, sampling.chains), (sampling.chains, sampling.draws)
    latent = target.problem.description.latent  # each is drawn anew, given the rest
    checked = {name: values for name, values in chains.items() if name not in latent}
    return Posterior(
        Importance.name,
        "sample",
        chains,
        check_chains(checked, independent=independent),
        points.reshape(*shape, -1),
        stats={"lp": log_densities.reshape(shape)},
    )


def _hamiltonian_posterior(
    target: Target, sampling: Sampling, rng: np.random.Generator
) -> Posterior | None:
    """Return the first run of Hamiltonian chains that passes the checks, if any does."""
    batched = target.batched
    start = first_proposal(replace(batched, peaks=batched.peaks[:1]))
    for points, log_densities in hamiltonian_runs(batched, start, sampling.total, rng):
        posterior = _posterior_at(points, log_densities, target, sampling, rng, independent=False)
        if posterior.diagnostics.ok:
            note = "The weights were uneven, so the draws come from Hamiltonian steps."
            return replace(posterior, diagnostics=posterior.diagnostics.adding(note=note))
    return None


def _annealed_posterior(
    annealed: Annealed, target: Target, sampling: Sampling, rng: np.random.Generator
) -> Posterior:
    """Run the annealed chains on, ever more thinned, until they pass the checks or the budget ends."""
    evidence, walkers = annealed.evidence, POPULATIONS * WALKERS
    steps, thin = -(-sampling.total // walkers), 3
    while True:
        annealed = annealed.run_on(steps, thin, rng)
        particles = annealed.particles
        kept = np.linspace(0, walkers * steps - 1, sampling.total).astype(int)
        points, log_densities = (
            particles.points.reshape(walkers * steps, -1),
            particles.log_posterior,
        )
        posterior = _posterior_at(
            points[kept], log_densities.ravel()[kept], target, sampling, rng, independent=False
        )
        thin *= 2
        affordable = MIXING_BUDGET.allows(
            2 * walkers * steps * thin, target.batched.cost + OVERHEAD
        )
        if posterior.diagnostics.ok or not affordable or sampling.fixed_draws:
            note = "The posterior is far from normal, so the draws were annealed."
            return replace(
                posterior, diagnostics=posterior.diagnostics.adding(note=note), evidence=evidence
            )
