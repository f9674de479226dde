"""What a report shows of an experiment: its table of means, and the choice among its arms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.errors import counted
from bayesmodels.families.regression.answers.averages import Averages, posterior_of
from bayesmodels.families.regression.answers.changes import value_text
from bayesmodels.numerics.fences import fenced
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.reports.choices import Choice
from bayesmodels.reports.findings import (
    IS_BORDERLINE,
    RANGE,
    Span,
    capitalised,
    clarity,
    span_cells,
)
from bayesmodels.reports.names import LATER, is_unwanted, suggests
from bayesmodels.reports.question import Question
from bayesmodels.reports.report import Cell, ReportTable

ADJUSTED = (
    "Each is what the model expects if every row had that level, and all else stayed as it was."
)


def means_table(models: Sequence[Averages], outcome: str) -> ReportTable:
    """Tabulate the mean at each value of an input, with a column for each group of rows if it has any."""
    first, data = models[0], models[0].response.problem.data
    values = first.values()
    labels, spans = list(map(value_text, values)), _mean_spans(models, values)
    story = ADJUSTED if len(data.input_names) > 1 else ""
    if first.labels.columns.empty:
        rows = [
            (label, [size, *cells])
            for label, size, cells in zip(
                labels, _sizes(data, first.name, values), span_cells(spans), strict=True
            )
        ]
        columns = ["Sample size", capitalised(outcome), RANGE]
        return ReportTable(
            first.name, columns, rows, story=story, heading=f"The {outcome}, by {first.name}"
        )
    ((by, groups),) = first.labels.items()
    cells = [Cell(span.text(span.middle), span.ends(), strong=True) for span in spans]
    rows = [
        (label, cells[i * len(groups) : (i + 1) * len(groups)]) for i, label in enumerate(labels)
    ]
    return ReportTable(
        first.name,
        [f"{by}: {value_text(group)}" for group in groups],
        rows,
        story=f"The small figures are {RANGE}s.",
        heading=f"The {outcome}, by {first.name} and {by}",
    )


def choice(models: Sequence[Averages], outcome: str, question: Question) -> Choice:
    """Set up the choice among the values of an input, from its averages over all the rows."""
    first, response = models[0], models[0].response
    data, values = response.problem.data, first.values()
    draws = np.concatenate([model.evaluated(lambda rows: rows.means(values)) for model in models])
    draws = draws[:, :, 0, 0] * (100 if response.is_probability else 1)

    def exact_difference(option: int, control: int) -> Marginals:
        def difference(model: Averages) -> Array:
            return np.diff(model.means([values[control], values[option]]), axis=1)

        return posterior_of(models, difference)

    # A longer time until an event is better, whatever the time is called.
    is_time = "event" in data.response_columns
    success = data.coding.success if data.coding else None
    return Choice(
        first.name,
        option_labels(values),
        _sizes(data, first.name, values),
        outcome,
        fenced(draws) if response.may_lack_mean else draws,
        _mean_spans(models, values),
        question,
        not is_time and is_unwanted(response.name, success),
        exact_difference if first.closed_form else None,
    )


def difference_in_differences(models: Sequence[Averages], outcome: str) -> str:
    """Say how far the gap between two arms changed, from averages that are grouped by two periods."""
    first, response = models[0], models[0].response
    values, ((by, periods),) = first.values(), first.labels.items()
    (control, treated), order = map(value_text, values), [0, 1]
    if suggests(periods.iloc[0], LATER):  # as labels, "after" is sorted before "before"
        order.reverse()
    before, after = (value_text(periods.tolist()[period]) for period in order)

    def change(model: Averages) -> Array:
        gaps = np.diff(model.means(values), axis=1)[:, :, order]
        return np.diff(gaps, axis=2) * (100 if response.is_probability else 1)

    span = Span.of(posterior_of(models, change), " points" if response.is_probability else "")
    when = f"when {first.name} is {treated} than when it is {control}"
    hedge = {"clear": "", "borderline": IS_BORDERLINE, "unclear": "That could well be chance."}
    return (
        f"From {by} = {before} to {by} = {after}, the change in the {outcome} is {span.as_change(when)}. "
        f"{hedge[clarity(span.doubt)] if span.ends() else ''} This difference in differences is the "
        "effect, if the two would otherwise have moved alike."
    ).replace("  ", " ")


def option_labels(values: Sequence[Any]) -> list[Any]:
    """Label an input's values as its user would write them: a whole number has no decimals."""
    return [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]


def _mean_spans(models: Sequence[Averages], values: Sequence[Any]) -> list[Span]:
    """Summarise the mean at each value and then in each group, as `fit.means` does."""
    posterior = posterior_of(models, lambda model: model.means(values))
    ends = zip(posterior.mean, posterior.quantile(0.025), posterior.quantile(0.975), strict=True)
    spans = [Span(*numbers) for numbers in ends]
    return [span.percent for span in spans] if models[0].response.is_probability else spans


def _sizes(data: RegressionData, name: str, values: Sequence[Any]) -> list[Cell]:
    """Count the observations at each value of an input and, if it went to whole groups, the groups."""
    inputs = data.held_inputs
    counts = data.frequencies if data.trials is None else data.frequencies * data.trials
    keys = data.keys if isinstance(data, GroupedRows) else ()
    units = [
        key
        for key in keys
        if key != name and inputs.groupby(key, observed=True)[name].nunique().max() == 1
    ]
    cells = []
    for value in values:
        has_value = (inputs[name] == value).to_numpy()
        groups = [
            f"from {counted(inputs[key][has_value].nunique(), 'level')} of {key}" for key in units
        ]
        cells.append(Cell(f"{counts[has_value].sum():,.0f}", "".join(groups[:1])))
    return cells
