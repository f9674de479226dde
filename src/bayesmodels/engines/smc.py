"""PyMC's sequential Monte Carlo, in repeated runs from the prior."""

from typing import ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp
from bayesmodels.core.progress import progress
from bayesmodels.core.records import record
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.diagnostics import check_chains
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.target import Target
from bayesmodels.errors import Refusal
from bayesmodels.problem import Evidence

MOST_PARAMETERS = 50
"""Particles move by independent normal proposals, which are seldom accepted in more dimensions."""
MOST_STAGES = 200
"""A run that needs more temperatures than this has a prior too wide to start from."""
LEAST_PARTICLES = 500
"""However few draws are asked for, the proposal's covariance needs this many."""
IMPOSSIBLE = -1e300
"""The log density of an impossible point. Minus infinity times a temperature of zero would be NaN."""


@record("SMC", eq=True)
class SMC:
    """Particles tempered from the prior to the posterior, which can weigh separate modes.

    Each chain is an independent run.

    Parameters
    ----------
    correlation_threshold
        A smaller one moves the particles for longer at each stage.

    Examples
    --------
    >>> prior = bm.priors.Gamma(2, 1)  # the posterior is Gamma(10, 4)
    >>> fit = bm.gamma_poisson.fit([3, 1, 4], prior, method=bm.SMC(), random_seed=0)
    >>> abs(fit.point()["rate"] - 2.5) < 0.15
    True
    """

    correlation_threshold: float = 0.01
    name: ClassVar[str] = "smc"

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        """Temper one set of particles for each chain. The runs' mean evidence is left unconfirmed."""
        description, size = target.problem.description, target.density.size
        if reason := description.improper_reason or description.unchecked_prior:
            raise Refusal(f"SMC starts from draws of the prior, and {reason}. Use method='nuts'.")
        if size > MOST_PARAMETERS:
            raise Refusal(
                f"SMC's proposals fail beyond about {MOST_PARAMETERS} parameters, and this model "
                f"has {size:,}. Use method='nuts'."
            )
        if target.symmetric:
            raise Refusal(
                "SMC's proposals cannot cover every labelling of this model. Use method='auto'."
            )
        runs = []
        with progress("SMC", sampling.chains, sampling.progressbar) as advance:
            for chain in range(sampling.chains):
                particles = max(sampling.draws, LEAST_PARTICLES)
                runs.append(self._temper(target, particles, sampling.rng("smc", chain)))
                advance(1)
        # The runs differ in size, since each drops the few draws of the prior that have no density.
        places = np.linspace(0, 1, sampling.draws)
        points = np.stack(
            [final[np.round(places * (len(final) - 1)).astype(int)] for final, _ in runs]
        )
        log_evidences = np.array([log_evidence for _, log_evidence in runs])
        chains = target.chains_at(points, sampling.rng("smc"))
        diagnostics = check_chains(chains).adding(*target.modes.missed_by(points))
        if min(len(np.unique(final[:, 0])) for final, _ in runs) < LEAST_PARTICLES / 5:
            diagnostics = diagnostics.adding(
                "The particles collapsed onto a few points. Use method='nuts'."
            )
        se = (
            float(log_evidences.std(ddof=1) / np.sqrt(len(log_evidences)))
            if len(log_evidences) > 1
            else np.inf
        )
        note = f"The mean of {len(log_evidences)} SMC runs."
        evidence = Evidence(float(log_mean_exp(log_evidences)), se, self.name, False, note)
        return Posterior(self.name, "sample", chains, diagnostics, points, evidence=evidence)

    def _temper(self, target: Target, count: int, rng: np.random.Generator) -> tuple[Array, float]:
        """Make one run. Return its final (count, size) particles and its log evidence."""
        from bayesmodels.symbolic.pymc_internals import tempered

        density = target.density
        start = density.prior_points(count, rng)
        if len(start) < 0.99 * count:
            raise Refusal("SMC cannot draw from this model's prior. Use method='nuts'.")
        mode = target.modes.main
        frame = mode.gaussian if mode.regular else Gaussian(start[0], np.ones(density.size))

        def log_terms(z: Array) -> tuple[float, float]:
            prior, likelihood, jacobian = density.parts(frame.place(z))
            possible = np.isfinite(prior + likelihood + jacobian)
            return (prior + jacobian, likelihood) if possible else (IMPOSSIBLE, IMPOSSIBLE)

        particles = frame.standardise(start)
        run = tempered(log_terms, particles, rng, self.correlation_threshold, MOST_STAGES)
        if not run:
            raise Refusal(
                "SMC could not bridge the prior and the posterior: the prior is too wide for it. "
                "Use method='nuts'."
            )
        final, log_evidence = run
        return frame.place(final), log_evidence
