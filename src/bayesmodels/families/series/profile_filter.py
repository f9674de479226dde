"""A filter for seasons that have a value at each time of the day and of the week.

A series of half-hours has 48 + 336 such values, which are too many states for the Kalman filter. So
each keeps only its own mean and variance, and one error drives them all, as in the double seasonal
exponential smoothing of Taylor (2003). With variances in units of the error's own,

    error = y - level - short - long              F = 1 + var(short) + var(long)
    short += error var(short) / F                 var(short) += change^2 - var(short)^2 / F

and likewise for `long`, while level += level_gain error / F. So a value is at first a running mean, and
later an exponentially weighted one. The scaled errors, error / sqrt(F noise), follow an ARMA(2, 1)
process. That has a Kalman filter of two states, which makes forecasts widen over a gap.

The filter starts after the first cycle, which `first_profiles` turns into its state.
These recursions define the model: its likelihood is the product of their one-step normal densities.
A step takes the same time however long the seasons are.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import inlined, kernel

LEAST_NOISE = 0.01
"""Added to the relative noise of a time of day, so that one which is always zero has a finite density."""
UNSEEN_VARIANCE = 100.0
"""That of a time of day which the first cycle lacks: so wide that its first value all but settles it."""
FIRST_VISITS = 4.0
"""The noise of a time of day starts as the series' own, which counts for so many days."""
MOST_VISITS = 30.0
"""It then follows about the last month."""


class Settings(NamedTuple):
    """The parameters, as numbers, arrays over draws, or PyTensor variables."""

    ar_1: Any
    ar_2: Any
    ma: Any
    shock_variance: Any
    level_gain: Any
    short_change: Any
    """The variance that a value of the shorter season gains in each of its cycles."""
    long_change: Any
    noise_precision: Any
    """One over the squared unit of `Slot.noise`, or zero if the noise is the same at all times of day."""


class Recent(NamedTuple):
    """The level, and the means and covariances of the two ARMA states, of which the first is seen."""

    level: Any
    error: Any
    carried: Any
    error_variance: Any
    covariance: Any
    carried_variance: Any


class Slot(NamedTuple):
    """What is known of one time of the day (the shorter season) and of the week (the longer)."""

    short: Any
    short_variance: Any
    noise: Any
    """The mean square of the errors at this time of day, relative to that of the series' changes."""
    visits: Any
    long: Any
    long_variance: Any


SHORT_FIELDS = 4
"""How many of a slot's first fields belong to the shorter season."""


def first_profiles(
    deviations: Any, slots: Array, sizes: tuple[int, int], long_variance: Any, xp: ModuleType
) -> tuple[Any, Any]:
    """Return the fields of every slot given the first cycle: (..., sizes[0], 4) and (..., sizes[1], 2).

    `deviations`, (..., rows), are that cycle's values less the level, and `slots`, (rows, 2), their places.
    The shorter profile is their mean at each time of day. The longer has the prior variance
    `long_variance`, (..., 1), and so takes the share v / (v + 1) of what is left. The two variances add
    up to the posterior variance of their sum.
    """
    visits = np.bincount(slots[:, 0], minlength=sizes[0])
    is_seen = np.bincount(slots[:, 1], minlength=sizes[1]) > 0
    # Each slot's rows, padded with a last one that holds zero, so that sums need only indexing.
    short_rows, long_rows = (_rows_by_slot(slots[:, i], sizes[i]) for i in (0, 1))
    zero, share = 0 * long_variance, long_variance / (long_variance + 1)
    short = xp.concatenate([deviations, zero], axis=-1)[..., short_rows].sum(axis=-1)
    short = short / np.maximum(visits, 1)
    left = xp.concatenate([deviations - short[..., slots[:, 0]], zero], axis=-1)
    long = share * left[..., long_rows[:, 0]]
    short_variance = (1 - share) / np.maximum(visits, 1) + UNSEEN_VARIANCE * (visits == 0)
    fields = short, short_variance, 0 * short + 1 - LEAST_NOISE, 0 * short + FIRST_VISITS
    long_fields = long, is_seen * share + ~is_seen * long_variance
    return xp.stack(fields, axis=-1), xp.stack(long_fields, axis=-1)


def _rows_by_slot(slots: Array, size: int) -> Array:
    """List the rows in each slot, (size, most rows in one), padded with the number of rows."""
    place = pd.Series(slots).groupby(slots).cumcount().to_numpy()
    rows = np.full((size, place.max() + 1), len(slots))
    rows[slots, place] = np.arange(len(slots))
    return rows


def stationary_start(settings: Settings, level: Any) -> Recent:
    """Return the state before any row, in which the errors have their stationary distribution."""
    ar_1, ar_2, ma, shock = settings[:4]
    variance = shock * ((1 - ar_2) * (1 + ma**2) + 2 * ar_1 * ma)
    variance = variance / ((1 + ar_2) * ((1 - ar_2) ** 2 - ar_1**2))
    autocovariance = (ar_1 * variance + ma * shock) / (1 - ar_2)
    covariance, carried = ar_2 * autocovariance + ma * shock, ar_2**2 * variance + ma**2 * shock
    return Recent(level, 0 * ma, 0 * ma, variance, covariance, carried)


def forecast_of(recent: Recent, slot: Slot) -> tuple[Any, Any, Any]:
    """Return the mean and sd of the next value, and the scale of its error, sqrt(F noise)."""
    scale = np.sqrt((1 + slot.short_variance + slot.long_variance) * (LEAST_NOISE + slot.noise))
    mean = recent.level + slot.short + slot.long + scale * recent.error
    return mean, scale * np.sqrt(recent.error_variance), scale


def after(
    recent: Recent, slot: Slot, settings: Settings, surprise: Any, seen: Any
) -> tuple[Recent, Slot]:
    """Return the state one step later.

    `surprise` is the scaled error less its forecast. At a gap both it and `seen` are zero.
    """
    ar_1, ar_2, ma, shock, level_gain, short_change, long_change, noise_precision = settings
    slope = recent.covariance / recent.error_variance
    scaled_error, carried = recent.error + surprise, recent.carried + slope * surprise
    variance, covariance = (1 - seen) * recent.error_variance, (1 - seen) * recent.covariance
    carried_variance = recent.carried_variance - seen * slope * recent.covariance

    share = seen / (1 + slot.short_variance + slot.long_variance)
    noise = LEAST_NOISE + slot.noise
    error_share = scaled_error * np.sqrt(noise * share)  # error / F
    visits = slot.visits + seen * (slot.visits < MOST_VISITS)
    excess_noise = scaled_error**2 * noise * noise_precision - slot.noise
    return Recent(
        recent.level + level_gain * error_share,
        ar_1 * scaled_error + carried,
        ar_2 * scaled_error,
        ar_1**2 * variance + 2 * ar_1 * covariance + carried_variance + shock,
        ar_2 * (ar_1 * variance + covariance) + ma * shock,
        ar_2**2 * variance + ma**2 * shock,
    ), Slot(
        slot.short + slot.short_variance * error_share,
        slot.short_variance * (1 - slot.short_variance * share) + short_change,
        slot.noise + seen * (noise_precision > 0) * excess_noise / visits,
        visits,
        slot.long + slot.long_variance * error_share,
        slot.long_variance * (1 - slot.long_variance * share) + long_change,
    )


class Filters(NamedTuple):
    """One filter for each draw. The last axis of each array holds the fields of the class named."""

    settings: Array
    """`Settings`: (draws, 8)."""
    recent: Array
    """`Recent`: (draws, 6)."""
    short: Array
    """The first fields of each `Slot`: (draws, shorter period, 4)."""
    long: Array
    """Its last fields: (draws, longer period, 2)."""

    def copies(self, count: int = 1) -> "Filters":
        """Return so many copies of each filter, which can run on without changing these."""
        return Filters._make(np.repeat(part, count, axis=0) for part in self)

    def advance(
        self, values: Array, slots: Array, simulate: bool = False, parts: bool = False
    ) -> Array:
        """Move the filters on, in place, through (draws, times) values that are NaN at gaps.

        `slots`, (times, 2), are each time's places in the two seasons. To `simulate`, the values are
        standard normal shocks instead. It returns the mean and sd of each one-step forecast and, with
        `parts`, the level and the two seasons after each time: (2 or 5, draws, times).
        """
        out = np.empty((5 if parts else 2, *values.shape))
        _advance(self, np.ascontiguousarray(values), np.ascontiguousarray(slots), simulate, out)
        return out


_forecast_of, _after = inlined(forecast_of), inlined(after)


@kernel
def _advance(filters: Filters, values: Array, slots: Array, simulate: bool, out: Array) -> None:
    for draw in range(len(values)):
        s, r = filters.settings[draw], filters.recent[draw]
        settings = Settings(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7])
        recent = Recent(r[0], r[1], r[2], r[3], r[4], r[5])
        short, long = filters.short[draw], filters.long[draw]
        for t in range(len(slots)):
            i, j, value = slots[t, 0], slots[t, 1], values[draw, t]
            slot = Slot(short[i, 0], short[i, 1], short[i, 2], short[i, 3], long[j, 0], long[j, 1])
            mean, sd, scale = _forecast_of(recent, slot)
            seen = 0.0 if np.isnan(value) else 1.0
            deviation = sd * value if simulate else value - mean
            recent, slot = _after(recent, slot, settings, deviation / scale if seen else 0.0, seen)
            short[i, 0], short[i, 1], short[i, 2], short[i, 3], long[j, 0], long[j, 1] = slot
            out[0, draw, t], out[1, draw, t] = mean, sd
            if len(out) > 2:
                out[2, draw, t], out[3, draw, t] = recent.level, slot.short
                out[4, draw, t] = slot.long
        r[0], r[1], r[2], r[3], r[4], r[5] = recent
