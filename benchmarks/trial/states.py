"""One job of `hmm`, on a column in the order of its rows, with its end held out."""

import numpy as np

import bayesmodels as bm
from benchmarks.trial import common
from benchmarks.trial.jobs import Job
from benchmarks.trial.record import Record
from benchmarks.trial.structures import judge_choice_of_k

STEPS = 3


def run(job: Job, record: Record) -> None:
    column = job.rows().iloc[:, 0].reset_index(drop=True)
    past, future = column.iloc[:-STEPS], column.iloc[-STEPS:]
    record.model = f"hmm of {column.name}, {len(past)} rows"
    fit = record.call("fit", lambda: bm.hmm.fit(past, random_seed=job.seed, progressbar=False))
    if fit is None:
        return
    common.read_and_store(record, fit)
    record.text("profiles", lambda: fit.profiles().to_string())
    # The mean of a mixture may lie between its states, or outside an interval that holds only one.
    record.estimates("predict", lambda: fit.forecast(STEPS).to_frame(), within=False)
    if future.isin(past).all() or future.dtype.kind in "iuf":
        scores = record.call("log_predictive", lambda: fit.log_predictive(future.to_numpy()))
        record.require(
            scores is None or np.isfinite(scores).all(), "NaN", f"log_predictive: {scores}"
        )

    rescaled = past if fit.problem.observed.discrete else past * common.UNIT_CHANGE
    options = {"components": fit.problem.component.name, "progressbar": False}
    if twin := record.call(
        "twin fit", lambda: bm.hmm.fit(rescaled, **options, random_seed=job.seed + 1)
    ):
        judge_choice_of_k(record, fit, twin)
