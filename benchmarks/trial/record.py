"""What happened in one job: its calls with their CPU times, its refusals and its faults."""

import json
import re
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmodels as bm

ROUNDING = 1e-9
"""An estimate may pass the end of its interval by this share of its size."""


@dataclass
class Record:
    """It is written out before every call, so that a job that is killed leaves its last words."""

    path: str
    label: str
    kind: str
    model: str = ""
    running: str = ""
    """The call that has not returned, if any."""
    finished: bool = False
    seconds: dict[str, float] = field(default_factory=dict)
    refusals: list[tuple[str, str]] = field(default_factory=list)
    """Each is a call and its message."""
    faults: list[tuple[str, str]] = field(default_factory=list)
    """Each is a kind of fault and its details."""
    held_out: int = 0
    covered: int = 0
    advice: str = ""
    advice_gain: float | None = None
    """How much higher the LOO score of the advised model is."""
    texts: dict[str, str] = field(default_factory=dict)
    """What a user would have read."""

    @classmethod
    def read(cls, path: Path) -> "Record":
        return cls(**json.loads(path.read_text(encoding="utf-8")))

    def write(self) -> None:
        Path(self.path).write_text(json.dumps(asdict(self), indent=1), encoding="utf-8")

    def call[T](self, name: str, action: Callable[[], T]) -> T | None:
        """Time one call of the product, and note all that it raises. None if it did not return."""
        self.running, result = name, None
        self.write()
        start = time.process_time()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                result = action()
            except bm.BayesModelsError as error:
                self.refusals.append((name, str(error)))
            except Exception:
                self.faults.append(("raw error", f"{name}: {traceback.format_exc(limit=-4)}"))
        self.seconds[name], self.running = time.process_time() - start, ""
        for category, message in dict.fromkeys((w.category, str(w.message)) for w in caught):
            if category is bm.ConvergenceWarning:
                self.faults.append(("ConvergenceWarning", f"{name}: {message}"))
            elif category is not bm.DataWarning:
                self.faults.append(("foreign warning", f"{name}: {category.__name__}: {message}"))
        return result

    def require(self, holds: object, fault: str, details: str) -> None:
        if not holds:
            self.faults.append((fault, details))

    def text(self, name: str, action: Callable[[], str]) -> None:
        """Keep words that a user would read, which must not show a missing number."""
        if (words := self.call(name, action)) is not None:
            self.texts[name] = words
            missing = re.search(r"(?<!set it to )\b(nan|NaN)\b", " ".join(words.split()))
            self.require(not missing, "NaN", f"{name}: {words[:600]}")

    def estimates(
        self, name: str, action: Callable[[], pd.DataFrame], *, within: bool = True
    ) -> pd.DataFrame | None:
        """A table that must be finite and, if `within`, have each estimate inside its interval."""
        if (table := self.call(name, action)) is None:
            return None
        is_finite = np.isfinite(table[["mean", "lower", "upper"]]).all(axis=1) & table.sd.notna()
        self.require(is_finite.all(), "NaN", f"{name}: {table[~is_finite].head(3).to_string()}")
        slack = ROUNDING * table["mean"].abs()
        outside = (table["mean"] < table.lower - slack) | (table["mean"] > table.upper + slack)
        details = f"{name}: {table[outside].head(3).to_string()}"
        self.require(not (within and outside.any()), "outside its interval", details)
        return table


def cause_of(message: str) -> str:
    """The first sentence of a refusal without its names and numbers, so that like ones add up."""
    masked = re.sub(r"'[^']*'(, '[^']*')*( and \d+ more)?|\"[^\"]*\"", "X", message)
    return re.sub(r"-?\d[\d,.e+%-]*\b", "N", masked).split(". ")[0].removesuffix(".")
