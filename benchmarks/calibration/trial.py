"""How often a default's 95% intervals cover a truth that its prior had no part in."""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

SHORT: dict[str, Any] = {"chains": 2, "draws": 199, "progressbar": False}
"""Options that keep sampled fits quick. The noise in their quantiles costs about 0.5% of coverage."""
LEAST_COVERAGE = 0.9


@dataclass(frozen=True)
class Outcome:
    """One data set's true values, with the (lower, upper) ends of two intervals for each."""

    truth: Any
    ours: tuple[Any, Any]
    classical: tuple[Any, Any] | None = None


@dataclass(frozen=True)
class Design:
    entry: str
    name: str
    run: Callable[[np.random.Generator], Outcome]


@dataclass(frozen=True)
class Coverage:
    ours: float
    classical: float
    width: float
    """The median ratio of our interval's width to the classical one's."""
    error: float
    """The standard error of `ours`, if the true coverage were the least that passes."""

    def passes(self, errors: float) -> bool:
        return self.ours >= LEAST_COVERAGE - errors * self.error


def coverage(design: Design, data_sets: int) -> Coverage:
    """Fits that flag themselves are kept in: leaving them out could hide a fault."""
    seed = zlib.crc32(f"{design.entry} {design.name}".encode())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        outcomes = [design.run(rng) for rng in np.random.default_rng(seed).spawn(data_sets)]
    truth = np.array([np.ravel(each.truth) for each in outcomes])
    ours, theirs = (
        np.array([np.reshape(ends, (2, -1)) for ends in intervals], float).swapaxes(0, 1)
        for intervals in (
            [each.ours for each in outcomes],
            [each.classical or np.full(np.shape(each.ours), np.nan) for each in outcomes],
        )
    )
    covered, theirs_covered = (((e[0] <= truth) & (truth <= e[1])).mean(1) for e in (ours, theirs))
    # With several values from each data set, their own spread shows how far they go together.
    sd = np.sqrt(LEAST_COVERAGE * (1 - LEAST_COVERAGE)) if truth.shape[1] == 1 else covered.std()
    with np.errstate(all="ignore"):
        width = np.median((ours[1] - ours[0]) / (theirs[1] - theirs[0]))
    classical = theirs_covered.mean() if outcomes[0].classical else np.nan
    return Coverage(covered.mean(), classical, width, sd / np.sqrt(data_sets))
