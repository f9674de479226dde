"""A fitted linear regression, which adds its hyperparameters to what every regression has."""

import pandas as pd

from bayesmodels.core.records import record
from bayesmodels.errors import MethodError
from bayesmodels.families.regression.answers.averages import ClosedForm
from bayesmodels.families.regression.answers.fit import RegressionFit
from bayesmodels.families.regression.linear.problem import LinearProblem
from bayesmodels.families.regression.linear.solution import LinearSolution
from bayesmodels.families.regression.priors import Shrinkage
from bayesmodels.problem import Unavailable


@record()
class LinearFit(RegressionFit):
    """A fitted linear regression."""

    problem: LinearProblem

    @property
    def hyperparameters(self) -> pd.Series:
        """`weight_precision`, `noise_precision` and `effective_parameters`.

        The precisions are their fixed or tuned values or, if integrated out, their posterior
        geometric means. Under the default prior the weights are those of whitened columns.
        The effective number of parameters is the trace of the hat matrix (MacKay's gamma, with
        the intercept counted).
        """
        solution = self.problem.exact
        if isinstance(solution, Unavailable) or not isinstance(
            self.problem.structure.coef, Shrinkage
        ):
            raise MethodError("Only the default prior and Ridge have hyperparameters.")
        return pd.Series(solution.hyperparameters())

    @property
    def effective_parameters(self) -> float:
        """How many parameters the data, rather than the prior, determine."""
        return float(self.hyperparameters["effective_parameters"])

    @property
    def _closed_form(self) -> ClosedForm | None:
        """The exact posterior of weighted sums of `coef`, unless the fit was sampled or optimised."""
        return self._exact.combinations if isinstance(self._exact, LinearSolution) else None
