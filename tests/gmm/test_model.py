"""The prior of the PyMC model against SciPy's densities, and the samplers' model against that."""

import numpy as np
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

from bayesmodels import gmm, priors
from bayesmodels.symbolic.compiling import interpreted

pytestmark = pytest.mark.xdist_group("gmm")

rng = np.random.default_rng(0)
# Rounded, so that ties raise the scale's floor to where its truncation matters.
X = np.round(rng.normal(size=(30, 2)) + 3 * rng.integers(3, size=(30, 1))) * [1, 50]
STATED = priors.NormalInverseWishart([3, 100], 0.2, [[2, 20], [20, 4000]], 3.6)
CONCENTRATION = 0.7
either_prior = pytest.mark.parametrize("prior", [None, STATED], ids=["default", "stated"])


def log_density(model, point, terms):
    model = remove_value_transforms(model)
    function = interpreted([model.rvs_to_values[rv] for rv in model.free_RVs], [terms(model)])
    return function(*(point[rv.name] for rv in model.free_RVs))[0]


@either_prior
def test_the_built_prior_is_the_documented_density(prior):
    point = {
        "weights": np.array([0.2, 0.5, 0.3]),
        "means": np.array([[0.0, -20], [3.5, 140], [6, 330]]),
        "covariances": np.array([[[1.0, 10], [10, 2500]]]) * [[[0.5]], [[1]], [[2.5]]],
        "kappa": np.array(0.4),
        "scale": np.array([4.0, 9000]),
        "nu": np.array(7.5),
    }
    expected = stats.dirichlet.logpdf(point["weights"], [CONCENTRATION] * 3)
    if prior is None:
        centre, kappa, scale, nu = (
            X.mean(axis=0),
            point["kappa"],
            np.diag(point["scale"]) * 7.5 / 4,
            7.5,
        )
        ties = [np.unique(column, return_counts=True)[1].max() - 1 for column in X.T]
        floors = ties * np.array([1, 50]) ** 2 / 4
        scales = stats.gamma(0.25, scale=4 * X.var(axis=0) + floors)
        expected += np.sum(scales.logpdf(point["scale"]) - scales.logsf(floors))
        expected += stats.gamma.logpdf(kappa, 0.25, scale=1 / 100)
        expected += stats.gamma.logpdf(nu, 0.25, scale=40) - stats.gamma.logsf(4, 0.25, scale=40)
    else:
        centre, kappa, scale, nu = [3, 100], 0.2, [[2, 20], [20, 4000]], 3.6
    for mean, cov in zip(point["means"], point["covariances"], strict=True):
        expected += stats.invwishart.logpdf(cov, nu, scale)
        expected += stats.multivariate_normal.logpdf(mean, centre, cov / kappa)
    model = gmm.build(X, 3, prior, CONCENTRATION)
    assert log_density(model, point, lambda own: own.varlogp) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("prior", "covariance", "components"),
    [
        (STATED, "full", "normal"),
        (STATED, "diag", "normal"),
        (None, "full", "student_t"),
        (None, "tied", "normal"),
        (None, "spherical", "normal"),
    ],
)
@pytest.mark.slow
def test_the_samplers_density_is_the_built_models_with_its_jacobian(prior, covariance, components):
    x, rng = X.copy(), np.random.default_rng(1)
    x[:3, 0] = np.nan
    kind = {"covariance": covariance, "components": components}
    problem = gmm.fit(x, 2, prior, CONCENTRATION, **kind, method="map", random_seed=0).problem
    density = problem.density
    theta, fast = density.starts(1, rng)[0]["theta"], density.model()

    def named(theta):
        return {name: v[0] for name, v in density.finish({"theta": theta[None]}, rng).items()}

    def distinct(theta):
        at = named(theta)
        covs = at.get("covariance", at["covariances"])[..., *np.tril_indices(2)]
        parts = at["weights"][1:], at["means"], at.get("variances", covs)
        return np.hstack(
            [*map(np.ravel, parts), *(at.get(n, []) for n in ("kappa", "nu", "df", "scale"))]
        )

    slopes = [(distinct(theta + h) - distinct(theta - h)) / 2e-5 for h in 1e-5 * np.eye(len(theta))]
    built = log_density(problem.build(), named(theta), lambda own: own.logp())
    (found,) = interpreted(fast.value_vars, [fast.logp()])(theta)
    assert found == pytest.approx(built + np.linalg.slogdet(slopes)[1], abs=1e-5)


def test_one_column_of_t_rows_has_scipys_density():
    point = {
        "weights": np.array([0.3, 0.7]),
        "means": np.array([[0.0], [4.0]]),
        "covariances": np.array([[[1.0]], [[4.0]]]),
        "df": np.array(5.0),
    }
    prior = priors.NormalInverseWishart(3, 0.2, 2, 3.6)
    model = gmm.build(X[:, 0], 2, prior, components="student_t")
    expected = np.log(stats.t.pdf(X[:, :1], 5, [0, 4], [1, 2]) @ point["weights"]).sum()
    assert log_density(model, point, lambda built: built.observedlogp) == pytest.approx(expected)
