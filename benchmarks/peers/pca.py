"""Probabilistic PCA by bayesmodels and by plain PyMC, on the same table.

Each function returns draws of the implied covariance, (chain, draw, columns, columns), and the CPU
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
    start = time.process_time()
    fit = pca.fit(x, k, draws=draws, chains=chains, random_seed=1, progressbar=False)
    seconds = time.process_time() - start
    posterior = fit.idata.posterior
    return _covariance(posterior["loadings"].to_numpy(), posterior["sigma"].to_numpy()), seconds


def plain_pymc(x: Array, k: int = 3, seconds: float = 120) -> tuple[Array, float]:
    """Scores summed out, normal priors and nutpie, from the maximum likelihood.

    A whole run takes over a quarter of an hour. So one chain is stopped after `seconds`, and all
    its draws are given, those of the warm-up too.
    """
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    columns, spread = x.shape[1], x.std(axis=0).mean()
    best = pca.fit(x, k, method="mle").point()
    with pm.Model() as model:
        mean = pm.Normal("mean", x.mean(axis=0), 5 * spread)
        loadings = pm.Normal("loadings", 0, spread, shape=(columns, k), initval=best["loadings"])
        sigma = pm.HalfCauchy("sigma", spread, initval=best["sigma"])
        pm.MvNormal("x", mean, loadings @ loadings.T + sigma**2 * pt.eye(columns), observed=x)
    compiled = nutpie.compile_pymc_model(model, jitter_rvs={mean})
    start = time.process_time()
    with threadpool_limits(1):  # as pm.sample does
        sampler = nutpie.sample(compiled, chains=1, seed=1, progress_bar=False, blocking=False)
        time.sleep(seconds)
        trace = sampler.abort()
    spent = time.process_time() - start
    found = [
        np.concatenate(
            [
                trace[group][name].to_numpy()
                for group in ("warmup_posterior", "posterior")
                if trace[group].sizes.get("draw")
            ],
            axis=1,
        )
        for name in ("loadings", "sigma")
    ]
    return _covariance(*found), spent


def _covariance(loadings: Array, sigma: Array) -> Array:
    return loadings @ loadings.mT + sigma[..., None, None] ** 2 * np.eye(loadings.shape[-2])
