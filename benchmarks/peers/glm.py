"""Generalised and multilevel regressions, by us and by the peers. Imports are inside, as in `linear`."""

import time
from typing import Any

import numpy as np


def simulate(rows: int, family: str = "bernoulli") -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, 10))
    eta = x @ rng.normal(0, 0.3, 10)
    return x, rng.poisson(np.exp(eta)) if family == "poisson" else 1 * (
        rng.logistic(size=rows) < eta
    )


def our_logistic() -> np.ndarray:
    from bayesmodels import glm

    fit = glm.fit(*simulate(1000), random_seed=1, progressbar=False)
    fit.evidence()
    return fit.summary()["mean"].to_numpy()


def bambi_logistic() -> np.ndarray:
    import pandas as pd

    x, y = simulate(1000)
    frame = pd.DataFrame(x).add_prefix("x")
    names = ["Intercept", *frame]
    return bambi(f"y ~ {' + '.join(frame)}", frame.assign(y=y), "bernoulli", names)[0].mean((0, 1))


def only_imports() -> np.ndarray:
    import arviz  # noqa: F401
    import pymc  # noqa: F401

    return np.zeros(11)


def bambi(
    formula: str, frame: Any, family: str, names: list[str], wide: tuple[str, ...] = ()
) -> tuple[np.ndarray, float]:
    """(chain, draw, parameter) draws of the named variables, and the seconds of the whole call.

    The `wide` terms get a prior as weak as ours, where Bambi's own would move the answer.
    """
    import bambi as bmb

    start = time.perf_counter()
    priors = {name: bmb.Prior("Normal", mu=0, sigma=3) for name in wide}
    model = bmb.Model(formula, frame, family=family, priors=priors)
    posterior = model.fit(chains=4, random_seed=1, progressbar=False).posterior
    return np.dstack([posterior[name] for name in names]), time.perf_counter() - start


def ours(formula: str, frame: Any, names: list[str], **options: Any) -> tuple[np.ndarray, float]:
    """The same, with the evidence."""
    from bayesmodels import glm

    start = time.perf_counter()
    fit = glm.fit(formula, frame, random_seed=1, progressbar=False, **options)
    fit.evidence()
    return np.dstack([fit.posterior.chains[name] for name in names]), time.perf_counter() - start
