"""The Kalman filter beside pymc-extras and statsmodels, on the same data and the same models.

Nothing heavy is imported at the top, so that the whole-process functions pay for their own imports.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

STEPS, HORIZON, SEASONS = 500, 20, 12
SDS = {"sigma_obs": 1.0, "sigma_level": 0.3, "sigma_trend": 0.02, "sigma_seasonal": 0.05}
FIRST_SDS = np.array([100.0, 1.0])


def series(seasonal: bool = False) -> np.ndarray:
    """A local linear trend, perhaps with a cycle."""
    rng = np.random.default_rng(0)
    slope = np.cumsum(rng.normal(0, SDS["sigma_trend"], STEPS))
    level = np.cumsum(slope + rng.normal(0, SDS["sigma_level"], STEPS))
    cycle = 3 * np.sin(2 * np.pi * np.arange(STEPS) / SEASONS) * seasonal
    return level + cycle + rng.normal(0, SDS["sigma_obs"], STEPS)


def trend_gradient_seconds() -> dict[str, float]:
    """Seconds for one likelihood with its gradient: `ours`, and pymc-extras' as `peer`."""
    import pymc as pm
    import pytensor

    ours, _ = _our_likelihood(series(), None)
    model = pm.model.transform.conditioning.remove_value_transforms(_peer_model(series())[1])
    inputs = [model.rvs_to_values[model[name]] for name in ("sigma_obs", "sigma_level_trend")]
    value = pm.pytensorf.rewrite_pregrad(model.observedlogp)
    compiled = pm.compile(inputs, [value, *pytensor.grad(value, inputs)], trust_input=True)
    point = np.array(SDS["sigma_obs"]), np.array([SDS["sigma_level"], SDS["sigma_trend"]])
    theirs = compiled(*point)
    np.testing.assert_allclose(ours()[0], theirs[0], rtol=1e-6)
    np.testing.assert_allclose(ours()[1][:3], np.hstack(theirs[1:]), rtol=1e-3)
    return _in_turn(ours=ours, peer=lambda: compiled(*point))


def seasonal_gradient_seconds() -> dict[str, float]:
    """Seconds for our likelihood with its gradient, and for statsmodels' likelihood alone."""
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    y = series(seasonal=True)
    ours, first_cov = _our_likelihood(y, SEASONS)
    peer = UnobservedComponents(y, "local linear trend", seasonal=SEASONS)
    peer.ssm.initialize_known(np.zeros(len(first_cov)), first_cov)
    peer.loglikelihood_burn = 0
    variances = np.array(list(SDS.values())) ** 2
    np.testing.assert_allclose(ours()[0], peer.loglike(variances), rtol=1e-8)
    return _in_turn(ours=ours, peer=lambda: peer.loglike(variances))


def our_forecast() -> np.ndarray:
    """From import to the forecast's mean."""
    from bayesmodels import kalman

    fit = kalman.fit(series(), trend=True, prior=_prior(), random_seed=0, progressbar=False)
    return fit.forecast(HORIZON).mean


def peer_forecast() -> np.ndarray:
    """The same by pymc-extras, with nutpie. Its mean is that of 4,000 simulations."""
    import pymc as pm

    space, model = _peer_model(series())
    trace = pm.sample(
        chains=4, model=model, nuts_sampler="nutpie", random_seed=0, progressbar=False
    )
    found = space.forecast(
        trace, start=STEPS - 1, periods=HORIZON, random_seed=0, verbose=False, progressbar=False
    )
    return found["forecast_observed"].mean(("chain", "draw")).to_numpy().ravel()


def _prior() -> dict[str, Any]:
    from bayesmodels.priors import HalfCauchy, Normal

    return {
        "sigma_obs": HalfCauchy(1),
        "sigma_level": HalfCauchy(1),
        "sigma_trend": HalfCauchy(0.1),
        "initial_level": Normal(0, FIRST_SDS[0]),
        "initial_trend": Normal(0, FIRST_SDS[1]),
    }


def _our_likelihood(y: np.ndarray, seasonal: int | None) -> tuple[Callable[[], Any], np.ndarray]:
    """The kernel at `SDS`, and the covariance of its first state."""
    from bayesmodels.core.arrays import as_draws
    from bayesmodels.families.series.likelihood import log_likelihood
    from bayesmodels.families.series.options import checked_problem

    state_space = checked_problem(y, True, seasonal, 0, None, _prior(), None).state_space
    layout, root = state_space.layout, state_space.layout.known.start_root
    parameters = layout.parameters(layout.learned(as_draws(SDS))[0])
    return lambda: log_likelihood(parameters, state_space.data, layout.sizes), root @ root.T


def _peer_model(y: np.ndarray) -> tuple[Any, Any]:
    import pandas as pd
    import pymc as pm
    import pytensor.tensor as pt
    from pymc_extras.statespace import structural

    space = (structural.LevelTrend(2) + structural.MeasurementError("obs")).build(verbose=False)
    with pm.Model(coords=space.coords) as model:
        pm.Deterministic("initial_level_trend", pt.zeros(2))
        pm.Deterministic("P0", pt.as_tensor(np.diag(FIRST_SDS**2)))
        pm.HalfCauchy("sigma_obs", 1)
        pm.HalfCauchy("sigma_level_trend", np.array([1, 0.1]))
        space.build_statespace_graph(pd.DataFrame({"data": y}), cov_jitter=1e-12)
    return space, model


def _in_turn(**calls: Callable[[], Any]) -> dict[str, float]:
    """The least CPU time of each call, over rounds in which they take turns."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(15):
        for name, call in calls.items():
            start = time.process_time()
            for _ in range(20):
                call()
            best[name] = min(best[name], (time.process_time() - start) / 20)
    return best
