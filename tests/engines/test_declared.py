"""What follows from declaring a model's parameters."""

from dataclasses import dataclass

import numpy as np
import pytest
from checks import assert_evidence, assert_mean
from scipy import stats

import bayesmodels as bm
from bayesmodels import extend, priors
from bayesmodels.engines.declared.coordinates import Coordinates
from bayesmodels.engines.declared.parameters import (
    Correlation,
    Positive,
    Probability,
    Real,
    SignFixed,
    Simplex,
    positive,
    real,
)
from bayesmodels.engines.declared.peaks import THOROUGH, Surface, find_peaks, with_shelves
from bayesmodels.numerics.factors import correlation_root, lkj_beta_shapes

ONE = np.array(1.0)
PARAMETERS = {
    "real": Real("x", priors.StudentT(5, 1, 2), ONE, scale=2 * ONE),
    "sign": SignFixed("x", priors.Normal(0, 2), ONE, scale=ONE, is_positive=np.array(True)),
    "positive": Positive("x", priors.Gamma(2, 3), ONE),
    "cut at zero": Positive("x", priors.Normal(-1, 2), ONE),
    "probability": Probability("x", priors.Beta(2, 5), 0.3 * ONE),
    "normal correlation": Correlation("x", priors.Normal(0.3, 0.8), 0.2 * ONE),
    "beta correlation": Correlation("x", priors.Beta(3, 3), 0.2 * ONE),
    "simplex": Simplex("x", priors.Dirichlet([0.7, 2, 4]), np.array([0.2, 0.3, 0.5])),
}


@pytest.mark.parametrize("kind", PARAMETERS)
def test_a_prior_has_unit_mass_in_its_coordinates_and_they_invert(kind):
    coordinates, axis = Coordinates([PARAMETERS[kind]]), np.linspace(-4.5, 4.5, 301)
    grid = np.stack(np.meshgrid(*[axis] * coordinates.size), axis=-1).reshape(-1, coordinates.size)
    with np.errstate(all="ignore"):
        values, log_prior = coordinates.constrain(np.sinh(grid))
    masses = np.nan_to_num(np.exp(log_prior)) * np.prod(np.cosh(grid) * (axis[1] - axis[0]), axis=1)
    assert masses.sum() == pytest.approx(1, abs=1e-6)
    if kind == "simplex":
        np.testing.assert_allclose(masses @ values["x"], np.array([0.7, 2, 4]) / 6.7, atol=1e-6)
    points = np.random.default_rng(0).normal(0, 2, (20, coordinates.size))
    np.testing.assert_allclose(
        coordinates.unconstrain(coordinates.constrain(points)[0]), points, atol=1e-9
    )


def test_a_users_prior_narrows_the_range():
    assert isinstance(real("x", priors.HalfNormal(1), -ONE, ONE), Positive)
    assert isinstance(positive("x", priors.Beta(2, 2), 3 * ONE), Probability)


@pytest.mark.parametrize("size", [3, 5])
def test_partial_correlations_give_every_pair_the_lkj_marginal(size):
    """Under LKJ(eta), each (1 + correlation) / 2 is Beta(a, a) with a = eta - 1 + size / 2."""
    shapes = lkj_beta_shapes(size, eta=2.0)
    root = correlation_root(
        2 * np.random.default_rng(0).beta(shapes, shapes, (40_000, len(shapes))) - 1, size
    )
    correlations = (root @ root.mT)[:, *np.tril_indices(size, -1)]
    assert_mean(correlations**2, 1 / (2 * (1 + size / 2) + 1))


def test_mass_beside_zero_gets_a_frame_of_its_own():
    """The likelihood has a sharp peak at 1, on a floor that holds as much mass."""

    def log_likelihood(values):
        return np.log(stats.norm.pdf(values["sd"], 1, 0.02) + 1.0 * (values["sd"] < 1))

    noise = Positive("sd", priors.HalfNormal(5), ONE, reach=ONE)
    peaks = find_peaks(Surface(Coordinates([noise]), log_likelihood), THOROUGH, {"sd": ONE[None]})
    shelved = with_shelves(peaks)
    sds = shelved.surface.coordinates.constrain(shelved.points)[0]["sd"]
    assert len(peaks.points) == 1 and sds[0] == pytest.approx(1, abs=0.01) and sds[1] < 0.5


@dataclass(frozen=True, eq=False)
class Rate(extend.DeclaredProblem):
    data: extend.Table
    prior: dict

    @property
    def parameters(self):
        return [extend.Positive("rate", self.prior["rate"], ONE)]

    @property
    def description(self):
        return self.describe("rate", "y ~ Poisson(rate)")

    @property
    def observed(self):
        return extend.Observed(self.data.values, self.data.index, self.data.columns, discrete=True)

    def log_likelihood(self, draws, rows):
        return stats.poisson.logpmf(self.data.values[rows, 0], draws["rate"][:, None])

    def observe(self, variables):
        import pymc as pm

        pm.Poisson("y", variables["rate"], observed=self.data.values[:, 0], dims="row")


def test_a_declared_model_gets_its_posterior_evidence_and_pymc_model():
    counts, gamma = [310, 280, 295], priors.Gamma(2, 0.01)
    fit = bm.fit(Rate(extend.read_table(counts), {"rate": gamma}), random_seed=0)
    assert fit.method == "importance"
    assert_evidence(fit.evidence(), bm.gamma_poisson.fit(counts, gamma).evidence().log)
    assert_mean(fit.draws["rate"], (2 + 885) / 3.01, fit.diagnostics.ess_bulk)
    assert [variable.name for variable in fit.model.free_RVs] == ["rate"]


@pytest.mark.parametrize(
    ("prior", "rows", "cause"),
    [(priors.PowerLaw(), 1, "improper"), (priors.Gamma(1, 1), 101, "101 unknowns")],
)
def test_weights_are_not_tried_where_they_could_mislead_or_crawl(prior, rows, cause):
    class Many(Rate):
        parameters = (Positive("rate", prior, np.ones(rows)),)

    assert cause in Many(extend.read_table([1, 2]), {}).batched().reason
