"""What a file of format 2 holds. Every name here is part of the format.

The classes of the package may change freely: only their translation to these must follow.
"""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import pandas as pd

type Count = Annotated[int, msgspec.Meta(ge=0)]
type Texts = tuple[str, ...]


class Part(msgspec.Struct, forbid_unknown_fields=True, eq=False):
    """A piece of a document. A field that this release does not know could change its meaning."""


def read[P](value: Any, kind: type[P]) -> P:
    """Plain values as a `Part`, with the type of every field checked."""
    return msgspec.convert(value, kind)


def require(condition: Any, what: str) -> None:
    """Refuse a document of which something is not true."""
    if not condition:
        raise ValueError(f"it is not true that {what}")


def translated(value: Any, kind: Any, part: type[Part]) -> Any:
    """To or from a `part` whose fields have the same names in the package. None stays None."""
    return (
        None
        if value is None
        else kind(**{name: getattr(value, name) for name in part.__struct_fields__})
    )


class Model(Part):
    """A call of an entry, with nothing left to a default. The entry defines the last three."""

    entry: str
    options: Any
    data: Any
    prior: Any


class Sampling(Part):
    random_seed: Count
    salt: Count
    """What else seeds the fit's random numbers."""
    draws: int | None
    chains: int
    progressbar: bool


class Evidence(Part):
    log: float
    se: float
    method: str
    reliable: bool
    note: str
    tuned: bool


class Elpd(Part):
    method: str
    pointwise: pd.Series
    p: float
    reliable: bool
    note: str
    pareto_k: pd.Series | None


class Optimum(Part):
    point: dict[str, Any]
    problems: Texts


class BestFit(Part):
    log_likelihood: float
    n_parameters: Count
    n_rows: Count
    problems: Texts


class Score(Part):
    """A score that was computed, under the name and the options of the call that gives it."""

    name: str
    options: dict[str, str | bool | int | float | None]
    value: Any


class Convergence(Part):
    """For each element of a variable."""

    r_hat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray


class Diagnostics(Part):
    problems: Texts
    notes: Texts
    convergence: dict[str, Convergence]
    divergences: Count
    pareto_k: float | None


class Posterior(Part):
    method: str
    kind: Literal["exact", "sample", "approximation", "point"]
    draws: dict[str, np.ndarray]
    """(chain, draw, ...). The other axes go by position, whatever their names."""
    sample_stats: dict[str, np.ndarray]
    diagnostics: Diagnostics
    evidence: Evidence | None
    """An estimate that the method gave as it ran."""
    from_draws: Texts
    """The variables that are summarised by their draws though the fit is exact."""


class Fit(Part, tag_field="kind", tag="fit"):
    model: Model
    method: Any
    """The one asked for, or None for "auto"."""
    sampling: Sampling
    posterior: Posterior
    scores: list[Score]


class Sensitivity(Part):
    factors: list[int | float]
    models: list[str]
    table: pd.DataFrame


class Comparison(Part, tag_field="kind", tag="comparison"):
    fits: dict[str, Count]
    """Each is the place of an earlier result."""
    by: Literal["evidence", "loo", "waic", "bic", "aic", "mdl"]
    prior: dict[str, float] | None
    failures: dict[str, str]
    doubts: Texts
    note: str
    swept: bool
    sensitivity: list[Sensitivity]


class Choice(Part, tag_field="kind", tag="choice"):
    """A fit, with the comparison that it was chosen from."""

    fit: Count
    candidates: Count


class Document(Part):
    results: list[Fit | Comparison | Choice]
    """The last is the one that was saved."""
