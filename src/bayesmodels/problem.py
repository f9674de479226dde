"""What a model must offer, and may offer, to be fitted, scored and reported.

A `Problem` is a model bound to checked data. It needs five members. Everything else here is an
optional ability, which engines and scores look for with `isinstance` and never by family.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, Point, Rows, count_draws
from bayesmodels.core.display import OneLiner
from bayesmodels.core.marginals import Marginals, Mixture
from bayesmodels.core.records import record

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable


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


@record("observed")
class Observed:
    """The observations that a model scores, one row for each pointwise term."""

    values: Array
    """(rows, columns), in the user's units. NaN marks a missing cell."""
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

    def __len__(self) -> int:
        return len(self.values)

    @property
    def as_modelled(self) -> Array:
        """The values on the scale that the model predicts."""
        return self.values if self.modelled is None else self.modelled

    def jacobian(self, rows: Rows = slice(None)) -> Array:
        """What to add to the model's log density of these rows to reach the user's units.

        Where the transform has no finite slope it is nothing, and `compare` takes care.
        """
        terms = (np.zeros(len(self)) if self.log_jacobian is None else self.log_jacobian)[rows]
        return np.where(np.isfinite(terms), terms, 0.0)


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


def independent_rows(
    index: pd.Index,
    name: str,
    given: Callable[[Draws, slice], Mixture],
    draws: Draws,
    note: str = "",
) -> Predictive:
    """The predictive of rows that are independent given the parameters.

    `given(draws, rows)` has one component for each draw, and one quantity for each row.
    """
    return Predictive(
        index,
        (name,),
        marginals=lambda rows: given(draws, rows),
        simulate=lambda rng: given(draws, slice(None)).sample(rng).reshape(count_draws(draws), -1),
        note=note,
    )


@runtime_checkable
class Problem(Protocol):
    """A model bound to checked data. Make it a `record` and its fits can be saved."""

    @property
    def description(self) -> Description: ...

    @property
    def observed(self) -> Observed: ...

    def build(self) -> "pm.Model":
        """The definition of the model. Every other method must agree with it."""

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        """log p(row | other rows, parameters), latent variables integrated out: (draws, rows)."""

    def predictive(self, draws: Draws, *new: Any, **options: Any) -> Predictive:
        """The predictive at new inputs or, given none, at the fitted ones."""


@record("evidence", eq=True)
class Evidence(OneLiner):
    """An estimate of the log marginal likelihood, in nats."""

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


class Solution(Protocol):
    """A posterior known in closed form, or by quadrature.

    If it has any doubt about its own accuracy, it gives a tuple of sentences as `problems`.
    """

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        """Independent draws."""

    def marginals(self, name: str) -> Marginals | None:
        """The distribution of each element of a variable, in row-major order, if it is known."""

    def evidence(self) -> Evidence: ...

    def loo(self) -> Array:
        """log p(row | all other rows) for every row."""

    def log_predictive(self, held_out: Any) -> Array:
        """log p(row | fitted data) for each row of another problem of the same model."""

    def predictive(self, draws: Draws, *new: Any, **options: Any) -> Predictive:
        """As `Problem.predictive`, with exact marginals."""


@runtime_checkable
class Solvable(Protocol):
    @property
    def solution(self) -> Solution | str:
        """The exact posterior, or the reason that there is none under this prior."""


class Chain(Protocol):
    """One Gibbs chain, already warmed up. With a true `releases_gil`, chains run in threads."""

    def advance(self, draws: int, thin: int) -> Draws:
        """Run `draws * thin` sweeps, and return every `thin`-th state."""


@runtime_checkable
class Sweepable(Protocol):
    @property
    def sweep_cost(self) -> float:
        """Roughly the nanoseconds that a sweep takes. Budgets use it, and never a clock."""

    def chains(self, count: int, rng: np.random.Generator) -> Sequence[Chain]:
        """Warmed-up Gibbs chains. Raises `Refusal` if the prior does not allow them."""


@runtime_checkable
class Summed(Protocol):
    def summed_log_likelihood(self, model: "pm.Model") -> "TensorVariable":
        """A faster graph for the total log likelihood, in terms of the model's variables.

        Data go in through `symbolic.inputs.given`, so that new data compile nothing.
        """


@runtime_checkable
class Reparameterised(Protocol):
    def sampler_model(self) -> "pm.Model":
        """The same model, with the same evidence, in variables that are easier to sample.

        `Summed` and `Started` then speak of its variables, and `Finished` maps them back.
        """


@runtime_checkable
class Started(Protocol):
    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        """Up to `count` values of the free variables, near every mode that may matter."""


@runtime_checkable
class Finished(Protocol):
    def finish(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Resolve symmetries (labels, signs, rotations), and add the derived variables."""


@runtime_checkable
class Symmetric(Protocol):
    @property
    def log_copies(self) -> float:
        """The log of how many equivalent modes the density has. Samplers see only one."""


@record()
class Optimum:
    """The best point that a search found, and any reason to doubt it."""

    point: Point
    problems: tuple[str, ...] = ()


type Objective = Literal["map", "mle"]


@runtime_checkable
class Optimisable(Protocol):
    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        """The optimum by the family's own means, or None to use the general optimiser."""


@runtime_checkable
class SelfScoring(Protocol):
    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        """The evidence by the family's own estimator, or None to use the general one.

        `chains` are the fit's (chain, draw, ...) draws, if they come from Gibbs sampling.
        """


@runtime_checkable
class Joint(Protocol):
    def joint_log_likelihood(self, draws: Draws) -> Array:
        """log p(all data | parameters): (draws,). Needed if the rows are not independent."""


@runtime_checkable
class Replicable(Protocol):
    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        """A data set like the observed one for each draw, if `predictive()` is something else."""


@runtime_checkable
class Divisible(Protocol):
    def subset(self, rows: Array) -> Self:
        """The same model and prior, seeing only these rows. It allows refits and k-fold."""


@runtime_checkable
class Extendable(Protocol):
    def held_out(self, *new: Any, **options: Any) -> Problem:
        """The same model and prior, bound to new observations."""

    def extended(self, *new: Any, **options: Any) -> Self:
        """The same model and prior, bound to the old and the new observations."""


@runtime_checkable
class Widenable(Protocol):
    def widened(self, factor: float) -> Self:
        """The same model and data, under a prior `factor` times as wide."""
