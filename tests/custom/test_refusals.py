"""Models, data and draws that are refused before anything is compiled, each with its cause."""

import sys
import tempfile

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr

import bayesmodels as bm
from bayesmodels.errors import Refusal
from bayesmodels.families.custom.gaps import GapIntegral, Gaps
from bayesmodels.families.custom.prior_draws import prior_draws
from bayesmodels.families.custom.problem import CustomProblem
from bayesmodels.symbolic import compile_folder
from bayesmodels.symbolic.compiling import compile_graph
from bayesmodels.symbolic.density import CompiledDensity
from bayesmodels.symbolic.forward import forward_draws
from bayesmodels.symbolic.kernel import KernelOp
from bayesmodels.symbolic.pymc_internals import tempered

Y = np.array([0.3, -1.2, 0.8])
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        x = pm.Data("x", [1.0, 2.0, 3.0])
        pm.Normal("y", x, pm.HalfNormal("sigma"), observed=Y, shape=x.shape)
    return model


@pytest.mark.parametrize(
    ("sigma", "message"),
    [(np.ones((2, 50, 3)), r"have shape \(3,\)"), (-np.ones((2, 50)), "not possible under")],
)
def test_draws_that_the_model_cannot_have_made_are_refused(model, sigma, message):
    draws = xr.Dataset({"sigma": (("chain", "draw", "extra")[: sigma.ndim], sigma)})
    with pytest.raises(bm.DataError, match=message):
        bm.from_pymc(model, draws)


def test_draws_without_chains_are_refused(model):
    with pytest.raises(bm.DataError, match=r"what pm\.sample returns"):
        bm.from_pymc(model, {"sigma": np.ones(50)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"new": [1.0, 2.0]}, "are a mapping"),
        ({"new": {"x": ["low", "high"]}}, "must be numbers"),
        ({"new": {"x": [1.0, np.nan]}}, "must be finite"),
        ({"variable": "z"}, "no observed variable 'z'"),
    ],
)
def test_a_prediction_that_cannot_be_made_is_refused(model, options, message):
    with pytest.raises(bm.DataError, match=message):
        CustomProblem.of(model).predictive({"sigma": np.ones(2)}, **options)


def test_a_model_without_observations_predicts_nothing():
    with pm.Model() as model:
        pm.Normal("mu")
    with pytest.raises(bm.MethodError, match="no observed variable to predict"):
        CustomProblem.of(model).simulate({"mu": np.zeros(2)}, RNG)


def test_a_minibatch_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=pm.Minibatch(Y, batch_size=2), total_size=3)
    with pytest.raises(bm.DataError, match="minibatched or simulated"):
        bm.fit(model)


def test_a_named_dims_transform_with_no_plain_form_is_refused():
    with pm.Model(coords={"k": range(2)}) as model:
        pmd.Normal("mu", dims="k", default_transform=pmd.distributions.transforms.log_transform)
    with pytest.raises(bm.DataError, match="transform that has no plain form"):
        bm.fit(model)


def test_an_ordering_of_unlike_elements_has_an_unknown_mass():
    with pm.Model() as model:
        pm.Normal("mu", [0.0, 1.0], transform=pm.distributions.transforms.ordered, initval=[0, 1])
    assert "unknown share" in CustomProblem.of(model).description.unchecked_prior


def test_a_constraint_that_draws_never_meet_is_refused():
    with pm.Model() as model:
        pm.Potential("far", pt.where(pm.Normal("mu") > 10, 0.0, -np.inf))
    with pytest.raises(bm.MethodError, match="meet the restrictions on 'far'"):
        prior_draws(model, 10, RNG)


def test_a_gap_is_integrated_out_only_if_its_density_is_normal():
    integral = GapIntegral(Gaps("y", None, np.array([[1.0, np.nan]]), 1))
    cells = np.array([2.0])
    assert integral(lambda x: (-(x**2) / 2, -x), cells) == pytest.approx(np.log(2 * np.pi) / 2)
    with pytest.raises(bm.MethodError, match="it is not normal"):
        integral(lambda x: (-(x**4), -4 * x**3), cells)


def test_a_density_with_a_random_draw_is_refused():
    x = pt.dscalar()
    with pytest.raises(bm.DataError, match="has a random draw in it"):
        compile_graph([x], [x + pm.Normal.dist()], [np.array(0.0)])


def test_a_model_with_no_gradient_is_sent_to_metropolis():
    square = pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])(lambda x: np.array(x**2))
    with pm.Model() as model:
        pm.Normal("y", square(pm.Normal("mu")), observed=Y)
    with pytest.raises(Refusal, match="no gradient"):
        CompiledDensity(model).function()


def test_a_flat_prior_gives_no_draws():
    with pm.Model() as model:
        pm.Flat("mu")
    with pytest.raises(bm.MethodError, match="cannot be simulated"):
        forward_draws(model, 1, RNG)
    assert CompiledDensity(model).prior_points(3, RNG).shape == (0, 1)


def test_a_kernel_refuses_second_derivatives():
    x = pt.dvector()
    value, _ = KernelOp("module", "kernel")(x, pt.dmatrix(), pt.lvector())
    with pytest.raises(NotImplementedError, match="no second derivatives"):
        pt.grad(pt.grad(value, x).sum(), x)


def test_smc_that_runs_out_of_stages_gives_no_evidence():
    def log_terms(z):
        return -(z[0] ** 2) / 2, -1e6 * z[0] ** 2

    assert tempered(log_terms, RNG.normal(size=(100, 1)), RNG, 0.5, most_stages=1) is None


def test_having_nowhere_to_compile_names_the_cure(monkeypatch, tmp_path):
    blocked = tmp_path / "a file"
    blocked.touch()
    monkeypatch.delitem(sys.modules, "pytensor")
    monkeypatch.delenv("PYTENSOR_FLAGS", raising=False)
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA", "PYTENSORRC"):
        monkeypatch.setenv(name, str(blocked))
    monkeypatch.setattr(tempfile, "tempdir", str(blocked))
    with pytest.raises(bm.errors.BayesModelsError, match="set TMPDIR"):
        compile_folder.import_pytensor()
