"""Fits to data that are read a partition at a time, beside one pass that only sums products.

`python -m benchmarks.streaming` rewrites the table in docs/large-data.md. A number after it is a
count of rows to try in place of 20 million, which leaves the page alone.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayesmodels as bm
from benchmarks.tables import markdown, rewrite_section

ROWS, PARTITION, COLUMNS = 20_000_000, 250_000, [f"x{j}" for j in range(20)]
SLOPES = np.linspace(-0.2, 0.2, len(COLUMNS))
WORK = [
    ("linear", "Dask DataFrame"),
    ("linear", "Polars LazyFrame"),
    ("linear", "Dask array"),
    ("logistic glm", "Dask DataFrame"),
    ("normal", "Dask DataFrame"),
]


def write(folder: Path, rows: int) -> None:
    for number in range(rows // PARTITION):
        rng = np.random.default_rng(number)
        frame = pd.DataFrame(rng.standard_normal((PARTITION, len(COLUMNS))), columns=COLUMNS)
        eta = frame.to_numpy() @ SLOPES
        frame["y"] = eta + rng.standard_normal(PARTITION)
        frame["won"] = eta + rng.logistic(size=PARTITION) > 0
        frame.to_parquet(folder / f"{number:04}.parquet", compression=None, use_dictionary=False)


def opened(folder: str, source: str, columns: list[str]) -> Any:
    if source == "Polars LazyFrame":
        import polars as pl

        return pl.scan_parquet(f"{folder}/*.parquet").select(columns)
    import dask.dataframe as dd

    frame = dd.read_parquet(folder, columns=columns)
    lengths = [PARTITION] * frame.npartitions
    return frame.to_dask_array(lengths) if source == "Dask array" else frame


def products(block: Any) -> np.ndarray:
    cells = block.to_numpy(float) if isinstance(block, pd.DataFrame) else np.asarray(block)
    return np.vstack([cells.sum(axis=0), cells.T @ cells])


def one_pass(data: Any) -> np.ndarray:
    if hasattr(data, "collect_batches"):
        return sum(map(products, data.collect_batches(chunk_size=PARTITION)))
    import dask

    return sum(dask.compute(*map(dask.delayed(products), np.ravel(data.to_delayed()))))


def fitted(work: str, data: Any) -> None:
    """With its evidence, and a check that it finds the truth."""
    if work == "normal":
        fit, name, truth = bm.normal.fit(data), "mean", np.zeros(len(COLUMNS) + 1)
    else:
        call = bm.linear.fit if work == "linear" else partial(bm.glm.fit, family="bernoulli")
        formula = "y ~ ." if work == "linear" else "won ~ ."
        arguments = (data[:, :-1], data[:, -1]) if hasattr(data, "chunks") else (formula, data)
        fit, name, truth = call(*arguments, progressbar=False), "coef", np.append(0, SLOPES)
    assert fit.evidence().reliable
    assert np.all(np.abs(fit.draws[name].mean(axis=0) - truth) < 5 * fit.draws[name].std(axis=0))


def measure(folder: str, work: str, source: str) -> dict[str, float]:
    """In a process of its own, so that its peak memory is that of this work."""
    data = opened(folder, source, [*COLUMNS, "won" if "glm" in work else "y"])
    bm.linear.fit("y ~ x", {"x": [1, 2, 4], "y": [1, 3, 2]}).evidence()  # which pays for imports
    found = {}
    for name, run in (("fit", partial(fitted, work)), ("pass", one_pass)):
        wall, cpu = time.perf_counter(), time.process_time()
        run(data)
        found |= {name: time.perf_counter() - wall, f"{name} cpu": time.process_time() - cpu}
        found.setdefault("GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)
    return found


def row(folder: str, work: str, source: str) -> dict[str, str]:
    command = [sys.executable, "-m", "benchmarks.streaming", folder, work, source]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return {
        "fit": f"{work}, {source}",
        "processor time": f"{found['fit cpu']:.1f} s",
        "one pass": f"{found['pass cpu']:.1f} s",
        "ratio": f"{found['fit cpu'] / found['pass cpu']:.1f}",
        "ratio by the clock": f"{found['fit'] / found['pass']:.1f}",
        "peak memory": f"{found['GB']:.2f} GB",
    }


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), rows)
        table = markdown([row(folder, *each) for each in WORK])
    if rows == ROWS:
        rewrite_section("large-data.md", "streaming", table)
    else:
        print(table)


if __name__ == "__main__":
    if len(sys.argv) == 4:
        print(json.dumps(measure(*sys.argv[1:])))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else ROWS)
