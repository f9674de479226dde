"""The schema of a file of format 2. Every field name and tag here is a part of the format.

The package's own classes may change freely, so long as their translation to these follows.

A release may add a field with a default, an entry or a prior. Any other change needs a new version
and a migration. `tests/results/saved_examples.py` makes the files in `tests/results/version_*`, with
their answers, and those are never rewritten.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import pandas as pd

type Count = Annotated[int, msgspec.Meta(ge=0)]
type Texts = tuple[str, ...]


class Part(msgspec.Struct, forbid_unknown_fields=True, eq=False):
    """The base of every piece of a document.

    An unknown field is refused, because it could change the meaning of the fields that are known.
    """


def read[P](value: Any, kind: type[P]) -> P:
    """Convert decoded values to a `Part`, checking the type of every field."""
    return msgspec.convert(value, kind)


def require(condition: object, what: str) -> None:
    """Refuse a document unless the condition holds. `what` states the condition, for the message."""
    if not condition:
        raise ValueError(f"it is not true that {what}")


def translated(value: Any, target: Callable[..., Any], part: type[Part]) -> Any:
    """Copy the fields that `part` lists from a value into a new `target`. None stays None."""
    if value is None:
        return None
    return target(**{name: getattr(value, name) for name in part.__struct_fields__})


class SavedModel(Part):
    """A call of a catalogue entry, with nothing left to a default.

    The entry defines the schemas of its options, data and prior.
    """

    entry: str
    options: Any
    data: Any
    prior: Any


class SavedSampling(Part):
    random_seed: Count
    salt: Count
    """A digest of the model and its data, which seeds the fit together with `random_seed`."""
    draws: int | None
    chains: int
    progressbar: bool


class SavedEvidence(Part):
    log: float
    se: float
    method: str
    reliable: bool
    note: str
    tuned: bool


class SavedElpd(Part):
    method: str
    pointwise: pd.Series
    p: float
    reliable: bool
    note: str
    pareto_k: pd.Series | None


class SavedOptimum(Part):
    point: dict[str, Any]
    problems: Texts


class SavedBestFit(Part):
    log_likelihood: float
    n_parameters: Count
    n_rows: Count
    problems: Texts


class SavedScore(Part):
    """A score that was computed, under the name and the options of the call that gives it."""

    name: str
    options: dict[str, str | bool | int | float | None]
    value: Any


class SavedConvergence(Part):
    """The diagnostics of one variable, with a value for each of its elements."""

    r_hat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray


class SavedDiagnostics(Part):
    problems: Texts
    notes: Texts
    convergence: dict[str, SavedConvergence]
    divergences: Count
    pareto_k: float | None


class SavedPosterior(Part):
    method: str
    kind: Literal["exact", "sample", "approximation", "point"]
    draws: dict[str, np.ndarray]
    """Shape (chain, draw, ...). The other axes are matched by position, whatever their names."""
    sample_stats: dict[str, np.ndarray]
    diagnostics: SavedDiagnostics
    evidence: SavedEvidence | None
    """An estimate that the method gave as it ran."""
    from_draws: Texts
    """The variables that are summarised by their draws though the fit is exact."""


class SavedFit(Part, tag_field="kind", tag="fit"):
    model: SavedModel
    method: Any
    """The method that was asked for, or None for "auto"."""
    sampling: SavedSampling
    posterior: SavedPosterior
    scores: list[SavedScore]


class SavedSensitivity(Part):
    factors: list[int | float]
    models: list[str]
    table: pd.DataFrame


class SavedComparison(Part, tag_field="kind", tag="comparison"):
    fits: dict[str, Count]
    """For each model's name, the position of its fit among the document's earlier results."""
    by: Literal["evidence", "loo", "waic", "bic", "aic", "mdl"]
    prior: dict[str, float] | None
    failures: dict[str, str]
    doubts: Texts
    note: str
    swept: bool
    sensitivity: list[SavedSensitivity]


class SavedChoice(Part, tag_field="kind", tag="choice"):
    """A fit and the comparison that it was chosen from, as positions among the earlier results."""

    fit: Count
    candidates: Count


class SavedCollection(Part, tag_field="kind", tag="collection"):
    """A result that is made of earlier fits, and of data that its entry reads."""

    entry: str
    fits: list[Count]
    data: Any


class Document(Part):
    results: list[SavedFit | SavedComparison | SavedChoice | SavedCollection]
    """Each result refers only to earlier ones. The last is the one that was saved."""
