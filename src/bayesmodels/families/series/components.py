"""The parts of a structural time series model (Harvey 1989).

A new one is a class here, listed in `StructuralModel.parts`. In every method, `at` is the slice of
the whole state vector that holds the component's states, `spread` is the sd of the series, and
`step` is the root mean square of its changes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.times.series import Series
from bayesmodels.engines.declared.parameters import Correlation, Derived, positive, real
from bayesmodels.errors import DataError, counted
from bayesmodels.families.series.layout import BREAKS, Learned, Matrices, MatrixCells
from bayesmodels.families.series.scales import units
from bayesmodels.priors import Beta, HalfCauchy, LogNormal, Normal, ScalarPrior

type Priors = Mapping[str, Any]
"""A prior for each variable. Each component has checked that its own are of the class it reads."""

BREAK_STEPS = 2.5
"""The prior median size of a break, in typical steps. Much smaller ones would pass for noise."""
BREAK_LOG_SD = 0.6
"""The prior sd of the log of that size, which leaves it within a factor of about three."""
SHRINKAGE_PRIOR = HalfCauchy(0.2)
"""At its median, a regressor's sd moves the series by about half its own."""
BREAK_RATE_PRIOR = Beta(1, 100)
"""It expects an outlier at about one row in a hundred, and likewise a shift."""


@dataclass(frozen=True, eq=False)
class StateComponent:
    """A block of states which, if `noisy`, has shocks with the sd `sigma_<name>`.

    By default its first state takes those shocks, and is the one that users are shown.
    """

    name: str
    states: int = 1
    noisy: bool = True
    seen: ClassVar[bool] = True
    """Whether it adds to y."""
    noise_scale: ClassVar[float] = 1.0
    """The scale of the default prior on its noise, in the series' typical steps."""
    noise_guess: ClassVar[float] = 0.2
    """Where the search for that noise starts, in the same units."""

    @property
    def label(self) -> str:
        """Its part of the model's name."""
        return self.name

    def view(self, lag: float = 0.0) -> Array:
        """Return the weights on its states that give its effect: for a season, `lag` steps back."""
        return np.eye(self.states)[0]

    def shocks(self, at: slice) -> MatrixCells:
        """Return the cells of the process covariance's root that its noise fills."""
        return MatrixCells("process_root", (at.start, at.start), f"sigma_{self.name}")

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        """Return its default priors, other than that of its noise."""
        raise NotImplementedError

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        """Check a user's prior in place of one of those defaults, and return it."""
        return _require_normal(name, prior, ())

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        """Write its fixed entries into the `known` matrices."""

    def learned(self, at: slice, prior: Priors, series: Series) -> Iterator[Learned]:
        """Yield its unknowns, other than its noise, and the cells that they fill."""
        yield from ()


class Level(StateComponent):
    """A random walk, which is always the first state: level_t = level_(t-1) + noise."""

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        return {"initial_level": Normal(np.nanmean(series.table.values), 10 * spread)}

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        known.transition[at, at], known.start_root[at, at] = 1.0, prior["initial_level"].sigma
        # The state is measured from its prior mean, so a large offset costs no digits.
        known.offset[0] = prior["initial_level"].mu


class Trend(StateComponent):
    """The level's slope, a random walk that is added to it at each step. Without noise, it is a drift."""

    seen = False
    # A shock to the slope accumulates in the level, so a small one goes a long way.
    noise_scale = 0.1
    noise_guess = 0.01

    @property
    def label(self) -> str:
        return "trend" if self.noisy else "drift"

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        return {"initial_trend": Normal(0, step)}

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        first = prior["initial_trend"]
        known.transition[0, at] = known.transition[at, at] = 1.0
        known.start[at], known.start_root[at, at] = first.mu, first.sigma


class DampedTrend(Trend):
    """A slope that keeps only the share `damping` of itself from step to step."""

    label = "damped trend"

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        return {"damping": Beta(6, 2), **super().defaults(series, spread, step)}

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        return _require_beta(name, prior) if name == "damping" else _require_normal(name, prior, ())

    def learned(self, at: slice, prior: Priors, series: Series) -> Iterator[Learned]:
        yield positive("damping", prior["damping"], np.array(0.8))
        yield MatrixCells("transition", (at.start, at.start), "damping")


class Cycle(StateComponent):
    """A season, either as `Harmonics` or as an effect for each step."""

    noise_guess = 0.05

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        return {f"initial_{self.name}": Normal(0, spread)}

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        if np.any(_require_normal(name, prior, ()).mu):
            raise DataError(f"Seasonal effects sum to zero, so {name!r} needs mu=0.")
        return prior

    def columns(self, times: Array) -> Array:
        """Return regressors that span the patterns which it has without noise: (times, states)."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class Harmonics(Cycle):
    """A season as a sum of waves. That of order k is a pair of states that rotates by 2 pi k / period.

    A wave that is two steps long needs only one state. Seasonal shapes are mostly smooth, so the
    wave of order k has an sd in proportion to 1 / k.
    """

    period: float
    orders: tuple[int, ...]

    @property
    def label(self) -> str:
        kind = "seasonal" if self.noisy else "fixed seasonal"
        return f"{kind}({self.period:g}, {counted(self.orders[-1], 'harmonic')})"

    @property
    def pairs(self) -> range:
        """The first state of each rotating pair."""
        return range(0, self.states - 1, 2)

    def view(self, lag: float = 0.0) -> Array:
        return self.columns(np.array([-lag]))[0]

    def columns(self, times: Array) -> Array:
        angles = 2 * np.pi * np.outer(times % self.period, self.orders) / self.period
        return np.dstack([np.cos(angles), np.sin(angles)]).reshape(len(times), -1)[:, : self.states]

    def shocks(self, at: slice) -> MatrixCells:
        return MatrixCells("process_root", (np.arange(at.start, at.stop),) * 2, self._noise_sds)

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        block, turn = known.transition[at, at], self.view(-1)
        block[-1, -1] = -1.0
        for i in self.pairs:
            block[i : i + 2, i : i + 2] = turn[i : i + 2], (-turn[i + 1], turn[i])
        known.start_root[at, at] = np.diag(prior[f"initial_{self.name}"].sigma * self.relative_sds)

    def _noise_sds(self, values: Mapping[str, Any], xp: ModuleType) -> Any:
        return values[f"sigma_{self.name}"][..., None] * self.relative_sds

    @cached_property
    def relative_sds(self) -> Array:
        """Each state's sd when the whole seasonal effect has an sd of one: (states,)."""
        sds = np.repeat(1 / np.array(self.orders), 2)[: self.states]
        sds[-1] /= np.sqrt(1 + self.states % 2)  # a lone state is always in full view
        return sds / np.linalg.norm(sds[::2])


class Seasonal(Cycle):
    """A season with an effect for each step. The effects of a whole cycle sum to noise.

    Its states are the latest period - 1 effects, the newest first.
    """

    @property
    def label(self) -> str:
        return f"seasonal({self.states + 1})"

    def view(self, lag: float = 0.0) -> Array:
        """Return the weights of the effect `lag` steps back, interpolated if that is a fraction."""
        effects = np.vstack([np.eye(self.states), -np.ones(self.states)])
        whole, share = int(lag // 1), lag % 1
        before, after = effects[np.array([whole, whole + 1]) % len(effects)]
        return (1 - share) * before + share * after

    def columns(self, times: Array) -> Array:
        return np.eye(self.states + 1)[times % (self.states + 1), 1:]

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        known.transition[at, at] = np.eye(self.states, k=-1)
        known.transition[at.start, at] = -1.0
        # Independent effects, less their mean: no season is special.
        exchangeable = np.linalg.cholesky(np.eye(self.states) - 1 / (self.states + 1))
        known.start_root[at, at] = prior["initial_seasonal"].sigma * exchangeable


class Autoregression(StateComponent):
    """A stationary autoregression, whose order is `states`. These must be the model's last states.

    It is learned through its partial autocorrelations, any of which in (-1, 1) keep it stationary.
    The kernels turn them into coefficients, and start the states from their stationary law.
    """

    @property
    def label(self) -> str:
        return f"ar({self.states})"

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        return {"ar": Normal(0, 0.5)}

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        return _require_normal(name, prior.matched(range(1, self.states + 1)), (self.states,))

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        known.transition[at, at] = np.eye(self.states, k=-1)

    def learned(self, at: slice, prior: Priors, series: Series) -> Iterator[Learned]:
        lags = {"lag": range(1, self.states + 1)}
        guess = 0.5 * np.eye(self.states)[0]
        yield Correlation("ar_partial", prior["ar"], guess, coords=lags)
        yield MatrixCells("transition", (at.start, at), "ar_partial")
        yield Derived("ar", lags, self._coefficients)

    def _coefficients(self, values: Mapping[str, Any], xp: ModuleType) -> Any:
        """Derive the coefficients from the partial autocorrelations (Durbin-Levinson)."""
        partials = values["ar_partial"]
        coefficients = partials[..., :1]
        for lag in range(1, self.states):
            last = partials[..., lag, None]  # an axis that PyTensor knows it may broadcast
            coefficients = xp.concatenate(
                [coefficients - last * coefficients[..., ::-1], last], axis=-1
            )
        return coefficients


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionComponent(StateComponent):
    """Fixed coefficients, which need no states."""

    terms: tuple[str, ...]
    shrinks: bool = False
    """Whether the sds of their prior are all multiplied by the unknown `sigma_coef`."""

    @property
    def label(self) -> str:
        return " + ".join(self.terms)

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        sds = series.inputs[series.table.has_data].std(axis=0)
        wide = {"coef": self.checked("coef", Normal(0, 2.5 * spread / sds), series)}
        return wide | ({"sigma_coef": SHRINKAGE_PRIOR} if self.shrinks else {})

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        if name == "sigma_coef":
            return prior
        assert series.regressors is not None
        prior = prior.matched(series.regressors.labels, series.regressors.named)
        prior.require_shape((len(self.terms),), name)
        return prior

    def learned(self, at: slice, prior: Priors, series: Series) -> Iterator[Learned]:
        count, coords = len(self.terms), {"term": self.terms}
        if not self.shrinks:
            yield real("coef", prior["coef"], *_rough_coefficients(series), coords)
            yield MatrixCells("coef", slice(count), "coef")
            return

        def coefficients(values: Mapping[str, Any], xp: ModuleType) -> Any:
            sds = values["sigma_coef"][..., None] * prior["coef"].array("sigma", (count,))
            return sds * values["coef_score"]

        yield positive("sigma_coef", prior["sigma_coef"], np.array(0.1), reach=np.array(1.0))
        yield real("coef_score", Normal(0, 1), np.zeros(count), np.ones(count), coords)
        yield Derived("coef", coords, coefficients)
        yield MatrixCells("coef", slice(count), coefficients)


class Breaks(StateComponent):
    """Rare outliers and shifts of the level, at any observed time. They need no states."""

    seen = False

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        # Sizes are kept well above the usual noise, or every row could pass for a small break.
        outlier, shift = (LogNormal(np.log(size), BREAK_LOG_SD) for size in _break_sizes(series))
        return dict(zip(BREAKS, (BREAK_RATE_PRIOR, outlier, BREAK_RATE_PRIOR, shift), strict=True))

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        prior.require_shape((), name)
        return _require_beta(name, prior) if name.endswith("_rate") else prior

    def learned(self, at: slice, prior: Priors, series: Series) -> Iterator[Learned]:
        rate = min(0.05, 1 / series.table.has_data.sum())
        outlier, shift = _break_sizes(series)
        for name, guess in zip(BREAKS, (rate, outlier, rate, shift), strict=True):
            yield positive(name, prior[name], np.array(guess))


def _break_sizes(series: Series) -> tuple[float, float]:
    """Return the typical sizes of an outlier and of a shift.

    The second is capped by the median change, so that one huge outlier does not make forecasts
    allow for huge shifts.
    """
    step = float(units(series)[1][0])
    y = series.table.values[series.table.has_data, 0]
    changes = np.abs(np.diff(y))
    return BREAK_STEPS * step, BREAK_STEPS * min(step, 4 * float(np.median(changes[changes > 0])))


def _require_beta(name: str, prior: ScalarPrior) -> Beta:
    prior.require_shape((), name)
    if not isinstance(prior, Beta):
        raise DataError(f"The prior for {name!r} must be a priors.Beta, not {prior!r}.")
    return prior


def _require_normal(name: str, prior: ScalarPrior, shape: tuple[int, ...]) -> Normal:
    prior.require_shape(shape, name)
    if not isinstance(prior, Normal):
        raise DataError(f"The prior for {name!r} must be a priors.Normal, not {prior!r}.")
    return prior


def _rough_coefficients(series: Series) -> tuple[Array, Array]:
    """Estimate the coefficients and, roughly, their standard errors, as a start for the search.

    It is least squares on the changes, which a wandering level does not mislead.
    """
    rows, spread = series.table.has_data, units(series)[0][0]
    changes, y = np.diff(series.inputs[rows], axis=0), np.diff(series.table.values[rows, 0])
    norms = np.linalg.norm(changes, axis=0)
    norms = np.where(norms > 0, norms, 1.0)
    coef = np.linalg.lstsq(changes / norms, y)[0] / norms if len(y) else np.zeros(len(norms))
    residual_sd = np.sqrt(np.sum((y - changes @ coef) ** 2) / max(len(y) - len(coef), 1))
    return coef, (residual_sd if residual_sd > 1e-12 * spread else spread) / norms
