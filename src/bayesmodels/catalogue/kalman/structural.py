"""A local level, and the components that add to it (Harvey 1989)."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.kalman.layout import Entries, Layout, Unknown, variable
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.series import Series
from bayesmodels.data.steps import DAY, fixed_length
from bayesmodels.errors import DataError, listing
from bayesmodels.priors.base import by_variable, unusable_prior

MOST_LAGS = 50
ONLY_NORMAL = ("ar", "initial_level", "initial_trend", "initial_seasonal")


@record()
class Components:
    """The states are the level, the trend, the last `seasonal - 1` effects, and the AR lags."""

    trend: bool
    seasonal: int
    ar: int
    terms: tuple[str, ...]
    centre: Array
    """The regressors' means, at which the first level has its prior."""
    local_clock: bool = False
    """Whether the cycle is whole days, in steps of hours or less, on a clock that may change."""

    @property
    def name(self) -> str:
        parts = {
            "level": True,
            "trend": self.trend,
            f"seasonal({self.seasonal})": self.seasonal,
            f"ar({self.ar})": self.ar,
        }
        return " + ".join([*(name for name, used in parts.items() if used), *self.terms])

    @property
    def equation(self) -> str:
        added = " + seasonal" * bool(self.seasonal) + " + ar" * bool(self.ar)
        walk = "level_t ~ Normal(level_(t-1)" + " + trend_(t-1)" * self.trend + ", sigma_level)"
        return f"y ~ Normal(level{added}{' + X coef' * bool(self.terms)}, sigma_obs); {walk}"

    @property
    def firsts(self) -> dict[str, int]:
        """The first state of each component."""
        lengths = {"level": 1, "trend": int(self.trend), "seasonal": max(self.seasonal - 1, 0)}
        lengths["ar"] = self.ar
        starts = np.cumsum([0, *lengths.values()])
        return {name: int(starts[i]) for i, name in enumerate(lengths) if lengths[name]}

    @property
    def states(self) -> int:
        return 1 + self.trend + max(self.seasonal - 1, 0) + self.ar

    def completed(self, prior: Any, series: Series) -> dict[str, Any]:
        """The user's priors, with the default wherever they are silent."""
        if not isinstance(prior, Mapping | None):
            raise unusable_prior(prior, "kalman", "a mapping such as {'sigma_obs': HalfNormal(5)}")
        spread, step = (float(unit[0]) for unit in units(series))
        default: dict[str, Any] = {"sigma_obs": priors.HalfCauchy(step)}
        for name in self.firsts:
            default[f"sigma_{name}"] = priors.HalfCauchy(step / (10 if name == "trend" else 1))
        if self.ar:
            default["ar"] = priors.Normal(0, 0.5)
        if self.terms:
            inputs = series.inputs[series.table.has_data]
            default["coef"] = priors.Normal(0, 2.5 * spread / inputs.std(axis=0))
        default["initial_level"] = priors.Normal(np.nanmean(series.table.values), 10 * spread)
        if self.trend:
            default["initial_trend"] = priors.Normal(0, step)
        if self.seasonal:
            default["initial_seasonal"] = priors.Normal(0, spread)
        given = by_variable(prior or {}, default)
        if "ar" in given:
            given["ar"] = given["ar"].matched(range(1, self.ar + 1))
        if series.regressors:
            for each in (default, given) if "coef" in given else (default,):
                each["coef"] = each["coef"].matched(
                    series.regressors.labels, series.regressors.named
                )
        for name, value in given.items():
            value.require_shape({"ar": (self.ar,), "coef": (len(self.terms),)}.get(name, ()), name)
            if name in ONLY_NORMAL and not isinstance(value, priors.Normal):
                raise DataError(f"The prior for {name!r} must be a priors.Normal, not {value!r}.")
        if np.any(given.get("initial_seasonal", priors.Normal()).mu):
            raise DataError("Seasonal effects sum to zero, so 'initial_seasonal' needs mu=0.")
        if not all(f"sigma_{name}" in given for name in ("obs", *self.firsts)):
            _refuse_noiseless(self, series)
        return default | given

    def layout(self, prior: Mapping[str, Any], series: Series) -> Layout:
        firsts, (spread, step) = self.firsts, units(series)
        sds = {"obs": Entries("noise_sd", 0, variable("sigma_obs"))} | {
            name: Entries("process_root", (first, first), variable(f"sigma_{name}"))
            for name, first in firsts.items()
        }
        entries, derived = list(sds.values()), {}
        unknowns = [
            Unknown(f"sigma_{name}", "positive", prior[f"sigma_{name}"], step[0] * share)
            for name in sds
            for share in [{"obs": 0.5, "trend": 0.01, "seasonal": 0.05}.get(name, 0.2)]
        ]
        coords: dict[str, Any] = {}
        if self.ar:
            row = firsts["ar"], slice(firsts["ar"], None)
            entries.append(Entries("transition", row, variable("ar_partial")))
            guess = 0.5 * np.eye(self.ar)[0]
            unknowns.append(Unknown("ar_partial", "correlation", prior["ar"], guess, dims=("lag",)))
            derived["ar"], coords["lag"] = (("lag",), self._coefficients), range(1, self.ar + 1)
        if self.terms:
            entries.append(Entries("coef", slice(None), variable("coef")))
            guess, scale = _rough_coefficients(series, self.centre, spread[0])
            unknowns.append(Unknown("coef", "real", prior["coef"], guess, scale, ("term",)))
            coords["term"] = self.terms
        shown = {name: np.eye(self.states)[first] for name, first in firsts.items()}
        known = self._known(prior)
        return Layout(known, entries, unknowns, shown, derived, coords, self.ar, self.centre)

    def _known(self, prior: Mapping[str, Any]) -> dict[str, Array]:
        m, firsts = self.states, self.firsts
        transition, root, start = np.eye(m, k=-1), np.zeros((m, m)), np.zeros(m)
        observation = np.zeros((1, m))
        for name, first in firsts.items():
            transition[first], observation[0, first] = 0.0, name != "trend"
        transition[0, 0], root[0, 0] = 1.0, prior["initial_level"].sigma
        if self.trend:
            transition[:2, 1] = 1.0
            start[1], root[1, 1] = prior["initial_trend"].mu, prior["initial_trend"].sigma
        if self.seasonal:
            block = slice(firsts["seasonal"], firsts["seasonal"] + self.seasonal - 1)
            transition[block.start, block] = -1.0
            # Independent effects, less their mean: no season is special.
            exchangeable = np.linalg.cholesky(np.eye(self.seasonal - 1) - 1 / self.seasonal)
            root[block, block] = prior["initial_seasonal"].sigma * exchangeable
        return {
            "transition": transition,
            "process_root": np.zeros((m, m)),
            "start_root": root,
            "observation": observation,
            "drift": np.zeros(m),
            "start": start,
            # The level's state is measured from its prior mean, so a large offset costs no digits.
            "offset": np.array([prior["initial_level"].mu]),
            "noise_sd": np.zeros(1),
            "coef": np.zeros(len(self.terms)),
        }

    def _coefficients(self, values: Mapping[str, Any], xp: Any) -> Any:
        partials = values["ar_partial"]
        found = partials[..., :1]
        for lag in range(1, self.ar):
            last = partials[..., lag : lag + 1]
            found = xp.concatenate([found - last * found[..., ::-1], last], axis=-1)
        return found


def components(series: Series, trend: Any, seasonal: Any, ar: Any) -> Components:
    """From a user's options, checked."""
    if len(columns := series.table.columns) > 1:
        raise DataError(
            f"y has {len(columns)} columns ({listing(columns)}). Pass the one to model, with any "
            "times as its index and any others as regressors=, or describe them all with "
            "system=kalman.System(...)."
        )
    if not isinstance(trend, bool | np.bool_):
        raise DataError(f"trend must be True or False, not {trend!r}.")
    if seasonal is not None and seasonal is not False:
        seasonal = limits.whole_number(
            "seasonal, the length of a cycle,", seasonal, 2, limits.DRAWS
        )
    order = limits.whole_number("ar", 0 if ar is None else ar, 0, MOST_LAGS)
    terms = series.regressors.columns if series.regressors else ()
    centre = series.inputs[series.table.has_data].mean(axis=0)
    cycle = int(seasonal or 0)
    found = Components(bool(trend), cycle, order, terms, centre, _keeps_local_time(series, cycle))
    _refuse_calendar_cycle(series, cycle)
    cure = "For a long cycle, give a few sines and cosines as regressors."
    limits.require_at_most("The number of states", found.states, limits.STATES, cure)
    if found.seasonal > len(series):
        raise DataError(
            f"A cycle of {seasonal} steps is longer than the {len(series)} times in the data."
        )
    values = series.table.values
    if np.nanmin(values) == np.nanmax(values):
        what = "has only one value" if series.table.has_data.sum() == 1 else "is constant"
        raise DataError(
            f"The series {columns[0]!r} {what}, so it shows no noise to learn. Give more data, or "
            "known variances with system=kalman.System(...)."
        )
    _refuse_confounded(series, found)
    return found


def _keeps_local_time(series: Series, cycle: int) -> bool:
    step, zone = fixed_length(series.step), getattr(series.table.index, "tz", None)
    return bool(cycle and zone and step and step < DAY and not (cycle * step) % DAY)


def _refuse_calendar_cycle(series: Series, cycle: int) -> None:
    """Refuse a day or a week that is counted as if nights and weekends were steps."""
    in_hours = str(series.step).startswith("hours") and cycle in (24, 168)
    if in_hours or (cycle == 7 and re.fullmatch("B|days .*", str(series.step))):
        raise DataError(
            f"The times keep to working {'hours' if in_hours else 'days'}, and only those are steps, "
            f"so seasonal={cycle} is not a {'day' if cycle == 24 else 'week'}. Count the rows in "
            f"one, or add the other times as gaps with y.asfreq({'h' if in_hours else 'D'!r})."
        )


def units(series: Series) -> tuple[Array, Array]:
    """Each series' sd, and the root mean square of its changes from one value to the next."""
    found = []
    for column in series.table.values.T:
        seen = column[~np.isnan(column)]
        fallback = abs(seen[0]) or 1.0
        step = np.sqrt(np.mean(np.diff(seen) ** 2)) if len(seen) > 1 else 0.0
        found.append((seen.std() if step else fallback, step or fallback))
    spread, steps = np.array(found).T
    return spread, steps


def _rough_coefficients(series: Series, centre: Array, spread: float) -> tuple[Array, Array]:
    """Least squares on the changes, which a wandering level does not mislead, and its errors."""
    rows = series.table.has_data
    inputs = series.inputs[rows] - centre
    changes, y = np.diff(inputs, axis=0), np.diff(series.table.values[rows, 0])
    norms = np.linalg.norm(changes, axis=0)
    norms = np.where(norms > 0, norms, 1.0)
    coef = np.linalg.lstsq(changes / norms, y)[0] / norms if len(y) else np.zeros(len(norms))
    left = np.sqrt(np.sum((y - changes @ coef) ** 2) / max(len(y) - len(coef), 1))
    return coef, (left if left > 1e-12 * spread else spread) / norms


def _refuse_confounded(series: Series, model: Components) -> None:
    inputs = series.inputs[series.table.has_data]
    if (constant := np.ptp(inputs, axis=0) == 0).any():
        raise DataError(
            f"The regressors {listing(np.array(model.terms)[constant])} are constant, so they "
            "cannot be told from the level. Leave them out."
        )
    if 1 < len(model.terms) < len(inputs) - 1:
        variances, axes = np.linalg.eigh(np.corrcoef(inputs.T))
        if (involved := (np.abs(axes[:, variances < 1e-13]) > 1e-4).any(axis=1)).any():
            raise DataError(
                f"The regressors {listing(np.array(model.terms)[involved])} are duplicated or "
                "collinear, so their effects cannot be told apart. Leave one out."
            )


def _refuse_noiseless(model: Components, series: Series) -> None:
    """Refuse data that the model fits with no noise at all: their posterior is improper."""
    times = np.flatnonzero(series.table.has_data)
    y = series.table.values[times, 0]
    table = np.column_stack([y, series.inputs[times], *[times] * model.trend])
    table -= table.mean(axis=0)
    seasons = np.unique(times % max(model.seasonal, 1), return_inverse=True)[1]
    for column in table.T:
        column -= (np.bincount(seasons, column) / np.bincount(seasons))[seasons]
    design = table[:, 1:] / np.maximum(np.linalg.norm(table[:, 1:], axis=0), 1e-300)
    coef, _, rank, _ = np.linalg.lstsq(design, table[:, 0])
    left = np.abs(table[:, 0] - design @ coef).max()
    if len(y) > rank + seasons.max() + 1 and left <= 1e-12 * np.ptp(y) + 1e-15 * np.abs(y).max():
        raise DataError(
            f"The series {series.table.columns[0]!r} follows {model.name} exactly, with no noise "
            "to learn. Give known variances with system=kalman.System(...), or every sigma a "
            "prior that keeps it from zero, such as priors.LogNormal."
        )
