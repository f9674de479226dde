"""A regression as a PyMC model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels import priors
from bayesmodels.catalogue.regression.arithmetic import NUMPY, Arithmetic
from bayesmodels.catalogue.regression.compressed import Compressed
from bayesmodels.catalogue.regression.priors import Conjugate, Scale, Shrinkage
from bayesmodels.catalogue.regression.responses import NORMAL, Response
from bayesmodels.catalogue.regression.structure import Structure
from bayesmodels.catalogue.regression.surface import Surface
from bayesmodels.core.arrays import LOG_2PI, Array, Point
from bayesmodels.data.regression import RegressionData
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.priors import variable
from bayesmodels.symbolic.special import log_rising
from bayesmodels.symbolic.transforms import Whitened

PYTENSOR = Arithmetic(pt.exp, pt.log, pt.log1p, pt.softplus, pt.gammaln, log_rising)


def build(
    data: RegressionData, family: Response, structure: Structure, frame: Whitened
) -> pm.Model:
    """`frame` sets only where `coef` starts, and the coordinates in which it is sampled."""
    with pm.Model(coords={"term": data.terms}, model=None) as model:
        model.add_coord("row", length=len(data.y))
        design = pm.Data("X", data.matrix, dims=("row", "term"))
        offset = None if data.offset is None else pm.Data("offset", data.offset, dims="row")
        response = pm.Data("y_data", data.y.astype(int if family.discrete else float), dims="row")
        own = {name: scale_variable(scale) for name, scale in structure.own.items()}
        for name in own.keys() - model.named_vars.keys():
            own[name] = pm.Deterministic(name, own[name])
        eta = design @ coefficients(structure.coef, own, frame)
        eta = eta if offset is None else eta + offset
        family.observe(pm, eta, own, observed=response, shape=design.shape[0], dims="row")
    return model


def log_likelihood(model: pm.Model, surface: Surface) -> TensorVariable:
    """The total on centred columns, with whatever depends on the data alone done once."""
    family, y = surface.family, surface.data.y
    eta = as_input(surface.matrix) @ _centred(model, surface.compressed.center) + as_input(
        surface.offset
    )
    own = {name: model[name] for name in surface.structure.own}
    rows = family.log_kernel(as_input(y), eta, own, PYTENSOR)
    if not own:  # added row by row, so that large counts lose no digits in the sum
        return (rows + as_input(family.log_constant(y, own, NUMPY))).sum()
    values, repeats = np.unique(y, return_counts=True)
    return (
        rows.sum()
        + (as_input(repeats) * family.log_constant(as_input(values), own, PYTENSOR)).sum()
    )


def normal_log_likelihood(model: pm.Model, data: Compressed) -> TensorVariable:
    """The total from the compressed rows, at a cost that does not grow with the data."""
    eta, own = (
        as_input(data.design) @ _centred(model, data.center, data.level),
        {"sigma": model["sigma"]},
    )
    rows = NORMAL.log_kernel(as_input(data.response), eta, own, PYTENSOR)
    return rows.sum() + as_input(data.rows) * NORMAL.log_constant(None, own, PYTENSOR)


def _centred(model: pm.Model, center: Array, level: float = 0.0) -> TensorVariable:
    coef = model["coef"]
    return pt.inc_subtensor(coef[0], (as_input(center) * coef).sum() - as_input(level))


def scale_variable(scale: Scale) -> TensorVariable:
    """Add the named variable, if it is one, and give the standard deviation."""
    if isinstance(scale.prior, priors.ScalarPrior):
        value = variable(scale.name, scale.prior, positive=True)
    else:
        value = as_input(scale.prior)
        value = pm.Deterministic(scale.name, value) if scale.shown else value
    return value if scale.power == 1 else value ** (1 / scale.power)


def coefficients(
    prior: Shrinkage | Conjugate | priors.ScalarPrior, own: Point, whitened: Whitened
) -> TensorVariable:
    """`coef`, with dim "term"."""
    guess = whitened.centre
    if isinstance(prior, Conjugate):
        root = own["sigma"] * as_input(np.linalg.cholesky(np.linalg.inv(prior.precision)))
        return pm.MvNormal(
            "coef", as_input(prior.mean), chol=root, dims="term", default_transform=whitened
        )
    if isinstance(prior, priors.ScalarPrior):
        transform = {"default_transform": whitened} if prior.signed else {}
        return variable("coef", prior, guess.shape, dims="term", **transform)
    hidden = None if prior.spread.shown else prior.spread.gamma
    # A spread that is no posterior variable is integrated out, which leaves a Student's t.
    spread = [as_input(value) for value in hidden] if hidden else [scale_variable(prior.spread)]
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
        *map(as_input, arrays),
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


def _guess(
    rv: TensorVariable, size: TensorVariable, guess: TensorVariable, *_: TensorVariable
) -> TensorVariable:
    return guess


def _draw(
    _: TensorVariable,
    center: TensorVariable,
    _scale: TensorVariable,
    inverse: TensorVariable,
    _log_det: TensorVariable,
    *rest: TensorVariable,
) -> TensorVariable:
    mean, lead_sd, *spread, _size = rest
    sd = pm.Gamma.dist(*spread) ** -0.5 if len(spread) == 2 else spread[0]
    coef = _times(inverse, pm.Normal.dist(mean, pt.where(lead_sd > 0, lead_sd, sd)), center)
    return pt.inc_subtensor(coef[0], -center @ coef)


def _log_density(
    coef: TensorVariable,
    _: TensorVariable,
    center: TensorVariable,
    scale: TensorVariable,
    _inverse: TensorVariable,
    *rest: TensorVariable,
) -> TensorVariable:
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


def _times(scale: TensorVariable, coef: TensorVariable, vector: TensorVariable) -> TensorVariable:
    """`scale` is a diagonal if it has the axes of a `vector`, and otherwise a matrix."""
    return coef * scale if scale.ndim == vector.ndim else (scale * coef[..., None, :]).sum(-1)
