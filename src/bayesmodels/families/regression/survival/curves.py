"""Fitted survival curves, averaged over groups of the fitted rows, and the data's own beside them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, count_draws, thin
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.families.regression.answers.changes import value_text
from bayesmodels.families.regression.answers.row_groups import FEW_VALUES, By, grouping, numbered
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.survival.response import SurvivalResponse

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLE_ROWS = 1000
"""A larger group is represented by so many rows, evenly spread over its fitted risks."""
PLOT_ROWS = 100
PLOT_DRAWS = 500
PLOT_TIMES = 60
"""These three keep a plot under a second, and its lines within their own width of the table's."""
MOST_VALUES = 6
"""In a plot, a number with more values is cut at its quartiles."""
MOST_CURVES = 12
"""More curves, each with its band and its steps, could not be told apart."""


@dataclass(frozen=True, eq=False)
class SurvivalCurves:
    """A survival regression's rows, in groups."""

    problem: Regression
    family: SurvivalResponse
    members: list[RegressionData]
    labels: pd.DataFrame
    """The values of the `by` columns, with a row for each group."""

    @classmethod
    def of(cls, problem: Regression, by: By, most_values: int = FEW_VALUES) -> Self:
        assert isinstance(problem.response, SurvivalResponse)
        groups, labels = numbered(grouping(problem.data, by, most_values))
        members = [
            problem.data.take(np.flatnonzero(groups == group)) for group in range(len(labels))
        ]
        return cls(problem, problem.response, members, labels)

    def at(self, times: Array, draws: Draws, most_rows: int = TABLE_ROWS) -> Array:
        """Return each group's average chance of surviving past each time. Shape (draws, times, groups)."""
        params = {name: draws[name][:, None] for name in self.family.parameter_names}
        chances = np.ones((count_draws(draws), len(times), len(self.members)))
        for group, members in enumerate(self.members):
            rows, shares = self._representatives(members, draws, most_rows)
            eta = self.problem.linear_predictor(draws, rows)[..., 0]
            for place in np.flatnonzero(times > self.family.origin):
                chances[:, place, group] = (
                    np.exp(-self.family.since_origin(times[place], eta, params)) @ shares
                )
        return chances

    def figure(self, draws: Draws) -> "Figure":
        """Draw each group's fitted curve with its 95% band, over its Kaplan-Meier steps."""
        from bayesmodels.reports.survival import Curve, survival_figure

        limits.require_at_most(
            "The number of curves", len(self.members), MOST_CURVES, "Use survival()."
        )
        origin, data = self.family.origin, self.problem.data
        times = origin + (data.y.max() - origin) * np.linspace(0, 1, PLOT_TIMES) ** 1.5
        chances = self.at(times, thin(draws, PLOT_DRAWS), PLOT_ROWS)
        low, high = np.quantile(chances, [0.025, 0.975], axis=0)
        curves = {}
        for group, (members, label) in enumerate(
            zip(self.members, self.labels.to_numpy(object), strict=True)
        ):
            risk_sets = self.family.risk_sets(members)
            steps = np.append(1, risk_sets.kaplan_meier())
            curves[", ".join(map(value_text, label))] = Curve(
                np.array([low[:, group], chances[..., group].mean(axis=0), high[:, group]]),
                np.r_[origin, risk_sets.times, members.y.max()],
                np.append(steps, steps[-1]),
            )
        return survival_figure(times, curves, data.response, ", ".join(self.labels.columns))

    def _representatives(
        self, rows: RegressionData, draws: Draws, most: int
    ) -> tuple[RegressionData, Array]:
        """Return at most so many rows that stand for a group, and their shares of it."""
        if len(rows.y) <= most:
            return rows, rows.frequencies / rows.n_cases
        order = np.argsort(self.problem.linear_predictor(thin(draws, 1), rows)[0, :, 0])
        middles = (np.arange(most) + 0.5) * rows.n_cases / most
        chosen = order[np.searchsorted(np.cumsum(rows.frequencies[order]), middles)]
        return rows.take(chosen), np.full(most, 1 / most)
