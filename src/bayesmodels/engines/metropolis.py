"""Metropolis samplers: for densities with jumps, discrete unknowns, and models without a gradient."""

from typing import ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, Draws, merge_chains, split_chains
from bayesmodels.core.records import record
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.chains import run_until_mixed
from bayesmodels.engines.diagnostics import check_chains
from bayesmodels.engines.gaussian import Gaussian, matching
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
PILOT_SWEEPS = 600
"""Enough for steps to grow or shrink a millionfold, and for the second half to show a covariance."""
STUCK_NATS = 10.0
"""Draws of one mode differ in log density by less than a nat for each unknown, and this much more."""
BEST_ACCEPTANCE = 0.44
"""The share of accepted moves at which a random walk in one dimension mixes best."""
BEST_JOINT_ACCEPTANCE = 0.28
"""That share for several dimensions at once. It falls from 0.35 for two towards 0.23."""
OPTIMAL_SCALING = 2.4
"""A random walk on a standard normal in d dimensions mixes best with steps of this over sqrt(d)."""
TUNING_BLOCK = 10
"""The steps between changes of the scale: few, so that one that is far out is soon corrected."""
TUNING_GAIN = 1.5
"""With this, the scale can shrink by e^20 in the warm-up, and ends within about a fifth of its best."""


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
        if target.is_summed:
            return self._by_variable(target, sampling)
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
        if target.has_jumps:
            frame, starts = _learn_frame(target, starts, rng)
        raw, chains, diagnostics = run_until_mixed(
            [_RandomWalkChain(target, frame, start, rng.spawn(1)[0]) for start in starts],
            lambda draws: target.draws_at(draws["x"], rng),
            sampling,
            target.step_cost,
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


def _learn_frame(target: Target, starts: Array, rng: np.random.Generator) -> tuple[Gaussian, Array]:
    """Measure the posterior's scales, and move the (chains, size) starts into its bulk.

    Across jumps, the curvature at a mode says nothing of the spread. So each coordinate is walked in
    turn, with a step of its own that is tuned by the Robbins-Monro rule.
    """
    function, (chains, size) = target.density.function(), starts.shape
    visited, steps = np.empty((PILOT_SWEEPS, chains, size)), np.ones((chains, size))
    points = np.vstack([target.modes.main.gaussian.mean, starts[1:]])
    values = target.density.values(points)
    for sweep in range(PILOT_SWEEPS):
        if sweep == PILOT_SWEEPS // 3:  # a chain may be stuck where a segment has no rows
            best, is_stuck = np.argmax(values), values < values.max() - STUCK_NATS - size
            points[is_stuck], values[is_stuck] = points[best], values[best]
            steps[is_stuck] = steps[best]
        for chain, axis in np.ndindex(chains, size):
            proposed = points[chain].copy()
            proposed[axis] += steps[chain, axis] * rng.standard_normal()
            value = function(proposed)[0]
            if is_accepted := np.log(rng.random()) < value - values[chain]:
                points[chain], values[chain] = proposed, value
            steps[chain, axis] *= np.exp(
                (is_accepted - BEST_ACCEPTANCE) * (1 - sweep / PILOT_SWEEPS)
            )
        visited[sweep] = points
    return matching(np.concatenate(visited[PILOT_SWEEPS // 2 :])) or Gaussian(
        points[0], steps[0]
    ), points


class _RandomWalkChain(Chain):
    """One chain on the compiled density, whose normal steps have the shape of `frame`."""

    def __init__(
        self, target: Target, frame: Gaussian, start: Array, rng: np.random.Generator
    ) -> None:
        self.function, self.rng = target.density.function(), rng
        self.steps = Gaussian(np.zeros(len(start)), frame.root)
        self.point, self.value = start, self.function(start.copy())[0]
        self.scale = OPTIMAL_SCALING / np.sqrt(len(start))
        wanted = BEST_ACCEPTANCE if len(start) == 1 else BEST_JOINT_ACCEPTANCE
        for done in range(0, WARM_UP, TUNING_BLOCK):  # the Robbins-Monro rule, with a falling gain
            accepted = self._walk(TUNING_BLOCK) / TUNING_BLOCK
            self.scale *= np.exp(TUNING_GAIN * (accepted - wanted) * (1 - done / WARM_UP))

    def advance(self, draws: int, thin: int) -> Draws:
        points = np.empty((draws, len(self.point)))
        for draw in range(draws):
            self._walk(thin)
            points[draw] = self.point
        return {"x": points}

    def _walk(self, count: int) -> int:
        """Propose so many moves in turn, and return how many were accepted."""
        moves = self.steps.place(self.scale * self.rng.standard_normal((count, len(self.point))))
        accepted = 0
        with np.errstate(all="ignore"):
            for move, allowed_fall in zip(moves, self.rng.exponential(size=count), strict=True):
                value = self.function(proposed := self.point + move)[0]
                if value > self.value - allowed_fall:
                    self.point, self.value, accepted = proposed, value, accepted + 1
        return accepted
