"""The No-U-Turn Sampler, by nutpie, in coordinates whitened at the mode."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.progress import progress
from bayesmodels.core.records import record
from bayesmodels.core.threads import cores, one_blas_thread
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.diagnostics import LEAST_ESS_PER_CHAIN, check_chains, effective_size
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.jumps import sample_by_jumps
from bayesmodels.engines.mode_mixture import NEGLIGIBLE_SHARE, ModeMixture, Overlay
from bayesmodels.engines.nutpie_chains import run_chains
from bayesmodels.engines.target import MOST_WHITENED, Target

FEW_MODES, MOST_OVERLAID = 6, 24
ATTEMPTS = 4
# Below this many nanoseconds a step, threads lose more in waiting for the GIL than they gain.
THREADED_STEP_COST = 70e3


@record("NUTS", eq=True)
class NUTS:
    """Gradient-based sampling: the method for any model without a faster exact one.

    After divergences it tries again with smaller steps, and if chains have not mixed it runs
    longer. Modes that the chains do not cross between are weighed in a further run.

    Parameters
    ----------
    target_accept
        The acceptance rate to which the step size is first tuned.
    tune
        The warm-up length of each chain: by default 300, or 800 if the mode is a poor guide.
    max_treedepth
        A draw takes at most 2 to this power of steps.
    budget
        Roughly the most seconds of processor time for all the attempts.

    Examples
    --------
    >>> prior = bm.priors.Gamma(2, 1)  # the posterior is Gamma(10, 4)
    >>> fit = bm.gamma_poisson.fit([3, 1, 4], prior, method=bm.NUTS(0.9), random_seed=0)
    >>> abs(fit.point()["rate"] - 2.5) < 0.15
    True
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
        posterior, mixture = self._until_mixed(target, sampling, plan), target.mixture
        if mixture is not None and _trapped(posterior, mixture):
            posterior = self._across_modes(target, sampling, mixture)
        return replace(posterior, diagnostics=posterior.diagnostics.adding(*target.search_doubts))

    def _across_modes(self, target: Target, sampling: Sampling, mixture: ModeMixture) -> Posterior:
        """Each overlaid mode costs a gradient a step. Jumps cost one, but need few dimensions."""
        posterior, can_overlay = None, len(mixture) <= MOST_OVERLAID
        if len(mixture) > FEW_MODES:
            budget = Budget(self.budget / 4 if can_overlay else self.budget)
            posterior = sample_by_jumps(target, mixture, sampling, budget)
        if posterior is None or (can_overlay and not posterior.diagnostics.ok):
            plan = _Plan(self.target_accept, self.tune or 300, 1, True, overlaid=mixture)
            posterior = self._until_mixed(target, sampling, plan)
        return replace(posterior, diagnostics=posterior.diagnostics.adding(note=_about(mixture)))

    def _until_mixed(self, target: Target, sampling: Sampling, plan: "_Plan") -> Posterior:
        first, steps, mixture = plan, 0.0, None if plan.overlaid else target.mixture
        for attempt in range(ATTEMPTS):
            rng = sampling.rng("overlay" if plan.overlaid else "nuts", attempt)
            points, stats = _sample(target, sampling, plan, self.max_treedepth, rng)
            posterior = _posterior(target, sampling, plan, points, stats, rng)
            found = posterior.diagnostics
            following = plan.after(found.divergences, found.rhat)
            spent = stats["n_steps"].mean() * sampling.chains * (points.shape[1] + plan.tune)
            spent *= len(plan.overlaid) if plan.overlaid else 1
            steps += spent
            growth = following.length / plan.length * (1.6 if found.divergences else 1)
            hopeless = found.rhat > 1.3 and len(target.rival_modes) > 1
            hopeless |= mixture is not None and _trapped(posterior, mixture)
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
    overlaid: ModeMixture | None = None

    def after(self, divergences: int, rhat: float) -> "_Plan":
        """What to try next."""
        if divergences and self.target_accept < 0.999:
            higher = next(rate for rate in (0.95, 0.99, 0.999) if rate > self.target_accept)
            return replace(self, target_accept=higher, tune=max(self.tune, 800))
        adaptation = "low_rank" if not self.whitened and rhat > 1.02 else self.adaptation
        return replace(
            self, length=2 * self.length, tune=max(self.tune, 800), adaptation=adaptation
        )


def _trapped(posterior: Posterior, mixture: ModeMixture) -> bool:
    """Whether the chains miss some of the modes, or cross between them too seldom to weigh them."""
    chains, points = np.asarray(posterior.unconstrained), posterior.points
    if mixture.unvisited_share(points) > NEGLIGIBLE_SHARE:
        return True
    if len(mixture) == 1:  # a chain may still sit in a mode of no weight
        return any(mixture.unvisited_share(chain) > 0.5 for chain in chains)
    labels = mixture.labels(points).reshape(chains.shape[:2]).astype(float)
    return effective_size(labels) < labels.size / 10


def _about(mixture: ModeMixture) -> str:
    count, shares = len(mixture), mixture.shares
    if count == 1:
        return ""
    copies = " If they are copies, order the variables." if shares[1] > 0.999 * shares[0] else ""
    return f"The draws weigh {count} separate modes, so a mean may lie between them.{copies}"


def _posterior(
    target: Target,
    sampling: Sampling,
    plan: _Plan,
    points: Array,
    stats: dict[str, Array],
    rng: np.random.Generator,
) -> Posterior:
    divergences = int(stats["diverging"].sum())
    thinned = slice(None, None, plan.length if sampling.fixed_draws else 1)
    points = np.ascontiguousarray(points[:, thinned])
    chains = target.chains_at(points, rng)
    found = check_chains(chains, divergences)
    if found.ok and len(points) == 1 and target.mixture is None and len(target.rival_modes) > 1:
        found = found.adding("One chain cannot weigh several modes. Use more chains.")
    stats = {name: values[:, thinned] for name, values in stats.items()}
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
        frames = [Gaussian(mode.gaussian.mean, np.minimum(mode.gaussian.sd, 1))]
        if not mode.peaked:
            spread = np.full(density.size, 0.1 if target.has_starts else 0.5)
            frames = [Gaussian(target.starts[0], spread)]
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
    function, overlay = target.density.function(), None
    if plan.overlaid:
        function = overlay = Overlay(function, plan.overlaid)
        starts = 0.5 * rng.standard_normal((sampling.chains, target.density.size))
        frame = Gaussian(np.zeros(starts.shape[1]), np.ones(starts.shape[1]))
    else:
        starts = starting_points(target, sampling.chains, rng)
        unit = Gaussian(starts[0], np.ones(starts.shape[1]))
        frame = (target.whitening if plan.whitened else None) or unit
    mean, root = frame.mean, frame.root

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
    if overlay is None:
        return frame.place(z), stats
    points = overlay.place(z, rng)
    return points, stats | {"lp": np.array([target.density.values(chain) for chain in points])}
