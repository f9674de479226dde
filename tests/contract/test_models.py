"""The PyMC model is the definition: every fast path equals it, and PyMC's own tools work on it."""

import numpy as np
import pymc as pm
import pytest
from cases import every_case, every_entry, first_cases

from bayesmodels.core.arrays import thin
from bayesmodels.symbolic.compiling import interpreted

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.slow
@every_case()
def test_the_compiled_density_and_its_gradient_equal_pymcs(case):
    fit = case.fit("nuts")
    target = fit.scores.target
    density, model = target.density, target.model
    logp = interpreted([model.rvs_to_values[rv] for rv in model.free_RVs], [model.logp()])
    function = density.function()
    points = fit.posterior.unconstrained[0]
    for x in points[:3]:
        value, gradient = function(x.copy())
        values = [part[0] for part in density.split(x[None]).values()]
        assert value == pytest.approx(float(logp(*values)[0]), rel=1e-9, abs=1e-7)
        step = 1e-4 * (points[-1] - x)
        slope = (function(x + step)[0] - function(x - step)[0]) / 2
        assert gradient @ step == pytest.approx(slope, rel=1e-4, abs=1e-9)


@every_case(quick=first_cases())
def test_the_pointwise_likelihood_equals_the_built_models(case):
    fit, model = case.fit(), case.build()
    draws = thin(fit.draws, 3)
    model = pm.model.transform.conditioning.remove_value_transforms(model)
    # PyMC's own tools, such as compute_log_likelihood, rely on getting these names back.
    assert [value.name for value in model.value_vars] == [rv.name for rv in model.free_RVs]
    logp = interpreted([model.rvs_to_values[rv] for rv in model.free_RVs], [model.observedlogp])
    expected = [logp(*(draws[rv.name][i] for rv in model.free_RVs))[0] for i in range(3)]
    found = fit.problem.joint_log_likelihood(draws)
    if fit.problem.description.latent and fit.problem.independent:  # which that integrates out
        found = fit.problem.log_likelihood(draws, slice(None)).sum(axis=1)
    if hasattr(fit.problem, "given_effects"):  # the same, for rows with serial errors
        found = fit.problem.given_effects(draws)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.slow
@every_entry()
def test_pymcs_own_tools_work_on_the_built_model(case):
    fit, model = case.fit(), case.build()
    name = fit.problem.observed.variable
    assert [rv.name for rv in model.observed_RVs] == [name]
    # It is the graphs that are being checked, and Numba takes minutes to compile them all. So one entry
    # is sampled as a user would, and all else runs uncompiled. `test_engine` compiles every model.
    quick = {"model": model, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    options = {"draws": 50, "tune": 150, "model": model}
    if case.entry != "linear":
        options = {
            "draws": 5,
            "tune": 5,
            "nuts_sampler": "pymc",
            "nuts": {"max_treedepth": 3, "early_max_treedepth": 3},
            **quick,
        }
    trace = pm.sample(chains=1, random_seed=1, progressbar=False, **options)
    for rv in model.free_RVs:
        assert np.isfinite(trace.posterior[rv.name]).all()
        assert trace.posterior[rv.name].dims == fit.idata.posterior[rv.name].dims
    few = trace.isel(draw=slice(5))
    simulated = pm.sample_posterior_predictive(few, random_seed=1, progressbar=False, **quick)
    assert simulated.posterior_predictive[name][0, 0].size == fit.problem.observed.values.size
    assert (
        pm.sample_prior_predictive(5, random_seed=1, **quick).prior_predictive[name].sizes["draw"]
        == 5
    )
    terms = pm.compute_log_likelihood(few, extend_inferencedata=False, progressbar=False, **quick)
    assert np.isfinite(terms[name]).all()
    mode = pm.find_MAP(maxeval=5, progressbar=False, **quick)
    assert all(np.isfinite(mode[rv.name]).all() for rv in model.free_RVs)
    approximation = pm.fit(
        5, model=model, random_seed=1, progressbar=False, compile_kwargs={"mode": "FAST_COMPILE"}
    )
    assert len(approximation.hist) == 5
