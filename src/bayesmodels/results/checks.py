"""Posterior predictive checks: statistics of the data, against what the model would give."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import BLOCK_CELLS, Array, Draws, blocks, count_draws, take
from bayesmodels.problem import Problem

FALSE_ALARMS = 0.05
"""The chance that any check fails on data from the model. The checks share it equally."""
REPLICATES = 400
"""Enough to place the ends of ten two-sided checks."""
MOST_ROWS = 2000
"""Checks use at most so many random rows. They stay quick, and pass a misfit too slight to show in these."""
MOST_CELLS = 8000
"""A wide table gets fewer rows, so that its replicates cost no more."""
LEAST_ROWS = 30
"""However wide the table, with fewer rows its skew and tails would say little."""
LEAST_FOR_SHAPE = 8
"""The values that a column needs for its skew and tails to be checked."""
MOST_PRINTED = 2
"""The failed checks that a printed fit explains. One fault often fails several, with much the same cure."""
COLUMNS = {"observed": float, "lower": float, "upper": float, "ok": bool, "advice": str}

type Advice = str | Sequence[str]
"""One text, or one for each of the things that a statistic is measured on."""


@dataclass(frozen=True, eq=False)
class Statistic:
    """One check. A family gives these from `Fit._statistics`.

    It may be measured on several things, such as columns. The check is then of the one that is
    furthest out, with limits that allow for that choice.
    """

    name: str
    observed: float | Array
    """The statistic of the data: a number, or (things,). What is NaN is not checked."""
    simulated: Array
    """The same on data from the model: (REPLICATES,), or (REPLICATES, things)."""
    too_low: Advice = ""
    too_high: Advice = ""
    """What it means to be beyond that limit, and the model to try. Without it, there is no limit."""
    things: Sequence[str] = ()
    """What `{}` in the advice stands for, for each thing."""


def table(statistics: Iterable[Statistic]) -> pd.DataFrame:
    """Judge each statistic that is defined for these data, and give it a row."""
    defined = [statistic for statistic in statistics if _defined(statistic).any()]
    rows = [_judged(statistic, FALSE_ALARMS / len(defined)) for statistic in defined]
    names = pd.Index([statistic.name for statistic in defined], name="check", dtype=str)
    return pd.DataFrame(rows, names, list(COLUMNS)).astype(COLUMNS)


def failures(checks: pd.DataFrame) -> tuple[str, ...]:
    """Write a sentence or two for each failed check in the table."""
    sentences = []
    for name, row in checks[~checks.ok].iterrows():
        observed, limits = texts(row)
        sentences.append(
            f"Failed check of {name} ({observed}, where the model expects {limits}). {row.advice}"
        )
    return tuple(sentences)


def brief_failures(checks: pd.DataFrame) -> tuple[str, ...]:
    """Write the first few `failures` in full, and only name the rest, so that they bury nothing."""
    rest = checks.index[~checks.ok][MOST_PRINTED:]
    return (
        *failures(checks)[:MOST_PRINTED],
        *(f"Failed check of {name}: see check()." for name in rest),
    )


def texts(row: pd.Series) -> tuple[str, str]:
    """Write a check's observed value and its limits, with enough digits to tell them apart."""
    values = row.observed + 0.0, row.lower + 0.0, row.upper + 0.0  # with no negative zero
    written = ([f"{value:.{digits}g}" for value in values] for digits in range(3, 18))
    observed, lower, upper = next(trio for trio in written if len(set(trio)) == len(set(values)))
    if np.isinf(row.lower) or np.isinf(row.upper):
        return observed, f"at most {upper}" if np.isinf(row.lower) else f"at least {lower}"
    return observed, f"{lower} to {upper}"


def replicate_draws(draws: Draws, count: int = REPLICATES) -> Draws:
    """Take `count` draws, evenly spread, and repeated if there are fewer."""
    return take(draws, np.linspace(0, count_draws(draws) - 1, count).round().astype(int))


def on_sampled_rows(problem: Problem, rng: np.random.Generator) -> Problem:
    """Return the problem on few enough random rows to be checked quickly, if it can be split."""
    rows, width = problem.observed.values.shape
    most = int(np.clip(MOST_CELLS // width, LEAST_ROWS, MOST_ROWS))
    if rows <= most or not problem.independent or problem.data is None:
        return problem
    return problem.subset(np.sort(rng.choice(rows, most, replace=False)))


def measured(
    measure: Callable[[Array], Mapping[str, Array]],
    problem: Problem,
    draws: Draws,
    rng: np.random.Generator,
) -> dict[str, tuple[Array, Array]]:
    """Apply `measure` to the data and to replicates with the same gaps, and return both by name.

    It takes (data sets, rows, columns), and gives arrays with the data sets along the first axis.
    """
    values, draws = problem.observed.as_modelled.astype(float), replicate_draws(draws)
    gaps, parts = np.isnan(values), []
    with np.errstate(all="ignore"):
        # A model with no unknowns has no draws to count, and gives one replicate at a time.
        for block in blocks(REPLICATES, values.size if draws else BLOCK_CELLS):
            block_draws = take(draws, block)
            replicates = problem.replicate(block_draws, rng).reshape(
                count_draws(block_draws), *values.shape
            )
            parts.append(measure(np.where(gaps, np.nan, replicates)))
        return {
            name: (observed[0], np.concatenate([part[name] for part in parts]))
            for name, observed in measure(values[None]).items()
        }


def column_moments(tables: Array) -> dict[str, Array]:
    """Return the mean, sd, skewness and kurtosis of each column of (data sets, rows, columns).

    Each is (data sets, columns). Gaps are left out, and a moment with too few values is NaN.
    """
    present = ~np.isnan(tables)
    count = present.sum(axis=1)
    level = np.where(present, tables, 0).sum(axis=1) / count
    deviations = np.where(present, tables - level[:, None], 0)
    sd = np.sqrt(np.einsum("src,src->sc", deviations, deviations) / count)
    z = deviations / np.where(sd > 1e-12 * np.abs(level), sd, np.inf)[:, None]
    squares, shape_count = z * z, np.where(count >= LEAST_FOR_SHAPE, count, np.nan)
    return {
        "level": level,
        "dispersion": np.where(count > 1, sd, np.nan),
        "skew": np.einsum("src,src->sc", squares, z) / shape_count,
        "tails": np.einsum("src,src->sc", squares, squares) / shape_count,
    }


GENERAL_ADVICE = {
    "level": ("The model puts {} too high. Check its prior.", "The model puts {} too low. Check its prior."),
    "dispersion": (
        "{} varies less than the model says. Check the prior of its spread.",
        "{} varies more than the model allows. Give it more spread, or a wider prior for that.",
    ),
    "skew": (
        "{} has more very low values than the model expects. Try a distribution with a longer left tail.",
        "{} has more very high values than the model expects. Try a distribution with a longer right tail.",
    ),
    "tails": (
        "{} has few extreme values, as when it is bounded or has clusters. Look for a factor.",
        "{} has more outliers than the model expects. Look for errors in it, or try heavier tails.",
    ),
    "zeros": (
        "{} has too few zeros for the model. If such rows were left out, truncate the model too.",
        "{} has too many zeros for the model. Give it more spread, or more chance of a zero, than it has.",
    ),
}  # fmt: skip
"""For each statistic of a column, the advice when it is too low and when it is too high."""


def column_statistics(
    problem: Problem,
    draws: Draws,
    rng: np.random.Generator,
    advice: Mapping[str, tuple[Advice, Advice]] = GENERAL_ADVICE,
) -> list[Statistic]:
    """Make the checks of each column's shape, which suit any model that can simulate its data."""

    def measure(tables: Array) -> dict[str, Array]:
        zeros = {"zeros": np.mean(tables == 0, axis=1)} if problem.observed.discrete else {}
        return column_moments(tables) | zeros

    columns = list(map(repr, problem.observed.columns))
    return [
        Statistic(name, observed, simulated, *advice[name], columns)
        for name, (observed, simulated) in measured(measure, problem, draws, rng).items()
        if name in advice
    ]


def _defined(statistic: Statistic) -> Array:
    """For each thing, whether its statistic is finite in the data and in over 90% of the replicates."""
    simulated = statistic.simulated.reshape(len(statistic.simulated), np.size(statistic.observed))
    return np.isfinite(statistic.observed) & (np.isfinite(simulated).mean(axis=0) > 0.9)


def _judged(statistic: Statistic, false_alarms: float) -> tuple[float, float, float, bool, str]:
    """Judge one statistic, with this probability of a false alarm, and return its row of the table.

    Each thing's statistic is standardised by its replicates. The most extreme in the data is then
    compared with the most extreme in each replicate, which allows for having looked at them all.
    """
    too_low, too_high, things = (
        statistic.too_low,
        statistic.too_high,
        np.flatnonzero(_defined(statistic)),
    )
    simulated = statistic.simulated.reshape(len(statistic.simulated), -1)[:, things]
    simulated = np.where(np.isfinite(simulated), simulated, np.nan)
    values = np.vstack([np.atleast_1d(statistic.observed)[things], simulated])
    centre = np.nanmedian(simulated, axis=0)
    spread = np.nanmean(np.abs(simulated - centre), axis=0)
    # A statistic that never varies in the replicates must still give a finite score.
    spread = np.maximum(spread, 1e-9 * np.abs(values[0] - centre) + 1e-12 * np.abs(centre) + 1e-300)
    z = np.nan_to_num((values - centre) / spread)
    worst = np.argmax(np.abs(z) if too_low and too_high else z if too_high else -z, axis=1)
    furthest, worst_in_data = z[np.arange(len(z)), worst], worst[0]
    tail = false_alarms / (2 if too_low and too_high else 1)
    # Weibull's rule makes the chance of a new value beyond an end exactly `tail`.
    ends = np.quantile(furthest[1:], [tail, 1 - tail], method="weibull")
    ends = np.where([bool(too_low), bool(too_high)], ends, [-np.inf, np.inf])
    advice = (
        too_low
        if furthest[0] < ends[0] - 1e-6
        else too_high
        if furthest[0] > ends[1] + 1e-6
        else ""
    )
    advice = advice if isinstance(advice, str) else advice[things[worst_in_data]]
    if statistic.things:
        advice = advice.replace("{}", statistic.things[things[worst_in_data]])
    observed, (lower, upper) = (
        values[0, worst_in_data],
        centre[worst_in_data] + spread[worst_in_data] * ends,
    )
    if not advice:  # a tie with an end is inside it, whatever the rounding
        lower, upper = min(lower, observed), max(upper, observed)
    return observed, lower, upper, not advice, advice
