"""The headline of a series' report: its forecast, or what its regressors do.

A `Span` is an estimate with its 95% interval. Its *doubt* is twice the posterior probability that
the sign is the other one. A *break* is an outlier or a lasting shift of the level.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.errors import counted
from bayesmodels.families.series.support import Counts
from bayesmodels.numerics.marginals import Fenced
from bayesmodels.reports.findings import (
    IS_BORDERLINE,
    Finding,
    Span,
    clarity,
    joined,
    other_links,
    round_step,
    span_grid,
)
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
    times = _times(ahead.index)
    name = data.columns[0]
    observed = data.iloc[:, 0].dropna()
    spans = {
        (f"{time}, {column}" if data.shape[1] > 1 else time): Span(*(end[t, j] for end in ends))
        for t, time in enumerate(times)
        for j, column in enumerate(data.columns)
    }
    first, last = (Span(*(end[t, 0] for end in ends)) for t in (0, -1))
    later = f", and {last} for {times[-1]}" if len(times) > 1 else ""
    sentence = (
        f"The forecast of {name} is {first} for {times[0]}{later}. "
        f"Its last value was {observed.iloc[-1]:,.7g}. {breaks}"
    )
    story = f"{_AVERAGE if _is_of_counts(ahead) else _MIDDLE} {ahead.note}"
    return Finding(
        f"A forecast of {joined(data.columns, 3)}",
        sentence.strip(),
        span_grid("Time", "Forecast", spans, story, drawn=data.shape[1] == 1),
        {"The data and the forecast, above the parts that make up the series.": plot},
    )


def regressors_finding(
    name: str,
    slopes: pd.DataFrame,
    spreads: Array,
    log: bool,
    breaks: str,
    plot: Callable[[], "Figure"],
) -> Finding:
    """Describe each regressor's link with the series, the clearest first.

    It stands in place of a forecast, which would need their future values. `slopes` has a column of
    draws for each regressor, and `spreads` holds their ranges.
    """
    spans = {}
    for (regressor, draws), spread in zip(slopes.items(), spreads, strict=True):
        change = draws.to_numpy() * (step := round_step(spread or 1.0))
        span = Span.of(Fenced(100 * np.expm1(change[:, None])), "%") if log else Span.of(change)
        spans[f"{regressor} is higher by {step:g}"] = regressor, span
    spans = dict(sorted(spans.items(), key=lambda pair: pair[1][1].doubt))
    where, (first, span) = next(iter(spans.items()))
    verdicts = {regressor: clarity(interval.doubt) for regressor, interval in spans.values()}
    verdict = verdicts.pop(first)
    direction = "higher" if span.middle > 0 else "lower"
    sentence = f"Where {where}, {name} is {direction} by {span.size}."
    if span.ends() and verdict == "unclear":
        sentence = f"No regressor has a clear link with {name}, once its own course is allowed for."
    elif span.ends():
        hedge = IS_BORDERLINE if verdict == "borderline" else ""
        sentence = " ".join(filter(None, (sentence, hedge, other_links(verdicts))))
    story = "A forecast would need future values of the regressors."
    table = {where: span for where, (_, span) in spans.items()}
    return Finding(
        f"What goes with {name}?",
        f"{sentence} {breaks}".strip(),
        span_grid("Where", f"Change in {name}", table, story, "+"),
        {"The data, above the parts that make up the series.": plot},
    )


def totals_finding(
    forecasts: Mapping[str, Prediction], count: int, plot: Callable[[], "Figure"]
) -> Finding:
    """Describe the total of each of these forecasts, which are of the largest of `count` series."""
    totals = {name: ahead.draws().sum(axis=1) for name, ahead in forecasts.items()}
    spans = {name: Span(*np.quantile(draws, [0.5, 0.025, 0.975])) for name, draws in totals.items()}
    largest, first = next(iter(forecasts.items()))
    times = _times(first.index)
    return Finding(
        f"Forecasts of {count:,} series",
        f"The largest is {largest}. From {times[0]} to {times[-1]} its total is "
        f"forecast at {spans[largest]}.",
        span_grid("Series", f"Total of the next {counted(len(times), 'step')}", spans, _MIDDLE),
        {"The recent past and the forecast of each series.": plot},
    )


def impact_finding(
    counterfactual: Prediction, spans: Mapping[str, Span], plot: Callable[[], "Figure"]
) -> Finding:
    """Describe an intervention's effects, which are the `spans` of `Impact.effects`."""
    name, start, average = (
        counterfactual.columns[0],
        _times(counterfactual.index)[0],
        spans["average"],
    )
    direction = "higher" if average.middle > 0 else "lower"
    sentence = (
        f"From {start} on, {name} was {direction} than expected by {average.size} on average."
    )
    if (verdict := clarity(average.doubt)) != "clear":
        sentence += f" {IS_BORDERLINE if verdict == 'borderline' else 'That could well be chance.'}"
    rows = {"On average": average, "In all": spans["cumulative"]}
    if "relative" in spans:
        rows["As a share"] = spans["relative"].percent
    story = (
        "What was expected is a forecast from the earlier times. The difference is the effect only if "
        "nothing else changed then."
    )
    return Finding(
        f"Did {name} change from {start}?",
        sentence,
        span_grid("Difference", "Estimate", rows, story, "+", drawn=False),
        {"What happened and what was expected, above their difference as it adds up.": plot},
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
    times = np.array(_times(chances.index))
    shifts, outliers = (times[chances[kind] > LIKELY_BREAK] for kind in ("level_shift", "outlier"))
    sentences = []
    if len(shifts):
        sentences.append(f"The level probably shifted at {joined(shifts)}.")
    if len(outliers):
        sentences.append(f"There are probably outliers at {joined(outliers)}.")
    return " ".join(sentences) or "No single time is more likely than not to have a break."


def _times(index: pd.Index) -> list[str]:
    """Format times briefly: without midnights, and without days if all are the first of a month."""
    texts = list(index.to_flat_index().astype(str))
    monthly = len(texts) > 1 and all(len(text) == 10 and text.endswith("-01") for text in texts)
    return (
        [text[:7] for text in texts] if monthly and isinstance(index, pd.DatetimeIndex) else texts
    )
