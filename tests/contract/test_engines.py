"""Every model with every engine: it agrees with the true posterior, or refuses with a reason."""

from dataclasses import replace

import numpy as np
import pytest
from cases import all_cases, every_case, every_entry, over
from checks import assert_evidence, assert_same_posterior, series

import bayesmodels as bm
from bayesmodels.core.arrays import thin
from bayesmodels.engines.choice import ENGINES
from bayesmodels.engines.target import Target
from bayesmodels.scores.estimators import bridge
from bayesmodels.scores.evidence import evidence

SLOW = ("metropolis", "smc")


def test_every_entry_has_a_case():
    entries = {name for name in bm.__all__ if hasattr(getattr(bm, name), "build")}
    assert entries == {case.entry for case in all_cases()}


@every_case()
def test_auto_is_the_true_posterior_and_clean(case):
    fit = case.fit()
    assert fit.method in ("exact", "gibbs", "importance", "nuts")
    assert fit.diagnostics.ok, fit.diagnostics
    assert not fit.summary().isna().any().any()


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in ENGINES if name not in SLOW])
@every_case()
def test_engine(case, method):
    check_engine(case, method)


@pytest.mark.slow
@pytest.mark.parametrize("method", SLOW)
@every_entry()
def test_slow_engine(case, method):
    check_engine(case, method)


def suits(case, method):
    """Stated apart from the engines, so that one which refuses too much fails."""
    reference = case.fit()
    if method == "exact":
        return reference.method == "exact"
    if method == "gibbs":
        if case.entry == "pca":  # it refuses where NUTS is faster
            return reference.method == "gibbs"
        conjugate_regression = case.entry in ("linear", "curve") and reference.method in (
            "exact",
            "gibbs",
        )
        return conjugate_regression or case.entry in ("normal", "gmm", "factor", "lda")
    if method == "importance":
        return reference.method == "importance"
    if method == "grid":
        return Target(reference.problem, 0).density.size <= 3
    # SMC starts from the prior, which these cannot draw in their coordinates, or with one labelling.
    return method != "smc" or case.entry not in ("gmm", "pca", "factor", "lda", "hmm")


def check_engine(case, method):
    reference = case.fit()
    if not suits(case, method):
        with pytest.raises(bm.MethodError, match="method="):  # it says what to use instead
            case.fit(method)
        return
    fit = reference if method == reference.method else case.fit(method)
    assert type(fit) is type(reference)
    assert fit.method == method
    if fit.posterior.kind == "point":
        check_point(fit, reference)
    elif fit.posterior.kind == "approximation":
        check_approximation(fit, reference)
    elif fit.diagnostics.ok:
        assert_same_posterior(fit, reference)
    else:
        assert method in (*SLOW, "grid"), fit.diagnostics
        check_approximation(fit, reference)


def check_approximation(fit, reference):
    """Unflagged, it is within the half sd that it checks; flagged, it still finds the posterior."""
    for name in reference.draws:
        ours, theirs = (
            series(each, name).reshape(-1, each.draws[name].shape[0]) for each in (fit, reference)
        )
        low, high = np.quantile(
            theirs, [0.25, 0.75] if fit.diagnostics.ok else [0.002, 0.998], axis=1
        )
        slack = 1e-9 * np.abs(high)
        assert np.all(
            (low - slack <= np.median(ours, axis=1)) & (np.median(ours, axis=1) <= high + slack)
        ), name


def check_point(fit, reference):
    """The maximum likelihood beats every posterior draw, and the mode fits as well as they do."""
    total = fit.problem.joint_log_likelihood
    (at_point,), at_draws = total(fit.draws), total(thin(reference.draws, 500))
    assert at_point >= (
        at_draws.max() - 1e-6 if fit.method == "mle" else np.quantile(at_draws, 0.1) - 1e-6
    )
    with pytest.raises(bm.MethodError, match="one point"):
        fit.loo()


@pytest.mark.slow
@every_case()
def test_evidence_by_nuts_and_bridge_agrees_with_the_default(case):
    fit = case.fit()
    if fit.problem.description.no_evidence:
        with pytest.raises(bm.EvidenceError, match="improper"):
            fit.evidence()
        return
    # The general estimator by name: `evidence("bridge")` may be the family's own once more.
    own, general = evidence(fit.scores), bridge(case.fit("nuts").scores, 0.05)
    expected = own.log - fit.problem.observed.jacobian().sum()
    if fit.problem.density.log_copies:  # it cannot see that the chains keep to one copy
        general = replace(general, reliable=True)
    assert own.reliable, own.note
    assert_evidence(general, expected, own.se)


@pytest.mark.slow
@over(
    [
        case
        for case in all_cases()
        if case.entry in ("linear", "glm") and "prior" not in case.options
    ]
)
def test_the_evidence_under_term_scales_is_that_of_its_pymc_model(case):
    fit = case.fit()
    own = fit.evidence()
    general = bridge(fit.scores.unfitted(fit.problem.for_evidence, "test"), 0.05)
    assert own.reliable, own.note
    assert_evidence(general, own.log - fit.problem.observed.jacobian().sum(), own.se)
