"""Missing cells inside a multivariate observation, which scores must integrate out.

PyMC makes them unknowns, and gives one density for a row's present and imputed cells together.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
from pymc.distributions.distribution import PartialObservedRV
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.errors import MethodError
from bayesmodels.symbolic.compiling import interpreted

TOLERANCE = 1e-5
"""A log density counts as quadratic if a Newton step gains what it promised to within this. It
allows for rounding in the differences of gradients.
"""


@dataclass(frozen=True, eq=False)
class Gaps:
    """One partly observed multivariate variable."""

    name: str
    imputed: TensorVariable
    """The free variable that holds the missing cells, in row-major order."""
    values: Array
    """The data in their own shape, with NaN in the gaps."""
    batch: int
    """How many leading axes of `values` index rows. The rest are one multivariate observation."""

    @property
    def rows(self) -> Array:
        """The row of each missing cell, in rising order. Shape (missing cells,)."""
        return np.nonzero(np.isnan(self.values).reshape(-1, np.prod(self.row_shape)))[0]

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.values.shape[self.batch :]

    @property
    def scale(self) -> float:
        """The sd of the present cells, as a unit in which to move the missing ones."""
        return float(np.nanstd(self.values)) or 1.0

    def refusal(self, why: str) -> MethodError:
        """Make the error for gaps that cannot be integrated out. `why` completes "since ..."."""
        return MethodError(
            f"This needs the likelihood of the cells of {self.name!r} that are present, and its "
            f"missing cells cannot be integrated out, since {why}. Use the evidence, or leave out "
            "the incomplete rows."
        )


def has_gaps(rv: TensorVariable) -> bool:
    """Tell whether an observed variable is multivariate and has missing cells."""
    return isinstance(rv.owner.op, PartialObservedRV) and rv.owner.op.ndim_supp > 0


def as_declared(rv: TensorVariable) -> TensorVariable:
    """Return the observed variable as the user declared it, before PyMC cut the gaps out."""
    if not has_gaps(rv):
        return rv
    declared = rv.owner.inputs[0]
    declared.name = rv.name.removesuffix("_observed")
    return declared


def gaps_of(model: pm.Model, rv: TensorVariable) -> Gaps:
    """Put together the data of an observed variable for which `has_gaps` is true."""
    mask, present = interpreted([], [rv.owner.inputs[1], model.rvs_to_values[rv]])()
    values = np.full(mask.shape, np.nan)
    values[~mask] = present
    name = rv.name.removesuffix("_observed")
    return Gaps(name, rv.owner.outputs[1], values, values.ndim - rv.owner.op.ndim_supp)


class GapIntegral:
    """Each row's log density with its missing cells integrated out, by Laplace's method.

    That is exact if the density is normal in those cells, and any other density is refused.
    """

    def __init__(self, gaps: Gaps) -> None:
        self._gaps, self._scale, rows = gaps, gaps.scale, gaps.rows
        self._rows, self._row_of = np.unique(rows, return_inverse=True)
        self._rank = np.arange(len(rows)) - np.searchsorted(rows, rows)  # within its row
        # Rows are independent, so one evaluation can move the j-th gap of every row.
        self._steps = self._scale * (self._rank == np.arange(self._rank.max() + 1)[:, None])

    def __call__(self, evaluate: Callable[[Array], tuple[Array, Array]], cells: Array) -> Array:
        """Return the marginal log density of each row's present cells. Shape (rows,).

        `evaluate` takes values of the missing cells, such as `cells`. It returns each row's joint
        log density, and the gradient in those cells.
        """
        joint, gradient = evaluate(cells)
        if not np.isfinite(joint).all():
            return joint
        # In units of the scale. Rows with fewer gaps than the most are padded with the identity.
        most_gaps, places = len(self._steps), (self._row_of, self._rank)
        slope = np.zeros((len(self._rows), most_gaps))
        slope[places] = gradient * self._scale
        curvature = np.tile(np.eye(most_gaps), (len(self._rows), 1, 1))
        curvature[places] = self._scale * np.transpose(
            [gradient - evaluate(cells + step)[1] for step in self._steps]
        )
        sign, log_det = np.linalg.slogdet(curvature)
        if np.all(sign > 0):
            newton_step = np.linalg.solve(curvature, slope[..., None])[..., 0]
            at_mode = evaluate(cells + self._scale * newton_step[places])[0].copy()
            gain, promised = (at_mode - joint)[self._rows], (newton_step * slope).sum(axis=1) / 2
            if np.allclose(gain, promised, rtol=TOLERANCE, atol=TOLERANCE):
                log_width = LOG_2PI / 2 + np.log(self._scale)
                at_mode[self._rows] += np.bincount(self._row_of) * log_width - log_det / 2
                return at_mode
        raise self._gaps.refusal("it is not normal")
