"""The units of a series, and those that they imply for the parts of a system."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmodels.catalogue.kalman.system import COVARIANCES, System
from bayesmodels.core.arrays import Array
from bayesmodels.data.series import Series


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


def typical_parts(system: System, series: Series) -> dict[str, tuple[Array, Array]]:
    """For each part, the centre and the scale of its default prior; of its sds, if a covariance."""
    (spread, step), level = units(series), np.nanmean(series.table.values, axis=0)
    parts, m = system.in_full(len(spread)), system.count_states(len(spread))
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
        reach, later = np.abs(observation), observation
        for _ in range(m if parts["transition"] is not None else 0):
            if reach.any(axis=0).all():
                break
            later = later @ parts["transition"]
            reach = np.where(reach.any(axis=0), reach, np.abs(later))
        reach = np.where(reach.any(axis=0), reach, reach.max() or 1.0)
        state_spread, state_step, state_size = (
            1 / (reach / unit[:, None]).max(axis=0) for unit in (spread, step, size)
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
    parts: Mapping[str, Any], typical: Mapping[str, tuple[Array, Array]]
) -> dict[str, Array]:
    """The parts in their typical units, with values that have no special pattern where learned."""
    rng, found = np.random.default_rng(0), {}
    state, series = typical["initial_cov"][1], typical["observation_cov"][1]
    scales = {
        "transition": np.outer(state, 1 / state),
        "process_cov": np.outer(state, state),
        "observation": np.outer(series, 1 / state),
        "observation_cov": np.outer(series, series),
    }
    for name, (_, scale) in typical.items():
        scale = scales.get(name, scale)
        if parts[name] is not None:
            found[name] = parts[name] / scale if name in scales else parts[name]
        elif name in COVARIANCES:
            found[name] = np.diag(rng.uniform(0.5, 2, len(scale)))
        else:
            found[name] = rng.normal(size=scale.shape) / np.sqrt(len(state))
    return found
