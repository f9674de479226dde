"""One job of `kalman.auto`, with the end of the series held out."""

import ast
import re
from functools import partial

import numpy as np

import bayesmodels as bm
from bayesmodels.families.series.support import Support
from benchmarks.trial import common
from benchmarks.trial.jobs import Job
from benchmarks.trial.record import Record

MOST_STEPS = 12


def run(job: Job, record: Record) -> None:
    series = job.rows().set_index("time").value
    steps = min(MOST_STEPS, int(common.HELD_OUT_SHARE * len(series)))
    past, future = series.iloc[:-steps], series.iloc[-steps:].to_numpy()
    record.model = f"kalman.auto, {len(past)} rows"
    fit = record.call("fit", lambda: bm.kalman.auto(past, random_seed=job.seed, progressbar=False))
    if fit is None:
        return
    checks = common.read_and_store(record, fit)
    for advice in () if checks is None else checks.advice[~checks.ok]:
        if option := re.search(r"kalman.fit with (\w+)=(\w+)", advice):
            changed = _options_of(fit) | {option[1]: ast.literal_eval(option[2])}
            refit = partial(bm.kalman.fit, past, **changed, random_seed=job.seed, progressbar=False)
            common.judge_advice(record, fit, advice, refit)
            break
    record.text("verdict", lambda: fit.comparison.verdict)
    if (ahead := record.estimates("predict", lambda: fit.forecast(steps).to_frame())) is None:
        return
    is_possible = past.min() < 0 or ahead[["mean", "lower"]].min(axis=None) >= 0
    details = f"A series with no value below zero is forecast down to {ahead.lower.min():g}."
    record.require(is_possible, "out of range", details)
    # The steps of one forecast miss together, so they count towards the total, and fail no one job.
    inside = ((ahead.lower <= future) & (future <= ahead.upper))[~np.isnan(future)]
    record.held_out, record.covered = len(inside), int(inside.sum())

    is_counts = Support.of(fit.problem.data, False).counts  # which have no other units
    unit = 1 if is_counts else common.UNIT_CHANGE
    rescaled = past * unit
    twin = record.call(
        "twin fit", lambda: bm.kalman.auto(rescaled, random_seed=job.seed + 1, progressbar=False)
    )
    if twin and (again := record.call("twin predict", twin.forecast(steps).to_frame)) is not None:
        common.judge_twins(record, "forecast", ahead, again / unit)


def _options_of(fit: bm.Fit) -> dict[str, object]:
    """The arguments with which `kalman.fit` makes the structure that `auto` chose."""
    form = fit.problem.specification
    options = {name: getattr(form, name) for name in ("trend", "ar", "log", "breaks")}
    return options | {"seasonal": list(form.seasons) or form.seasonal or None}
