"""Regression coefficients as a variable of the enclosing PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels import priors
from bayesmodels.catalogue.regression.priors import Scale, Shrinkage
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.symbolic.inputs import given
from bayesmodels.symbolic.priors import variable
from bayesmodels.symbolic.transforms import Whitened


def scale_variable(scale: Scale) -> Any:
    """Add the named variable, if it is one, and give the standard deviation."""
    if isinstance(scale.prior, priors.ScalarPrior):
        value = variable(scale.name, scale.prior, positive=True)
    else:
        value = given(scale.prior)
        value = pm.Deterministic(scale.name, value) if scale.shown else value
    return value if scale.power == 1 else value ** (1 / scale.power)


def coefficients(prior: Shrinkage | priors.ScalarPrior, guess: Array, whitened: Whitened) -> Any:
    """`coef`, with dim "term". It starts from `guess`, and is sampled in `whitened` coordinates."""
    if isinstance(prior, priors.ScalarPrior):
        transform = {"default_transform": whitened} if prior.signed else {}
        return variable("coef", prior, guess.shape, dims="term", **transform)
    hidden = None if prior.spread.shown else prior.spread.gamma
    # A spread that is no posterior variable is integrated out, which leaves a Student's t.
    spread = [given(value) for value in hidden] if hidden else [scale_variable(prior.spread)]
    pad = (0, prior.shrunk)
    arrays = (
        guess,
        prior.center,
        prior.scale,
        prior.inverse,
        np.array(prior.log_det),
        np.pad(prior.lead_mean, pad),
        np.pad(prior.lead_sd, pad),
    )
    shapes = [f"({','.join('p' * array.ndim)})" for array in arrays] + ["()"] * len(spread)
    return pm.CustomDist(
        "coef",
        *map(given, arrays),
        *spread,
        dist=_draw,
        logp=_log_density,
        support_point=_guess,
        signature=f"{','.join(shapes)}->(p)",
        class_name="Shrunk",
        default_transform=whitened,
        dims="term",
    )


def whitening(guess: Array, center: Array, precision_root: Array) -> Whitened:
    """The transform for a Gaussian with this triangular precision root, on centred columns."""
    from scipy.linalg import solve_triangular

    root, inverse = solve_triangular(precision_root, np.eye(len(guess))), precision_root.copy()
    root[0] -= center @ root
    inverse += np.outer(inverse[:, 0], center)
    return Whitened(guess, root, inverse, -float(np.log(np.abs(np.diag(precision_root))).sum()))


# In these three, `lead_sd` is zero for each shrunk coefficient.


def _guess(rv: Any, size: Any, guess: Any, *_: Any) -> Any:
    return guess


def _draw(_: Any, center: Any, _scale: Any, inverse: Any, _log_det: Any, *rest: Any) -> Any:
    mean, lead_sd, *spread, _size = rest
    sd = pm.Gamma.dist(*spread) ** -0.5 if len(spread) == 2 else spread[0]
    coef = _times(inverse, pm.Normal.dist(mean, pt.where(lead_sd > 0, lead_sd, sd)), center)
    return pt.inc_subtensor(coef[0], -center @ coef)


def _log_density(coef: Any, _: Any, center: Any, scale: Any, _inverse: Any, *rest: Any) -> Any:
    log_det, mean, lead_sd, *spread = rest
    values = pt.inc_subtensor(_times(scale, coef, center)[..., 0], (center * coef).sum(-1)) - mean
    shrunk = pt.eq(lead_sd, 0)
    sd = lead_sd + shrunk
    count, squares = shrunk.sum(), (shrunk * values**2).sum(-1)
    total = log_det - (pt.log(sd) + LOG_2PI / 2 + ~shrunk * (values / sd) ** 2 / 2).sum(-1)
    if len(spread) == 1:
        return total - count * pt.log(spread[0]) - squares / spread[0] ** 2 / 2
    shape, rate = spread
    normaliser = pt.gammaln(shape + count / 2) - pt.gammaln(shape) + shape * pt.log(rate)
    return total + normaliser - (shape + count / 2) * pt.log(rate + squares / 2)


def _times(scale: Any, coef: Any, vector: Any) -> Any:
    """`scale` is a diagonal if it has the axes of a `vector`, and otherwise a matrix."""
    return coef * scale if scale.ndim == vector.ndim else (scale * coef[..., None, :]).sum(-1)
