"""A sum over many rows at every draw, from a sample of the rows and a tangent for all of them.

With f_i the mean response of row i, and t_i its tangent at the posterior mean,

    sum_i w_i f_i = sum_i v_i f_i + sum_i (w_i - v_i) t_i + sum_i (w_i - v_i) (f_i - t_i),

where v_i are the weights of a sample, and zero elsewhere. The second sum is linear in the parameters,
so one gradient serves every draw. The third is left out: it is a sampling error in what is itself of
second order. `Averages.evaluated` checks that it is small.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.families.regression.components import LINEAR_VARIABLES
from bayesmodels.families.regression.problem import Regression

STEP = 0.01
"""The step of the differences, in posterior sds. A slope along an input is itself a difference, and a
shorter step would lose it in rounding."""


@dataclass(frozen=True, eq=False)
class Tangent:
    """The points at which to evaluate the rows, so as to extend them linearly to any draw."""

    points: Draws
    """The posterior mean, and then a step from it along each direction in turn."""
    steps: Mapping[str, Array]
    """For each variable that is moved, the step of each direction. Shape (directions,)."""
    factors: Mapping[str, int]
    """The variables that hold a grouping factor's effects, each with the position of its term. A row
    feels only its own level, so one direction moves an effect in all the levels at once."""

    @classmethod
    def of(cls, problem: Regression, draws: Draws) -> "Tangent":
        """Choose the points for these draws."""
        data, factors = problem.data, {}
        if isinstance(data, GroupedRows):
            terms = enumerate(data.random)
            factors = {f"effect_{term.name}": place for place, term in terms if not term.is_smooth}
        moved = (*LINEAR_VARIABLES, *problem.response.parameter_names, "sd_", "corr_")
        steps = {}
        for name in (name for name in draws if name.startswith(moved)):
            sds = draws[name].std(axis=0)
            sds = sds.mean(axis=0) if name in factors else sds.ravel()
            steps[name] = STEP * np.where(sds > 0, sds, 1.0)
        count = 1 + sum(map(len, steps.values()))
        points = {
            name: np.repeat(values.mean(axis=0)[None], count, 0) for name, values in draws.items()
        }
        first = 1
        for name, step in steps.items():
            shape = (1, -1) if name in factors else draws[name].shape[1:]
            points[name][first : first + len(step)] += np.diag(step).reshape(len(step), *shape)
            first += len(step)
        return cls(points, steps, factors)

    def total(
        self, draws: Draws, rows: RegressionData, blocks: Iterable[tuple[Array, Array, Array]]
    ) -> Array:
        """Return the weighted sums of the rows' tangents at each draw. Shape (draws, sums, categories).

        Each block has its positions in `rows`, its (points, rows, categories) values at `points`, and
        its (rows, sums) weights.
        """
        from scipy.sparse import csr_array

        level, gradients = np.zeros(()), dict.fromkeys(self.steps, np.zeros(()))
        for positions, values, weights in blocks:
            level, first = level + weights.T @ values[0], 1
            for name, step in self.steps.items():
                slopes = (values[first : first + len(step)] - values[0]) / step[:, None, None]
                first += len(step)
                if name not in self.factors:
                    gradients[name] = gradients[name] + weights.T @ slopes
                    continue
                assert isinstance(rows, GroupedRows)
                levels = draws[name].shape[1]
                codes = np.asarray(rows.random_rows[self.factors[name]].codes)[positions]
                seen = np.flatnonzero(codes < levels)
                members = csr_array((np.ones(len(seen)), (codes[seen], seen)), (levels, len(codes)))
                by_row = np.einsum("drc,rs->rdsc", slopes, weights).reshape(len(codes), -1)
                gradients[name] = gradients[name] + (members @ by_row).reshape(-1, *level.shape)
        total = level
        for name, gradient in gradients.items():
            deviations = (draws[name] - self.points[name][0]).reshape(len(draws[name]), -1)
            total = total + (np.tensordot(deviations, gradient, 1) if gradient.ndim else 0.0)
        return total


@dataclass(frozen=True, eq=False)
class RowShortcut:
    """A sample of the rows, and the tangent that stands in for the others."""

    inflation: Array
    """Each row's weight in the sample over its weight among all the rows, or zero. Shape (rows,)."""
    tangent: Tangent
