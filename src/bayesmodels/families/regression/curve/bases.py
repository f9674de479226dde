"""The functions that bend a curve away from a straight line.

Each basis is a function of z, the standardised x, and has the same members:

    name, size_name   what the user calls it and its size
    limits            the least and greatest size that may be asked for
    ladder            the sizes of the automatic range, in order
    always_tried      the size up to which that range goes, even if the evidence has stopped rising
    unit_power        the power of x's unit that a column has when its weight is in natural units
    over(...)         the basis of a size, for the weighted points z and their `distinct` values
    labels            the name of each column
    columns(z)        the (rows, functions) values, without the constant and the line
"""

from typing import ClassVar, Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.numerics.splines import natural_splines

LADDER = (3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200)
"""The automatic sizes of bumps and splines. Each is about a quarter above the last, since nearer
sizes give nearly the same curve."""


@record()
class Polynomials:
    """The orthonormal polynomials p_2, p_3, ..., from p_0 = 1 and the recurrence

    norms[j] p_{j+1} = (z - shifts[j]) p_j - norms[j-1] p_{j-1}.
    """

    shifts: Array
    norms: Array

    name: ClassVar[str] = "polynomial"
    size_name: ClassVar[str] = "degree"
    limits: ClassVar[tuple[int, int]] = (0, 60)
    ladder: ClassVar[tuple[int, ...]] = tuple(range(31))
    always_tried: ClassVar[int] = 12
    unit_power: ClassVar[float] = 0.0

    @classmethod
    def over(cls, z: Array, weights: Array, distinct: Array, size: int) -> Self:
        """Find the recurrence by Stieltjes' procedure, for the measure with these `weights` at `z`."""
        shifts, norms = np.zeros((2, size))
        previous, current = np.zeros_like(z), np.ones_like(z)
        for j in range(size):
            shifts[j] = weights @ (z * current**2)
            following = (z - shifts[j]) * current - norms[j - 1] * previous
            norms[j] = np.sqrt(weights @ following**2)
            previous, current = current, following / norms[j]
        return cls(shifts, norms)

    @property
    def size(self) -> int:
        return len(self.shifts)

    @property
    def labels(self) -> list[str]:
        return [f"degree {degree}" for degree in range(2, self.size + 1)]

    def columns(self, z: Array) -> Array:
        return np.array(self.recur(z, np.ones_like(z))).T[:, 2:]

    def recur[T: (Array, np.polynomial.Polynomial)](self, z: T, one: T) -> list[T]:
        """Return p_0, p_1, ..., as arrays of values or as polynomials, whichever `z` and `one` are."""
        polynomials = [0 * one, one]
        for j, (shift, norm) in enumerate(zip(self.shifts, self.norms, strict=True)):
            polynomials.append(
                ((z - shift) * polynomials[-1] - polynomials[-2] * self.norms[j - 1]) / norm
            )
        return polynomials[1:]


@record()
class Bumps:
    """Evenly spaced Gaussian bumps of height one, whose sd is their spacing."""

    centres: Array
    width: float

    name: ClassVar[str] = "rbf"
    size_name: ClassVar[str] = "size"
    limits: ClassVar[tuple[int, int]] = (1, 1000)
    ladder: ClassVar[tuple[int, ...]] = (1, 2, *LADDER)
    always_tried: ClassVar[int] = 50
    unit_power: ClassVar[float] = 0.0

    @classmethod
    def over(cls, z: Array, weights: Array, distinct: Array, size: int) -> Self:
        """Spread the bumps over the range of the points. A single one sits in its middle."""
        low, high = distinct[[0, -1]]
        if size == 1:
            return cls(np.array([(low + high) / 2]), float(high - low) / 2)
        return cls(np.linspace(low, high, size), float(high - low) / (size - 1))

    @property
    def size(self) -> int:
        return len(self.centres)

    @property
    def labels(self) -> list[str]:
        return [f"bump {number + 1}" for number in range(self.size)]

    def columns(self, z: Array) -> Array:
        return np.exp(-(((z[:, None] - self.centres) / self.width) ** 2) / 2)


@record()
class Splines:
    """Natural cubic splines, scaled so that the weights' squared length is the integral of f''^2."""

    knots: Array

    name: ClassVar[str] = "spline"
    size_name: ClassVar[str] = "size"
    limits: ClassVar[tuple[int, int]] = (3, 1000)
    ladder: ClassVar[tuple[int, ...]] = LADDER
    always_tried: ClassVar[int] = 50
    unit_power: ClassVar[float] = 1.5
    """The integral of f''(x)^2 has the unit x^-3, and a weight is its square root."""

    @classmethod
    def over(cls, z: Array, weights: Array, distinct: Array, size: int) -> Self:
        """Put the knots at evenly spaced quantiles of the distinct values."""
        return cls(np.quantile(distinct, np.linspace(0, 1, size)))

    @property
    def size(self) -> int:
        return len(self.knots)

    @property
    def labels(self) -> list[str]:
        return [f"bend {number + 1}" for number in range(self.size - 2)]

    def columns(self, z: Array) -> Array:
        return natural_splines(self.knots)(z)


type Basis = Polynomials | Bumps | Splines

BASES: dict[str, type[Basis]] = {
    Polynomials.name: Polynomials,
    Bumps.name: Bumps,
    Splines.name: Splines,
}
