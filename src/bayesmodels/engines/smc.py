"""PyMC's sequential Monte Carlo, in repeated runs from the prior."""

from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp, split_chains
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

    Each chain is an independent run. A smaller `correlation_threshold` moves particles for longer.
    """

    correlation_threshold: float = 0.01
    name: ClassVar[str] = "smc"

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        description, size = target.problem.description, target.density.size
        if reason := description.no_evidence or description.unchecked_prior:
            raise Refusal(f"SMC starts from draws of the prior, and {reason}. Use method='nuts'.")
        if size > MOST_PARAMETERS:
            raise Refusal(
                f"SMC's proposals fail beyond about {MOST_PARAMETERS} parameters, and this model "
                f"has {size:,}. Use method='nuts'."
            )
        runs = []
        with progress("SMC", sampling.chains, sampling.progressbar) as advance:
            for chain in range(sampling.chains):
                particles = max(sampling.draws, LEAST_PARTICLES)
                runs.append(self._temper(target, particles, sampling.rng("smc", chain)))
                advance(1)
        kept = np.linspace(0, len(runs[0][0]) - 1, sampling.draws).round().astype(int)
        points, logs = np.stack([run[0][kept] for run in runs]), np.array([run[1] for run in runs])
        draws = target.name(points.reshape(-1, size), sampling.rng("smc"))
        chains = split_chains(draws, sampling.chains)
        found = check_chains(chains).adding(*target.missed_modes(points))
        if min(len(np.unique(run[0][:, 0])) for run in runs) < LEAST_PARTICLES / 5:
            found = found.adding("The particles collapsed onto a few points. Use method='nuts'.")
        se = float(logs.std(ddof=1) / np.sqrt(len(logs))) if len(logs) > 1 else np.inf
        note = f"The mean of {len(logs)} SMC runs."
        evidence = Evidence(float(log_mean_exp(logs)), se, self.name, False, note)
        return Posterior(self.name, "sample", chains, found, points, evidence=evidence)

    def _temper(self, target: Target, count: int, rng: np.random.Generator) -> tuple[Array, float]:
        """One run: its final particles and its log evidence."""
        from pymc.smc.kernels import IMH

        from bayesmodels.symbolic.stand_in import stand_in

        density = target.density
        start = density.prior_points(count, rng)
        if len(start) < 0.99 * count:
            raise Refusal("SMC cannot draw from this model's prior. Use method='nuts'.")
        mode = target.main_mode
        frame = mode.gaussian if mode.regular else Gaussian(start[0], np.ones(density.size))

        @lru_cache(maxsize=2 * count)  # PyMC asks for the prior and the likelihood separately
        def parts(z: bytes) -> tuple[float, float]:
            prior, likelihood, jacobian = density.parts(frame.place(np.frombuffer(z)))
            possible = np.isfinite(prior + likelihood + jacobian)
            return (prior + jacobian, likelihood) if possible else (-1e300, -1e300)

        with stand_in(density.size) as (model, options):
            kernel: Any = IMH(
                len(start), model=model, correlation_threshold=self.correlation_threshold, **options
            )
            kernel.initialize({"z": frame.standardise(start)}, rng)
        kernel.prior_logp_func = lambda z: parts(z.tobytes())[0]
        kernel.likelihood_logp_func = lambda z: parts(z.tobytes())[1]
        first = np.array([parts(z.tobytes()) for z in kernel.tempered_posterior])
        kernel.prior_logp, kernel.likelihood_logp = first.T.copy()
        try:
            with np.errstate(all="ignore"):
                while kernel.beta < 1 and kernel.iteration < MOST_STAGES:
                    kernel.update_beta_and_weights()
                    kernel.step()
        except (ValueError, np.linalg.LinAlgError):
            kernel.beta = 0.0
        if kernel.beta < 1:
            raise Refusal(
                "SMC could not bridge the prior and the posterior: the prior is too wide for it. "
                "Use method='nuts'."
            )
        return frame.place(kernel.tempered_posterior), float(kernel.log_marginal_likelihood)
