"""Every ArviZ statistic and plot that applies works on the export of every entry."""

from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from cases import every_entry
from scipy import stats

import bayesmodels as bm

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape", "ignore::RuntimeWarning")

POSTERIOR_PLOTS = [
    *("autocorr", "convergence_dist", "dist", "ess", "ess_evolution", "forest", "mcse", "rank"),
    *("rank_dist", "ridge", "trace", "trace_dist", "prior_posterior"),
]
PREDICTIVE_PLOTS = ["ppc_dist", "ppc_pit", "ppc_dist_pit", "ppc_tstat", "loo_pit"]


@cache
def exported(case):
    return case.fit().to_arviz()


@pytest.mark.slow
@every_entry()
def test_its_statistics(case):
    fit, tree = case.fit(), exported(case)
    groups = {"posterior", "prior", "log_prior", "log_likelihood", "posterior_predictive"}
    assert groups <= set(tree.children) and "column" not in tree.posterior.dims
    assert az.loo(tree, pointwise=True).elpd == pytest.approx(fit.loo().elpd, abs=0.5)
    latent = sum(fit.draws[name][0].size for name in fit.problem.description.latent)
    assert len(az.summary(tree)) == len(fit.summary()) + latent
    assert np.isfinite(tree.log_prior.to_dataset().to_dataarray()).all()
    levels = az.loo_pit(tree).to_dataarray()
    assert (
        levels.size == fit.problem.observed.values.size
        and ((levels >= 0) & (levels <= 1.001)).all()
    )


@pytest.mark.slow
@every_entry()
def test_its_plots(case):
    tree = exported(case).isel(draw=slice(100))
    # Two elements of one variable keep each plot quick.
    name, draws = next(iter(tree.posterior.data_vars.items()))
    few = {dim: slice(2) for dim in draws.dims[2:] if dim not in ("row", "feature")}
    tree, first = tree.isel(few), next(iter(tree.observed_data.data_vars))
    assert np.isfinite(az.psense_summary(tree, var_names=[name])[["prior", "likelihood"]]).all(
        axis=None
    )
    for statistic in (az.ess, az.rhat, az.mcse, az.hdi, az.eti):
        assert name in statistic(tree)
    assert az.loo_expectations(tree) and az.loo_score(tree, var_name=first).mean < 0
    if len(tree.observed_data.data_vars) == 1:
        assert np.isfinite(az.loo_metrics(tree).mean)
    # ArviZ cannot draw these two for a posterior of a single variable, whatever made it.
    kinds = [
        *POSTERIOR_PLOTS,
        *["psense_dist", "psense_quantities"] * (len(tree.posterior.data_vars) > 1),
    ]
    drawn = [getattr(az, f"plot_{kind}")(tree, var_names=[name], backend="none") for kind in kinds]
    drawn += [
        getattr(az, f"plot_{kind}")(tree, var_names=[first], backend="none")
        for kind in PREDICTIVE_PLOTS
    ]
    drawn += [az.plot_ppc_interval(tree, var_names=[first], backend="none")]
    drawn += [az.plot_loo_interval(tree, backend="none")]
    drawn += [az.plot_khat(az.loo(tree, pointwise=True), backend="none")]
    if case.fit().problem.observed.discrete:
        binary = set(np.unique(tree.observed_data[first])) <= {0, 1}
        plot = az.plot_ppc_pava if binary else az.plot_ppc_rootogram
        drawn += [plot(tree, var_names=[first], backend="none")]
    assert all(each.viz.children for each in drawn)


def test_the_log_prior_is_the_priors_density():
    tree = bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 3), random_seed=0).to_arviz()
    expected = stats.gamma.logpdf(tree.posterior["rate"], 2, scale=1 / 3)
    np.testing.assert_allclose(tree.log_prior["rate"], expected, atol=1e-9)
    tree = bm.gamma_poisson.fit([3, 1, 4], "jeffreys", random_seed=0).to_arviz()
    total = tree.log_prior.to_dataset().to_dataarray().sum("variable")
    assert np.ptp((total + np.log(tree.posterior["rate"]) / 2).values) < 1e-9


def test_the_levels_of_a_tables_cells_are_those_of_the_normal_that_made_it():
    z = np.random.default_rng(0).normal(size=(400, 2))
    table = pd.DataFrame(z * [1, 50] + [0, 7], columns=["a", "km/h"])
    tree = bm.normal.fit(table, random_seed=0).to_arviz()
    np.testing.assert_array_equal(tree.observed_data["x"].sel(feature="km/h"), table["km/h"])
    # The fitted mean and sd are off by 0.05 and 0.035 sds, which moves a level by under 0.03.
    np.testing.assert_allclose(az.loo_pit(tree).to_dataarray().T, stats.norm.cdf(z), atol=4 * 0.03)


@pytest.mark.slow
def test_a_users_observed_dims_keep_their_labels(tmp_path):
    coords = {"day": pd.date_range("2024-01-01", periods=4), "shop": ["north", "south"]}
    with pm.Model(coords=coords) as model:
        level = pm.Normal("level", np.array([0.0, 1.0]), 5, dims="shop")
        pm.Normal("sales", level, 1, observed=np.arange(8.0).reshape(4, 2), dims=("day", "shop"))
        pm.Poisson("calls", pm.Exponential("rate", 2), observed=[1, 0, 2, 1], dims="day")
    fit = bm.fit(model, method="laplace", draws=50, random_seed=0)
    assert fit.prior == {"level": "Normal([0, 1], 5)", "rate": "Exponential(2)"}
    tree = fit.to_arviz()
    for group in ("observed_data", "posterior_predictive", "prior_predictive", "log_likelihood"):
        assert list(tree[group].indexes["day"]) == list(coords["day"])
    loaded = bm.load(fit.save(tmp_path / "fit.nc")).idata.observed_data
    assert loaded["sales"].sel(day="2024-01-02", shop="south") == 3
