"""Small dense quadratics in x, each held as the matrix M of -[x, -1]' M [x, -1] / 2."""

from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.groups.solver.factorisation import with_minus_one
from bayesmodels.numerics.factors import solve_lower


@dataclass(frozen=True, eq=False)
class CompletedSquare:
    """Quadratics at several points, each written as top - |factor' x - centre|^2 / 2."""

    factor: Array
    centre: Array
    """The maximiser, times the transposed factor. Shape (points, size)."""
    top: Array
    """The maximum. Shape (points,)."""

    @classmethod
    def of(cls, matrices: Array) -> "CompletedSquare":
        """Complete the square of (points, size + 1, size + 1) quadratics."""
        factor = np.linalg.cholesky(matrices[:, :-1, :-1])
        centre = solve_lower(factor, matrices[:, -1:, :-1])[:, 0]
        return cls(factor, centre, (np.sum(centre**2, axis=1) - matrices[:, -1, -1]) / 2)

    def place(self, normals: Array | float) -> Array:
        """Return the x that lie `normals` standard deviations from each maximiser."""
        return solve_lower(self.factor, (self.centre + normals)[:, None], transposed=True)[:, 0]


def quadratic(value: float, gradient: Array, curvature: Array, at: Array) -> Array:
    """Return the matrix of the quadratic that has this value, gradient and curvature `at` a point."""
    gradient_at_zero = gradient + curvature @ at
    return np.block(
        [
            [curvature, gradient_at_zero[:, None]],
            [gradient_at_zero, (gradient + gradient_at_zero) @ at - 2 * value],
        ]
    )


def quadratic_values(matrices: Array, x: Array) -> Array:
    """Evaluate each point's quadratic at its own row of `x`. Shape (points,)."""
    ended = with_minus_one(x)
    return -np.einsum("pa,pab,pb->p", ended, matrices, ended) / 2
