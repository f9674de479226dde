"""The trial's records as tables."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from benchmarks.trial.jobs import KINDS
from benchmarks.trial.record import Record, cause_of

SLOWEST = 10

type Rows = list[dict[str, object]]


def by_kind(records: Sequence[Record]) -> Rows:
    """A row for each kind of job, and one for all of them."""
    kinds = {
        kind: [record for record in records if record.kind == kind]
        for kind in sorted(KINDS, key=str.lower)
    }
    return [_row(name, some) for name, some in (kinds | {"**all**": records}).items() if some]


def refusals(records: Sequence[Record]) -> Rows:
    """How many jobs met each cause."""
    causes = Counter(
        cause for record in records for cause in {cause_of(text) for _, text in record.refusals}
    )
    return [{"refusal": cause, "jobs": count} for cause, count in causes.most_common()]


def slowest(records: Sequence[Record]) -> Rows:
    calls = [(seconds, name, r.label) for r in records for name, seconds in r.seconds.items()]
    return [
        {"job": label, "call": name, "CPU s": f"{seconds:.0f}"}
        for seconds, name, label in sorted(calls, reverse=True)[:SLOWEST]
    ]


def _row(name: str, records: Sequence[Record]) -> dict[str, object]:
    faults = Counter(kind for record in records for kind in {kind for kind, _ in record.faults})
    held_out = sum(record.held_out for record in records)
    gains = [record.advice_gain for record in records if record.advice_gain is not None]
    fits = [record.seconds["fit"] for record in records if "fit" in record.seconds]
    return {
        "jobs of": name,
        "run": len(records),
        "clean": sum(not (record.faults or record.refusals) for record in records),
        "refused": sum(bool(record.refusals) for record in records),
        "faults": ", ".join(f"{kind} {count}" for kind, count in faults.most_common()),
        "covered": f"{sum(r.covered for r in records) / held_out:.0%}" if held_out else "",
        "advice helped": f"{sum(gain > 0 for gain in gains)} of {len(gains)}" if gains else "",
        "fit, CPU s": f"{np.median(fits):.2f}" if fits else "",
    }
