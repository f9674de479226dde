"""Moving posterior draws towards the posterior with one row fewer, or more (Paananen et al. 2021)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array, Draws, log_mean_exp, log_sum_exp
from bayesmodels.engines.base import Budget
from bayesmodels.engines.gaussian import Gaussian, matching
from bayesmodels.engines.importance import average_error, psis
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.pointwise import efficiency

MOST_STEPS = 12
MATCHING_BUDGET = Budget(45.0)
STEERING_DRAWS = 1000
STEERING_SHARE = 0.2
"""Weights are tempered until they are worth this share of the draws, or their moments are noise."""
SETTLED_SHARE, LEAST_GAIN = 0.5, 0.03


@dataclass(frozen=True)
class Matched:
    term: float
    error: float
    distance: float
    """How far the draws moved, in their own standard deviations."""
    evaluations: int


def match_moments(fitted: Fitted, row: int, limit: float) -> tuple[float, float, int]:
    """The leave-one-out term of one row, its Pareto k, and how many densities that took."""
    space, posterior = fitted.space, fitted.posterior
    original = posterior.points
    rng = fitted.sampling.rng("moment matching", row)
    proposal = posterior.gaussian.log_density if posterior.gaussian else space.values

    # The term must be given just the variables that the coordinates hold.
    problem = fitted.problem
    terms = problem.left_out_log_likelihood if fitted.by_importance else problem.log_likelihood

    def without_row(points: Array) -> tuple[Array, Array]:
        """The unnormalised log posterior without the row, and the row's log likelihood."""
        with np.errstate(all="ignore"):
            own = terms(space.draws_at(points, rng), np.array([row]))[:, 0]
            rest = space.values(points) - own
        return np.where(np.isfinite(rest), rest, -np.inf), np.where(np.isnan(own), -np.inf, own)

    log_q = proposal(original)
    passes = 6
    points, moves = original, list[tuple[Gaussian, Gaussian]]()
    log_weights, k = psis(without_row(points)[0] - log_q)
    while k > limit and len(moves) < MOST_STEPS:
        for before, after in _moves(points, np.exp(log_weights)):
            moved, passes = after.place(before.standardise(points)), passes + 1
            new_weights, new_k = psis(without_row(moved)[0] - log_q)
            if new_k < k:
                points, log_weights, k = moved, new_weights, new_k
                moves.append((before, after))
                break
        else:
            break
    if not moves:
        return np.nan, np.inf, passes * len(points)

    # The term is a ratio of two integrals. The moved draws suit only the one below, so half of
    # the draws stay where they were, and all are weighted as coming from the even mixture.
    mixed = np.where(np.arange(len(points))[:, None] % 2 == 0, points, original)
    undone, log_det = mixed, 0.0
    for before, after in reversed(moves):
        undone = before.place(after.standardise(undone))
        log_det += after.log_det - before.log_det
    rest, own = without_row(mixed)
    log_weights, split_k = psis(rest - np.logaddexp(proposal(mixed), proposal(undone) - log_det))
    return float(log_sum_exp(log_weights + own)), max(k, split_k), passes * len(points)


def match_new_row(fitted: Fitted, log_likelihood: Callable[[Draws], Array], row: int) -> Matched:
    """The term of a row that the fit has not seen, given its log likelihood at any draws."""
    space, posterior = fitted.space, fitted.posterior
    original = posterior.points
    rng = fitted.sampling.rng("new row", row)
    proposal = posterior.gaussian.log_density if posterior.gaussian else space.values
    evaluations = 2 * len(original)

    def with_row(points: Array) -> Array:
        """The unnormalised log posterior with the row."""
        nonlocal evaluations
        evaluations += len(points)
        with np.errstate(all="ignore"):
            total = space.values(points)
            if (possible := np.isfinite(total)).any():
                total[possible] += log_likelihood(space.draws_at(points[possible], rng))
        return np.where(np.isfinite(total), total, -np.inf)

    log_q, few = proposal(original), slice(None, None, max(1, len(original) // STEERING_DRAWS))
    moves = _steer(original[few], log_q[few], with_row)
    points, log_det = original, 0.0
    for before, after in moves:
        points = after.place(before.standardise(points))
        log_det += after.log_det - before.log_det
    # The draws' density is known but for the fit's own evidence, by which the term is divided.
    ratios = with_row(points) + log_det - log_q
    base = 0.0 if posterior.log_weights is None else log_mean_exp(posterior.log_weights)
    error = average_error(ratios[:, None], efficiency(posterior))[0]
    distance = np.abs((points.mean(axis=0) - original.mean(axis=0)) / original.std(axis=0)).max()
    return Matched(float(log_mean_exp(ratios) - base), float(error), float(distance), evaluations)


def _steer(
    points: Array, log_q: Array, goal: Callable[[Array], Array]
) -> list[tuple[Gaussian, Gaussian]]:
    """Affine maps that carry draws towards a log density, however far off it is.

    So far out, Pareto k shows no progress. The mean log weight does: it is a bound on the integral.
    """
    log_weights, moves = goal(points) - log_q, list[tuple[Gaussian, Gaussian]]()
    for _ in range(2 * MOST_STEPS):
        if not np.isfinite(log_weights).any() or _worth(log_weights) > SETTLED_SHARE:
            break
        start, power = _bound(log_weights), 1.0
        while _worth(power * log_weights) < STEERING_SHARE * np.isfinite(log_weights).mean():
            power /= 1.5
        shares = np.exp(power * log_weights - log_sum_exp(power * log_weights))
        best = None
        for before, after in _moves(points, shares):
            after = Gaussian(best[1].mean, after.root) if best else after
            for _ in range(30 if power < 1 else 1):  # a tempered step falls short, so it is doubled
                moved = after.place(before.standardise(points))
                moved_q = log_q - after.log_det + before.log_det
                if not _bound(found := goal(moved) - moved_q) > _bound(log_weights):
                    break
                log_weights, best = found, (before, after, moved, moved_q)
                after = Gaussian(2 * after.mean - before.mean, after.root)
        if best:
            moves.append(best[:2])
            points, log_q = best[2:]
        if not _bound(log_weights) > start + LEAST_GAIN:
            break
    return moves


def _worth(log_weights: Array) -> float:
    """The effective number of the weights, as a share of their number."""
    return float(np.exp(2 * log_mean_exp(log_weights) - log_mean_exp(2 * log_weights)))


def _bound(log_weights: Array) -> float:
    """The mean log weight of the possible points, less a charge for the others."""
    possible = np.isfinite(log_weights)
    return log_weights[possible].mean() + np.log(possible.mean()) if possible.any() else -np.inf


def _moves(points: Array, weights: Array) -> Iterator[tuple[Gaussian, Gaussian]]:
    """Affine maps to the weighted mean; then also the variances; then also the covariance."""
    mean, sd, goal = points.mean(axis=0), points.std(axis=0), weights @ points
    yield Gaussian(mean, sd), Gaussian(goal, sd)
    if np.all((goal_sd := np.sqrt(weights @ (points - goal) ** 2)) > 0):
        yield Gaussian(mean, sd), Gaussian(goal, goal_sd)
    before, after = matching(points), matching(points, weights)
    if before and after:
        yield before, after
