"""A series' answer: its forecast, or what its regressors do."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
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

LIKELY_BREAK, MOST_STEPS = 0.5, 12


def forecast_finding(
    data: pd.DataFrame, ahead: Prediction, breaks: str, plot: Callable[[], "Figure"]
) -> Finding:
    shape = len(ahead.index), -1
    ends = [np.reshape(each, shape) for each in (ahead.quantile(0.5), *ahead.interval())]
    times, name, seen = _times(ahead.index), data.columns[0], data.iloc[:, 0].dropna()
    spans = {
        time + f", {column}" * (data.shape[1] > 1): Span(*(each[t, j] for each in ends))
        for t, time in enumerate(times)
        for j, column in enumerate(data.columns)
    }
    first, last = (Span(*(each[t, 0] for each in ends)) for t in (0, -1))
    later = f", and {last} for {times[-1]}" * (len(times) > 1)
    sentence = (
        f"The forecast of {name} is {first} for {times[0]}{later}. "
        f"Its last value was {seen.iloc[-1]:,.7g}. {breaks}"
    )
    story = f"The forecast is the middle of the range: as likely too high as too low. {ahead.note}"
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
    """There is no forecast without the regressors' future values. `slopes` has a column of draws each."""
    spans = {}
    for (regressor, draws), spread in zip(slopes.items(), spreads, strict=True):
        change = draws.to_numpy() * (step := round_step(spread or 1.0))
        span = Span.of(Fenced(100 * np.expm1(change[:, None])), "%") if log else Span.of(change)
        spans[f"{regressor} is higher by {step:g}"] = regressor, span
    spans = dict(sorted(spans.items(), key=lambda pair: pair[1][1].doubt))
    where, (first, span) = next(iter(spans.items()))
    verdicts = {regressor: clarity(each.doubt) for regressor, each in spans.values()}
    verdict, direction = verdicts.pop(first), "higher" if span.middle > 0 else "lower"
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


def horizon(rows: int) -> int:
    return int(np.clip(rows // 5, 1, MOST_STEPS))


def likely_breaks(chances: pd.DataFrame) -> str:
    times = np.array(_times(chances.index))
    shifts, outliers = (times[chances[kind] > LIKELY_BREAK] for kind in ("level_shift", "outlier"))
    found = [f"The level probably shifted at {joined(shifts)}."] * bool(len(shifts))
    found += [f"There are probably outliers at {joined(outliers)}."] * bool(len(outliers))
    return " ".join(found) or "No single time is more likely than not to have a break."


def _times(index: pd.Index) -> list[str]:
    """With no midnights, nor days if all are the first of a month."""
    texts = list(index.to_flat_index().astype(str))
    monthly = len(texts) > 1 and all(len(text) == 10 and text.endswith("-01") for text in texts)
    return (
        [text[:7] for text in texts] if monthly and isinstance(index, pd.DatetimeIndex) else texts
    )
