"""Build the PyMC model of a regression, which is the definition that faster paths must equal."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array, Point
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.families.regression.components import RegressionComponents
from bayesmodels.families.regression.compressed import Compressed
from bayesmodels.families.regression.predictors import arguments, arguments_at, data_parameters
from bayesmodels.families.regression.priors import Conjugate, Scale, Shrinkage
from bayesmodels.families.regression.responses import NORMAL
from bayesmodels.families.regression.responses.arithmetic import Arithmetic
from bayesmodels.families.regression.scaled_variables import ScaledVariables
from bayesmodels.families.regression.solvers.coordinates import RegressionCoordinates, outcomes_of
from bayesmodels.families.regression.structure import Structure
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.priors import variable
from bayesmodels.symbolic.special import log_rising
from bayesmodels.symbolic.transforms import Whitening

PYTENSOR = Arithmetic(
    pt.exp,
    pt.log,
    pt.log1p,
    pt.softplus,
    pt.log1mexp,
    lambda x: pm.logcdf(pm.Normal.dist(), x, warn_rvs=False),
    pt.gammaln,
    log_rising,
    lambda values, places: values[pt.clip(pt.cast(places, "int64"), 0, values.shape[0] - 1)],
    as_input,
)
"""The operations in which response families write their densities, for PyTensor graphs."""


def build(
    regression: RegressionComponents,
    whitenings: Mapping[str, Whitening],
    start: Point | None = None,
    structure: Structure | None = None,
    shifts: Callable[[Any, ScaledVariables | None], Mapping[str, TensorVariable]] | None = None,
) -> pm.Model:
    """Build the model. A row with a frequency weight is repeated.

    `whitenings` (by variable) and `start` set only where sampling starts and in what coordinates.
    `structure` replaces the regression's own prior, as after tuning. `shifts` adds any group terms
    to the model, and returns what they add to each part.
    """
    data = regression.data
    family = regression.response
    structure = structure or regression.structure
    data = data.no_rows if isinstance(data, StreamedRows) else data
    data = data if data.weights is None else data.take(data.cases)
    with pm.Model(coords=regression.description.coords, model=None) as model:
        model.add_coord("row", length=len(data.y))
        matrices = {}
        for predictor in regression.predictors:
            name = "X" if predictor.part == "mean" else f"X_{predictor.part}"
            dims = "row", predictor.dim if predictor.copies == 1 else "predictor"
            matrices[predictor.part] = pm.Data(name, predictor.matrix(data), dims=dims)
        is_shifted = data.offset is not None or "mean" not in matrices
        offset = pm.Data("offset", data.offsets, dims="row") if is_shifted else None
        response = pm.Data("y_data", data.y.astype(int if family.discrete else float), dims="row")
        params = {name: scale_variable(scale) for name, scale in structure.parameters.items()}
        for name in params.keys() - model.named_vars.keys():
            params[name] = pm.Deterministic(name, params[name])
        etas, scaled = {}, regression.scaled_variables()
        for predictor in regression.predictors:
            prior = structure.coef if predictor.part == "mean" else predictor.prior
            if scaled:
                coef = scaled.coefficients(predictor)
            else:
                coef = coefficients(
                    prior, params, whitenings[predictor.variable], predictor.variable, predictor.dim
                )
            etas[predictor.part] = predictor.etas(coef, matrices[predictor.part])
        for name, values in data.response_columns.items():
            params[name] = pm.Data(name, values.astype(response.dtype), dims="row")
        if family.outcome == "ordered":
            params |= {"cutpoints": _cutpoints(model, regression.coordinates, start or {})}
            params |= data_parameters(data, PYTENSOR)
        rows = [*matrices.values(), offset][0].shape[0]  # type: ignore[union-attr]
        effects = shifts(data, scaled) if shifts else None
        eta, params = arguments(family, etas, params, offset, PYTENSOR, effects)
        regression.observe(pm, PYTENSOR, eta, params, observed=response, shape=rows, dims="row")
    return model


def log_likelihood(model: pm.Model, regression: RegressionComponents) -> TensorVariable:
    """Return the total log likelihood as a graph, with repeated rows merged to save time."""
    rows, family = regression.merged, regression.response
    eta, params = arguments_at(family, regression.predictors, model.named_vars, rows, PYTENSOR)
    return outcomes_of(rows, family).total(eta, params, PYTENSOR)


def _cutpoints(model: pm.Model, coordinates: RegressionCoordinates, start: Point) -> TensorVariable:
    """Add ordered cutpoints, with a Dirichlet prior on the levels' probabilities at the data's centre.

    The density of the cutpoints is the Dirichlet's times the Jacobian, which is the product of the
    inverse link's slopes at them.
    """
    link = coordinates.family.link
    concentration = np.asarray(coordinates.concentration)
    centre = as_input(coordinates.mean_offset)
    if coordinates.frames:
        centre += as_input(coordinates.frames[0].center) @ model["coef"]

    def log_density(
        value: TensorVariable,
        centre: TensorVariable,
        concentration: TensorVariable,
        _: TensorVariable,
    ) -> TensorVariable:
        ends = value - pt.shape_padright(centre)
        below = link.log_p(ends, PYTENSOR)
        middle = below[..., 1:] + pt.log1mexp(below[..., :-1] - below[..., 1:])
        shares = pt.concatenate([below[..., :1], middle, link.log_q(ends[..., -1:], PYTENSOR)], -1)
        constant = pt.gammaln(concentration.sum(-1)) - pt.gammaln(concentration).sum(-1)
        return (
            constant
            + ((concentration - 1) * shares).sum(-1)
            + link.log_slope(ends, PYTENSOR).sum(-1)
        )

    def draw(
        centre: Array, concentration: Array, _: Array, rng: np.random.Generator, size: Any
    ) -> Array:
        shares = rng.gamma(
            concentration,
            size=(*(np.shape(centre) if size is None else size), concentration.shape[-1]),
        )
        below = np.cumsum(shares, axis=-1) / shares.sum(axis=-1, keepdims=True)
        return link.of(below[..., :-1]) + np.asarray(centre)[..., None]

    return pm.CustomDist(
        "cutpoints",
        centre,
        as_input(concentration),
        as_input(start["cutpoints"]),
        random=draw,
        logp=log_density,
        support_point=lambda rv, size, centre, concentration, guess: guess,
        signature="(),(k),(c)->(c)",
        class_name=f"Cutpoints_{coordinates.family.link_name}",
        default_transform=pm.distributions.transforms.ordered,
        dims="cutpoint",
    )


def normal_log_likelihood(model: pm.Model, data: Compressed) -> TensorVariable:
    """Return a normal total from compressed rows, at a cost that does not grow with the data."""
    eta = as_input(data.design) @ _centred(model, data.center, data.level)
    params = {"sigma": model["sigma"]}
    rows = NORMAL.log_kernel(as_input(data.response), eta, params, PYTENSOR)
    return rows.sum() + as_input(data.rows) * NORMAL.log_constant(None, params, PYTENSOR)


def _centred(model: pm.Model, center: Array, level: float = 0.0) -> TensorVariable:
    """Return the model's `coef` for centred columns and a centred response."""
    coef = model["coef"]
    return pt.inc_subtensor(coef[0], (as_input(center) * coef).sum() - as_input(level))


def scale_variable(scale: Scale) -> TensorVariable:
    """Add the scale's named variable to the model if it has one, and return the sd."""
    if isinstance(scale.prior, priors.ScalarPrior):
        value = variable(scale.name, scale.prior, positive=True)
    else:
        value = as_input(scale.prior)
        value = pm.Deterministic(scale.name, value) if scale.shown else value
    return value if scale.power == 1 else value ** (1 / scale.power)


def coefficients(
    prior: Shrinkage | Conjugate | priors.ScalarPrior,
    params: Point,
    whitened: Whitening,
    name: str = "coef",
    dim: str = "term",
) -> TensorVariable:
    """Add a vector of coefficients under this prior, to be sampled in `whitened` coordinates."""
    guess = whitened.centre
    if isinstance(prior, Conjugate):
        root = params["sigma"] * as_input(np.linalg.cholesky(np.linalg.inv(prior.precision)))
        return pm.MvNormal(
            name, as_input(prior.mean), chol=root, dims=dim, default_transform=whitened
        )
    if isinstance(prior, priors.ScalarPrior):
        transform = {"default_transform": whitened} if prior.signed else {}
        return variable(name, prior, guess.shape, dims=dim, **transform)
    gamma = None if prior.spread.shown else prior.spread.gamma
    # A spread that is no posterior variable is integrated out, which leaves a Student's t.
    spread = [as_input(value) for value in gamma] if gamma else [scale_variable(prior.spread)]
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
        name,
        *map(as_input, arrays),
        *spread,
        dist=_draw,
        logp=_log_density,
        support_point=_guess,
        signature=f"{','.join(shapes)}->(p)",
        class_name="Shrunk",
        default_transform=whitened,
        dims=dim,
    )


def whitening(guess: Array, center: Array, precision_root: Array) -> Whitening:
    """Return the transform that whitens a Gaussian centred at `guess`.

    `precision_root` is the upper triangular root of its precision, for columns less their `center`.
    """
    from scipy.linalg import solve_triangular

    root = solve_triangular(precision_root, np.eye(len(guess)))
    inverse = precision_root.copy()
    root[0] -= center @ root
    inverse += np.outer(inverse[:, 0], center)
    return Whitening(guess, root, inverse, -float(np.log(np.abs(np.diag(precision_root))).sum()))


# The next three functions define the `Shrinkage` prior for `pm.CustomDist`, and share its arguments.
# `lead_sd` is zero for each shrunk coefficient. `spread` is either the shared sd, or the shape and
# rate of a Gamma prior on its precision.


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
    """Multiply `coef` by `scale`: a diagonal if it has the axes of `vector`, and else a matrix."""
    return coef * scale if scale.ndim == vector.ndim else (scale * coef[..., None, :]).sum(-1)
