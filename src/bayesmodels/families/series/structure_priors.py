"""The priors that `auto` gives its state-space structures, which are tighter than those of `kalman.fit`.

The numbers here were set on half of the M3 series: see docs/forecasting.md.
"""

import numpy as np

from bayesmodels.data.times.series import Series
from bayesmodels.families.series.components import Harmonics
from bayesmodels.families.series.scales import units
from bayesmodels.families.series.structural import (
    StructuralModel,
    on_model_scale,
)
from bayesmodels.priors import Beta, HalfNormal, LogNormal, Normal, ScalarPrior

NOISE_SCALES = {"obs": 0.5, "level": 1.2, "seasonal": 0.1, "ar": 0.7}
"""The scales of the noises' half-normal priors, in typical steps. Larger ones widen the forecasts."""
FIRST_TREND = 0.7
"""The prior sd of the first slope, in typical steps. A smaller one shrinks trends harder."""
FIRST_SEASON = 0.7
"""The least prior sd of the first seasonal effects, in the series' raw steps."""
# The next two are indexed by whether the scale is the log. There a trend is exponential growth,
# which seldom lasts, so it wanders less and dies away sooner.
TREND_NOISE = {False: 0.3, True: 0.15}
DAMPING = {False: Beta(6, 2), True: Beta(5, 3)}
LASTING_LOG_STEP = 0.25
"""A series may jump about by any factor, but the log of its level seldom moves by more in a step."""
ROUNDING = 1e-6
"""The least noise of a series that shows none, as a share of its steps."""


def tight_priors(specification: StructuralModel, raw: Series) -> dict[str, ScalarPrior]:
    """Return a structure's priors, in the units of the changes that it leaves unexplained."""
    series = on_model_scale(raw, specification.log)
    prior = dict[str, ScalarPrior]()
    step = _unexplained_step(specification, series)
    raw_step = float(units(series)[1][0])
    scales = NOISE_SCALES | {"trend": TREND_NOISE[specification.log]}
    level_step = min(step, LASTING_LOG_STEP + _average_slope(series)) if specification.log else step
    # What is too large a step for the level is put down to the observations' noise.
    prior["sigma_obs"] = HalfNormal(scales["obs"] * (2 * step - level_step))
    for part in specification.parts:
        kind = part.name.partition("_")[0]
        scale = scales.get(kind, 0.0) * (level_step if kind in ("level", "trend") else step)
        if isinstance(part, Harmonics):
            size = max(FIRST_SEASON * raw_step, _seasonal_sd(series, part.period))
            prior[f"initial_{part.name}"] = Normal(0, size)
            scale *= min(1, 12 / part.period) ** 0.5  # so much change in a cycle, however long
        if part.noisy:
            prior[f"sigma_{part.name}"] = HalfNormal(scale)
    if specification.trend:
        prior["initial_trend"] = Normal(0, FIRST_TREND * level_step)
    if specification.trend == "damped":
        prior["damping"] = DAMPING[specification.log]
    return prior


def hidden_noise(specification: StructuralModel, series: Series) -> LogNormal:
    """Return the prior of the noises in a series that shows none.

    A few rounded values can agree by chance. Each row that the structure did not need halves
    the noise that could be hidden so.
    """
    rows = int(series.table.has_data.sum())
    spare = rows - 1 - bool(specification.trend) - specification.fixed_effects(series).shape[1]
    share = max(ROUNDING, 0.5 ** max(spare, 1))
    return LogNormal(np.log(share * units(series)[1][0]), 0.3 / rows**0.5)


def _unexplained_step(specification: StructuralModel, series: Series) -> float:
    """Return the root mean square of the changes that fixed seasons and the regressors would leave."""
    changes = np.diff(series.table.values[series.table.has_data, 0])
    design = np.column_stack(
        [np.ones(len(changes)), np.diff(specification.fixed_effects(series), axis=0)]
    )
    design /= np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    coef, _, rank, _ = np.linalg.lstsq(design, changes, rcond=1e-9)
    residuals, drift = changes - design @ coef, design[0, 0] * coef[0]
    # A twentieth of a row with the raw changes' variance is added, to keep it from zero.
    variance = (residuals @ residuals + 0.05 * np.mean(changes**2)) / (len(changes) - rank + 0.05)
    return float(np.sqrt(variance + min(drift**2, np.mean(changes**2))))


def _average_slope(series: Series) -> float:
    """Return the absolute slope of a straight line through the series."""
    times = np.flatnonzero(series.table.has_data)
    return float(abs(np.polyfit(times, series.table.values[times, 0], 1)[0]))


def _seasonal_sd(series: Series, period: float) -> float:
    """Estimate roughly the sd of a season, from the changes over half of its period."""
    y, half = series.table.values[:, 0], int(period // 2)
    changes = (y[half:] - y[:-half])[~np.isnan(y[half:] + y[:-half])]
    return float(changes.std() / 2 if len(changes) > 1 else np.nanstd(y))
