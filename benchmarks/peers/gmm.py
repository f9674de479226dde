"""A mixture by bayesmodels and by plain PyMC. Imports are inside, for the whole-process timings."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

ROWS, COLUMNS, K = 2000, 4, 3
CENTRES = np.array([[-4.0, 0, 1, 0], [0, 3, -2, 1], [4, -1, 2, -2]])


def simulate() -> np.ndarray:
    rng = np.random.default_rng(0)
    labels = rng.choice(K, ROWS, p=[0.25, 0.35, 0.4])
    shapes = np.eye(COLUMNS) + 0.25 * rng.normal(size=(K, COLUMNS, COLUMNS))
    return CENTRES[labels] + np.einsum(
        "nij,nj->ni", shapes[labels], rng.normal(size=(ROWS, COLUMNS))
    )


def ours() -> tuple[np.ndarray, float]:
    """(chain, draw, parameter) draws, and the seconds that the whole call took."""
    from bayesmodels import gmm

    x, start = simulate(), time.perf_counter()
    fit = gmm.fit(x, K, random_seed=1, progressbar=False)
    seconds = time.perf_counter() - start
    fit.summary()
    return _joined(
        *(fit.posterior.chains[name] for name in ("weights", "means", "covariances"))
    ), seconds


def plain_pymc() -> tuple[np.ndarray, float]:
    """Labels summed out, LKJ priors, and chains started at the truth. The seconds are of sampling."""
    import arviz as az
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        means = pm.Normal("means", 0, 10, shape=(K, COLUMNS), initval=CENTRES)
        roots = [
            pm.LKJCholeskyCov(f"packed{c}", n=COLUMNS, eta=1, sd_dist=pm.HalfNormal.dist(3))[0]
            for c in range(K)
        ]
        pm.Deterministic("covariances", pm.math.stack([root @ root.T for root in roots]))
        components = [pm.MvNormal.dist(means[c], chol=roots[c]) for c in range(K)]
        pm.Mixture("x", pm.Dirichlet("weights", np.ones(K)), components, observed=simulate())
    compiled = nutpie.compile_pymc_model(model, jitter_rvs=set())
    start = time.perf_counter()
    with threadpool_limits(1):  # as pm.sample does, so that BLAS does not fight the chains
        trace = nutpie.sample(compiled, chains=4, seed=1, progress_bar=False)
    seconds = time.perf_counter() - start
    names = ["weights", "means", "covariances"]
    az.summary(trace, var_names=names)
    return _joined(*(trace.posterior[name].to_numpy() for name in names)), seconds


def our_means() -> np.ndarray:
    return ours()[0].mean(axis=(0, 1))


def peer_means() -> np.ndarray:
    return plain_pymc()[0].mean(axis=(0, 1))


def _joined(*variables: np.ndarray) -> np.ndarray:
    return np.dstack([values.reshape(*values.shape[:2], -1) for values in variables])
