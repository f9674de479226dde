"""Likelihoods and priors that are not what they seem to a score."""

import numpy as np
import pymc as pm
import pytest

import bayesmodels as bm
from bayesmodels.families.custom.problem import CustomProblem
from bayesmodels.results.same_data import pair_rows

Y = np.array([0.0, 0.0, 0.4, 1.3, 2.1, 0.9])


def observed(likelihood):
    with pm.Model() as model:
        likelihood(pm.Normal("mu"))
    return CustomProblem.of(model).observed


def test_censored_values_and_a_hurdles_zeros_are_masses():
    plain = observed(lambda mu: pm.Normal("y", mu, observed=Y))
    tobit = observed(lambda mu: pm.Censored("y", pm.Normal.dist(mu), 0, None, observed=Y))
    hurdle = observed(lambda mu: pm.HurdleLogNormal("y", 0.5, mu, 1, observed=Y))
    unreached = observed(lambda mu: pm.Censored("y", pm.Normal.dist(mu), -1, 9, observed=Y))
    for masses in (tobit, hurdle):
        with pytest.raises(bm.ComparisonError, match="'b' gives a probability"):
            pair_rows(plain, masses, ("a", "b"))
    assert pair_rows(tobit, hurdle, ("a", "b")) is not None
    assert pair_rows(plain, unreached, ("a", "b")) is not None


@pytest.mark.slow
def test_an_lkj_prior_whose_sds_can_be_negative_is_not_taken_as_normalised():
    def unchecked(sd_dist):
        with pm.Model() as model:
            pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=sd_dist)
        return CustomProblem.of(model).description.unchecked_prior

    assert "'factor'" in unchecked(pm.Normal.dist(1, 5))
    assert not unchecked(pm.HalfNormal.dist(5))


@pytest.mark.slow
def test_a_series_in_one_joint_observation_pays_for_its_parameters_and_has_no_loo():
    with pm.Model() as model:
        pm.GaussianRandomWalk("y", pm.Normal("drift"), init_dist=pm.Normal.dist(), observed=Y)
    fit = bm.fit(model, random_seed=1)
    assert fit.bic() - fit.aic() == pytest.approx(np.log(len(Y)) - 2)
    for score in (fit.loo, fit.waic):
        with pytest.raises(bm.MethodError, match="one joint observation"):
            score()
