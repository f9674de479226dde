"""Gaussian components in PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels import priors
from bayesmodels.catalogue.gmm.gaussian.density import value_and_gradient
from bayesmodels.catalogue.gmm.gaussian.prior import Hyperprior, MixturePrior
from bayesmodels.catalogue.gmm.values import Packed
from bayesmodels.catalogue.multivariate.model import SQUARE, observe_rows
from bayesmodels.core.arrays import Array, Point
from bayesmodels.numerics.factors import diagonal
from bayesmodels.symbolic.covariance import inverse_wishart, start_at_last
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel
from bayesmodels.symbolic.transforms import Rescaled


def observe(prior: MixturePrior, values: Array, weights: TensorVariable, guess: Point) -> None:
    d, dims = values.shape[1], ("component", *SQUARE)
    if isinstance(prior, priors.NormalInverseWishart):
        kappa, scale = prior.kappa, pt.as_tensor(prior.matrix("scale", d))
    else:
        kappa = pm.Gamma("kappa", prior.kappa_shape, prior.kappa_rate)
        untruncated = pm.Gamma.dist(prior.scale_shape, prior.array("scale_rate", (d,)))
        floors = prior.array("scale_floor", (d,))
        scale = pt.diag(pm.Truncated("scale", untruncated, lower=floors, dims="feature"))
    covariances = inverse_wishart("covariances", prior.nu, scale, dims, guess["covariances"])
    means = pm.CustomDist(
        "means",
        prior.array("mean", (d,)),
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
    observe_rows(values, means, covariances, weights)


def log_terms(
    prior: Hyperprior, free: TensorVariable, log_weights: TensorVariable, data: Packed, k: int
) -> tuple[TensorVariable, TensorVariable]:
    def entries(places: Array) -> TensorVariable:
        return free[as_input(places.ravel(), "int64")]

    d, (rows, columns) = len(prior.centre), np.tril_indices(len(prior.centre))
    place, count, eye = np.zeros((k, d, d), dtype=int), as_input(k, "int64"), as_input(np.eye(d))
    place[:, rows, columns] = k * d + np.arange(k * len(rows)).reshape(k, -1)
    means = entries(np.arange(k * d)).reshape((count, -1))
    raw = entries(place).reshape((count, means.shape[1], -1))
    roots = raw * as_input(np.tri(d, k=-1)) + eye * pt.exp(raw * eye)

    # The prior of the means and precisions, with the Jacobian of these coordinates
    powers = as_input(np.tile(prior.nu - d + np.arange(2, d + 2), k))
    total = as_input(prior.log_constant(k) + k * d * np.log(2))
    total += (powers * entries(diagonal(place))).sum()
    stacked = roots.reshape((-1, means.shape[1]))
    squares = ((roots * (means - as_input(prior.centre))[:, None, :]).sum(axis=2) ** 2).sum()
    if prior.learned:
        log_excess = entries(place.max() + 1 + np.arange(d + 1))
        shared = as_input(prior.floors) + pt.exp(log_excess)
        rates = as_input(prior.rates) + pt.concatenate([[squares], (stacked**2).sum(axis=0)]) / 2
        by_shape = as_input(prior.shapes_given(k) - 1) * pt.log(shared)
        total += (by_shape - rates * shared + log_excess).sum()
    else:
        trace = ((stacked @ as_input(np.linalg.cholesky(prior.scale))) ** 2).sum()
        total -= (as_input(prior.kappa) * squares + trace) / 2

    cells = np.append(data.complete, [] if data.incomplete is None else data.incomplete)
    inputs = as_input(cells[None]), as_input([k, d, data.complete.shape[1]], "int64")
    return total, apply_kernel(value_and_gradient, [log_weights, means, roots], *inputs)


def _normal(
    mean: TensorVariable, cov: TensorVariable, guess: TensorVariable, size: TensorVariable
) -> TensorVariable:
    return pm.MvNormal.dist(mean, cov, size=size)


def _normal_log_density(
    value: TensorVariable, mean: TensorVariable, cov: TensorVariable, guess: TensorVariable
) -> TensorVariable:
    return pm.logp(pm.MvNormal.dist(mean, cov), value)
