"""Posterior predictive checks of whether one rate or chance, or one for each group, fits the rows."""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.families.conjugate.problem import PairProblem
from bayesmodels.results.checks import Statistic, measured, on_sampled_rows


class _Cures(NamedTuple):
    """What to tell the user when the data's statistic is below, or above, its replicates."""

    too_low: str
    too_high: str


_WIDER_PRIOR = "The prior holds the estimate away from the data. Try a wider one."
_COUNT_MODEL = "glm.fit with family='negative_binomial'"
_WAIT_MODEL = "glm.fit with family='gamma'"
ADVICE = {
    "Poisson": {
        "dispersion": _Cures(
            "The counts are more regular than Poisson counts, so the interval is too wide.",
            "The counts vary more than one rate allows, so the interval is too narrow. "
            f"Try {_COUNT_MODEL}.",
        ),
        "zeros": _Cures(
            "There are too few zeros. If rows with none were left out, put them back.",
            f"There are too many zeros. Try {_COUNT_MODEL} or 'zero_inflated_poisson'.",
        ),
    },
    "Binomial": {
        "dispersion": _Cures(
            "The rows agree more closely than chance allows. Check that the trials are independent.",
            "The rows differ more than chance allows, so intervals are too narrow. Try a group for "
            "each row (groups=), or glm.fit with family='binomial' and predictors.",
        ),
    },
    "Exponential": {
        "dispersion": _Cures(
            f"The waits are more regular than those between random events. Try {_WAIT_MODEL}.",
            f"The waits vary more than one rate allows. Try {_WAIT_MODEL}.",
        ),
    },
}
"""For each likelihood, the statistics to check besides the level, with their advice."""

VARIANCE_FUNCTIONS = {
    "Poisson": lambda mean: mean,
    "Binomial": lambda mean: mean * (1 - mean),
    "Exponential": lambda mean: mean**2,
}
"""The variance of a row of size one, as a function of its mean."""


def check_statistics(
    problem: PairProblem, draws: Draws, rng: np.random.Generator
) -> list[Statistic]:
    """Measure the data and their replicates, on a sample of the rows if there are many.

    "level" is the mean for each unit of size. "dispersion" is Pearson's chi-square about each
    group's own mean, over its degrees of freedom. "zeros" is the share of rows that are zero.
    """
    sampled = on_sampled_rows(problem, rng)
    family, sizes = problem.flat.family, sampled.data.sizes
    groups = np.zeros(len(sizes)) if sampled.data.groups is None else sampled.data.groups
    groups = np.unique(groups, return_inverse=True)[1]
    group_sizes = np.bincount(groups, sizes)
    # Single trials, or a single row in each group, say nothing of the variance.
    single_trials = family == "Binomial" and sizes.max() <= 1
    residual_df = 0 if single_trials else len(sizes) - len(group_sizes)

    def measure(tables: Array) -> dict[str, Array]:
        y = tables[..., 0]  # (data sets, rows)
        group_totals = np.array([np.bincount(groups, data_set) for data_set in y])
        mean = (group_totals / group_sizes)[:, groups]
        variance = VARIANCE_FUNCTIONS[family](mean) * sizes
        chi_square = np.nansum((y - mean * sizes) ** 2 / variance, axis=1)
        return {
            "level": y.sum(axis=1) / sizes.sum(),
            "dispersion": chi_square / (residual_df or np.nan),
            "zeros": np.mean(y == 0, axis=1),
        }

    values = measured(measure, sampled, draws, rng)
    advice = {"level": _Cures(_WIDER_PRIOR, _WIDER_PRIOR), **ADVICE[family]}
    return [Statistic(name, *values[name], *advice[name]) for name in advice]
