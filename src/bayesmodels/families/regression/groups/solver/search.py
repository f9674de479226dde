"""Find the modes of a posterior whose likelihood is not normal, and give each its own quadratic.

A search takes turns: it makes Laplace's quadratic at the present scales, and then climbs the scales
with the fixed and the other effects following that quadratic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import field_values
from bayesmodels.families.regression.groups.shifts import PARTS
from bayesmodels.families.regression.groups.solver.corrected import CorrectedMarginal
from bayesmodels.families.regression.groups.solver.effect_likelihood import EffectLikelihood
from bayesmodels.families.regression.groups.solver.effect_normals import EffectNormals
from bayesmodels.families.regression.groups.solver.laplace import (
    QuadraticApproximation,
    approximation_at,
)
from bayesmodels.families.regression.groups.solver.level_rule import LevelRule
from bayesmodels.families.regression.groups.solver.marginal import MODE_TOLERANCE, MarginalPosterior
from bayesmodels.families.regression.groups.solver.several_modes import SeveralModes
from bayesmodels.families.regression.groups.solver.smooth_modes import every_mode, modes_that_matter
from bayesmodels.numerics.newton import Peak
from bayesmodels.numerics.trimmed_squares import masked_rows
from bayesmodels.problem import Unavailable

MOST_CLIMBED = 24
"""The most coordinates in the last climb, whose differences cost the square of their number."""
ROUNDS = 12
"""The most turns between remaking the quadratic and climbing the scales. A few usually suffice."""
QUADRATURE_ERROR = 0.01
"""There are enough nodes once more would change the log density by less than this."""
HEAVY_NU = 2.0
"""Degrees of freedom at which outliers cannot pull a search back to the mode that follows them."""
MOST_FALL = 2.0
"""Turns that lose more nats than this are drifting, as when a t starts to interpolate its rows."""
SETTLED_SDS = 0.3
"""The turns stop once the scales move by less than this many of their sds."""
PROBE_SDS = 1.5
"""The quadrature is also tested this far along each scale, as larger sds need more nodes."""
NEGLIGIBLE_NATS = 8.0
"""A probe this far below the mode has too little mass for its error to matter."""

type Corrected = CorrectedMarginal | SeveralModes
type Mode = tuple[CorrectedMarginal, Peak]


def corrected_marginal(base: MarginalPosterior) -> Corrected:
    """Find the modes, and give each a quadratic approximation and enough quadrature nodes."""
    plain = base.coordinates.likelihood(base.design.data)
    search = _Search(base, EffectLikelihood.of(base.design, plain))
    modes = every_mode(search.settled, base.starts[-1])
    modes = modes_that_matter(modes + search.unmasked_modes(modes[0][0]))
    return _together(base, [_with_enough_nodes(mode) for mode, _ in modes])


def under_another_prior(marginal: Corrected, base: MarginalPosterior) -> Corrected:
    """Remake each mode's quadratic under the coefficients' prior that `base` has, at the same scales."""
    modes = []
    for mode in marginal.modes:
        peak, earlier = mode.peaks[0], mode.approximation
        approximation = approximation_at(base, earlier.likelihood, peak.point[None], earlier)
        modes.append(replace(mode, **field_values(base), approximation=approximation))
    return _together(base, modes)


def _together(base: MarginalPosterior, modes: Sequence[CorrectedMarginal]) -> Corrected:
    return modes[0] if len(modes) == 1 else SeveralModes(**field_values(base), modes=modes)


@dataclass(frozen=True, eq=False)
class _Search:
    """What the climbs from every start share."""

    base: MarginalPosterior
    likelihood: EffectLikelihood
    first_quadratic: QuadraticApproximation | None = None
    """The quadratic from whose mode each search for the effects starts, if not from zero."""

    def settled(self, start: Array) -> Mode:
        """Find the nearest mode from the scales of `start`."""
        base, design, family = self.base, self.base.design, self.base.coordinates.family
        count, normals = base.ends[-1], EffectNormals.of(design, PARTS)
        point = np.append(start[:count], np.zeros(len(base.fixed) + len(normals.adapted)))
        rule = LevelRule(family, design.largest.width if design.largest else 1, 1).for_search

        def renewed(earlier: QuadraticApproximation | None) -> CorrectedMarginal:
            approximation = approximation_at(base, self.likelihood, point[None], earlier)
            return CorrectedMarginal(
                **field_values(base), approximation=approximation, normals=normals, rule=rule
            )

        current, highest = renewed(self.first_quadratic), -np.inf
        for _ in range(ROUNDS):
            highest = max(highest, current.values(point[None])[0]) if family.is_robust else highest
            before, peak = point, current.climbed(point, count, MODE_TOLERANCE)
            point = peak.point
            if np.all(np.abs(point - before) <= SETTLED_SDS * np.linalg.norm(peak.root, axis=1)):
                break
            following = renewed(current.approximation)
            if family.is_robust and following.values(point[None])[0] < highest - MOST_FALL:
                break
            current = following
        if design.largest or len(point) <= MOST_CLIMBED:  # for what the quadratic leaves out
            peak = current.climbed(point, max(count, min(len(point), MOST_CLIMBED)), MODE_TOLERANCE)
        return replace(current, peak=peak), peak

    def unmasked_modes(self, mode: CorrectedMarginal) -> list[Mode]:
        """Find the modes of a Student's t that leave out the outliers which this one follows.

        The search without effects can miss them, since it takes the effects for noise. This search
        settles without those rows, and then lets them back in under heavy tails.
        """
        coordinates, data, likelihood = (
            self.base.coordinates,
            self.base.design.data,
            self.likelihood,
        )
        if not coordinates.family.is_robust:
            return []
        point = mode.peaks[0].point[None]
        values = mode.located(point)[1]
        eta = likelihood.arguments(values)[0]
        if self.base.design.largest:
            levels = likelihood.levels(values)
            eta = eta + levels.shift(levels.centres)
        columns = coordinates.likelihood(data).matrices["mean"]
        masked = masked_rows(columns, data.y - eta[0], data.frequencies)
        if not masked.any():
            return []
        trimmed = replace(likelihood, wide=likelihood.wide.take(slice(None), 1.0 - masked))
        without, peak = _Search(self.base, trimmed, mode.approximation).settled(point[0])
        start, free = peak.point.copy(), coordinates.layout.free
        if "nu" in free:
            start[free.index("nu")] = np.log(HEAVY_NU)
        return every_mode(replace(self, first_quadratic=without.approximation).settled, start)


def _with_enough_nodes(mode: CorrectedMarginal) -> CorrectedMarginal:
    """Take the fewest nodes that more would not change, at the mode and either side of it.

    If even the most do not settle, the result has a `doubt`.
    """
    ladder = LevelRule.ladder(mode.rule.family, mode.rule.width)
    if len(ladder) == 1 or not mode.design.largest:
        return replace(mode, rule=ladder[0])
    peak, count = mode.peaks[0], mode.ends[-1]
    moves = (peak.root @ peak.root.T)[:count] / np.linalg.norm(peak.root[:count], axis=1)[:, None]
    probes = peak.point + np.vstack([0 * peak.point, PROBE_SDS * moves, -PROBE_SDS * moves])
    values = replace(mode, rule=ladder[0]).values(probes)
    for rule, finer in pairwise(ladder):
        before, values = values, replace(mode, rule=finer).values(probes)
        near = values > values[0] - NEGLIGIBLE_NATS
        if np.abs(values - before)[near].max(initial=0) < QUADRATURE_ERROR:
            return replace(mode, rule=rule)
    doubt = Unavailable("quadrature over the groups' effects does not settle")
    return replace(mode, rule=ladder[-1], doubt=doubt)
