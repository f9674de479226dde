"""What every fitted model of whole rows offers: imputation, and checks of each column's shape."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bayesmodels.core.records import record
from bayesmodels.data.streams.table import StreamedTable
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import BayesModelsError
from bayesmodels.multivariate.advice import OtherShapes, shape_advice
from bayesmodels.multivariate.problem import MultivariateProblem
from bayesmodels.problem import Evidence
from bayesmodels.results import checks
from bayesmodels.results.fit import Fit
from bayesmodels.results.prediction import Prediction
from bayesmodels.scores.scorecard import DEFAULT_EVIDENCE

ROUGH_SE = 0.3
"""The error of a log evidence, in nats, that is small enough to choose by."""
QUICK_COLUMNS = 500
"""Printing a fit runs its checks on up to so many columns. On more, they would keep the user waiting."""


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

    def evidence(
        self,
        method: str = "auto",
        *,
        target_se: float | None = None,
        assume_normalized: bool = False,
    ) -> Evidence:
        """The log marginal likelihood, as for any other fit.

        A winner that was ranked by a rough figure gets a sampled one when it is first asked for.
        """
        ranked_by = self.cache.get(DEFAULT_EVIDENCE)
        if self.candidates and target_se is None and ranked_by and not ranked_by.reliable:
            target_se = ROUGH_SE
        return Fit.evidence(self, method, target_se=target_se, assume_normalized=assume_normalized)

    def save(self, path: str | PathLike[str]) -> Path:
        """Save the fit, as for any other.

        A file leaves out streamed statistics that would give single rows away. The evidence needs
        them, so in that case it is computed first.
        """
        if isinstance(table := self.problem.table, StreamedTable) and table.has_rare_gaps:
            with suppress(BayesModelsError):
                self.scores.evidence()
        return Fit.save(self, path)

    def _rows(self, x: Any) -> Table:
        """Read the user's rows with the fitted columns or, given None, take the fitted table."""
        table = self.problem.all_rows
        return table if x is None else table.matching(x)

    @property
    def _as_modelled(self) -> tuple[Sequence[str], Mapping[str, Sequence[object]]]:
        return self.problem.observed.columns, self.problem.table.levels

    @property
    def _other_shapes(self) -> OtherShapes:
        """The models that the advice of a failed check suggests."""
        return OtherShapes("gmm.fit", "gmm.fit with components='student_t'")

    def _statistics(self, rng: np.random.Generator) -> Iterable[checks.Statistic]:
        sample = checks.on_sampled_rows(self.problem, rng)
        advice = checks.GENERAL_ADVICE | shape_advice(sample.observed.values, self._other_shapes)
        return checks.column_statistics(sample, self.posterior.draws, rng, advice)

    @property
    def _checks_quickly(self) -> bool:
        return len(self.problem.observed.columns) <= QUICK_COLUMNS
