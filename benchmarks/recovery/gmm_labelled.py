"""`gmm.fit(x)` against mclust's default, on data whose classes are known. It needs R with mclust."""

import io
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import bayesmodels as bm
from benchmarks.speed import REFERENCE
from benchmarks.tables import markdown

type Labelled = tuple[np.ndarray, np.ndarray]
MCLUST = """suppressMessages(library(mclust)); x <- read.csv(commandArgs(TRUE)[1])
seconds <- system.time(fit <- Mclust(x, verbose = FALSE))
cat(sum(seconds[1:2]), fit$classification)"""


def in_r(code: str, *arguments: str) -> str:
    done = subprocess.run(["Rscript", "-e", code, *arguments], capture_output=True, check=True)
    return done.stdout.decode()


def from_r(package: str, name: str, label: str, *unused: str) -> Labelled:
    code = f"data({name}, package = '{package}'); write.csv({name}, row.names = FALSE)"
    frame = pd.read_csv(io.StringIO(in_r(code)))
    return frame.drop(columns=[label, *unused]).to_numpy(float), frame[label].to_numpy()


def from_reference(name: str, columns: list[str], labels: list[str]) -> Labelled:
    frame = pd.read_csv(REFERENCE / f"{name}.csv").dropna(subset=columns)
    return frame[columns].to_numpy(float), frame[labels].sum(axis=1).to_numpy()


def digits() -> Labelled:
    x, labels = datasets.load_digits(n_class=5, return_X_y=True)
    return PCA(10, random_state=0).fit_transform(x), labels


PENGUINS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
SETS: dict[str, Callable[[], Labelled]] = {
    # The default was tuned on the first four, and not on the others.
    "iris": partial(datasets.load_iris, return_X_y=True),
    "penguins": partial(from_reference, "penguins", PENGUINS, ["species"]),
    "crabs": partial(from_reference, "crabs", ["FL", "RW", "CL", "CW", "BD"], ["sp", "sex"]),
    "wine": partial(datasets.load_wine, return_X_y=True),
    "banknote": partial(from_r, "mclust", "banknote", "Status"),
    "thyroid": partial(from_r, "mclust", "thyroid", "Diagnosis"),
    "diabetes": partial(from_r, "mclust", "diabetes", "class"),
    "glass": partial(from_r, "MASS", "fgl", "type"),
    "digits": digits,
}


def mclust(x: np.ndarray) -> tuple[float, np.ndarray]:
    """Its CPU seconds, and its labels."""
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(x).to_csv(path := Path(folder) / "x.csv", index=False)
        seconds, *labels = in_r(MCLUST, str(path)).split()
    return float(seconds), np.array(labels)


def row(name: str) -> dict[str, object]:
    x, classes = SETS[name]()
    start = time.process_time()
    fit = bm.gmm.fit(x, random_seed=0, progressbar=False)
    seconds, (other, labels) = time.process_time() - start, mclust(x)
    score = partial(adjusted_rand_score, classes)
    return {
        "data (classes)": f"{name} ({len(set(classes))})",
        "ours": f"{fit.name[4:]}, {score(fit.labels()):.2f}, {seconds:.1f} s",
        "merged": f"{len(fit.humps)}, {score(fit.labels(merged=True)):.2f}",
        "warned": "no" if fit.diagnostics.ok else "yes",
        "mclust": f"{len(set(labels))}, {score(labels):.2f}, {other:.1f} s",
    }


def main(names: list[str]) -> None:
    if not shutil.which("Rscript"):
        print("Skipped: this needs Rscript on the PATH, with the package mclust.")
        return
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    bm.gmm.fit(datasets.load_iris().data[:100], random_seed=0, progressbar=False)  # loads kernels
    print(markdown([row(name) for name in names or SETS]))


if __name__ == "__main__":
    main(sys.argv[1:])
