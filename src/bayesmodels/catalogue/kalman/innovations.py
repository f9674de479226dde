"""Checks of the errors of one-step forecasts, which the model says are independent and normal."""

from collections.abc import Iterator

import numpy as np

from bayesmodels.catalogue.kalman.advice import advice
from bayesmodels.catalogue.kalman.problem import KalmanProblem
from bayesmodels.catalogue.kalman.structural import Components
from bayesmodels.core.arrays import Array, Draws, blocks, thin
from bayesmodels.data.steps import calendar_periods
from bayesmodels.results.checks import REPLICATES, Statistic, shape_of

FEWEST_ROWS, MOST_LAGS, CHECKED_DRAWS = 8, 10, 25


def statistics(
    problem: KalmanProblem, draws: Draws, rng: np.random.Generator
) -> Iterator[Statistic]:
    """Each is its median over some draws, against that of normal noise with the same gaps."""
    from bayesmodels.catalogue.kalman import states

    passes, table = problem.passes, problem.data.table
    errors = np.array(
        [states.innovations(*each) for each in passes.given(thin(draws, CHECKED_DRAWS))]
    )
    errors = passes.as_observed(errors, table.index)
    # The first rows only settle the states, whose prior is wide.
    is_structural = isinstance(problem.form, Components)
    settling = len(passes.layout.known.start) - passes.layout.lags if is_structural else 1
    if len(problem.times) < settling + FEWEST_ROWS:
        return
    errors = errors[:, problem.times[settling] : problem.times[-1] + 1]
    gaps, periods = np.isnan(errors[0]), calendar_periods(table.index, problem.data.step)
    lags = [round(period) for period in periods if period < len(gaps) / 2]
    with np.errstate(all="ignore"):
        observed = _measure(errors, lags)
        simulated = [
            _measure(
                np.where(gaps, np.nan, rng.normal(size=(some.stop - some.start, *gaps.shape))), lags
            )
            for some in blocks(REPLICATES, gaps.size)
        ]
    cures = advice(problem)
    for name, values in observed.items():
        copies, things = (
            np.vstack([each[name] for each in simulated]),
            list(map(repr, table.columns)),
        )
        yield Statistic(name, np.median(values, axis=0), copies, *cures[name], things)


def _measure(errors: Array, seasons: list[int]) -> dict[str, Array]:
    """From (data sets, times, series), each statistic as (data sets, series)."""
    shape, seen = shape_of(errors), ~np.isnan(errors[0])
    unit = np.nan_to_num((errors - shape["level"][:, None]) / shape["dispersion"][:, None])

    def ljung_box(lags: range | list[int]) -> Array:
        pairs = [np.maximum(np.sum(seen[lag:] & seen[:-lag], axis=0), 1) for lag in lags]
        sums = [np.einsum("dts,dts->ds", unit[:, lag:], unit[:, :-lag]) for lag in lags]
        return np.sum(np.square(sums) / np.array(pairs)[:, None], axis=0)

    place = np.cumsum(seen, axis=0) / seen.sum(axis=0)
    early, late = (np.sum(unit**2 * part, axis=1) for part in (place <= 1 / 3, place > 2 / 3))
    return {
        "bias": shape["level"],
        "dispersion": shape["dispersion"],
        "autocorrelation": ljung_box(range(1, 1 + int(np.clip(len(seen) // 5, 1, MOST_LAGS)))),
        **({"season": ljung_box(seasons)} if seasons else {}),
        "changing noise": np.log(late / early),
        "tails": shape["tails"],
    }
