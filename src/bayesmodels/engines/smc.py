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
MOST_STAGES = 200
LEAST_PARTICLES = 500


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
        thinned = np.linspace(0, len(runs[0][0]) - 1, sampling.draws).round().astype(int)
        points, logs = (
            np.stack([run[0][thinned] for run in runs]),
            np.array([run[1] for run in runs]),
        )
        chains = target.chains_at(points, sampling.rng("smc"))
        found = check_chains(chains).adding(*target.missed_modes(points))
        if min(len(np.unique(run[0][:, 0])) for run in runs) < LEAST_PARTICLES / 5:
            found = found.adding("The particles collapsed onto a few points. Use method='nuts'.")
        se = float(logs.std(ddof=1) / np.sqrt(len(logs))) if len(logs) > 1 else np.inf
        note = f"The mean of {len(logs)} SMC runs."
        evidence = Evidence(float(log_mean_exp(logs)), se, self.name, False, note)
        return Posterior(self.name, "sample", chains, found, points, evidence=evidence)

    def _temper(self, target: Target, count: int, rng: np.random.Generator) -> tuple[Array, float]:
        """One run: its final particles and its log evidence."""
        from bayesmodels.symbolic.pymc_internals import tempered

        density = target.density
        start = density.prior_points(count, rng)
        if len(start) < 0.99 * count:
            raise Refusal("SMC cannot draw from this model's prior. Use method='nuts'.")
        mode = target.main_mode
        frame = mode.gaussian if mode.regular else Gaussian(start[0], np.ones(density.size))

        def log_terms(z: Array) -> tuple[float, float]:
            prior, likelihood, jacobian = density.parts(frame.place(z))
            possible = np.isfinite(prior + likelihood + jacobian)
            return (prior + jacobian, likelihood) if possible else (-1e300, -1e300)

        particles = frame.standardise(start)
        if not (
            run := tempered(log_terms, particles, rng, self.correlation_threshold, MOST_STAGES)
        ):
            raise Refusal(
                "SMC could not bridge the prior and the posterior: the prior is too wide for it. "
                "Use method='nuts'."
            )
        return frame.place(run[0]), run[1]
