"""The functions that bend a curve away from a straight line. Each takes a standardised x."""

from typing import Any, ClassVar, Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.numerics.splines import natural_splines

LADDER = (3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200)


@record()
class Polynomials:
    """Orthonormal polynomials p_2, p_3, ..., from p_0 = 1 and the recurrence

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
    """The power of the unit of x that a column has when its weight is in natural units."""

    @classmethod
    def over(cls, z: Array, weights: Array, distinct: Array, size: int) -> Self:
        """By Stieltjes' procedure, for the measure with these `weights` at `z`."""
        shifts, norms = np.zeros((2, size))
        before, now = np.zeros_like(z), np.ones_like(z)
        for j in range(size):
            shifts[j] = weights @ (z * now**2)
            following = (z - shifts[j]) * now - norms[j - 1] * before
            norms[j] = np.sqrt(weights @ following**2)
            before, now = now, following / norms[j]
        return cls(shifts, norms)

    @property
    def size(self) -> int:
        return len(self.shifts)

    @property
    def labels(self) -> list[str]:
        return [f"degree {degree}" for degree in range(2, self.size + 1)]

    def columns(self, z: Array) -> Array:
        return np.array(self.recur(z, np.ones_like(z))).T[:, 2:]

    def recur(self, z: Any, one: Any) -> list[Any]:
        """p_0, p_1, ..., in the arithmetic of `z` and `one`: that of arrays, or of polynomials."""
        found = [0 * one, one]
        for j, (shift, norm) in enumerate(zip(self.shifts, self.norms, strict=True)):
            found.append(((z - shift) * found[-1] - found[-2] * self.norms[j - 1]) / norm)
        return found[1:]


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
    """Those of `numerics.splines`, with knots at quantiles."""

    knots: Array

    name: ClassVar[str] = "spline"
    size_name: ClassVar[str] = "size"
    limits: ClassVar[tuple[int, int]] = (3, 1000)
    ladder: ClassVar[tuple[int, ...]] = LADDER
    always_tried: ClassVar[int] = 50
    unit_power: ClassVar[float] = 1.5

    @classmethod
    def over(cls, z: Array, weights: Array, distinct: Array, size: int) -> Self:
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
