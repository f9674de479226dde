"""Try the defaults on hundreds of real tables, and judge them without hand-written answers.

`make trial` runs every job and rewrites the table in docs/trial.md. Each job leaves a record in the
folder, with its faults in full and the words that a user would have read, and its report.
"""

import argparse
from pathlib import Path

from benchmarks.tables import markdown, rewrite_section
from benchmarks.trial import summary
from benchmarks.trial.jobs import all_jobs
from benchmarks.trial.workers import run_all


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run just the jobs whose label has one of these")
    parser.add_argument("--each", type=int, help="run just the first so many jobs of each kind")
    parser.add_argument("--folder", type=Path, default=Path("build/trial"), help="for the records")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--resume", action="store_true", help="keep the records that are there")
    options = parser.parse_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    for stale in () if options.resume else options.folder.glob("*).*"):
        stale.unlink()
    jobs = (
        j
        for j in all_jobs(options.each)
        if not options.only or any(t in j.label for t in options.only)
    )
    records = []
    for record in run_all(jobs, options.folder, options.workers):
        records.append(record)
        faults = ", ".join(dict.fromkeys(kind for kind, _ in record.faults))
        print(f"{len(records):4} {record.label}: {faults or 'no fault'}", flush=True)

    for rows in filter(None, (summary.refusals(records), summary.slowest(records))):
        print(f"\n{markdown(rows)}\n")
    if options.only or options.each:
        print(markdown(summary.by_kind(records)))
    else:
        rewrite_section("trial.md", "trial", markdown(summary.by_kind(records)))


if __name__ == "__main__":
    main()
