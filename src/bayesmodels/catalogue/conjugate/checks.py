"""Whether one rate or chance, or one for each group, is enough for these rows."""

import numpy as np

from bayesmodels.catalogue.conjugate.problem import PairProblem
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.results.checks import Statistic, measured, some_of

_PRIOR = ("The prior holds the estimate away from the data. Try a wider one.",) * 2
_COUNTS = "glm.fit with family='negative_binomial'"
_CHANCES = "a group for each row (groups=), or glm.fit with family='binomial' and predictors"
_WAITS = "Try glm.fit with family='gamma'."
ADVICE = {
    "Poisson": {
        "dispersion": (
            "The counts are more regular than Poisson counts, so the interval is too wide.",
            f"The counts vary more than one rate allows, so the interval is too narrow. Try {_COUNTS}.",
        ),
        "zeros": (
            "There are too few zeros. If rows with none were left out, put them back.",
            f"There are too many zeros. Try {_COUNTS} or 'zero_inflated_poisson'.",
        ),
    },
    "Binomial": {
        "dispersion": (
            "The rows agree more closely than chance allows. Check that the trials are independent.",
            f"The rows differ more than chance allows, so intervals are too narrow. Try {_CHANCES}.",
        ),
    },
    "Exponential": {
        "dispersion": (
            f"The waits are more regular than those between random events. {_WAITS}",
            f"The waits vary more than one rate allows. {_WAITS}",
        ),
    },
}


def statistics(problem: PairProblem, draws: Draws, rng: np.random.Generator) -> list[Statistic]:
    """The mean for each unit of size, the variance as a multiple of the model's, and the zeros."""
    some = some_of(problem, rng)
    family, sizes = problem.flat.family, some.data.sizes
    groups = np.zeros(len(sizes)) if some.data.groups is None else some.data.groups
    groups = np.unique(groups, return_inverse=True)[1]
    totals = np.bincount(groups, sizes)
    # Single trials, or a single row in each group, say nothing of the variance.
    spare = (len(sizes) - len(totals)) * (family != "Binomial" or sizes.max() > 1)

    def measure(tables: Array) -> dict[str, Array]:
        y = tables[..., 0]
        mean = (np.array([np.bincount(groups, each) for each in y]) / totals)[:, groups]
        unit = {"Poisson": mean, "Binomial": mean * (1 - mean), "Exponential": mean**2}[family]
        squares = np.nansum((y - mean * sizes) ** 2 / (unit * sizes), axis=1)
        return {
            "level": y.sum(axis=1) / sizes.sum(),
            "dispersion": squares / (spare or np.nan),
            "zeros": np.mean(y == 0, axis=1),
        }

    found, advice = measured(measure, some, draws, rng), {"level": _PRIOR, **ADVICE[family]}
    return [Statistic(name, *found[name], *advice[name]) for name in advice]
