"""Point estimates of a linear regression, and of its hyperparameters. Nothing is compiled."""

from collections.abc import Callable

import numpy as np

from bayesmodels.catalogue.linear.solution import LinearSolution
from bayesmodels.catalogue.linear.structure import Structure
from bayesmodels.catalogue.regression.compressed import Compressed, not_unique, rounding_error
from bayesmodels.catalogue.regression.priors import Scale, Shrinkage
from bayesmodels.core.arrays import Array
from bayesmodels.core.quadrature import integrate
from bayesmodels.data.regression import RegressionData
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import Optimum

EXACT_FIT = (
    "The model fits the data exactly, so the likelihood grows without bound as sigma shrinks. Use "
    "method='auto' for the whole posterior."
)


def maximum_likelihood(data: RegressionData, compressed: Compressed, noise: Scale) -> Optimum:
    """Least squares, by QR."""
    centred, problems = compressed.least_squares, []
    residual = float(np.sqrt(compressed.squares(centred) / compressed.rows))
    sigma = noise.fixed_sd or max(residual, rounding_error(data.y), 1e-150)
    if noise.fixed_sd is None and (
        compressed.rank >= compressed.rows or sigma < 100 * rounding_error(data.y)
    ):
        problems.append(EXACT_FIT)
    problems += not_unique(compressed, data.terms)
    point = {"coef": compressed.uncentred(centred), "sigma": np.array(sigma)}
    point |= {noise.name: np.array(sigma**noise.power)} if noise.shown else {}
    return Optimum(point, tuple(problems))


def posterior_mode(solution: LinearSolution) -> Optimum:
    """The mode in the coefficients and the noise, with the spread integrated out.

    It is a conditional mean for some pair of scales, so the search is over those alone.
    """
    structure, data = solution.structure, solution.compressed

    def at(logs: Array) -> tuple[Array, Array, Array]:
        tau, sigma = structure.sds(logs[None])
        return solution.conditional.draw(tau, sigma, None)[0], tau, sigma

    def height(logs: Array) -> float:
        centred, _, (sigma,) = at(logs)
        likelihood = -data.rows * np.log(sigma) - data.squares(centred) / sigma**2 / 2
        prior = structure.log_prior(data.uncentred(centred), sigma)
        return float(likelihood + prior + structure.noise.named_log_prior(np.log(sigma)))

    grid = solution.grid
    logs = (
        _climb(height, grid.nodes[np.argmax(grid.weights)], solution.bounds)
        if grid
        else np.empty(0)
    )
    centred, tau, sigma = at(logs)
    point = {name: values[0] for name, values in structure.named(tau, sigma).items()}
    problems = list(solution.doubts)
    if structure.noise.fixed_sd is None:
        smaller = logs - 3 * np.eye(len(logs))[-1]
        if height(smaller) > height(logs) - 1e-3 or sigma[0] < 100 * rounding_error(
            solution.data.y
        ):
            problems.append(EXACT_FIT)
    return Optimum({"coef": data.uncentred(centred), **point}, tuple(problems))


def tune(solution: LinearSolution, hyper: Hyper) -> tuple[Structure, tuple[str, ...]]:
    """The prior with its scales fixed at their best, and a doubt for each that has no best."""
    structure = solution.structure

    def heights(logs: Array) -> Array:
        priors = (scale.named_log_prior(logs[:, i]) for i, scale in enumerate(structure.learned))
        return solution.log_marginal(logs) + (sum(priors) if hyper == "map2" else 0)

    def height(logs: Array) -> float:
        return float(heights(logs[None])[0])

    scan = integrate(heights, solution.bounds, points=129, most_points=129)
    logs = _climb(height, scan.nodes[np.argmax(scan.weights)], solution.bounds)
    has_weights = isinstance(structure.coef, Shrinkage) and structure.coef.shrunk > 0
    doubts = tuple(
        f"hyper={hyper!r} drives {scale.name} to a boundary, so the intervals are too narrow. Use "
        "hyper='integrate'."
        for scale, step in zip(structure.learned, 3 * np.eye(len(logs)), strict=True)
        if (scale is structure.noise or has_weights)
        and max(height(logs - step), height(logs + step)) > height(logs) - 1e-4
    )
    (tau,), (sigma,) = structure.sds(logs[None])
    return structure.fixed_at(float(tau), float(sigma)), doubts


def _climb(
    height: Callable[[Array], float], start: Array, bounds: list[tuple[float, float]]
) -> Array:
    from scipy.optimize import minimize

    simplex = np.vstack([start, start + 0.3 * np.eye(len(start))])
    options = {"xatol": 1e-9, "fatol": 1e-9, "initial_simplex": simplex, "maxfev": 600}
    with np.errstate(all="ignore"):
        return minimize(
            lambda x: -height(x), start, method="Nelder-Mead", bounds=bounds, options=options
        ).x
