"""What every engine takes and gives: the options for sampling, the posterior, and a budget."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, merge_chains, stream
from bayesmodels.core.digests import digest, model_digest
from bayesmodels.core.records import record
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.errors import DataError
from bayesmodels.problem import Evidence, Problem
from bayesmodels.problem.outside import Outside

DEFAULT_DRAWS = 1000
"""The draws in each chain, as in PyMC."""
DEFAULT_CHAINS = 4
"""The number that Vehtari et al. (2021) advise for R-hat."""
DRAW_COPIES = 4
"""The copies held at once: the draws, their unconstrained form, and the ranks and sums that diagnose them."""
TYPICAL_NUTS_STEPS = 15
"""The gradients in a tree of depth four, which is usual for a whitened posterior."""
SCREENING = "screening"
"""The `method` of a candidate that was scored without being fitted. Saved files hold this word."""

type Seed = int | Sequence[int] | np.random.Generator | np.random.RandomState | None


@record(eq=True)
class Sampling:
    """The options that every `fit` shares."""

    seed: int
    fixed_draws: int | None = None
    """The user's own number. Without one, a sampler that needs more draws keeps more."""
    chains: int = DEFAULT_CHAINS
    progressbar: bool = True
    salt: int = 0
    """A digest of the model and data, so that other fits under this seed draw independently."""

    @classmethod
    def checked(
        cls, draws: int | None, chains: int | None, random_seed: Seed, progressbar: bool
    ) -> "Sampling":
        """Check a user's arguments, which are spelt as in PyMC."""
        return cls(
            as_seed(random_seed),
            None if draws is None else limits.whole_number("draws", draws, 1, limits.DRAWS),
            limits.whole_number(
                "chains", DEFAULT_CHAINS if chains is None else chains, 1, limits.CHAINS
            ),
            bool(progressbar),
        )

    @property
    def draws(self) -> int:
        """The number of draws in each chain."""
        return self.fixed_draws or DEFAULT_DRAWS

    @property
    def total(self) -> int:
        """The number of draws in all the chains together."""
        return self.draws * self.chains

    @property
    def key(self) -> int:
        """The integer from which every random stream of this fit derives."""
        return digest(self.seed, self.salt) if self.salt else self.seed

    def rng(self, *purpose: object) -> np.random.Generator:
        """Return the random stream for one purpose. The same purpose always gets the same stream."""
        return stream(self.key, *purpose)

    def bound(self, problem: Problem) -> "Sampling":
        """Return these options with streams that belong to this model and these data.

        It refuses a number of draws that would not fit in memory.
        """
        if self.fixed_draws is not None:
            what = f"{self.chains:,} chains of {self.draws:,} draws"
            cells = self.total * max(problem.description.n_parameters, 1)
            limits.require_memory(what, cells, "Ask for fewer draws or chains.", DRAW_COPIES)
        model = problem.model if isinstance(problem, Outside) else problem
        model_key = model_digest(model, problem.observed.as_given, not problem.independent)
        return replace(self, salt=digest(model_key, sorted(problem.description.variables)))

    def reseeded(self, random_seed: Seed) -> "Sampling":
        """Return these options under a seed that the user gives later, if there is one."""
        return self if random_seed is None else replace(self, seed=as_seed(random_seed))

    def inner(self, *purpose: object, draws: int | None = None) -> "Sampling":
        """Return options for a run that a score makes for itself, independent of this one."""
        seed = int(self.rng(*purpose).integers(2**62))
        return Sampling(seed, draws, DEFAULT_CHAINS, self.progressbar)


def as_seed(random_seed: Seed) -> int:
    """Make one integer from anything that PyMC takes as a seed."""
    if isinstance(random_seed, numbers.Integral) and 0 <= int(random_seed) < 2**63:
        return int(random_seed)
    try:
        return int(np.random.default_rng(random_seed).integers(2**62))
    except (TypeError, ValueError):
        raise DataError(
            f"random_seed must be a whole number from zero up, or a Generator, not {random_seed!r}."
        ) from None


@record()
class Posterior:
    """The draws that an engine made, with its diagnostics and whatever else scores can use."""

    method: str
    kind: Literal["exact", "sample", "approximation", "point"]
    chains: Draws
    """Each variable as (chain, draw, ...). A point is one chain of one draw."""
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    unconstrained: Array | None = None
    """The same draws in the compiled density's coordinates: (chain, draw, size)."""
    gaussian: Gaussian | None = None
    """The approximation that the draws came from."""
    log_weights: Array | None = None
    """For an approximation: log(unnormalised posterior / approximation) at each draw."""
    stats: Draws = field(default_factory=dict)
    """The sampler's statistics, (chain, draw), under ArviZ's names."""
    evidence: Evidence | None = None
    """An estimate that the method gives as it runs."""
    from_draws: tuple[str, ...] = ()
    """Variables that are summarised by their draws though the fit is exact, as when it was saved."""

    @property
    def screened(self) -> bool:
        """Whether no engine ran, and this is only the point of a `ScreenedCandidate`."""
        return self.method == SCREENING

    @property
    def taints_scores(self) -> bool:
        """Whether its scores rest on unsound draws. A screened candidate's rest on no draws."""
        return not (self.diagnostics.ok or self.screened)

    @property
    def draws(self) -> Draws:
        """Each variable with its chains joined: (chain * draw, ...)."""
        return merge_chains(self.chains)

    @property
    def points(self) -> Array:
        """The `unconstrained` draws with their chains joined: (chain * draw, size)."""
        chains = np.asarray(self.unconstrained)
        return chains.reshape(-1, chains.shape[2])

    @property
    def steps_per_draw(self) -> float:
        """The mean number of gradients that NUTS took for a draw, or would typically take."""
        return float(np.mean(self.stats.get("n_steps", TYPICAL_NUTS_STEPS)))

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        return next(iter(self.chains.values())).shape[:2] if self.chains else (1, 1)


@dataclass(frozen=True)
class Budget:
    """A limit on extra work. It counts estimated nanoseconds, since a clock would break seeds."""

    seconds: float

    def allows(self, steps: float, step_cost: float) -> bool:
        """Whether so many steps, of `step_cost` nanoseconds each, fit in the budget."""
        return steps * step_cost <= self.seconds * 1e9
