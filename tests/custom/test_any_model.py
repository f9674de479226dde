"""A user's own PyMC model gets the whole `Fit`."""

import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytest
from checks import SIGMAS, assert_evidence, assert_mean
from scipy import integrate, stats

import bayesmodels as bm

pytestmark = pytest.mark.xdist_group("custom")

rng = np.random.default_rng(0)
X = rng.normal(size=25)
Y = 1 + 2 * X + rng.normal(size=25)


def line(x=X, y=Y, width=5.0):
    with pm.Model() as model:
        coef = pm.Normal("coef", 0, pm.Data("width", width), shape=2)
        sigma = pm.HalfNormal("sigma", 3)
        pm.Normal("y", coef[0] + coef[1] * pm.Data("x", x), sigma, observed=pm.Data("y_data", y))
    return model


def twin(x=X, y=Y):
    """The same model from the catalogue, where it has a closed form."""
    return bm.linear.fit(
        x, y, prior={"coef": bm.priors.Normal(0, 5), "sigma": bm.priors.HalfNormal(3)}
    )


@pytest.fixture(scope="module")
def fit():
    return bm.fit(line(), random_seed=1)


def test_it_matches_and_compares_with_the_catalogue(fit):
    exact = twin()
    assert_evidence(fit.evidence(), exact.evidence().log)
    assert fit.loo().elpd == pytest.approx(exact.loo().elpd, abs=0.25)
    assert fit.bic() == pytest.approx(exact.bic(), abs=1e-6)
    np.testing.assert_allclose(fit.point("map")["coef"], exact.point("map")["coef"], rtol=1e-5)
    assert "cannot separate" in bm.compare({"mine": fit, "theirs": exact}).verdict


def test_new_data_go_through_pm_data(fit):
    x, y, exact = np.array([-1.0, 0.0, 3.0]), np.array([-1.5, 1.0, 6.0]), twin()
    assert_mean(fit.predict({"x": x}).draws(), exact.predict(x).mean, fit.diagnostics.ess_bulk)
    np.testing.assert_allclose(
        fit.log_predictive({"x": x, "y_data": y}), exact.log_predictive(x, y), atol=0.05
    )
    assert_evidence(
        fit.update({"x": x, "y_data": y}).evidence(), twin(np.r_[X, x], np.r_[Y, y]).evidence().log
    )
    with pytest.raises(bm.DataError, match="new observations of 'y'"):
        fit.log_predictive({"x": x})
    with pytest.raises(bm.DataError, match="'y_data'"):
        fit.predict({"y_dta": y})


def test_later_changes_to_the_model_do_not_reach_the_fit():
    model = line()
    fit = bm.fit(model, random_seed=1)
    pm.set_data({"y_data": Y + 100}, model=model)
    assert_evidence(fit.evidence(), twin().evidence().log)


@pytest.mark.slow
def test_loo_mends_a_gross_outlier_and_kfold_agrees_with_the_closed_form():
    y = np.r_[Y[:-1], 40.0]
    fit, exact = bm.fit(line(y=y), random_seed=1), twin(y=y)
    loo = fit.loo()
    assert "Moment matching mended" in loo.note or "Refitted" in loo.note
    # Importance sampling at k = 0.7 is good to about a tenth; the outlier's own term is below -30.
    np.testing.assert_allclose(loo.pointwise, exact.loo().pointwise, atol=0.3)
    np.testing.assert_allclose(
        bm.fit(line(), random_seed=1).kfold(2).pointwise, twin().kfold(2).pointwise, atol=0.15
    )


@pytest.mark.parametrize("method", ["advi", "laplace"])
def test_loo_corrects_an_approximation(method):
    x = np.linspace(-2, 2, 200)
    y = x + np.random.default_rng(1).normal(size=200)
    loo = bm.fit(line(x, y), method, random_seed=1).loo()
    assert "corrected" in loo.note
    assert loo.elpd == pytest.approx(twin(x, y).loo().elpd, abs=0.2)


def test_a_saved_fit_keeps_its_scores_and_takes_its_model_again(fit, tmp_path):
    evidence, path = fit.evidence(), tmp_path / "fit.nc"
    loaded = bm.load(fit.save(path))
    assert loaded.evidence() == evidence
    assert loaded.summary().equals(fit.summary())
    with pytest.raises(bm.MethodError, match="model=model"):
        loaded.predict()
    np.testing.assert_array_equal(bm.load(path, model=line()).predict().mean, fit.predict().mean)
    with pytest.raises(bm.StorageError, match="not the model"):
        bm.load(path, model=line(width=50.0))
    assert b"cloudpickle" not in path.read_bytes()
    assert pickle.loads(pickle.dumps(fit)).scores.waic().elpd == fit.scores.waic().elpd


@pytest.mark.filterwarnings("ignore::UserWarning:pymc", "ignore::FutureWarning")
@pytest.mark.slow
def test_draws_from_pymcs_own_sampler_are_wrapped_and_foreign_draws_are_flagged():
    trace = pm.sample(
        model=line(),
        nuts_sampler="pymc",
        chains=2,
        cores=1,
        tune=400,
        random_seed=1,
        progressbar=False,
    )
    assert_evidence(bm.from_pymc(line(), trace, random_seed=1).evidence(), twin().evidence().log)
    with pytest.warns(bm.ConvergenceWarning, match="do not follow this model's posterior"):
        other = bm.from_pymc(line(y=Y + 0.3), trace, random_seed=1)
    assert_evidence(other.evidence(), twin(y=Y + 0.3).evidence().log)  # from fresh draws
    with pytest.raises(bm.DataError, match="no draws of 'sigma'"):
        bm.from_pymc(line(), trace.posterior.to_dataset().drop_vars("sigma"))


@pytest.mark.slow
def test_several_observed_variables():
    counts, waits = np.array([3, 5, 4, 6]), np.array([0.2, 0.4, 0.1])
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 0.5)
        pm.Exponential("waits", rate, observed=waits)
        pm.Poisson("counts", rate, observed=counts)
    fit = bm.fit(model, random_seed=1)

    def joint(r):
        return (
            stats.gamma.pdf(r, 2, scale=2)
            * stats.poisson.pmf(counts, r).prod()
            * stats.expon.pdf(waits, scale=1 / r).prod()
        )

    assert_evidence(fit.evidence(), np.log(integrate.quad(joint, 0, 30, epsabs=0)[0]))
    assert list(fit.loo().pointwise.index[3:5]) == ["counts[3]", "waits[0]"]
    assert fit.predict(variable="waits").mean.shape == (3,)
    tree = fit.to_arviz()
    assert az.loo(tree, var_name="waits").elpd == pytest.approx(
        fit.loo().pointwise.iloc[4:].sum(), abs=0.02
    )


@pytest.mark.slow
def test_unbounded_discrete_unknowns_are_sampled_and_their_evidence_is_refused():
    with pm.Model() as model:
        pm.Binomial("seen", pm.Poisson("count", 4, initval=3), 0.5, observed=3)
    fit = bm.fit(model, random_seed=1)
    assert fit.method == "metropolis"
    assert_mean(fit.draws["count"], 3 + 2, min(4000, fit.diagnostics.ess_bulk))  # Poisson thinning
    with pytest.raises(bm.EvidenceError, match="'count' are discrete") as refusal:
        fit.evidence()
    assert "metropolis" not in str(refusal.value)  # which is how it was fitted
    with pytest.raises(bm.MethodError, match="method='metropolis'"):
        bm.fit(model, "nuts")


@pytest.mark.slow
def test_a_marginal_gaussian_process_is_not_predicted_from_its_prior():
    x = np.linspace(0, 6, 12)
    with pm.Model() as model:
        process = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, ls=1.0))
        rows, y = pm.Data("x", x[:, None]), pm.Data("y_data", np.sin(x))
        process.marginal_likelihood("y", X=rows, y=y, sigma=pm.HalfNormal("noise", 1))
    fit = bm.fit(model, "laplace", random_seed=0)
    assert "call check()" in repr(fit)
    new = {"x": x[:, None] + 0.1}
    for call in (
        fit.predict,
        lambda: fit.predict(new),
        lambda: fit.log_predictive(new | {"y_data": x}),
    ):
        with pytest.raises(bm.MethodError, match=r"gp\.conditional"):
            call()


@pytest.mark.slow
def test_both_pima_evidences(reference):
    pima = reference("pima")
    for columns, published in (
        (["npreg", "glu", "bmi", "ped"], -257.23),
        (["npreg", "glu", "bmi", "ped", "age"], -259.86),
    ):
        x = ((pima[columns] - pima[columns].mean()) / pima[columns].std()).assign(one=1.0)
        with pm.Model(coords={"term": x.columns}) as model:
            pm.Bernoulli(
                "y",
                logit_p=pm.Data("x", x) @ pm.Normal("coef", 0, 10, dims="term"),
                observed=pima.diabetes,
            )
        evidence = bm.fit(model, random_seed=1).evidence()
        assert evidence.reliable
        assert evidence.log == pytest.approx(published, abs=0.02)  # Hubin and Storvik


@pytest.mark.slow
def test_eight_schools(reference):
    schools = reference("posteriordb/eight_schools")
    y, sigma = schools.y.to_numpy(float), schools.sigma.to_numpy(float)
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        pm.Normal("y", mu + tau * pm.Normal("z", shape=8), sigma, observed=y)
    fit = bm.fit(model, random_seed=1)
    summary = fit.summary()
    for name, mean, sd in (("mu", 4.41, 3.31), ("tau", 3.60, 3.20)):  # posteriordb's 10,000 draws
        error = sd * np.sqrt(1 / summary.ess_bulk[name] + 1e-4)
        assert summary["mean"][name] == pytest.approx(mean, abs=SIGMAS * error)

    def given(tau):
        return stats.multivariate_normal.pdf(
            y, cov=25 + np.diag(sigma**2 + tau**2)
        ) * stats.halfcauchy.pdf(tau, scale=5)

    assert_evidence(fit.evidence(), np.log(integrate.quad(given, 0, np.inf, epsabs=0)[0]))


def test_what_is_not_a_model_is_refused():
    with pytest.raises(bm.DataError, match=r"takes a pm\.Model"):
        bm.fit([1, 2, 3])
    with pytest.raises(bm.DataError, match="no unknowns"):
        bm.fit(pm.Model())
