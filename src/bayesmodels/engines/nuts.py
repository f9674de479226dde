"""The No-U-Turn Sampler, by nutpie, in coordinates whitened at the mode."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, split_chains
from bayesmodels.core.progress import progress
from bayesmodels.core.records import record
from bayesmodels.core.threads import cores, one_blas_thread
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.diagnostics import LEAST_ESS_PER_CHAIN, check_chains
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.nutpie_chains import run_chains
from bayesmodels.engines.target import Target
from bayesmodels.problem import Started

MOST_WHITENED = 400
ATTEMPTS = 4
# Below this many nanoseconds a step, threads lose more in waiting for the GIL than they gain.
THREADED_STEP_COST = 70e3


@record("NUTS", eq=True)
class NUTS:
    """Gradient-based sampling: the method for any model without a faster exact one.

    After divergences it tries again with smaller steps, and if chains have not mixed it runs
    longer, for up to about `budget` seconds in all. `tune` is the warm-up length of each chain.
    """

    target_accept: float = 0.8
    tune: int | None = None
    max_treedepth: int = 10
    budget: float = 60.0
    name: ClassVar[str] = "nuts"

    def __post_init__(self) -> None:
        limits.probability("target_accept", self.target_accept)
        limits.whole_number("max_treedepth", self.max_treedepth, 1, 20)
        if self.tune is not None:
            limits.whole_number("tune", self.tune, 1, limits.DRAWS)

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        whitened = target.density.size <= MOST_WHITENED and target.whitening is not None
        plan = _Plan(self.target_accept, self.tune or (300 if whitened else 800), 1, whitened)
        first, steps = plan, 0.0
        for attempt in range(ATTEMPTS):
            rng = sampling.rng("nuts", attempt)
            points, stats = _sample(target, sampling, plan, self.max_treedepth, rng)
            posterior = _posterior(target, sampling, plan, points, stats, rng)
            found = posterior.diagnostics
            following = plan.after(found.divergences, found.rhat)
            spent = stats["n_steps"].mean() * sampling.chains * (points.shape[1] + plan.tune)
            steps += spent
            growth = following.length / plan.length * (1.6 if found.divergences else 1)
            hopeless = found.rhat > 1.3 and len(target.rival_modes) > 1
            too_short = sampling.draws < 2 * LEAST_ESS_PER_CHAIN and not found.divergences
            affordable = Budget(self.budget).allows(steps + spent * growth, target.step_cost)
            if found.ok or hopeless or too_short or not affordable or attempt == ATTEMPTS - 1:
                break
            plan = following
        if not found.ok and len(target.rival_modes) > 1:
            found = found.adding(
                f"A search found {len(target.rival_modes)} separate modes. If they are copies, "
                "order the variables; otherwise try method='smc'."
            )
        if plan != first:
            longer = f", {plan.length} times as long" if plan.length > 1 else ""
            note = f"Ran again at target_accept={plan.target_accept}{longer}."
            found = found.adding(note=note)
        return replace(posterior, diagnostics=found)


@dataclass(frozen=True)
class _Plan:
    target_accept: float
    tune: int
    length: int
    """How many times the asked number of draws to take."""
    whitened: bool
    adaptation: str = "diag"

    def after(self, divergences: int, rhat: float) -> "_Plan":
        """What to try next."""
        if divergences and self.target_accept < 0.999:
            higher = next(rate for rate in (0.95, 0.99, 0.999) if rate > self.target_accept)
            return replace(self, target_accept=higher, tune=max(self.tune, 800))
        adaptation = "low_rank" if not self.whitened and rhat > 1.02 else self.adaptation
        return replace(
            self, length=2 * self.length, tune=max(self.tune, 800), adaptation=adaptation
        )


def _posterior(
    target: Target,
    sampling: Sampling,
    plan: _Plan,
    points: Array,
    stats: dict[str, Array],
    rng: np.random.Generator,
) -> Posterior:
    divergences = int(stats["diverging"].sum())
    kept = slice(None, None, plan.length if sampling.fixed_draws else 1)
    points = np.ascontiguousarray(points[:, kept])
    chains = split_chains(target.name(points.reshape(-1, points.shape[2]), rng), len(points))
    found = check_chains(chains, divergences)
    if found.ok and len(points) == 1 and len(target.rival_modes) > 1:
        found = found.adding("One chain cannot weigh several modes. Use more chains.")
    stats = {name: values[:, kept] for name, values in stats.items()}
    return Posterior(NUTS.name, "sample", chains, found, points, stats=stats)


def starting_points(target: Target, count: int, rng: np.random.Generator) -> Array:
    """Spread-out points with a finite density, taking the rival modes in turn."""
    density = target.density
    if density.size > MOST_WHITENED:
        frames = [Gaussian(target.starts[0], np.full(density.size, 0.5))]
    elif target.whitening is not None or len(target.rival_modes) > 1:
        frames = [mode.gaussian for mode in target.rival_modes]
    else:  # the mode may be a spike, as in a funnel, and chains that start there stay there
        mode = target.main_mode
        centre = mode.gaussian.mean if mode.regular else target.starts[0]
        spread = 0.1 if isinstance(target.problem, Started) else 0.5
        frames = [
            Gaussian(
                centre,
                np.minimum(mode.gaussian.sd, 1) if mode.regular else np.full(density.size, spread),
            )
        ]
    points = []
    for chain in range(count):
        frame = frames[chain % len(frames)]
        tries = frame.place(rng.standard_normal((12, density.size)) * 0.5 ** np.arange(12)[:, None])
        usable = np.flatnonzero(np.isfinite(density.values(tries)))
        points.append(tries[usable[0]] if len(usable) else target.main_mode.gaussian.mean)
    return np.array(points)


def _sample(
    target: Target, sampling: Sampling, plan: _Plan, depth: int, rng: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    """(chain, draw, size) unconstrained draws, and the sampler's statistics."""
    starts = starting_points(target, sampling.chains, rng)
    frame = (target.whitening if plan.whitened else None) or Gaussian(
        starts[0], np.ones(starts.shape[1])
    )
    function, mean, root = target.density.function(), frame.mean, frame.root

    def whitened(z: Array) -> tuple[float, Array]:
        value, gradient = function(mean + root.dot(z))
        return value, gradient.dot(root)

    draws, label = sampling.draws * plan.length, f"Sampling {target.problem.description.name}"
    steps = sampling.chains * (draws + plan.tune)
    with one_blas_thread, progress(label, steps, sampling.progressbar) as advance:
        z, stats = run_chains(
            whitened if root.ndim == 2 else lambda z: function(mean + z),
            frame.standardise(starts),
            rng,
            cores() if target.step_cost > THREADED_STEP_COST else 1,
            advance,
            draws=draws,
            tune=plan.tune,
            target_accept=plan.target_accept,
            maxdepth=depth,
            adaptation=plan.adaptation,
        )
    return frame.place(z), stats
