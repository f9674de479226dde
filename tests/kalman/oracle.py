"""A state-space model as one dense Gaussian: slow, and independent of the filter."""

import numpy as np
from scipy import linalg, stats

from bayesmodels.families.series.options import checked_problem


def random_parts(rng, states, series):
    def cov(size):
        root = rng.normal(size=(size, size + 1))
        return root @ root.T / size

    transition = rng.normal(size=(states, states))
    return {
        "transition": 0.9 * transition / np.abs(np.linalg.eigvals(transition)).max(),
        "process_cov": cov(states),
        "observation": rng.normal(size=(series, states)),
        "observation_cov": cov(series),
        "initial_mean": rng.normal(size=states),
        "initial_cov": cov(states),
        "transition_offset": rng.normal(size=states),
        "observation_offset": rng.normal(size=series),
    }


def with_gaps(rng, times, series):
    y = rng.normal(0, 2, (times, series))
    y[rng.random(y.shape) < 0.2] = np.nan
    y[[0, times // 2, times - 1]] = np.nan
    return y


def dense(parts, times):
    """The mean and covariance of all the cells, in row-major order."""
    transition, states = parts["transition"], len(parts["transition"])
    response = np.linalg.inv(np.eye(times * states) - np.kron(np.eye(times, k=-1), transition))
    mean = np.concatenate([parts["initial_mean"], *[parts["transition_offset"]] * (times - 1)])
    cov = linalg.block_diag(parts["initial_cov"], *[parts["process_cov"]] * (times - 1))
    seen = np.kron(np.eye(times), parts["observation"]) @ response
    noise = np.kron(np.eye(times), parts["observation_cov"])
    return seen @ mean + np.tile(parts["observation_offset"], times), seen @ cov @ seen.T + noise


def log_density(y, mean, cov):
    seen = ~np.isnan(y.ravel())
    if not seen.any():
        return 0.0
    return stats.multivariate_normal(mean[seen], cov[np.ix_(seen, seen)]).logpdf(y.ravel()[seen])


def problem(y, trend=False, seasonal=None, ar=0, regressors=None, prior=None, system=None, **more):
    """The checked model, unfitted."""
    return checked_problem(y, trend, seasonal, ar, regressors, prior, system, **more)


def structural(rng, times, obs, level, trend=None, seasonal=0):
    """A simulated series, and its level."""
    path = np.cumsum(rng.normal(0, level, times))
    if trend is not None:
        path += np.cumsum(0.3 + np.cumsum(rng.normal(0, trend, times)))
    cycle = np.resize(rng.normal(0, 3, seasonal), times) if seasonal else 0
    return path + cycle + rng.normal(0, obs, times), path
