"""The plot of a fitted regression."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, thin
from bayesmodels.core.records import record
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.numbers import is_text
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError
from bayesmodels.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_DRAWS = 1000


@record("regression_fit")
class RegressionFit(Fit):
    """A fit whose problem has `data`, and `mean_response(draws, matrix)`: (draws, rows)."""

    problem: Any

    def plot(self) -> "Figure":
        """With one numeric predictor, bands over the data. Otherwise, the fit and coefficients."""
        from bayesmodels.views import regression as views

        data: RegressionData = self.problem.data
        if (predictor := _sole_predictor(data)) is not None:
            name, x = predictor
            grid = pd.DataFrame({name: np.linspace(x.min(), x.max(), 120)})
            try:
                return views.bands_figure(x, data.y, self.band(grid), name, data.response)
            except DataError:  # the formula treats it as labels, or is undefined between them
                pass
        rows = views.some_rows(len(data.y))
        draws = thin(self.posterior.draws, PLOT_DRAWS)
        fitted = self.problem.subset(rows).mean_response(draws).mean(axis=0)
        first = int(data.has_intercept and len(data.terms) > 1)
        ends = np.quantile(draws["coef"][:, first:], [0.025, 0.5, 0.975], axis=0)
        return views.overview_figure(fitted, data.y[rows], data.response, data.terms[first:], ends)

    def band(self, new: pd.DataFrame) -> pd.DataFrame:
        """Along one predictor: the mean response with its 95% band, and the band for new data."""
        matrix, _ = self.problem.data.new_inputs(new)
        means = self.problem.mean_response(thin(self.posterior.draws, PLOT_DRAWS), matrix)
        low, high = np.quantile(means, [0.025, 0.975], axis=0)
        columns = {"mean": means.mean(axis=0), "mean_lower": low, "mean_upper": high}
        if self.problem.data.coding is None:
            columns["lower"], columns["upper"] = self.predict(new).interval(0.95)
        return pd.DataFrame(columns, index=new.iloc[:, 0])


def _sole_predictor(data: RegressionData) -> tuple[str, Array] | None:
    design = data.design
    if data.offset is not None:
        return None
    if not isinstance(design, FormulaDesign):
        names = data.terms[data.has_intercept :]
        return (names[0], data.matrix[:, -1]) if len(names) == 1 else None
    names = design.parsed.reads(design.parsed.predictors).columns
    if len(names) != 1 or is_text(design.training[names[0]]):
        return None
    if names[0] in data.terms:
        return names[0], data.matrix[:, data.terms.index(names[0])]
    # After an update, the stored rows are only those that the coding was learned from.
    whole = len(design.training) == len(data.y)
    return (names[0], design.training[names[0]].to_numpy()) if whole else None
