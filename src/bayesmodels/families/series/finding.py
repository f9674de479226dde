"""The headline of a series' report: its forecast, or what its regressors do.

A `Span` is an estimate with its 95% interval. Its *doubt* is twice the posterior probability that
the sign is the other one. A *break* is an outlier or a lasting shift of the level.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.errors import counted
from bayesmodels.families.series.support import Counts
from bayesmodels.numerics.marginals import Fenced
from bayesmodels.reports.audiences import for_reader
from bayesmodels.reports.findings import (
    IS_BORDERLINE,
    Finding,
    Span,
    capitalised,
    clarity,
    each_increase,
    joined,
    other_links,
    round_step,
    span_grid,
)
from bayesmodels.reports.report import Cell
from bayesmodels.reports.time_labels import step_name, time_labels
from bayesmodels.results.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LIKELY_BREAK = 0.5
"""A break is reported if it is more likely than not."""
_MIDDLE = "The forecast is the middle of the range: as likely too high as too low."
_AVERAGE = "The forecast is the average of what may come."
MOST_STEPS = 12
"""The longest forecast in a report: a year of months, and still a short table."""


def forecast_finding(
    data: pd.DataFrame, ahead: Prediction, breaks: str, plot: Callable[[], "Figure"]
) -> Finding:
    """Describe the forecast `ahead` of `data`. `breaks` is a sentence on any breaks, or empty."""
    shape = len(ahead.index), -1
    ends = [np.reshape(end, shape) for end in (middle(ahead), *ahead.interval())]
    times = time_labels(ahead.index)
    noun = "time " if re.fullmatch(r"-?\d{1,3}(\.\d+)?", times[0]) else ""  # as a year needs none
    is_of_counts = _is_of_counts(ahead)

    def span(time: int, column: int) -> Span:
        return Span(*(end[time, column] for end in ends))._replace(whole=is_of_counts)

    spans = {
        (f"{time}, {column}" if data.shape[1] > 1 else time): span(t, j)
        for t, time in enumerate(times)
        for j, column in enumerate(data.columns)
    }

    def lead(column: int) -> str:
        later = f", and {span(-1, column)} for {noun}{times[-1]}" if len(times) > 1 else ""
        last = data.iloc[:, column].dropna().iloc[-1]
        return (
            f"The forecast of {data.columns[column]} is {span(0, column)} for {noun}{times[0]}{later}. "
            f"Its last value was {last:,.{max(4, len(f'{last:.0f}'))}g}."
        )

    leads = {name: lead(j) for j, name in enumerate(data.columns) if data[name].notna().any()}
    sentence = f"{next(iter(leads.values()))} {breaks}"
    story = f"{_AVERAGE if is_of_counts else _MIDDLE} {for_reader(ahead.note)}"
    return Finding(
        f"A forecast of {joined(data.columns, 3)}",
        sentence.strip(),
        span_grid("Time", "Forecast", spans, story, drawn=data.shape[1] == 1),
        {"The data and the forecast, above the parts that make up the series.": plot},
        tables_first=0,
        leads=leads,
    )


def regressors_finding(
    name: str,
    slopes: pd.DataFrame,
    spreads: Array,
    log: bool,
    breaks: str,
    plot: Callable[[], "Figure"],
    inputs: Array,
) -> Finding:
    """Describe each regressor's link with the series, the clearest first.

    It stands in place of a forecast, which would need their future values. `slopes` has a column of
    draws for each regressor, and `spreads` holds their ranges. By their (times, regressors) `inputs`,
    one that is only ever 0 or 1 is worded as a switch.
    """
    spans, labels, leads = dict[str, Span](), dict[str, str](), dict[str, str]()
    for j, (regressor, spread) in enumerate(zip(slopes.columns, spreads, strict=True)):
        change = slopes[regressor].to_numpy() * (step := round_step(spread or 1.0))
        span = Span.of(Fenced(100 * np.expm1(change[:, None])), "%") if log else Span.of(change)
        when = f"for {each_increase(regressor, step)}"
        labels[regressor] = capitalised(each_increase(regressor, step))
        if set(inputs[~np.isnan(inputs[:, j]), j]) == {0, 1}:
            when, labels[regressor] = (
                f"when {regressor} is 1 than when it is 0",
                f"{regressor}: 1 vs 0",
            )
        spans[regressor] = span
        leads[regressor] = f"On average, {name} is {span.as_change(when)}."
    first, *others = sorted(spans, key=lambda regressor: spans[regressor].doubt)
    verdict, sentence = clarity(spans[first].doubt), leads[first]
    if spans[first].ends() and verdict == "unclear":
        sentence = f"No regressor has a clear link with {name}, once its own course is allowed for."
    elif spans[first].ends():
        hedge = IS_BORDERLINE if verdict == "borderline" else ""
        rest = other_links({other: clarity(spans[other].doubt) for other in others}, verdict)
        sentence = " ".join(filter(None, (sentence, hedge, rest)))
    story = "A forecast would need future values of the regressors."
    table = {labels[regressor]: spans[regressor] for regressor in (first, *others)}
    return Finding(
        f"What goes with {name}?",
        f"{sentence} {breaks}".strip(),
        span_grid("Comparison", f"Change in {name}", table, story, "+"),
        {"The data, above the parts that make up the series.": plot},
        leads=leads,
    )


def totals_finding(
    forecasts: Mapping[str, Prediction],
    recent_totals: Mapping[str, float],
    count: int,
    plot: Callable[[], "Figure"],
) -> Finding:
    """Describe the total of each of these forecasts, which are some of `count`, leading with the first.

    `recent_totals` are those of as many steps before each forecast, and NaN if any is missing.
    """
    spans = {}
    for name, ahead in forecasts.items():
        quantiles = np.quantile(ahead.draws().sum(axis=1), [0.5, 0.025, 0.975], method="nearest")
        spans[name] = Span(*quantiles)._replace(whole=_is_of_counts(ahead))
    recent = {
        name: "" if np.isnan(total) else spans[name].text(total)
        for name, total in recent_totals.items()
    }
    first, ahead = next(iter(forecasts.items()))
    times = time_labels(ahead.index)
    steps = counted(len(times), step_name(ahead.index))
    before = f", against {recent[first]} in the {steps} before" if recent[first] else ""
    period = f"from {times[0]} to {times[-1]}" if len(times) > 1 else f"in {times[0]}"
    table = span_grid("Series", f"Total of the next {steps}", spans, _MIDDLE)
    rows = [(name, [Cell(recent[name] or "–"), *cells]) for name, cells in table.rows]
    return Finding(
        f"Forecasts of {count:,} series",
        f"The total for {first} {period} is forecast at {spans[first]}{before}. The table has the others.",
        replace(table, columns=[f"Total of the last {steps}", *table.columns], rows=rows),
        {"The recent past and the forecast of each series.": plot},
    )


def impact_finding(
    counterfactual: Prediction, spans: Mapping[str, Span], plot: Callable[[], "Figure"]
) -> Finding:
    """Describe an intervention's effects, which are the `spans` of `Impact.effects`."""
    name, start, average = (
        counterfactual.columns[0],
        time_labels(counterfactual.index)[0],
        spans["average"],
    )
    sentence = f"From {start} on, the average of {name} was {average.as_change('than expected')}."
    if (verdict := clarity(average.doubt)) != "clear":
        sentence += f" {IS_BORDERLINE if verdict == 'borderline' else 'That could well be chance.'}"
    rows = {"On average": average, "In all": spans["cumulative"]}
    leads = {
        "average": sentence,
        "cumulative": f"The total of {name} was {rows['In all'].as_change('than expected')}.",
    }
    if "relative" in spans:
        share = rows["As a share"] = spans["relative"].percent
        leads["relative"] = f"The total of {name} was {share.as_change('than expected')}."
    story = (
        "What was expected is a forecast from the earlier times. The difference is the effect only if "
        "nothing else changed then."
    )
    return Finding(
        f"Did {name} change from {start}?",
        sentence,
        span_grid("Difference", "Estimate", rows, story, "+", drawn=False),
        {"What happened and what was expected, above their difference as it adds up.": plot},
        leads=leads,
    )


def middle(ahead: Prediction) -> Array:
    """Return the forecast to show: the median or, for counts, whose median is often zero, the mean."""
    return ahead.mean if _is_of_counts(ahead) else ahead.quantile(0.5)


def _is_of_counts(ahead: Prediction) -> bool:
    first = ahead.predictive.marginals(slice(0, 1))
    return first.discrete or isinstance(first, Counts)


def horizon(rows: int) -> int:
    """Return how many steps a report forecasts: a fifth of the series, up to `MOST_STEPS`."""
    return int(np.clip(rows // 5, 1, MOST_STEPS))


def likely_breaks(chances: pd.DataFrame) -> str:
    """Say where the series probably has breaks, given the table of `KalmanFit.breaks`."""
    times = np.array(time_labels(chances.index))
    shifts, outliers = (times[chances[kind] > LIKELY_BREAK] for kind in ("level_shift", "outlier"))
    sentences = []
    if len(shifts):
        sentences.append(f"The level probably shifted at {joined(shifts)}.")
    if len(outliers):
        sentences.append(f"There are probably outliers at {joined(outliers)}.")
    return " ".join(sentences) or "No single time is more likely than not to have a break."
