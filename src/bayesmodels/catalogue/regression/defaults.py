"""The priors that a regression takes from its data. docs/linear.md and docs/glm.md give the reasons."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.column_space import ColumnSpace, column_moments
from bayesmodels.data.design import ArrayDesign
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError
from bayesmodels.priors.base import matched

SHRINKAGE = "shrinkage"
INTERCEPT_WIDTH = 2.5
# Under separation the posterior has the prior's tails, and a Cauchy's would leave it no mean.
LINK_TAILS = 7.0
# p(1 - p), averaged over log odds of variance V about zero, is near (1 + V / 2.4)^(-1/2) / 4.
LOGISTIC_FALL = 2.4


@dataclass(frozen=True, eq=False)
class Defaults:
    """Each is worked out when it is first needed, since data may suit a stated prior and not these."""

    data: RegressionData

    @property
    def default(self) -> priors.Standardized:
        raise NotImplementedError

    @property
    def shrinkage(self) -> priors.Standardized:
        """One learned scale for all standardised columns."""
        raise NotImplementedError

    def resolve(self, prior: Any) -> Any:
        """What None or "shrinkage" stands for, or else the prior in the order of the terms."""
        if prior is None:
            prior = self.default
        elif isinstance(prior, str) and prior == SHRINKAGE:
            prior = self.shrinkage
        design = self.data.design
        named = not isinstance(design, ArrayDesign) or design.layout.named
        return matched(prior, self.data.terms, named)


@dataclass(frozen=True, eq=False)
class ContinuousDefaults(Defaults):
    @cached_property
    def default(self) -> priors.Standardized:
        response_unit(self.data)
        space = ColumnSpace.of(self.data)
        unit = response_unit(self.data, space.has_level)
        if space.crowded:
            return self._on(space, unit, unit / 2 / np.sqrt(max(space.slopes, 1)), 1.0)
        # No whitened coefficient can exceed the spread of y, so this needs no learning.
        return self._on(space, unit, unit, None)

    @cached_property
    def shrinkage(self) -> priors.Standardized:
        data = self.data
        unit, slopes = response_unit(data), len(data.terms) - data.has_intercept
        # The share of the response that is explained should not grow with the number of columns.
        effect = unit / 2 / np.sqrt(max(slopes, 1))
        return _standardized(data, self._level(unit), effect, priors.HalfCauchy(unit), 1.0)

    def _level(self, unit: float) -> priors.Normal:
        return priors.Normal(float(self.data.y.mean()), INTERCEPT_WIDTH * unit)

    def _on(
        self, space: ColumnSpace, unit: float, effect: float, nu: float | None
    ) -> priors.Standardized:
        return space.prior(self._level(unit), effect, priors.HalfCauchy(unit), nu)


@dataclass(frozen=True, eq=False)
class LinkDefaults(Defaults):
    """For a linear predictor on the scale of log odds or log rates."""

    level: priors.Normal
    large_effect: float
    balance: float = 0.0
    """For outcomes of which a share p are successes, 4 p (1 - p). It is zero for counts."""

    @cached_property
    def default(self) -> priors.Standardized:
        space = ColumnSpace.of(self.data)
        slopes = max(space.slopes, 1)
        if space.crowded:
            return space.prior(self.level, self.large_effect / 2 / np.sqrt(slopes), None, 3.0)
        # Each column pushes logistic estimates outwards, and this much pull cancels that. Rare
        # events act as counts do, which have no such bias.
        precision = self.balance * slopes / LOGISTIC_FALL + 1 - self.balance
        # So `precision` is the most that null terms can teach the shared scale.
        effect = np.sqrt((LINK_TAILS + slopes) / LINK_TAILS / precision)
        return space.prior(self.level, effect, None, LINK_TAILS)

    @cached_property
    def shrinkage(self) -> priors.Standardized:
        return _standardized(self.data, self.level, self.large_effect, None, LINK_TAILS)


def response_unit(data: RegressionData, has_level: bool | None = None) -> float:
    """The size of what there is to explain."""
    about_mean = data.has_intercept if has_level is None else has_level
    unit = float(data.y.std() if about_mean else np.sqrt(np.mean(data.y**2)))
    if unit <= 1e-15 * np.abs(data.y).max():
        what = "has only one row" if len(data.y) == 1 else "is constant"
        raise DataError(
            f"The response {data.response!r} {what}, so there is no spread from which to set the "
            "default prior. Give more data, or your own priors for both 'coef' and 'sigma'."
        )
    return unit


def _standardized(
    data: RegressionData,
    level: priors.Normal,
    effect: float,
    sigma: priors.ScalarPrior | None,
    nu: float,
) -> priors.Standardized:
    center, scale = column_moments(data)
    return priors.Standardized(
        level if data.has_intercept else None, effect, sigma, center, scale, nu
    )
