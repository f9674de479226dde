"""`linear.select`, against every model fitted densely, one at a time."""

import pickle
from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from checks import SIGMAS, assert_evidence, assert_mean, assert_same_posterior
from formulaic import model_matrix
from scipy import stats
from scipy.special import comb, gammaln, logsumexp

import bayesmodels as bm
from bayesmodels import linear, priors
from bayesmodels.reports.canvas import png

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(rng.normal(size=(40, 3)), columns=list("abc"))
ROWS["g"], ROWS["h"] = rng.choice(list("pqr"), 40), rng.choice(list("uv"), 40)
ROWS["y"] = 3 + 0.6 * ROWS.a + 0.7 * ROWS.a * (ROWS.g == "q") + 0.3 * ROWS.b + rng.normal(size=40)
ROWS["total"], ROWS["cell"] = ROWS.a + ROWS.b, np.where(ROWS.g == "p", "u", ROWS.h)
LOG_G = np.arange(-4, 45, 0.25)


def dense(X, y, g):
    """log p(y | g) and the fitted values, from the rows' covariance."""
    n, X = len(y), X - X.mean(axis=0)
    inverse = np.linalg.pinv(X, 1e-10)
    contrasts = np.linalg.svd(np.ones((1, n)))[2][1:]
    sizes, axes = np.linalg.eigh(contrasts @ X @ inverse @ contrasts.T)
    variances = 1 + np.outer(g, sizes.round())
    squares = ((axes.T @ contrasts @ y) ** 2 / variances).sum(axis=1)
    logs = gammaln((n - 1) / 2) - (n - 1) / 2 * np.log(np.pi * squares) - np.log(2 * np.sqrt(n))
    return logs - np.log(variances).sum(axis=1) / 2, y.mean() + np.outer(
        g / (1 + g), X @ inverse @ y
    )


def by_brute_force(terms, rows=ROWS, g=None, model_prior="beta-binomial", keep=(), most=99):
    """The log evidence, the inclusion probabilities and the fitted values."""
    free, found = [term for term in terms if term not in keep], []
    gs, log_prior = np.array([g]), 0.0
    if g is None:
        gs = np.exp(LOG_G)
        log_prior = stats.invgamma.logpdf(gs, 0.5, scale=len(rows) / 2) + np.log(gs * 0.25)
    for bits in product([False, True], repeat=len(free)):
        model = [*keep, *(term for term, bit in zip(free, bits, strict=True) if bit)]
        if sum(bits) <= most and all(part in model for term in model for part in term.split(":")):
            X = model_matrix(" + ".join(["1", *model]), rows).to_numpy()[:, 1:]
            logs, fitted = dense(X, rows.y.to_numpy(), gs)
            log = logsumexp(logs + log_prior)
            weight = 1 if model_prior == "uniform" else 1 / comb(len(free), sum(bits))
            found.append(
                (log, weight, np.isin(terms, model), np.exp(logs + log_prior - log) @ fitted)
            )
    logs, weights, models, fitted = map(np.array, zip(*found, strict=True))
    total = logsumexp(logs, b=weights)
    chances = weights * np.exp(logs - total)
    return total - np.log(weights.sum()), chances @ models, chances @ fitted


DESIGNS = {
    "numbers": (["a", "b", "c"], {}),
    "uniform": (["a", "b", "g"], {"model_prior": "uniform", "g": 40.0}),
    "interactions": (["a", "b", "g", "a:g", "a:b"], {}),
    "kept": (["a", "c", "g", "a:g"], {"keep": ("c", "g")}),
    "collinear": (["a", "b", "total", "c"], {}),
    "an empty cell": (["a", "g", "cell", "g:cell"], {"model_prior": "uniform"}),
    "few rows": (["a", "b", "c", "total", "a:b", "a:c"], {"rows": ROWS[:7], "most": 3}),
}


def select(name, **more):
    terms, options = DESIGNS[name]
    prior = priors.GPrior(options["g"]) if "g" in options else None
    more |= {key: options[key] for key in ("model_prior", "keep") if key in options}
    return linear.select(
        f"y ~ {' + '.join(terms)}", options.get("rows", ROWS), prior, random_seed=1, **more
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", DESIGNS)
def test_listing_and_sampling_equal_brute_force(name):
    log, inclusion, fitted = by_brute_force(DESIGNS[name][0], **DESIGNS[name][1])
    listed, sampled = select(name), select(name, method="gibbs")
    assert listed.evidence().log == pytest.approx(log, abs=1e-6)
    np.testing.assert_allclose(listed.inclusion[DESIGNS[name][0]], inclusion, atol=1e-6)
    np.testing.assert_allclose(listed.predict().mean, fitted, atol=1e-6)
    assert listed.models.probability.sum() == pytest.approx(1)

    assert sampled.diagnostics.ok, sampled.diagnostics
    assert np.all(np.abs(sampled.inclusion - listed.inclusion) <= SIGMAS * sampled.inclusion_se)
    assert_same_posterior(sampled, listed)
    assert_evidence(sampled.evidence("bridge"), log)
    summary, draws = listed.summary()[: len(listed.problem.data.terms)], listed.draws["coef"]
    assert_mean(draws, summary["mean"].to_numpy())
    if name != "few rows":  # whose fourth moments are hardly finite
        assert_mean((draws - summary["mean"].to_numpy()) ** 2, summary.sd.to_numpy() ** 2)


def test_uscrime(reference):
    crime = reference("uscrime")
    crime = np.log(crime.drop(columns="So")).assign(So=crime.So)
    fit = linear.select("y ~ .", crime, model_prior="uniform")
    best = "M + Ed + Po1 + NW + U2 + Ineq + Prob + Time"
    assert fit.models.index[0] == fit.comparison.best == best
    assert fit.models.log_bayes_factor[best] == pytest.approx(23.86818, abs=1e-5)
    pair = [linear.fit(f"y ~ {terms}", crime, prior=priors.ZellnerSiow()) for terms in (best, "1")]
    found = bm.compare(pair).bayes_factor(*(each.name for each in pair))
    assert found.log == pytest.approx(23.86818, abs=1e-5)


@pytest.mark.parametrize("prior", [priors.GPrior(9), priors.ZellnerSiow()])
def test_one_model_is_a_linear_fit(prior):
    one = linear.select("y ~ a * g", ROWS[:30], prior, keep="g:a", random_seed=1)
    plain = linear.fit("y ~ a * g", ROWS[:30], prior=prior, random_seed=1)
    assert one.evidence().log == pytest.approx(plain.evidence().log, abs=1e-6)
    np.testing.assert_allclose(one.summary().iloc[:6, :2], plain.summary().iloc[:6, :2], rtol=1e-3)
    np.testing.assert_allclose(one.loo().pointwise, plain.loo().pointwise, atol=2e-3)
    np.testing.assert_allclose(
        one.log_predictive(ROWS[30:]), plain.log_predictive(ROWS[30:]), atol=2e-3
    )
    assert one.bic() == pytest.approx(plain.bic())
    assert_same_posterior(one, plain)


def test_loo_is_the_ratio_of_evidences_under_the_whole_designs_prior():
    rows, g, row = ROWS[:15], 15.0, 3
    with_row, without = [], []
    for bits in product([False, True], repeat=3):
        X = stats.zscore(rows[list("abc")].to_numpy())[:, list(bits)]
        cov = np.eye(15) + g * X @ np.linalg.pinv(X) + 1e7
        for logs, kept in ((with_row, np.arange(15)), (without, np.delete(np.arange(15), row))):
            own, y, half = cov[np.ix_(kept, kept)], rows.y.to_numpy()[kept], (len(kept) - 1) / 2
            squares = y @ np.linalg.solve(own, y)
            logs.append(
                gammaln(half) - half * np.log(np.pi * squares) - np.linalg.slogdet(own)[1] / 2
            )
    fit = linear.select("y ~ a + b + c", rows, priors.GPrior(), "uniform")
    assert fit.loo().pointwise[row] == pytest.approx(
        logsumexp(with_row) - logsumexp(without), abs=1e-5
    )


def test_the_loo_of_a_gross_outlier_is_a_refit():
    rows = ROWS.assign(y=(5 * ROWS.a + ROWS.y / 100).mask(ROWS.index == 0, 300))
    rest = linear.select("y ~ a + b + c", rows[1:])
    found = linear.select("y ~ a + b + c", rows).loo().pointwise[0]
    assert found == pytest.approx(rest.log_predictive(rows[:1])[0])


@pytest.mark.parametrize("method", ["exact", "gibbs"])
@pytest.mark.slow
def test_what_is_arbitrary_changes_nothing(method):
    changed = ROWS.assign(
        a=1e-9 * (ROWS.a + 1e9),
        y=1e9 * (ROWS.y - 1e6),
        g=ROWS.g.map({"p": "z", "q": "x", "r": "y"}),
    )
    before = select("interactions").inclusion.to_numpy()
    after = linear.select(
        "y ~ a + b + C(g, Sum) + C(g, Sum):a + b:a", changed[::-1], method=method, random_seed=1
    )
    assert np.all(np.abs(after.inclusion - before) <= 1e-5 + SIGMAS * after.inclusion_se)


def test_arrays_weights_and_updates():
    whole = select("numbers").inclusion
    pd.testing.assert_series_equal(linear.select(ROWS[list("abc")], ROWS.y).inclusion, whole)
    updated = linear.select("y ~ a + b + c", ROWS[:30]).update(ROWS[30:])
    pd.testing.assert_series_equal(updated.inclusion, whole)
    counts = 1 + np.arange(40) % 3
    weighted = linear.select("y ~ a + b + c", ROWS, weights=counts)
    repeated = linear.select("y ~ a + b + c", ROWS.loc[ROWS.index.repeat(counts)])
    pd.testing.assert_series_equal(weighted.inclusion, repeated.inclusion)
    np.testing.assert_allclose(weighted.loo().pointwise, repeated.loo().pointwise)


def test_a_lazy_table_needs_only_its_statistics(tmp_path):
    lazy = dd.from_pandas(ROWS, npartitions=3)
    fit = bm.load(linear.select("y ~ a + b + c", lazy).save(tmp_path / "fit.nc"))
    pd.testing.assert_series_equal(fit.inclusion, select("numbers").inclusion)
    assert "inclusion" in repr(fit)
    for prior in (priors.ZellnerSiow(), priors.Horseshoe()):
        fit = bm.load(
            linear.fit("y ~ a", lazy, prior=prior, random_seed=1).save(tmp_path / "fit.nc")
        )
        held = linear.fit("y ~ a", ROWS, prior=prior, random_seed=1).evidence()
        assert_evidence(fit.evidence(), held.log, held.se)
        assert "total" in fit.model.named_vars


def test_an_interaction_without_its_parts_in_the_formula_is_one_term():
    fit = linear.select("y ~ c + a:g + g:h", ROWS)
    assert list(fit.inclusion.index) == ["c", "a:g", "g:h"]
    assert fit.problem.space.widths.tolist() == [1, 3, 5]


@pytest.mark.slow
def test_more_terms_than_rows():
    X = np.random.default_rng(1).normal(size=(50, 81))
    fit = linear.select(X[:, 1:], X[:, 0] + 2 * X[:, 1:4].sum(axis=1), random_seed=1)
    assert (fit.method, fit.diagnostics.ok, fit.evidence().reliable) == ("gibbs", True, True)
    assert fit.inclusion[:3].min() > 0.99
    assert fit.inclusion[3:].mean() < 0.05


def test_many_rows():
    counts, prior = np.full(40, 5000), priors.ZellnerSiow()
    found = linear.select("y ~ a + b", ROWS, weights=counts).models.log_bayes_factor["a + b"]
    whole, null = (linear.fit(f, ROWS, prior=prior, weights=counts) for f in ("y ~ a + b", "y ~ 1"))
    assert found == pytest.approx(whole.evidence().log - null.evidence().log, abs=1e-5)


@pytest.mark.slow
def test_sampling_finds_an_interaction_whose_parts_explain_nothing():
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 9)), columns=list("abcdefghy"))
    fit = linear.select(
        "y ~ (a + b + c + d + e + f + g + h)**2",
        rows.assign(y=rows.y + rows.a * rows.b),
        random_seed=1,
    )
    assert (fit.method, fit.diagnostics.ok, fit.models.index[0]) == ("gibbs", True, "a + b + a:b")


def test_an_exact_fit_is_flagged():
    with pytest.warns(bm.ConvergenceWarning, match="exactly"):
        fit = linear.select("total ~ a + b + c", ROWS)
    assert fit.comparison.best == "a + b"


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a + b - 1", {}, "needs its intercept"),
        ("y ~ 1", {}, "no terms"),
        ("y ~ a + b", {"keep": ["d"]}, "no term 'd'"),
        ("y ~ a + b", {"model_prior": "betabinomial"}, "'beta-binomial'"),
        ("y ~ a + b", {"prior": priors.Horseshoe()}, "ZellnerSiow"),
        ("y ~ a + b", {"method": "nuts"}, "method='auto'"),
        ("I(0 * y) ~ a + b", {}, "constant"),
        ("y ~ a + I(0 * b + 2)", {}, "constant"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(bm.BayesModelsError, match=message):
        linear.select(formula, ROWS, **options)


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_it_is_a_fit(method, tmp_path):
    fit = select("kept", method=method)
    assert "inclusion" in repr(fit)
    for copy in (bm.load(fit.save(tmp_path / "fit.nc")), pickle.loads(pickle.dumps(fit))):
        assert repr(copy) == repr(fit)
        pd.testing.assert_frame_equal(copy.models, fit.models)
        pd.testing.assert_frame_equal(copy.predict(ROWS).to_frame(), fit.predict(ROWS).to_frame())


def test_effects_and_tests_average_over_the_models():
    fit = linear.select("y ~ a + b + c", ROWS, model_prior="uniform", random_seed=1)
    assert_mean(fit.draws["coef"][:, 2], fit.effects("b")["mean"].item())
    assert fit.expected(ROWS).sd.max() < fit.predict(ROWS).sd.min()
    assert fit.test("b").log == pytest.approx(np.log(fit.inclusion.b / (1 - fit.inclusion.b)))
    alone, plain = (
        linear.select("y ~ b", ROWS),
        linear.fit("y ~ b", ROWS, prior=priors.ZellnerSiow()),
    )
    assert alone.test("b").log == pytest.approx(plain.test("b").log, abs=1e-5)


def test_it_plots_reports_and_compares(tmp_path):
    fit = select("kept")
    assert png(fit.plot()).startswith(b"\x89PNG")
    assert "a:g" in fit.to_html(tmp_path / "fit.html").read_text(encoding="utf-8")
    chances = bm.load(fit.comparison.save(tmp_path / "models.nc")).probabilities
    np.testing.assert_allclose(chances[fit.models.index], fit.models.probability)
    np.testing.assert_allclose(fit.comparison.predict(ROWS).mean, fit.predict(ROWS).mean)


def test_the_pymc_model_is_the_same_model():
    """Given the rest it is normal in the whitened slopes and the shift, so those integrate exactly."""
    fit = select("collinear")
    model = pm.model.transform.conditioning.remove_value_transforms(fit.model)
    logp = model.compile_logp(mode="FAST_COMPILE")
    sigma, g, steps = 1.1, 20.0, np.eye(5)
    for included in ([1, 0, 0, 1], [1, 1, 1, 0]):

        def at(x, included=included):
            rest = {"included": np.array(included), "sigma": sigma, "inverse_g": 1 / g}
            return logp({"whitened": x[1:], "shift": x[0], **rest})

        top = at(np.zeros(5))
        slope = np.array([(at(e) - at(-e)) / 2 for e in steps])
        bend = -np.array([[at(e + f) - at(e) - at(f) + top for e in steps] for f in steps])
        found = (
            top
            + slope @ np.linalg.solve(bend, slope) / 2
            - np.linalg.slogdet(bend / (2 * np.pi))[1] / 2
        )
        X = stats.zscore(ROWS[["a", "b", "total", "c"]].to_numpy())[:, np.array(included) == 1]
        cov = sigma**2 * (np.eye(40) + g * X @ np.linalg.pinv(X, 1e-10)) + 1e6
        expected = stats.multivariate_normal.logpdf(ROWS.y, cov=cov) + np.log(2e6 * np.pi) / 2
        expected += stats.gamma.logpdf(1 / g, 0.5, scale=1 / 20) - np.log(
            5 * comb(4, sum(included)) * sigma
        )
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_the_estimate_given_inclusion_is_that_of_the_draws_that_have_the_term(method):
    formula = "y ~ a * g + b + c"
    many = linear.select(formula, ROWS, draws=25_000, random_seed=0)
    table = linear.select(formula, ROWS, method=method, random_seed=1).given_inclusion()
    assert table.inclusion.is_monotonic_decreasing
    for name, draws in zip(many.problem.data.terms[1:], many.draws["coef"].T[1:], strict=True):
        draws, row = draws[draws != 0], table.loc[name]
        error = SIGMAS * draws.std() * np.sqrt(1 / 500 + 1 / len(draws))
        assert row["mean"] == pytest.approx(draws.mean(), abs=error)
        ends = np.quantile(draws, [0.025, 0.975])
        assert [row.lower, row.upper] == pytest.approx(ends, abs=2.7 * error)  # a tail's is larger


def test_a_selection_leads_with_inclusion_and_the_estimate_given_it():
    fit = linear.select("y ~ a + b + c", ROWS, random_seed=0)
    first = fit.given_inclusion().iloc[0]
    assert f"{first.name} {first.inclusion:.3f}" in " ".join(repr(fit).split())
    assert "inclusion mean sd 2.5% 97.5%" in " ".join(repr(fit).split())
    label, (_, estimate, _) = fit._finding().table.rows[0]
    assert (label, float(estimate.text)) == (first.name, pytest.approx(first["mean"], abs=0.01))


@pytest.mark.parametrize(("idle", "keep"), [("zero", ()), ("twice", "a"), ("a:zero", ())])
def test_a_term_that_adds_nothing_does_not_matter(idle, keep):
    rows = ROWS.assign(zero=0.0, twice=2 * ROWS.a, y=ROWS.y + 3 * (ROWS.a + ROWS.b + ROWS.c))
    fit, plain = (
        linear.select(f"y ~ a + b + c{more}", rows, keep=keep) for more in (f" + {idle}", "")
    )
    assert fit.inclusion[idle] == 0 and repr(idle) in fit.notes[-1]
    assert fit.evidence().log == pytest.approx(plain.evidence().log)
    assert idle not in fit._finding().sentence


@pytest.mark.slow
def test_a_selection_is_exported_without_the_prior_of_variables_that_it_does_not_draw():
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    tree = linear.select("y ~ x", {"x": x, "y": y}, draws=50, random_seed=1).to_arviz()
    assert "log_likelihood" in tree
    assert "log_prior" not in tree
