"""Importance-weighted moment matching (Paananen et al. 2021), to leave out a row or to add one.

Affine maps carry the posterior's draws towards the posterior with one row fewer, or one more, until
importance weights can do the rest.
"""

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
"""The most maps for a left-out row, and half the most for a new one. Each costs passes over the draws."""
MATCHING_BUDGET = Budget(45.0)
"""For all the rows of one score: half of what their refits may have."""
STEERING_DRAWS = 1000
"""About this many draws choose the maps for a new row. All the draws then give its term."""
STEERING_SHARE = 0.2
"""Weights are tempered until this share of the draws is effective, or their moments would be noise."""
SETTLED_SHARE = 0.5
"""With this share of the draws effective, a further map could at most halve the variance."""
LEAST_GAIN = 0.03
"""A map that adds fewer nats than this to the mean log weight shows that progress has ended."""
FIXED_PASSES = 6
"""The passes over the draws that `match_moments` is charged besides those for its trial maps."""

type AffineMap = tuple[Gaussian, Gaussian]
"""The map that standardises a point by the first Gaussian, and places it by the second."""


@dataclass(frozen=True)
class MatchedTerm:
    """The log density of a new row by moment matching, with its Monte Carlo error."""

    term: float
    error: float
    distance: float
    """How far the draws moved, in their own standard deviations."""
    evaluations: int
    """How many times the posterior density was evaluated."""


def match_moments(fitted: Fitted, row: int, most_k: float) -> tuple[float, float, int]:
    """Return one row's leave-one-out term, its Pareto k, and how many evaluations that took.

    Maps are applied for as long as they lower k and it is above `most_k`.
    """
    space, posterior = fitted.space, fitted.posterior
    original = posterior.points
    rng = fitted.sampling.rng("moment matching", row)
    proposal = posterior.gaussian.log_density if posterior.gaussian else space.values

    # The term must be given just the variables that the coordinates hold.
    problem = fitted.problem
    log_likelihood = (
        problem.left_out_log_likelihood if fitted.by_importance else problem.log_likelihood
    )

    def without_row(points: Array) -> tuple[Array, Array]:
        """Return the unnormalised log posterior without the row, and the row's log likelihood."""
        with np.errstate(all="ignore"):
            of_row = log_likelihood(space.draws_at(points, rng), np.array([row]))[:, 0]
            of_others = space.values(points) - of_row
        return np.where(np.isfinite(of_others), of_others, -np.inf), np.where(
            np.isnan(of_row), -np.inf, of_row
        )

    log_q = proposal(original)
    passes = FIXED_PASSES
    points, moves = original, list[AffineMap]()
    log_weights, k = psis(without_row(points)[0] - log_q)
    while k > most_k and len(moves) < MOST_STEPS:
        for before, after in _candidate_maps(points, np.exp(log_weights)):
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
    of_others, of_row = without_row(mixed)
    log_weights, split_k = psis(
        of_others - np.logaddexp(proposal(mixed), proposal(undone) - log_det)
    )
    return float(log_sum_exp(log_weights + of_row)), max(k, split_k), passes * len(points)


def match_new_row(
    fitted: Fitted, log_likelihood: Callable[[Draws], Array], row: int
) -> MatchedTerm:
    """Estimate the term of a row that the fit has not seen, given its log likelihood at any draws."""
    space, posterior = fitted.space, fitted.posterior
    original = posterior.points
    rng = fitted.sampling.rng("new row", row)
    proposal = posterior.gaussian.log_density if posterior.gaussian else space.values
    evaluations = 2 * len(original)

    def with_row(points: Array) -> Array:
        """Return the unnormalised log posterior with the row added."""
        nonlocal evaluations
        evaluations += len(points)
        with np.errstate(all="ignore"):
            total = space.values(points)
            if (possible := np.isfinite(total)).any():
                total[possible] += log_likelihood(space.draws_at(points[possible], rng))
        return np.where(np.isfinite(total), total, -np.inf)

    log_q, steering = proposal(original), slice(None, None, max(1, len(original) // STEERING_DRAWS))
    moves = _steer(original[steering], log_q[steering], with_row)
    points, log_det = original, 0.0
    for before, after in moves:
        points = after.place(before.standardise(points))
        log_det += after.log_det - before.log_det
    # The draws' density is known but for the fit's own evidence, by which the term is divided.
    log_ratios = with_row(points) + log_det - log_q
    log_normaliser = 0.0 if posterior.log_weights is None else log_mean_exp(posterior.log_weights)
    error = average_error(log_ratios[:, None], efficiency(posterior))[0]
    distance = np.abs((points.mean(axis=0) - original.mean(axis=0)) / original.std(axis=0)).max()
    return MatchedTerm(
        float(log_mean_exp(log_ratios) - log_normaliser), float(error), float(distance), evaluations
    )


def _steer(points: Array, log_q: Array, goal: Callable[[Array], Array]) -> list[AffineMap]:
    """Find affine maps that carry draws with log density `log_q` towards `goal`, however far off it is.

    So far out, Pareto k shows no progress. The mean log weight does: it is a bound on the integral.
    """
    log_weights, moves = goal(points) - log_q, list[AffineMap]()
    for _ in range(2 * MOST_STEPS):
        if not np.isfinite(log_weights).any() or _effective_share(log_weights) > SETTLED_SHARE:
            break
        bound_before, power = _lower_bound(log_weights), 1.0
        while (
            _effective_share(power * log_weights) < STEERING_SHARE * np.isfinite(log_weights).mean()
        ):
            power /= 1.5
        shares = np.exp(power * log_weights - log_sum_exp(power * log_weights))
        best = None
        for before, after in _candidate_maps(points, shares):
            after = Gaussian(best[1].mean, after.root) if best else after
            for _ in range(30 if power < 1 else 1):  # a tempered step falls short, so it is doubled
                moved = after.place(before.standardise(points))
                moved_q = log_q - after.log_det + before.log_det
                if not _lower_bound(moved_weights := goal(moved) - moved_q) > _lower_bound(
                    log_weights
                ):
                    break
                log_weights, best = moved_weights, (before, after, moved, moved_q)
                after = Gaussian(2 * after.mean - before.mean, after.root)
        if best:
            moves.append(best[:2])
            points, log_q = best[2:]
        if not _lower_bound(log_weights) > bound_before + LEAST_GAIN:
            break
    return moves


def _effective_share(log_weights: Array) -> float:
    """Return the effective number of the weights, as a share of their number."""
    return float(np.exp(2 * log_mean_exp(log_weights) - log_mean_exp(2 * log_weights)))


def _lower_bound(log_weights: Array) -> float:
    """Return Jensen's bound on the log integral: the mean log weight of the possible points, less a
    charge for the others."""
    possible = np.isfinite(log_weights)
    return log_weights[possible].mean() + np.log(possible.mean()) if possible.any() else -np.inf


def _candidate_maps(points: Array, weights: Array) -> Iterator[AffineMap]:
    """Yield the map to the weighted mean, then that to the variances too, then that
    to the whole covariance."""
    mean, sd, goal_mean = points.mean(axis=0), points.std(axis=0), weights @ points
    yield Gaussian(mean, sd), Gaussian(goal_mean, sd)
    if np.all((goal_sd := np.sqrt(weights @ (points - goal_mean) ** 2)) > 0):
        yield Gaussian(mean, sd), Gaussian(goal_mean, goal_sd)
    before, after = matching(points), matching(points, weights)
    if before and after:
        yield before, after
