"""A quick part of the trial of defaults in `make calibrate`."""

import pytest

import bayesmodels as bm
from benchmarks.calibration.defaults import DESIGNS
from benchmarks.calibration.trial import coverage

# The designs that a fault has been seen in, or the hardest of an entry, with their data sets.
QUICK = {
    "linear 40 sites with no effect": 40,
    "linear 40 sites that confound": 40,
    "linear one real predictor of 30, 100 rows": 40,
    "glm bernoulli: one real predictor of 30, 100 rows": 20,
    "glm poisson: an interaction with uncentred years": 15,
    "glm bernoulli: a skewed x": 30,
    "glm bernoulli: 10 rows beside 20,000: `effects`": 30,
    "glm student_t: three outliers with leverage": 20,
    "glm ordinal: 40 sites with no effect": 15,
    "glm categorical: a strong effect": 15,
    "glm hurdle_lognormal: 95% zeros in 400 rows": 15,
    "linear noise 5 times as large in 6 rows of 24": 30,
    "linear 3 groups that differ by 3 times the noise: the mean": 30,
    "linear 6 groups with three correlated terms: the sds": 10,
    "linear a smooth of 5 turns, 200 rows": 10,
    "linear three studies that differ by twice their errors: the mean": 30,
    "linear serial errors, one series of 40: a trend": 15,
    "survival spline: 5% events in 400 rows": 10,
    "curve a sine, 15 rows: the polynomial": 15,
    "beta_bernoulli an A/B test": 15,
    "dirichlet_categorical 30 categories, 100 rows: the commonest": 150,
    "gamma_poisson about 3 events in all": 100,
    "gamma_exponential 3 rows": 100,
    "normal 2 rows: the mean": 60,
    "normal 40 x 20, correlated: a missing cell": 20,
    "normal 40 x 20, correlated: the variances": 20,
    "pca 15 x 6: the means": 8,
    "factor 100 x 9, three factors: the loadings": 8,
    "lda 60 documents, three topics: the shares": 4,
    "gmm clusters of 100 and 8 rows: the means": 8,
    "hmm two states, 100 steps: the parameters": 8,
    "kalman 12 steps: a forecast": 8,
}
BY_NAME = {f"{design.entry} {design.name}": design for design in DESIGNS}


def test_every_entry_is_on_trial():
    entries = {name for name in bm.__all__ if hasattr(getattr(bm, name), "build")}
    assert {BY_NAME[name].entry for name in QUICK} == entries


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.xdist_group(n.split()[0])) for n in QUICK]
)
def test_intervals_cover_a_fixed_truth(name):
    found = coverage(BY_NAME[name], QUICK[name])
    assert found.passes(errors=3), found
