"""Identified coordinates for PCA's posterior, each with a posterior sd of about one.

In the basis of the sample's principal axes, the loadings are rotated to a lower triangular
(columns, k) matrix L, as `gaussian/axes.py` explains. In this basis the pivots L_jj are as large as
they can be, whatever the order of the columns.

The first few components are *strong*: their directions are well known. Below them, their part of L
is B @ L[:strong, :strong], where the tilt B does not depend on their size. That removes a funnel.
Their pivots are exp(value). Those of the others, which may come near zero, are softplus(value).

The values are log sigma; then each column of L from its pivot down, with B in its place; then, if
cells are missing, the mean. With complete rows the mean is integrated out, and drawn afterwards.
`kernel.py` goes from coordinates to parameters, and this file goes back.
"""

from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.gaussian.axes import log_orthogonal_volume
from bayesmodels.families.factors.gaussian.spectrum import Spectrum
from bayesmodels.families.factors.pca.approximation import PCAApproximation

MOST_TILT = 0.03
"""The largest squared tangent, about ten degrees, between a strong component and an axis left out."""
MOST_LOG_SIGNAL_SD = 0.1
"""A strong component's log signal has an sd below this, so that its pivot keeps well off zero."""
CLEAR_SIGNAL_TO_NOISE = 4.0
"""So does that of a component whose signal is this many times the noise, however few the rows."""


@dataclass(frozen=True, eq=False)
class PCACoordinates:
    """The values that the module's docstring lists are centre + scale * coordinates."""

    centre: Array
    scale: Array
    width: int
    k: int
    strong: int
    """How many of the leading components are strong."""

    @classmethod
    def around(
        cls, spectrum: Spectrum, approximation: PCAApproximation, with_mean: bool
    ) -> "PCACoordinates":
        """Centre and scale each value by the approximation's mode and sd."""
        signal, noise = approximation.variances.signal, approximation.variances.noise
        rows, width, k, tilts = spectrum.rows, len(spectrum.mean), len(signal), approximation.tilts
        totals = approximation.variances.eigenvalues(width)
        log_variance_sds = 1 / np.sqrt(approximation.curvatures)
        # The squared cosine between each component and its own axis.
        alignment = np.maximum(1 - tilts.sum(axis=1), 1 / width)
        direction_known = tilts.max(axis=1) < MOST_TILT * alignment
        far_from_zero = log_variance_sds[:k] < MOST_LOG_SIGNAL_SD
        far_from_zero |= signal > CLEAR_SIGNAL_TO_NOISE * noise
        strong = int(np.cumprod(direction_known & far_from_zero).sum())

        centres, scales = [np.log([noise]) / 2], [log_variance_sds[k:] / 2]
        for j in range(k):
            pivot, log_pivot_sd = np.sqrt(signal[j] * alignment[j]), log_variance_sds[j] / 2
            inside_variances = totals[j + 1 : k] * totals[j] / signal[j] / rows
            inside_sds = np.sqrt(np.minimum(inside_variances, signal[j] / 4))
            outside_sds = np.sqrt(signal[j] * tilts[j])
            sds_below = np.append(inside_sds, outside_sds)
            if j < strong:
                sds_below[strong - j - 1 :] /= pivot
                centre, scale = np.log(pivot), log_pivot_sd
            else:
                centre, scale = pivot, max(pivot * log_pivot_sd, outside_sds.max())
            centres.append(np.append(centre, np.zeros(len(sds_below))))
            scales.append(np.append(scale, sds_below))
        if with_mean:
            centres.append(np.zeros(width))
            scales.append(np.sqrt(totals / rows))
        return cls(np.concatenate(centres), np.concatenate(scales), width, k, strong)

    @property
    def log_constant(self) -> float:
        """The part of the log Jacobian that does not depend on the point."""
        return float(log_orthogonal_volume(self.k) + np.log(self.scale).sum())

    def points(self, sigma: Array, triangles: Array, means: Array) -> Array:
        """Convert draws of sigma, of L and of the mean's offset in the basis to coordinates.

        The shapes are (draws,), (draws, columns, k) and (draws, columns or 0).
        """
        strong, free = self.strong, triangles.mT.copy()
        free[:, :strong, strong:] = np.linalg.solve(
            free[:, :strong, :strong], free[:, :strong, strong:]
        )
        component, axis = np.triu_indices(self.k, m=self.width)
        values = np.hstack([np.log(sigma)[:, None], free[:, component, axis], means])
        pivots = 1 + np.flatnonzero(component == axis)
        values[:, pivots[:strong]] = np.log(values[:, pivots[:strong]])
        weak, unit = pivots[strong:], self.scale[pivots[strong:]]
        values[:, weak] += unit * np.log(-np.expm1(-values[:, weak] / unit))  # softplus, inverted
        return (values - self.centre) / self.scale
