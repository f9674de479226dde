"""`priors.TermScales`, completed for one regression.

    b_t | tau_t ~ Normal(0, (scale * tau_t * noise)^2 I),    tau_t ~ HalfCauchy(1)

for the standardised coefficients b_t of each term. `noise` is the sd of one row on the scale of the
linear predictor. The sd of a group term or a smooth is scale * tau * noise too.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.default_priors.column_space import is_crowded
from bayesmodels.families.regression.default_priors.defaults import category_contrasts
from bayesmodels.families.regression.default_priors.reference_rows import reference_rows
from bayesmodels.families.regression.groups.covariance import IsotropicCovariance
from bayesmodels.families.regression.groups.problem import GroupedRegression
from bayesmodels.families.regression.groups.terms import GroupTerm, column_sizes
from bayesmodels.families.regression.predictors import LinearPredictor
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.structure import by_name
from bayesmodels.families.regression.term_scales.basis import TermBasis

FURTHER_NOISE = {"zeros": 2.0, "noise": 1.0}
"""About the sd with which one row measures the log odds of a zero, and the log of the noise."""
REFERENCE_WIDTH = 2.0
"""The sd of the normal prior under which searches start, over that of the wide prior."""


@dataclass(frozen=True, eq=False)
class ScaledTerm:
    """A set of `width` standardised coefficients that share one scale."""

    name: str
    part: str
    """The linear predictor that it is in: "mean", "zeros" or "noise"."""
    width: int

    @property
    def label(self) -> str:
        """The term's name in the posterior, with its part unless that is the mean."""
        return self.name if self.part == "mean" else f"{self.part}: {self.name}"


@dataclass(frozen=True, eq=False)
class Scaling:
    """What the prior takes from the rows that were first fitted."""

    prior: priors.TermScales
    terms: tuple[ScaledTerm, ...]
    """The terms, in the order of the standardised coefficients."""
    group_units: Mapping[str, Array]
    """By group term or smooth: the values of its scales at which it adds a mean square of one."""
    mean_response: float

    def unit(
        self, part: str, family: Response, params: Point, number: Callable[[float], Any]
    ) -> Any:
        """Return the sd at tau = 1 of a term in this part.

        `params` has the family's parameters, as arrays or graphs, and `number` makes a float into one.
        """
        if part != "mean":
            return number(self.prior.scale * FURTHER_NOISE[part])
        return number(self.prior.scale) * family.noise_sd(params, number(self.mean_response))


def completed(wide: Regression, stated: priors.TermScales) -> tuple[Any, Scaling]:
    """Complete the prior for a regression that has the wide default, keeping its level and noise.

    The first result is the *reference* prior. It has the same standardised coefficients, but gives
    them one fixed sd, so that the usual solvers can run under it.
    """
    data = wide.data
    family = wide.response
    reference = dict(by_name(wide.prior))
    terms = []
    for predictor in wide.predictors:
        rows = data.part(predictor.part)
        if family.has_trials:  # each counts, so that totals and their single outcomes get one prior
            rows = rows.reweighted(lambda some: np.asarray(some.trials))
        usual = reference[predictor.variable]
        # As in the wide prior, rows with a far x count for less, unless the fit must pass near them.
        is_plain = (predictor.part == "mean" and family.follows_far_rows) or is_crowded(rows)
        weighted = None if is_plain else reference_rows(rows).weighted
        basis = TermBasis.of(rows, _constant(rows, usual), weighted)
        effect = REFERENCE_WIDTH * usual.effect
        center, matrix = _standardising(basis, predictor)
        reference[predictor.variable] = priors.Whitened(
            usual.intercept, effect, usual.sigma, center, matrix, None, predictor.terms
        )
        terms += [
            ScaledTerm(name, predictor.part, width * predictor.copies)
            for name, width in zip(basis.names, basis.widths, strict=True)
        ]
    groups = wide.random if isinstance(wide, GroupedRegression) else []
    units = {term.design.name: _group_unit(term, data) for term in groups}
    scaling = Scaling(
        stated, _distinct(terms), units, float(np.average(data.y, weights=data.weights))
    )
    return reference if isinstance(wide.prior, Mapping) else reference["coef"], scaling


def log_half_cauchy(logs: Array) -> Array:
    """Return the log density of log tau, where tau ~ HalfCauchy(1)."""
    return np.log(2 / np.pi) - np.logaddexp(logs, -logs)


def _constant(rows: RegressionData, wide: priors.Standardized) -> Array | None:
    """The combination of the columns that is one in every row, if there is one.

    Without an intercept, it is the direction to which the wide prior gives the prior of a level.
    """
    if rows.has_intercept:
        return np.eye(1, len(rows.terms))[0]
    return None if wide.intercept is None else np.linalg.inv(wide.scale)[: len(rows.terms), 0]


def _standardising(basis: TermBasis, predictor: LinearPredictor) -> tuple[Array | float, Array]:
    """Return the `center` and `scale` of a `priors.Whitened` for all of a predictor's coefficients."""
    if predictor.center is not None:  # cutpoints or a noise take the place of the intercept
        return 0.0, basis.standardising[1:, 1:]
    if predictor.copies == 1:
        return basis.center, basis.standardising
    matrix = basis.standardising.copy()
    matrix[0] += basis.center
    ends = len(matrix) - np.cumsum(basis.widths[::-1], dtype=int)[::-1]
    contrasts = category_contrasts(predictor.copies)
    return 0.0, np.vstack([np.kron(contrasts, rows) for rows in np.split(matrix, ends)])


def _group_unit(term: GroupTerm, data: RegressionData) -> Array:
    """Return the values of a group term's scales at which it adds a mean square of one."""
    if isinstance(term.covariance, IsotropicCovariance):
        whitened = np.linalg.solve(term.whitening, term.covariance.scale)
        return np.sqrt([term.width / np.sum(whitened**2)])
    assert isinstance(data, GroupedRows)
    return 1 / column_sizes(data.random_rows[term.place], data)


def _distinct(terms: list[ScaledTerm]) -> tuple[ScaledTerm, ...]:
    """Add its position to the name of any term whose label is repeated, as coordinates must differ."""
    labels = [term.label for term in terms]
    return tuple(
        term if labels.count(term.label) == 1 else replace(term, name=f"{term.name} ({place})")
        for place, term in enumerate(terms)
    )
