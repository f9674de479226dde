"""The plain values that a problem gives: its description, its rows, predictives and estimates."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, Point, Rows, count_draws
from bayesmodels.core.display import OneLiner
from bayesmodels.core.records import field_values, record
from bayesmodels.core.unheld import Unheld, is_held
from bayesmodels.numerics.marginals import Marginals, Mixture


@record("description")
class Description:
    """How a model is named, labelled and explained."""

    name: str
    """Short, and different for models that may be compared, such as `gmm k=3`."""
    equation: str
    variables: Mapping[str, tuple[str, ...]]
    """The posterior variables, each with its dims. They include the free variables of `build`."""
    n_parameters: int
    """How many numbers the likelihood can identify: the count for BIC and AIC."""
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    prior: Any = None
    """The priors in force, as `fit.prior` shows them."""
    caption: str = ""
    """What a reader needs to understand the summary, such as which value is a success."""
    notes: tuple[str, ...] = ()
    no_evidence: str = ""
    """Why the model has no evidence, if it has none: it names the improper variable."""
    unchecked_prior: str = ""
    """Why the prior may not be normalised, if so. Evidence then needs the user's word."""
    tuned: str = ""
    """The hyperparameters that were tuned to these data, rather than integrated out."""
    evidence_note: str = ""
    """Anything that a reader of the evidence should know about the prior."""
    latent: tuple[str, ...] = ()
    """The variables that summaries leave out, such as the effect of each group."""
    predicted: str = ""
    """What leaving out a row predicts, if that needs saying."""
    improper: str = ""
    """The improper parts of the prior, if the model has an evidence in spite of them. It then has
    an arbitrary constant, which cancels only against models that name the same parts."""

    @property
    def improper_reason(self) -> str:
        """Why the prior cannot be drawn from, if it cannot."""
        return self.no_evidence or (self.improper and f"it is improper, with {self.improper}")


@record("observed")
class Observed:
    """The observations that a model scores, one row for each pointwise term."""

    values: Array
    """(rows, columns), in the user's units. NaN marks a missing cell. See also `held`."""
    index: pd.Index
    columns: tuple[str, ...]
    discrete: bool = False
    variable: str = "y"
    """The name of the observed variable in PyMC. Its dims are "row" and "feature"."""
    log_jacobian: Array | None = None
    """If the model sees t(y) in place of y: log |t'(y)| for each row. Results add it to every
    score, so a `Problem`'s own densities stay equal to its PyMC model's."""
    modelled: Array | None = None
    """t(y), (rows, columns), if the model sees that."""
    trials: Array | None = None
    """What counts are out of. Equal counts out of different totals are different data."""
    vector: bool = False
    """Whether the PyMC variable keeps an axis for `columns` even when there is one."""
    discrete_cells: int = 0
    """If only some of the data are discrete, how many cells are."""
    watched: Array | None = None
    """For times to an event, each row's entry and whether it had the event: (rows, 2)."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def held(self) -> bool:
        """Whether the rows are in memory. If they were streamed, each array here is an `Unheld`."""
        return is_held(self.values)

    @property
    def as_modelled(self) -> Array:
        """The values on the scale that the model predicts."""
        return self.values if self.modelled is None else self.modelled

    def jacobian(self, rows: Rows = slice(None)) -> Array:
        """Return what to add to the model's log density of these rows to reach the user's units.

        Where the transform has no finite slope it is zero, and `compare` then refuses to rank the
        model against one with another transform.
        """
        if not self.held:  # the terms of streamed rows can only be summed
            return Unheld.zeros(len(self)) if self.log_jacobian is None else self.log_jacobian
        terms = (np.zeros(len(self)) if self.log_jacobian is None else self.log_jacobian)[rows]
        return np.where(np.isfinite(terms), terms, 0.0)

    @property
    def total_jacobian(self) -> float:
        """The sum of `jacobian` over all the rows."""
        return float(self.jacobian().sum())

    @property
    def as_given(self) -> Array:
        """The values with a row that has a frequency weight written once, as the user gave them."""
        return self.values


class RepeatedObserved(Observed):
    """Observations that each occurred several times. They are written out only if that is asked for."""

    _once: Observed
    _counts: Array

    def __init__(self, once: Observed, counts: Array) -> None:
        """Repeat each row of `once` by its whole number in `counts`."""
        by_row = ("values", "index", "log_jacobian", "modelled", "trials", "watched")
        vars(self).update({k: v for k, v in field_values(once).items() if k not in by_row})
        vars(self).update(_once=once, _counts=counts)

    def __reduce__(self) -> tuple[object, ...]:
        return RepeatedObserved, (self._once, self._counts)

    def __len__(self) -> int:
        return int(self._counts.sum())

    def _repeated(self, name: str) -> Any:
        rows = getattr(self._once, name)
        return None if rows is None else rows[np.repeat(np.arange(len(rows)), self._counts)]

    values: Any = cached_property(lambda self: self._repeated("values"))
    index: Any = cached_property(lambda self: self._repeated("index"))
    log_jacobian: Any = cached_property(lambda self: self._repeated("log_jacobian"))
    modelled: Any = cached_property(lambda self: self._repeated("modelled"))
    trials: Any = cached_property(lambda self: self._repeated("trials"))
    watched: Any = cached_property(lambda self: self._repeated("watched"))

    @property
    def held(self) -> bool:
        return True

    @property
    def total_jacobian(self) -> float:
        return float(self._once.jacobian() @ self._counts)

    @property
    def as_given(self) -> Array:
        return self._once.values


@dataclass(frozen=True, eq=False)
class Predictive:
    """A recipe for a posterior predictive, so that nothing of size draws x rows need be held."""

    index: pd.Index
    columns: tuple[str, ...]
    marginals: Callable[[slice], Marginals]
    """The distributions of a block of rows, cell by cell in row-major order."""
    simulate: Callable[[np.random.Generator], Array]
    """One joint draw for each posterior draw: (draws, rows) or (draws, rows, columns)."""
    vector: bool = False
    """Whether results keep an axis for `columns`."""
    note: str = ""
    """What a reader should know about these rows, such as that they lie beyond the data."""
    cost: int = 4000
    """The numbers that `marginals` holds for each cell, by default one for each draw of a usual fit.
    It sizes the blocks."""

    def __reduce__(self) -> tuple[Callable[[bytes], "Predictive"], tuple[bytes]]:
        """Pickle by cloudpickle, as the functions are closures, which `pickle` alone cannot take."""
        import cloudpickle

        return _unpickled_predictive, (cloudpickle.dumps(vars(self)),)


def _unpickled_predictive(fields: bytes) -> Predictive:
    return Predictive(**pickle.loads(fields))


def independent_rows(
    index: pd.Index,
    name: str,
    given: Callable[[Draws, slice], Mixture],
    draws: Draws,
    note: str = "",
) -> Predictive:
    """Make the predictive of rows that are independent given the parameters.

    `given(draws, rows)` has one component for each draw, and one quantity for each row.
    """
    return Predictive(
        index,
        (name,),
        marginals=lambda rows: given(draws, rows),
        simulate=lambda rng: given(draws, slice(None)).sample(rng).reshape(count_draws(draws), -1),
        note=note,
    )


@record("evidence", eq=True)
class Evidence(OneLiner):
    """An estimate of the log marginal likelihood, in nats.

    `log` is the figure and `method` the estimator. `note` says how it went and, if `reliable` is
    false, what is in doubt.
    """

    log: float
    se: float
    """The standard error of `log` that comes from the method, not from the data."""
    method: str
    reliable: bool = True
    note: str = ""
    tuned: bool = False
    """Whether hyperparameters were tuned to the data, which flatters the figure."""

    def __repr__(self) -> str:
        flag = "" if self.reliable else ", NOT RELIABLE"
        return (
            f"log evidence {self.log:.3f} ± {self.se:.3f} ({self.method}{flag}). {self.note}"
        ).strip()


@record()
class Optimum:
    """The best point that a search found, and any reason to doubt it."""

    point: Point
    problems: tuple[str, ...] = ()


def boundary_doubt(name: str, cause: str) -> tuple[str, ...]:
    """Give the `problems` of an `Optimum` whose variable `name` has no single interior maximum."""
    return (
        f"The optimum of {name!r} lies on a boundary, is unbounded or is not unique ({cause}), so "
        "one point is a poor summary. Use method='auto' for the whole posterior.",
    )


type Objective = Literal["map", "mle"]
"""What a point estimate maximises: the posterior or the likelihood."""
