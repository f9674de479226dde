"""What PyMC lets a model do silently: each gives the right answer, or a refusal with its cause."""

import threading

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from checks import assert_evidence, assert_mean, held_out
from pymc.distributions import transforms
from pytensor.graph.op import Op
from scipy import optimize, stats

import bayesmodels as bm
from bayesmodels.families.custom.problem import CustomProblem
from bayesmodels.families.custom.result import CustomFit

pytestmark = pytest.mark.slow  # each model is compiled

rng = np.random.default_rng(0)
X, Y, GROUP = rng.normal(50, 10, 12), rng.normal(size=12), np.arange(12) % 3
NEW = np.array([70.0, 80.0])


def predicted(mean, new):
    """The mean at new rows, for a slope of 2."""
    with pm.Model() as model:
        x, y = pm.Data("x", X, dims="row"), pm.Data("y_data", Y, dims="row")
        pm.Normal(
            "y", mean(x, pm.Normal("b", 0, pm.Data("width", 1.0))), 1e-9, observed=y, dims="row"
        )
    draws = {"b": np.array([2.0, 2.0])}
    return CustomProblem.of(model).predictive(draws, new).marginals(slice(None)).mean


def within_groups(x, b):
    group = pm.Data("group", GROUP, dims="row")
    return b * (x - (pt.zeros(3)[group].inc(x) / 4)[group])


@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        (lambda x, b: b * (x - x.mean()) / x.std(), 2 * (NEW - X.mean()) / X.std()),
        (lambda x, b: b * (x - x.min()) / (x.max() - x.min()), 2 * (NEW - X.min()) / np.ptp(X)),
        (lambda x, b: b * x - (b * x).mean(), 2 * (NEW - X.mean())),
        (lambda x, b: b * (x - x[0]) / x.shape[0], 2 * (NEW - X[0]) / 12),
        (lambda x, b: b * x.cumsum(), 2 * NEW.cumsum()),  # a new series
        (lambda x, b: b, [2, 2]),
    ],
)
def test_statistics_of_the_rows_keep_their_fitted_values(mean, expected):
    np.testing.assert_allclose(predicted(mean, {"x": NEW}), expected, atol=1e-6)


def test_so_do_those_of_groups_and_of_equally_many_rows():
    np.testing.assert_allclose(
        predicted(within_groups, {"x": NEW, "group": [2, 0]}),
        2 * (NEW - [X[2::3].mean(), X[::3].mean()]),
    )
    shifted = predicted(lambda x, b: b * (x - x.mean()), {"x": X + 5})
    np.testing.assert_allclose(shifted, 2 * (X + 5 - X.mean()), atol=1e-6)


def test_held_out_and_added_rows_are_standardised_as_the_fitted_ones_were():
    def fit(inside):
        with pm.Model() as model:
            x = pm.Data("x", X)
            own = x if inside else X
            mean = pm.Normal("b", 0, own.std() / 40) * (x - own.mean()) / own.std()
            pm.Normal("y", mean, 1, observed=pm.Data("y_data", Y))
        return bm.fit(model, "map", random_seed=0)

    new = {"x": NEW, "y_data": [1.0, 2.0]}
    ours, theirs = fit(True), fit(False)
    np.testing.assert_allclose(ours.log_predictive(new), theirs.log_predictive(new), 1e-6)
    assert ours.update(new).point()["b"] == pytest.approx(theirs.update(new).point()["b"], 1e-6)


@pytest.mark.parametrize(
    "mean",
    [lambda x, b: b * pt.special.softmax(x / 9, axis=0), lambda x, b: b * x.argsort().argsort()],
)
def test_rows_that_depend_on_their_companions_are_refused(mean):
    with pytest.raises(bm.MethodError, match="from the rows after it"):
        predicted(mean, {"x": NEW - 25})


@pytest.mark.parametrize(
    ("mean", "new", "name"),
    [
        (lambda x, b: b * X, {"x": X + 1}, "x"),
        (lambda x, b: b * X, {"x": NEW}, "x"),
        (lambda x, b: b * x + X + 0 * pm.Data("z", X).shape[0], {"x": X + 1, "z": X + 1}, "z"),
        (lambda x, b: b * x, {"x": NEW, "width": 9.0}, "width"),
        (lambda x, b: b * x, {"y_data": Y + 1}, "y_data"),
    ],
)
def test_data_that_the_likelihood_does_not_read_are_refused(mean, new, name):
    with pytest.raises(bm.DataError, match=f"does not read '{name}'"):
        predicted(mean, new)


def test_a_gap_in_a_random_walk_is_integrated_out():
    y = np.cumsum(np.random.default_rng(1).normal(0.5, 1, 20))
    y[[7, 12, 13]] = np.nan
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.GaussianRandomWalk("y", pm.Normal("drift"), init_dist=pm.Normal.dist(), observed=y)
    fit, t = bm.fit(model, random_seed=1), np.flatnonzero(~np.isnan(y))
    cov, drift = 1 + np.minimum.outer(t, t), (y[-1] - y[0]) / 19
    best = stats.multivariate_normal.logpdf(y[t], drift * t, cov)
    assert fit.bic() == pytest.approx(-2 * best + np.log(17), abs=1e-6)
    assert_evidence(
        fit.evidence(), stats.multivariate_normal.logpdf(y[t], cov=cov + np.outer(t, t))
    )
    assert np.isfinite(fit.mdl().bits)
    with pytest.raises(bm.MethodError, match="one joint observation"):
        fit.loo()


def test_gaps_in_a_multivariate_normal_are_integrated_out():
    cov = 0.6 + 0.4 * np.eye(3)
    y = np.random.default_rng(2).multivariate_normal([1, 1, 1], cov, 15)
    y[0, 1] = y[3, :2] = y[9, 2] = np.nan
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.MvNormal("y", pm.Normal("mu") * np.ones(3), cov, observed=y)
    fit, present = bm.fit(model, random_seed=1), ~np.isnan(y)

    def log_density(rows, mean=0.0, variance=1.0):
        cells = (present & np.isin(np.arange(15), rows)[:, None]).ravel()
        joint = (np.kron(np.eye(15), cov) + variance)[np.ix_(cells, cells)]
        return stats.multivariate_normal.logpdf(y.ravel()[cells] - mean, cov=joint)

    rows = np.arange(15)
    assert_evidence(fit.evidence(), log_density(rows))
    exact = [log_density(rows) - log_density(np.delete(rows, row)) for row in rows]
    np.testing.assert_allclose(fit.loo().pointwise, exact, atol=0.05)
    least = optimize.minimize_scalar(lambda mean: -log_density(rows, mean, 0.0)).fun
    assert fit.aic() == pytest.approx(2 * least + 2, abs=1e-6)
    assert fit.predict().mean.shape == (15, 3)
    assert np.isnan(fit.to_arviz().observed_data["y"]).sum() == 4
    refit = bm.fit(fit.problem.subset(rows[4:]), random_seed=1)
    assert_evidence(refit.evidence(), log_density(rows[4:]))


def test_gaps_that_cannot_be_integrated_out_are_refused():
    y = np.array([[0.1, np.nan], [1.0, 2.0], [0.3, -1.0]])
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.MvStudentT("y", nu=4, mu=pm.Normal("mu", shape=2), scale=np.eye(2), observed=y)
    draws = {"mu": np.zeros((1, 2)), "y_unobserved": np.array([[0.4]])}
    with pytest.raises(bm.MethodError, match="it is not normal"):
        CustomProblem.of(model).log_likelihood(draws, slice(None))


def test_gaps_in_a_univariate_variable_leave_the_maximum_likelihood_unique():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("y", pm.Normal("mu"), 1, observed=np.r_[Y, np.nan])
    assert bm.fit(model, "mle").point()["mu"] == pytest.approx(Y.mean(), abs=1e-6)


def test_fractions_are_not_cut_to_counts():
    def counts(values):
        with pm.Model() as model:
            pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=pm.Data("counts", values))
        return model

    with pytest.raises(bm.DataError, match=r"'y' is discrete, but is given 2\.7"):
        bm.fit(counts([1.0, 2.7]))
    with pytest.raises(bm.DataError, match=r"given 0\.5"):
        held_out(CustomProblem.of(counts([1.0, 2.0])), {"counts": [0.5]})


def test_a_potential_is_not_dropped_from_the_likelihood():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("y", mu, 1, observed=Y)
        pm.Potential("more", pm.logp(pm.Normal.dist(mu), Y + 3))
    fit = bm.fit(model, "map")
    assert fit.point()["mu"] == pytest.approx((2 * Y + 3).sum() / 25, abs=1e-6)
    for call in (fit.bic, fit.aic, fit.prior_predictive, lambda: bm.fit(model, "mle")):
        with pytest.raises(bm.MethodError, match="Potential 'more'"):
            call()


def test_prior_draws_obey_transforms_and_constraints():
    with pm.Model() as model:
        alike = pm.Normal("alike", shape=8, transform=transforms.ordered, initval=np.arange(8.0))
        pm.Normal("unlike", [0, 0.5], transform=transforms.ordered)
        pm.Normal("positive", shape=30, transform=transforms.log, initval=np.ones(30))
        pm.Potential("floor", pt.where(pm.Uniform("u", initval=0.7) > 0.4, 0, -np.inf))
        pm.Normal("y", pm.Deterministic("top", alike[-1]), 0.01, observed=[1.0])
    problem, posterior = CustomProblem.of(model), bm.gamma_poisson.fit([1], random_seed=0)
    fit = CustomFit(problem, posterior.posterior, posterior.sampling)
    draws = fit.prior_predictive(600)
    assert np.all(np.diff(draws["alike"]) > 0)
    assert_mean(draws["y"][:, 0], stats.norm.expect(lambda x: 8 * x * stats.norm.cdf(x) ** 7))
    gap = stats.truncnorm(-0.5 / np.sqrt(2), np.inf, 0.5, np.sqrt(2))
    assert_mean(np.diff(draws["unlike"]), gap.mean())
    assert_mean(draws["positive"].ravel(), np.sqrt(2 / np.pi))
    assert_mean(draws["u"], 0.7)


def bump():
    return pm.CustomDist.dist(logp=lambda value: -(value**2), logcdf=lambda value: 0 * value)


@pytest.mark.parametrize(
    "make",
    [
        lambda: pm.Mixture("a", [0.5, 0.5], [bump(), pm.Normal.dist()]),
        lambda: pm.Truncated("a", pm.HalfFlat.dist(), lower=1),
        lambda: pm.Truncated("a", bump(), upper=1),
        lambda: pm.RandomWalk("a", init_dist=bump(), innovation_dist=pm.Normal.dist(), steps=2),
        lambda: pm.CustomDist("a", dist=lambda size: pm.Flat.dist(size=size) + 1),
        lambda: pm.CustomDist("a", dist=lambda size: pm.Normal.dist(size=size).clip(0, 1)),
        lambda: pm.HurdleGamma("a", 0.5, 2, 2),
    ],
)
def test_a_part_of_unknown_mass_leaves_no_evidence(make):
    with pm.Model() as model:
        make()
    found = CustomProblem.of(model).description
    assert "'a'" in found.no_evidence + found.unchecked_prior


def test_nested_proper_priors_keep_their_evidence():
    with pm.Model() as model:
        pm.Mixture("a", [0.5, 0.5], [pm.Laplace.dist(0, 1), pm.StudentT.dist(3)])
        pm.Truncated("b", pm.Gamma.dist(2, 1), upper=3)
        pm.AR("c", [0.5], init_dist=pm.Normal.dist(), steps=3)
        pm.LogitNormal("d")
        pm.ChiSquared("e", 3)
        pm.HalfStudentT("f", 3, 1)
        pm.MvStudentT("g", nu=3, mu=np.zeros(2), scale=np.eye(2))
        pm.Weibull("h", 1, 2)
    found = CustomProblem.of(model).description
    assert not found.no_evidence + found.unchecked_prior


class Shift(Op):
    __props__ = ()
    itypes, otypes = [pt.dscalar], [pt.dscalar]

    def __init__(self, by):
        self.by = by

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(inputs[0] + self.by)

    def pullback(self, inputs, outputs, cotangents):
        return cotangents


def shifted(*operations):
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("y", sum(operation(mu) for operation in operations), 1, observed=[0.0])
    return model


def test_operations_that_hold_other_data_are_not_confused():
    for by in (2.0, 10.0):
        assert bm.fit(shifted(Shift(by)), "map").point()["mu"] == pytest.approx(-by / 2, abs=1e-6)
    with pytest.raises(bm.DataError, match="Two Shift operations hold different data"):
        bm.fit(shifted(Shift(1.0), Shift(2.0)))
    with pytest.raises(bm.DataError, match="copied by pickling"):
        locked = Shift(1.0)
        locked.lock = threading.Lock()
        bm.fit(shifted(locked))


def test_a_local_python_function_is_sampled():
    @pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def shift(mu):
        return np.asarray(mu + 3)

    fit = bm.fit(shifted(shift), random_seed=1)
    assert fit.method == "metropolis"
    assert_mean(fit.draws["mu"], -1.5, fit.diagnostics.ess_bulk)
    assert fit.predict().mean.shape == (1,)


def test_a_model_with_named_dims_is_the_same_model():
    x, coords = np.c_[np.ones(12), X / 50], {"row": range(12), "term": ["one", "x"]}
    with pm.Model(coords=coords) as model:
        coef = pmd.Normal("coef", 0, 5, dims="term")
        mean = pmd.Deterministic("mean", pmd.Data("x", x, dims=("row", "term")).dot(coef))
        observed = pmd.Data("y_data", Y, dims="row")
        pmd.Normal("y", mean, pmd.HalfNormal("sigma", 3), observed=observed, dims="row")
    fit = bm.fit(model, random_seed=1)
    prior = {"coef": bm.priors.Normal(0, 5), "sigma": bm.priors.HalfNormal(3)}
    exact = bm.linear.fit(X / 50, Y, prior=prior)
    assert_evidence(fit.evidence(), exact.evidence().log)
    assert "coef[x]" in fit.summary().index
    draws = fit.predict({"x": [[1.0, 2.0]]}).draws()
    assert_mean(draws, exact.predict([2.0]).mean, fit.diagnostics.ess_bulk)


def test_named_dims_in_another_order_keep_their_density():
    rng = np.random.default_rng(1)
    with pm.Model(coords={"a": range(2), "b": range(3), "c": range(4)}) as model:
        centre = pmd.ZeroSumNormal("centre", core_dims="a", dims="a")
        share = pmd.Dirichlet(
            "share", pmd.as_xtensor(np.arange(1.0, 4), dims=("b",)), core_dims="b", dims="b"
        )
        cell = pmd.Gamma("cell", 2, share + pmd.math.exp(centre), dims=("a", "c", "b"))
        data = pmd.as_xtensor(np.arange(24.0).reshape(4, 3, 2), dims=("c", "b", "a"))
        pmd.Poisson("y", cell, observed=data, dims=("c", "b", "a"))
    point = {
        name: value + rng.normal(size=value.shape) for name, value in model.initial_point().items()
    }
    ours = CustomProblem.of(model).build().compile_logp(mode="FAST_COMPILE")(point)
    assert ours == pytest.approx(model.compile_logp(mode="FAST_COMPILE")(point))
