"""Quick fits by importance sampling, which serve only to rank a family's candidates."""

from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import split_chains
from bayesmodels.engines.adaptive import Importance
from bayesmodels.engines.annealing import anneal
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.target import finished
from bayesmodels.engines.weighted_draws import ROUGH_DRAWS, rough_draws
from bayesmodels.errors import Refusal
from bayesmodels.problem import Batched, Unavailable
from bayesmodels.results.fit import Fit
from bayesmodels.results.selection import Candidate, full_fit, with_evidence

LEAST_ESS = 10
"""With fewer effective draws, the weights' own spread says little of the evidence's error."""
KEPT_EVERY = 8
"""A candidate model's annealed chains are thinned by this factor, since neighbouring draws are alike."""


def rough_fit[F: Fit](
    kind: type[F], candidate: Candidate, batched: Batched | Unavailable, sampling: Sampling
) -> F:
    """Fit a candidate by a few hundred weighted draws or, if weights do not suit it, in full."""
    problem, streams = candidate.problem, sampling.bound(candidate.problem)
    if isinstance(batched, Unavailable):
        return full_fit(kind, "auto", sampling, candidate)
    rng = streams.rng("rough")
    try:
        weighted = rough_draws(batched, rng)
    except Refusal:
        return full_fit(kind, "auto", sampling, candidate)
    points = weighted.points[weighted.resampled(ROUGH_DRAWS, rng)]
    chains = split_chains(finished(problem, None, batched.sample(points, rng), rng), 1)
    note = f"A rough fit, worth {weighted.ess:.0f} draws, of a candidate that counts for little."
    is_sound = weighted.ess >= LEAST_ESS
    diagnostics = Diagnostics(notes=(note,)) if is_sound else Diagnostics(problems=(note,))
    fit = kind(problem, Posterior(Importance.name, "sample", chains, diagnostics), streams)
    return with_evidence(fit, replace(weighted.evidence, reliable=is_sound))


def annealed_fit[F: Fit](fit: F, batched: Batched | Unavailable) -> F:
    """Mend a rough fit whose weights were too uneven, by annealing."""
    rng = fit.sampling.rng("annealed")
    if isinstance(batched, Unavailable) or not (
        annealed := anneal(batched, np.inf, Budget(0.0), rng)
    ):
        return fit
    points = annealed.particles.points[:, :, ::KEPT_EVERY]
    draws = finished(fit.problem, None, batched.draws(points.reshape(-1, points.shape[-1])), rng)
    diagnostics = Diagnostics(notes=("A short annealed run, of a candidate that was not chosen.",))
    posterior = Posterior(Importance.name, "sample", split_chains(draws, 1), diagnostics)
    return with_evidence(replace(fit, posterior=posterior), annealed.evidence)
