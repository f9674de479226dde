"""The coordinates of the effects that are left to importance sampling: their sds from a quadratic's mean.

The engine adapts its proposal to those of smooths and small factors, whose posteriors may be far from
normal together. Those of larger factors are too many to learn, but are nearly independent. They end a
point as *trailing normals*, which `skew` makes about standard normal.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.regression.groups.solver.design import EffectDesign
from bayesmodels.families.regression.groups.solver.effect_likelihood import (
    EffectLikelihood,
    LatentValues,
)
from bayesmodels.families.regression.groups.solver.factorisation import Factorisation
from bayesmodels.families.regression.groups.solver.laplace import QuadraticApproximation
from bayesmodels.families.regression.groups.solver.marginal import row_blocks
from bayesmodels.families.regression.groups.solver.skew import SkewMap, effect_slopes

MOST_ADAPTED = 15
"""A factor with more effects than this is left out of the proposal that the engine adapts."""
SKEW_NODES = 3
"""The quadrature nodes along each effect of the largest factor, or two if it has over two effects."""


@dataclass(frozen=True, eq=False)
class EffectNormals:
    """Which effects have coordinates, as positions in the design's vector of effects."""

    adapted: Array
    trailing: Array
    skew: SkewMap | None = None

    @classmethod
    def of(cls, design: EffectDesign, parts: Collection[str]) -> "EffectNormals":
        """Give coordinates to the terms of these parts, except for the largest factor."""
        adapted, trailing = [np.arange(0)], [np.arange(0)]
        for term, places in zip(design.terms, design.positions, strict=True):
            if term is not design.largest and term.design.part in parts:
                is_adapted = term.design.is_smooth or term.size <= MOST_ADAPTED
                (adapted if is_adapted else trailing).append(places.ravel())
        return cls(np.concatenate(adapted), np.concatenate(trailing))

    def located(
        self,
        approximation: QuadraticApproximation,
        points: Array,
        factorisation: Factorisation,
        fixed: Array,
        normals: Array,
    ) -> tuple[LatentValues, Array]:
        """Return the values that (points, coordinates) `normals` stand for, and the log prior of those.

        If the trailing normals are left out, their effects are at the quadratic's mean.
        """
        in_sds = np.zeros((len(points), factorisation.order.size))
        in_sds[:, self.adapted], trailing = np.hsplit(normals, [len(self.adapted)])
        log_jacobian = np.zeros(len(points))
        if trailing.size:
            if self.skew:
                trailing, log_jacobian = self.skew(points, trailing)
            in_sds[:, self.trailing] = trailing
        values = approximation.values(points, factorisation, fixed, in_sds)
        places = np.append(self.adapted, self.trailing)
        log_priors = -(values.whitened[:, places] ** 2 + LOG_2PI) / 2
        log_priors -= factorisation.log_diagonal[:, places]
        return values, log_priors.sum(axis=1) + log_jacobian

    def slopes(
        self, likelihood: EffectLikelihood, factorisation: Factorisation, values: LatentValues
    ) -> Array:
        """Return the log density's slope in each trailing normal. Shape (points, trailing)."""
        size, nodes = factorisation.order.size, SKEW_NODES if values.roots.shape[1] <= 2 else 2
        of_rows = np.zeros((len(values), size + values.fixed.shape[1] + 1))
        for block in row_blocks(len(values), len(likelihood.wide)):
            of_rows[block, :size] = effect_slopes(likelihood, values[block], nodes)
        of_prior = np.zeros((len(values), size))
        of_prior[:, likelihood.others] = -values.whitened[:, likelihood.others]
        return factorisation.forward(of_rows[:, None], of_prior[:, None])[0][:, 0, self.trailing]
