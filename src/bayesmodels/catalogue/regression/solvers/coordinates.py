"""Coordinates in which a regression's posterior is near to normal, and its prior in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.compressed import Compressed
from bayesmodels.catalogue.regression.predictors import LinearPredictor
from bayesmodels.catalogue.regression.priors import Shrinkage
from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.catalogue.regression.responses.arithmetic import NUMPY
from bayesmodels.catalogue.regression.solvers.likelihood import (
    PointLayout,
    RegressionLikelihood,
    WeightedOutcomes,
)
from bayesmodels.catalogue.regression.structure import Structure
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression import RegressionData
from bayesmodels.numerics.factors import r_factor
from bayesmodels.numerics.newton import STEP, Expansion, differences, stencil


@dataclass(frozen=True, eq=False)
class WhitenedPredictor:
    """Coefficients of columns that are centred, uncorrelated, and of a mean square of one."""

    predictor: LinearPredictor
    center: Array
    whitening: Array
    unseen: Array
    """Rows that span the directions which no row of the data sees."""

    @classmethod
    def of(cls, predictor: LinearPredictor, rows: Compressed) -> "WhitenedPredictor":
        first = int(predictor.center is not None)
        seen, unseen = rows.design[first:, first:], (rows.null_space * rows.yardsticks)[:, first:]
        whitening = np.linalg.inv(r_factor([seen, unseen])) * np.sqrt(rows.rows)
        center = rows.center if predictor.center is None else predictor.center
        return cls(predictor, center, whitening, unseen @ whitening / np.sqrt(rows.rows))

    def columns(self, rows: RegressionData) -> Array:
        matrix = rows.part(self.predictor.part).matrix
        return (matrix[:, -len(self.center) :] - self.center) @ self.whitening

    @cached_property
    def to_coef(self) -> Array:
        one = self.whitening.copy()
        if self.predictor.center is None:
            one[0] -= self.center @ one
        return np.kron(np.eye(self.predictor.copies), one)

    @cached_property
    def log_det(self) -> float:
        return self.predictor.copies * float(np.log(np.abs(np.diag(self.whitening))).sum())

    def log_prior(self, points: Array) -> Array:
        """Where a prior is one-sided it is left out: such a search only finds a start."""
        prior, coef = self.predictor.prior, points @ self.to_coef.T
        if isinstance(prior, Shrinkage):
            return prior.log_density(coef) + self.log_det
        if isinstance(prior, priors.ScalarPrior) and prior.signed:
            return prior.log_density(coef).sum(axis=1) + self.log_det
        return np.full(len(points), self.log_det)

    def prior_slopes(self, point: Array) -> tuple[Array, Array]:
        """The gradient of the log prior, and about minus its Hessian."""
        prior, coef = self.predictor.prior, self.to_coef @ point
        if isinstance(prior, Shrinkage):
            (mean, sd), rows = prior.conditional_normal(coef), self._standardising
        elif isinstance(prior, priors.Normal | priors.StudentT):
            mean, sd, rows = (
                prior.array("mu", coef.shape),
                prior.array("sigma", coef.shape),
                self.to_coef,
            )
            if isinstance(prior, priors.StudentT):
                nu = np.asarray(prior.nu)
                sd = np.sqrt((nu * sd**2 + (coef - mean) ** 2) / (nu + 1))
        else:
            return 0 * point, np.zeros((len(point), len(point)))
        rows = rows / sd[:, None]
        pulls = mean / sd - rows @ point
        curvature = rows.T @ rows
        if isinstance(prior, Shrinkage) and (gamma := prior.spread.gamma):
            outwards = pulls[prior.leading :] @ rows[prior.leading :]  # where a t is flatter
            curvature -= np.outer(outwards, outwards) / (gamma[0] + prior.shrunk / 2)
        return pulls @ rows, curvature

    @cached_property
    def _standardising(self) -> Array:
        assert isinstance(self.predictor.prior, Shrinkage)
        return self.predictor.prior.standardised(self.to_coef.T.copy()).T


@dataclass(frozen=True, eq=False)
class RegressionCoordinates:
    family: Response
    frames: Sequence[WhitenedPredictor]
    structure: Structure
    concentration: Array | None = None
    """For ordered levels: of the Dirichlet prior of their probabilities at the centre of the data."""
    mean_offset: float = 0.0
    """Which is part of that centre."""

    @cached_property
    def layout(self) -> PointLayout:
        predictors, own = [frame.predictor for frame in self.frames], self.structure.own
        widths = tuple(
            (p.part, len(p.terms) // p.copies) for p in predictors for _ in range(p.copies)
        )
        fixed = tuple((name, sd) for name, scale in own.items() if (sd := scale.fixed_sd))
        cutpoints = 0 if self.concentration is None else len(self.concentration) - 1
        return PointLayout(widths, tuple(self.structure.free), fixed, cutpoints)

    @cached_property
    def places(self) -> list[tuple[WhitenedPredictor, slice]]:
        ends = np.cumsum([len(frame.predictor.terms) for frame in self.frames]).tolist()
        return [
            (f, slice(end - len(f.predictor.terms), end))
            for f, end in zip(self.frames, ends, strict=True)
        ]

    def likelihood(self, rows: RegressionData) -> RegressionLikelihood:
        offset = rows.offset if self.concentration is None else rows.offsets - self.mean_offset
        matrices = {frame.predictor.part: frame.columns(rows) for frame in self.frames}
        return RegressionLikelihood(self.layout, outcomes_of(rows, self.family), matrices, offset)

    def named(self, points: Array) -> dict[str, Array]:
        """Rows of coordinates, as draws of the model's variables."""
        draws = {f.predictor.variable: points[:, place] @ f.to_coef.T for f, place in self.places}
        own = self.layout.own(points[:, self.layout.own_start :], self.family)
        if "cutpoints" in own:
            centre = draws["coef"] @ self.frames[0].center[:, None] if draws else 0.0
            draws["cutpoints"] = own.pop("cutpoints") + centre + self.mean_offset
        return draws | self.structure.named({name: values[:, 0] for name, values in own.items()})

    def log_prior(self, points: Array, jacobian: bool = True) -> Array:
        """Without the `jacobian` it is, but for a constant, that of the model's variables."""
        own = self.own_log_prior(points[:, self.layout.own_start :], jacobian)
        return sum((frame.log_prior(points[:, place]) for frame, place in self.places), own)

    def prior_expansion(self, point: Array, jacobian: bool = True) -> Expansion:
        gradient, curvature = np.zeros(len(point)), np.zeros((len(point), len(point)))
        for frame, place in self.places:
            gradient[place], curvature[place, place] = frame.prior_slopes(point[place])
        own = slice(self.layout.own_start, None)
        if count := len(point[own]):
            values = self.own_log_prior(point[own] + STEP * stencil(count), jacobian)
            slopes, bends = differences(values, count)
            gradient[own], curvature[own, own] = slopes / STEP, bends / STEP**2
        return float(self.log_prior(point[None], jacobian)[0]), gradient, curvature

    @cached_property
    def unseen(self) -> Array:
        """A curvature of one in each direction that the data do not see."""
        curvature = np.zeros((self.layout.size,) * 2)
        for frame, place in self.places:
            curvature[place, place] = np.kron(
                np.eye(frame.predictor.copies), frame.unseen.T @ frame.unseen
            )
        return curvature

    def own_log_prior(self, coordinates: Array, jacobian: bool) -> Array:
        total = np.zeros(len(coordinates))
        for logs, scale in zip(coordinates.T, self.structure.free.values(), strict=False):
            total += scale.log_prior(logs) if jacobian else scale.named_log_prior(logs)
        if (counts := self.concentration) is not None:
            shares = self.layout.log_shares(coordinates)
            total += shares @ counts + lgamma(counts.sum()) - sum(map(lgamma, counts))
            if not jacobian:
                cutpoints = self.layout.own(coordinates, self.family)["cutpoints"]
                total += self.family.link.log_slope(cutpoints, NUMPY).sum(axis=1) - shares.sum(
                    axis=1
                )
        return total


def outcomes_of(rows: RegressionData, family: Response) -> WeightedOutcomes:
    return WeightedOutcomes(family, rows.y, rows.frequencies, rows.trials, "noise" in rows.parts)
