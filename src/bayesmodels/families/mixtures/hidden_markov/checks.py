"""Whether a series looks like those that a fitted hidden Markov model gives."""

from collections.abc import Iterator

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.families.mixtures.components import Categorical
from bayesmodels.families.mixtures.hidden_markov.problem import HiddenMarkovProblem
from bayesmodels.results import checks

MOST_CELLS = 4000
"""Only the start of a longer series is checked, so that printing a fit stays quick."""
LONG_LAGS = range(5, 45, 5)
"""The lags whose mean autocorrelation shows a memory that is longer than the states'."""


def statistics(
    problem: HiddenMarkovProblem, draws: Draws, has_larger: bool, rng: np.random.Generator
) -> Iterator[checks.Statistic]:
    """Check each column's shape and memory. `has_larger` is whether more states were weighed."""
    component = problem.component
    times = problem.times[: MOST_CELLS // len(component.predicted_columns)]
    head = problem.with_data(problem.data.head(int(times[-1]) + 1))
    sequence = np.cumsum(head.data.is_first)

    def measure(tables: Array) -> dict[str, Array]:
        values = np.full((len(tables), len(sequence), len(component.predicted_columns)), np.nan)
        values[:, times] = component.as_predicted(tables)
        shape = checks.column_moments(values)
        centred = values - shape["level"][:, None]
        memory = {
            "serial correlation": _autocorrelation(centred, sequence, range(1, 2)),
            "long memory": _autocorrelation(centred, sequence, LONG_LAGS),
        }
        if isinstance(component, Categorical):
            return memory | {"level": shape["level"]}
        sizes = np.abs(centred) - np.nanmean(np.abs(centred), axis=1, keepdims=True)
        return memory | {"changing spread": _autocorrelation(sizes, sequence, LONG_LAGS)} | shape

    advice = _advice(problem, has_larger)
    things = [repr(name) for name in component.predicted_columns]
    for name, (observed, simulated) in checks.measured(measure, head, draws, rng).items():
        yield checks.Statistic(name, observed, simulated, *advice[name], things)


def _autocorrelation(centred: Array, sequence: Array, lags: range) -> Array:
    """The mean autocorrelation at these lags within sequences, for (data sets, times, columns)."""
    is_present, filled = ~np.isnan(centred[0]), np.nan_to_num(centred)
    products, pairs = np.zeros(filled.shape[::2]), np.zeros(filled.shape[2])
    for lag in lags:
        is_pair = (
            is_present[lag:] & is_present[:-lag] & (sequence[lag:] == sequence[:-lag])[:, None]
        )
        products += np.einsum("stc,stc->sc", filled[:, lag:] * is_pair, filled[:, :-lag])
        pairs += is_pair.sum(axis=0)
    return products / pairs * is_present.sum(axis=0) / np.einsum("stc,stc->sc", filled, filled)


def _advice(problem: HiddenMarkovProblem, has_larger: bool) -> dict[str, tuple[str, str]]:
    """For each check, the advice when its statistic is too low, and when it is too high."""
    kind = problem.component.name
    more = "" if has_larger else f" Try k={problem.k + 1}."
    drift = "" if kind == "categorical" else " If it drifts, or has a season, try kalman.auto."
    tails = " Try components='student_t'." if kind == "normal" else more
    return checks.GENERAL_ADVICE | {
        "serial correlation": (
            f"Neighbouring values of {{}} are less alike than the model says.{more}",
            f"Neighbouring values of {{}} are more alike than their states explain.{more}{drift}",
        ),
        "long memory": (
            "",
            f"Values of {{}} stay alike for longer than the states last.{more}{drift}",
        ),
        "changing spread": (
            "",
            f"The spread of {{}} changes more slowly than the states do.{more}",
        ),
        "skew": (
            f"{{}} has more very low values than the model expects.{more}",
            f"{{}} has more very high values than the model expects.{more}",
        ),
        "tails": (
            f"{{}} has fewer extreme values than the model expects.{more}",
            f"{{}} has more outliers than the model expects. Look for errors in it.{tails}",
        ),
    }
