"""The likelihood of a user's model, row by row, and its maximum."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.traversal import ancestors

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.engines.modes import find_modes
from bayesmodels.engines.optimum import optimum_at
from bayesmodels.engines.target import Target
from bayesmodels.errors import MethodError, listing
from bayesmodels.families.custom.gaps import GapIntegral, gaps_of, has_gaps
from bayesmodels.families.custom.reading import (
    joined,
    likelihood_parameters,
    likelihood_terms,
    observed_variables,
)
from bayesmodels.problem import Optimum
from bayesmodels.symbolic.compiling import Compiled, compile_graph
from bayesmodels.symbolic.quiet import quiet

DIFFERENCE_STEP = 1e-4
"""The step of central differences, in posterior sds. It balances truncation error against rounding."""
MOST_STARTS = 8
"""The search starts from at most so many of the posterior's modes, since each climb is costly."""


type _Piece = Callable[[list[Array]], Array]
"""From a value of each free variable to the log likelihood of some of the rows."""


class RowLikelihood:
    """The log likelihood of every row at one draw, with missing cells integrated out.

    It is compiled at the first call, whose draw shows the layout of the arguments.
    """

    def __init__(self, model: pm.Model) -> None:
        self._model = model
        self._pieces: list[_Piece] = []

    def __call__(self, draws: Draws, which: int) -> Array:
        """Return log p(row | draw number `which`). Shape (rows,)."""
        point = [
            np.array(draws[rv.name][which], dtype=rv.dtype, order="C")
            for rv in self._model.free_RVs
        ]
        if not self._pieces:
            with quiet():
                self._pieces = self._compile(point)
        return np.concatenate([piece(point) for piece in self._pieces])

    def _compile(self, point: list[Array]) -> list[_Piece]:
        """Compile one piece for all the rows or, if any have gaps, one for each observed variable."""
        model, (inputs, terms) = self._model, likelihood_terms(self._model)
        observed = observed_variables(model)
        if not any(map(has_gaps, observed)):
            return [partial(_as_compiled, compile_graph(inputs, [joined(terms)], point))]
        pieces: list[_Piece] = []
        for rv, term in zip(observed, terms, strict=True):
            if not has_gaps(rv):
                pieces.append(partial(_as_compiled, compile_graph(inputs, [joined([term])], point)))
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
            pieces.append(partial(_with_gaps_integrated, compiled, GapIntegral(gaps), place))
        return pieces


def _as_compiled(compiled: Compiled, point: list[Array]) -> Array:
    return compiled(*point)[0]


def _with_gaps_integrated(
    compiled: Compiled, integral: GapIntegral, place: int, point: list[Array]
) -> Array:
    """Integrate over the imputed cells, which are the free variable at `place` in the point."""
    before, after = point[:place], point[place + 1 :]
    return integral(lambda cells: compiled(*before, cells, *after), point[place])


def maximum_likelihood(model: pm.Model, target: Target, rng: np.random.Generator) -> Optimum | None:
    """Maximise the likelihood with any imputed cells integrated out.

    Return None if there are no such cells, so that the general optimiser is used. A gap in a
    univariate variable just drops out of the likelihood, so the compiled gradient serves. Gaps in a
    multivariate one need `GapIntegral`, which has no gradient.
    """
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
    density, approximation = target.density, target.modes.main.gaussian
    free = np.flatnonzero(~np.isin(density.owners, integrated))
    is_multivariate = any(map(has_gaps, model.observed_RVs))

    def full_points(x: Array) -> Array:
        """Complete (count, free) coordinates with the imputed cells' values at the posterior mode."""
        points = np.tile(approximation.mean, (len(x), 1))
        points[:, free] = x
        return points

    def by_gradient(x: Array) -> tuple[float, Array]:
        value, gradient = density.function("mle")(full_points(x[None])[0])
        return value, gradient[free]

    def by_differences(x: Array) -> tuple[float, Array]:
        steps = np.diag(DIFFERENCE_STEP * approximation.sd[free])
        draws = density.constrain(full_points(np.vstack([x, x + steps, x - steps])))
        try:
            values = target.problem.log_likelihood(draws, slice(None)).sum(axis=1)
        except (MethodError, np.linalg.LinAlgError):  # rounding error, far from the data
            return -np.inf, np.zeros(len(x))
        above, below = np.split(values[1:], 2)
        return float(values[0]), (above - below) / (2 * np.diag(steps))

    # Gaps that cannot be integrated out are refused here, since the search would hide the error.
    target.problem.log_likelihood(density.constrain(approximation.mean[None]), slice(None))
    starts = [
        mode.gaussian.mean[free]
        for mode in (target.modes.main, *target.modes.rivals[1:MOST_STARTS])
    ]
    with np.errstate(all="ignore"):
        modes = find_modes(by_differences if is_multivariate else by_gradient, starts)
    best = max(modes, key=lambda mode: mode.value)
    point = full_points(best.gaussian.mean[None])[0]
    return optimum_at(point, best, density.owners[free], target, rng)
