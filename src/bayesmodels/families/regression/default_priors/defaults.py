"""The priors that a regression takes from its data. docs/linear.md and docs/glm.md give the reasons.

Each kind of linear predictor has a `Defaults` class that offers two priors. The wide one whitens
the columns, so it does not depend on their coding. The "shrinkage" one standardises each column,
and learns one scale for them all.

To *whiten* is to recombine the columns so that they are uncorrelated and have unit variance. The
*level* is the linear predictor at the centre of the data, and the *slopes* are the remaining
coordinates. A design is *crowded* if it has so many columns that they could fit any response. The
*reference rows* are the rows weighted so that those with far-out inputs count for less.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.design import ArrayDesign
from bayesmodels.data.regression.reading import Outcome, RegressionData
from bayesmodels.families.regression.default_priors.by_term import by_term, standardising
from bayesmodels.families.regression.default_priors.column_space import (
    ColumnSpace,
    column_moments,
    is_crowded,
)
from bayesmodels.families.regression.default_priors.gross_outliers import (
    RowValues,
    response_unit,
    typical_response,
)
from bayesmodels.families.regression.default_priors.reference_rows import reference_rows
from bayesmodels.numerics.scatter import Scatter
from bayesmodels.priors.base import matched

SHRINKAGE = "shrinkage"
WIDE = "wide"
INTERCEPT_WIDTH = 2.5
"""The prior sd of a continuous response's mean, in sds of the response, as in rstanarm."""

LINK_TAILS = 7.0
"""The degrees of freedom of the slopes' prior on a link's scale.

Under separation the posterior has the prior's tails, and a Cauchy's would leave it no mean.
"""

LOGISTIC_FALL = 2.4
"""p (1 - p), averaged over log odds of variance V about zero, is near (1 + V / 2.4)^(-1/2) / 4."""
LEVEL_WIDTH = 2.0
"""The most that the prior sd of a level's effect may be, in log odds or log rates.

Two levels then differ with an sd of 2.8, which is a factor of 250 at two sds.
"""
LOG_ODDS_LEVEL_SD = 10.0
"""The prior sd of an intercept in log odds, which is the scale in Gelman et al. (2008)."""
LARGE_LOG_ODDS = 2.5
"""A large effect of one standardised column in log odds, from the same paper."""
CROWDED_TAILS = 3.0
"""The degrees of freedom on a link's scale if columns outnumber rows: the fewest with a variance."""


@dataclass(frozen=True, eq=False)
class Defaults:
    """The default priors for one linear predictor.

    Each is worked out when it is first needed, since the data may suit a stated prior and not these.
    """

    data: RegressionData

    @property
    def default(self) -> priors.Standardized:
        """The wide prior, which serves for estimates when the user states none."""
        raise NotImplementedError

    @property
    def shrinkage(self) -> priors.Standardized:
        """The prior with one learned scale for all standardised columns."""
        raise NotImplementedError

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the coefficients."""
        return self.data.terms

    @property
    def eta_unit(self) -> float:
        """The size of a large change in the linear predictor."""
        return 1.0

    def resolve(self, prior: Any) -> Any:
        """Replace None or a prior's name by that prior, and put any prior in the order of the terms."""
        if prior is None or is_wide(prior):
            prior = self.default
        elif isinstance(prior, str) and prior == SHRINKAGE:
            prior = self.shrinkage
        design = self.data.design
        named = not isinstance(design, ArrayDesign) or design.layout.named
        return matched(prior, self.terms, named)

    def resolve_coef(self, prior: Any) -> Any:
        """Resolve a prior for the coefficients alone, where a mapping gives priors by term."""
        return self.resolve(
            by_term(prior, self.default, self.terms) if isinstance(prior, Mapping) else prior
        )


@dataclass(frozen=True, eq=False)
class ContinuousDefaults(Defaults):
    """The defaults for a predictor whose unit is the response's spread on the link's scale."""

    eta: RowValues | None = None
    """A function that gives the response on that scale, less any offset; or None for y itself."""
    has_sigma: bool = True
    follows_far_rows: bool = True
    """Whether the fit must pass near every row, so that their plain spread bounds the slopes."""
    has_link: bool = False
    """Whether the linear predictor is a log or log odds, in which no level's effect is huge."""
    is_robust: bool = False
    """Whether the likelihood disregards outliers, so that the prior may set aside any number."""
    known_noise: float = 0.0
    """The typical standard error, if the rows' are known."""

    @cached_property
    def default(self) -> priors.Standardized:
        unit = self.eta_unit  # a response without spread is refused before any column is
        reference = None if self.follows_far_rows else reference_rows(self.data)
        space = ColumnSpace.of(self.data, reference)
        if space.has_level:
            unit = response_unit(self.typical, self.data.response, known_noise=self.known_noise)
        if reference and self.has_link:
            space = space.bounding(reference.level_effects * min(unit, 1.0) / LEVEL_WIDTH)
        if space.crowded:
            # Together the slopes then have a scale of half the response's spread, however many.
            effect = unit / 2 / np.sqrt(max(space.slopes, 1))
            return space.prior(self._level(unit), effect, self._sigma(unit), 1.0)
        # No whitened coefficient can exceed the spread of y, so this needs no learning.
        return space.prior(self._level(unit), unit, self._sigma(unit), None)

    @cached_property
    def shrinkage(self) -> priors.Standardized:
        data = self.data
        unit = self.eta_unit
        slopes = len(data.terms) - data.has_intercept
        # The share of the response that is explained should not grow with the number of columns.
        effect = unit / 2 / np.sqrt(max(slopes, 1))
        return _standardized(data, self._level(unit), effect, self._sigma(unit), 1.0)

    @property
    def eta_unit(self) -> float:
        return response_unit(
            self.typical, self.data.response, self.data.has_intercept, self.known_noise
        )

    @cached_property
    def typical(self) -> Scatter:
        """The mean and spread of the response on the link's scale, without gross outliers."""
        return typical_response(self.data, self.eta, self.is_robust)

    def _level(self, unit: float) -> priors.Normal:
        return priors.Normal(float(self.typical.mean[0]), INTERCEPT_WIDTH * unit)

    def _sigma(self, unit: float) -> priors.ScalarPrior | None:
        return priors.HalfCauchy(unit) if self.has_sigma else None


@dataclass(frozen=True, eq=False)
class LinkDefaults(Defaults):
    """The defaults for a linear predictor on the scale of log odds or log rates."""

    level: priors.Normal
    """The prior of the linear predictor at the centre of the data."""
    large_effect: float
    """A large effect of one standardised column, in log odds or log rates."""
    balance: float = 0.0
    """For outcomes of which a share p are successes, 4 p (1 - p). It is zero for counts."""
    unit: float = 1.0
    """The change in the linear predictor that does as much as one in the log odds."""
    sigma: priors.ScalarPrior | None = None
    """The prior of a noise on the same scale, if the family has one."""

    @cached_property
    def default(self) -> priors.Standardized:
        reference = reference_rows(self.data)
        space = ColumnSpace.of(self.data, reference)
        slopes = max(space.slopes, 1)
        if space.crowded:
            return space.prior(
                self.level,
                self.unit * self.large_effect / 2 / np.sqrt(slopes),
                self.sigma,
                CROWDED_TAILS,
            )
        # Each column pushes logistic estimates outwards, and this much pull cancels that. Rare
        # events act as counts do, which have no such bias.
        precision = self.balance * slopes / LOGISTIC_FALL + 1 - self.balance
        # With this scale, the shared precision has the posterior mean `precision` if every
        # slope is zero, and a lower one otherwise.
        effect = self.unit * np.sqrt((LINK_TAILS + slopes) / LINK_TAILS / precision)
        space = space.bounding(reference.level_effects / np.sqrt(precision) / LEVEL_WIDTH)
        return space.prior(self.level, effect, self.sigma, LINK_TAILS)

    @cached_property
    def shrinkage(self) -> priors.Standardized:
        return _standardized(
            self.data, self.level, self.unit * self.large_effect, self.sigma, LINK_TAILS
        )


def is_wide(prior: object) -> bool:
    """Tell whether `prior` is the name of the default prior for estimates."""
    return isinstance(prior, str) and prior == WIDE


def share_defaults(data: RegressionData, share: float, level: float, unit: float) -> LinkDefaults:
    """Return the defaults for outcomes with this `share` of successes, or `level` on the link's scale."""
    middle = level - np.average(data.offsets, weights=data.weights)
    return LinkDefaults(
        data,
        priors.Normal(middle, LOG_ODDS_LEVEL_SD * unit),
        LARGE_LOG_ODDS,
        4 * share * (1 - share),
        unit,
    )


@dataclass(frozen=True, eq=False)
class SlopeDefaults(Defaults):
    """The slopes of `LinkDefaults` alone, for when cutpoints or a noise replace the intercept."""

    unit: float
    balance: float = 0.0

    @property
    def terms(self) -> tuple[str, ...]:
        return self.data.terms[1:]

    @cached_property
    def default(self) -> priors.Standardized:
        return self._slopes(self._whole.default)

    @cached_property
    def shrinkage(self) -> priors.Standardized:
        return self._slopes(self._whole.shrinkage)

    @property
    def _whole(self) -> LinkDefaults:
        large = LARGE_LOG_ODDS if self.balance else 1.0
        return LinkDefaults(self.data, priors.Normal(), large, self.balance, self.unit)

    def _slopes(self, whole: priors.Standardized) -> priors.Standardized:
        """Remove the intercept from a prior."""
        scale = np.asarray(whole.scale)
        if isinstance(whole, priors.Whitened):
            return replace(whole, intercept=None, center=0.0, scale=scale[1:, 1:], terms=self.terms)
        return replace(whole, intercept=None, center=0.0, scale=scale[1:])


@dataclass(frozen=True, eq=False)
class CategoryDefaults(Defaults):
    """The defaults for unordered categories, under which no category is special.

    The log odds between any two of them have the prior of a logistic regression.
    """

    balance: float

    @property
    def terms(self) -> tuple[str, ...]:
        return coefficient_names(self.data, "unordered")

    @cached_property
    def default(self) -> priors.Standardized:
        return self._for_each(self._pair.default, not is_crowded(self.data))

    @cached_property
    def shrinkage(self) -> priors.Standardized:
        return self._for_each(self._pair.shrinkage, False)

    @property
    def _pair(self) -> LinkDefaults:
        return LinkDefaults(
            self.data, priors.Normal(0, LOG_ODDS_LEVEL_SD), LARGE_LOG_ODDS, self.balance
        )

    def _for_each(self, pair: priors.Standardized, capped: bool) -> priors.Whitened:
        """Extend the prior for one `pair` of categories to all of them.

        If it is `capped`, the scale grows so that null terms can teach it no more than in one pair.
        """
        log_counts = np.log(self.data.level_counts + 0.5)
        copies = len(log_counts) - 1
        first = int(pair.intercept is not None)
        contrasts = category_contrasts(copies)
        rows = standardising(pair, len(self.data.terms))
        scale = np.vstack([np.kron(contrasts, rows[:first]), np.kron(contrasts, rows[first:])])
        level = (
            priors.Normal(contrasts @ (log_counts[1:] - log_counts[0]), LOG_ODDS_LEVEL_SD)
            if first
            else None
        )
        slopes = max(len(rows) - first, 1)
        growth = (LINK_TAILS + copies * slopes) / (LINK_TAILS + slopes) if capped else 1.0
        return priors.Whitened(
            level, pair.effect * np.sqrt(growth), None, 0.0, scale, pair.nu, self.terms
        )


def category_contrasts(copies: int) -> Array:
    """Return the matrix that decorrelates the log odds against the first category.

    If the categories' scores are independent, those log odds have the correlation matrix (I + J) / 2.
    """
    return np.linalg.inv(np.linalg.cholesky((np.eye(copies) + 1) / 2))


def coefficient_names(data: RegressionData, outcome: Outcome) -> tuple[str, ...]:
    """Return the names of the elements of `coef`.

    Ordered levels have no intercept. Unordered ones have a coefficient for each term and later level.
    """
    if outcome == "unordered":
        return tuple(f"{level}: {term}" for level in (data.levels or ())[1:] for term in data.terms)
    return data.terms[1:] if outcome == "ordered" else data.terms


def _standardized(
    data: RegressionData,
    level: priors.Normal,
    effect: float,
    sigma: priors.ScalarPrior | None,
    nu: float,
) -> priors.Standardized:
    """Return the prior with one scale for all columns, each standardised on its own."""
    center, scale = column_moments(data)
    return priors.Standardized(
        level if data.has_intercept else None, effect, sigma, center, scale, nu
    )
