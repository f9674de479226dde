"""What a regression shows of its data and its fit."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.core.arrays import Array, thin
from bayesmodels.core.records import record
from bayesmodels.errors import DataError
from bayesmodels.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_DRAWS = 1000


@record()
class RegressionFit(Fit):
    """A fitted regression."""

    problem: Regression

    def plot(self) -> "Figure":
        """With one numeric predictor, bands over the data. Otherwise, the fit and coefficients."""
        from bayesmodels.reports import regression as views

        data = self.problem.data
        if data.x is not None and data.offset is None:
            (name,), grid = data.design.input_names, np.linspace(data.x.min(), data.x.max(), 200)
            try:
                return views.bands_figure(data.x, data.y, self.band(grid), name, data.response)
            except DataError:  # the formula treats it as labels, or is undefined between them
                pass
        rows = views.some_rows(len(data.y))
        draws = thin(self.posterior.draws, PLOT_DRAWS)
        fitted = self.problem.subset(rows).mean_response(draws).mean(axis=0)
        first = int(data.has_intercept and len(data.terms) > 1)
        ends = np.quantile(draws["coef"][:, first:], [0.025, 0.5, 0.975], axis=0)
        terms, binary = data.terms[first:], data.coding is not None
        return views.overview_figure(fitted, data.y[rows], data.response, terms, ends, binary)

    def band(self, x: Any) -> pd.DataFrame:
        """Along the only predictor: the mean response, its 95% band, and that for new data.

        Parameters
        ----------
        x
            Values of the predictor.

        Returns
        -------
        pandas.DataFrame
            `mean`, `mean_lower` and `mean_upper`; and, but for a yes-or-no outcome, `lower` and `upper`.

        Examples
        --------
        >>> fit = bm.linear.fit([1, 2, 3, 4, 5], [2.1, 3.9, 6.2, 7.8, 10.0], random_seed=1)
        >>> fit.band([3])["mean"].round(1).tolist()
        [6.0]
        """
        data, draws = self.problem.data, thin(self.posterior.draws, PLOT_DRAWS)
        if data.x is None or data.offset is not None:
            raise DataError("A band needs one numeric predictor, and no offset. Use predict().")
        new = data.design.inputs(x)
        means = self._mean_response(new, PLOT_DRAWS)
        low, high = np.quantile(self._plausible_means(new, means), [0.025, 0.975], axis=0)
        columns = {"mean": means.mean(axis=0), "mean_lower": low, "mean_upper": high}
        if data.coding is None:
            predictive = (self._exact or self.problem).predictive(thin(draws, 200), new)
            columns["lower"], columns["upper"] = self._prediction(predictive).interval(0.95)
        return pd.DataFrame(columns, index=new.iloc[:, 0])

    def _mean_response(self, new: pd.DataFrame, draws: int) -> Array:
        return self.problem.mean_response(
            thin(self.posterior.draws, draws), self.problem.rows_at(new)
        )

    def _plausible_means(self, new: pd.DataFrame, own: Array) -> Array:
        """Draws of the mean response: its `own`, or all candidates' if the form was chosen."""
        if self.candidates is None or self.posterior.kind == "point":
            return own
        fits: Any = self.candidates.fits
        shares = self.candidates.probabilities * min(PLOT_DRAWS, self.sampling.total)
        counts = np.ceil(shares[shares >= min(0.5, shares.max())]).astype(int)
        return np.vstack([fits[name]._mean_response(new, count) for name, count in counts.items()])
