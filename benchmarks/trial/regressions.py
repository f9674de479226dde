"""One regression, from its fit to the model that its checks advise."""

import re
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

import bayesmodels as bm
from bayesmodels.data.tables.frames import with_columns
from bayesmodels.scores.ranking import BayesFactor
from benchmarks.trial import common
from benchmarks.trial.jobs import Job
from benchmarks.trial.peers import classical
from benchmarks.trial.record import Record

MEASURED = ("normal", "student_t", "gamma", "hurdle_gamma", "censored", "survival")
"""The families whose response has units."""
CLEARLY_PRESENT, PLAINLY_ABSENT = 1e-5, 0.2
"""The p-values beyond which a Bayes factor must not say the opposite."""
STRONG_LOG_FACTOR = 3.0
AGREEMENT_SES = 0.5
"""Where the data are strong, the prior and the posterior's skew move a slope by less than this."""
AGREEMENT_SHARE = 0.03
"""Nor does a gap of this share of a slope matter, however small its standard error is."""


@dataclass(frozen=True)
class Call:
    """A regression as a user would write it."""

    response: str
    terms: tuple[str, ...]
    family: str
    options: dict[str, str] = field(default_factory=dict)
    selects: bool = False

    @classmethod
    def of(cls, job: Job) -> "Call":
        kind, terms = job.kind, [_typed(name) for name in job.columns]
        if job.interacts:
            terms[-2:] = [" * ".join(terms[-2:])]
        if kind.second:
            terms = [
                f"s({terms[0]}, {f'by=C({terms[1]})' if kind.second == 'factor' else terms[1]})"
            ]
        elif kind.smooth:
            terms[0] = f"s({terms[0]})"
        if job.group:
            terms.append(f"(1 | {_typed(job.group)})")
        response = f"log({_typed(job.response)})" if kind.logged else _typed(job.response)
        return cls(response, tuple(terms), kind.family, selects=kind.entry == "select")

    @property
    def formula(self) -> str:
        return f"{self.response} ~ {' + '.join(self.terms) or 1}"

    def fit(self, rows: pd.DataFrame, seed: int) -> bm.Fit:
        quiet = {"random_seed": seed, "progressbar": False}
        if self.selects:
            return bm.linear.select(self.formula, rows, **quiet)
        if self.family == "censored":
            return bm.linear.fit(self.formula, rows, bounds=(0, None), **self.options, **quiet)
        if self.family == "survival":  # any positive amounts serve as times, to try the baseline
            return bm.survival.fit(self.formula, rows, event=1, **self.options, **quiet)
        return bm.glm.fit(self.formula, rows, family=self.family, **self.options, **quiet)

    def advised(self, advice: str) -> "Call | None":
        """The first model that the advice spells out, as its reader would type it."""
        call, column = replace(self, selects=False), r"`[^`]+`|\w+"
        if noise := re.search(r"noise='([^']+)'", advice):
            return replace(call, options={"noise": noise[1]})
        if family := re.search(r"family='(\w+)'", advice):
            if self.family == "survival":
                return replace(call, options={"family": family[1]})
            plain = re.sub(r"^log\((.*)\)$", r"\1", self.response)
            return replace(call, family=family[1], response=plain)
        if "log of the response" in advice:
            return replace(call, family="normal", response=f"log({self.response})")
        if serial := re.search(r"To allow for that, add (ar1\([^)]*\))", advice):
            return replace(call, terms=(*self.terms, serial[1]))
        if slope := re.search(rf"\((?:{column}) \| ({column})\)", advice):
            kept = (term for term in self.terms if term != f"(1 | {slope[1]})")
            return replace(call, terms=(*kept, slope[0])) if "(1 |" not in slope[0] else None
        if curve := re.search(rf"\b(?:s|bs|C)\(({column})[^)]*\)", advice):
            kept = (term for term in self.terms if term not in (curve[1], f"s({curve[1]})"))
            return replace(self, terms=(*kept, curve[0]))
        return None


def run(job: Job, record: Record) -> None:
    call, (rows, held_out) = Call.of(job), common.split(job.rows(), job.seed)
    record.model = f"{call.formula}, {call.family}, {len(rows)} rows"
    if (fit := record.call("fit", lambda: call.fit(rows, job.seed))) is None:
        return
    checks, focus = common.read_and_store(record, fit), job.columns[0]
    # An average over subsets has a mass at no effect, which may be all that its interval holds.
    within = not call.selects
    means = record.estimates("means", lambda: fit.means(focus, scale="data"))
    effects = record.estimates("effects", lambda: fit.effects(focus, scale="data"), within=within)
    _judge_range(record, job, "means", means)
    _predict(record, job, fit, rows.dropna(), held_out, checks)
    factor = _compare(record, job, call, fit, rows)
    _judge_against_statsmodels(record, job, fit, rows, factor)
    if effects is not None:
        _judge_twin(record, job, call, rows, effects, factor)
    for advice in () if checks is None else checks.advice[~checks.ok]:
        if advised := call.advised(advice):
            common.judge_advice(record, fit, advice, partial(advised.fit, rows, job.seed))
            break


def _predict(
    record: Record,
    job: Job,
    fit: bm.Fit,
    rows: pd.DataFrame,
    held_out: pd.DataFrame,
    checks: pd.DataFrame | None,
) -> None:
    for name in job.columns:  # a level that was never fitted is rightly refused
        if rows[name].dtype.kind not in "iuf":
            held_out = held_out[held_out[name].isin(rows[name])]
    if held_out.empty:
        return
    inputs = held_out.drop(columns=job.response)
    # The mean of a rare event lies outside an interval that holds only zeros.
    within = job.kind.family in ("normal", "student_t")

    def predicted(new: pd.DataFrame) -> pd.DataFrame:
        return fit.predict(new, scale="data").to_frame()

    table = record.estimates("predict", lambda: predicted(inputs), within=within)
    _judge_range(record, job, "predict", table)
    if job.group:
        strangers = inputs.drop(columns=job.group).head(5)
        new = record.estimates("predict a new group", lambda: predicted(strangers), within=within)
        _judge_range(record, job, "predict a new group", new)
    if table is not None and job.kind.family not in ("bernoulli", "ordinal", "categorical"):
        y = held_out[job.response].to_numpy()
        common.judge_coverage(record, ((table.lower <= y) & (y <= table.upper)).to_numpy(), checks)


def _judge_range(record: Record, job: Job, name: str, table: pd.DataFrame | None) -> None:
    if table is None or (job.kind.family in ("normal", "student_t") and not job.kind.logged):
        return
    highest = 1.0 if job.kind.family in ("bernoulli", "beta", "ordinal", "categorical") else np.inf
    values = table[["mean", "lower", "upper"]]
    outside = ((values < 0) | (values > highest + 1e-12)).any(axis=1)
    record.require(not outside.any(), "out of range", f"{name}: {table[outside].head(3)}")


def _compare(
    record: Record, job: Job, call: Call, fit: bm.Fit, rows: pd.DataFrame
) -> BayesFactor | None:
    """The Bayes factor for the first input, by `compare` against a fit without it."""
    if call.selects:
        return record.call("test", lambda: fit.test(call.terms[0]))
    # A test of a smooth by level keeps the factor.
    kept = (f"C({_typed(job.columns[1])})",) if job.kind.second == "factor" else ()
    smaller = replace(call, terms=kept + call.terms[1:])
    if not (other := record.call("smaller fit", lambda: smaller.fit(rows.dropna(), job.seed))):
        return None
    comparison = record.call("compare", lambda: bm.compare({"with": fit, "without": other}))
    if comparison is None:
        return None
    record.text("verdict", lambda: comparison.verdict)
    return record.call("bayes_factor", lambda: comparison.bayes_factor("with", "without"))


def _judge_against_statsmodels(
    record: Record, job: Job, fit: bm.Fit, rows: pd.DataFrame, factor: BayesFactor | None
) -> None:
    if job.kind.entry == "select" or (peer := classical(job, rows)) is None:
        return
    record.texts["statsmodels"] = f"{peer}, against a log Bayes factor of {factor and factor.log}"
    if factor is not None:
        misses = peer.p_value < CLEARLY_PRESENT and factor.log < 0
        invents = peer.p_value > PLAINLY_ABSENT and factor.log > STRONG_LOG_FACTOR
        fault = "contradicts the likelihood ratio"
        record.require(not (misses or invents), fault, record.texts["statsmodels"])
    if peer.slope is not None and peer.se is not None:
        ours = fit.summary()["mean"][f"coef[{job.columns[0]}]"]
        # Which of two labels is the success is each library's own choice.
        gap = abs(ours) - abs(peer.slope) if job.kind.family == "bernoulli" else ours - peer.slope
        allowed = max(AGREEMENT_SES * peer.se, AGREEMENT_SHARE * abs(peer.slope))
        record.require(abs(gap) <= allowed, "differs from statsmodels", f"{ours} against {peer}")


def _judge_twin(
    record: Record,
    job: Job,
    call: Call,
    rows: pd.DataFrame,
    effects: pd.DataFrame,
    factor: BayesFactor | None,
) -> None:
    """The same job with another seed, its measurements in other units, and its rows shuffled."""
    measured = [name for name in job.columns if rows[name].dtype.kind in "iuf"]
    measured = [name for name in measured if rows[name].nunique() > 2]
    measured += [job.response] if job.kind.family in MEASURED else []
    shuffled = rows.sample(frac=1, random_state=job.seed)
    shuffled = with_columns(
        shuffled, {name: shuffled[name] * common.UNIT_CHANGE for name in measured}
    )
    if not (twin := record.call("twin fit", lambda: call.fit(shuffled, job.seed + 1))):
        return
    focus = job.columns[0]
    unit = common.UNIT_CHANGE ** ((job.response in measured) - (focus in measured))
    if (
        again := record.call("twin effects", lambda: twin.effects(focus, scale="data"))
    ) is not None:
        common.judge_twins(record, "effects", effects, again / unit)
    if factor is not None and (other := record.call("twin test", lambda: twin.test(call.terms[0]))):
        # A thousandth of a nat, or of the factor, is the precision of the quadratures.
        allowed = 5 * np.hypot(factor.se, other.se) + 1e-3 * max(1, abs(factor.log))
        details = f"log Bayes factors {factor.log} ± {factor.se} and {other.log} ± {other.se}"
        record.require(abs(factor.log - other.log) <= allowed, "not invariant", details)


def _typed(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"
