"""Identified coordinates for the sampler, each with a posterior sd of about one.

In the basis of the sample's principal axes, W = L Q with L lower triangular and Q orthogonal. The
model depends on L alone, so Q integrates out (Leung and Drton 2016), leaving the factor

    volume(O(k)) prod_j L_jj^(k - 1 - j).

In this basis the pivots L_jj are as large as they can be, whatever the order of the columns.
Below the `strong` leading components, their part of L is B @ L[:strong, :strong]: the tilt B does
not depend on their size, which removes a funnel. The pivots of these are exp(coordinate); those
of the others, which may come near zero, are softplus(coordinate).

A vector holds log sigma, then each column of L from its pivot down, then the mean if cells are
missing. With complete rows the mean is integrated out, and drawn afterwards.
"""

from dataclasses import dataclass

import numpy as np

from bayesmodels.catalogue.pca.approximation import Approximation
from bayesmodels.catalogue.pca.spectrum import Spectrum
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.special import log_multigamma

MOST_TILT = 0.03
"""The largest squared tangent between a strong component and any one axis left out."""


@dataclass(frozen=True, eq=False)
class Coordinates:
    """What the kernel reads is centre + step * coordinates."""

    centre: Array
    step: Array
    width: int
    k: int
    strong: int

    @property
    def log_constant(self) -> float:
        """The part of the log Jacobian that does not depend on the point."""
        k = self.k
        orthogonal = k * np.log(2) + k * k / 2 * np.log(np.pi) - log_multigamma(k / 2, k)
        return float(orthogonal + np.log(self.step).sum())


def coordinates(spectrum: Spectrum, guide: Approximation, with_mean: bool) -> Coordinates:
    signal, noise, rows = guide.variances.signal, guide.variances.noise, spectrum.rows
    width, k = len(spectrum.sums), len(signal)
    total, sd = guide.variances.along(width), 1 / np.sqrt(guide.curvatures)
    aligned = np.maximum(1 - guide.tilts.sum(axis=1), 1 / width)
    clear = guide.tilts.max(axis=1) < MOST_TILT * aligned
    strong = int(np.cumprod(clear & ((sd[:k] < 0.3) | (signal > 4 * noise))).sum())
    centres, steps = [np.log([noise]) / 2], [sd[k:] / 2]
    for j in range(k):
        pivot = np.sqrt(signal[j] * aligned[j])
        inside = np.sqrt(np.minimum(total[j + 1 : k] * total[j] / signal[j] / rows, signal[j] / 4))
        outside = np.sqrt(signal[j] * guide.tilts[j])
        below = np.append(inside, outside)
        if j < strong:
            below[strong - j - 1 :] /= pivot
            centre, step = np.log(pivot), sd[j] / 2
        else:
            centre, step = pivot, max(pivot * sd[j] / 2, outside.max())
        centres.append(np.append(centre, np.zeros(len(below))))
        steps.append(np.append(step, below))
    if with_mean:
        centres.append(np.zeros(width))
        steps.append(np.sqrt(total / rows))
    return Coordinates(np.concatenate(centres), np.concatenate(steps), width, k, strong)


def principal_axes(loadings: Array, reference: Array) -> Array:
    """(draws, columns, k) loadings as orthogonal axes, longest first, each facing its reference."""
    left, lengths, _ = np.linalg.svd(loadings, full_matrices=False)
    signs = np.where(np.einsum("dck,kc->dk", left, reference) < 0, -1.0, 1.0)
    left *= (signs * lengths)[:, None]
    return left


def oriented(axes: Array, tie_break: Array) -> Array:
    """Rows of axes, each with its largest element positive. `tie_break` has one number a column."""
    largest = np.argmax(np.abs(axes) * (1 + 1e-9 * np.tanh(tie_break)), axis=1)
    return axes * np.sign(axes[np.arange(len(axes)), largest])[:, None]
