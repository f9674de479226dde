"""A prior without unit mass is corrected where that is certain, and otherwise refused."""

import numpy as np
import pymc as pm
import pytest
from checks import assert_evidence
from pymc.distributions import transforms
from scipy import integrate, stats

import bayesmodels as bm
from bayesmodels.families.custom.problem import CustomProblem


def examined(make):
    with pm.Model() as model:
        make()
    return CustomProblem.of(model)


@pytest.mark.parametrize(
    "make",
    [
        lambda: pm.Flat("a"),
        lambda: pm.HalfFlat("a"),
        lambda: pm.GaussianRandomWalk("a", init_dist=pm.Flat.dist(), steps=3),
        lambda: pm.ICAR("a", W=np.array([[0, 1], [1, 0]])),
    ],
)
def test_improper_priors_are_named(make):
    assert examined(make).description.no_evidence == "the prior of 'a' is improper"


@pytest.mark.parametrize(
    "make",
    [
        lambda: pm.Potential("a", -(pm.Normal("b") ** 2)),
        lambda: pm.Normal("a", [0, 1], transform=transforms.ordered),
        lambda: pm.Normal("a", pm.Normal("b"), transform=transforms.log, initval=1),
        lambda: pm.CustomDist("a", logp=lambda value: -(value**2)),
        lambda: pm.Censored("a", pm.Normal.dist(), lower=0, upper=None),
    ],
)
def test_priors_of_unknown_mass_need_the_users_word(make):
    assert "'a'" in examined(make).description.unchecked_prior


@pytest.mark.parametrize(
    ("make", "mass"),
    [
        (lambda: pm.Normal("a", pm.Normal("b"), shape=3, transform=transforms.ordered), 1 / 6),
        (lambda: pm.HalfNormal("a", [2, 2], shape=(3, 2), transform=transforms.ordered), 1 / 8),
        (lambda: pm.Normal("a", 1, transform=transforms.log), stats.norm.sf(-1)),
        (lambda: pm.Uniform("a", 0, 4, default_transform=transforms.Interval(1, 3)), 1 / 2),
        (lambda: pm.TruncatedNormal("a", pm.Normal("b"), 1, lower=0), 1),
        (lambda: pm.Dirichlet("a", np.ones(3)), 1),
        (lambda: pm.CustomDist("a", dist=lambda size: pm.Normal.dist(size=size) * 2), 1),
    ],
)
def test_known_masses_are_corrected(make, mass):
    problem = examined(make)
    assert not problem.description.unchecked_prior
    assert problem.log_correction == pytest.approx(-np.log(mass))


@pytest.mark.slow
def test_pymcs_constrained_priors_integrate_to_one():
    """With no data the evidence is the prior's mass, so this checks every constant and Jacobian."""
    with pm.Model() as model:
        pm.Normal("ordered", shape=3, transform=transforms.ordered)
        pm.ZeroSumNormal("zero_sum", shape=3)
        pm.VonMises("angle", 0, 2)
        pm.HalfNormal("untransformed", default_transform=None)
        pm.LKJCholeskyCov("factor", n=3, eta=2, sd_dist=pm.Exponential.dist(1), compute_corr=False)
        pm.LKJCorr("correlation", n=3, eta=3)
    evidence = bm.fit(model, random_seed=1).evidence()
    assert_evidence(evidence, 0.0)
    assert "renormalise 'ordered'" in evidence.note


def test_a_potential_is_refused_until_vouched_for_and_loo_still_works():
    y = np.array([0.3, 1.1, -0.2, 0.8, 0.5])
    with pm.Model() as model:
        mean = pm.Normal("mean")
        pm.Potential("tilt", mean - 0.5)  # which makes the prior N(1, 1)
        pm.Normal("y", mean, 1, observed=y)
    fit = bm.fit(model, random_seed=1)
    with pytest.raises(bm.EvidenceError, match="Potential 'tilt'"):
        fit.evidence()
    truth = integrate.quad(lambda m: stats.norm.pdf(m, 1) * stats.norm.pdf(y, m).prod(), -9, 9)[0]
    assert_evidence(fit.evidence(assume_normalized=True), np.log(truth))
    assert fit.loo().reliable
