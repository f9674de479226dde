"""Point estimates of a linear regression, and of its hyperparameters. Nothing is compiled."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.compressed import Compressed, not_unique, rounding_error
from bayesmodels.families.regression.linear.rounding import is_rounding
from bayesmodels.families.regression.linear.scale_posterior import ScalePosterior
from bayesmodels.families.regression.linear.solution import LinearSolution
from bayesmodels.families.regression.linear.zellner import Zellner
from bayesmodels.families.regression.priors import Conjugate, Shrinkage
from bayesmodels.families.regression.structure import Structure
from bayesmodels.numerics.quadrature import integrate
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import Optimum

EXACT_FIT = (
    "The model fits the data exactly, so the likelihood grows without bound as sigma shrinks. Use "
    "method='auto' for the whole posterior."
)
PROBE = 3.0
"""A scale is at a boundary if moving its log this far, a factor of 20, does not lower the density."""
FLAT_FOR_A_MODE = 1e-3
"""The least fall in the log posterior, over that move, that counts as one."""
FLAT_FOR_TUNING = 1e-4
"""The same for the log evidence, which levels off as a weight scale goes to zero."""
SCAN_POINTS = 129
"""The points along each scale that are scanned for a start, so that the highest peak is climbed."""
FIRST_STEP = 0.3
"""The size of the first simplex in log scales, which is small since the start is a grid's best point."""
SEARCH_OPTIONS = {"xatol": 1e-9, "fatol": 1e-9, "maxfev": 600}
"""A search in one or two dimensions is cheap, so it goes on until little but rounding is left."""


def maximum_likelihood(
    data: RegressionData, compressed: Compressed, structure: Structure
) -> Optimum:
    """Return the least-squares coefficients, with the root mean squared residual as sigma."""
    centred, noise, problems = compressed.least_squares, structure.noise, []
    residual_sd = float(np.sqrt(compressed.squares(centred) / compressed.rows))
    sigma = noise.fixed_sd or max(residual_sd, rounding_error(data.y), 1e-150)
    if noise.fixed_sd is None and (
        compressed.rank >= compressed.rows or is_rounding(sigma, data.y)
    ):
        problems.append(EXACT_FIT)
    problems += not_unique(compressed, data.terms)
    point = {"coef": compressed.uncentred(centred)} | structure.named({"sigma": np.array(sigma)})
    return Optimum(point, tuple(problems))


def posterior_mode(solution: LinearSolution) -> Optimum:
    """Return the joint mode of the coefficients and the noise, with tau integrated out.

    It is the conditional mean of the coefficients at some pair of scales, so the search is over
    those alone.
    """
    scales = solution.scales
    structure, data = scales.structure, scales.compressed

    def conditional_mean(log_scales: Array) -> tuple[Array, Array, Array]:
        tau, sigma = structure.sds(log_scales[None])
        return scales.conditional.draw(tau, sigma, None)[0], tau, sigma

    def log_density(log_scales: Array) -> float:
        centred, _, (sigma,) = conditional_mean(log_scales)
        likelihood = -data.rows * np.log(sigma) - data.squares(centred) / sigma**2 / 2
        coef, stated = data.uncentred(centred), structure.coef
        prior = (
            stated.log_density(coef, sigma)
            if isinstance(stated, Conjugate | Zellner)
            else np.sum(stated.log_density(coef))
        )
        return float(likelihood + prior + structure.noise.named_log_prior(np.log(sigma)))

    grid = scales.grid
    log_scales = (
        _maximise(log_density, grid.nodes[np.argmax(grid.weights)], scales.bounds)
        if grid
        else np.empty(0)
    )
    centred, tau, sigma = conditional_mean(log_scales)
    point = {name: values[0] for name, values in structure.named({"sigma": sigma}, tau).items()}
    problems = list(solution.tuning_doubts)
    if structure.noise.fixed_sd is None:
        less_noise = log_scales - PROBE * np.eye(len(log_scales))[-1]
        is_unbounded = log_density(less_noise) > log_density(log_scales) - FLAT_FOR_A_MODE
        if is_unbounded or is_rounding(sigma[0], solution.data.y):
            problems.append(EXACT_FIT)
    return Optimum({"coef": data.uncentred(centred), **point}, tuple(problems))


def tune(scales: ScalePosterior, hyper: Hyper) -> tuple[Structure, tuple[str, ...]]:
    """Fix the scales where the evidence ("ml2") or their posterior ("map2") is highest.

    It returns the prior with those values, and a doubt for each scale whose best is at a boundary.
    """
    structure = scales.structure

    def log_densities(log_scales: Array) -> Array:
        log_priors = (
            scale.named_log_prior(log_scales[:, i]) for i, scale in enumerate(structure.learned)
        )
        return scales.log_marginal(log_scales) + (sum(log_priors) if hyper == "map2" else 0)

    def log_density(log_scales: Array) -> float:
        return float(log_densities(log_scales[None])[0])

    scan = integrate(log_densities, scales.bounds, points=SCAN_POINTS, most_points=SCAN_POINTS)
    log_scales = _maximise(log_density, scan.nodes[np.argmax(scan.weights)], scales.bounds)
    has_weights = isinstance(structure.coef, Shrinkage) and structure.coef.shrunk > 0
    doubts = tuple(
        f"hyper={hyper!r} drives {scale.name} to a boundary, so the intervals are too narrow. Use "
        "hyper='integrate'."
        for scale, step in zip(structure.learned, PROBE * np.eye(len(log_scales)), strict=True)
        if (scale is structure.noise or has_weights)
        and max(log_density(log_scales - step), log_density(log_scales + step))
        > log_density(log_scales) - FLAT_FOR_TUNING
    )
    (tau,), (sigma,) = structure.sds(log_scales[None])
    coef, noise = structure.coef, structure.noise
    assert isinstance(coef, Shrinkage)
    coef = replace(coef, spread=replace(coef.spread, prior=float(tau**coef.spread.power)))
    return Structure(coef, {"sigma": replace(noise, prior=float(sigma**noise.power))}), doubts


def _maximise(
    log_density: Callable[[Array], float], start: Array, bounds: list[tuple[float, float]]
) -> Array:
    """Return the local maximum near `start`, by Nelder and Mead's simplex method."""
    from scipy.optimize import minimize

    simplex = np.vstack([start, start + FIRST_STEP * np.eye(len(start))])
    options = {**SEARCH_OPTIONS, "initial_simplex": simplex}
    with np.errstate(all="ignore"):
        return minimize(
            lambda x: -log_density(x), start, method="Nelder-Mead", bounds=bounds, options=options
        ).x
