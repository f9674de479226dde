"""A state-space model as a PyMC model, with its states integrated out by the kernel."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels import priors
from bayesmodels.catalogue.kalman.coordinates import Softened, Spherical
from bayesmodels.catalogue.kalman.kernel import log_likelihood
from bayesmodels.catalogue.kalman.layout import Layout, Unknown
from bayesmodels.catalogue.kalman.matrices import assemble
from bayesmodels.catalogue.kalman.states import simulate
from bayesmodels.core.arrays import Array, Point
from bayesmodels.core.records import field_values
from bayesmodels.problem import Observed
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel
from bayesmodels.symbolic.priors import variable
from bayesmodels.symbolic.transforms import Rescaled


def build(
    layout: Layout, data: Array, observed: Observed, mode: Point, rivals: tuple[str, ...] = ()
) -> pm.Model:
    """`mode`, a rough value of each unknown, sets only the coordinates in which it is sampled.

    The three sds in `rivals` become one variable, so that they can share their coordinates.
    """
    coords = {dim: list(labels) for dim, labels in layout.coords.items()}
    series = len(observed.columns)
    with pm.Model(coords=coords, model=None) as model:
        model.add_coord("row", length=len(observed))
        if series > 1:
            model.add_coord("feature", observed.columns)
        unknowns = {each.name: each for each in layout.unknowns}
        values = {n: _variable(each, mode[n]) for n, each in unknowns.items() if n not in rivals}
        values |= _joined([unknowns[name] for name in rivals], mode) if rivals else {}
        for each in layout.derived:
            pm.Deterministic(each.name, each.formula(values, pt), dims=tuple(each.coords))
        axes = ("row", "feature")[: 1 + (series > 1)]
        # PyMC would impute a NaN. The zeros in their place are never read.
        cells = np.nan_to_num(observed.values if series > 1 else observed.values[:, 0])
        y = pm.Data("y_data", cells, dims=axes)
        core = "(n,p)" if series > 1 else "(n)"
        pm.CustomDist(
            "y",
            pt.concatenate([part.ravel() for part in _parameters(layout, values)]),
            pt.zeros_like(y),  # gives the draws their shape
            logp=partial(_logp, data, layout.sizes),
            random=partial(_random, data, layout.sizes, series),
            signature=f"(k),{core}->{core}",
            observed=y,
            dims=axes,
        )
    return model


def summed_log_likelihood(model: pm.Model, layout: Layout, data: Array) -> pt.TensorVariable:
    """The same kernel, on data that are already laid out for it."""
    values = {each.name: model[each.name] for each in layout.unknowns}
    sizes = as_input(layout.sizes, "int64")
    return apply_kernel(log_likelihood, _parameters(layout, values), as_input(data), sizes)


def _parameters(layout: Layout, values: Any) -> list[Any]:
    return [*(each.values(values, pt) for each in layout.entries), as_input(layout.constants)]


def _seen_times(data: Array, sizes: Array) -> Array:
    return np.flatnonzero(~np.isnan(data[:, : sizes[1]]).all(axis=1))


def _logp(data: Array, sizes: Array, value: Any, parameters: Any, _: Any) -> Any:
    cells = _seen_times(data, sizes), slice(int(sizes[1]))
    gaps = as_input(0 * data[cells])
    rows = value[:, None] if value.ndim == 1 else value.reshape(gaps.shape)
    filled = as_input(data)[cells].set(rows + gaps)
    return apply_kernel(log_likelihood, [parameters], filled, as_input(sizes, "int64"))


def _random(
    data: Array,
    sizes: Array,
    series: int,
    parameters: Array,
    like: Array,
    rng: Any = None,
    size: Any = None,
) -> Array:
    batch = parameters.shape[:-1] if size is None else tuple(size)
    rows = np.broadcast_to(parameters, (*batch, parameters.shape[-1])).reshape(
        -1, parameters.shape[-1]
    )
    times, inputs = _seen_times(data, sizes), data[:, sizes[1] :]
    found = np.array([simulate(assemble(row.copy(), sizes), inputs, rng)[1][times] for row in rows])
    if series < sizes[1]:  # one series, spread over the shifts of its clock
        found = found[:, ~np.isnan(data[times, : sizes[1]])]
    return found.reshape(*batch, *like.shape[-1 - int(series > 1) :])


def _variable(unknown: Unknown, mode: Array) -> Any:
    name, prior, shape = unknown.name, unknown.prior, np.shape(unknown.guess)
    options: dict[str, Any] = {"dims": tuple(unknown.coords)} if shape else {}
    if unknown.kind == "correlation":
        return _correlation(name, prior, shape, options)
    if unknown.kind == "positive":
        if not unknown.bounded:
            options["default_transform"] = Softened(0.0, mode, True)
        return variable(name, prior, shape, positive=True, **options)
    scale = np.asarray(unknown.scale)
    if (folded := unknown.folded) is None:
        transform = Rescaled(mode, scale)
        return variable(name, prior, shape, default_transform=transform, **options)
    # Both signs are equally likely, so keeping one at twice the density leaves the evidence alone.
    return pm.TruncatedNormal(
        name,
        sigma=as_input(prior.array("sigma", shape)),
        lower=as_input(np.where(folded, 0.0, -40 * prior.array("sigma", shape))),
        default_transform=Softened(mode * ~folded, np.where(folded, mode, scale), folded),
        **options,
    )


def _joined(sds: list[Unknown], mode: Point) -> dict[str, Any]:
    names, family = [each.name for each in sds], type(sds[0].prior)
    prior = family(*zip(*(field_values(each.prior).values() for each in sds), strict=True))
    # The variance of a change in y counts the level's noise once, and the others twice.
    units = [np.sqrt(2) if name == "sigma_level" else 1.0 for name in names]
    sphere = Spherical(np.array([mode[name] for name in names]), units)
    whole = variable(" or ".join(names), prior, (3,), positive=True, default_transform=sphere)
    return {name: pm.Deterministic(name, whole[i]) for i, name in enumerate(names)}


def _correlation(name: str, prior: Any, shape: tuple[int, ...], options: dict[str, Any]) -> Any:
    """A normal cut to (-1, 1), or a symmetric beta stretched over it."""
    if isinstance(prior, priors.Normal):
        mu, sigma = (as_input(prior.array(argument, shape)) for argument in ("mu", "sigma"))
        return pm.TruncatedNormal(name, mu, sigma, lower=-1.0, upper=1.0, **options)
    return pm.CustomDist(
        name,
        as_input(prior.array("alpha", shape)),
        dist=_stretched_beta,
        logp=_stretched_beta_logp,
        support_point=_zero,
        default_transform=pm.distributions.transforms.Interval(-1.0, 1.0),
        **options,
    )


def _stretched_beta(alpha: Any, size: Any) -> Any:
    return 2 * pm.Beta.dist(alpha, alpha, size=size) - 1


def _stretched_beta_logp(value: Any, alpha: Any) -> Any:
    return pm.logp(pm.Beta.dist(alpha, alpha), (value + 1) / 2) - np.log(2)


def _zero(rv: Any, size: Any, alpha: Any) -> Any:
    return pt.zeros_like(alpha)
