"""Turning tables into jobs, by rules that look only at the types of the columns."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.trial.tables import Roles, checksum, cut_table, swept_names

MOST_COLUMNS = 6
"""Of a table given to `gmm`, `pca` or `factor`."""
SHORTEST_SERIES = 20


@dataclass(frozen=True)
class Kind:
    """A kind of job, and how many tables get it. Slow kinds get fewer."""

    quota: int
    entry: str = "regression"
    family: str = "normal"
    response_role: str = "numbers"
    logged: bool = False
    grouped: bool = False
    smooth: bool = False
    second: str = ""
    """What else the smooth takes: a "factor" to go by, or a second "number"."""


# Each table goes to the first kind that suits it and is least full, so rare kinds are listed first.
KINDS = {
    "forecast": Kind(40, "kalman"),
    "beta": Kind(15, family="beta", response_role="shares"),
    "hurdle gamma": Kind(15, family="hurdle_gamma", response_role="amounts_with_zeros"),
    "zero-inflated": Kind(
        10, family="zero_inflated_negative_binomial", response_role="counts_with_zeros"
    ),
    "censored": Kind(10, family="censored", response_role="amounts_with_zeros"),
    "hurdle counts": Kind(10, family="hurdle_negative_binomial", response_role="counts_with_zeros"),
    "categorical": Kind(20, family="categorical", response_role="classes"),
    "ordinal": Kind(20, family="ordinal", response_role="ratings"),
    "counts, groups": Kind(10, family="negative_binomial", response_role="counts", grouped=True),
    "counts, smooth": Kind(6, family="poisson", response_role="counts", smooth=True),
    "logistic, groups": Kind(10, family="bernoulli", response_role="binaries", grouped=True),
    "logistic, smooth": Kind(6, family="bernoulli", response_role="binaries", smooth=True),
    "Poisson": Kind(25, family="poisson", response_role="counts"),
    "negative binomial": Kind(25, family="negative_binomial", response_role="counts"),
    "logistic": Kind(45, family="bernoulli", response_role="binaries"),
    "linear, groups": Kind(40, grouped=True),
    "log, groups": Kind(15, response_role="positives", logged=True, grouped=True),
    "factor": Kind(15, "factor"),
    "pca": Kind(15, "pca"),
    "gmm": Kind(15, "gmm"),
    "hmm": Kind(15, "hmm"),
    "linear, smooth": Kind(25, smooth=True),
    "smooth by level": Kind(8, smooth=True, second="factor"),
    "surface": Kind(8, smooth=True, second="number"),
    "survival": Kind(20, family="survival", response_role="positives"),
    "gamma": Kind(20, family="gamma", response_role="positives"),
    "Student's t": Kind(15, family="student_t"),
    "select": Kind(15, "select"),
    "log": Kind(35, response_role="positives", logged=True),
    "linear": Kind(63),
}


@dataclass(frozen=True)
class Job:
    table: str
    kind_name: str
    columns: tuple[str, ...]
    """A regression's inputs, with the one in question first; or else all that the model sees."""
    response: str = ""
    group: str = ""
    interacts: bool = False
    """Whether a regression's last two inputs do."""

    @property
    def kind(self) -> Kind:
        return KINDS[self.kind_name]

    @property
    def label(self) -> str:
        return f"{self.table} ({self.kind_name})"

    @property
    def seed(self) -> int:
        return checksum(self.label)

    def rows(self) -> pd.DataFrame:
        """The columns that the job reads, with their gaps."""
        names = [name for name in (self.response, *self.columns, self.group) if name]
        return cut_table(self.table, in_sequence=self.kind.entry in ("kalman", "hmm"))[names]


def all_jobs(each: int | None = None) -> Iterator[Job]:
    """At most one job for each table, until every kind has its quota or the tables run out.

    Given `each`, only the first so many jobs of each kind are yielded.
    """
    filled = Counter[str]()
    for name in swept_names():
        open_kinds = [kind for kind in KINDS if filled[kind] < KINDS[kind].quota]
        if all(filled[kind] >= (each or KINDS[kind].quota) for kind in open_kinds):
            return
        table = cut_table(name)
        roles = Roles.of(table)
        for kind in sorted(open_kinds, key=lambda kind: filled[kind] / KINDS[kind].quota):
            if job := _job(name, kind, table, roles):
                filled[kind] += 1
                if filled[kind] <= (each or KINDS[kind].quota):
                    yield job
                break


def _job(name: str, kind_name: str, table: pd.DataFrame, roles: Roles) -> Job | None:
    kind, rng = KINDS[kind_name], np.random.default_rng(checksum(name))

    def some(names: list[str], count: int, *taken: str) -> list[str]:
        return [str(each) for each in rng.permutation(names) if each not in taken][:count]

    if kind.entry == "kalman":
        is_series = list(table.columns) == ["time", "value"] and "value" in roles.numbers
        is_long = len(table) >= SHORTEST_SERIES
        return Job(name, kind_name, ("time", "value")) if is_series and is_long else None
    if kind.entry == "hmm":
        columns = some(roles.numbers + roles.counts + roles.classes, 1)
        return (
            Job(name, kind_name, tuple(columns))
            if columns and len(table) >= SHORTEST_SERIES
            else None
        )
    if kind.entry in ("gmm", "pca", "factor"):
        columns = some(roles.numbers, MOST_COLUMNS)
        fewest = {"gmm": 2, "pca": 3, "factor": 4}[kind.entry]
        return Job(name, kind_name, tuple(columns)) if len(columns) >= fewest else None

    responses = some(getattr(roles, kind.response_role), 1)
    groups = some(roles.groups, kind.grouped, *responses)
    numbers = some(roles.numbers, 4 if kind.entry == "select" else 2, *responses, *groups)
    factors = some(roles.factors, 1, *responses, *groups, *numbers)
    inputs = numbers + factors if kind.smooth or rng.random() < 0.5 else factors + numbers
    if not (responses and inputs) or len(groups) < kind.grouped or len(numbers) < kind.smooth:
        return None
    interacts = len(inputs) > 2 and rng.random() < 0.3 and not kind.second
    if kind.second:
        inputs = [numbers[0], *(factors if kind.second == "factor" else numbers[1:])]
        if len(inputs) < 2:
            return None
    return Job(name, kind_name, tuple(inputs), responses[0], "".join(groups), interacts)
