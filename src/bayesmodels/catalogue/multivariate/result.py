"""What every fitted model of whole rows offers."""

from typing import Any

from bayesmodels.catalogue.multivariate.problem import MultivariateProblem
from bayesmodels.core.records import record
from bayesmodels.data.table import Table
from bayesmodels.results.fit import Fit
from bayesmodels.results.prediction import Prediction


@record()
class MultivariateFit(Fit):
    """A fitted model of whole rows."""

    problem: MultivariateProblem

    def impute(self, x: Any = None) -> Prediction:
        """The table, with each missing cell predicted from its row.

        Parameters
        ----------
        x
            Rows with the fitted columns, and NaN where a cell is wanted. None is the fitted table.

        Returns
        -------
        Prediction
            Of every cell. Those that are present have sd 0.

        Examples
        --------
        >>> fit = bm.normal.fit([[1, 2], [2, 5], [3, 5], [4, 8]], method="mle")
        >>> fit.impute([[5, np.nan]]).mean.round(2).tolist()
        [[5.0, 9.5]]
        """
        return self.predict(self._rows(x))

    def _rows(self, x: Any) -> Table:
        table = self.problem.all_rows
        return table if x is None else table.matching(x)
