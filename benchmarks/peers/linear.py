"""Regressions by bayesmodels and by its peers. Imports are inside, for the whole-process timings."""

import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits


def simulate(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns))
    x[:, 1:] += 0.3 * x[:, :1]
    return x, 2 + x @ rng.normal(size=columns) + rng.normal(size=rows)


def ours(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """(chain, draw, parameter) draws by NUTS, and the seconds that the whole call took."""
    from bayesmodels import linear

    start = time.perf_counter()
    fit = linear.fit(x, y, method="nuts", random_seed=1, progressbar=False)
    seconds = time.perf_counter() - start
    return np.dstack([fit.posterior.chains["coef"], fit.posterior.chains["sigma"]]), seconds


def plain_pymc(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """The same, with the seconds of sampling alone."""
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        coef = pm.Normal("coef", 0, 2.5 * y.std(), shape=x.shape[1] + 1)
        pm.Normal(
            "y", coef[0] + pm.Data("x", x) @ coef[1:], pm.HalfCauchy("sigma", y.std()), observed=y
        )
    compiled = nutpie.compile_pymc_model(model)
    start = time.perf_counter()
    with threadpool_limits(1):  # as pm.sample does, so that BLAS does not fight the chains
        posterior = nutpie.sample(compiled, chains=4, seed=1, progress_bar=False).posterior
    return np.dstack([posterior["coef"], posterior["sigma"]]), time.perf_counter() - start


def our_small() -> np.ndarray:
    return ours(*simulate(200, 3))[0].mean(axis=(0, 1))


def peer_small() -> np.ndarray:
    return plain_pymc(*simulate(200, 3))[0].mean(axis=(0, 1))


def our_coin() -> np.ndarray:
    from bayesmodels import beta_bernoulli

    return beta_bernoulli.fit([1, 0, 1, 1]).summary()["mean"].to_numpy()


def peer_coin() -> np.ndarray:
    import arviz  # noqa: F401
    import pymc  # noqa: F401

    return np.array([4 / 6])


def pima_model(pima: Any) -> Any:
    import pymc as pm

    x = pima[["npreg", "glu", "bmi", "ped"]]
    x = ((x - x.mean()) / x.std()).assign(one=1.0).to_numpy()
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("coef", 0, 10, shape=5), observed=pima.diabetes)
    return model
