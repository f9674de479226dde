"""Running the default of R's mclust on a table. It needs Rscript on the PATH, with that package."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

SCRIPT = """suppressMessages(library(mclust)); paths <- commandArgs(TRUE)
x <- read.csv(paths[1]); new <- read.csv(paths[2])
seconds <- system.time(fit <- Mclust(x, verbose = FALSE))
score <- mean(dens(new, fit$modelName, fit$parameters, logarithm = TRUE))
cat(sum(seconds[1:2]), score, fit$classification)"""


class Answer(NamedTuple):
    """What mclust gave. If it failed or was stopped, there are no labels."""

    seconds: float
    held_out: float
    """The mean log density of the new rows."""
    labels: np.ndarray | None


def in_r(code: str, *arguments: str, seconds: float | None = None) -> str:
    """Run R code, and return what it printed."""
    command = ["Rscript", "-e", code, *arguments]
    return subprocess.run(command, capture_output=True, check=True, timeout=seconds).stdout.decode()


def mclust(x: pd.DataFrame, new: pd.DataFrame, seconds: float | None = None) -> Answer:
    """Fit the rows `x` within so many seconds, and score the rows `new`."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder) / name) for name in ("x.csv", "new.csv")]
        for table, path in zip((x, new), paths, strict=True):
            table.to_csv(path, index=False)
        try:
            taken, score, *labels = in_r(SCRIPT, *paths, seconds=seconds).split()
        except subprocess.TimeoutExpired as stopped:
            return Answer(stopped.timeout, np.nan, None)
        except subprocess.CalledProcessError:
            return Answer(0.0, np.nan, None)
    return Answer(float(taken), float(score), np.array(labels))
