"""A filter for seasons that have a value at each time of the day and of the week.

A series of half-hours has 48 + 336 such values, which are too many states for the Kalman filter. So
each keeps only its own mean and variance, and one error drives them all, as in the double seasonal
exponential smoothing of Taylor (2003). With variances in units of the error's own,

    error = y - level - short - long              F = 1 + var(short) + var(long)
    short += error var(short) / F                 var(short) += change^2 - var(short)^2 / F

and likewise for `long`, while level += level_gain error / F. So a value is at first a running mean, and
later an exponentially weighted one. The scaled errors, error / (noise sqrt(F)), follow an AR(2)
process. That has a Kalman filter of two states, which makes forecasts widen over a gap. A moving average
term would fit a little better, but its root often cancels another, which makes the posterior a long ridge.

Over a gap the level gains the variance of the moves that were missed, which then counts in F too.

These recursions define the model: its likelihood is the product of their one-step normal densities.
A step takes the same time however long the seasons are. The gains do not depend on the values, so many
columns can be filtered at once: the series and its regressors, or simulated futures.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import inlined, inner, kernel


class Settings(NamedTuple):
    """The parameters. Here and in the next three classes, a field is a number or a PyTensor variable."""

    ar_1: Any
    ar_2: Any
    shock_variance: Any
    level_gain: Any
    missed_change: Any
    """The variance that the level gains at a gap: see `missed_change`."""
    short_change: Any
    """The variance that a value of the shorter season gains in each of its cycles."""
    long_change: Any


class Variances(NamedTuple):
    """The covariance of the two AR states, and the variances of the level and two seasonal values."""

    error: Any
    cross: Any
    carried: Any
    level: Any
    short: Any
    long: Any


class Means(NamedTuple):
    """The level, the two AR states, of which the first is seen, and this time's two seasonal values."""

    level: Any
    error: Any
    carried: Any
    short: Any
    long: Any


class Gains(NamedTuple):
    """The spread of one time's forecast, and how far its error moves each state."""

    sd: Any
    scale: Any
    """What a scaled error is multiplied by: noise sqrt(F)."""
    carried: Any
    level: Any
    short: Any
    long: Any


def missed_change(partials: Any, level_gain: Any) -> Any:
    """Return the variance that each unseen error adds to the level in the long run, over the error's own.

    Errors that go together move it further, by (1 + r) / (1 - r) for each of the (..., 2) partial
    autocorrelations r.
    """
    return level_gain**2 * ((1 + partials) / (1 - partials)).prod(axis=-1)


def stationary_covariance(settings: Settings) -> tuple[Any, Any, Any]:
    """Return the first three `Variances` before any error is seen."""
    ar_1, ar_2, shock = settings[:3]
    variance = shock * (1 - ar_2) / ((1 + ar_2) * ((1 - ar_2) ** 2 - ar_1**2))
    return variance, ar_2 * ar_1 * variance / (1 - ar_2), ar_2**2 * variance


def variance_step(
    variances: Variances, settings: Settings, noise: Any, seen: Any
) -> tuple[Gains, Variances]:
    """Return one time's gains, and the variances after it. The last arguments are as in `Schedule`."""
    ar_1, ar_2, shock, level_gain, missed_change, short_change, long_change = settings
    error, cross, carried, level, short, long = variances
    total = 1 + level + short + long
    scale, share, slope = noise * np.sqrt(total), seen / total, cross / error
    sd, per_error = scale * np.sqrt(error), scale * share
    gains = Gains(
        sd, scale, slope, (level_gain + level) * per_error, short * per_error, long * per_error
    )
    error, cross, carried = (1 - seen) * error, (1 - seen) * cross, carried - seen * slope * cross
    return gains, Variances(
        ar_1**2 * error + 2 * ar_1 * cross + carried + shock,
        ar_2 * (ar_1 * error + cross),
        ar_2**2 * error,
        level * (1 - level * share) + (1 - seen) * missed_change,
        short * (1 - short * share) + short_change,
        long * (1 - long * share) + long_change,
    )


def forecast_of(means: Means, gains: Gains) -> Any:
    """Return the mean of this time's value."""
    return means.level + means.short + means.long + gains.scale * means.error


def mean_step(means: Means, gains: Gains, settings: Settings, surprise: Any) -> Means:
    """Return the means one step later. `surprise` is the scaled error less its forecast, or zero at a gap."""
    scaled_error = means.error + surprise
    return Means(
        means.level + gains.level * scaled_error,
        settings.ar_1 * scaled_error + means.carried + gains.carried * surprise,
        settings.ar_2 * scaled_error,
        means.short + gains.short * scaled_error,
        means.long + gains.long * scaled_error,
    )


class Schedule(NamedTuple):
    """What the filter knows of each time, whatever the values."""

    places: Array
    """Where its two seasonal values are among the states: (times, 2)."""
    noise: Array
    """The relative size of its error: (times,)."""
    seen: Array
    """One, or zero at a gap or at a value that is to teach nothing: (times,)."""

    def at(self, times: slice) -> "Schedule":
        return Schedule._make(np.ascontiguousarray(part[times]) for part in self)


SHARED_STATES = 4
"""The places among the states for the first fields of `Variances` or `Means`. The seasonal values follow."""


class Filters(NamedTuple):
    """One filter for each draw."""

    settings: Array
    """(draws, 7)."""
    variances: Array
    """(draws, states)."""
    means: Array
    """(draws, states, columns)."""

    def copied(self, columns: int = 1) -> "Filters":
        """Return filters that can run on without changing these, with so many copies of their column."""
        return Filters(self.settings, self.variances.copy(), np.repeat(self.means, columns, axis=2))

    def advance(
        self, values: Array, schedule: Schedule, simulate: bool = False, parts: bool = False
    ) -> tuple[Array, Array]:
        """Move the filters on, in place, through (draws, times, columns) values.

        To `simulate`, the values are standard normal shocks instead. It returns each one-step forecast's
        mean, (draws, times, columns), and its sd, (draws, times). With `parts`, the second has three
        more entries on a last axis: the first column's level and two seasonal values after each time.
        """
        forecasts, spreads = (
            np.empty(values.shape),
            np.empty((*values.shape[:2], 4 if parts else 1)),
        )
        _advance(self, np.ascontiguousarray(values), schedule, simulate, forecasts, spreads)
        return forecasts, spreads if parts else spreads[..., 0]

    def cross_products(self, table: Array, schedule: Schedule) -> tuple[Array, Array]:
        """Filter one (times, columns) table under every draw, in place.

        It returns the sum of the logs of the forecasts' sds, (draws,), and the cross products of the
        columns' standardised innovations, (draws, columns, columns).
        """
        draws, columns = len(self.means), table.shape[1]
        log_sds, products = np.empty(draws), np.empty((draws, columns, columns))
        _cross_products(self, np.ascontiguousarray(table), schedule, log_sds, products)
        return log_sds, products


_variance_step, _forecast_of, _mean_step = map(inlined, (variance_step, forecast_of, mean_step))


@kernel
def _advance(
    filters: Filters,
    values: Array,
    schedule: Schedule,
    simulate: bool,
    forecasts: Array,
    spreads: Array,
) -> None:
    for draw in range(len(values)):
        _run(filters, draw, values[draw], schedule, simulate, forecasts[draw], spreads[draw])


@kernel
def _cross_products(
    filters: Filters, table: Array, schedule: Schedule, log_sds: Array, products: Array
) -> None:
    innovations, spreads = np.empty(table.shape), np.empty((len(table), 1))
    for draw in range(len(log_sds)):
        _run(filters, draw, table, schedule, False, innovations, spreads)
        log_sds[draw] = 0.0
        for t in range(len(table)):
            weight = schedule.seen[t] / spreads[t, 0]
            log_sds[draw] += schedule.seen[t] * np.log(spreads[t, 0])
            for column in range(table.shape[1]):
                innovations[t, column] = (table[t, column] - innovations[t, column]) * weight
        np.dot(innovations.T, innovations, products[draw])


@inner
def _run(
    filters: Filters,
    draw: int,
    values: Array,
    schedule: Schedule,
    simulate: bool,
    forecasts: Array,
    spreads: Array,
) -> None:
    """Move one draw's filter through (times, columns) values, which are finite even at gaps."""
    s, variances, means = filters.settings[draw], filters.variances[draw], filters.means[draw]
    settings = Settings(s[0], s[1], s[2], s[3], s[4], s[5], s[6])
    level, error, carried = means[0], means[1], means[2]
    for t in range(len(values)):
        i, j, seen = schedule.places[t, 0], schedule.places[t, 1], schedule.seen[t]
        before = Variances(
            variances[0], variances[1], variances[2], variances[3], variances[i], variances[j]
        )
        gains, after = _variance_step(before, settings, schedule.noise[t], seen)
        variances[0], variances[1], variances[2], variances[3] = after[:4]
        variances[i], variances[j] = after[4:]
        short, long, row, out = means[i], means[j], values[t], forecasts[t]
        per_value = seen * (gains.sd if simulate else 1.0) / gains.scale
        per_forecast = 0.0 if simulate else per_value
        for k in range(len(row)):
            state = Means(level[k], error[k], carried[k], short[k], long[k])
            out[k] = forecast = _forecast_of(state, gains)
            state = _mean_step(state, gains, settings, per_value * row[k] - per_forecast * forecast)
            level[k], error[k], carried[k], short[k], long[k] = state
        spreads[t, 0] = gains.sd
        if spreads.shape[1] > 1:
            spreads[t, 1], spreads[t, 2], spreads[t, 3] = level[0], short[0], long[0]
