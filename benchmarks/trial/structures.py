"""One job of `gmm`, `pca` or `factor`, each choosing its own k."""

import numpy as np
import pandas as pd

import bayesmodels as bm
from bayesmodels.data.tables.frames import with_columns
from benchmarks.trial import common
from benchmarks.trial.jobs import Job
from benchmarks.trial.record import Record

RULED_OUT = 0.01
"""Two runs disagree if one's choice of k has less than this probability in the other."""


def run(job: Job, record: Record) -> None:
    entry, (rows, held_out) = getattr(bm, job.kind.entry), common.split(job.rows(), job.seed)
    record.model = f"{job.kind.entry} of {', '.join(job.columns)}, {len(rows)} rows"
    fit = record.call("fit", lambda: entry.fit(rows, random_seed=job.seed, progressbar=False))
    if fit is None:
        return
    checks = common.read_and_store(record, fit)
    record.text("verdict", lambda: fit.comparison.verdict)

    if not held_out.empty:  # each row's first cell is predicted from its others
        hidden, truth = (
            with_columns(held_out, {job.columns[0]: np.nan}),
            held_out.iloc[:, 0].to_numpy(),
        )
        if (
            cells := record.estimates("predict", lambda: fit.impute(hidden).to_frame())
        ) is not None and job.columns[0] in fit.problem.observed.columns:  # unless it was left out
            cells = cells.xs(job.columns[0], level="column")
            inside = (cells.lower <= truth) & (truth <= cells.upper)
            common.judge_coverage(record, inside.to_numpy(), checks)

    shuffled = rows.sample(frac=1, random_state=job.seed) * common.UNIT_CHANGE
    twin = record.call(
        "twin fit", lambda: entry.fit(shuffled, random_seed=job.seed + 1, progressbar=False)
    )
    if twin is not None:
        judge_choice_of_k(record, fit, twin)


def judge_choice_of_k(record: Record, fit: bm.Fit, twin: bm.Fit) -> None:
    first, second = _chances_of_k(fit), _chances_of_k(twin)
    agree = min(first.get(twin.k, 0), second.get(fit.k, 0)) >= RULED_OUT
    details = f"k: {first.round(3).to_dict()} and {second.round(3).to_dict()}"
    record.require(agree, "not invariant", details)


def _chances_of_k(fit: bm.Fit) -> pd.Series:
    sizes = {name: candidate.k for name, candidate in fit.comparison.fits.items()}
    return fit.comparison.probabilities.groupby(sizes).sum()
