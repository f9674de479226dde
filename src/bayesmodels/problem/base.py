"""A model bound to checked data. Engines and scores see this class, and never a family."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, final

import numpy as np

from bayesmodels.core.arrays import BLOCK_CELLS, Array, Draws, Rows, blocks, count_draws
from bayesmodels.core.records import field_values
from bayesmodels.errors import MethodError
from bayesmodels.priors.base import Prior
from bayesmodels.problem.parts import Density, Solution, Sweeps, Unavailable
from bayesmodels.problem.values import (
    Description,
    Evidence,
    Objective,
    Observed,
    Optimum,
    Predictive,
)

if TYPE_CHECKING:
    import pymc as pm


class Data(Protocol):
    """The rows that a problem is bound to."""

    def subset(self, rows: Array) -> Self:
        """Keep only these of the rows in `Problem.observed`."""

    def followed_by(self, other: Self) -> Self:
        """Join these rows and further ones, which are coded alike."""


class Problem:
    """A model bound to checked data.

    A family is a frozen dataclass that derives from this, with the fields `data` and `prior`. It
    gives five members, and may override the others. `draws` hold each variable as (draws, ...).
    """

    data: Any
    """A `Data`, or None if the model cannot be bound to other rows."""
    prior: Any

    # The five members that every family gives

    @property
    def description(self) -> Description:
        """The model's name, variables and prior."""
        raise NotImplementedError

    @property
    def observed(self) -> Observed:
        """The observations that the model scores."""
        raise NotImplementedError

    def build(self) -> "pm.Model":
        """Return the PyMC model, which is the definition. Everything else must agree with it."""
        raise NotImplementedError

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        """Return log p(row | other rows, parameters), with latent variables integrated out: (draws, rows)."""
        raise NotImplementedError

    def predictive(self, draws: Draws, *new: Any, **options: Any) -> Predictive:
        """Return the predictive at the fitted rows or, given further arguments, at the user's new inputs."""
        raise NotImplementedError

    # The three optional parts.

    @property
    def exact(self) -> Solution | Unavailable:
        return Unavailable("this model has no closed form")

    @property
    def gibbs(self) -> Sweeps | Unavailable:
        return Unavailable(f"{self.description.name} has no Gibbs sampler")

    @property
    def density(self) -> Density:
        """What the general engines run, with any help that the family can give them."""
        return Density()

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without cached properties, which may hold compiled code."""
        return field_values(self)

    # Other data and other priors

    def read(self, *new: Any, **options: Any) -> Any:
        """Read the user's new observations as a `Data`, coded as the fitted ones were."""
        raise MethodError(f"{self.description.name} cannot take new observations.")

    def with_data(self, data: Any) -> Self:
        """Return the same model and prior, bound to these data."""
        return replace(self, data=data)  # type: ignore[type-var]

    @final
    def subset(self, rows: Array) -> Self:
        """Return the same model and prior, bound to only these of its rows."""
        return self.with_data(self.data.subset(rows))

    def widened(self, factor: float) -> Self | None:
        """Return the same model and data under a prior `factor` times as wide, or None if there is none."""
        prior: Any = self.prior
        if isinstance(prior, Mapping) and all(isinstance(part, Prior) for part in prior.values()):
            prior = {name: part.widened(factor) for name, part in prior.items()}
        elif isinstance(prior, Prior):
            prior = prior.widened(factor)
        else:
            return None
        return replace(self, prior=prior)  # type: ignore[type-var]

    @property
    def for_evidence(self) -> "Problem":
        """The problem whose evidence is reported for this one. It is itself, unless the family
        takes its evidence under another prior than its estimates."""
        return self

    @property
    def evidence_remark(self) -> str:
        """The sentence that goes with every evidence shown, if `for_evidence` has another prior."""
        return ""

    @property
    def evidence_obstacle(self) -> str:
        """Why the evidence of `for_evidence` would take minutes, with the cures, if it would."""
        return ""

    # Defaults that suit most families

    independent: ClassVar[bool] = True
    """Whether rows are independent given the parameters. If not, give `joint_log_likelihood`."""
    block_cells: ClassVar[int] = BLOCK_CELLS
    """How many terms to ask `log_likelihood` for at once."""

    @property
    def repeats(self) -> tuple[Array, Array] | None:
        """If rows may have the same likelihood, the first row of each kind and each row's kind."""
        return None

    @property
    def pass_cost(self) -> float:
        """Roughly the nanoseconds that a draw takes, if any row's term needs a pass over all the rows."""
        return 0.0

    def left_out_log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        """Return the terms for LOO and WAIC: `log_likelihood`, with the variables that few rows
        inform integrated out."""
        return self.log_likelihood(draws, rows)

    def hiding(self, rows: Array) -> Self:
        """Return the same problem, to be scored by the draws of a fit that saw only these rows."""
        return self

    def log_likelihood_given(self, draws: Draws, seen: Array, new: Array) -> Array:
        """Return log p(row | the `seen` rows, parameters) for each `new` one: (draws, new rows).

        It is for dependent rows, whose own terms are given all the others, so the other new ones must be
        taken away.
        """
        places = np.searchsorted(seen, new)[:, None]
        pairs = zip(new, places, strict=True)
        return np.hstack(
            [
                self.subset(np.union1d(seen, row)).log_likelihood(draws, place)
                for row, place in pairs
            ]
        )

    def joint_log_likelihood(self, draws: Draws) -> Array:
        """Return log p(all rows | parameters): (draws,)."""
        parts = blocks(len(self.observed), count_draws(draws) * BLOCK_CELLS // self.block_cells)
        total = np.zeros(count_draws(draws))
        return sum((self.log_likelihood(draws, rows).sum(axis=1) for rows in parts), total)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        """Simulate a data set like the observed one from each draw: (draws, rows, ...)."""
        return self.predictive(draws).simulate(rng)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        """Find the optimum by the family's own means, or return None to use the general optimiser."""
        return None

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        """Estimate the evidence by the family's own means, or return None to use the general
        estimators.

        `chains` are the fit's own (chain, draw, ...) draws, if Gibbs sampling made them.
        """
        return None
