"""Who is at risk at each time, and what follows from that without a model of the baseline hazard."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Rows that are at risk after their `entries` and until their `exits`. All arrays are (rows,)."""

    entries: Array
    exits: Array
    events: Array
    """One where the exit is an event, and zero where it is censored."""
    weights: Array

    @cached_property
    def times(self) -> Array:
        """The distinct times of events, in order."""
        return np.unique(self.exits[self.events > 0])

    def at_risk(self, values: Array) -> Array:
        """Sum (rows, ...) values, with the weights, over the rows at risk at each of `times`."""

        def from_then_on(ends: Array) -> Array:
            order = np.argsort(-ends)
            totals = np.cumsum((values.T * self.weights).T[order], axis=0)
            counts = np.searchsorted(-ends[order], -self.times, side="right")
            return np.insert(totals, 0, 0, axis=0)[counts]

        return from_then_on(self.exits) - from_then_on(self.entries)

    def at_events(self, values: Array) -> Array:
        """Sum (rows, ...) values, with the weights, over the events at each of `times`."""
        totals, is_event = np.zeros((len(self.times), *values.shape[1:])), self.events > 0
        places = np.searchsorted(self.times, self.exits[is_event])
        np.add.at(totals, places, (values.T * self.weights).T[is_event])
        return totals

    def kaplan_meier(self) -> Array:
        """Return the product-limit estimate of survival just after each of `times`."""
        ones = np.ones(len(self.exits))
        return np.cumprod(1 - self.at_events(ones) / self.at_risk(ones))

    def censoring_times(self, count: int, rng: np.random.Generator) -> Array:
        """Return when each row would have been censored, so many times over. Shape (count, rows).

        That is known for a censored row. For the others it is drawn from the Kaplan-Meier estimate
        of the censoring, given that it comes later than their event.
        """
        censoring = replace(self, events=1 - self.events)
        uncensored = np.append(1, censoring.kaplan_meier())
        reached = uncensored[np.searchsorted(censoring.times, self.exits)]
        places = np.searchsorted(
            -uncensored[1:], -reached * rng.random((count, len(reached))), "right"
        )
        return np.where(self.events > 0, np.append(censoring.times, np.inf)[places], self.exits)

    def trend_scores(self, columns: Array, log_risks: Array) -> tuple[Array, Array]:
        """Test whether each column's log hazard ratio drifts with time (Grambsch and Therneau 1994).

        `columns` is (rows, p), and `log_risks` are the rows' fitted log hazard ratios. Time is
        measured by the share of the events so far. It returns the p scores, adjusted for the constant
        ratios, and their (p, p) covariance if the hazards are proportional.
        """
        risks, counts = np.exp(log_risks - log_risks.max()), self.at_events(np.ones(len(log_risks)))
        totals = np.maximum(self.at_risk(risks), 1e-300)
        means = self.at_risk(risks[:, None] * columns) / totals[:, None]
        residuals = self.at_events(columns) - counts[:, None] * means  # Schoenfeld's
        clock = (np.cumsum(counts) - counts / 2) / counts.sum() - 0.5

        def information(power: int) -> Array:
            """Sum the covariance of the columns among those at risk, over events, times clock^power."""
            by_time = counts * clock**power
            accrued = np.append(0, np.cumsum(by_time / totals))
            first, last = (
                np.searchsorted(self.times, t, "right") for t in (self.entries, self.exits)
            )
            by_row = self.weights * risks * (accrued[last] - accrued[first])
            return (columns.T * by_row) @ columns - (means.T * by_time) @ means

        constant, crossed, drifting = map(information, range(3))
        adjustment = crossed @ np.linalg.pinv(constant, hermitian=True)
        return clock @ residuals - adjustment @ residuals.sum(
            axis=0
        ), drifting - adjustment @ crossed
