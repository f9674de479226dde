"""Point estimates of a linear regression, and of its hyperparameters. Nothing is compiled."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesmodels.catalogue.linear.solution import LinearSolution
from bayesmodels.catalogue.linear.zellner import Zellner
from bayesmodels.catalogue.regression.compressed import Compressed, not_unique, rounding_error
from bayesmodels.catalogue.regression.priors import Conjugate, Shrinkage
from bayesmodels.catalogue.regression.structure import Structure
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression import RegressionData
from bayesmodels.numerics.quadrature import integrate
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import Optimum

EXACT_FIT = (
    "The model fits the data exactly, so the likelihood grows without bound as sigma shrinks. Use "
    "method='auto' for the whole posterior."
)


def maximum_likelihood(
    data: RegressionData, compressed: Compressed, structure: Structure
) -> Optimum:
    """Least squares, by QR."""
    centred, noise, problems = compressed.least_squares, structure.noise, []
    residual = float(np.sqrt(compressed.squares(centred) / compressed.rows))
    sigma = noise.fixed_sd or max(residual, rounding_error(data.y), 1e-150)
    if noise.fixed_sd is None and (
        compressed.rank >= compressed.rows or sigma < 100 * rounding_error(data.y)
    ):
        problems.append(EXACT_FIT)
    problems += not_unique(compressed, data.terms)
    point = {"coef": compressed.uncentred(centred)} | structure.named({"sigma": np.array(sigma)})
    return Optimum(point, tuple(problems))


def posterior_mode(solution: LinearSolution) -> Optimum:
    """The mode in the coefficients and the noise, with the spread integrated out.

    It is a conditional mean for some pair of scales, so the search is over those alone.
    """
    structure, data = solution.structure, solution.compressed

    def at(logs: Array) -> tuple[Array, Array, Array]:
        tau, sigma = structure.sds(logs[None])
        return solution.conditional.draw(tau, sigma, None)[0], tau, sigma

    def log_density(logs: Array) -> float:
        centred, _, (sigma,) = at(logs)
        likelihood = -data.rows * np.log(sigma) - data.squares(centred) / sigma**2 / 2
        coef, stated = data.uncentred(centred), structure.coef
        prior = (
            stated.log_density(coef, sigma)
            if isinstance(stated, Conjugate | Zellner)
            else np.sum(stated.log_density(coef))
        )
        return float(likelihood + prior + structure.noise.named_log_prior(np.log(sigma)))

    grid = solution.grid
    logs = (
        _climb(log_density, grid.nodes[np.argmax(grid.weights)], solution.bounds)
        if grid
        else np.empty(0)
    )
    centred, tau, sigma = at(logs)
    point = {name: values[0] for name, values in structure.named({"sigma": sigma}, tau).items()}
    problems = list(solution.doubts)
    if structure.noise.fixed_sd is None:
        smaller = logs - 3 * np.eye(len(logs))[-1]
        if log_density(smaller) > log_density(logs) - 1e-3 or sigma[0] < 100 * rounding_error(
            solution.data.y
        ):
            problems.append(EXACT_FIT)
    return Optimum({"coef": data.uncentred(centred), **point}, tuple(problems))


def tune(solution: LinearSolution, hyper: Hyper) -> tuple[Structure, tuple[str, ...]]:
    """The prior with its scales fixed at their best, and a doubt for each that has no best."""
    structure = solution.structure

    def log_densities(logs: Array) -> Array:
        priors = (scale.named_log_prior(logs[:, i]) for i, scale in enumerate(structure.learned))
        return solution.log_marginal(logs) + (sum(priors) if hyper == "map2" else 0)

    def log_density(logs: Array) -> float:
        return float(log_densities(logs[None])[0])

    scan = integrate(log_densities, solution.bounds, points=129, most_points=129)
    logs = _climb(log_density, scan.nodes[np.argmax(scan.weights)], solution.bounds)
    has_weights = isinstance(structure.coef, Shrinkage) and structure.coef.shrunk > 0
    doubts = tuple(
        f"hyper={hyper!r} drives {scale.name} to a boundary, so the intervals are too narrow. Use "
        "hyper='integrate'."
        for scale, step in zip(structure.learned, 3 * np.eye(len(logs)), strict=True)
        if (scale is structure.noise or has_weights)
        and max(log_density(logs - step), log_density(logs + step)) > log_density(logs) - 1e-4
    )
    (tau,), (sigma,) = structure.sds(logs[None])
    coef, noise = structure.coef, structure.noise
    assert isinstance(coef, Shrinkage)
    coef = replace(coef, spread=replace(coef.spread, prior=float(tau**coef.spread.power)))
    return Structure(coef, {"sigma": replace(noise, prior=float(sigma**noise.power))}), doubts


def _climb(
    log_density: Callable[[Array], float], start: Array, bounds: list[tuple[float, float]]
) -> Array:
    from scipy.optimize import minimize

    simplex = np.vstack([start, start + 0.3 * np.eye(len(start))])
    options = {"xatol": 1e-9, "fatol": 1e-9, "initial_simplex": simplex, "maxfev": 600}
    with np.errstate(all="ignore"):
        return minimize(
            lambda x: -log_density(x), start, method="Nelder-Mead", bounds=bounds, options=options
        ).x
