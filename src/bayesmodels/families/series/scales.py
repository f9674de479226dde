"""The units of a series, and those that they imply for the parts of a system."""

from collections.abc import Mapping

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.times.series import Series
from bayesmodels.families.series.system import COVARIANCES, System


def units(series: Series) -> tuple[Array, Array]:
    """Return each series' sd, and the root mean square of its changes: (series,) each.

    A series that never changes takes the size of its value for both.
    """
    pairs = []
    for column in series.table.values.T:
        observed = column[~np.isnan(column)]
        fallback = abs(observed[0]) or 1.0
        step = np.sqrt(np.mean(np.diff(observed) ** 2)) if len(observed) > 1 else 0.0
        pairs.append((observed.std() if step else fallback, step or fallback))
    spread, steps = np.array(pairs).T
    return spread, steps


def typical_parts(system: System, series: Series) -> dict[str, tuple[Array, Array]]:
    """Return the centre and scale of each part's default prior or, for a covariance, of its sds'.

    They follow the data's units. A series has a `spread` (its sd), a `step` (its typical change)
    and a `size` (its distance from zero), and the observation matrix carries these over to the states.
    """
    spread, step = units(series)
    level = np.nanmean(series.table.values, axis=0)
    parts = system.in_full(len(spread))
    m = system.count_states(len(spread))
    observation, start = parts["observation"], np.zeros(m)
    if parts["observation_offset"] is not None:
        level = level - parts["observation_offset"]
    size = np.hypot(spread, level)
    if observation is None:
        known = [parts[name] for name in ("process_cov", "initial_cov") if parts[name] is not None]
        unit = np.sqrt(np.diag(known[0])) if known else np.ones(m)
        state_spread = state_step = state_size = np.where(unit > 0, unit, unit.max() or 1.0)
    else:
        # A state's unit is the change in it that would be seen, now or some steps later.
        visibility, later_loadings = np.abs(observation), observation
        for _ in range(m if parts["transition"] is not None else 0):
            if visibility.any(axis=0).all():
                break
            later_loadings = later_loadings @ parts["transition"]
            visibility = np.where(visibility.any(axis=0), visibility, np.abs(later_loadings))
        visibility = np.where(visibility.any(axis=0), visibility, visibility.max() or 1.0)
        state_spread, state_step, state_size = (
            1 / (visibility / unit[:, None]).max(axis=0) for unit in (spread, step, size)
        )
    loadings = np.outer(spread if parts["observation_offset"] is None else size, 1 / state_spread)
    return {
        "transition": (np.zeros((m, m)), np.outer(state_spread, 1 / state_spread)),
        "process_cov": (start, state_step),
        "observation": (np.zeros_like(loadings), loadings),
        "observation_cov": (np.zeros_like(step), step),
        "initial_mean": (start, 2.5 * state_size),
        "initial_cov": (start, state_spread),
        "transition_offset": (start, state_size),
        "observation_offset": (level, 10 * spread),
    }


def generic_parts(
    parts: Mapping[str, Array | None], typical: Mapping[str, tuple[Array, Array]]
) -> dict[str, Array]:
    """Return the parts in their typical units, with random values for those that are learned.

    Random values have no special pattern, so what is identified at them is so almost everywhere.
    """
    rng, generic = np.random.default_rng(0), {}
    state, series = typical["initial_cov"][1], typical["observation_cov"][1]
    scales = {
        "transition": np.outer(state, 1 / state),
        "process_cov": np.outer(state, state),
        "observation": np.outer(series, 1 / state),
        "observation_cov": np.outer(series, series),
    }
    for name, (_, scale) in typical.items():
        scale = scales.get(name, scale)
        if (known := parts[name]) is not None:
            generic[name] = known / scale if name in scales else known
        elif name in COVARIANCES:
            generic[name] = np.diag(rng.uniform(0.5, 2, len(scale)))
        else:
            generic[name] = rng.normal(size=scale.shape) / np.sqrt(len(state))
    return generic
