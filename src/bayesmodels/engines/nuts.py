"""The No-U-Turn Sampler, by nutpie, in coordinates whitened at the mode.

The *rivals* are the peaks that hold a fair share of the mass. To *overlay* modes is to sample them
all in one set of standard coordinates, so that no valley lies between them. A *jump* is a
Metropolis proposal from a mixture of all the modes.
"""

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
from bayesmodels.engines.mode_survey import MOST_WHITENED
from bayesmodels.engines.nutpie_chains import run_chains
from bayesmodels.engines.target import Target

FEW_MODES = 6
"""Up to this many modes are overlaid at once. With more, jumps are tried first, as they cost less."""
MOST_OVERLAID = 24
"""Each overlaid mode costs a gradient at every step, so more than this are left to the jumps."""
ATTEMPTS = 4
"""The first run, and one for each of `HIGHER_ACCEPTANCE_RATES`."""
HIGHER_ACCEPTANCE_RATES = 0.95, 0.99, 0.999
"""The values of `target_accept` that are tried in turn after divergences."""
SMALLER_STEP_COST = 1.6
"""Roughly how many times the gradients a run takes at the next acceptance rate."""
SHORT_WARM_UP = 300
"""Enough where whitening has already given the sampler the posterior's shape."""
LONG_WARM_UP = 800
"""For a sampler that must learn the posterior's scales itself, or that has failed once."""
HOPELESS_RHAT = 1.3
"""Chains that differ this much are taken to sit in separate modes, if there are any. A longer run
would not join them."""
LOW_RANK_RHAT = 1.02
"""Above this, unwhitened chains get a mass matrix that can learn correlations, at more cost a step."""
START_TRIES = 12
"""Each try at a start lies half as far from the centre as the last, so the final one is all but on it."""
THREADED_STEP_COST = 70e3
"""Below this many nanoseconds a step, threads lose more in waiting for the GIL than they gain."""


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
        """Sample from the main mode and then, if the chains are trapped there, across all modes."""
        whitened = target.density.size <= MOST_WHITENED and target.modes.whitening is not None
        plan = _RunPlan(
            self.target_accept,
            self.tune or (SHORT_WARM_UP if whitened else LONG_WARM_UP),
            length=1,
            whitened=whitened,
        )
        posterior, mixture = self._until_mixed(target, sampling, plan), target.modes.mixture
        if mixture is not None and _is_trapped(posterior, mixture):
            posterior = self._across_modes(target, sampling, mixture)
        return replace(posterior, diagnostics=posterior.diagnostics.adding(*target.modes.doubts))

    def _across_modes(self, target: Target, sampling: Sampling, mixture: ModeMixture) -> Posterior:
        """Sample several modes in their right proportions, by jumps or by overlaying them.

        Each overlaid mode costs a gradient at every step. A jump costs one evaluation however many
        modes there are, but is accepted often enough only in few dimensions.
        """
        posterior, can_overlay = None, len(mixture) <= MOST_OVERLAID
        if len(mixture) > FEW_MODES:
            budget = Budget(self.budget / 4 if can_overlay else self.budget)
            posterior = sample_by_jumps(target, mixture, sampling, budget)
        if posterior is None or (can_overlay and not posterior.diagnostics.ok):
            plan = _RunPlan(
                self.target_accept,
                self.tune or SHORT_WARM_UP,
                length=1,
                whitened=True,
                overlaid=mixture,
            )
            posterior = self._until_mixed(target, sampling, plan)
        return replace(
            posterior, diagnostics=posterior.diagnostics.adding(note=_note_on_modes(mixture))
        )

    def _until_mixed(self, target: Target, sampling: Sampling, plan: "_RunPlan") -> Posterior:
        """Run again, with smaller steps or for longer, until the checks pass or cannot be mended."""
        first_plan, total_gradients, mixture = (
            plan,
            0.0,
            None if plan.overlaid else target.modes.mixture,
        )
        for attempt in range(ATTEMPTS):
            rng = sampling.rng("overlay" if plan.overlaid else "nuts", attempt)
            points, stats = _sample(target, sampling, plan, self.max_treedepth, rng)
            posterior = _checked_posterior(target, sampling, plan, points, stats, rng)
            diagnostics = posterior.diagnostics
            next_plan = plan.after(diagnostics.divergences, diagnostics.rhat)
            gradients = stats["n_steps"].mean() * sampling.chains * (points.shape[1] + plan.tune)
            gradients *= len(plan.overlaid) if plan.overlaid else 1
            total_gradients += gradients
            growth = (
                next_plan.length
                / plan.length
                * (SMALLER_STEP_COST if diagnostics.divergences else 1)
            )
            hopeless = diagnostics.rhat > HOPELESS_RHAT and len(target.modes.rivals) > 1
            hopeless |= mixture is not None and _is_trapped(posterior, mixture)
            too_short = sampling.draws < 2 * LEAST_ESS_PER_CHAIN and not diagnostics.divergences
            affordable = Budget(self.budget).allows(
                total_gradients + gradients * growth, target.step_cost
            )
            if diagnostics.ok or hopeless or too_short or not affordable or attempt == ATTEMPTS - 1:
                break
            plan = next_plan
        if not diagnostics.ok and len(target.modes.rivals) > 1:
            diagnostics = diagnostics.adding(
                f"A search found {len(target.modes.rivals)} separate modes. If they are copies, "
                "order the variables; otherwise try method='smc'."
            )
        if plan != first_plan:
            longer = f", {plan.length} times as long" if plan.length > 1 else ""
            note = f"Ran again at target_accept={plan.target_accept}{longer}."
            diagnostics = diagnostics.adding(note=note)
        return replace(posterior, diagnostics=diagnostics)


@dataclass(frozen=True)
class _RunPlan:
    """The settings of one attempt at sampling."""

    target_accept: float
    tune: int
    length: int
    """How many times the asked number of draws to take."""
    whitened: bool
    """Whether to sample in the coordinates in which the main mode's Gaussian is standard."""
    adaptation: str = "diag"
    """nutpie's kind of mass matrix."""
    overlaid: ModeMixture | None = None
    """The modes to sample together as an `Overlay`, if any."""

    def after(self, divergences: int, rhat: float) -> "_RunPlan":
        """Return the plan to try next: smaller steps after divergences, and otherwise a longer run."""
        if divergences and self.target_accept < HIGHER_ACCEPTANCE_RATES[-1]:
            higher = next(rate for rate in HIGHER_ACCEPTANCE_RATES if rate > self.target_accept)
            return replace(self, target_accept=higher, tune=max(self.tune, LONG_WARM_UP))
        adaptation = "low_rank" if not self.whitened and rhat > LOW_RANK_RHAT else self.adaptation
        return replace(
            self, length=2 * self.length, tune=max(self.tune, LONG_WARM_UP), adaptation=adaptation
        )


def _is_trapped(posterior: Posterior, mixture: ModeMixture) -> bool:
    """Whether the chains miss some of the modes, or cross between them too seldom to weigh them."""
    chains, points = np.asarray(posterior.unconstrained), posterior.points
    if mixture.unvisited_share(points) > NEGLIGIBLE_SHARE:
        return True
    if len(mixture) == 1:  # a chain may still sit in a mode of no weight
        return any(mixture.unvisited_share(chain) > 0.5 for chain in chains)
    labels = mixture.labels(points).reshape(chains.shape[:2]).astype(float)
    # The modes' shares are only as good as the effective number of crossings between them.
    return effective_size(labels) < labels.size / 10


def _note_on_modes(mixture: ModeMixture) -> str:
    """Warn the reader that the draws span several modes. Two of equal mass are probably copies."""
    count, shares = len(mixture), mixture.shares
    if count == 1:
        return ""
    copies = " If they are copies, order the variables." if shares[1] > 0.999 * shares[0] else ""
    return f"The draws weigh {count} separate modes, so a mean may lie between them.{copies}"


def _checked_posterior(
    target: Target,
    sampling: Sampling,
    plan: _RunPlan,
    points: Array,
    stats: dict[str, Array],
    rng: np.random.Generator,
) -> Posterior:
    """Diagnose one run's (chain, draw, size) points, thinned to the number that the user fixed."""
    divergences = int(stats["diverging"].sum())
    thinned = slice(None, None, plan.length if sampling.fixed_draws else 1)
    points = np.ascontiguousarray(points[:, thinned])
    chains = target.chains_at(points, rng)
    diagnostics = check_chains(chains, divergences)
    if (
        diagnostics.ok
        and len(points) == 1
        and target.modes.mixture is None
        and len(target.modes.rivals) > 1
    ):
        diagnostics = diagnostics.adding("One chain cannot weigh several modes. Use more chains.")
    stats = {name: values[:, thinned] for name, values in stats.items()}
    return Posterior(NUTS.name, "sample", chains, diagnostics, points, stats=stats)


def starting_points(target: Target, count: int, rng: np.random.Generator) -> Array:
    """Return (count, size) dispersed starts with a finite density, taking the rival modes in turn."""
    density = target.density
    if density.size > MOST_WHITENED:
        gaussians = [Gaussian(target.modes.starts[0], np.full(density.size, 0.5))]
    elif target.modes.whitening is not None or len(target.modes.rivals) > 1:
        gaussians = [mode.gaussian for mode in target.modes.rivals]
    else:  # the mode may be a spike, as in a funnel, and chains that start there stay there
        mode = target.modes.main
        gaussians = [Gaussian(mode.gaussian.mean, np.minimum(mode.gaussian.sd, 1))]
        if not mode.peaked:
            spread = np.full(density.size, 0.1 if target.modes.has_starts else 0.5)
            gaussians = [Gaussian(target.modes.starts[0], spread)]
    points, halvings = [], 0.5 ** np.arange(START_TRIES)[:, None]
    for chain in range(count):
        gaussian = gaussians[chain % len(gaussians)]
        tries = gaussian.place(rng.standard_normal((START_TRIES, density.size)) * halvings)
        usable = np.flatnonzero(np.isfinite(density.values(tries)))
        points.append(tries[usable[0]] if len(usable) else target.modes.main.gaussian.mean)
    return np.array(points)


def _sample(
    target: Target, sampling: Sampling, plan: _RunPlan, max_treedepth: int, rng: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    """Run one plan. Return the (chain, draw, size) unconstrained draws and the sampler's statistics."""
    function, overlay = target.density.function(), None
    if plan.overlaid:
        function = overlay = Overlay(function, plan.overlaid)
        starts = 0.5 * rng.standard_normal((sampling.chains, target.density.size))
        frame = Gaussian(np.zeros(starts.shape[1]), np.ones(starts.shape[1]))
    else:
        starts = starting_points(target, sampling.chains, rng)
        unit = Gaussian(starts[0], np.ones(starts.shape[1]))
        frame = (target.modes.whitening if plan.whitened else None) or unit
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
            maxdepth=max_treedepth,
            adaptation=plan.adaptation,
        )
    if overlay is None:
        return frame.place(z), stats
    points = overlay.place(z, rng)
    return points, stats | {"lp": np.array([target.density.values(chain) for chain in points])}
