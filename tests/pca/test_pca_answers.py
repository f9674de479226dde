"""PCA against independent answers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_evidence, assert_mean, assert_same_posterior
from scipy import optimize, special, stats
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA

import bayesmodels as bm
from bayesmodels import pca
from bayesmodels.symbolic.compiling import interpreted

pytestmark = pytest.mark.xdist_group("pca")


def simulate(rows, columns, rank, sigma=0.5, missing=0.0):
    rng = np.random.default_rng([rows, columns, rank])
    x = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns))
    x += rng.normal(3, sigma, x.shape)
    return np.where(rng.random(x.shape) < missing, np.nan, x)


def fit(x, k=None, **options):
    return pca.fit(x, k, random_seed=1, progressbar=False, **options)


def covariance(loadings, sigma):
    return loadings @ loadings.mT + np.asarray(sigma)[..., None, None] ** 2 * np.eye(
        loadings.shape[-2]
    )


def dense_log_likelihood(x, mean, cov):
    """For parameters with any leading axes."""
    total = 0.0
    for row in x:
        seen = ~np.isnan(row)
        own, gap = cov[..., seen, :][..., seen], (row[seen] - mean[..., seen])[..., None]
        squares = (gap * np.linalg.solve(own, gap)).sum(axis=(-2, -1))
        total -= (squares + np.linalg.slogdet(2 * np.pi * own)[1]) / 2
    return total


@pytest.fixture(scope="module")
def wine():
    x = load_wine(as_frame=True).data
    return x, fit(x, 3, standardize=True)


@pytest.mark.parametrize("k", [1, 3])
def test_maximum_likelihood_is_scikit_learns(k):
    x = simulate(80, 6, 3)
    ours, theirs = fit(x, k, method="mle"), PCA(k).fit(x)
    point, divisors = ours.point(), 79 / 80
    found = covariance(point["loadings"], point["sigma"])
    np.testing.assert_allclose(found, divisors * theirs.get_covariance(), atol=1e-10)
    np.testing.assert_allclose(ours.explained_variance_ratio(), theirs.explained_variance_ratio_)
    variances = divisors * theirs.explained_variance_
    lengths = np.sqrt(variances - divisors * theirs.noise_variance_)
    np.testing.assert_allclose(point["loadings"], theirs.components_.T * lengths)
    np.testing.assert_allclose(ours.transform(x), theirs.transform(x) * lengths / variances)
    shrunk = theirs.transform(x) * lengths**2 / variances
    np.testing.assert_allclose(ours.reconstruct(x), theirs.inverse_transform(shrunk))


@pytest.mark.parametrize("missing", [0.0, 0.15])
@pytest.mark.parametrize("method", ["mle", "map"])
def test_an_optimiser_cannot_improve_on_the_optimum(method, missing):
    x = simulate(25, 4, 2, missing=missing)
    found = fit(x, 2, method=method)
    point, prior = found.point(), found.prior

    def loss(vector):
        mean, loadings, sigma = vector[:4], vector[4:12].reshape(4, 2), vector[12]
        cov = covariance(loadings, sigma)
        value = dense_log_likelihood(x, mean, cov)
        if method == "map":
            value += stats.multivariate_normal(prior.mean, cov / prior.kappa).logpdf(mean)
            value -= 3 * np.log(
                np.linalg.det(np.eye(2) + loadings.T @ loadings / prior.loading_scale**2)
            )
            value -= np.log1p((sigma / prior.noise_scale) ** 2)
        return -value

    start = np.concatenate([np.ravel(point[name]) for name in ("mean", "loadings", "sigma")])
    assert optimize.minimize(loss, start + 0.02).fun == pytest.approx(loss(start), abs=1e-4)


@pytest.mark.parametrize(("k", "missing"), [(0, False), (1, False), (2, False), (1, True)])
@pytest.mark.slow
def test_evidence_and_posterior_agree_with_integration_over_the_prior(k, missing, monkeypatch):
    monkeypatch.setattr("bayesmodels.families.factors.pca.problem.gibbs_drawback", lambda *_: None)
    x = np.array([[0.9, 1.3, -0.4], [-1.1, -0.7, 0.8], [0.2, -0.5, -0.9], [1.6, 0.9, 0.3]])
    if missing:
        x[1, 2] = x[2, 0] = np.nan
    rng, size = np.random.default_rng(0), 300_000
    sigma = 0.8 * np.abs(rng.standard_cauchy(size))
    loadings = 0.5 * rng.normal(size=(size, 3, k)) @ np.linalg.inv(rng.normal(size=(size, k, k)))
    cov = covariance(loadings, sigma)
    # The far tails have no weight, and cannot be factorised.
    usable = np.trace(cov, axis1=1, axis2=2) < 1e10 * sigma**2
    cov, sigma = cov[usable], sigma[usable]
    mean = 0.3 + (np.linalg.cholesky(cov / 2) @ rng.normal(size=(len(cov), 3, 1)))[..., 0]
    weights = np.exp(dense_log_likelihood(x, mean, cov))
    effective = weights.sum() ** 2 / (weights**2).sum()

    for method in ("nuts", "gibbs"):
        found = fit(x, k, prior=pca.LowRank(0.3, 2.0, 0.5, 0.8), method=method)
        assert_evidence(found.evidence("bridge"), np.log(weights.sum() / size), effective**-0.5)
        both = 1 / (1 / effective + 1 / found.diagnostics.ess_bulk)
        assert_mean(np.log(found.draws["sigma"]), np.average(np.log(sigma), weights=weights), both)
        assert_mean(found.draws["mean"], np.average(mean, axis=0, weights=weights), both)


@pytest.mark.parametrize(("rows", "columns", "missing"), [(200, 6, 0.1), (15, 30, 0.0)])
def test_gibbs_sampling_agrees_with_nuts(rows, columns, missing):
    x = simulate(rows, columns, 2, missing=missing)
    gibbs, nuts = fit(x, 2), fit(x, 2, method="nuts")
    assert gibbs.method == "gibbs"
    assert_same_posterior(gibbs, nuts)
    assert_evidence(gibbs.evidence(), nuts.evidence().log, nuts.evidence().se)


@pytest.mark.parametrize(
    ("x", "k", "why"),
    [
        (simulate(50_000, 12, 2), 3, "slower than NUTS"),
        (simulate(600, 300, 2), 2, "slower than NUTS"),
        (
            np.where(np.outer(np.arange(900) > 5, [1, 0, 0]), np.nan, simulate(900, 3, 1)),
            1,
            "slower",
        ),
        (simulate(50, 6, 2, 1e-5), 2, "lost to rounding"),
    ],
    ids=["spare component", "large", "a column all but missing", "tiny noise"],
)
def test_gibbs_sampling_gives_way_to_nuts(x, k, why):
    with pytest.raises(bm.MethodError, match=why):
        fit(x, k, method="gibbs")


@pytest.mark.parametrize("missing", [0.0, 0.1])
@pytest.mark.slow
def test_the_samplers_density_is_the_built_models_with_its_jacobian(missing):
    """With two strong components and a weak one, so that every kind of coordinate is used."""
    from pymc.model.transform.conditioning import remove_value_transforms

    from bayesmodels.families.factors.pca import kernel

    x, k = simulate(60, 5, 2, 0.5, missing) * [1, 2, 3, 4, 5], 3
    problem = fit(x, k, standardize=True, method="mle").problem
    own, model = problem._posterior, remove_value_transforms(problem.build())
    own = replace(own, coordinates=replace(own.coordinates, strong=2))
    logp = interpreted(
        [model.rvs_to_values[model[n]] for n in ("mean", "loadings", "sigma")], [model.logp()]
    )
    rng = np.random.default_rng(0)
    point = rng.normal(size=own.size)

    def natural(z):
        lower, at = (
            kernel.triangles(z[None], own.kernel_data, own.kernel_sizes)[0],
            own.parameters(z[None], rng),
        )
        mean = at.mean[0] * problem.data.scale if missing else []
        return np.concatenate([at.noise_sd, lower[np.triu_indices(k, m=5)], mean])

    steps = 1e-4 * np.eye(len(point))
    jacobian = np.array([natural(point + h) - natural(point - h) for h in steps]) / 2e-4
    at = own.parameters(point[None], rng)
    mean = problem.data.origin + problem.data.scale * at.mean[0]
    expected = logp(mean, at.loadings[0], at.noise_sd[0])[0] + np.linalg.slogdet(jacobian)[1]
    pivots = np.diag(kernel.triangles(point[None], own.kernel_data, own.kernel_sizes)[0])
    expected += np.log(pivots) @ [2, 1, 0] + np.log(16 * np.pi**2)  # the volume of O(3)
    if not missing:  # the mean is integrated out
        cov = covariance(at.loadings[0], at.noise_sd[0]) * np.outer(x.std(0), x.std(0))
        expected -= stats.multivariate_normal(x.mean(0), cov / (60 + problem.prior.kappa)).logpdf(
            mean
        )
    np.testing.assert_allclose(own.points(at)[0], point, atol=1e-9)
    function = own.kernel
    value, gradient = function(point, own.kernel_data, own.kernel_sizes)
    assert value == pytest.approx(expected, abs=1e-6)
    ends = np.array(
        [
            [function(point + s * h, own.kernel_data, own.kernel_sizes)[0] for s in (1, -1)]
            for h in steps
        ]
    )
    np.testing.assert_allclose(gradient, ends @ [1, -1] / 2e-4, atol=1e-5)


def test_wine_mixes_and_has_ordered_orthogonal_axes(wine):
    _, found = wine
    assert found.summary().r_hat.max() <= 1.01
    gram = found.draws["loadings"].mT @ found.draws["loadings"]
    assert np.all(np.diff(np.einsum("dii->di", gram)) < 0)
    np.testing.assert_allclose(gram * (1 - np.eye(3)), 0, atol=1e-10)


def test_column_order_and_units_change_nothing_else(wine):
    x, found = wine
    order, factors = np.random.default_rng(0).permutation(13), 10.0 ** np.linspace(-9, 9, 13)
    other = fit((x * factors).iloc[:, order], 3, standardize=True)
    effective = min(each.diagnostics.ess_bulk for each in (found, other)) / 2
    assert_mean(other.draws["loadings"], found.point()["loadings"][order], effective)
    assert_mean(other.draws["mean"], (found.point()["mean"] * factors)[order], effective)
    assert_evidence(other.evidence(), found.evidence().log, found.evidence().se)


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_and_offsets_rescale_the_inference(factor, offset):
    x = simulate(40, 3, 1)
    plain, moved = fit(x, 1), fit(x * factor + offset, 1)
    expected = plain.evidence().log - x.size * np.log(factor)
    assert_evidence(moved.evidence(), expected, plain.evidence().se)
    effective = min(each.diagnostics.ess_bulk for each in (plain, moved)) / 2
    assert_mean(moved.draws["loadings"] / factor, plain.point()["loadings"], effective)


def test_axes_with_equal_eigenvalues_are_uncertain_within_their_plane():
    from scipy.linalg import hadamard

    loadings = fit(hadamard(256)[:, 1:5] * [5, 5, 1, 1], 2).draws["loadings"]
    angles = np.arctan(loadings[:, 1, 0] / loadings[:, 0, 0])
    assert_mean(np.abs(angles) < np.pi / 4, 0.5, 400)
    assert loadings[:, 2:].std() < 0.1


@pytest.mark.parametrize("rank", [0, 2, 5])
def test_it_finds_the_rank_and_says_how(rank):
    found = fit(simulate(400, 10, rank))
    assert found.k == rank
    for candidate in found.comparison.fits.values():
        evidence = candidate.scores.evidence()
        if evidence.method == "bridge":
            assert abs(candidate.problem.approximate_evidence().log - evidence.log) < 2
        else:
            assert "screened" in evidence.method
            assert not evidence.reliable
            assert not candidate.diagnostics.ok
            assert evidence.log < found.evidence().log - 10


@pytest.mark.parametrize(("columns", "missing"), [(6, 0.0), (6, 0.15), (16, 0.35)])
def test_noise_a_thousandth_of_the_signal_is_recovered(columns, missing):
    sigma = fit(simulate(50, columns, 2, 1e-3, missing), 2, standardize=False).draws["sigma"]
    assert abs(np.log(sigma / 1e-3).mean()) < SIGMAS * np.log(sigma).std() < 0.4


def test_more_columns_than_rows():
    x = simulate(12, 40, 1)
    found = fit(x, 1)
    assert abs(found.point()["sigma"] - 0.5) < SIGMAS * found.draws["sigma"].std()
    # The axis is known well, so its variance is known about as that of 12 numbers would be.
    lower, upper = np.quantile(np.sum(found.draws["loadings"] ** 2, axis=(1, 2)), [0.25, 0.75])
    assert lower < 1.3 * PCA(1).fit(x).explained_variance_[0] < upper


def test_an_executor_gives_the_serial_result():
    x = simulate(40, 3, 1)
    with ThreadPoolExecutor(2) as executor:
        serial, spread = fit(x), fit(x, executor=executor)
    pd.testing.assert_series_equal(serial.comparison.probabilities, spread.comparison.probabilities)
    pd.testing.assert_frame_equal(serial.summary(), spread.summary())


def test_imputation_is_the_dense_conditional_averaged_over_the_draws():
    x = pd.DataFrame(simulate(40, 4, 2, missing=0.1) * [1, 10, 100, 1], columns=list("abcd"))
    x.iloc[0], x.iloc[1] = [3.0, np.nan, 250.0, np.nan], np.nan
    found = fit(x, 2, standardize=True)
    filled, draws, sd = found.impute(), found.draws, x.std(ddof=0).to_numpy()
    cov = covariance(draws["loadings"], draws["sigma"]) * np.outer(sd, sd)
    gain = np.linalg.solve(cov[:, ::2, ::2], cov[:, ::2, 1::2])
    means = draws["mean"][:, 1::2] + (([3, 250] - draws["mean"][:, None, ::2]) @ gain)[:, 0]
    variances = np.einsum("dii->di", cov[:, 1::2, 1::2] - cov[:, 1::2, ::2] @ gain)
    np.testing.assert_allclose(filled.mean[0, 1::2], means.mean(0))
    np.testing.assert_allclose(filled.sd[0, 1::2] ** 2, variances.mean(0) + means.var(0))
    lower = filled.interval(0.8)[0]
    np.testing.assert_allclose(
        special.ndtr((lower[0, 1::2] - means) / variances**0.5).mean(0), 0.1, atol=1e-4
    )
    simulated = filled.draws()
    assert_mean((simulated[:, 0, 1::2] - means) ** 2 / variances, 1.0)
    np.testing.assert_allclose(filled.mean[1], found.predict().mean[0])
    present = x.notna().to_numpy()
    for values in (filled.mean, lower, simulated[0]):
        np.testing.assert_array_equal(values[present], x.to_numpy()[present])
    assert not filled.sd[present].any()
    assert np.allclose(found.reconstruct().iloc[0, 1::2], means.mean(0), atol=0.02 * sd[1::2])
