"""Factor analysis against brute force, scikit-learn, statsmodels and known truths."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import SIGMAS, assert_evidence, assert_mean
from scipy import stats
from scipy.optimize import minimize
from sklearn.decomposition import FactorAnalysis
from statsmodels.multivariate.factor_rotation import rotate_factors

import bayesmodels as bm
from bayesmodels.core.arrays import log_mean_exp, thin
from bayesmodels.families.factors.factor.problem import FactorProblem, most_factors

pytestmark = pytest.mark.xdist_group("factor")

TRUTH = np.kron(np.eye(3), [[0.8], [0.7], [0.6], [-0.5]]) * [1.1, 1, 0.9]
UNITS = 10.0 ** np.resize([0, 3, -2], 12)


def table(rows=400, missing=0.0, correlation=0.0, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.multivariate_normal(np.zeros(3), correlation + (1 - correlation) * np.eye(3), rows)
    x = z @ TRUTH.T + rng.normal(5, np.sqrt(1 - np.sum(TRUTH**2, axis=1)), (rows, 12))
    x[rng.random(x.shape) < missing] = np.nan
    return pd.DataFrame(x * UNITS, columns=list("abcdefghijkl"))


def covariance(draws):
    w, sd = draws["loadings"], draws["noise_sd"]
    between = draws.get("factor_corr", np.eye(w.shape[-1]))
    return w @ between @ w.mT + sd[..., None] ** 2 * np.eye(sd.shape[-1])


@pytest.fixture(scope="module")
def chosen():
    return bm.factor.fit(table(missing=0.03), random_seed=0)


def test_it_finds_the_factors_and_labels_them(chosen):
    assert (chosen.k, chosen.diagnostics.ok) == (3, True)
    found = chosen.loadings(0.95)
    assert list(chosen.loadings().idxmax(axis=1)[["a", "e", "i"]]) == ["F1", "F2", "F3"]
    assert np.all(np.abs(found["mean"] - TRUTH.ravel()) < SIGMAS * found.sd)
    np.testing.assert_allclose(chosen.uniqueness() + (chosen.loadings() ** 2).sum(axis=1), 1, 0.02)
    assert chosen.explained_variance_ratio().sum() == pytest.approx(1 - chosen.uniqueness().mean())
    assert chosen.check().ok.all()


def test_screening_is_near_the_evidence(chosen):
    rough = chosen.problem.approximate_evidence()
    assert abs(rough.log - chosen.evidence().log) < rough.se


def test_printing_starts_with_each_columns_main_loading(chosen):
    printed = chosen._card().table
    assert list(printed.index[:4]) == list("abcd")
    assert printed.loc["a", "F1"] == f"{chosen.loadings().loc['a', 'F1']:.2f}"


def test_the_report_has_the_heat_map(chosen, tmp_path):
    assert "loadings[a, F1]" in chosen.to_html(tmp_path / "fit.html").read_text()
    assert "Varimax" in chosen.plot().get_suptitle()


def test_too_few_factors_fail_the_check():
    assert "Try k=3" in bm.factor.fit(table(), 2, method="map").check().advice.iloc[0]


def test_maximum_likelihood_and_varimax_are_the_peers():
    x = (table() - table().mean()) / table().std(ddof=0)
    fit, peer = bm.factor.fit(x, 3, method="mle"), FactorAnalysis(3, tol=1e-9, svd_method="lapack")
    np.testing.assert_allclose(fit.uniqueness(), peer.fit(x).noise_variance_, atol=1e-4)
    lengths = np.linalg.norm(peer.components_, axis=0)[:, None]
    theirs = rotate_factors(peer.components_.T / lengths, "varimax", tol=1e-8)[0] * lengths
    np.testing.assert_allclose(np.sort(fit.loadings().abs()), np.sort(np.abs(theirs)), atol=1e-3)
    np.testing.assert_allclose(fit.reconstruct(), peer.transform(x) @ peer.components_, atol=1e-3)


@pytest.mark.parametrize("rotation", ["promax", None])
def test_a_rotation_changes_only_the_description(rotation, tmp_path):
    x = table(missing=0.02)
    plain, turned = (bm.factor.fit(x, 3, each, method="map") for each in ("varimax", rotation))
    point = bm.load(turned.save(tmp_path / "fit.nc")).point()
    np.testing.assert_allclose(covariance(point), covariance(plain.point()), rtol=1e-7)
    rebuilt = point["mean"] + turned.transform().to_numpy() @ point["loadings"].T
    np.testing.assert_allclose(rebuilt, plain.reconstruct(), rtol=1e-7)
    assert turned.explained_variance_ratio().sum() == pytest.approx(1 - plain.uniqueness().mean())


def test_promax_finds_correlated_factors():
    fit = bm.factor.fit(table(correlation=0.4), 3, "promax", random_seed=0)
    between, found = fit.draws["factor_corr"][:, [0, 0, 1], [1, 2, 2]], fit.loadings(0.95)
    assert fit.diagnostics.ok
    assert np.all(np.abs(between.mean(axis=0) - 0.4) < 3 * between.std(axis=0))
    assert np.all(np.abs(found["mean"] - TRUTH.ravel()) < SIGMAS * found.sd)


def test_the_order_and_units_of_columns_change_no_loading():
    x = table()
    one, other = (
        bm.factor.fit(each, 3, method="mle") for each in (x, (x / UNITS).iloc[::-1, ::-1])
    )
    pd.testing.assert_frame_equal(one.loadings(), other.loadings()[::-1], atol=1e-5)


def log_joint(x, rows_only, prior, mean, w, sd):
    """Of the rows, and perhaps the mean, written densely for (draws, ...) in the data's units."""
    cov = covariance({"loadings": w, "noise_sd": sd})
    total = np.zeros(len(cov))
    for row, weight in [(np.asarray(prior.mean), prior.kappa), *((row, 1) for row in x)][
        rows_only:
    ]:
        seen = ~np.isnan(row)
        own, gap = cov[:, seen][:, :, seen] / weight, (row - mean)[:, seen]
        total -= np.vecdot(gap, np.linalg.solve(own, gap[..., None])[..., 0]) / 2
        total -= np.linalg.slogdet(2 * np.pi * own)[1] / 2
    return total


@pytest.mark.parametrize(("k", "width", "gaps"), [(0, 3, False), (1, 3, True), (2, 5, False)])
@pytest.mark.slow
def test_evidence_and_posterior_agree_with_integration_over_the_prior(k, width, gaps):
    rng, count = np.random.default_rng(k), 100_000
    x = rng.normal(size=(9 if gaps else 5, width))
    if gaps:  # so many rows alike that some are compressed away
        x[:5, :2], x[5, 2] = np.nan, np.nan
    prior, scale = bm.factor.CommonFactors(np.zeros(width), 8, 0.3, 6, 7), np.nanstd(x, axis=0)
    w = rng.normal(size=(count, width, k)) @ np.linalg.inv(rng.normal(size=(count, k, k)))
    w, sd = 0.3 * scale[:, None] * w, scale * np.sqrt(rng.gamma(6, 1 / 7, (count, width)))
    mean = ((w @ rng.normal(size=(count, k, 1)))[..., 0] + rng.normal(0, sd)) / np.sqrt(8)
    logs = log_joint(x, True, prior, mean, w, sd)
    weights = np.exp(logs - log_mean_exp(logs))
    fit = bm.factor.fit(x, k, None, prior=prior, random_seed=0)
    assert_evidence(fit.evidence(), log_mean_exp(logs), weights.std() / np.sqrt(count))

    def figures(mean, w, sd):
        return np.column_stack([mean, sd, np.log(np.sum(w**2, axis=2) + sd**2)])

    draws, effective = fit.draws, 1 / (np.mean(weights**2) / count + 1 / 1500)
    ours = figures(draws["mean"], draws.get("loadings", w[:4000]), draws["noise_sd"])
    assert_mean(ours, weights @ figures(mean, w, sd) / count, effective)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_an_optimiser_cannot_improve_on_the_optimum(method):
    x = (table(60, 0.05) / UNITS).to_numpy()[:, :4]
    fit, scale = bm.factor.fit(x, 1, method=method), np.nanstd(x, axis=0)

    def loss(point):
        mean, w, sd = point.reshape(3, 1, 4)
        total = log_joint(x, method == "mle", fit.prior, mean, w[..., None], sd)[0]
        if method == "map":
            total += stats.multivariate_t.logpdf(
                w[0] / scale, shape=fit.prior.loading_scale**2 * np.eye(4), df=1
            )
            total += np.sum(stats.gamma.logpdf((sd / scale) ** 2, 2, scale=1 / 3) + np.log(sd))
        return -total

    start = np.concatenate([np.ravel(each) for each in fit.point().values()])
    assert loss(start) - minimize(loss, start, options={"maxiter": 5}).fun < 1e-5


@pytest.mark.slow
def test_the_graph_with_gaps_is_the_kernels_density():
    from bayesmodels.symbolic.compiling import interpreted

    problem = bm.factor.fit(table(60, 0.1), 2, method="map").problem
    model, own = problem.density.model(), problem._posterior
    point = np.random.default_rng(0).normal(size=own.size)
    (found,) = interpreted(model.value_vars, [model.logp()])(point)
    assert found == pytest.approx(own.log_density(point[None])[0], rel=1e-10)


def test_a_heywood_case_is_flagged_and_the_posterior_keeps_off_it():
    target = np.array([[1, 0.8, 0.8], [0.8, 1, 0.55], [0.8, 0.55, 1]])
    x = np.random.default_rng(0).multivariate_normal(np.zeros(3), target, 200)
    with pytest.warns(bm.ConvergenceWarning, match="'x0' is zero .* Heywood"):
        bm.factor.fit(x, 1, method="mle")
    assert 0.002 < bm.factor.fit(x, 1, random_seed=0).uniqueness()["x0"] < 0.1


@pytest.mark.parametrize(("rows", "width", "noise"), [(100, 8, 1e-4), (25, 40, 0.5)])
def test_tiny_noise_and_wide_tables_are_recovered(rows, width, noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 2)) @ rng.normal(size=(2, width))
    fit = bm.factor.fit(x + rng.normal(0, noise, x.shape), 2, random_seed=0)
    logs = np.log(thin(fit.draws, 500)["noise_sd"] / noise)
    assert np.all(np.abs(logs.mean(axis=0)) < SIGMAS * logs.std(axis=0))


def test_a_lazy_frame_gives_the_fit_of_its_rows():
    x = table().mask(np.outer(np.arange(400) < 90, np.arange(12) < 2))
    held, lazy = (bm.factor.fit(e, 3, random_seed=0) for e in (x, pl.from_pandas(x).lazy()))
    assert_evidence(lazy.evidence(), held.evidence().log, held.evidence().se)
    assert_mean(lazy.draws["noise_sd"], held.point()["noise_sd"], 500)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (table().iloc[:, :4], {"k": 2}, "too many for 4 columns.*k=1"),
        (table().assign(m=1.0), {"prior": bm.factor.CommonFactors(0)}, "constant columns 'm'"),
        (
            table().assign(m=table().a * 2),
            {"prior": bm.factor.CommonFactors(0)},
            "'a', 'm' are duplicated",
        ),
        (table(), {"items": "ordinals"}, "'ordinal'"),
        (table(), {"items": "ordinal"}, "too many values"),
        (table().assign(m=np.resize(["low", "mid", "high"], 400)), {}, "'m'.*order is not known"),
        (table(10).assign(m=table(10).a), {"k": 2}, "'a', 'm' exactly"),
        (table(4), {"k": 3}, "at least 5 different rows"),
        (np.random.default_rng(0).normal(size=(30, 600)), {"k": 17}, "number of loadings"),
        (table(), {"rotation": "oblimin"}, "'varimax', 'promax' or None"),
        (table(), {"prior": "flat"}, "CommonFactors"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(bm.DataError, match=message):
        bm.factor.fit(x, **options)


def test_em_that_runs_out_of_steps_is_flagged(monkeypatch):
    monkeypatch.setattr("bayesmodels.families.factors.factor.estimates.EM_STEP_LIMITS", (2, 2))
    with pytest.warns(bm.ConvergenceWarning, match="did not converge"):
        bm.factor.fit(table(missing=0.2), 3, method="mle")


@pytest.mark.parametrize("rotation", ["varimax", "promax"])
def test_a_factor_that_vanishes_is_flagged_and_can_still_be_rotated(rotation):
    from scipy.linalg import hadamard

    prior = bm.factor.CommonFactors(0, loading_scale=0.1)
    with pytest.warns(bm.ConvergenceWarning, match="loadings are zero"):
        fit = bm.factor.fit(hadamard(16)[:, 1:7], 2, rotation, prior=prior, method="map")
    np.testing.assert_allclose(fit.loadings(), 0, atol=1e-3)


def test_the_correlation_check_copes_with_many_pairs_and_with_few_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1)) + rng.normal(size=(300, 70))
    assert bm.factor.fit(x, 1, method="map").check().ok["leftover correlation"]
    x[:, :2] += rng.normal(size=(300, 1))
    assert "'x0' and 'x1'" in bm.factor.fit(x, 1, method="map").check().advice.iloc[0]
    assert "leftover correlation" not in bm.factor.fit(x[:5, :3], 0, method="map").check().index


def test_a_point_whose_noise_rounds_to_zero_has_no_density(chosen):
    posterior = chosen.problem.sampler.posterior
    assert posterior.log_density(np.full((1, posterior.size), -1e4)) == -np.inf


def test_screening_stops_well_past_the_peak(monkeypatch):
    screened, approximate = [], FactorProblem.approximate_evidence
    monkeypatch.setattr(
        FactorProblem,
        "approximate_evidence",
        lambda self: screened.append(self.k) or approximate(self),
    )
    rng = np.random.default_rng(0)
    fit = bm.factor.fit(rng.normal(size=(200, 1)) + rng.normal(size=(200, 20)), random_seed=0)
    assert fit.k == 1 < max(screened) < most_factors(fit.problem.data)


def test_a_winner_at_the_limit_is_flagged(monkeypatch):
    monkeypatch.setattr("bayesmodels.core.limits.COMPONENTS", 2)
    with pytest.warns(bm.ConvergenceWarning, match="is the limit"):
        assert bm.factor.fit(table(), random_seed=0).k == 2


def test_a_winner_whose_short_run_did_not_mix_runs_on():
    x = (table() / UNITS).iloc[:, :3].mask(np.outer(np.arange(400) >= 12, [True, False, False]))
    x["d"] = (table() / UNITS).d
    fit = bm.factor.fit(x, random_seed=0)
    assert fit.diagnostics.ok
    assert any("longer to mix" in note for note in fit.diagnostics.notes)
