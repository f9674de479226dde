"""PyMC's Metropolis samplers: for discrete unknowns, and for models without a gradient."""

from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, Draws, merge_chains, split_chains
from bayesmodels.core.records import record
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.chains import run_until_mixed
from bayesmodels.engines.diagnostics import check_chains
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.nuts import starting_points
from bayesmodels.engines.target import Target
from bayesmodels.errors import Refusal
from bayesmodels.problem import Chain

PYMC_STEP_COST = 60e3
MOST_PARAMETERS = 50


@record("Metropolis", eq=True)
class Metropolis:
    """A random walk, with proposals shaped like the posterior at its mode.

    With discrete unknowns, or no gradient, PyMC assigns each variable the step that suits it.
    Chains that have not mixed run on, for up to about `budget` seconds.
    """

    budget: float = 30.0
    name: ClassVar[str] = "metropolis"

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        if not target.model.free_RVs:
            raise Refusal("The model has no unknowns, so there is nothing to sample.")
        try:
            target.density.function()
        except Refusal:
            return self._by_variable(target, sampling)
        size, rng = target.density.size, sampling.rng("metropolis")
        if size > MOST_PARAMETERS:
            raise Refusal(
                f"A random walk mixes too slowly beyond {MOST_PARAMETERS} parameters, and this "
                f"model has {size:,}. Use method='nuts'."
            )
        mode = target.main_mode
        frame = mode.gaussian if mode.peaked else Gaussian(target.starts[0], np.ones(size))
        starts = starting_points(target, sampling.chains, rng)
        raw, chains, diagnostics = run_until_mixed(
            [_Walk(target, frame, start, rng.spawn(1)[0]) for start in starts],
            lambda draws: target.name(draws["x"], rng),
            sampling,
            PYMC_STEP_COST + target.step_cost,
            Budget(self.budget),
            "Metropolis",
            thin=min(size + 1, 10),
        )
        diagnostics = diagnostics.adding(*target.missed_modes(raw["x"]))
        return Posterior(self.name, "sample", chains, diagnostics, raw["x"])

    def _by_variable(self, target: Target, sampling: Sampling) -> Posterior:
        import pymc as pm

        from bayesmodels.symbolic.quiet import quiet

        step_cost = 4 * PYMC_STEP_COST * len(target.model.free_RVs)
        for thin in (1, 4, 16):
            rng = sampling.rng("metropolis", thin)
            with quiet():
                trace = pm.sample(
                    sampling.draws * thin,
                    tune=1000,
                    chains=sampling.chains,
                    cores=1,
                    model=target.model,
                    random_seed=int(rng.integers(2**31)),
                    progressbar=False,
                    compute_convergence_checks=False,
                )
            if (
                trace.posterior.sizes["chain"] * trace.posterior.sizes["draw"]
                < sampling.total * thin
            ):
                raise KeyboardInterrupt  # PyMC swallows it, and returns what it has
            raw = {name: v.to_numpy()[:, ::thin] for name, v in trace.posterior.data_vars.items()}
            chains = split_chains(target.finish(merge_chains(raw), rng), sampling.chains)
            diverging = trace.sample_stats.get("diverging")
            found = check_chains(chains, 0 if diverging is None else int(diverging.sum()))
            if found.ok or not Budget(self.budget).allows(4 * thin * sampling.total, step_cost):
                break
        return Posterior(self.name, "sample", chains, found)


class _Walk(Chain):
    """One `pm.Metropolis` chain on the compiled density, in whitened coordinates."""

    def __init__(
        self, target: Target, frame: Gaussian, start: Array, rng: np.random.Generator
    ) -> None:
        import pymc as pm

        from bayesmodels.symbolic.stand_in import stand_in

        function, size = target.density.function(), len(start)
        self.frame = frame
        self.point = pm.blocking.DictToArrayBijection.map({"z": frame.standardise(start[None])[0]})
        with stand_in(size) as (model, options):
            self.step: Any = pm.Metropolis(
                S=np.eye(size),
                scaling=2.4 / np.sqrt(size),
                blocked=True,
                model=model,
                rng=rng,
                **options,
            )

        @lru_cache(maxsize=4)  # the current point is asked for at every step
        def height(z: bytes) -> float:
            return function(frame.place(np.frombuffer(z)))[0]

        self.step.delta_logp = lambda new, old: height(new.tobytes()) - height(old.tobytes())
        self.advance(1, 1000)
        self.step.stop_tuning()

    def advance(self, draws: int, thin: int) -> Draws:
        kept = []
        with np.errstate(all="ignore"):
            for _ in range(draws):
                for _ in range(thin):
                    self.point, _ = self.step.astep(self.point)
                kept.append(self.point.data.copy())
        return {"x": self.frame.place(np.array(kept))}
