"""The likelihood of a user's model, row by row, and its maximum."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.traversal import ancestors

from bayesmodels.catalogue.custom.gaps import Integral, gaps_of, has_gaps
from bayesmodels.catalogue.custom.reading import (
    joined,
    likelihood_parameters,
    likelihood_terms,
    observed_variables,
)
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.engines.modes import find_modes
from bayesmodels.engines.optimum import optimum_at
from bayesmodels.engines.target import Target
from bayesmodels.errors import MethodError, listing
from bayesmodels.problem import Optimum
from bayesmodels.symbolic.compiling import compile_graph
from bayesmodels.symbolic.quiet import quiet

STEP = 1e-4
"""For finite differences, in standard errors."""


class RowLikelihood:
    """The log likelihood of every row, at one draw."""

    def __init__(self, model: pm.Model) -> None:
        self._model = model
        self._pieces: list[Any] = []

    def __call__(self, draws: Draws, which: int) -> Array:
        point = [
            np.array(draws[rv.name][which], dtype=rv.dtype, order="C")
            for rv in self._model.free_RVs
        ]
        if not self._pieces:
            with quiet():
                self._pieces = self._compile(point)
        return np.concatenate([piece(point) for piece in self._pieces])

    def _compile(self, point: list[Array]) -> list[Any]:
        model, (inputs, terms) = self._model, likelihood_terms(self._model)
        observed = observed_variables(model)
        if not any(map(has_gaps, observed)):
            return [partial(_plain, compile_graph(inputs, [joined(terms)], point))]
        pieces: list[Any] = []
        for rv, term in zip(observed, terms, strict=True):
            if not has_gaps(rv):
                pieces.append(partial(_plain, compile_graph(inputs, [joined([term])], point)))
                continue
            gaps = gaps_of(model, rv)
            place = model.free_RVs.index(gaps.imputed)
            others = [other for other in model.basic_RVs if other.owner is not rv.owner]
            if gaps.imputed in ancestors([*others, *model.potentials]):
                raise gaps.refusal("other variables depend on them")
            if not rv.dtype.startswith("float"):
                raise gaps.refusal("it is not normal")
            slope = pt.grad(rewrite_pregrad(term).sum(), inputs[place])
            compiled = compile_graph(inputs, [joined([term]), slope], point)
            pieces.append(partial(_integrated, compiled, Integral(gaps), place))
        return pieces


def _plain(compiled: Any, point: list[Array]) -> Array:
    return compiled(*point)[0]


def _integrated(compiled: Any, integral: Integral, place: int, point: list[Array]) -> Array:
    before, after = point[:place], point[place + 1 :]
    return integral(lambda cells: compiled(*before, cells, *after), point[place])


def maximum_likelihood(model: pm.Model, target: Target, rng: np.random.Generator) -> Optimum | None:
    """The optimum with imputed cells integrated out, or None if there are none."""
    if model.potentials:
        raise MethodError(
            "Maximum likelihood, BIC and AIC need the likelihood apart from the prior, and the "
            f"Potential {listing(p.name for p in model.potentials)} could belong to either. Write a "
            "likelihood as pm.CustomDist(logp=..., observed=...), or use method='map'."
        )
    if not (imputed := {rv.name for rv in model.free_RVs if rv.name.endswith("_unobserved")}):
        return None
    with quiet():
        integrated = list(imputed.difference(likelihood_parameters(model)))
    if not integrated:
        return None
    density, guide = target.density, target.modes.main.gaussian
    free = np.flatnonzero(~np.isin(density.owners, integrated))
    joint = any(map(has_gaps, model.observed_RVs))

    def placed(x: Array) -> Array:
        points = np.tile(guide.mean, (len(x), 1))
        points[:, free] = x
        return points

    def by_gradient(x: Array) -> tuple[float, Array]:
        value, gradient = density.function("mle")(placed(x[None])[0])
        return value, gradient[free]

    def by_differences(x: Array) -> tuple[float, Array]:
        steps = np.diag(STEP * guide.sd[free])
        draws = density.constrain(placed(np.vstack([x, x + steps, x - steps])))
        try:
            values = target.problem.log_likelihood(draws, slice(None)).sum(axis=1)
        except (MethodError, np.linalg.LinAlgError):  # rounding error, far from the data
            return -np.inf, np.zeros(len(x))
        above, below = np.split(values[1:], 2)
        return float(values[0]), (above - below) / (2 * np.diag(steps))

    target.problem.log_likelihood(density.constrain(guide.mean[None]), slice(None))  # may refuse
    starts = [mode.gaussian.mean[free] for mode in (target.modes.main, *target.modes.rivals[1:8])]
    with np.errstate(all="ignore"):
        modes = find_modes(by_differences if joint else by_gradient, starts)
    best = max(modes, key=lambda mode: mode.value)
    return optimum_at(placed(best.gaussian.mean[None])[0], best, density.owners[free], target, rng)
