"""Missing cells inside a multivariate observation, which scores must integrate out.

PyMC makes them unknowns, and gives one density for a row's present and imputed cells together.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.distribution import PartialObservedRV

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.errors import MethodError
from bayesmodels.symbolic.compiling import interpreted

TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Gaps:
    """One partly observed multivariate variable."""

    name: str
    imputed: Any
    """The free variable that holds the missing cells, in row-major order."""
    values: Array
    """The data in their own shape, with NaN in the gaps."""
    batch: int

    @property
    def rows(self) -> Array:
        """The row of each missing cell."""
        return np.nonzero(np.isnan(self.values).reshape(-1, np.prod(self.row_shape)))[0]

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.values.shape[self.batch :]

    @property
    def scale(self) -> float:
        return float(np.nanstd(self.values)) or 1.0

    def refusal(self, why: str) -> MethodError:
        return MethodError(
            f"This needs the likelihood of the cells of {self.name!r} that are present, and its "
            f"missing cells cannot be integrated out, since {why}. Use the evidence, or leave out "
            "the incomplete rows."
        )


def has_gaps(rv: Any) -> bool:
    return isinstance(rv.owner.op, PartialObservedRV) and rv.owner.op.ndim_supp > 0


def whole(rv: Any) -> Any:
    """The observed variable as the user declared it, before PyMC cut the gaps out."""
    if not has_gaps(rv):
        return rv
    declared = rv.owner.inputs[0]
    declared.name = rv.name.removesuffix("_observed")
    return declared


def gaps_of(model: pm.Model, rv: Any) -> Gaps:
    mask, present = interpreted([], [rv.owner.inputs[1], model.rvs_to_values[rv]])()
    values = np.full(mask.shape, np.nan)
    values[~mask] = present
    name = rv.name.removesuffix("_observed")
    return Gaps(name, rv.owner.outputs[1], values, values.ndim - rv.owner.op.ndim_supp)


class Integral:
    """Row densities with the gaps integrated out: exact for any normal, and else refused."""

    def __init__(self, gaps: Gaps) -> None:
        self._gaps, self._scale, rows = gaps, gaps.scale, gaps.rows
        self._rows, self._row_of = np.unique(rows, return_inverse=True)
        # Rows are independent, so one evaluation can move the j-th gap of every row.
        self._rank = np.arange(len(rows)) - np.searchsorted(rows, rows)
        self._steps = self._scale * (self._rank == np.arange(self._rank.max() + 1)[:, None])

    def __call__(self, evaluate: Any, cells: Array) -> Array:
        """`evaluate(cells)` gives each row's joint log density, and its gradient in the cells."""
        terms, gradient = evaluate(cells)
        if not np.isfinite(terms).all():
            return terms
        count, at = len(self._steps), (self._row_of, self._rank)
        slope, curvature = np.zeros((len(self._rows), count)), np.zeros((len(self._rows), count))
        curvature = curvature[..., None] + np.eye(count)
        slope[at] = gradient * self._scale
        curvature[at] = self._scale * np.transpose(
            [gradient - evaluate(cells + step)[1] for step in self._steps]
        )
        sign, log_det = np.linalg.slogdet(curvature)
        if np.all(sign > 0):
            move = np.linalg.solve(curvature, slope[..., None])[..., 0]
            tops = evaluate(cells + self._scale * move[at])[0].copy()
            rise = (tops - terms)[self._rows]
            if np.allclose(rise, (move * slope).sum(axis=1) / 2, rtol=TOLERANCE, atol=TOLERANCE):
                each = LOG_2PI / 2 + np.log(self._scale)
                tops[self._rows] += np.bincount(self._row_of) * each - log_det / 2
                return tops
        raise self._gaps.refusal("it is not normal")
