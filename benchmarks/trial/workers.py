"""Running each job in a process of its own, with caps on its CPU time and its memory."""

import multiprocessing
import resource
import signal
import warnings
from collections.abc import Iterable, Iterator
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np

import bayesmodels as bm
from benchmarks.trial import forecasts, regressions, states, structures
from benchmarks.trial.jobs import Job
from benchmarks.trial.record import Record

CPU_SECONDS = 30
"""For all the calls of a job, which include up to five fits and a report."""
MEMORY_BYTES = 6 * 2**30
"""Of address space, about a third of which the libraries reserve and never touch."""
RUNNERS = {
    "regression": regressions.run,
    "select": regressions.run,
    "gmm": structures.run,
    "pca": structures.run,
    "factor": structures.run,
    "kalman": forecasts.run,
    "hmm": states.run,
}


def run_all(jobs: Iterable[Job], folder: Path, workers: int) -> Iterator[Record]:
    """Yield each job's record as it ends. A job whose record is in the folder is not run again."""
    running: dict[int, tuple[BaseProcess, Path]] = {}
    warmed: set[str] = set()

    def collect() -> Iterator[Record]:
        for sentinel in wait(list(running)):
            yield _ended(*running.pop(sentinel))

    for job in jobs:
        path = folder / f"{job.label.replace('/', '.')}.json"
        if path.exists() and (record := Record.read(path)).finished:
            yield record
            continue
        if job.kind.entry not in warmed:
            _warm_up(job.kind.entry, folder)
            warmed.add(job.kind.entry)
        record = Record(str(path), job.label, job.kind_name)
        record.write()
        process = multiprocessing.get_context("fork").Process(target=_work, args=(job, record))
        process.start()
        running[process.sentinel] = process, path
        if len(running) >= workers:
            yield from collect()
    while running:
        yield from collect()


def _work(job: Job, record: Record) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    RUNNERS[job.kind.entry](job, record)
    record.write()


def _ended(process: BaseProcess, path: Path) -> Record:
    process.join()
    record = Record.read(path)
    if process.exitcode in (-signal.SIGXCPU, -signal.SIGKILL):
        record.seconds[record.running] = CPU_SECONDS - sum(record.seconds.values())
        record.faults.append(("out of time", f"in {record.running}"))
    elif process.exitcode:
        record.faults.append(("crash", f"exit code {process.exitcode} in {record.running!r}"))
    record.finished = True
    record.write()
    return record


def _warm_up(entry: str, folder: Path) -> None:
    """Import and compile here, once, so that the workers that are forked from here need not."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 1)) + rng.normal(size=(60, 4))
    quiet = {"random_seed": 0, "progressbar": False}
    fits = {
        "regression": lambda: bm.glm.fit(x[:, :2], x[:, 2] > 0, **quiet),
        "select": lambda: bm.linear.select(x[:, :3], x[:, 3], **quiet),
        "hmm": lambda: bm.hmm.fit(x[:, 0], 2, **quiet),
        "kalman": lambda: bm.kalman.auto(x[:, 0].cumsum(), **quiet),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = fits[entry]() if entry in fits else getattr(bm, entry).fit(x, **quiet)
        fit.to_html(folder / "warm-up.html")
        bm.load(fit.save(folder / "warm-up.nc"))
