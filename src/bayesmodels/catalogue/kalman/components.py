"""The parts of a structural model (Harvey 1989). A new one is a class here, listed in `Components`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from bayesmodels.catalogue.kalman.layout import BREAKS, Entries, Learned, Matrices
from bayesmodels.catalogue.kalman.scales import units
from bayesmodels.core.arrays import Array
from bayesmodels.data.series import Series
from bayesmodels.engines.declared.parameters import Correlation, Derived, positive, real
from bayesmodels.errors import DataError, counted
from bayesmodels.priors import Beta, LogNormal, Normal, ScalarPrior

type Priors = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Component:
    """Some states, with the noise `sigma_<name>`. By default the first has it, and is shown."""

    name: str
    states: int = 1
    noisy: bool = True
    seen: ClassVar[bool] = True
    """Whether it adds to y."""
    noise_scale: ClassVar[float] = 1.0
    """That of the default prior on its noise, in the series' typical steps."""
    noise_guess: ClassVar[float] = 0.2
    """Where the search for that noise starts, likewise."""

    @property
    def label(self) -> str:
        """As the model's name shows it."""
        return self.name

    def view(self, lag: float = 0.0) -> Array:
        """The combination of its states that users are shown; of a season, that `lag` steps back."""
        return np.eye(self.states)[0]

    def shocks(self, at: slice) -> Entries:
        """Where its noise goes."""
        return Entries("process_root", (at.start, at.start), f"sigma_{self.name}")

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        """Its priors, other than on its noise."""
        raise NotImplementedError

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        """A user's prior in place of one of those."""
        return _normal(name, prior, ())

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        """Write what is known of its states, which are `at` these places."""

    def learned(self, at: slice, prior: Priors, series: Series) -> Iterator[Learned]:
        """Its unknowns, other than its noise, and where they go."""
        yield from ()


class Level(Component):
    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        return {"initial_level": Normal(np.nanmean(series.table.values), 10 * spread)}

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        known.transition[at, at], known.start_root[at, at] = 1.0, prior["initial_level"].sigma
        # The state is measured from its prior mean, so a large offset costs no digits.
        known.offset[0] = prior["initial_level"].mu


class Trend(Component):
    """The level's slope. Without noise, it is a drift."""

    seen, noise_scale, noise_guess = False, 0.1, 0.01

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
        return _share(name, prior) if name == "damping" else _normal(name, prior, ())

    def learned(self, at: slice, prior: Priors, series: Series) -> Iterator[Learned]:
        yield positive("damping", prior["damping"], np.array(0.8))
        yield Entries("transition", (at.start, at.start), "damping")


class Cycle(Component):
    """A season, in either of its forms."""

    noise_guess = 0.05

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        return {f"initial_{self.name}": Normal(0, spread)}

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        if np.any(_normal(name, prior, ()).mu):
            raise DataError(f"Seasonal effects sum to zero, so {name!r} needs mu=0.")
        return prior

    def columns(self, times: Array) -> Array:
        """Regressors that span the patterns which it has without noise."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class Harmonics(Cycle):
    """Waves of these `orders`, each a pair of states that rotates. One of two steps needs only one.

    Shapes are mostly smooth, so the wave of order k has an sd in proportion to 1 / k.
    """

    period: float
    orders: tuple[int, ...]

    @property
    def label(self) -> str:
        kind = "seasonal" if self.noisy else "fixed seasonal"
        return f"{kind}({self.period:g}, {counted(self.orders[-1], 'harmonic')})"

    @property
    def pairs(self) -> range:
        return range(0, self.states - 1, 2)

    def view(self, lag: float = 0.0) -> Array:
        return self.columns(np.array([-lag]))[0]

    def columns(self, times: Array) -> Array:
        angles = 2 * np.pi * np.outer(times % self.period, self.orders) / self.period
        return np.dstack([np.cos(angles), np.sin(angles)]).reshape(len(times), -1)[:, : self.states]

    def shocks(self, at: slice) -> Entries:
        return Entries("process_root", (np.arange(at.start, at.stop),) * 2, self._noise_sds)

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        block, turn = known.transition[at, at], self.view(-1)
        block[-1, -1] = -1.0
        for i in self.pairs:
            block[i : i + 2, i : i + 2] = turn[i : i + 2], (-turn[i + 1], turn[i])
        known.start_root[at, at] = np.diag(prior[f"initial_{self.name}"].sigma * self._shares)

    def _noise_sds(self, values: Mapping[str, Any], xp: ModuleType) -> Any:
        return values[f"sigma_{self.name}"][..., None] * self._shares

    @cached_property
    def _shares(self) -> Array:
        """Each state's sd, for an effect whose own is one."""
        sds = np.repeat(1 / np.array(self.orders), 2)[: self.states]
        sds[-1] /= np.sqrt(1 + self.states % 2)  # a lone state is always in full view
        return sds / np.linalg.norm(sds[::2])


class Seasonal(Cycle):
    """The last effects, but for the one that completes their cycle."""

    @property
    def label(self) -> str:
        return f"seasonal({self.states + 1})"

    def view(self, lag: float = 0.0) -> Array:
        """Between two effects, if need be."""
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


class Autoregression(Component):
    """Its states come last. The kernel starts them from their stationary law."""

    @property
    def label(self) -> str:
        return f"ar({self.states})"

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        return {"ar": Normal(0, 0.5)}

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        return _normal(name, prior.matched(range(1, self.states + 1)), (self.states,))

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        known.transition[at, at] = np.eye(self.states, k=-1)

    def learned(self, at: slice, prior: Priors, series: Series) -> Iterator[Learned]:
        lags, guess = {"lag": range(1, self.states + 1)}, 0.5 * np.eye(self.states)[0]
        yield Correlation("ar_partial", prior["ar"], guess, coords=lags)
        yield Entries("transition", (at.start, at), "ar_partial")
        yield Derived("ar", lags, self._coefficients)

    def _coefficients(self, values: Mapping[str, Any], xp: ModuleType) -> Any:
        partials = values["ar_partial"]
        found = partials[..., :1]
        for lag in range(1, self.states):
            last = partials[..., lag, None]  # an axis that PyTensor knows it may broadcast
            found = xp.concatenate([found - last * found[..., ::-1], last], axis=-1)
        return found


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Component):
    """Fixed coefficients, which need no states."""

    terms: tuple[str, ...]

    @property
    def label(self) -> str:
        return " + ".join(self.terms)

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        sds = series.inputs[series.table.has_data].std(axis=0)
        return {"coef": self.checked("coef", Normal(0, 2.5 * spread / sds), series)}

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        assert series.regressors is not None
        prior = prior.matched(series.regressors.labels, series.regressors.named)
        prior.require_shape((len(self.terms),), name)
        return prior

    def learned(self, at: slice, prior: Priors, series: Series) -> Iterator[Learned]:
        guess, scale = _rough_coefficients(series)
        yield real("coef", prior["coef"], guess, scale, {"term": self.terms})
        yield Entries("coef", slice(None), "coef")


class Breaks(Component):
    """At any observed time, perhaps an outlier or a shift of the level. They need no states."""

    seen = False

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        # Sizes are kept well above the usual noise, or every row could pass for a small break.
        outlier, shift = (LogNormal(np.log(size), 0.6) for size in _break_sizes(series))
        return dict(zip(BREAKS, (Beta(1, 100), outlier, Beta(1, 100), shift), strict=True))

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        prior.require_shape((), name)
        return _share(name, prior) if name.endswith("_rate") else prior

    def learned(self, at: slice, prior: Priors, series: Series) -> Iterator[Learned]:
        rate, (outlier, shift) = min(0.05, 1 / series.table.has_data.sum()), _break_sizes(series)
        for name, guess in zip(BREAKS, (rate, outlier, rate, shift), strict=True):
            yield positive(name, prior[name], np.array(guess))


def _break_sizes(series: Series) -> tuple[float, float]:
    """Of an outlier and of a shift. One huge outlier must not make forecasts fear huge shifts."""
    step, y = float(units(series)[1][0]), series.table.values[series.table.has_data, 0]
    changes = np.abs(np.diff(y))
    return 2.5 * step, 2.5 * min(step, 4 * float(np.median(changes[changes > 0])))


def _share(name: str, prior: ScalarPrior) -> Beta:
    prior.require_shape((), name)
    if not isinstance(prior, Beta):
        raise DataError(f"The prior for {name!r} must be a priors.Beta, not {prior!r}.")
    return prior


def _normal(name: str, prior: ScalarPrior, shape: tuple[int, ...]) -> Normal:
    prior.require_shape(shape, name)
    if not isinstance(prior, Normal):
        raise DataError(f"The prior for {name!r} must be a priors.Normal, not {prior!r}.")
    return prior


def _rough_coefficients(series: Series) -> tuple[Array, Array]:
    """Least squares on the changes, which a wandering level does not mislead, and its errors."""
    rows, spread = series.table.has_data, units(series)[0][0]
    changes, y = np.diff(series.inputs[rows], axis=0), np.diff(series.table.values[rows, 0])
    norms = np.linalg.norm(changes, axis=0)
    norms = np.where(norms > 0, norms, 1.0)
    coef = np.linalg.lstsq(changes / norms, y)[0] / norms if len(y) else np.zeros(len(norms))
    left = np.sqrt(np.sum((y - changes @ coef) ** 2) / max(len(y) - len(coef), 1))
    return coef, (left if left > 1e-12 * spread else spread) / norms
