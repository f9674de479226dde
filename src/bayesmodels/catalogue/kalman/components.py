"""The parts of a structural model (Harvey 1989). A new one is a class here, listed in `Components`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from bayesmodels.catalogue.kalman.layout import Derived, Entries, Learned, Matrices, Unknown
from bayesmodels.catalogue.kalman.scales import units
from bayesmodels.core.arrays import Array
from bayesmodels.data.series import Series
from bayesmodels.errors import DataError
from bayesmodels.priors import Normal, ScalarPrior

type Priors = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Component:
    """Some states. Users are shown the first, which has the noise `sigma_<name>`."""

    states: int = 1
    name: ClassVar[str]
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
    name = "level"

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        return {"initial_level": Normal(np.nanmean(series.table.values), 10 * spread)}

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        known.transition[at, at], known.start_root[at, at] = 1.0, prior["initial_level"].sigma
        # The state is measured from its prior mean, so a large offset costs no digits.
        known.offset[0] = prior["initial_level"].mu


class Trend(Component):
    name, seen, noise_scale, noise_guess = "trend", False, 0.1, 0.01

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        return {"initial_trend": Normal(0, step)}

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        first = prior["initial_trend"]
        known.transition[0, at] = known.transition[at, at] = 1.0
        known.start[at], known.start_root[at, at] = first.mu, first.sigma


class Seasonal(Component):
    """The last effects, but for the one that completes their cycle."""

    name, noise_guess = "seasonal", 0.05

    @property
    def label(self) -> str:
        return f"seasonal({self.states + 1})"

    def defaults(self, series: Series, spread: float, step: float) -> Priors:
        return {"initial_seasonal": Normal(0, spread)}

    def checked(self, name: str, prior: ScalarPrior, series: Series) -> ScalarPrior:
        if np.any(_normal(name, prior, ()).mu):
            raise DataError("Seasonal effects sum to zero, so 'initial_seasonal' needs mu=0.")
        return prior

    def fill(self, known: Matrices, at: slice, prior: Priors) -> None:
        known.transition[at, at] = np.eye(self.states, k=-1)
        known.transition[at.start, at] = -1.0
        # Independent effects, less their mean: no season is special.
        exchangeable = np.linalg.cholesky(np.eye(self.states) - 1 / (self.states + 1))
        known.start_root[at, at] = prior["initial_seasonal"].sigma * exchangeable


class Autoregression(Component):
    """Its states come last. The kernel starts them from their stationary law."""

    name = "ar"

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
        yield Unknown("ar_partial", "correlation", prior["ar"], guess, coords=lags)
        yield Entries("transition", (at.start, at), "ar_partial")
        yield Derived("ar", lags, self._coefficients)

    def _coefficients(self, values: Mapping[str, Any], xp: ModuleType) -> Any:
        partials = values["ar_partial"]
        found = partials[..., :1]
        for lag in range(1, self.states):
            last = partials[..., lag : lag + 1]
            found = xp.concatenate([found - last * found[..., ::-1], last], axis=-1)
        return found


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Component):
    """Fixed coefficients, which need no states."""

    states: int = 0
    terms: tuple[str, ...]
    name = "X coef"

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
        yield Unknown("coef", "real", prior["coef"], guess, scale, {"term": self.terms})
        yield Entries("coef", slice(None), "coef")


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
