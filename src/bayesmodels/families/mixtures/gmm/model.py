"""A mixture in PyMC: as users read it, and as the gradient methods run it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.tables.table import Table
from bayesmodels.families.mixtures.gmm import gradient
from bayesmodels.families.mixtures.gmm.coded_rows_model import (
    level_probabilities,
    observe_coded_rows,
)
from bayesmodels.families.mixtures.gmm.coding import Coding
from bayesmodels.families.mixtures.gmm.coordinates import Algebra
from bayesmodels.families.mixtures.gmm.description import coordinates
from bayesmodels.families.mixtures.gmm.prior import DF, KAPPA, NU, SCALE, Hyperprior
from bayesmodels.families.mixtures.gmm.sampler import MixtureSampler
from bayesmodels.families.mixtures.gmm.values import ColumnUnits
from bayesmodels.families.mixtures.gmm.variables import MixtureVariables
from bayesmodels.multivariate.model import SQUARE, observe_rows
from bayesmodels.numerics.factors import diagonal, outer
from bayesmodels.symbolic.covariance import inverse_wishart, start_at_last
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel
from bayesmodels.symbolic.transforms import Rescaled


def build(
    table: Table, coding: Coding, variables: MixtureVariables, concentration: float, guess: Point
) -> pm.Model:
    """Build the model in the user's units.

    `guess`, one plausible mixture, sets only where sampling starts and in what coordinates.
    """
    k, prior, parameters = len(guess["weights"]), variables.prior, dict[str, TensorVariable]()
    with pm.Model(coords=coordinates(table, coding, k), model=None) as model:
        if k > 1:
            weights = pm.Dirichlet("weights", np.full(k, concentration), dims="component")
        else:
            weights = pm.Deterministic("weights", pt.ones(1), dims="component")
        if coding.measured:
            parameters |= _means_and_covariances(prior, variables.units, guess)
        if prior.learned[DF]:
            parameters["df"] = _hyperparameter(prior, "df", DF)
        if coding.categorical:
            parameters["probabilities"] = level_probabilities(prior, guess["probabilities"])
        if coding.is_plain and "df" not in parameters:
            observe_rows(table.values, parameters["means"], parameters["covariances"], weights)
        else:
            observe_coded_rows(table, coding, {"weights": weights, **parameters})
    return model


def _hyperparameter(
    prior: Hyperprior, name: str, at: int | slice, unit: Array | float = 1.0
) -> TensorVariable:
    """Declare a hyperparameter as a Gamma above its floor or, if it is not learned, fix it."""
    floor = prior.floors[at] * unit
    if not np.all(prior.learned[at]):
        return pt.as_tensor(floor)
    gamma = prior.shapes[at], prior.rates[at] / unit
    if not np.any(floor):
        return pm.Gamma(name, *gamma)
    dims = "feature" if isinstance(at, slice) else None
    return pm.Truncated(name, pm.Gamma.dist(*gamma), lower=floor, dims=dims)


def _means_and_covariances(
    prior: Hyperprior, units: ColumnUnits, guess: Point
) -> dict[str, TensorVariable]:
    """Declare those two variables, and their hyperparameters, in the open model."""
    (k, d), dims = guess["means"].shape, ("component", *SQUARE)
    kappa = _hyperparameter(prior, "kappa", KAPPA)
    nu = _hyperparameter(prior, "nu", NU) - (d - prior.block)
    if not prior.learned[SCALE]:
        scale = pt.as_tensor(prior.scale * outer(units.unit))
    elif prior.spherical:
        scale = pt.eye(d) * _hyperparameter(prior, "scale", SCALE, units.unit[0] ** 2)
    else:
        scale = pt.diag(_hyperparameter(prior, "scale", slice(SCALE, None), units.unit**2))
    scale = scale * nu / (prior.floors[NU] - d + prior.block)

    if "covariance" in guess:
        tied = inverse_wishart("covariance", nu, scale, SQUARE, guess["covariance"])
        covariances = pm.Deterministic("covariances", pt.broadcast_to(tied, (k, d, d)), dims=dims)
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
        default_transform=Rescaled(guess["means"], diagonal(guess["covariances"]) ** 0.5, axes=1),
        dims=dims[:2],
    )
    return {"means": means, "covariances": covariances}


def sampler_model(sampler: MixtureSampler, log_units: float) -> pm.Model:
    """Build the same model on the free vector of `MixtureCoordinates`, for the gradient methods.

    It has no matrix factorisation to differentiate, and one graph serves every k and d. `log_units`
    is what the log likelihood loses in going from standard units to the user's.
    """

    def take(free: TensorVariable, places: Array) -> TensorVariable:
        shape = [as_input(size, "int64") for size in places.shape]
        return free[as_input(places.ravel(), "int64")].reshape(shape)

    free, graphs = sampler.coordinates, Algebra(pt.exp, pt.log, pt.gammaln, as_input, take)
    cells, integers = gradient.flattened(sampler.rows, sampler.k, sampler.prior.level_starts[-1])
    with pm.Model(model=None) as model:
        theta = pm.Flat("theta", shape=(as_input(free.size, "int64"),))
        mixture = free.constrain(theta, graphs)
        pm.Potential("prior", free.log_prior(mixture, graphs))
        parameters, inputs = (
            [*mixture[:4], mixture.shared[DF]],
            (as_input(cells), as_input(integers, "int64")),
        )
        likelihood = apply_kernel(gradient.value_and_gradient, parameters, *inputs)
        pm.Potential("likelihood", likelihood - as_input(log_units))
    return model


def _normal(
    mean: TensorVariable, cov: TensorVariable, guess: TensorVariable, size: TensorVariable
) -> TensorVariable:
    return pm.MvNormal.dist(mean, cov, size=size)


def _normal_log_density(
    value: TensorVariable, mean: TensorVariable, cov: TensorVariable, guess: TensorVariable
) -> TensorVariable:
    return pm.logp(pm.MvNormal.dist(mean, cov), value)
