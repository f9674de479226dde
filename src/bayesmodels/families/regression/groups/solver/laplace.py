"""Laplace's step: a quadratic approximation of any family's likelihood, at the mode of the effects.

The mode is that of the fixed and the other effects, with the largest factor integrated out. Each
row's slope and curvature are averaged over its level's posterior, which by Fisher's identity gives
the exact slope of that marginal. The joint mode would be biased when the levels have few rows.

A *channel* is one way in which a row depends on a point: a linear predictor, a parameter or a cutpoint.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.groups.solver.effect_likelihood import (
    EffectLikelihood,
    LatentValues,
    with_shift,
)
from bayesmodels.families.regression.groups.solver.factorisation import (
    Factorisation,
    QuadraticBlocks,
)
from bayesmodels.families.regression.groups.solver.marginal import MODE_TOLERANCE, MarginalPosterior
from bayesmodels.families.regression.groups.solver.quadratics import CompletedSquare, quadratic
from bayesmodels.families.regression.groups.solver.quadrature import LevelPosteriors
from bayesmodels.families.regression.responses.arithmetic import NUMPY

MOST_STEPS = 30
"""The most Newton steps towards the mode. It need only be near."""
HALVINGS = 20
"""A Newton step that does not rise is halved up to this often, to a millionth."""
AVERAGING_NODES = {1: 5, 2: 3}
"""By the effects in a level, the nodes along each over which derivatives are averaged. Else two."""


@dataclass(frozen=True, eq=False)
class QuadraticApproximation:
    """The log likelihood and the fixed effects' log prior, as quadratics made at one mode."""

    likelihood: EffectLikelihood
    blocks: QuadraticBlocks
    prior: Array
    """The quadratic of the fixed effects' prior."""
    parameters: Array
    """The logs of the family's parameters at which it was made. Shape (1, parameters)."""
    with_more_noise: QuadraticBlocks | None
    """If the noise has a formula, the blocks with one added to its predictor. That predictor adds to
    the log of the first parameter, so its effects must make up for a change in that."""

    def factorised(self, marginal: MarginalPosterior, points: Array) -> Factorisation:
        """Integrate the effects out of the quadratic, at the scales of these points."""
        roots = self.likelihood.design.roots(marginal.scales(points))
        parameters = points[:, : self.parameters.shape[1]]
        # A row's information is inversely as the square of its noise.
        scale = (self._noise_sd(self.parameters) / self._noise_sd(parameters)) ** 2
        blocks = self.blocks
        if self.with_more_noise:
            blocks = blocks.towards(self.with_more_noise, parameters[:, 0] - self.parameters[0, 0])
        return blocks.factorised(roots, scale)

    def values(
        self, points: Array, factorisation: Factorisation, fixed: Array, normals: Array
    ) -> LatentValues:
        """Return the values that have the effects `normals` sds from their mean given `fixed`."""
        first = factorisation.stages[0]
        return LatentValues(
            points[:, : self.parameters.shape[1]],
            fixed,
            *factorisation.effects(fixed, normals),
            first.roots,
            first.factors.transpose(2, 0, 1, 3),
        )

    def mode(self, marginal: MarginalPosterior, point: Array) -> LatentValues:
        """Return the mode of the quadratic, at the scales of one point."""
        factorisation = self.factorised(marginal, point)
        fixed = CompletedSquare.of(factorisation.fixed + self.prior).place(0.0)
        return self.values(point, factorisation, fixed, np.zeros((1, factorisation.order.size)))

    def _noise_sd(self, parameters: Array) -> Array:
        """Return the sd with which a row measures its mean, or one if other parts share the quadratic."""
        wide = self.likelihood.wide
        if len(wide.matrices) > 1:
            return np.ones(len(parameters))
        params: dict[str, Any] = dict(wide.layout.fixed) | dict(
            zip(wide.layout.free, np.exp(parameters.T), strict=True)
        )
        return np.broadcast_to(wide.outcomes.family.noise_sd(params, self._mean), len(parameters))

    @cached_property
    def _mean(self) -> float:
        outcomes = self.likelihood.wide.outcomes
        return float(np.average(outcomes.y, weights=outcomes.weights))


def approximation_at(
    marginal: MarginalPosterior,
    likelihood: EffectLikelihood,
    point: Array,
    earlier: QuadraticApproximation | None,
) -> QuadraticApproximation:
    """Make the quadratic at the mode for the scales of one point, found by Newton's method.

    The search starts from the mode of an `earlier` quadratic, or else with every effect at zero.
    """
    start = (
        earlier.mode(marginal, point) if earlier else _without_effects(marginal, likelihood, point)
    )
    with np.errstate(all="ignore"):
        current = _Expansion(marginal, likelihood, start)
        for _ in range(MOST_STEPS):
            approximation = current.approximation()
            target, before = approximation.mode(marginal, point), current.log_density
            trials = (
                _Expansion(marginal, likelihood, current.values.towards(target, share))
                for share in 0.5 ** np.arange(HALVINGS)
            )
            uphill = (trial for trial in trials if trial.log_density > before - MODE_TOLERANCE)
            current = next(uphill, current)
            if current.log_density < before + MODE_TOLERANCE:
                break
    return approximation


def _without_effects(
    marginal: MarginalPosterior, likelihood: EffectLikelihood, point: Array
) -> LatentValues:
    """Return the values of the regression without group terms, with each level's prior as its frame."""
    order, largest = likelihood.design.order, likelihood.design.largest
    first, zeros = order.stages[0], np.zeros((1, order.size))
    return LatentValues(
        point[:, : len(marginal.parameter_places)],
        marginal.plain[marginal.fixed][None],
        zeros,
        zeros,
        largest.root(marginal.scales(point)) if largest else np.ones((1, 1, 1)),
        np.tile(np.eye(first.width)[..., None], (1, 1, 1, len(first.levels))),
    )


def averaging_nodes(levels: LevelPosteriors) -> int:
    """Return the nodes along each effect over which a row's derivatives are averaged."""
    return AVERAGING_NODES.get(len(levels.centres), 2)


@dataclass(frozen=True, eq=False)
class _Expansion:
    """The log density of the fixed and the other effects at one point, and its quadratic there."""

    marginal: MarginalPosterior
    likelihood: EffectLikelihood
    values: LatentValues

    @cached_property
    def levels(self) -> LevelPosteriors | None:
        return (
            self.likelihood.levels(self.values).at_modes()
            if self.likelihood.design.largest
            else None
        )

    @cached_property
    def log_density(self) -> float:
        """The log density, up to a constant."""
        values, likelihood, marginal = self.values, self.likelihood, self.marginal
        if self.levels:
            total = self.levels.log_integrals(averaging_nodes(self.levels)).sum(axis=1)
            total += likelihood.wide.outcomes.constant_total(self.levels.params, NUMPY)
        else:
            total = likelihood.wide.outcomes.total(*likelihood.arguments(values), NUMPY)
        total += marginal.coordinates.log_prior(marginal.joined(values.parameters, values.fixed))
        return float(total[0] - np.sum(values.whitened[:, likelihood.others] ** 2) / 2)

    def approximation(self) -> QuadraticApproximation:
        """Expand the log likelihood and the prior to second order."""
        likelihood, parts = self.likelihood, list(self.likelihood.wide.matrices)
        at = likelihood.wide_points(self.values)[0]
        slopes, curvatures, shifts = self._row_derivatives(at)
        for (
            part
        ) in likelihood.design.parts:  # as if it were made where the factors' effects are zero
            slopes = slopes + curvatures[parts.index(part)] * shifts[part][0]
        blocks, with_more_noise = self._blocks(at, slopes, curvatures), None
        if "noise" in parts:
            with_more_noise = self._blocks(
                at, slopes - curvatures[parts.index("noise")], curvatures
            )
        parameters = self.values.parameters
        return QuadraticApproximation(
            likelihood, blocks, self._prior(), parameters, with_more_noise
        )

    def _blocks(self, at: Array, slopes: Array, curvatures: Array) -> QuadraticBlocks:
        """Apply the chain rule to the rows' derivatives `at` a point of the wide likelihood."""
        wide, design = self.likelihood.wide, self.likelihood.design
        dense = self.likelihood.places[: len(at) - len(wide.layout.free)]
        channels = [list(wide.matrices).index(part) for part in design.parts]
        gradient, curvature = wide.assembled(slopes, curvatures)
        border = quadratic(0.0, gradient[dense], curvature[np.ix_(dense, dense)], at[dense])
        ties = [np.empty((len(border), 0))]
        for channel in channels:
            pairs = zip(wide.columns, curvatures[channel], strict=True)
            of_part = np.vstack([columns.T * by_row for columns, by_row in pairs])[dense]
            ties.append(np.vstack([of_part, slopes[channel] + at[dense] @ of_part]))
        weights = curvatures[channels, channels].reshape(1, -1)
        return design.blocks(weights, np.hstack(ties)[None], border[None])

    def _row_derivatives(self, at: Array) -> tuple[Array, Array, dict[str, Any]]:
        """Return each row's mean slopes and curvatures in the channels, and the mean of the shifts."""
        wide, shifts = self.likelihood.wide, self.likelihood.shifts(self.values)
        if not self.levels:
            _, slopes, curvatures = wide.derivatives(at, shifts)
            return slopes, _concave(curvatures, len(wide.matrices), wide.layout.cutpoints), shifts
        totals: list[Any] = [0.0, 0.0, 0.0]
        for share, shift in self.levels.weighted_shifts(averaging_nodes(self.levels)):
            _, slopes, curvatures = wide.derivatives(at, with_shift(shifts, "mean", shift))
            pairs = zip(totals, (slopes, curvatures, shift), strict=True)
            totals = [total + np.where(share[0] > 0, share[0] * term, 0.0) for total, term in pairs]
        curvatures = _concave(totals[1], len(wide.matrices), wide.layout.cutpoints)
        return totals[0], curvatures, with_shift(shifts, "mean", totals[2])

    def _prior(self) -> Array:
        """Return the quadratic of the fixed effects' log prior, made concave."""
        marginal, values, fixed = self.marginal, self.values, self.marginal.fixed
        point = marginal.joined(values.parameters, values.fixed)[0]
        _, gradient, curvature = marginal.coordinates.prior_expansion(point)
        eigenvalues, axes = np.linalg.eigh(curvature[np.ix_(fixed, fixed)])
        return quadratic(0.0, gradient[fixed], axes * np.abs(eigenvalues) @ axes.T, values.fixed[0])


def _concave(curvatures: Array, predictors: int, cutpoints: int) -> Array:
    """Make each row's (channels, channels) curvature positive, so that every covariance has a factor.

    To that end the curvatures between channels are dropped, except between the mean and any cutpoints.
    """
    count = len(curvatures)
    kept = np.diag(np.arange(count) < predictors)
    if not cutpoints:
        return np.maximum(curvatures, 0) * kept[..., None]
    together = np.append(0, np.arange(count - cutpoints, count))
    kept[np.ix_(together, together)] = True
    eigenvalues, axes = np.linalg.eigh((curvatures * kept[..., None]).T)
    return ((axes * np.maximum(eigenvalues, 0)[:, None]) @ axes.mT).T
