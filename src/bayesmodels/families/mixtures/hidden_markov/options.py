"""From the arguments of `hmm.fit` to checked problems."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import DataError, counted, suggest
from bayesmodels.families.mixtures.components import COMPONENTS, Categorical, Component
from bayesmodels.families.mixtures.components.base import Priors
from bayesmodels.families.mixtures.hidden_markov.problem import HiddenMarkovProblem
from bayesmodels.families.mixtures.hidden_markov.sequences import Sequences, read_sequences
from bayesmodels.priors.base import Prior, ScalarPrior, unusable_prior

MOST_STATES = 20
"""They have 380 free transitions, which take NUTS minutes."""
SMALL_COUNT = 30
"""Whole numbers whose median is larger are taken for rounded measurements, and not for counts."""


def problems(
    y: Any,
    k: int,
    lengths: Iterable[int] | None,
    components: str | Iterable[str] | None,
    prior: Priors | None,
) -> list[HiddenMarkovProblem]:
    """Return the model with k states for each of the kinds of component that are asked for."""
    names = (
        [] if components is None else [components] if isinstance(components, str) else [*components]
    )
    for name in names:
        if name not in COMPONENTS:
            raise DataError(f"components cannot be {name!r}. {suggest(name, COMPONENTS)}")
    if len(set(names)) > 1 and any(COMPONENTS[name].discrete for name in names):
        raise DataError(
            "Only 'normal' and 'student_t' components can be weighed against each other."
        )
    data = read_sequences(y, lengths, as_categories=names == ["categorical"])
    if data.levels and names not in ([], ["categorical"]):
        raise DataError(
            f"y holds labels, so its components are 'categorical', and not {names[0]!r}."
        )
    if k > (rows := int(data.table.has_data.sum())):
        raise DataError(f"k={k} is more than the {counted(rows, 'row')} of y. Use a smaller k.")
    if not names:
        names, data = _usual_components(data)

    made = []
    for name in dict.fromkeys(names):
        component = COMPONENTS[name].of(data.table, data.levels)
        component.check(data.table)
        completed = completed_prior(prior, component, data.table)
        made.append(HiddenMarkovProblem(data, k, component, completed, len(data.firsts) > 1))
    return made


def completed_prior(stated: Priors | None, component: Component, table: Table) -> dict[str, Prior]:
    """Check the user's priors, and add the defaults. Each is the same for every state.

    A concentration below one for the moves would make a spare state almost free, so that more would be
    chosen, and the posterior would have no mode.
    """
    defaults = {"transitions": priors.Dirichlet(1.0), **component.default_priors(table)}
    if not isinstance(stated, Mapping | None):
        raise unusable_prior(stated, "hmm", "a mapping such as {'sds': priors.HalfNormal(2)}")
    for name, prior in (stated or {}).items():
        if name not in defaults:
            raise DataError(
                f"The prior names {name!r}, not a variable here. {suggest(name, defaults)}"
            )
        usual = defaults[name]
        kind = priors.Dirichlet if isinstance(usual, priors.Dirichlet) else ScalarPrior
        has_range = getattr(prior, "signed", False) or not getattr(usual, "signed", False)
        if not (isinstance(prior, kind) and prior.proper and has_range) or isinstance(
            prior, priors.Beta
        ):
            raise DataError(
                f"The prior for {name!r} must be a proper one over its whole range, such as {usual!r}, "
                f"and not {prior!r}."
            )

    completed = {}
    for name, prior in (defaults | dict(stated or {})).items():
        labels, named = table.labels, table.named
        if name == "transitions" or isinstance(component, Categorical):
            labels, named = (
                ("stay", "move") if name == "transitions" else component.predicted_columns,
                True,
            )
        completed[name] = prior if name in component.shared else prior.matched(labels, named)
        completed[name].require_shape(() if name in component.shared else (len(labels),), name)
    return completed


def _usual_components(data: Sequences) -> tuple[list[str], Sequences]:
    """Choose the components by what the columns hold, with a note where that is a guess.

    Labels, and one column of zeros and ones, are categorical. Small counts that reach zero or one are
    Poisson, and the rest normal.
    """
    if data.levels:
        return ["categorical"], data
    values = data.table.values
    if values.shape[1] == 1 and set(np.unique(values[~np.isnan(values)])) == {0, 1}:
        note = (
            "The values 0 and 1 are read as labels. If they are counts, give components='poisson'."
        )
        return ["categorical"], replace(_with_note(data, note), levels=(0, 1))
    are_whole = not np.any(np.nan_to_num(values) % 1)
    lowest, middle = np.nanmin(values, axis=0), np.nanmedian(values, axis=0)
    if not (are_whole and np.isin(lowest, (0, 1)).all() and np.all(middle <= SMALL_COUNT)):
        return ["normal"], data
    note = (
        "The values are read as Poisson counts. If not, give components='normal' or 'categorical'."
    )
    return ["poisson"], _with_note(data, note)


def _with_note(data: Sequences, note: str) -> Sequences:
    return replace(data, series=replace(data.series, notes=(*data.series.notes, note)))
