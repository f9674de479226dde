"""Probabilistic PCA by bayesmodels and by plain PyMC, on the same table.

Each function returns draws of the implied covariance, (chain, draw, columns, columns), and the
seconds spent without compiling. Loadings cannot be compared, as plain PyMC leaves them free to
rotate.
"""

import time

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from bayesmodels import pca

type Array = NDArray[np.float64]


def simulate(rows: int = 10_000, columns: int = 20, k: int = 3, seed: int = 0) -> Array:
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(rows, k)) @ rng.normal(size=(k, columns))
    return rng.normal(size=columns) + signal + rng.normal(0, 0.5, (rows, columns))


def ours(x: Array, k: int = 3, draws: int = 1000, chains: int = 4) -> tuple[Array, float]:
    """The time is that of the whole call, from reading the table to checking the chains."""
    pca.fit(x[:200, : k + 2], k, random_seed=0, progressbar=False)  # loads the compiled code
    start = time.perf_counter()
    fit = pca.fit(x, k, draws=draws, chains=chains, random_seed=1, progressbar=False)
    seconds = time.perf_counter() - start
    posterior = fit.idata.posterior
    return _covariance(posterior["loadings"].to_numpy(), posterior["sigma"].to_numpy()), seconds


def plain_pymc(
    x: Array, k: int = 3, draws: int = 1000, chains: int = 4, tune: int = 400
) -> tuple[Array, float]:
    """Scores summed out, normal priors and nutpie. The time is that of sampling alone."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    columns, spread = x.shape[1], x.std(axis=0).mean()
    with pm.Model() as model:
        mean = pm.Normal("mean", x.mean(axis=0), 5 * spread)
        loadings = pm.Normal("loadings", 0, spread, shape=(columns, k))
        sigma = pm.HalfCauchy("sigma", spread)
        pm.MvNormal("x", mean, loadings @ loadings.T + sigma**2 * pt.eye(columns), observed=x)
    compiled = nutpie.compile_pymc_model(model)
    start = time.perf_counter()
    with threadpool_limits(1):  # as pm.sample does, so that BLAS does not fight the chains
        trace = nutpie.sample(
            compiled, draws=draws, tune=tune, chains=chains, seed=1, progress_bar=False
        )
    seconds = time.perf_counter() - start
    posterior = trace.posterior
    return _covariance(posterior["loadings"].to_numpy(), posterior["sigma"].to_numpy()), seconds


def _covariance(loadings: Array, sigma: Array) -> Array:
    return loadings @ loadings.mT + sigma[..., None, None] ** 2 * np.eye(loadings.shape[-2])
