"""What a fitted hidden Markov model offers beyond every other fit."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.core.records import record
from bayesmodels.errors import counted, listing
from bayesmodels.families.mixtures.hidden_markov import checks
from bayesmodels.families.mixtures.hidden_markov.finding import finding
from bayesmodels.families.mixtures.hidden_markov.problem import HiddenMarkovProblem
from bayesmodels.reports.findings import Finding, rounded_text
from bayesmodels.results.checks import Statistic
from bayesmodels.results.estimates import captioned
from bayesmodels.results.prediction import Prediction
from bayesmodels.results.sequential import SequentialFit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_STRAY_ROWS = 2
"""A state with so few rows cannot show its own mean and spread."""
LEAST_ROWS_A_STATE = 10
"""In a series with fewer rows for each state, a state of one or two is no surprise."""


@record()
class HiddenMarkovFit(SequentialFit):
    """A fitted hidden Markov model, as `hmm.fit` returns it.

    Examples
    --------
    >>> bm.hmm.fit(list("aaaaaabbbbbbaaaaaa"), 2, random_seed=0).k
    2
    """

    problem: HiddenMarkovProblem

    @property
    def k(self) -> int:
        """The number of states."""
        return self.problem.k

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, and which states hold only a stray row or two."""
        notes = self.problem.description.notes
        if self.k == 1 or len(self.problem.times) < LEAST_ROWS_A_STATE * self.k:
            return notes
        states = self.states().iloc[self.problem.times]
        for state in range(self.k):
            if 0 < len(times := states.index[states == state]) <= MOST_STRAY_ROWS:
                notes += (
                    f"State {state} holds only {counted(len(times), 'row')} ({listing(times)}), and "
                    "forecasts allow for its return. If that is an error in the data, set it to NaN.",
                )
        return notes

    @property
    def transitions(self) -> pd.DataFrame:
        """The posterior mean probability of going from each state (a row) to each (a column)."""
        labels = (pd.RangeIndex(self.k, name=name) for name in ("state", "next_state"))
        return pd.DataFrame(self.posterior.draws["transitions"].mean(axis=0), *labels)

    def probabilities(self) -> pd.DataFrame:
        """The probability of each state at each time, given all the rows.

        Returns
        -------
        pandas.DataFrame
            A row for each time, gaps included, and a column for each state.

        Examples
        --------
        >>> y = np.random.default_rng(0).normal(np.repeat([0, 9], 20))
        >>> bm.hmm.fit(y, 2, random_seed=0).probabilities().iloc[-1].round(2).tolist()
        [0.0, 1.0]
        """
        return self._probabilities.copy()

    def states(self) -> pd.Series:
        """The most probable state at each time, given all the rows.

        Each time is judged by itself, which makes the fewest errors.

        Returns
        -------
        pandas.Series
            Numbers from 0 to k - 1.

        Examples
        --------
        >>> y = np.random.default_rng(0).normal(np.repeat([0, 9], 20))
        >>> bm.hmm.fit(y, 2, random_seed=0).states()[18:22].tolist()
        [0, 0, 1, 1]
        """
        return self._probabilities.idxmax(axis="columns").rename("state")

    def profiles(self) -> pd.DataFrame:
        """What each state is like, in the data's units.

        Returns
        -------
        pandas.DataFrame
            A row for each state: its `share` of the fitted times, its `duration`, which is the mean
            length of a stay in steps, and each column's mean and sd, or each level's share. The
            duration is a posterior median, since that of a state that is seldom left has no mean.

        Examples
        --------
        >>> y = np.random.default_rng(0).normal(np.repeat([0, 9], 20))
        >>> bm.hmm.fit(y, 2, random_seed=0).profiles()["mean of y"].round().abs().tolist()
        [0.0, 9.0]
        """
        draws = self.posterior.draws
        leaving = np.sum(draws["transitions"] * (1 - np.eye(self.k)), axis=2)
        with np.errstate(divide="ignore"):
            stays = {
                "share": self._probabilities.mean(),
                "duration": 1 / np.median(leaving, axis=0),
            }
        figures = {
            name: v.mean(axis=0) for name, v in self.problem.component.profile(draws).items()
        }
        return captioned(pd.DataFrame(stays | figures), "", self.diagnostics.ok)

    def forecast(self, steps: int) -> Prediction:
        """The next observations of the series, or of its last sequence.

        Parameters
        ----------
        steps
            How many.

        Returns
        -------
        Prediction
            Labelled by the following times. For labels, it has the probability of each.

        Examples
        --------
        >>> bm.hmm.fit(list("abababababababab"), 2, random_seed=0).forecast(2).mean.round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        return self.predict(steps)

    def plot(self) -> "Figure":
        """The series coloured by its likeliest states, above the probability of each."""
        from bayesmodels.reports.states import states_figure

        data = self.problem.data
        return states_figure(data.table.to_frame(), self._probabilities, data.firsts, data.levels)

    @cached_property
    def _probabilities(self) -> pd.DataFrame:
        from bayesmodels.families.mixtures.hidden_markov.predictions import averaged_draws

        chain = self.problem.chain
        chances = chain.smoothed(averaged_draws(chain, self.posterior.draws), slice(None)).mean(
            axis=0
        )
        states = pd.RangeIndex(self.k, name="state")
        return pd.DataFrame(chances.T, self.problem.data.table.index.copy(), states)

    @property
    def _answers_quickly(self) -> bool:
        return True

    def _finding(self) -> Finding:
        is_chosen = len({fit.k for fit in self.comparison.fits.values()}) > 1
        return finding(self.profiles(), self._probabilities, is_chosen, self.plot)

    @property
    def _whole_table(self) -> str:
        return "profiles()"

    def _printed_table(self) -> pd.DataFrame:
        """Show the states' profiles, side by side. `summary()` has the parameters."""
        return self.profiles().rename(index="state {}".format).rename_axis(None).T.map(rounded_text)

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        has_larger = any(fit.k > self.k for fit in self.comparison.fits.values())
        return checks.statistics(self.problem, self.posterior.draws, has_larger, rng)

    @property
    def _checks_quickly(self) -> bool:
        return True

    @property
    def _as_modelled(self) -> tuple[Sequence[str], Mapping[str, Sequence[object]]]:
        columns, levels = self.problem.observed.columns, self.problem.data.levels
        return columns, {columns[0]: levels} if levels else {}
