"""PyMC's Metropolis samplers: for discrete unknowns, and for models without a gradient."""

from typing import ClassVar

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
"""Roughly the nanoseconds that PyMC's Python code adds to each step."""
MOST_PARAMETERS = 50
"""A random walk's efficiency falls as 1 / parameters, and beyond this the budget cannot make up for it."""
WARM_UP = 1000
"""The steps in which the proposal's scale is tuned, as in PyMC."""


@record("Metropolis", eq=True)
class Metropolis:
    """A random walk, with proposals shaped like the posterior at its mode.

    With discrete unknowns, or no gradient, PyMC assigns each variable the step that suits it.

    Parameters
    ----------
    budget
        Roughly the most seconds of processor time for which chains that have not mixed run on.

    Examples
    --------
    >>> prior = bm.priors.Gamma(2, 1)  # the posterior is Gamma(10, 4)
    >>> fit = bm.gamma_poisson.fit([3, 1, 4], prior, method=bm.Metropolis(), random_seed=0)
    >>> abs(fit.point()["rate"] - 2.5) < 0.15
    True
    """

    budget: float = 30.0
    name: ClassVar[str] = "metropolis"

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        """Walk on the compiled density or, if the model has none, leave the steps to PyMC."""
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
        mode = target.modes.main
        frame = mode.gaussian if mode.peaked else Gaussian(target.modes.starts[0], np.ones(size))
        starts = starting_points(target, sampling.chains, rng)
        raw, chains, diagnostics = run_until_mixed(
            [_RandomWalkChain(target, frame, start, rng.spawn(1)[0]) for start in starts],
            lambda draws: target.draws_at(draws["x"], rng),
            sampling,
            PYMC_STEP_COST + target.step_cost,
            Budget(self.budget),
            "Metropolis",
            thin=min(size + 1, 10),
        )
        diagnostics = diagnostics.adding(*target.modes.missed_by(raw["x"]))
        return Posterior(self.name, "sample", chains, diagnostics, raw["x"])

    def _by_variable(self, target: Target, sampling: Sampling) -> Posterior:
        """Run `pm.sample` with the steps that it assigns, four times as long after each failure."""
        import pymc as pm

        from bayesmodels.symbolic.quiet import quiet

        step_cost = 4 * PYMC_STEP_COST * len(target.model.free_RVs)
        for thin in (1, 4, 16):
            rng = sampling.rng("metropolis", thin)
            with quiet():
                trace = pm.sample(
                    sampling.draws * thin,
                    tune=WARM_UP,
                    chains=sampling.chains,
                    cores=1,
                    model=target.model,
                    random_seed=int(rng.integers(2**31)),
                    progressbar=False,
                    compute_convergence_checks=False,
                )
            sizes = trace.posterior.sizes
            if sizes["chain"] * sizes["draw"] < sampling.total * thin:
                raise KeyboardInterrupt  # PyMC swallows it, and returns what it has
            raw = {
                name: values.to_numpy()[:, ::thin]
                for name, values in trace.posterior.data_vars.items()
            }
            chains = split_chains(target.finish(merge_chains(raw), rng), sampling.chains)
            diverging = trace.sample_stats.get("diverging")
            diagnostics = check_chains(chains, 0 if diverging is None else int(diverging.sum()))
            if diagnostics.ok or not Budget(self.budget).allows(
                4 * thin * sampling.total, step_cost
            ):
                break
        return Posterior(self.name, "sample", chains, diagnostics)


class _RandomWalkChain(Chain):
    """One `pm.Metropolis` chain on the compiled density, in whitened coordinates."""

    def __init__(
        self, target: Target, frame: Gaussian, start: Array, rng: np.random.Generator
    ) -> None:
        from bayesmodels.symbolic.pymc_internals import RandomWalk

        function, self.frame = target.density.function(), frame
        start = frame.standardise(start[None])[0]
        self.walk = RandomWalk(lambda z: function(frame.place(z))[0], start, rng)
        self.advance(1, WARM_UP)
        self.walk.stop_tuning()

    def advance(self, draws: int, thin: int) -> Draws:
        with np.errstate(all="ignore"):
            z = np.array([self.walk.advance(thin) for _ in range(draws)])
            return {"x": self.frame.place(z)}
