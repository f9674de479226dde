"""A hidden Markov model in a file."""

from typing import Any

import numpy as np

from bayesmodels.core import limits
from bayesmodels.data.times.series import Series
from bayesmodels.families.mixtures.components import COMPONENTS, NormalComponent
from bayesmodels.families.mixtures.hidden_markov.options import MOST_STATES, completed_prior
from bayesmodels.families.mixtures.hidden_markov.problem import HiddenMarkovProblem
from bayesmodels.families.mixtures.hidden_markov.result import HiddenMarkovFit
from bayesmodels.families.mixtures.hidden_markov.sequences import (
    MOST_COLUMNS,
    MOST_LEVELS,
    Sequences,
)
from bayesmodels.files.data import Cells, labels, numbers, restore_table, store_table
from bayesmodels.files.document import Count, Part, Texts, read, require
from bayesmodels.files.entries import Entry, register


class HiddenMarkovOptions(Part):
    k: int
    components: str
    learns_initial: bool
    steps: np.ndarray
    """What each column of measurements was taken to be rounded to."""


class SavedSequences(Part):
    y: Cells
    step: str | int | float | None
    notes: Texts
    firsts: tuple[Count, ...]
    levels: list[Any]


def store(problem: HiddenMarkovProblem) -> tuple[HiddenMarkovOptions, SavedSequences, Any]:
    data, component = problem.data, problem.component
    steps = np.array(component.steps if isinstance(component, NormalComponent) else (), dtype=float)
    options = HiddenMarkovOptions(problem.k, component.name, problem.learns_initial, steps)
    series = store_table(data.table), data.series.step, data.series.notes
    return options, SavedSequences(*series, data.firsts, [*data.levels]), problem.prior


def restore(options: Any, data: Any, prior: Any) -> HiddenMarkovProblem:
    options, data = read(options, HiddenMarkovOptions), read(data, SavedSequences)
    table, levels = restore_table(data.y, MOST_COLUMNS), labels(data.levels)
    firsts = np.array([*data.firsts, len(table.values)])
    require(firsts[0] == 0 and np.all(np.diff(firsts) > 0), "the sequences follow each other")
    require(options.components in COMPONENTS, "the kind of component is known")
    require(len(levels) <= MOST_LEVELS, "the levels are few")
    if issubclass(kind := COMPONENTS[options.components], NormalComponent):
        steps = numbers(options.steps, (len(table.columns),), "the rounding")
        component: Any = kind(table.columns, tuple(steps))
    else:
        component = kind.of(table, levels)
    component.check(table)
    require(
        completed_prior(prior, component, table).keys() == prior.keys(), "each unknown has a prior"
    )
    sequences = Sequences(Series(table, data.step, None, data.notes), data.firsts, levels)
    k = limits.whole_number("k", options.k, 1, MOST_STATES)
    return HiddenMarkovProblem(sequences, k, component, prior, options.learns_initial)


register(Entry("hmm", (HiddenMarkovProblem,), HiddenMarkovFit, store, restore))
