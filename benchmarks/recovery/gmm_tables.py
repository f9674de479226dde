"""Whether `gmm.fit(x)` answers promptly and cleanly on arbitrary real tables, beside mclust.

    python -m benchmarks.recovery.gmm_tables

It needs R with mclust, and rewrites its table in docs/gmm.md. It takes the trial's tables from the end
of their list, since the defaults were tuned on those at its start.
"""

import time
import warnings
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

import bayesmodels as bm
from benchmarks.recovery.mclust import mclust
from benchmarks.tables import markdown, rewrite_section
from benchmarks.trial.tables import LEAST_PRESENT, swept_names, whole_table

TABLES = 100
FEWEST_ROWS = 30
MOST_ROWS = 3000
MOST_COLUMNS = 20
PROMPT_SECONDS = 10
PEER_SECONDS = 20
"""mclust is stopped after so long, and counts as having taken no more."""


def numeric_tables() -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the complete rows of each table's numeric columns, without those that number the rows."""
    for name in reversed(swept_names()):
        table = whole_table(name).select_dtypes("number").replace([-np.inf, np.inf], np.nan)
        table = table.loc[:, table.notna().mean() > LEAST_PRESENT].dropna()
        is_identifier = (table.nunique() == len(table)) & (table % 1 == 0).all()
        table = table.loc[:, ~is_identifier].iloc[:, :MOST_COLUMNS]
        if len(table) >= FEWEST_ROWS and table.shape[1] >= 2:
            yield name, table.sample(min(len(table), MOST_ROWS), random_state=0).astype(float)


def outcome(name: str, x: pd.DataFrame) -> dict[str, float]:
    """Time both fits of one table, and print what ours had to say."""
    start, messages = time.process_time(), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            bm.gmm.fit(x, random_seed=0, progressbar=False)
        except Exception as error:  # a refusal or a raw error is an outcome to count
            messages.append(repr(error))
    seconds, peer = time.process_time() - start, mclust(x, x, PEER_SECONDS)
    messages += [str(warning.message) for warning in caught]
    print(f"{name} {x.shape}: {seconds:.1f} s against {peer.seconds:.1f}", *messages, flush=True)
    return {
        "clean": not messages,
        "seconds": seconds,
        "peer clean": peer.labels is not None,
        "peer seconds": peer.seconds,
    }


def summary(tool: str, is_clean: pd.Series, seconds: pd.Series) -> dict[str, object]:
    return {
        "default of": tool,
        "clean answers": f"{is_clean.sum()} of {len(is_clean)}",
        "CPU s in all": f"{seconds.sum():.0f}",
        "median": f"{seconds.median():.1f}",
        "longest": f"{seconds.max():.1f}",
        f"over {PROMPT_SECONDS} s": (seconds > PROMPT_SECONDS).sum(),
    }


def main() -> None:
    bm.gmm.fit(load_iris().data[:100], random_seed=0, progressbar=False)  # loads the kernels
    runs = pd.DataFrame(outcome(*table) for table in islice(numeric_tables(), TABLES))
    rows = [
        summary("`gmm`", runs.clean, runs.seconds),
        summary("mclust", runs["peer clean"], runs["peer seconds"]),
    ]
    rewrite_section("gmm.md", "tables", markdown(rows))


if __name__ == "__main__":
    main()
