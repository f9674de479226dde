"""Whether a fit can be trusted, and if not, why not in plain words."""

from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks
from bayesmodels.core.convergence import convergence, mean_effective_size
from bayesmodels.core.display import OneLiner
from bayesmodels.core.records import record
from bayesmodels.errors import counted, listing

MOST_RHAT = 1.01
"""The limit that Vehtari et al. (2021) advise."""
LEAST_ESS_PER_CHAIN = 100
"""Their advice too: with less, R-hat and the effective size are themselves unreliable."""
FEWEST_DRAWS = 8
"""Chains are split in two, and each half needs a few draws for its autocorrelations."""
ROUNDING = 1e-14
"""Draws that vary by less than this share of their size are a constant."""


class Standard(NamedTuple):
    """What chains must reach to count as mixed."""

    most_rhat: float = MOST_RHAT
    least_ess_per_chain: float = LEAST_ESS_PER_CHAIN


USUAL_STANDARD = Standard()
ENOUGH = Standard(most_rhat=1.05, least_ess_per_chain=25)
"""For samplers with hundreds of parameters, among which some R-hat passes 1.01 by chance unless the
run is very long. They aim at the usual standard, and accept this. A mean is then known to a tenth
of its posterior sd."""


@record()
class Diagnostics(OneLiner):
    """The checks that a method made on itself."""

    problems: tuple[str, ...] = ()
    """The reasons not to trust the fit, each with its cure."""
    notes: tuple[str, ...] = ()
    """What was done to reach the answer, such as running longer."""
    by_variable: Mapping[str, Array] = field(default_factory=dict)
    """R-hat, bulk ESS and tail ESS of each element: (3, elements). NaN for a constant."""
    divergences: int = 0
    pareto_k: float | None = None

    @property
    def ok(self) -> bool:
        """Whether the method found no problems."""
        return not self.problems

    reliable = ok

    @property
    def rhat(self) -> float:
        """The largest R-hat, or NaN if the method has no chains."""
        return float(np.fmax.reduce(self._statistic(0), initial=np.nan))

    @property
    def ess_bulk(self) -> float:
        """The smallest effective sample size for a mean."""
        return float(np.fmin.reduce(self._statistic(1), initial=np.nan))

    @property
    def ess_tail(self) -> float:
        """The smallest effective sample size for a 5% or 95% quantile."""
        return float(np.fmin.reduce(self._statistic(2), initial=np.nan))

    def adding(self, *problems: str, note: str = "") -> "Diagnostics":
        """Return a copy with these problems, and this note if it is not empty."""
        notes = (*self.notes, note) if note else self.notes
        return replace(self, problems=(*self.problems, *problems), notes=notes)

    def _statistic(self, row: int) -> Array:
        """Return one row of `by_variable`, for the elements of all the variables."""
        return np.concatenate([np.empty(0), *(table[row] for table in self.by_variable.values())])

    @property
    def details(self) -> tuple[str, ...]:
        """Sentences that give the main figures, followed by the notes."""
        figures = []
        if np.isfinite(self.rhat):
            figures.append(f"R-hat at most {self.rhat:.3f}, ESS at least {self.ess_bulk:,.0f}.")
        if self.pareto_k is not None:
            figures.append(f"Pareto k {self.pareto_k:.2f}.")
        return (*figures, *self.notes)

    def __repr__(self) -> str:
        verdict = "No problems found." if self.ok else "NOT RELIABLE."
        return " ".join([verdict, *self.problems, *self.details])


def check_chains(
    chains: Draws,
    divergences: int = 0,
    independent: bool = False,
    standard: Standard = USUAL_STANDARD,
) -> Diagnostics:
    """Diagnose (chain, draw, ...) draws by rank-normalised split R-hat and ESS (Vehtari et al. 2021).

    `independent` draws have no chains to disagree, so a large R-hat among them is only chance.
    """
    if not chains:
        return Diagnostics()
    count, length = next(iter(chains.values())).shape[:2]
    if length < FEWEST_DRAWS:
        return Diagnostics((f"{counted(length, 'draw')} in a chain are too few to check.",))
    tables = {name: _convergence_table(values) for name, values in chains.items()}
    diagnostics = Diagnostics(by_variable=tables, divergences=divergences)
    least_ess = standard.least_ess_per_chain * min(count, 4)
    problems = []
    unmixed = [name for name, table in tables.items() if np.any(table[0] > standard.most_rhat)]
    if unmixed and not independent:
        problems.append(
            f"The chains disagree about {listing(unmixed, 3)}: R-hat reaches "
            f"{diagnostics.rhat:.3f}, over {standard.most_rhat}. Try more draws, or a simpler model."
        )
    if scant := [name for name, table in tables.items() if np.any(table[1:] < least_ess)]:
        problems.append(
            f"The effective sample size of {listing(scant, 3)} is as low as "
            f"{np.fmin(diagnostics.ess_bulk, diagnostics.ess_tail):.0f}, under {least_ess}. "
            "Ask for more draws."
        )
    if all(np.all(values == values[:1, :1]) for values in chains.values()):
        problems.append("The chains never moved. Check the model at its starting point.")
    if divergences:
        problems.append(
            f"{divergences:,} of {count * length:,} transitions diverged, so part of the posterior "
            "may be missed. Reparameterise (non-centred, for a hierarchy) or use firmer priors."
        )
    return diagnostics.adding(*problems)


class TablesOnDemand(Mapping[str, Array]):
    """A `Diagnostics.by_variable` whose tables, beyond those `known`, are made when they are first read."""

    def __init__(self, chains: Draws, known: Mapping[str, Array]) -> None:
        self._chains, self._known = chains, dict(known)

    def __getitem__(self, name: str) -> Array:
        if name not in self._known:
            self._known[name] = _convergence_table(self._chains[name])
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._chains)

    def __len__(self) -> int:
        return len(self._chains)


def effective_size(series: Array) -> float:
    """Return the effective sample size for the mean of a (chain, draw) array."""
    if series.shape[1] < FEWEST_DRAWS or np.ptp(series) == 0:
        return float(series.size)
    return float(mean_effective_size(series[None] / np.abs(series).max())[0])


def _convergence_table(values: Array) -> Array:
    """Return R-hat, bulk ESS and tail ESS of one (chain, draw, ...) variable: (3, elements)."""
    series = np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0).astype(float)
    table = np.full((3, len(series)), np.nan)
    if not len(series):
        return table
    # A symmetric matrix has each element twice. Copies are known by their sum and their ends.
    _, first, copy_of = np.unique(
        np.stack([series.sum(axis=(1, 2)), series[:, 0, 0], series[:, -1, -1]], axis=1),
        axis=0,
        return_index=True,
        return_inverse=True,
    )
    spread = np.ptp(series[first], axis=(1, 2))
    moving = first[spread > ROUNDING * np.abs(series[first]).max(axis=(1, 2))]
    for part in blocks(len(moving), 32 * series[0].size):  # small enough to stay in the cache
        table[:, moving[part]] = convergence(series[moving[part]])
    return table[:, first[copy_of]]
