"""A normal response whose rows have known standard errors, as the studies of a meta-analysis do.

    y_i ~ Normal(eta_i, sqrt(se_i^2 + sigma^2))

`sigma`, often called tau, is the sd of the studies' true effects about eta.
"""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Self

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, Point
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError
from bayesmodels.families.regression.default_priors.defaults import ContinuousDefaults, Defaults
from bayesmodels.families.regression.responses.arithmetic import Arithmetic, Operand
from bayesmodels.families.regression.responses.base import Response
from bayesmodels.numerics.marginals import Mixture


@dataclass(frozen=True)
class KnownErrors(Response):
    """The random-effects model."""

    typical_se: float = 1.0
    """The median standard error of the rows that were first fitted."""

    name = "known_errors"
    equation = "Normal({eta}, sqrt(se^2 + sigma^2))"
    is_in_glm = False
    columns = ("se",)

    def for_rows(self, data: RegressionData) -> Self:
        self.check(data)
        return replace(self, typical_se=float(np.median(data.response_columns["se"][data.cases])))

    @property
    def has_valid_settings(self) -> bool:
        return 0 < self.typical_se < np.inf

    @property
    def label(self) -> str:
        return "random effects"

    @property
    def follows_far_rows(self) -> bool:
        return True

    def _heterogeneity(self, params: Point) -> Operand:
        return params["sigma"] ** 2 if self.has_sigma else 0.0

    def variance(self, params: Point) -> Operand:
        """Return each row's whole variance about eta."""
        return params["se"] ** 2 + self._heterogeneity(params)

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.Normal("y", eta, self.variance(params) ** 0.5, **arguments)

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        return -((y - eta) ** 2) / self.variance(params) / 2

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        return -(xp.log(self.variance(params)) + LOG_2PI) / 2

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return Mixture("norm", (eta, np.sqrt(self.variance(params))))

    def noise_sd(self, params: Point, mean: Operand) -> Operand:
        return (self.typical_se**2 + self._heterogeneity(params)) ** 0.5

    def default_priors(self, data: RegressionData) -> Defaults:
        return ContinuousDefaults(data, has_sigma=self.has_sigma, known_noise=self.typical_se)

    def check(self, data: RegressionData) -> None:
        if (is_exact := data.response_columns["se"] == 0).any():
            raise DataError(
                f"The se is zero in row {data.index[is_exact][0]}, which would make that row "
                "infinitely precise. Correct it, or leave the row out."
            )
        if data.raw is not None:
            raise DataError(
                f"The standard errors must be those of {data.response} itself, and the formula "
                "cannot transform them. Put the transformed estimates and their errors in columns."
            )


class CommonEffect(KnownErrors):
    """The model without heterogeneity, in which every study measures eta itself."""

    name = "common_effect"
    equation = "Normal({eta}, se)"
    has_sigma = False

    @property
    def label(self) -> str:
        return "common effect"
