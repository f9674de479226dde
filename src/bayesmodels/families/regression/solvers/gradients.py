"""The gradient of a regression's log posterior at many points at once, for Hamiltonian steps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, blocks
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.predictors import arguments
from bayesmodels.families.regression.priors import Shrinkage
from bayesmodels.families.regression.responses.arithmetic import NUMPY
from bayesmodels.families.regression.solvers.coordinates import WhitenedPredictor
from bayesmodels.families.regression.solvers.surface import PosteriorSurface
from bayesmodels.numerics.newton import STEP
from bayesmodels.problem import Batched, Unavailable

FEWEST_UNKNOWNS = 30
"""With fewer, uneven weights come from a cliff or a ridge and not from many mild skews. NUTS suits
those better, and is quick at that size."""
SPARSE_SHARE = 0.04
"""With a smaller share of entries that are not zero, as a factor of many levels gives, a sparse
product is the faster."""
CACHED_COST = 32
"""Blocks this many times smaller than usual keep the temporaries in the processor's cache."""


def batched_with_gradient(surface: PosteriorSurface, rows: RegressionData) -> Batched | Unavailable:
    """Describe the posterior, with its gradient if it has one mode and one round shape.

    `rows` are those of the surface. A noise that is learned in the units of eta, or a second linear
    predictor, may make a funnel.
    """
    batched, coordinates = surface.batched(), surface.coordinates
    if isinstance(batched, Unavailable) or len(surface.peaks) > 1:
        return batched
    parts = [frame.predictor.part for frame in coordinates.frames]
    if (
        coordinates.layout.size < FEWEST_UNKNOWNS
        or coordinates.family.has_sigma
        or parts != ["mean"]
    ):
        return batched
    smooth = DifferentiablePosterior(surface, rows)
    log_density = smooth.values if smooth.is_sparse else batched.log_density
    return replace(batched, log_density=log_density, gradient=smooth.gradient)


@dataclass(frozen=True, eq=False)
class DifferentiablePosterior:
    """The log posterior of a regression whose only linear predictor is the mean's."""

    surface: PosteriorSurface
    rows: RegressionData

    @cached_property
    def is_sparse(self) -> bool:
        return bool(np.count_nonzero(self.rows.matrix) < SPARSE_SHARE * self.rows.matrix.size)

    def values(self, points: Array) -> Array:
        """Return the log density at (points, size) points."""
        outcomes, coef = self.surface.likelihood.outcomes, self._coef(points)
        totals = [
            outcomes.total(*self._arguments(self._etas(coef[part]), points[part]), NUMPY)
            for part in self._blocks(len(points))
        ]
        return np.concatenate(totals) + self.surface.coordinates.log_prior(points)

    def gradient(self, points: Array) -> Array:
        """Return the gradient at (points, size) points. Parts of it are central differences."""
        frame, outcomes = self._frame, self.surface.likelihood.outcomes
        prior, coef = frame.predictor.prior, self._coef(points)
        if isinstance(prior, Shrinkage):
            in_coef = prior.gradient(coef)
        else:
            assert isinstance(prior, priors.ScalarPrior)
            step = STEP * np.linalg.norm(frame.to_coef, axis=1)
            in_coef = (prior.log_density(coef + step) - prior.log_density(coef - step)) / (2 * step)
        in_family = np.empty((len(points), points.shape[1] - coef.shape[1]))
        for part in self._blocks(len(points)):
            etas = self._etas(coef[part])
            slopes = outcomes.family.slopes(outcomes.y, *self._arguments(etas, points[part]))
            in_coef[part] += np.hstack([self._pulled(in_eta) for in_eta in slopes])
            in_family[part] = self._family_gradient(etas, points[part])
        return np.hstack([in_coef @ frame.to_coef, in_family])

    def _family_gradient(self, etas: list[Array], points: Array) -> Array:
        """Return the gradient in the family's own coordinates, such as the log of a shape."""
        coordinates, outcomes = self.surface.coordinates, self.surface.likelihood.outcomes
        first, size = coordinates.layout.n_coefficients, coordinates.layout.size

        def log_density(moved: Array) -> Array:
            total = outcomes.total(*self._arguments(etas, moved), NUMPY)
            return total + coordinates.family_log_prior(moved[:, first:], True)

        shifts = STEP * np.eye(size - first, size, first)
        rises = [log_density(points + shift) - log_density(points - shift) for shift in shifts]
        return np.reshape(rises, (len(shifts), len(points))).T / (2 * STEP)

    def _coef(self, points: Array) -> Array:
        return points[:, : len(self._frame.to_coef)] @ self._frame.to_coef.T

    def _etas(self, coef: Array) -> list[Array]:
        """Return each linear predictor without the offset, of shape (points, rows)."""
        predictor = self._frame.predictor
        etas = predictor.etas(coef, self._matrix)
        return etas if predictor.center is None else [etas[0] - (coef @ predictor.center)[:, None]]

    def _pulled(self, slopes: Array) -> Array:
        """Apply the chain rule to one linear predictor's (points, rows) slopes, weighting the rows."""
        weights, center = self.rows.weights, self._frame.predictor.center
        slopes = slopes if weights is None else slopes * weights
        pulled = slopes @ self._matrix
        return pulled if center is None else pulled - np.outer(slopes.sum(axis=1), center)

    def _arguments(self, etas: list[Array], points: Array) -> tuple[Any, dict[str, Any]]:
        likelihood, family = self.surface.likelihood, self.surface.coordinates.family
        layout = likelihood.layout
        params: dict[str, Any] = layout.parameters(points[:, layout.n_coefficients :], family)
        params |= {**self.rows.response_columns, "last": layout.cutpoints}
        return arguments(family, {"mean": etas}, params, likelihood.offset, NUMPY)

    def _blocks(self, points: int) -> Iterator[slice]:
        return blocks(points, CACHED_COST * len(self.rows.y) * self._frame.predictor.copies)

    @property
    def _frame(self) -> WhitenedPredictor:
        return self.surface.coordinates.frames[0]

    @cached_property
    def _matrix(self) -> Any:
        """The user's own columns, which unlike the whitened ones may be sparse."""
        from scipy.sparse import csr_array

        matrix = self._frame.predictor.matrix(self.rows)
        return csr_array(matrix) if self.is_sparse else np.asfortranarray(matrix)
