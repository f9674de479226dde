"""A regression's log likelihood as a function of its parameters, fixed effects and all other effects.

The *wide* likelihood is that of a plain regression which has the smooths' bases as further columns.
Grouping factors shift its linear predictors. The *largest factor* is integrated out by quadrature.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.groups.factor_rows import FactorRows
from bayesmodels.families.regression.groups.solver.design import EffectDesign
from bayesmodels.families.regression.groups.solver.quadrature import LevelPosteriors
from bayesmodels.families.regression.solvers.likelihood import RegressionLikelihood


@dataclass(frozen=True, eq=False)
class LatentValues:
    """Everything on which the rows depend, at several points. Each array has the points first."""

    parameters: Array
    """The logs of the family's positive parameters."""
    fixed: Array
    """The whitened coefficients, and then any cutpoints' coordinates."""
    effects: Array
    """In the order of the design. The largest factor's are only the centre of its frame."""
    whitened: Array
    """The same effects, scaled to be standard normal under their prior."""
    roots: Array
    """The largest factor's covariance roots. Shape (points, terms, terms)."""
    factors: Array
    """The Cholesky factors of its frame's precisions. Shape (points, terms, terms, levels)."""

    def __len__(self) -> int:
        return len(self.fixed)

    def __getitem__(self, points: slice) -> "LatentValues":
        return LatentValues(*(values[points] for values in vars(self).values()))

    def towards(self, other: "LatentValues", share: float) -> "LatentValues":
        """Return the values that lie this share of the way to the other's."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return LatentValues(*(mine + share * (theirs - mine) for mine, theirs in pairs))


@dataclass(frozen=True, eq=False)
class EffectLikelihood:
    """The log likelihood of the rows of a design."""

    design: EffectDesign
    wide: RegressionLikelihood
    places: Array
    """The places in a point of `wide` of the smooths' effects, the fixed effects and the parameters."""

    @classmethod
    def of(cls, design: EffectDesign, plain: RegressionLikelihood) -> "EffectLikelihood":
        """Widen the likelihood of the regression without any group terms or smooths."""
        matrices, fixed, smooths, start = {}, [], {}, 0
        parts = ["mean", *plain.matrices, *(term.design.part for term in design.terms)]
        for part in dict.fromkeys(parts):
            columns = [plain.matrices.get(part, np.empty((len(plain), 0)))]
            fixed.append(start + np.arange(columns[0].shape[1]))
            start += len(fixed[-1])
            for term, basis in zip(design.smooths, design.smooth_columns, strict=True):
                if term.design.part == part:
                    columns.append(basis)
                    smooths[term.place] = start + np.arange(term.size)
                    start += term.size
            matrices[part] = np.hstack(columns)
        widths = tuple((part, matrix.shape[1]) for part, matrix in matrices.items())
        layout = replace(plain.layout, widths=widths)
        parameters, cutpoints = np.split(np.arange(start, layout.size), [len(layout.free)])
        places = [*(smooths[term.place] for term in design.smooths), *fixed, cutpoints, parameters]
        return cls(design, replace(plain, layout=layout, matrices=matrices), np.concatenate(places))

    @cached_property
    def groups(self) -> list[FactorRows]:
        """The rows of each of the design's factors."""
        return [FactorRows.of(term, self.design.data) for term in self.design.factors]

    @property
    def others(self) -> slice:
        """The positions of the effects outside the largest factor."""
        return slice(self.design.order.stages[0].size, None)

    def wide_points(self, values: LatentValues) -> Array:
        """Return the points of the wide likelihood."""
        smooths = values.effects[:, sum(term.size for term in self.design.factors) :]
        return np.hstack([smooths, values.fixed, values.parameters])[:, np.argsort(self.places)]

    def shifts(self, values: LatentValues) -> dict[str, Array]:
        """Return what the factors other than the largest add to each part. Shape (points, rows)."""
        design, shifts = self.design, dict[str, Array]()
        for term, groups, places in zip(
            design.factors, self.groups, design.positions, strict=False
        ):
            if term is not design.largest:
                shift = groups.shift(values.effects.take(places.T, axis=1).swapaxes(0, 1))
                shifts = with_shift(shifts, term.design.part, shift)
        return shifts

    def arguments(self, values: LatentValues) -> tuple[Array, dict[str, Any]]:
        """Return the family's `eta` and `params`, without the largest factor."""
        return self.wide.arguments(self.wide_points(values), self.shifts(values))

    def levels(self, values: LatentValues) -> LevelPosteriors:
        """Return the posteriors of the largest factor's levels, on the frame that `values` hold."""
        centres = values.whitened[:, : self.others.start].reshape(*values.roots.shape[:2], -1)
        return LevelPosteriors(
            self.groups[0],
            self.wide.outcomes,
            *self.arguments(values),
            values.roots,
            centres.swapaxes(0, 1),
            values.factors.transpose(1, 2, 0, 3),
        )


def with_shift(shifts: Mapping[str, Array], part: str, shift: Array | float) -> dict[str, Any]:
    """Return the shifts of the linear predictors, with one more added to one part."""
    return {**shifts, part: shifts[part] + shift if part in shifts else shift}
