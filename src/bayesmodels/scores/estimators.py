"""The general estimators of the evidence. Each says what it is, and whether to trust it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp
from bayesmodels.engines.advi import ADVI
from bayesmodels.engines.annealing import anneal
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Budget
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.importance import FINITE_VARIANCE_K, MOST_K, psis
from bayesmodels.engines.mode_mixture import ModeMixture
from bayesmodels.engines.mode_survey import MOST_MISSED_SHARE, MOST_WHITENED
from bayesmodels.engines.optimum import doubts_about
from bayesmodels.engines.target import Target
from bayesmodels.engines.weighted_draws import weighted_draws
from bayesmodels.errors import Refusal
from bayesmodels.problem import Evidence
from bayesmodels.scores.bridge import (
    MOST_SE,
    Bridged,
    bridge_to_target,
    mixture_bridge,
    stopping_note,
    warp_bridge,
)
from bayesmodels.scores.fitted import Fitted

BUDGET = Budget(60.0)
"""For each further run that an estimator makes to meet its target: as much as NUTS has for a fit."""
MOST_RUNS = 4
"""The fit's own draws, and three longer runs. Each is at least twice as long as the last."""
MOST_DRAWS = 32_000
"""The most draws in each chain of a further run, which bounds its memory."""
MARGIN = 1.3
"""A further run is this much longer than the error so far predicts, so that it seldom falls just short."""
IMPORTANCE_DRAWS = 8000
"""The first batch of importance sampling, which gives an error near 0.01 if half are effective."""
FEWEST_WEIGHTS = 1000.0
"""The effective draws that are asked for first if the density is costly. They give an error under
0.03, and are enough to judge the weights' tail."""
CHEAP = Budget(0.2)
"""A density is costly if `IMPORTANCE_DRAWS` take longer than this."""
MOST_WEIGHTS = 2e6
"""The most effective draws to ask of adaptive importance sampling, which holds them all."""
TAIL_FREEDOM = 7.0
"""The degrees of freedom of a Student's t proposal, before half the size is added. Fewer would
bound the weights better, and waste more draws."""
LAPLACE_TOLERANCE = 0.1
"""Laplace's approximation is reliable if it is confirmed to within this many nats, about 10%."""
LAPLACE_CHECK_SE = 0.02
"""The error of that check, which must be small beside the tolerance."""
MOST_RELABELLED_SHARE = 0.002
"""The share of variance that one linear relabelling may leave unexplained, for the odd stray draw."""
UNCHECKED_COPIES = "It takes the model's symmetric modes to be far apart, which was not checked."


def bridge(fitted: Fitted, target_se: float) -> Evidence:
    """Estimate by bridge sampling, on longer runs until the error meets `target_se` or the budget ends."""
    return bridge_to_target(_longer_runs(fitted.sampled, target_se), target_se)


def _longer_runs(fitted: Fitted, target_se: float) -> Iterator[Bridged]:
    """Yield a bridge estimate from the fit's own draws, and then from ever longer runs of NUTS."""
    target = fitted.target
    for attempt in range(1, MOST_RUNS + 1):
        estimate, posterior = _bridge_once(fitted), fitted.posterior
        chains, draws = posterior.shape
        # If NUTS has already done all it can about its own doubts, more draws will not help.
        futile = posterior.method == "nuts" and not posterior.diagnostics.ok
        yield Bridged(
            estimate.log + target.log_copies,
            estimate.se,
            tuple(dict.fromkeys((*estimate.doubts, *posterior.diagnostics.problems))),
            f"Bridge sampling on {chains * draws:,} draws.",
            (futile and fitted.sampling.fixed_draws is None) or bool(target.modes.doubts),
        )
        wanted = (
            draws * chains / DEFAULT_CHAINS * np.clip(MARGIN * (estimate.se / target_se) ** 2, 2, 8)
        )
        wanted = int(np.clip(np.nan_to_num(wanted, nan=0), DEFAULT_DRAWS, MOST_DRAWS))
        affordable = BUDGET.allows(
            posterior.steps_per_draw * DEFAULT_CHAINS * wanted, target.step_cost
        )
        if attempt == MOST_RUNS or draws >= MOST_DRAWS or not affordable:
            return
        fitted = fitted.resampled(wanted, attempt)


def adaptive(fitted: Fitted, target_se: float) -> Evidence | None:
    """Estimate from the weights of the importance engine, or return None if that refuses.

    The fit's own weights are used if they meet the target.
    """
    estimate = fitted.posterior.evidence if fitted.by_importance else None
    rng = fitted.sampling.rng("adaptive")
    try:
        batched = fitted.target.batched
    except Refusal:
        return estimate
    try:
        is_cheap = CHEAP.allows(IMPORTANCE_DRAWS, batched.cost)
        wanted = IMPORTANCE_DRAWS / 2 if is_cheap or estimate else FEWEST_WEIGHTS
        while estimate is None or estimate.se > target_se:
            if estimate and not (BUDGET.allows(2 * wanted, batched.cost) and wanted < MOST_WEIGHTS):
                return replace(
                    estimate, note=f"{estimate.note} {stopping_note(estimate.se, target_se)}"
                )
            draws = weighted_draws(fitted.target, wanted, rng)
            estimate = draws.evidence
            wanted = draws.ess * np.clip(MARGIN * (estimate.se / target_se) ** 2, 2, 30)
    except Refusal:
        return estimate or (_annealed(fitted, target_se, rng) if batched.may_anneal else None)
    return estimate


def _annealed(fitted: Fitted, target_se: float, rng: np.random.Generator) -> Evidence | None:
    """Estimate by annealing, or return None if that fails."""
    if not (annealed := anneal(fitted.target.batched, target_se, BUDGET, rng)):
        return None
    estimate = annealed.evidence
    return replace(estimate, note=f"{estimate.note} {stopping_note(estimate.se, target_se)}")


def importance(fitted: Fitted, target_se: float) -> Evidence:
    """Estimate by importance sampling from a Student's t, shaped like the fit's approximation or mode."""
    target, rng = fitted.target, fitted.sampling.rng("importance")
    is_approximate = fitted.posterior.kind == "approximation"
    approximation = fitted.with_coordinates.posterior.gaussian if is_approximate else None
    gaussian = approximation or target.modes.main.gaussian
    log_weights = np.empty(0)
    for size in IMPORTANCE_DRAWS * np.array([1, 3, 12]):
        points, log_q = _student_draws(gaussian, size, rng)
        log_weights = np.concatenate([log_weights, target.density.values(points) - log_q])
        log = float(log_mean_exp(log_weights))
        se = float(np.exp(log_weights - log).std() / np.sqrt(len(log_weights)))
        k = psis(log_weights)[1]
        if se <= target_se or k > MOST_K or not BUDGET.allows(4 * size, target.step_cost):
            break
    doubts = list(_beyond_one_mode(target))
    if not k <= FINITE_VARIANCE_K:
        doubts.append(
            f"Pareto k is {k:.2f}, and should be at most {FINITE_VARIANCE_K}. Use evidence('bridge')."
        )
    note = f"Importance sampling on {len(log_weights):,} draws. {stopping_note(se, target_se)}"
    reliable = not doubts and se <= max(MOST_SE, target_se)
    return Evidence(log + target.log_copies, se, "importance", reliable, " ".join([note, *doubts]))


def laplace(fitted: Fitted, target_se: float) -> Evidence:
    """Estimate by Laplace's approximation, and measure its error by importance sampling."""
    mode = fitted.target.modes.main
    log = mode.log_mass + fitted.target.log_copies
    note = "Laplace's approximation, in unconstrained space."
    if doubts := doubts_about(mode, fitted.target.density.owners):
        return Evidence(log, np.inf, "laplace", False, " ".join([note, *doubts]))
    check = importance(fitted, min(target_se, LAPLACE_CHECK_SE))
    return checked_against(Evidence(log, 0.0, "laplace", False, note), check, LAPLACE_TOLERANCE)


def elbo(fitted: Fitted, target_se: float) -> Evidence:
    """Estimate the evidence lower bound of ADVI's Gaussian. It is never marked reliable."""
    if fitted.posterior.method == "advi":
        posterior = fitted.with_coordinates.posterior
    else:
        posterior = ADVI().run(fitted.target, fitted.sampling.inner("elbo"))
    terms = np.asarray(posterior.log_weights)
    note = "A lower bound on the log evidence, not an estimate. The error is that of the bound."
    with np.errstate(invalid="ignore"):
        se = float(terms.std() / np.sqrt(len(terms)))
    return Evidence(float(terms.mean()) + fitted.target.log_copies, se, "elbo", False, note)


def checked_against(estimate: Evidence, check: Evidence, tolerance: float) -> Evidence:
    """Judge an estimate that cannot judge itself by a better one, and widen its error to cover that."""
    if not check.reliable:
        note = f"{estimate.note} It could not be checked. {check.note}"
        return replace(estimate, se=max(estimate.se, check.se), reliable=False, note=note)
    gap = abs(estimate.log - check.log)
    se = float(np.hypot(max(estimate.se, gap), check.se))
    note = f"{estimate.note} As a check, {check.method} gives {check.log:.3f} ± {check.se:.3f}."
    return replace(estimate, se=se, reliable=bool(max(gap, se / 2) <= tolerance), note=note)


def _bridge_once(fitted: Fitted) -> Bridged:
    """Bridge from the fit's draws as they are, and add the doubts about modes that they miss."""
    target, chains = fitted.target, np.asarray(fitted.posterior.unconstrained)
    rng, mixture = fitted.sampling.rng("bridge"), target.modes.mixture
    if mixture is not None and len(mixture) > 1:
        estimate = mixture_bridge(
            target.density.values, chains, rng, mixture.widened(target.modes.region)
        )
    else:
        guide = target.modes.whitening if target.density.size <= MOST_WHITENED else None
        estimate = warp_bridge(target.density.values, chains, rng, guide)
    doubts = (
        *estimate.doubts,
        *target.modes.missed_by(chains),
        *_beyond_one_copy(target, chains, rng),
    )
    if mixture is None and _misses_a_rival(target, chains):
        doubts += ("A search found more of the posterior's modes than the draws visit.",)
    se = np.hypot(estimate.se, 0.0 if mixture is None else mixture.left_out)
    return replace(estimate, se=float(se), doubts=doubts)


def _misses_a_rival(target: Target, chains: Array) -> bool:
    """Whether the draws are near some but not all of the modes, where those could not be weighed."""
    if target.density.size > MOST_WHITENED or target.symmetric:
        return False
    rivals, points = target.modes.rivals, np.concatenate(chains)
    if len(rivals) < 2:
        return False
    missed = ModeMixture.of(rivals).unvisited_share(points)
    return MOST_MISSED_SHARE < missed < 1 - MOST_MISSED_SHARE


def _beyond_one_copy(target: Target, chains: Array, rng: np.random.Generator) -> tuple[str, ...]:
    """Return a doubt unless the draws all lie in one copy of a symmetric mode.

    Only then may the integral be multiplied by the number of copies. Such draws are all relabelled
    alike, so that the finished ones are one linear function of the raw ones.
    """
    if not target.log_copies:
        return ()
    raw = target.density.constrain(np.concatenate(chains))
    finished = target.finish(raw, rng)
    names = [name for name in target.density.shapes if name in finished]
    if not names or target.problem.density.finish is None:
        return (UNCHECKED_COPIES,)
    before, after = (
        np.hstack(
            [
                (draws[name] - draws[name].mean(axis=0)).reshape(len(draws[name]), -1)
                for name in names
            ]
        )
        for draws in (raw, finished)
    )
    residuals = after - before @ np.linalg.lstsq(before, after)[0]
    if np.all(residuals.var(axis=0) <= MOST_RELABELLED_SHARE * after.var(axis=0) + 1e-20):
        return ()
    return ("The draws cover several of the model's symmetric modes, so some are counted twice.",)


def _beyond_one_mode(target: Target) -> tuple[str, ...]:
    """Return the doubts about an estimate that is made around a single mode."""
    if (count := target.modes.count) > 1:
        return (f"The posterior has {count} modes, and this covers one.",)
    return (UNCHECKED_COPIES,) if target.log_copies else ()


def _student_draws(shape: Gaussian, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return `size` draws of a Student's t with this centre and scale, and their log densities."""
    from scipy.stats import multivariate_t

    dimension = len(shape.mean)
    student = multivariate_t(np.zeros(dimension), df=TAIL_FREEDOM + dimension / 2)
    z = student.rvs(size, random_state=rng).reshape(size, dimension)
    return shape.place(z), student.logpdf(z) - shape.log_det
