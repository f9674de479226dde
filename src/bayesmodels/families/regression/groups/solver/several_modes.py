"""A posterior with several modes, each of whose quadratics serves the scales that are nearest to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.groups.solver.corrected import CorrectedMarginal
from bayesmodels.families.regression.groups.solver.marginal import MarginalPosterior
from bayesmodels.families.regression.solvers.surface import Goal
from bayesmodels.numerics.newton import Peak
from bayesmodels.problem import Unavailable


@dataclass(frozen=True, eq=False)
class SeveralModes(MarginalPosterior):
    """Each point is in the coordinates of the mode that is nearest to it in the scales."""

    modes: Sequence[CorrectedMarginal]
    """The highest first."""

    @property
    def peaks(self) -> list[Peak]:
        return [peak for mode in self.modes for peak in mode.peaks]

    @property
    def refusal(self) -> Unavailable | None:
        return next((mode.refusal for mode in self.modes if mode.refusal), None)

    @property
    def cells(self) -> int:
        return self.modes[0].cells

    @property
    def cost(self) -> float:
        return self.modes[0].cost

    @property
    def trailing(self) -> int:
        return self.modes[0].trailing

    def by_mode(self, points: Array) -> list[tuple[CorrectedMarginal, Array]]:
        """Return each mode that serves some of these points, with the places of those."""
        count = self.ends[-1]
        offsets = points[:, None, :count] - np.array([peak.point[:count] for peak in self.peaks])
        nearest = np.argmin(np.sum(offsets**2, axis=2), axis=1)
        return [(self.modes[k], np.flatnonzero(nearest == k)) for k in np.unique(nearest)]

    def log_density(self, points: Array, goal: Goal) -> Array:
        values = np.empty(len(points))
        for mode, served in self.by_mode(points):
            values[served] = mode.log_density(points[served], goal)
        return values

    def variables(
        self, points: Array, rng: np.random.Generator | None, goal: Goal
    ) -> dict[str, Array]:
        pairs = self.by_mode(points)
        return in_order(
            [(mode.variables(points[served], rng, goal), served) for mode, served in pairs]
        )

    def best(self, goal: Goal) -> Peak:
        return self.modes[0].best(goal)

    def for_sampling(self) -> "SeveralModes":
        return replace(self, modes=[mode.for_sampling() for mode in self.modes])

    def coarse_versions(self) -> Sequence["SeveralModes"]:
        versions = zip(*(mode.coarse_versions() for mode in self.modes), strict=False)
        return [replace(self, modes=modes) for modes in versions]


def in_order(parts: Sequence[tuple[dict[str, Array], Array]]) -> dict[str, Array]:
    """Join the draws of several modes, each of which comes with the places of its points."""
    order = np.argsort(np.concatenate([places for _, places in parts]))
    return {
        name: np.concatenate([draws[name] for draws, _ in parts])[order] for name in parts[0][0]
    }
