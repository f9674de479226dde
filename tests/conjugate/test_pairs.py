"""The one-column conjugate models against numerical integration of SciPy's densities."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from checks import assert_evidence, assert_mean
from scipy import integrate, stats

import bayesmodels as bm
from bayesmodels import beta_bernoulli, dirichlet_categorical, gamma_exponential, gamma_poisson
from bayesmodels.priors import Beta, Dirichlet, Exponential, Gamma, LogNormal
from bayesmodels.symbolic.compiling import interpreted

COUNTS, SIZES, TIMES = np.array([3, 0, 7, 3, 2]), np.array([9, 4, 12, 9, 5]), [0.4, 2.0, 0.0, 1.1]
MODELS = {
    "binomial": (
        lambda prior: beta_bernoulli.fit(COUNTS, SIZES, prior=prior),
        lambda p: stats.binom.pmf(COUNTS, SIZES, p),
        1,
    ),
    "poisson": (
        lambda prior: gamma_poisson.fit(COUNTS, prior, SIZES),
        lambda rate: stats.poisson.pmf(COUNTS, rate * SIZES),
        30,
    ),
    "exponential": (
        lambda prior: gamma_exponential.fit(TIMES, prior),
        lambda rate: stats.expon.pdf(TIMES, scale=1 / rate),
        30,
    ),
}


@pytest.mark.parametrize(
    ("model", "prior", "density"),
    [
        ("binomial", Beta(2, 3.5), stats.beta(2, 3.5).pdf),
        ("binomial", "flat", lambda p: 1),
        ("binomial", "jeffreys", lambda p: (p * (1 - p)) ** -0.5 / np.pi),
        ("binomial", "reference", lambda p: (p * (1 - p)) ** -0.5 / np.pi),
        ("poisson", Gamma(2, 3), stats.gamma(2, scale=1 / 3).pdf),
        ("poisson", {"rate": Exponential(2)}, stats.expon(scale=0.5).pdf),
        ("poisson", "flat", lambda rate: 1),
        ("poisson", "jeffreys", lambda rate: rate**-0.5),
        ("exponential", Gamma(2, 3), stats.gamma(2, scale=1 / 3).pdf),
        ("exponential", "reference", lambda rate: 1 / rate),
    ],
)
def test_every_closed_form_equals_its_integral(model, prior, density):
    make, likelihood, top = MODELS[model]
    fit, x = make(prior), np.linspace(0, top, 6001)[1:-1]
    terms = likelihood(x[:, None])
    joint = terms.prod(axis=1) * density(x)
    total = joint.sum() * x[0]
    assert fit.summary()["mean"].item() == pytest.approx(x @ joint / joint.sum(), rel=1e-6)
    np.testing.assert_allclose(fit.distribution.pdf(x), joint / total, rtol=1e-6, atol=1e-12)
    (mode,) = fit.point("map").values()
    assert mode == pytest.approx(x[joint.argmax()], abs=x[0])
    best = np.log(terms.prod(axis=1).max())
    assert fit.bic() == pytest.approx(-2 * best + np.log(terms.shape[1]), abs=1e-3)
    rest = [np.delete(terms, i, 1).prod(axis=1) @ (density(x) + 0 * x) for i in range(len(terms.T))]
    np.testing.assert_allclose(fit.loo().pointwise, np.log(joint.sum() / rest), atol=1e-5)
    if getattr(fit.prior, "proper", True):
        assert fit.evidence().log == pytest.approx(np.log(total), abs=1e-6)
    else:
        with pytest.raises(bm.EvidenceError, match="improper"):
            fit.evidence()
    pd.testing.assert_frame_equal(make(fit.prior).summary(), fit.summary())


@pytest.mark.parametrize(
    ("model", "options", "given"),
    [
        ("binomial", {"trials": 20}, lambda p: stats.binom(20, p)),
        ("poisson", {"exposure": 20}, lambda rate: stats.poisson(20 * rate)),
        ("exponential", {}, lambda rate: stats.expon(scale=1 / rate)),
    ],
)
def test_the_predictive_averages_the_likelihood(model, options, given):
    fit = MODELS[model][0](None)
    x = fit.distribution.ppf((np.arange(20_000) + 0.5) / 20_000)
    rows, prediction = given(x), fit.predict(**options)
    assert prediction.mean == pytest.approx(rows.mean().mean(), rel=1e-3)
    end = prediction.quantile(0.9)
    assert rows.cdf(end).mean() > 0.9 - 1e-4
    assert rows.cdf(end - 1e-9).mean() < 0.9 + 1e-4
    height = (rows.pmf if options else rows.pdf)(4).mean()
    assert fit.log_predictive([4], **options).item() == pytest.approx(np.log(height), abs=1e-3)


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (Dirichlet([2, 1, 3]), lambda a, b: 60 * a * (1 - a - b) ** 2),
        ("jeffreys", lambda a, b: (a * b * (1 - a - b)) ** -0.5 / (2 * np.pi)),
        ("reference", lambda a, b: (a * b * (1 - a - b) * (1 - a)) ** -0.5 / np.pi**2),
    ],
)
def test_categorical_equals_its_integral(prior, density):
    def total(i, j, k):
        def joint(b, a):
            return density(a, b) * a**i * b**j * (1 - a - b) ** k

        return integrate.dblquad(joint, 0, 1, 0, lambda a: 1 - a, epsabs=1e-13, epsrel=1e-7)[0]

    fit = dirichlet_categorical.fit({"x": 4, "b": 2, "c": 3}, prior=prior, random_seed=0)
    whole = total(4, 2, 3)
    mean = np.array([total(5, 2, 3), total(4, 3, 3), total(4, 2, 4)]) / whole
    assert fit.evidence().log == pytest.approx(np.log(whole), abs=1e-5)
    np.testing.assert_allclose(fit.predict().mean, [mean], rtol=1e-5)
    np.testing.assert_allclose(fit.predict(trials=10).mean, [10 * mean], rtol=0.05)
    assert_mean(fit.draws["p"], mean)
    assert fit.loo().pointwise.iloc[0] == pytest.approx(np.log(whole / total(3, 2, 3)), abs=1e-5)
    a, b = np.mgrid[0.001:1:0.002, 0.0005:1:0.002]
    a, b = a[a + b < 1], b[a + b < 1]
    top = np.argmax(density(a, b) * a**4 * b**2 * (1 - a - b) ** 3)
    np.testing.assert_allclose(fit.point("map")["p"][:2], [a[top], b[top]], atol=0.002)
    model = pm.model.transform.conditioning.remove_value_transforms(fit.model)
    (logp,) = interpreted(model.value_vars, [model.varlogp])(np.array([0.2, 0.3, 0.5]))
    assert logp == pytest.approx(np.log(density(0.2, 0.3)))
    assert_mean(fit.prior_predictive(300)["p"], fit.problem.conjugate_prior.mean)


def test_a_prior_that_is_not_conjugate_falls_to_nuts():
    fit = gamma_poisson.fit(COUNTS, LogNormal(0, 1), SIZES, random_seed=0)
    likelihood = MODELS["poisson"][1]
    total = integrate.quad(lambda r: likelihood(r).prod() * stats.lognorm.pdf(r, 1), 0, 3)[0]
    assert fit.method == "nuts"
    assert_evidence(fit.evidence(), np.log(total))
    starts = fit.problem.density.starts(8, None)  # at the data's rate, and at the prior's median
    assert [start["rate"] for start in starts] == pytest.approx([15.5 / 39, 1])


@pytest.mark.parametrize(
    ("entry", "columns"),
    [
        (beta_bernoulli, {"y": COUNTS, "trials": SIZES}),
        (beta_bernoulli, {"y": COUNTS, "trials": SIZES, "groups": list("abacc")}),
        (gamma_poisson, {"y": COUNTS, "exposure": SIZES}),
        (gamma_exponential, {"y": TIMES}),
        (dirichlet_categorical, {"y": list("abbab")}),
    ],
)
def test_updating_in_pieces_equals_one_fit(entry, columns):
    def part(rows):
        return {name: values[rows] for name, values in columns.items()}

    first = entry.fit(**part(slice(2)), random_seed=0)
    pieces = first.update(**part(slice(2, 3))).update(**part(slice(3, None)))
    whole = entry.fit(**columns, prior=first.prior, random_seed=0)
    pd.testing.assert_frame_equal(pieces.summary(), whole.summary())
    assert pieces.evidence().log == pytest.approx(whole.evidence().log)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_default_priors_follow_the_units(unit):
    plain, scaled = (gamma_exponential.fit(np.multiply(TIMES, c)) for c in (1, unit))
    np.testing.assert_allclose(scaled.summary() * unit, plain.summary())
    assert scaled.evidence().log == pytest.approx(plain.evidence().log - 4 * np.log(unit))
    plain, scaled = (gamma_poisson.fit(COUNTS, exposure=SIZES * c) for c in (1, unit))
    np.testing.assert_allclose(scaled.summary() * unit, plain.summary())
    assert scaled.evidence().log == pytest.approx(plain.evidence().log)


def test_all_zeros_and_one_row():
    assert beta_bernoulli.fit([0] * 8).point()["p"] == pytest.approx(0.1)
    assert beta_bernoulli.fit(7, trials=10).evidence().log == pytest.approx(-np.log(11))
    assert beta_bernoulli.fit([True]).loo().elpd == pytest.approx(np.log(0.5))
    assert gamma_exponential.fit([2.0]).point()["rate"] == pytest.approx(0.5)
    ours, objective = (
        gamma_poisson.fit([0], prior, 1000).summary() for prior in (None, "jeffreys")
    )
    np.testing.assert_allclose(ours, objective, rtol=0.05)
    with pytest.warns(bm.ConvergenceWarning, match="boundary"):
        assert beta_bernoulli.fit([0, 0], method="mle").point()["p"] == 0
    with pytest.raises(bm.MethodError, match="improper"):
        gamma_exponential.fit([2.0], "jeffreys").loo()


def test_labels_are_read_with_care():
    with pytest.warns(bm.DataWarning, match="only in case"):
        fit = beta_bernoulli.fit(["Yes", "yes ", "YES", "no", "Yes"])
    assert fit.distribution.args == (5, 2)
    assert "success = 'Yes'" in fit.summary().attrs["caption"]
    assert beta_bernoulli.fit(["cat", "dog", "cat"], success="cat").distribution.args == (3, 2)
    with pytest.warns(bm.DataWarning, match="Left out 1 row"):
        assert beta_bernoulli.fit(pd.array([True, None, False])).distribution.args == (2, 2)
    declared = pd.Categorical(["high", "low", "low"], ["low", "middle", "high"])
    np.testing.assert_array_equal(dirichlet_categorical.fit(declared).distribution.alpha, [3, 1, 2])


def test_models_of_the_same_counts_compare_and_a_density_does_not():
    y = [0, 1, 1, 0, 1, 1]
    fits = [beta_bernoulli.fit(y), dirichlet_categorical.fit(y, [1, 0]), gamma_poisson.fit(y)]
    assert bm.compare(fits).bayes_factor("beta_bernoulli", "dirichlet_categorical").log == (
        pytest.approx(0, abs=1e-12)
    )
    with pytest.raises(bm.ComparisonError, match="density"):
        bm.compare([fits[2], gamma_exponential.fit(y)])
    with pytest.raises(bm.ComparisonError, match="trials"):
        bm.compare({"a": fits[0], "b": beta_bernoulli.fit(y, trials=3)})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: beta_bernoulli.fit([]), "empty"),
        (lambda: beta_bernoulli.fit([0, 2]), "trials="),
        (lambda: beta_bernoulli.fit([5, 2], [4, 4]), "above the number of trials"),
        (lambda: beta_bernoulli.fit([1, 2], [4, 4, 4]), "lengths must match"),
        (lambda: beta_bernoulli.fit(["1,234", "56"], 5000), "numbers as text"),
        (lambda: beta_bernoulli.fit([1], prior="jefreys"), "Did you mean 'jeffreys'"),
        (lambda: beta_bernoulli.fit([1], hyper="ml2"), "groups="),
        (lambda: beta_bernoulli.fit([1], 3).update([1]), "trials= too"),
        (lambda: gamma_poisson.fit([1.5]), "counts"),
        (lambda: gamma_exponential.fit(pd.to_timedelta([1, 2], unit="h")), "unit of time"),
        (lambda: gamma_poisson.fit([1, 2], exposure=[1, 0]), "not above zero"),
        (lambda: gamma_poisson.fit([1], exposure=3).log_predictive([1]), "exposure= too"),
        (lambda: gamma_exponential.fit([1, -1]), "below zero"),
        (lambda: gamma_exponential.fit([0, 0]), "Every value of 'y' is zero"),
        (lambda: gamma_exponential.fit([0, 0], "flat", method="nuts"), "improper"),
        (lambda: dirichlet_categorical.fit(["a", "a"]), "categories="),
        (lambda: dirichlet_categorical.fit([0.2, 0.8]), "measurements"),
        (lambda: dirichlet_categorical.fit(["red"], ["reed", "blue"]), "Did you mean 'reed'"),
        (lambda: dirichlet_categorical.fit(pd.Series({"a": 2, "b": 1}, name="v")), "to_dict"),
        (lambda: dirichlet_categorical.fit(list("ab"), prior=Dirichlet([1, 1, 1])), "shape"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(bm.DataError, match=message):
        call()


def test_closed_forms_import_neither_pymc_nor_arviz():
    script = """
import sys, bayesmodels as bm
for fit in (
    bm.beta_bernoulli.fit([1, 0, 1]),
    bm.beta_bernoulli.fit([3, 5], 10, ["a", "b"]),
    bm.dirichlet_categorical.fit(list("abb")),
    bm.gamma_poisson.fit([1, 2]),
    bm.gamma_exponential.fit([1, 2]),
    bm.normal.fit([1, 2, 4]),
):
    repr(fit), fit.evidence(), fit.loo(), fit.bic(), repr(fit.predict())
print(*{"pymc", "pytensor", "arviz", "arviz_stats", "numba", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
