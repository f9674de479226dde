"""What one known system says of its states: filtered, smoothed, forecast or simulated.

`data` is (times, series + regressors), with NaN for a gap, and perhaps two more columns for the
variances that breaks add. `views`, (views, states), are the linear combinations of states that are
asked about, and `times` are positions among the rows.
"""

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, normal_log_density
from bayesmodels.families.series import smoothing
from bayesmodels.families.series.filtering import FilteredMeans, Gains, covariance_pass, mean_pass
from bayesmodels.families.series.layout import Matrices
from bayesmodels.families.series.sparse_products import compiled, row_dot, sparse
from bayesmodels.families.series.system import covariance_root

WIDEST_START = 1e4
"""The most by which the first variances may exceed the later ones in a run of the smoother.

The smoothed covariance, P - PNP, loses twice the digits of that ratio, so this keeps eight.
"""


def leave_one_out(system: Matrices, data: Array) -> Array:
    """Return log p(row | all other rows): (times,)."""
    return smoothing.leave_one_out(system, *_filter(system, data))


def filtered(system: Matrices, data: Array, views: Array) -> tuple[Array, Array]:
    """Return the views' means and variances given the rows so far: (times, views) each."""
    gains, means = _filter(system, data, views)
    return means.viewed, np.maximum(_variances(gains, views), 0)


def smoothed(
    system: Matrices, data: Array, views: Array, means_only: bool = False
) -> tuple[Array, Array]:
    """Return the views' means and variances given all the rows: (times, views) each.

    With `means_only` the costlier backward pass is skipped, and the variances mean nothing.

    A vague first state is split into a narrow part and a shift, root @ delta with delta ~ N(0, I).
    The smoothed means are linear in delta, which is then integrated out (de Jong 1991).
    """
    gains = covariance_pass(system, data, views)
    precisions = gains.precision[gains.precision > 0]
    narrow_share = WIDEST_START * precisions.min() / precisions.max() if precisions.size else 1.0
    root = system.start_root
    if narrow_share < 1:
        system = system._replace(start_root=root * np.sqrt(narrow_share))
        gains = covariance_pass(system, data, views)
    mean, score = _smoothed_mean(system, data, gains, views)
    variance = _variances(gains, views)
    if not means_only:
        variance -= smoothing.variance_removed(system, gains)
    if narrow_share < 1:
        root, zeros = root * np.sqrt(1 - narrow_share), 0 * data
        responses = [
            _smoothed_mean(_centred(system)._replace(start=shift.copy()), zeros, gains, views)
            for shift in root.T
        ]
        effects, scores = (np.stack(parts, axis=-1) for parts in zip(*responses, strict=True))
        precision = np.eye(len(root)) - root.T @ scores
        unit = np.sqrt(np.diag(precision))
        eigenvalues, axes = np.linalg.eigh(precision / np.outer(unit, unit))
        delta_root = axes / np.sqrt(np.maximum(eigenvalues, 1 / unit.max() ** 2)) / unit[:, None]
        effects = (effects.reshape(-1, len(root)) @ delta_root).reshape(effects.shape)
        mean += effects @ (delta_root.T @ root.T @ score)
        variance += np.einsum("tvs,tvs->tv", effects, effects)
    return mean, np.maximum(variance, 0)


def ahead(system: Matrices, data: Array, times: Array, steps: int) -> Array:
    """Return log p(row | the rows at least `steps` before it), at these times.

    A row is a view of the state `steps` earlier, H T^steps z, plus the drift and noise since then.
    """
    p, views = len(system.offset), system.observation
    drift, cov = np.zeros(p), np.diag(system.noise_sd**2)
    for _ in range(steps):
        shocks = views @ system.process_root
        drift = drift + views @ system.drift
        cov = cov + shocks @ shocks.T
        views = views @ system.transition
    gains, means = _filter(system, data, views)
    errors = data[times, :p] - means.viewed[times - steps] - drift
    errors -= known_effects(system, data[times, p:])
    is_observed = ~np.isnan(errors)
    covs = gains.viewed[gains.epoch[times - steps]] @ views.T + cov
    errors = np.nan_to_num(errors)
    covs = np.where(is_observed[:, None] & is_observed[..., None], covs, np.eye(p))
    if p == 1:
        return normal_log_density(errors[:, 0], 0.0, np.sqrt(covs[:, 0, 0]))
    squares = np.sum(errors * np.linalg.solve(covs, errors[..., None])[..., 0], axis=1)
    return -(squares + np.linalg.slogdet(covs)[1] + is_observed.sum(axis=1) * LOG_2PI) / 2


def innovations(system: Matrices, data: Array) -> Array:
    """Return each cell's error of forecast from those before it, in sds: (times, series)."""
    gains, means = _filter(system, data)
    precision = gains.precision[gains.epoch]
    return means.scaled / np.sqrt(np.where(precision > 0, precision, np.nan))


def deletion_residuals(system: Matrices, data: Array) -> tuple[Array, Array]:
    """Return each row's only cell less its mean given all other rows, and that residual's precision."""
    gains, means = _filter(system, data)
    information = smoothing.information_pass(system, gains, np.arange(0))
    precision = information.variance[information.span].sum(axis=1)
    precision = np.where(precision > 0, precision, np.nan)
    return smoothing.score_pass(system, gains, means).u.sum(axis=1) / precision, precision


def filtered_through(system: Matrices, data: Array) -> tuple[Array, Matrices | None]:
    """Return log p(row | earlier rows), (times,), and the system that starts after the last row.

    There is no such system if a row has no density.
    """
    gains, means = _filter(system, data)
    if not np.isfinite(means.terms).all():
        return means.terms, None
    root = covariance_root(gains.following)
    return means.terms, system._replace(start=means.following, start_root=root)


def following(system: Matrices, data: Array) -> Matrices:
    """Return the system that starts at the time after the last row, given all the rows."""
    started = filtered_through(system, data)[1]
    assert started is not None  # a draw from the posterior gives every row a density
    return started


def known_effects(system: Matrices, inputs: Array) -> Array:
    """Return the offset plus the regression on `inputs`: (times, series)."""
    return system.offset + (inputs[:, : len(system.coef)] @ system.coef)[:, None]


def simulate(system: Matrices, inputs: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Simulate states, (times, states), and observations, (times, series), from the model.

    `inputs` has a row for each time, and the columns of `data` that follow the series.
    """
    shocks = rng.standard_normal((len(inputs), len(system.start)))
    steps = system.drift + shocks @ system.process_root.T
    steps[0] = system.start + system.start_root @ shocks[0]
    noise = system.noise_sd * rng.standard_normal((len(inputs), len(system.offset)))
    if inputs.shape[1] > len(system.coef):
        outliers, shifts = rng.normal(0, np.sqrt(inputs[:, -2:])).T
        steps[:, 0] += shifts
        noise += outliers[:, None]
    states = _accumulate(system.transition, steps)
    return states, states @ system.observation.T + known_effects(system, inputs) + noise


def smoothed_draw(system: Matrices, data: Array, views: Array, rng: np.random.Generator) -> Array:
    """Draw the views jointly given all the rows, by Durbin and Koopman's (2002) simulation smoother."""
    series = len(system.offset)
    states, simulated = simulate(_centred(system), data[:, series:], rng)
    difference = data.copy()
    difference[:, :series] -= simulated
    return states @ views.T + smoothed(system, difference, views, means_only=True)[0]


def _filter(
    system: Matrices, data: Array, views: Array | None = None
) -> tuple[Gains, FilteredMeans]:
    views = system.observation[:0] if views is None else views
    gains = covariance_pass(system, data, views)
    return gains, mean_pass(system, data, gains, views)


def _centred(system: Matrices) -> Matrices:
    """Return the same system with all its means at zero."""
    means = ("drift", "start", "offset", "coef")
    return system._replace(**{name: np.zeros_like(getattr(system, name)) for name in means})


def _variances(gains: Gains, views: Array) -> Array:
    return np.einsum("evs,vs->ev", gains.viewed, views)[gains.epoch]


def _smoothed_mean(
    system: Matrices, data: Array, gains: Gains, views: Array
) -> tuple[Array, Array]:
    """Return the views' smoothed means, and the gradient of the log likelihood in the first mean."""
    scores = smoothing.score_pass(system, gains, mean_pass(system, data, gains, views))
    return scores.viewed, scores.r[0].copy()


@compiled
def _accumulate(transition: Array, steps: Array) -> Array:
    """Turn (times, states) shocks into states, in place: z_t = transition z_(t-1) + shock_t."""
    matrix = sparse(transition)
    for t in range(1, len(steps)):
        for j in range(len(transition)):
            steps[t, j] += row_dot(matrix, j, steps[t - 1])
    return steps
