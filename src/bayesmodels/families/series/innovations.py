"""Checks of the errors of one-step forecasts, which the model says are independent and normal."""

from collections.abc import Iterator

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks, thin
from bayesmodels.data.times.steps import calendar_periods
from bayesmodels.families.series.advice import advice
from bayesmodels.families.series.series_problem import SeriesProblem
from bayesmodels.results.checks import REPLICATES, Statistic, column_moments

FEWEST_ROWS = 8
"""With fewer innovations than this, no check could tell a fault from chance."""
MOST_LAGS = 10
"""The lags in the Ljung-Box statistic. More would dilute the first few, where most faults show."""
CHECKED_DRAWS = 25
"""Each costs a run of the filter, and the statistics vary little between draws."""


def statistics(
    problem: SeriesProblem, draws: Draws, rng: np.random.Generator
) -> Iterator[Statistic]:
    """Yield each check of the standardised innovations.

    The observed value is the median over a few draws. Its reference distribution comes from
    independent normal noise with the same gaps.
    """
    table = problem.data.table
    errors, settling = problem.innovations(thin(draws, CHECKED_DRAWS), rng)
    if len(problem.times) < settling + FEWEST_ROWS:
        return
    errors = errors[:, problem.times[settling] : problem.times[-1] + 1]
    gaps = np.isnan(errors[0])
    periods = calendar_periods(table.index, problem.data.step)
    lags = [round(period) for period in periods if period < len(gaps) / 2]
    with np.errstate(all="ignore"):
        observed = _measure(errors, lags)
        simulated = [
            _measure(
                np.where(gaps, np.nan, rng.normal(size=(block.stop - block.start, *gaps.shape))),
                lags,
            )
            for block in blocks(REPLICATES, gaps.size)
        ]
    remedies = advice(problem)
    for name, values in observed.items():
        replicated = np.vstack([measures[name] for measures in simulated])
        series_names = list(map(repr, table.columns))
        yield Statistic(name, np.median(values, axis=0), replicated, *remedies[name], series_names)


def _measure(errors: Array, seasons: list[int]) -> dict[str, Array]:
    """Compute each statistic, (data sets, series), of (data sets, times, series) innovations.

    `seasons` are the lags of the calendar's cycles. The noise's change is the log ratio of the sums
    of squares in the last third and the first.
    """
    shape, is_observed = column_moments(errors), ~np.isnan(errors[0])
    standardised = np.nan_to_num((errors - shape["level"][:, None]) / shape["dispersion"][:, None])

    def ljung_box(lags: range | list[int]) -> Array:
        pairs = [
            np.maximum(np.sum(is_observed[lag:] & is_observed[:-lag], axis=0), 1) for lag in lags
        ]
        sums = [
            np.einsum("dts,dts->ds", standardised[:, lag:], standardised[:, :-lag]) for lag in lags
        ]
        return np.sum(np.square(sums) / np.array(pairs)[:, None], axis=0)

    elapsed = np.cumsum(is_observed, axis=0) / is_observed.sum(axis=0)
    early, late = (
        np.sum(standardised**2 * part, axis=1) for part in (elapsed <= 1 / 3, elapsed > 2 / 3)
    )
    return {
        "bias": shape["level"],
        "dispersion": shape["dispersion"],
        "autocorrelation": ljung_box(
            range(1, 1 + int(np.clip(len(is_observed) // 5, 1, MOST_LAGS)))
        ),
        **({"season": ljung_box(seasons)} if seasons else {}),
        "changing noise": np.log(late / early),
        "tails": shape["tails"],
    }
