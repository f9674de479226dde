"""Meta-analysis, against metafor, the eight schools and quadrature."""

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_evidence
from scipy import stats
from scipy.special import logsumexp

import bayesmodels as bm
from bayesmodels import linear, priors

STUDIES = pd.DataFrame({"y": [0.1, 0.5, 0.3, 0.9, -0.4], "se": [0.1, 0.2, 0.1, 0.3, 0.25]})
PRIOR = {"coef": priors.Normal(0, 1), "sigma": priors.HalfNormal(0.5)}


def test_the_evidence_heterogeneity_and_true_effects_are_those_of_a_grid():
    fit = linear.fit("y ~ 1", STUDIES, se="se", prior=PRIOR, random_seed=1)
    y, se = STUDIES.y.to_numpy(), STUDIES.se.to_numpy()
    mu, tau = (
        axis[..., None] for axis in np.meshgrid(np.arange(-4, 4, 0.01), np.arange(0.005, 3, 0.01))
    )
    joint = stats.norm.logpdf(y, mu, np.hypot(se, tau)).sum(axis=-1, keepdims=True)
    joint += stats.norm.logpdf(mu) + stats.halfnorm.logpdf(tau, scale=0.5)
    evidence = logsumexp(joint) + np.log(0.01**2)
    assert_evidence(fit.evidence(), evidence)
    factor, common = (
        fit.heterogeneity(),
        stats.multivariate_normal.logpdf(y, cov=1 + np.diag(se**2)),
    )
    assert factor.log == pytest.approx(evidence - common, abs=4 * factor.se)

    weights, error = (
        np.exp(joint - logsumexp(joint)),
        SIGMAS / np.sqrt(fit.summary().ess_bulk.min()),
    )
    shrunk = np.sum(weights * (mu + (y - mu) * tau**2 / (tau**2 + se**2)), axis=(0, 1))
    effects, new = fit.study_effects(), fit.new_study().iloc[0]
    assert np.all(np.abs(effects["mean"] - shrunk) < error * effects["sd"])
    assert np.sum(weights * stats.norm.cdf(new["upper"], mu, tau)) == pytest.approx(
        0.975, abs=0.156 * error
    )


def test_the_eight_schools(reference):
    schools = reference("posteriordb/eight_schools")
    prior = {"coef": priors.Normal(0, 5), "sigma": priors.HalfCauchy(5)}
    table = linear.fit("y ~ 1", schools, se="sigma", prior=prior, random_seed=1).summary()
    error = SIGMAS * table["sd"] * np.sqrt(1 / table.ess_bulk + 1 / 10_000)
    assert np.all(np.abs(table["mean"] - [4.41, 3.60]) < error)


@pytest.mark.parametrize(
    ("formula", "estimate", "se", "tau"),
    [("yi ~ 1", -0.7145, 0.1798, 0.5597), ("yi ~ ablat", -0.0291, 0.0072, 0.2763)],
)
def test_the_vaccine_trials_agree_with_metafor(reference, formula, estimate, se, tau):
    trials = reference("bcg")
    draws = linear.fit(formula, trials, se=trials.vi**0.5, random_seed=1).draws
    assert abs(draws["coef"][:, -1].mean() - estimate) < 0.25 * se
    assert se < draws["coef"][:, -1].std() < 1.25 * se  # it also allows for the doubt about tau
    assert abs(np.median(draws["sigma"]) - tau) < 0.25 * draws["sigma"].std()


def test_studies_that_agree_by_chance_are_not_surer_than_their_errors():
    fit = linear.fit("y ~ 1", {"y": [2.0, 2.0, 2.0]}, se=1.0, random_seed=1)
    assert fit.draws["coef"].std() > 3**-0.5
    assert fit.heterogeneity().log < 0


def test_the_report_and_a_saved_fit_have_the_forest_and_the_new_study(tmp_path):
    fit = bm.load(linear.fit("y ~ 1", STUDIES, se="se", random_seed=1).save(tmp_path / "fit.nc"))
    labels = [label.get_text() for label in fit.plot().axes[0].get_yticklabels()]
    assert labels == [*"01234", "mean effect", "a new study"]
    assert "true value in a new study" in fit._finding().sentence
    assert fit.predict({"se": [2.0]}).sd[0] == pytest.approx(
        np.hypot(2, fit.new_study()["sd"].item())
    )


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ 1", {"se": -STUDIES.se}, "not negative"),
        ("y ~ 1", {"se": STUDIES.se - 0.1}, "se is zero in row 0"),
        ("exp(y) ~ 1", {"se": "se"}, "cannot transform them"),
        ("y ~ 1", {"se": "se", "bounds": (0, None)}, "not both"),
    ],
)
def test_bad_errors_are_refused(formula, options, cause):
    with pytest.raises(bm.DataError, match=cause):
        linear.fit(formula, STUDIES, **options)
