"""A hidden Markov model, bound to its sequences.

    state[t] | state[t - 1] ~ Categorical(transitions[state[t - 1]])
    y[t] | state[t]         ~ the component of that state

The states are summed out of the likelihood, so the parameters are few, and importance sampling gives
their posterior and the evidence.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws, Rows, take
from bayesmodels.engines.declared.parameters import Derived, Parameter, Simplex
from bayesmodels.engines.declared.problem import DeclaredProblem
from bayesmodels.families.mixtures.components import Component
from bayesmodels.families.mixtures.components.base import Priors
from bayesmodels.families.mixtures.hidden_markov.sequences import Sequences
from bayesmodels.families.mixtures.labels import Labelling
from bayesmodels.families.mixtures.ties import ties_note
from bayesmodels.problem import Description, Observed, Predictive
from bayesmodels.scores.future import Sequential

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

    from bayesmodels.families.mixtures.hidden_markov.chain import HiddenChain


@dataclass(frozen=True, eq=False)
class HiddenMarkovProblem(DeclaredProblem, Sequential):
    """Its rows are the times at which something was observed."""

    data: Sequences
    k: int
    component: Component
    prior: Priors
    learns_initial: bool
    """One sequence cannot show how sequences start, and its first state is then any with equal chance."""

    block_cells = 2**25  # every block of rows takes a pass over all of them

    @cached_property
    def parameters(self) -> Sequence[Parameter]:
        k, states = self.k, self._states
        moves = self._concentration / self._concentration.sum(axis=1, keepdims=True)
        square = {**states, "next_state": range(k)}
        declared: list[Parameter] = [
            Simplex("transitions", priors.Dirichlet(self._concentration), moves, square)
        ]
        if self.learns_initial:
            declared.append(Simplex("initial", priors.Dirichlet(1.0), np.full(k, 1 / k), states))
        return declared + self.component.parameters(self.prior, self.data.table, states)

    @cached_property
    def derived(self) -> Sequence[Derived]:
        return self.component.derived(self._states)

    @cached_property
    def description(self) -> Description:
        kind = "" if self.component.name != "student_t" else " student_t"
        equation = (
            f"y[t] ~ {self.component.equation.format(c='state[t]')}; "
            f"state[t] ~ Categorical(transitions[state[t - 1]]), with {self.k} states"
        )
        described = self.describe(f"hmm k={self.k}{kind}", equation)
        hidden = {*self.component.hidden, *(("transitions", "initial") if self.k == 1 else ())}
        latent = tuple(name for name in described.variables if name in hidden)
        notes = self.data.series.notes
        if not self.component.discrete:
            notes += ties_note(
                self.data.table,
                "a state may be just that value, and scores then depend on how finely the others "
                "were recorded",
            )
        return replace(described, notes=notes, latent=latent)

    @cached_property
    def observed(self) -> Observed:
        table = self.data.table.without_empty_rows()
        return Observed(table.values, table.index, table.columns, self.component.discrete)

    @cached_property
    def chain(self) -> "HiddenChain":
        from bayesmodels.families.mixtures.hidden_markov.chain import HiddenChain

        return HiddenChain(self.component, self.data.table.values, self.data.is_first)

    def observe(self, variables: Mapping[str, "TensorVariable"]) -> None:
        import pymc as pm

        from bayesmodels.families.mixtures.hidden_markov import model

        pm.modelcontext(None).add_coord("feature", self.component.columns)
        model.observe(self.chain, variables)

    # The likelihood

    def joint_log_likelihood(self, draws: Draws) -> Array:
        return self.chain.log_likelihood(draws)

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return self.chain.given_others(draws, self.times[rows])

    def ahead(self, draws: Draws, rows: Rows, horizon: int = 1) -> Array:
        return self.chain.given_earlier(draws, self.times[rows], horizon)

    @property
    def likelihood_cost(self) -> float:
        columns = len(self.component.columns)
        return len(self.data.series) * self.k * (3 + columns * (1 + columns / 4) + self.k / 3)

    # The modes and their labels

    @cached_property
    def starts(self) -> Draws:
        return self.symmetry.canonical(self._em_ends)

    @cached_property
    def symmetry(self) -> Labelling:
        """States are numbered in the order of the likeliest fit's means or, if not those, its sds."""
        best = Labelling(self.component, take(self._em_ends, slice(1)), square=("transitions",))
        order = np.argsort(self.component.sort_key(best.template), axis=1)
        return replace(best, template=best.relabelled(best.template, order))

    @cached_property
    def _em_ends(self) -> Draws:
        from bayesmodels.families.mixtures.hidden_markov.starts import near_modes

        return near_modes(self.chain, self._concentration, self.learns_initial, self.with_derived)

    # Predictions and new rows

    def predictive(self, draws: Draws, steps: int | None = None) -> Predictive:
        """Forecast so many steps or, by default, give a new value at each time from its likely states."""
        from bayesmodels.families.mixtures.hidden_markov import predictions

        if steps is None:
            return predictions.at_fitted_times(self.chain, draws, self.data.table.index)
        return predictions.forecast(self.chain, draws, self.data.series, steps)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        from bayesmodels.families.mixtures.hidden_markov.predictions import simulate

        return simulate(self.chain, draws, rng)[:, self.times]

    def read(self, y: Any, lengths: Iterable[int] | None = None) -> Sequences:
        sequences = self.data.later(y, lengths)
        self.component.check(sequences.table)
        return sequences

    @property
    def _states(self) -> dict[str, range]:
        return {"state": range(self.k)}

    @property
    def _concentration(self) -> Array:
        """The (k, k) Dirichlet parameters of the transitions: one for staying, and one for each move."""
        stay, move = self.prior["transitions"].array("a", (2,))
        return np.where(np.eye(self.k, dtype=bool), stay, move)
