"""Moving posterior draws towards a leave-one-out posterior (Paananen et al. 2021)."""

from collections.abc import Iterator

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.engines.gaussian import Gaussian, matching
from bayesmodels.engines.importance import smooth
from bayesmodels.scores.fitted import Fitted

MOST_STEPS = 12


def match_moments(fitted: Fitted, row: int, limit: float) -> tuple[float, float, int]:
    """The leave-one-out term of one row, its Pareto k, and how many densities that took."""
    target, posterior = fitted.target, fitted.posterior
    original = np.asarray(posterior.unconstrained).reshape(-1, target.density.size)
    rng = fitted.sampling.rng("moment matching", row)
    proposal = posterior.gaussian.log_density if posterior.gaussian else target.density.values

    def without_row(points: Array) -> tuple[Array, Array]:
        """The unnormalised log posterior without the row, and the row's log likelihood."""
        with np.errstate(all="ignore"):
            own = fitted.problem.log_likelihood(target.name(points, rng), np.array([row]))[:, 0]
            rest = target.density.values(points) - own
        return np.where(np.isfinite(rest), rest, -np.inf), np.where(np.isnan(own), -np.inf, own)

    log_q = proposal(original)
    passes = 6
    points, moves = original, list[tuple[Gaussian, Gaussian]]()
    log_weights, k = smooth(without_row(points)[0] - log_q)
    while k > limit and len(moves) < MOST_STEPS:
        for before, after in _moves(points, np.exp(log_weights)):
            moved, passes = after.place(before.standardise(points)), passes + 1
            new_weights, new_k = smooth(without_row(moved)[0] - log_q)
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
    log_weights, split_k = smooth(rest - np.logaddexp(proposal(mixed), proposal(undone) - log_det))
    return float(log_sum_exp(log_weights + own)), max(k, split_k), passes * len(points)


def _moves(points: Array, weights: Array) -> Iterator[tuple[Gaussian, Gaussian]]:
    """Affine maps to the weighted mean; then also the variances; then also the covariance."""
    mean, sd, goal = points.mean(axis=0), points.std(axis=0), weights @ points
    yield Gaussian(mean, sd), Gaussian(goal, sd)
    if np.all((goal_sd := np.sqrt(weights @ (points - goal) ** 2)) > 0):
        yield Gaussian(mean, sd), Gaussian(goal, goal_sd)
    before, after = matching(points), matching(points, weights)
    if before and after:
        yield before, after
