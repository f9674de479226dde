"""A mixture in PyMC: as users read it, and as the gradient methods run it."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.tables.table import Table
from bayesmodels.families.mixtures.components import StudentTComponent
from bayesmodels.families.mixtures.gmm.coordinates import Algebra
from bayesmodels.families.mixtures.gmm.likelihood import value_and_gradient
from bayesmodels.families.mixtures.gmm.prior import DF, KAPPA, NU, SCALE, Hyperprior
from bayesmodels.families.mixtures.gmm.sampler import MixtureSampler
from bayesmodels.families.mixtures.gmm.values import ColumnUnits
from bayesmodels.multivariate.model import CELLS, SQUARE, observe_rows
from bayesmodels.numerics.factors import diagonal, outer
from bayesmodels.symbolic.covariance import (
    inverse_wishart,
    start_at_last,
)
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel
from bayesmodels.symbolic.transforms import Rescaled


def build(
    table: Table, prior: Hyperprior, units: ColumnUnits, concentration: float, guess: Point
) -> pm.Model:
    """Build the model in the user's units.

    `guess`, one plausible mixture, sets only where sampling starts and in what coordinates.
    """
    (k, d), dims = guess["means"].shape, ("component", *SQUARE)

    def hyperparameter(name: str, at: int | slice, unit: Array | float = 1.0) -> TensorVariable:
        """Declare a hyperparameter as a Gamma above its floor or, if it is not learned, fix it."""
        floor = prior.floors[at] * unit
        its_dims = "feature" if isinstance(at, slice) else None
        if not np.all(prior.learned[at]):
            return pt.as_tensor(floor)
        gamma = prior.shapes[at], prior.rates[at] / unit
        if not np.any(floor):
            return pm.Gamma(name, *gamma)
        return pm.Truncated(name, pm.Gamma.dist(*gamma), lower=floor, dims=its_dims)

    coords = {"component": range(k), "feature": table.columns, "other_feature": table.columns}
    with pm.Model(coords=coords, model=None) as model:
        if k > 1:
            weights = pm.Dirichlet("weights", np.full(k, concentration), dims="component")
        else:
            weights = pm.Deterministic("weights", pt.ones(1), dims="component")
        kappa = hyperparameter("kappa", KAPPA)
        nu = hyperparameter("nu", NU) - (d - prior.block)
        if not prior.learned[SCALE]:
            scale = pt.as_tensor(prior.scale * outer(units.unit))
        elif prior.spherical:
            scale = pt.eye(d) * hyperparameter("scale", SCALE, units.unit[0] ** 2)
        else:
            scale = pt.diag(hyperparameter("scale", slice(SCALE, None), units.unit**2))
        scale = scale * nu / (prior.floors[NU] - d + prior.block)

        if "covariance" in guess:
            tied = inverse_wishart("covariance", nu, scale, SQUARE, guess["covariance"])
            covariances = pm.Deterministic(
                "covariances", pt.broadcast_to(tied, (k, d, d)), dims=dims
            )
        elif "variances" in guess:
            rates, axes = (scale[0, 0], 1) if prior.spherical else (pt.diag(scale), 2)
            variances = pm.InverseGamma("variances", nu / 2, rates / 2, dims=dims[:axes])
            variances = variances[:, None, None] if prior.spherical else variances[:, :, None]
            covariances = pm.Deterministic("covariances", variances * pt.eye(d), dims=dims)
        else:
            covariances = inverse_wishart("covariances", nu, scale, dims, guess["covariances"])
        means = pm.CustomDist(
            "means",
            units.origin + units.unit * prior.centre,
            covariances / kappa,
            guess["means"],
            dist=_normal,
            logp=_normal_log_density,
            support_point=start_at_last,  # components that all start alike would sit on a saddle
            signature="(d),(d,d),(d)->(d)",
            class_name="MvNormalFromGuess",
            default_transform=Rescaled(
                guess["means"], diagonal(guess["covariances"]) ** 0.5, axes=1
            ),
            dims=dims[:2],
        )
        if prior.learned[DF]:
            _observe_t_rows(table, weights, means, covariances, hyperparameter("df", DF))
        else:
            observe_rows(table.values, means, covariances, weights)
    return model


def sampler_model(sampler: MixtureSampler, log_units: float) -> pm.Model:
    """Build the same model on the free vector of `MixtureCoordinates`, for the gradient methods.

    It has no matrix factorisation to differentiate, and one graph serves every k and d. `log_units`
    is what the log likelihood loses in going from standard units to the user's.
    """

    def take(free: TensorVariable, places: Array) -> TensorVariable:
        shape = [as_input(size, "int64") for size in places.shape]
        return free[as_input(places.ravel(), "int64")].reshape(shape)

    coordinates, data = sampler.coordinates, sampler.data
    graphs = Algebra(pt.exp, pt.log, pt.gammaln, as_input, take)
    cells = np.append(data.complete, [] if data.incomplete is None else data.incomplete)
    inputs = as_input(cells[None]), as_input([sampler.k, *data.complete.shape], "int64")
    with pm.Model(model=None) as model:
        theta = pm.Flat("theta", shape=(as_input(coordinates.size, "int64"),))
        mixture = coordinates.constrain(theta, graphs)
        pm.Potential("prior", coordinates.log_prior(mixture, graphs))
        likelihood = apply_kernel(value_and_gradient, [*mixture[:3], mixture.shared[DF]], *inputs)
        pm.Potential("likelihood", likelihood - as_input(log_units))
    return model


def _observe_t_rows(table: Table, *parameters: TensorVariable) -> None:
    """Add the rows `x`, given the weights, means, scale matrices and df, to the open model."""
    values = table.values
    pm.modelcontext(None).add_coord("row", length=len(values))
    pm.CustomDist(
        "x",
        *parameters,
        pm.Data("present", 1.0 - np.isnan(values), dims=CELLS),
        dist=_t_mixture,
        logp=partial(_t_mixture_log_density, StudentTComponent(table.columns)),
        signature="(k),(k,d),(k,d,d),(),(d)->(d)",
        class_name="MaskedStudentTMixture",
        observed=pm.Data("x_data", np.nan_to_num(values), dims=CELLS),
        dims=CELLS,
    )


def _t_mixture(*parameters: TensorVariable) -> TensorVariable:
    weights, means, covs, df, _, size = parameters
    return pm.Mixture.dist(weights, pm.MvStudentT.dist(df, mu=means, scale=covs), size=size)


def _t_mixture_log_density(
    component: StudentTComponent, value: TensorVariable, *parameters: TensorVariable
) -> TensorVariable:
    """Return the log density of each row's present cells: (rows,)."""
    weights, means, covs, df, present = parameters
    variables = {"means": means, "covariances": covs, "df": df}
    by_component = component.log_density_graph(variables, value, present)
    return pt.logsumexp(pt.log(weights) + by_component, axis=-1)


def _normal(
    mean: TensorVariable, cov: TensorVariable, guess: TensorVariable, size: TensorVariable
) -> TensorVariable:
    return pm.MvNormal.dist(mean, cov, size=size)


def _normal_log_density(
    value: TensorVariable, mean: TensorVariable, cov: TensorVariable, guess: TensorVariable
) -> TensorVariable:
    return pm.logp(pm.MvNormal.dist(mean, cov), value)
