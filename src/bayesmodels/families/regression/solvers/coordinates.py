"""The coordinates in which a regression's posterior is near to normal, and its prior in them.

Each predictor's columns are whitened, and positive parameters are on the log scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import lgamma

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.compressed import Compressed
from bayesmodels.families.regression.predictors import LinearPredictor
from bayesmodels.families.regression.priors import Shrinkage
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.responses.arithmetic import NUMPY
from bayesmodels.families.regression.solvers.likelihood import (
    PointLayout,
    RegressionLikelihood,
    WeightedOutcomes,
)
from bayesmodels.families.regression.structure import Structure
from bayesmodels.numerics.factors import r_factor
from bayesmodels.numerics.newton import STEP, Expansion, differences, stencil


@dataclass(frozen=True, eq=False)
class WhitenedPredictor:
    """A linear predictor whose columns are centred, uncorrelated, and of mean square one."""

    predictor: LinearPredictor
    center: Array
    whitening: Array
    """The triangular matrix that whitens the centred columns. Shape (width, width)."""
    unseen: Array
    """Rows that span the whitened directions along which no fitted value changes."""

    @classmethod
    def of(cls, predictor: LinearPredictor, rows: Compressed) -> "WhitenedPredictor":
        """Whiten a predictor's columns, given their compressed rows."""
        first = int(predictor.center is not None)
        seen = rows.design[first:, first:]
        unseen = (rows.null_space * rows.yardsticks)[:, first:]
        whitening = np.linalg.inv(r_factor([seen, unseen])) * np.sqrt(rows.rows)
        center = rows.center if predictor.center is None else predictor.center
        return cls(predictor, center, whitening, unseen @ whitening / np.sqrt(rows.rows))

    def columns(self, rows: RegressionData) -> Array:
        """Return the whitened columns at some rows. Shape (rows, width)."""
        matrix = rows.part(self.predictor.part).matrix
        return (matrix[:, -len(self.center) :] - self.center) @ self.whitening

    @cached_property
    def to_coef(self) -> Array:
        """The matrix that takes whitened coefficients to the user's. Shape (terms, terms)."""
        one_copy = self.whitening.copy()
        if self.predictor.center is None:
            one_copy[0] -= self.center @ one_copy
        return np.kron(np.eye(self.predictor.copies), one_copy)

    @cached_property
    def log_det(self) -> float:
        """The log determinant of `to_coef`."""
        return self.predictor.copies * float(np.log(np.abs(np.diag(self.whitening))).sum())

    def log_prior(self, points: Array) -> Array:
        """Return the log prior of (points, terms) whitened coefficients.

        A prior with a boundary is treated as flat, since the search then only finds a start for NUTS.
        """
        prior, coef = self.predictor.prior, points @ self.to_coef.T
        if isinstance(prior, Shrinkage):
            return prior.log_density(coef) + self.log_det
        if isinstance(prior, priors.ScalarPrior) and prior.signed:
            return prior.log_density(coef).sum(axis=1) + self.log_det
        return np.full(len(points), self.log_det)

    def prior_slopes(self, point: Array) -> tuple[Array, Array]:
        """Return the gradient and the approximate curvature of the log prior at one point.

        Both come from the normal prior that touches it there, as in a step of EM for a scale mixture.
        """
        prior, coef = self.predictor.prior, self.to_coef @ point
        if isinstance(prior, Shrinkage):
            mean, sd = prior.conditional_normal(coef)
            rows = self._standardising
        elif isinstance(prior, priors.Normal | priors.StudentT):
            mean = prior.array("mu", coef.shape)
            sd = prior.array("sigma", coef.shape)
            rows = self.to_coef
            if isinstance(prior, priors.StudentT):
                nu = np.asarray(prior.nu)
                sd = np.sqrt((nu * sd**2 + (coef - mean) ** 2) / (nu + 1))
        else:
            return 0 * point, np.zeros((len(point), len(point)))
        rows = rows / sd[:, None]
        scores = mean / sd - rows @ point
        curvature = rows.T @ rows
        if isinstance(prior, Shrinkage) and (gamma := prior.spread.gamma):
            outwards = scores[prior.leading :] @ rows[prior.leading :]  # where a t is flatter
            curvature -= np.outer(outwards, outwards) / (gamma[0] + prior.shrunk / 2)
        return scores @ rows, curvature

    @cached_property
    def _standardising(self) -> Array:
        """The matrix from whitened coefficients to the standardised ones of a `Shrinkage` prior."""
        assert isinstance(self.predictor.prior, Shrinkage)
        return self.predictor.prior.standardised(self.to_coef.T.copy()).T


@dataclass(frozen=True, eq=False)
class RegressionCoordinates:
    """The map between a regression's variables and the points on which solvers work."""

    family: Response
    frames: Sequence[WhitenedPredictor]
    """The whitened predictors. That of the mean is first, if it has any coefficients."""
    structure: Structure
    concentration: Array | None = None
    """For ordered levels, the Dirichlet prior of their probabilities at the centre of the data."""
    mean_offset: float = 0.0
    """For ordered levels, the mean of the offset, which is part of that centre."""

    @cached_property
    def layout(self) -> PointLayout:
        """The order of the coordinates in a point."""
        predictors = [frame.predictor for frame in self.frames]
        scales = self.structure.parameters
        widths = tuple(
            (p.part, len(p.terms) // p.copies) for p in predictors for _ in range(p.copies)
        )
        fixed = tuple((name, sd) for name, scale in scales.items() if (sd := scale.fixed_sd))
        cutpoints = 0 if self.concentration is None else len(self.concentration) - 1
        return PointLayout(widths, tuple(self.structure.free), fixed, cutpoints)

    @cached_property
    def places(self) -> list[tuple[WhitenedPredictor, slice]]:
        """Each whitened predictor, with its slice of a point."""
        ends = accumulate((len(frame.predictor.terms) for frame in self.frames), initial=0)
        return [
            (frame, slice(*pair)) for frame, pair in zip(self.frames, pairwise(ends), strict=True)
        ]

    def likelihood(self, rows: RegressionData) -> RegressionLikelihood:
        """Return the log likelihood of these rows as a function of points."""
        offset = rows.offset if self.concentration is None else rows.offsets - self.mean_offset
        matrices = {frame.predictor.part: frame.columns(rows) for frame in self.frames}
        return RegressionLikelihood(self.layout, outcomes_of(rows, self.family), matrices, offset)

    def named(self, points: Array) -> dict[str, Array]:
        """Convert (points, size) coordinates to draws of the model's variables."""
        draws = {
            frame.predictor.variable: points[:, place] @ frame.to_coef.T
            for frame, place in self.places
        }
        params = self.layout.parameters(points[:, self.layout.n_coefficients :], self.family)
        if "cutpoints" in params:
            centre = draws["coef"] @ self.frames[0].center[:, None] if draws else 0.0
            draws["cutpoints"] = params.pop("cutpoints") + centre + self.mean_offset
        return draws | self.structure.named({name: values[:, 0] for name, values in params.items()})

    def log_prior(self, points: Array, jacobian: bool = True) -> Array:
        """Return the log prior at each point.

        Without the `jacobian` it is the density of the model's variables, up to a constant.
        """
        of_family = self.family_log_prior(points[:, self.layout.n_coefficients :], jacobian)
        return sum((frame.log_prior(points[:, place]) for frame, place in self.places), of_family)

    def prior_expansion(self, point: Array, jacobian: bool = True) -> Expansion:
        """Return the log prior at one point, with its gradient and its curvature matrix."""
        gradient = np.zeros(len(point))
        curvature = np.zeros((len(point), len(point)))
        for frame, place in self.places:
            gradient[place], curvature[place, place] = frame.prior_slopes(point[place])
        family = slice(self.layout.n_coefficients, None)
        if count := len(point[family]):
            values = self.family_log_prior(point[family] + STEP * stencil(count), jacobian)
            slopes, curvatures = differences(values, count)
            gradient[family] = slopes / STEP
            curvature[family, family] = curvatures / STEP**2
        return float(self.log_prior(point[None], jacobian)[0]), gradient, curvature

    @cached_property
    def unseen(self) -> Array:
        """A curvature matrix that is one along each direction that the data do not see."""
        curvature = np.zeros((self.layout.size,) * 2)
        for frame, place in self.places:
            curvature[place, place] = np.kron(
                np.eye(frame.predictor.copies), frame.unseen.T @ frame.unseen
            )
        return curvature

    def family_log_prior(self, coordinates: Array, jacobian: bool) -> Array:
        """Return the log prior of the family's parameters and cutpoints, from their coordinates."""
        total = np.zeros(len(coordinates))
        for logs, scale in zip(coordinates.T, self.structure.free.values(), strict=False):
            total += scale.log_prior(logs) if jacobian else scale.named_log_prior(logs)
        if (counts := self.concentration) is not None:
            shares = self.layout.log_shares(coordinates)
            total += shares @ counts + lgamma(counts.sum()) - sum(map(lgamma, counts))
            if not jacobian:
                cutpoints = self.layout.parameters(coordinates, self.family)["cutpoints"]
                total += self.family.link.log_slope(cutpoints, NUMPY).sum(axis=1) - shares.sum(
                    axis=1
                )
        return total


def outcomes_of(rows: RegressionData, family: Response) -> WeightedOutcomes:
    """Pair the response of some rows with its family."""
    return WeightedOutcomes(
        family, rows.y, rows.frequencies, rows.response_columns, "noise" in rows.parts
    )
