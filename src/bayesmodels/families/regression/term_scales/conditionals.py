"""A regression's posterior without the priors of its coefficients, from the solver that suits it.

Points here are *nuisance* coordinates. They start with the logs of the family's own parameters and
the scales of any group terms. Given those, the log likelihood of the standardised coefficients b is
a quadratic, exactly or nearly. Ordinal cutpoints that a solver keeps with the coefficients follow b.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.regression.compressed import Compressed
from bayesmodels.families.regression.priors import Scale, Shrinkage
from bayesmodels.families.regression.solvers.coordinates import RegressionCoordinates
from bayesmodels.families.regression.solvers.surface import PosteriorSurface
from bayesmodels.families.regression.term_scales.gaussians import Curvature
from bayesmodels.problem import Batched, Unavailable

ROWS_PER_SQUARE = 10
"""With 10 p^2 rows, fitting p coefficients moves a log noise by under a quarter of its sd."""


@dataclass(frozen=True, eq=False)
class Quadratics:
    """A log likelihood at each point: value + slope' x - weight x' curvature x / 2, x = b - origin.

    `values` and `weights` have shape (points,), and `slopes` has shape (points, size).
    """

    values: Array
    slopes: Array
    curvature: Curvature
    weights: Array
    log_density: Callable[[Array, Array], Array] | None = None
    """Unless they are exact, this gives the true log density at each point's b and trailing normals."""

    def at(self, x: Array) -> Array:
        """Evaluate each point's quadratic at its own row of `x`. Shape (points,)."""
        matrix = self.curvature.matrix
        products = x @ matrix if matrix.ndim == 2 else (x[:, None] @ matrix)[:, 0]
        return self.values + np.sum(
            (self.slopes - self.weights[:, None] * products / 2) * x, axis=1
        )


@dataclass(frozen=True, eq=False)
class NuisanceMode:
    """A mode of the nuisance coordinates."""

    nuisance: Array
    root: Array
    """A square root of the covariance of the nuisance coordinates."""
    coefficients: Array | None = None
    """The b at that mode, for a solver whose rival modes differ in their coefficients."""
    coefficient_root: Array | None = None
    """A square root of the covariance of that b."""


class CoefficientConditional:
    """A solver's log density as a function of b given the nuisance, without the prior of b."""

    is_exact: ClassVar[bool]
    """Whether the quadratics are the density itself, so that the coefficients integrate out."""

    @property
    def origin(self) -> Array:
        """The b from which the quadratics measure their argument."""
        raise NotImplementedError

    @property
    def expanded_at(self) -> Array:
        """The b at which the quadratics are closest to the density."""
        return self.origin

    @property
    def modes(self) -> Sequence[NuisanceMode]:
        """The modes under the solver's own prior, the highest first."""
        raise NotImplementedError

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a point takes."""
        return 0.0

    @property
    def cells(self) -> int:
        """The numbers that a point holds, beyond those of its Gaussian."""
        return 0

    @property
    def searched(self) -> int:
        """How many leading coordinates move when the coefficients are integrated out or shrunk."""
        return len(self.modes[0].nuisance)

    def quadratics(self, nuisance: Array) -> Quadratics:
        """Return the quadratic in b at each of (points, nuisance) points."""
        raise NotImplementedError

    def draws(
        self, nuisance: Array, b: Array, trailing: Array, rng: np.random.Generator | None
    ) -> dict[str, Array]:
        """Return the model's variables. Group effects are drawn or, without `rng`, at their mode."""
        raise NotImplementedError

    @property
    def trailing(self) -> int:
        """The number of standard normal coordinates of group effects that may end a point."""
        return 0

    def for_sampling(self) -> Self:
        """Return the same conditional, in coordinates that are tuned for sampling."""
        return self

    def near(self, b: Array, sds: Array) -> "CoefficientConditional | Unavailable":
        """Remake the quadratics near b, the mean under priors of these sds; or say why that failed."""
        return self

    def shortcuts(self, rng: np.random.Generator) -> Iterable["CoefficientConditional"]:
        """Yield cheaper approximations of this density, which the engine checks before it uses one."""
        return ()


@dataclass(frozen=True, eq=False)
class LinearConditional(CoefficientConditional):
    """The exact conditional of a plain linear regression, from its compressed rows."""

    rows: Compressed
    prior: Shrinkage
    noise: Scale
    round_block: slice
    centre: Array
    known_columns: tuple[Array, Curvature] | None = None
    """The value of `_columns`, if a copy with another centre has worked it out."""

    is_exact = True

    @property
    def origin(self) -> Array:
        return self.centre

    @cached_property
    def modes(self) -> Sequence[NuisanceMode]:
        rows, spare = self.rows, self.rows.rows - self.rows.rank
        sigma = float(np.sqrt(rows.squares(rows.least_squares) / spare)) if spare else 0.0
        return [NuisanceMode(np.log([sigma or self.prior.spread.fixed_sd or 1.0]), np.eye(1))]

    def quadratics(self, nuisance: Array) -> Quadratics:
        logs, (columns, curvature) = nuisance[:, 0], self._columns
        rows, weights = self.rows, np.exp(-2 * logs)
        residuals = rows.response + rows.level * rows.design[:, 0] - columns @ self.centre
        values = -rows.rows * (logs + LOG_2PI / 2) - weights * (residuals @ residuals) / 2
        slopes = np.outer(weights, residuals @ columns)
        return Quadratics(values + self.noise.log_prior(logs), slopes, curvature, weights)

    def draws(
        self, nuisance: Array, b: Array, trailing: Array, rng: np.random.Generator | None
    ) -> dict[str, Array]:
        coef = b @ self.prior.inverse.T
        coef[:, 0] -= coef @ self.prior.center
        return {"coef": coef, "sigma": np.exp(nuisance[:, 0])}

    def near(self, b: Array, sds: Array) -> Self:
        """Move the origin to b. The quadratic keeps its digits only where residuals are small."""
        return replace(self, centre=b, known_columns=self._columns)

    @cached_property
    def _columns(self) -> tuple[Array, Curvature]:
        """What the standardised coefficients multiply, and their curvature at a sigma of one."""
        if self.known_columns:
            return self.known_columns
        design, prior = self.rows.design, self.prior
        columns = (design + np.outer(design[:, 0], self.rows.center - prior.center)) @ prior.inverse
        return columns, Curvature(columns.T @ columns, self.round_block)


@dataclass(frozen=True, eq=False)
class SurfaceConditional(CoefficientConditional):
    """The conditional of any family without groups, from the quadratic at its posterior's mode."""

    surface: PosteriorSurface
    batched: Batched
    standardised: "Standardised"
    round_block: slice
    noise_sd: Callable[[Array], Array]
    """Gives the sd of one row at nuisance points. The curvature is inversely as its square."""
    rivals: Sequence[NuisanceMode]
    """The other modes, and any wider copy of the first that a cliff calls for."""
    has_one_mode: bool
    rows: int

    is_exact = False

    @classmethod
    def of(
        cls,
        surface: PosteriorSurface,
        round_block: slice,
        noise_sd: Callable[[Array], Array],
        rows: int,
    ) -> Self | Unavailable:
        """Find the surface's modes, or say why importance sampling cannot use it."""
        if isinstance(batched := surface.batched(), Unavailable):
            return batched
        standardised = Standardised(surface.coordinates)
        rivals = [_mode(standardised, *peak) for peak in batched.peaks[1:]]
        return cls(
            surface,
            batched,
            standardised,
            round_block,
            noise_sd,
            rivals,
            len(surface.peaks) == 1,
            rows,
        )

    @property
    def origin(self) -> Array:
        return np.asarray(self.modes[0].coefficients)

    @cached_property
    def modes(self) -> Sequence[NuisanceMode]:
        return [_mode(self.standardised, *self.batched.peaks[0]), *self.rivals]

    @property
    def cost(self) -> float:
        return self.batched.cost

    @property
    def searched(self) -> int:
        """The family's parameters, unless fitting the coefficients would hardly move them.

        Fitting p coefficients to n rows moves a log noise by about p / sqrt(2 n) of its sds.
        """
        if len(self.origin) ** 2 * ROWS_PER_SQUARE <= self.rows:
            return 0
        return len(self.surface.coordinates.layout.free)

    def quadratics(self, nuisance: Array) -> Quadratics:
        slope, curvature, crossed = self._expansion
        mode = self.modes[0].nuisance
        weights = (self.noise_sd(mode[None]) / self.noise_sd(nuisance)) ** 2
        slopes = slope - (nuisance - mode) @ crossed.T

        def log_density(b: Array, trailing: Array) -> Array:
            x = b @ self.standardised.inverse.T
            return self.batched.values(np.hstack([x, nuisance])) - self.standardised.log_prior(x)

        return Quadratics(np.zeros(len(nuisance)), slopes, curvature, weights, log_density)

    def draws(
        self, nuisance: Array, b: Array, trailing: Array, rng: np.random.Generator | None
    ) -> dict[str, Array]:
        return dict(self.batched.draws(np.hstack([b @ self.standardised.inverse.T, nuisance])))

    def near(self, b: Array, sds: Array) -> "SurfaceConditional | Unavailable":
        start = np.append(self.standardised.inverse @ b, self.modes[0].nuisance)
        coordinates = self.standardised.under(sds)
        surface = replace(self.surface, coordinates=coordinates, starts=[start])
        if isinstance(batched := surface.batched(), Unavailable):
            return batched
        standardised = replace(self.standardised, reference=coordinates)
        return replace(self, surface=surface, batched=batched, standardised=standardised)

    def shortcuts(self, rng: np.random.Generator) -> Iterable[CoefficientConditional]:
        if not (self.batched.shortcuts and self.has_one_mode):
            return ()
        return (replace(self, batched=cheaper) for cheaper in self.batched.shortcuts(rng))

    @cached_property
    def _expansion(self) -> tuple[Array, Curvature, Array]:
        """The likelihood's slope and curvature in b at the mode, and its curvature between b and nuisance.

        They are the posterior's less the prior's. A negative eigenvalue is replaced by
        its absolute value.
        """
        point, root = self.batched.peaks[0]
        inverse = self.standardised.inverse
        _, prior_gradient, prior_curvature = self.surface.coordinates.prior_expansion(point)
        whitening, size = np.linalg.inv(root), len(inverse)
        curvature = inverse.T @ (whitening.T @ whitening - prior_curvature)[:size]
        eigenvalues, axes = np.linalg.eigh(curvature[:, :size] @ inverse)
        concave = Curvature(axes * np.abs(eigenvalues) @ axes.T, self.round_block)
        return -prior_gradient[:size] @ inverse, concave, curvature[:, size:]


@dataclass(frozen=True, eq=False)
class Standardised:
    """The map b = `matrix` @ x, from the coordinates x in which solvers hold the coefficients."""

    coordinates: RegressionCoordinates
    extra: int = 0
    """The number of cutpoints that follow the coefficients, and are left unchanged."""
    reference: RegressionCoordinates | None = None
    """The same coordinates under the prior that the solver now has, if that has changed."""

    @cached_property
    def matrix(self) -> Array:
        matrix = np.eye(self.coordinates.layout.n_coefficients + self.extra)
        for frame, place in self.coordinates.places:
            matrix[place, place] = (
                shrinkage_of(frame.predictor.prior).standardised(frame.to_coef.T.copy()).T
            )
        return matrix

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.matrix)

    def log_prior(self, x: Array) -> Array:
        """Return the solver's own log prior of the coefficients, so that it can be taken out."""
        places = (self.reference or self.coordinates).places
        return sum((frame.log_prior(x[:, place]) for frame, place in places), np.zeros(len(x)))

    def under(self, sds: Array) -> RegressionCoordinates:
        """Return the coordinates under a prior in which the shrunk elements of b have these sds."""
        frames = []
        for frame, place in self.coordinates.places:
            prior = shrinkage_of(frame.predictor.prior)
            scale = prior.scale.copy()
            shrunk = slice(prior.leading, None)
            scale[shrunk] *= prior.spread.fixed_sd / sds[place][shrunk, None]
            predictor = replace(frame.predictor, prior=replace(prior, scale=scale))
            frames.append(replace(frame, predictor=predictor))
        return replace(self.coordinates, frames=frames)


def shrinkage_of(prior: object) -> Shrinkage:
    """Narrow the type of a predictor's reference prior, which is always a `Shrinkage`."""
    assert isinstance(prior, Shrinkage)
    return prior


def _mode(standardised: Standardised, point: Array, root: Array) -> NuisanceMode:
    """Split a solver's peak into its nuisance coordinates and its standardised coefficients."""
    matrix, size = standardised.matrix, len(standardised.matrix)
    roots = (np.linalg.cholesky(rows @ rows.T) for rows in (root[size:], root[:size]))
    return NuisanceMode(point[size:], next(roots), matrix @ point[:size], matrix @ next(roots))
