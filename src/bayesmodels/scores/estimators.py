"""The general estimators of the evidence. Each says what it is, and whether to trust it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp
from bayesmodels.engines.adaptive import weighted_draws
from bayesmodels.engines.advi import ADVI
from bayesmodels.engines.base import Budget
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.importance import psis
from bayesmodels.engines.mode_mixture import ModeMixture
from bayesmodels.engines.optimum import doubts_about
from bayesmodels.engines.target import MOST_WHITENED, Target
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
MOST_DRAWS = 32_000
"""In each chain of a further run."""
IMPORTANCE_DRAWS = 8000
MOST_WEIGHTS = 2e6
TAIL_FREEDOM = 7.0
LAPLACE_TOLERANCE = 0.1
UNCHECKED_COPIES = "It takes the model's symmetric modes to be far apart, which was not checked."


def bridge(fitted: Fitted, target_se: float) -> Evidence:
    """Bridge sampling, on longer runs until the error is below `target_se` or the budget ends."""
    return bridge_to_target(_longer_runs(fitted.sampled, target_se), target_se)


def _longer_runs(fitted: Fitted, target_se: float) -> Iterator[Bridged]:
    target = fitted.target
    for attempt in range(1, 5):
        found, posterior = _bridge_once(fitted), fitted.posterior
        chains, draws = posterior.shape
        # If NUTS has already done all it can about its own doubts, more draws will not help.
        futile = posterior.method == "nuts" and not posterior.diagnostics.ok
        yield Bridged(
            found.log + target.log_copies,
            found.se,
            tuple(dict.fromkeys((*found.doubts, *posterior.diagnostics.problems))),
            f"Bridge sampling on {chains * draws:,} draws.",
            (futile and fitted.sampling.fixed_draws is None) or bool(target.search_doubts),
        )
        wanted = draws * chains / 4 * np.clip(1.3 * (found.se / target_se) ** 2, 2, 8)
        wanted = int(np.clip(np.nan_to_num(wanted, nan=0), 1000, MOST_DRAWS))
        affordable = BUDGET.allows(posterior.steps_per_draw * 4 * wanted, target.step_cost)
        if attempt == 4 or draws >= MOST_DRAWS or not affordable:
            return
        fitted = fitted.resampled(wanted, attempt)


def adaptive(fitted: Fitted, target_se: float) -> Evidence | None:
    """From the weights of the importance engine, the fit's own if they will do; None if it refuses."""
    found = fitted.posterior.evidence if fitted.by_importance else None
    wanted, rng = IMPORTANCE_DRAWS / 2, fitted.sampling.rng("adaptive")
    try:
        while found is None or found.se > target_se:
            if found and not (
                BUDGET.allows(2 * wanted, fitted.target.batched.cost) and wanted < MOST_WEIGHTS
            ):
                return replace(found, note=f"{found.note} {stopping_note(found.se, target_se)}")
            draws = weighted_draws(fitted.target, wanted, rng)
            found = draws.evidence
            wanted = draws.ess * np.clip(1.3 * (found.se / target_se) ** 2, 2, 30)
    except Refusal:
        return found
    return found


def importance(fitted: Fitted, target_se: float) -> Evidence:
    """Importance sampling from a Student's t with the shape of the fit's own approximation."""
    target, rng = fitted.target, fitted.sampling.rng("importance")
    own = (
        fitted.with_coordinates.posterior.gaussian
        if fitted.posterior.kind == "approximation"
        else None
    )
    gaussian = own or target.main_mode.gaussian
    log_weights = np.empty(0)
    for size in IMPORTANCE_DRAWS * np.array([1, 3, 12]):
        points, log_q = _student_draws(gaussian, size, rng)
        log_weights = np.concatenate([log_weights, target.density.values(points) - log_q])
        log = float(log_mean_exp(log_weights))
        se = float(np.exp(log_weights - log).std() / np.sqrt(len(log_weights)))
        k = psis(log_weights)[1]
        if se <= target_se or k > 0.7 or not BUDGET.allows(4 * size, target.step_cost):
            break
    doubts = list(_beyond_one_mode(target))
    if not k <= 0.5:  # above this the weights have no variance, so the error means nothing
        doubts.append(f"Pareto k is {k:.2f}, and should be at most 0.5. Use evidence('bridge').")
    note = f"Importance sampling on {len(log_weights):,} draws. {stopping_note(se, target_se)}"
    reliable = not doubts and se <= max(MOST_SE, target_se)
    return Evidence(log + target.log_copies, se, "importance", reliable, " ".join([note, *doubts]))


def laplace(fitted: Fitted, target_se: float) -> Evidence:
    """Laplace's approximation, with its error measured by importance sampling."""
    mode = fitted.target.main_mode
    log = mode.log_mass + fitted.target.log_copies
    note = "Laplace's approximation, in unconstrained space."
    if doubts := doubts_about(mode, fitted.target.density.owners):
        return Evidence(log, np.inf, "laplace", False, " ".join([note, *doubts]))
    check = importance(fitted, min(target_se, 0.02))
    return checked_against(Evidence(log, 0.0, "laplace", False, note), check, LAPLACE_TOLERANCE)


def elbo(fitted: Fitted, target_se: float) -> Evidence:
    """The evidence lower bound. It is never marked reliable."""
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
    """An estimate that cannot judge itself, with its error widened to cover a better one."""
    if not check.reliable:
        note = f"{estimate.note} It could not be checked. {check.note}"
        return replace(estimate, se=max(estimate.se, check.se), reliable=False, note=note)
    gap = abs(estimate.log - check.log)
    se = float(np.hypot(max(estimate.se, gap), check.se))
    note = f"{estimate.note} As a check, {check.method} gives {check.log:.3f} ± {check.se:.3f}."
    return replace(estimate, se=se, reliable=bool(max(gap, se / 2) <= tolerance), note=note)


def _bridge_once(fitted: Fitted) -> Bridged:
    target, chains = fitted.target, np.asarray(fitted.posterior.unconstrained)
    rng, mixture = fitted.sampling.rng("bridge"), target.mixture
    if mixture is not None and len(mixture) > 1:
        found = mixture_bridge(target.density.values, chains, rng, mixture.widened(target.region))
    else:
        guide = target.whitening if target.density.size <= MOST_WHITENED else None
        found = warp_bridge(target.density.values, chains, rng, guide)
    doubts = (*found.doubts, *target.missed_modes(chains), *_beyond_one_copy(target, chains, rng))
    if mixture is None and _misses_a_rival(target, chains):
        doubts += ("A search found more of the posterior's modes than the draws visit.",)
    se = np.hypot(found.se, 0.0 if mixture is None else mixture.left_out)
    return replace(found, se=float(se), doubts=doubts)


def _misses_a_rival(target: Target, chains: Array) -> bool:
    """Of modes that could not be weighed, whether the draws are near some but not all."""
    if target.density.size > MOST_WHITENED or target.symmetric:
        return False
    rivals, points = target.rival_modes, np.concatenate(chains)
    return len(rivals) > 1 and 0.01 < ModeMixture.of(rivals).unvisited_share(points) < 0.99


def _beyond_one_copy(target: Target, chains: Array, rng: np.random.Generator) -> tuple[str, ...]:
    """Copies may be counted only if the draws lie in one. All are then relabelled alike."""
    if not target.log_copies:
        return ()
    raw = target.density.constrain(np.concatenate(chains))
    finished = target.finish(raw, rng)
    names = [name for name in target.density.shapes if name in finished]
    if not names or target.problem.density.finish is None:
        return (UNCHECKED_COPIES,)
    before, after = (
        np.hstack([(d[name] - d[name].mean(axis=0)).reshape(len(d[name]), -1) for name in names])
        for d in (raw, finished)
    )
    rest = after - before @ np.linalg.lstsq(before, after)[0]
    if np.all(rest.var(axis=0) <= 0.002 * after.var(axis=0) + 1e-20):
        return ()
    return ("The draws cover several of the model's symmetric modes, so some are counted twice.",)


def _beyond_one_mode(target: Target) -> tuple[str, ...]:
    if (count := target.mode_count) > 1:
        return (f"The posterior has {count} modes, and this covers one.",)
    return (UNCHECKED_COPIES,) if target.log_copies else ()


def _student_draws(shape: Gaussian, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    from scipy.stats import multivariate_t

    count = len(shape.mean)
    student = multivariate_t(np.zeros(count), df=TAIL_FREEDOM + count / 2)
    z = student.rvs(size, random_state=rng).reshape(size, count)
    return shape.place(z), student.logpdf(z) - shape.log_det
