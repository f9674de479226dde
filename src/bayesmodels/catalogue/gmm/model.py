"""A Gaussian mixture in PyMC: as users read it, and as the gradient methods run it."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln, multigammaln

from bayesmodels import priors
from bayesmodels.catalogue.gmm.likelihood import value_and_gradient
from bayesmodels.catalogue.gmm.values import Hyperprior, MixturePrior, Packed, log_gamma_integral
from bayesmodels.core.arrays import LOG_2PI, Point
from bayesmodels.data.table import Table
from bayesmodels.symbolic.covariance import inverse_wishart, masked_normal_log_density
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel
from bayesmodels.symbolic.transforms import Rescaled


def build(table: Table, prior: MixturePrior, concentration: float, guess: Point) -> pm.Model:
    """`guess`, one plausible mixture, sets only where sampling starts and in what units."""
    k, d = guess["means"].shape
    coords = {"component": range(k), "feature": table.columns, "other_feature": table.columns}
    with pm.Model(coords=coords, model=None) as model:
        model.add_coord("row", length=len(table.values))
        if isinstance(prior, priors.NormalInverseWishart):
            kappa, scale = prior.kappa, pt.as_tensor(prior.matrix("scale", d))
        else:
            kappa = pm.Gamma("kappa", prior.kappa_shape, prior.kappa_rate)
            untruncated = pm.Gamma.dist(prior.scale_shape, prior.array("scale_rate", (d,)))
            scale = pt.diag(
                pm.Truncated(
                    "scale", untruncated, lower=prior.array("scale_floor", (d,)), dims="feature"
                )
            )
        if k > 1:
            weights = pm.Dirichlet("weights", np.full(k, concentration), dims="component")
        else:
            weights = pm.Deterministic("weights", pt.ones(1), dims="component")
        dims = ("component", "feature", "other_feature")
        covariances = inverse_wishart("covariances", prior.nu, scale, dims, guess["covariances"])
        means = pm.CustomDist(
            "means",
            prior.array("mean", (d,)),
            covariances / kappa,
            guess["means"],
            dist=_normal,
            logp=_normal_log_density,
            support_point=_guess,
            signature="(d),(d,d),(d)->(d)",
            class_name="MvNormalFromGuess",
            default_transform=Rescaled(
                guess["means"], np.sqrt(np.einsum("kii->ki", guess["covariances"])), axes=1
            ),
            dims=dims[:2],
        )
        data = pm.Data("x_data", np.nan_to_num(table.values), dims=("row", "feature"))
        observed = {"observed": data, "dims": ("row", "feature")}
        if np.isnan(table.values).any():
            present = pm.Data("present", 1.0 * ~np.isnan(table.values), dims=("row", "feature"))
            signature = "(k),(k,d),(k,d,d),(d)->(d)"
            pm.CustomDist(
                "x",
                weights,
                means,
                covariances,
                present,
                dist=_rows,
                logp=_rows_log_density,
                signature=signature,
                class_name="MaskedMixture",
                **observed,
            )
        else:
            pm.Mixture("x", weights, pm.MvNormal.dist(means, covariances), **observed)
    return model


def sampler_model(data: Packed, prior: Hyperprior, k: int, log_units: float) -> pm.Model:
    """The same model on the vector of `coordinates.py`.

    It has no matrix factorisation to differentiate, and one graph serves every k and d.
    """
    d, (rows, columns) = len(prior.centre), np.tril_indices(len(prior.centre))
    place = np.zeros((k, d, d), dtype=int)
    place[:, rows, columns] = k - 1 + k * d + np.arange(k * len(rows)).reshape(k, -1)
    diagonal, count = np.einsum("kii->ki", place), as_input(k, "int64")
    constant = gammaln(k * prior.alpha) - k * gammaln(prior.alpha) + k * d * np.log(2)
    constant -= k * (prior.nu * d / 2 * np.log(2) + multigammaln(prior.nu / 2, d) + d * LOG_2PI / 2)
    with pm.Model(model=None) as model:
        theta = pm.Flat("theta", shape=(as_input(place.max() + 1, "int64"),))
        logs = pt.concatenate([pt.zeros(1), theta[: count - 1]])
        log_weights = logs - pt.logsumexp(logs)
        means = theta[as_input(k - 1 + np.arange(k * d), "int64")].reshape((count, -1))
        raw = theta[as_input(place.ravel(), "int64")].reshape((count, means.shape[1], -1))
        roots = raw * as_input(np.tri(d, k=-1)) + as_input(np.eye(d)) * pt.exp(
            raw * as_input(np.eye(d))
        )
        stacked = roots.reshape((-1, means.shape[1]))
        squares = ((roots * (means - as_input(prior.centre))[:, None, :]).sum(axis=2) ** 2).sum()
        if prior.learned:
            kappa = pm.Gamma("kappa", as_input(prior.kappa_shape), as_input(prior.kappa_rate))
            scale = pm.HalfFlat("excess", shape=(as_input(d, "int64"),)) + as_input(
                prior.scale_floor
            )
            by_scale = as_input(prior.scale_shape - 1 + k * prior.nu / 2) * pt.log(scale)
            by_scale = (
                by_scale - scale * (as_input(prior.scale_rate) + (stacked**2).sum(axis=0) / 2)
            ).sum()
            constant -= log_gamma_integral(
                prior.scale_shape, prior.scale_rate, prior.scale_floor
            ).sum()
        else:
            kappa = as_input(prior.kappa)
            by_scale = -((stacked @ as_input(np.linalg.cholesky(prior.scale))) ** 2).sum() / 2
            constant += k * prior.nu / 2 * np.linalg.slogdet(prior.scale)[1]
        # The prior of the weights and precisions, with the Jacobian of these coordinates.
        powers = as_input(np.tile(prior.nu - d + np.arange(2, d + 2), k))
        by_root = (powers * theta[as_input(diagonal.ravel(), "int64")]).sum()
        by_kappa = as_input(k * d / 2) * pt.log(kappa) - kappa * squares / 2
        pm.Potential(
            "prior",
            as_input(constant)
            + as_input(prior.alpha) * log_weights.sum()
            + by_root
            + by_kappa
            + by_scale,
        )
        cells = np.concatenate(
            [data.complete.ravel(), [] if data.incomplete is None else data.incomplete.ravel()]
        )
        sizes = as_input([k, d, data.complete.shape[1]], "int64")
        likelihood = apply_kernel(
            value_and_gradient, [log_weights, means, roots], as_input(cells[None]), sizes
        )
        pm.Potential("likelihood", likelihood - as_input(log_units))
    return model


def _guess(rv: Any, size: Any, mean: Any, cov: Any, guess: Any) -> Any:
    """Components that all start alike would sit on a saddle."""
    return guess


def _normal(mean: Any, cov: Any, guess: Any, size: Any) -> Any:
    return pm.MvNormal.dist(mean, cov, size=size)


def _normal_log_density(value: Any, mean: Any, cov: Any, guess: Any) -> Any:
    return pm.logp(pm.MvNormal.dist(mean, cov), value)


def _rows(weights: Any, means: Any, covariances: Any, present: Any, size: Any) -> Any:
    return pm.Mixture.dist(weights, pm.MvNormal.dist(means, covariances), size=size)


def _rows_log_density(value: Any, weights: Any, means: Any, covariances: Any, present: Any) -> Any:
    each = masked_normal_log_density(value[..., None, :], means, covariances, present[..., None, :])
    return pt.logsumexp(pt.log(weights) + each, axis=-1)
