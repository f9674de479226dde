"""A normal response that is censored at fixed bounds, as in Tobin's (1958) model.

    latent ~ Normal(eta, sigma),    y = the latent value, moved to the nearer bound if it is beyond one.

The coefficients are those of the latent value. Means, effects and predictions are of y.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from types import ModuleType
from typing import Self

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, Point
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.data.tables.frames import with_columns
from bayesmodels.errors import DataError, counted
from bayesmodels.families.regression.default_priors.defaults import ContinuousDefaults, Defaults
from bayesmodels.families.regression.responses.arithmetic import Arithmetic, Operand
from bayesmodels.families.regression.responses.base import Response
from bayesmodels.numerics.marginals import Marginals, Mixture
from bayesmodels.numerics.special import censored_moments

ROUNDING = 1e-7
"""A value that is within this share of a bound's size is on it, as after a trip through float32."""


@dataclass(frozen=True)
class CensoredNormal(Response):
    """Its bounds are on the scale of the model's response, once `for_rows` has put them there."""

    lower: float = -np.inf
    upper: float = np.inf

    name = "censored_normal"
    equation = "Normal({eta}, sigma), censored at the bounds"
    is_in_glm = False
    row_cost = 90.0

    @classmethod
    def at(cls, bounds: object) -> Self:
        """Read the user's `bounds`, in the units of the response's column."""
        ends = list(bounds) if isinstance(bounds, tuple | list | np.ndarray) else []
        if len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends):
            lower, upper = (np.nan if end is None else float(end) for end in ends)
            family = cls("identity", float(np.fmax(lower, -np.inf)), float(np.fmin(upper, np.inf)))
            if family.has_valid_settings:
                return family
        raise DataError(
            "bounds must be a lower and a higher number, one of which may be None, such as "
            f"(0, None), not {bounds!r:.80}."
        )

    def for_rows(self, data: RegressionData) -> Self:
        family = self
        if data.raw is not None and isinstance(design := data.design, FormulaDesign):
            family = self._transformed(design, data)
        family.check(data)
        if np.all(family.is_mass(data)):
            raise DataError(
                f"Every value of {data.response!r} is on a bound, so its spread cannot be learned. "
                "To model which bound, use glm.fit with link='probit'."
            )
        return family

    def _transformed(self, design: FormulaDesign, data: RegressionData) -> Self:
        """Carry the bounds through the formula's transform of the response."""
        assert data.frame is not None and data.raw is not None
        rises = data.y[np.argmax(data.raw)] >= data.y[np.argmin(data.raw)]
        ends = []
        for bound in (self.lower, self.upper):
            if np.isinf(bound):
                ends.append(bound if rises else -bound)
                continue
            on_bound = with_columns(data.frame, {str(design.source_column): bound})
            if np.ptp(values := design.response(on_bound)[0].to_numpy()) > 0:
                raise DataError(f"bounds= needs {data.response} to depend on one column only.")
            ends.append(float(values[0]))
        return replace(self, lower=min(ends), upper=max(ends))

    @property
    def has_valid_settings(self) -> bool:
        return self.lower < self.upper and bool(np.isfinite([self.lower, self.upper]).any())

    @property
    def label(self) -> str:
        return "censored"

    @property
    def is_linear(self) -> bool:
        return False

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        lower, upper = (
            None if np.isinf(end) else xp.data(np.array(end)) for end in (self.lower, self.upper)
        )
        pm.Censored("y", pm.Normal.dist(eta, params["sigma"]), lower, upper, **arguments)

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        side, score = self._side(y), (y - eta) / params["sigma"]
        return side**2 * xp.log_ndtr(-side * score) - (1 - side**2) * score**2 / 2

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        return (self._side(y) ** 2 - 1) * (xp.log(params["sigma"]) + LOG_2PI / 2)

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return CensoredMixture(self.name, (eta, params["sigma"]), bounds=(self.lower, self.upper))

    def mean(self, eta: Array, params: Point) -> Array:
        return self.distribution(eta, params).component_moments[0]

    def is_mass(self, data: RegressionData) -> Array:
        return self._side(data.y) != 0

    def check(self, data: RegressionData) -> None:
        slack = ROUNDING * np.abs(data.y)
        if (is_beyond := (data.y + slack < self.lower) | (data.y - slack > self.upper)).any():
            row = int(np.argmax(is_beyond))
            value = (data.y if data.raw is None else data.raw)[row]
            raise DataError(
                f"Row {data.index[row]} has the value {value:g}, which is beyond the bounds. A "
                "censored value must be on its bound: correct the bounds, or clip the column to them."
            )

    def notes(self, data: RegressionData) -> tuple[str, ...]:
        count = int(self.is_mass(data) @ data.frequencies)
        return (
            f"The response is censored in {counted(count, 'row')}, where it is known only to have reached "
            "a limit. Use the coefficients for its uncensored value. Means, effects and predictions keep "
            "within the bounds.",
        )

    def default_priors(self, data: RegressionData) -> Defaults:
        """Widen the usual priors by what censoring hides.

        With a share p of the rows uncensored, the latent sd is about p^-0.75 times that of y.
        """
        share = 1 - np.average(self.is_mass(data), weights=data.weights)
        spread = np.sqrt(np.cov(data.y, fweights=data.frequencies.astype(int), ddof=0))
        return ContinuousDefaults(data, known_noise=float(spread * np.sqrt(share**-1.5 - 1)))

    def cdf_range(self, distribution: Marginals, rows: RegressionData) -> tuple[Array, Array]:
        side = self._side(rows.y)
        y = np.select([side < 0, side > 0], [self.lower, self.upper], rows.y)
        return super().cdf_range(distribution, replace(rows, y=y))

    @property
    def _inner_bounds(self) -> tuple[float, float]:
        """The bounds, moved inwards by a rounding error."""
        lower, upper = (
            end + sign * ROUNDING * abs(end) if np.isfinite(end) else end
            for end, sign in ((self.lower, 1), (self.upper, -1))
        )
        return lower, upper

    def _side(self, y: Operand) -> Operand:
        """Return -1 for a value on the lower bound, 1 for one on the upper, and otherwise 0."""
        lower, upper = self._inner_bounds
        return 1.0 * (y >= upper) - 1.0 * (y <= lower)


@dataclass(frozen=True, eq=False)
class CensoredMixture(Mixture):
    """Normal components, with their means and sds as arguments, censored at the `bounds`."""

    bounds: tuple[float, float] = (-np.inf, np.inf)

    @cached_property
    def _latent(self) -> Mixture:
        return Mixture("norm", self.arguments)

    @property
    def discrete(self) -> bool:
        return False

    @cached_property
    def component_moments(self) -> tuple[Array, Array]:
        return censored_moments(self._arguments[0], self._arguments[1], self.bounds)

    def cdf(self, x: Array, which: Array) -> Array:
        return np.select(
            [x < self.bounds[0], x >= self.bounds[1]], [0, 1], self._latent.cdf(x, which)
        )

    def log_density(self, x: Array) -> Array:
        below = self._latent.cdf(x, np.arange(len(x)))
        with np.errstate(divide="ignore"):
            on_bounds = [np.log(below), np.log1p(-below)]
        sides = [x <= self.bounds[0], x >= self.bounds[1]]
        return np.select(sides, on_bounds, self._latent.log_density(x))

    def quantiles_at(self, q: float | Array) -> Array:
        return np.clip(self._latent.quantiles_at(q), *self.bounds)

    def at_score(self, z: float) -> Array:
        return np.clip(self._latent.at_score(z), *self.bounds)

    def sample(self, rng: np.random.Generator) -> Array:
        return np.clip(self._latent.sample(rng), *self.bounds)
