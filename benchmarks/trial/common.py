"""The steps and judgements that every kind of job shares."""

import html
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import bayesmodels as bm
from benchmarks.trial.record import Record

HELD_OUT_SHARE = 0.2
UNIT_CHANGE = 1000.0
"""The twin of a job has its measurements in units so many times smaller."""
MONTE_CARLO_SDS = 5 * np.sqrt(2 / 400)
"""Five standard errors of the gap between two posterior means, in posterior sds, when each run has
the fewest effective draws that the diagnostics pass."""
LEAST_COVERAGE = 0.85
"""Of 95% intervals. A real table is no sample from the model, so some shortfall is expected."""
RARE = 1e-3
"""The chance, for each job, that sound intervals are called short."""


def split(rows: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows to fit, in their own order, and the complete ones among those held out."""
    held_out = rows.sample(frac=HELD_OUT_SHARE, random_state=seed)
    return rows.drop(held_out.index), held_out.dropna()


def read_and_store(record: Record, fit: bm.Fit) -> pd.DataFrame | None:
    """Print, check, report, save and load. It returns the table of checks."""
    record.text("print", lambda: repr(fit))
    checks = record.call("check", fit.check)
    if checks is not None:
        for name in checks.index[~checks.ok]:
            is_shown = f"Failed check of {name}" in " ".join(record.texts.get("print", "").split())
            record.require(is_shown, "hidden check", f"The printed fit does not show {name!r}.")
    record.text("report", lambda: _words(fit.to_html(Path(record.path).with_suffix(".html"))))
    with tempfile.TemporaryDirectory() as folder:
        path = record.call("save", lambda: fit.save(Path(folder, "fit.nc")))
        if path and (loaded := record.call("load", lambda: bm.load(path))):
            before, after = (each.summary().iloc[:, :4] for each in (fit, loaded))
            is_same = before.shape == after.shape and np.allclose(before, after, equal_nan=True)
            record.require(is_same, "changed by saving", after.head().to_string())
    return checks


def judge_coverage(record: Record, inside: np.ndarray, checks: pd.DataFrame | None) -> None:
    """Intervals must cover held-out values, unless a failed check has said that they may not."""
    record.held_out, record.covered = int(inside.size), int(inside.sum())
    is_short = stats.binom.cdf(record.covered, record.held_out, LEAST_COVERAGE) < RARE
    has_warned = checks is not None and not checks.ok.all()
    details = f"{record.covered} of {record.held_out} held-out values"
    record.require(has_warned or not is_short, "short coverage", details)


def judge_twins(record: Record, name: str, first: pd.DataFrame, twin: pd.DataFrame) -> None:
    """Two tables of the same estimates, in the same units, may differ only by Monte Carlo error."""
    sds = (first.upper - first.lower).to_numpy() / (2 * 1.96)
    sds = np.where(sds > 0, sds, first.sd)  # a selection's interval may hold only its mass at zero
    allowed = MONTE_CARLO_SDS * sds + 1e-6 * first["mean"].abs().to_numpy()
    is_same = len(first) == len(twin) and np.all(
        np.abs(first["mean"].to_numpy() - twin["mean"].to_numpy()) <= allowed
    )
    details = f"{name}:\n{first.head(4).to_string()}\n{twin.head(4).to_string()}"
    record.require(is_same, "not invariant", details)


def judge_advice(record: Record, fit: bm.Fit, advice: str, refit: Callable[[], bm.Fit]) -> None:
    """The advised model must run. Whether it scores better is counted over all the jobs."""
    record.advice, refused = advice, len(record.refusals)
    advised = record.call("advised fit", refit)
    for _, message in record.refusals[refused:]:
        record.faults.append(("advice refused", f"{advice} -> {message}"))
    if advised is not None:
        # A score that is in doubt still shows the direction, and the misfit is what puts it in doubt.
        gain = record.call(
            "advised score", lambda: advised.scores.loo(0).elpd - fit.scores.loo(0).elpd
        )
        record.advice_gain = None if gain is None else float(gain)


def _words(page: Path) -> str:
    text = re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page.read_text(encoding="utf-8"))
    return " ".join(html.unescape(text).split())
