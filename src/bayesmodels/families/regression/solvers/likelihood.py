"""A regression's log likelihood in NumPy: at many points at once, or with derivatives at one.

A row depends on a point through a few *channels*: its linear predictors, and each coordinate of the
family's parameters. Derivatives are finite differences in those, so a family need give none. A
*curvature* is minus a second derivative.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.core.threads import cores, in_threads, one_blas_thread
from bayesmodels.families.regression.predictors import arguments
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.responses.arithmetic import NUMPY, Arithmetic, single
from bayesmodels.numerics.newton import STEP, Expansion, differences, stencil

BLOCK_ROWS = 4096
"""Rows are evaluated in blocks of this size, whose columns stay in the processor's cache."""
BLOCK_CELLS = 2**15
"""The most rows times points that are evaluated at once, for the same reason."""
FEWEST_BLOCK_ROWS = 1024
"""A smaller block would spend its time in Python."""
THREADED_CELLS = 3e6
"""Below this many rows times points, starting threads costs more than it saves."""

type Shifts = Mapping[str, Array] | None
"""What group effects add to the linear predictor of each part that has any."""


@dataclass(frozen=True)
class PointLayout:
    """The order of a point: each linear predictor's coefficients, the log parameters, the cutpoints."""

    widths: tuple[tuple[str, int], ...]
    """The part and the number of coefficients of each linear predictor."""
    free: tuple[str, ...]
    """The positive parameters that are learned. Their coordinates are logs."""
    fixed: tuple[tuple[str, float], ...] = ()
    """The names and values of the positive parameters that are not learned."""
    cutpoints: int = 0
    """The number of cutpoints. Their coordinates are each later level's log odds against the first."""

    @property
    def n_coefficients(self) -> int:
        """The number of coefficients, which is also where the family's coordinates start."""
        return sum(width for _, width in self.widths)

    @cached_property
    def channels(self) -> list[tuple[str | None, slice]]:
        """Each channel's part (None for a single coordinate), and its slice of a point."""
        singles = ((None, 1),) * (len(self.free) + self.cutpoints)
        ends = np.cumsum([width for _, width in self.widths + singles])
        pairs = zip(self.widths + singles, ends.tolist(), strict=True)
        return [(part, slice(end - width, end)) for (part, width), end in pairs]

    @property
    def size(self) -> int:
        """The length of a point."""
        return self.n_coefficients + len(self.free) + self.cutpoints

    def parameters(self, coordinates: Array, family: Response) -> dict[str, Array]:
        """Convert the family's coordinates, of shape (points, coordinates), to its parameters.

        Each positive parameter has shape (points, 1), and the cutpoints have
        shape (points, cutpoints).
        """
        params = {name: np.full((len(coordinates), 1), value) for name, value in self.fixed}
        params |= {name: np.exp(coordinates[:, [i]]) for i, name in enumerate(self.free)}
        if self.cutpoints:
            shares = np.exp(self.log_shares(coordinates))
            above = np.cumsum(shares[:, :0:-1], axis=1)[:, ::-1]
            params["cutpoints"] = family.link.of(np.cumsum(shares[:, :-1], axis=1), above)
        return params

    def log_shares(self, coordinates: Array) -> Array:
        """Return each ordered level's log probability where eta is zero. Shape (points, levels)."""
        odds = np.pad(coordinates[:, len(self.free) :], ((0, 0), (1, 0)))
        return odds - log_sum_exp(odds, axis=1)[:, None]


@dataclass(frozen=True, eq=False)
class WeightedOutcomes:
    """Values of the response with their frequencies, and their log density under a family."""

    family: Response
    y: Array
    weights: Array
    columns: Mapping[str, Array]
    """The response's further columns, such as the trials."""
    noise_varies: bool
    """Whether the family's parameters differ from row to row, as under `noise=`."""

    @cached_property
    def _constants(self) -> Array:
        """Each row's normalising constant, for a family in which it depends on the data alone."""
        return self.family.log_constant(self.y, self.columns, NUMPY)

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """The distinct values of a discrete response, and their total frequencies."""
        if not self.family.discrete:
            return self.y, self.weights
        values, kind = np.unique(self.y, return_inverse=True)
        return values, np.bincount(kind, self.weights)

    @cached_property
    def single(self) -> "WeightedOutcomes":
        """The same outcomes in single precision."""
        return replace(self, y=single(self.y), weights=single(self.weights))

    def terms(self, eta: Any, params: Mapping[str, Any], xp: Arithmetic) -> Any:
        """Return the log density of one case of each row. Shape (..., rows)."""
        y, family = xp.data(self.y), self.family
        constant = (
            family.log_constant(y, params, xp)
            if family.parameter_names
            else xp.data(self._constants)
        )
        return family.log_kernel(y, eta, params, xp) + constant

    def total(self, eta: Any, params: Mapping[str, Any], xp: Arithmetic) -> Any:
        """Return the weighted total, working out each distinct value's constant once if that helps."""
        weights = xp.data(self.weights)
        if self.noise_varies or not self.family.parameter_names:
            return self.terms(eta, params, xp) @ weights  # row by row: large counts lose no digits
        kernel = self.family.log_kernel(xp.data(self.y), eta, params, xp) @ weights
        return kernel + self.constant_total(params, xp)

    def constant_total(self, params: Mapping[str, Any], xp: Arithmetic) -> Any:
        """Return the weighted total of the part of the log density that does not depend on eta."""
        if not self.family.parameter_names:
            return self._constants @ self.weights
        values, counts = map(xp.data, (self.y, self.weights) if self.noise_varies else self._table)
        return (self.family.log_constant(values, params, xp) * counts).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class RegressionLikelihood:
    """The log likelihood of some rows. Values and expansions of separate rows add up."""

    layout: PointLayout
    outcomes: WeightedOutcomes
    matrices: Mapping[str, Array]
    """For each part, the columns that its coefficients multiply."""
    offset: Array | None

    def __len__(self) -> int:
        return len(self.outcomes.y)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a point takes."""
        return len(self) * (self.outcomes.family.row_cost / 4 + self.layout.size / 20)

    def take(self, rows: Array | slice, factors: Array | float = 1.0) -> "RegressionLikelihood":
        """Return the likelihood of these rows, each counted `factors` times as often."""
        old = self.outcomes
        columns = {name: values[rows] for name, values in old.columns.items()}
        outcomes = replace(old, y=old.y[rows], weights=old.weights[rows] * factors, columns=columns)
        matrices = {part: matrix[rows] for part, matrix in self.matrices.items()}
        return RegressionLikelihood(
            self.layout, outcomes, matrices, None if self.offset is None else self.offset[rows]
        )

    @cached_property
    def blocks(self) -> list["RegressionLikelihood"]:
        """The same rows, cut into blocks of `BLOCK_ROWS`."""
        return self._cut(BLOCK_ROWS)

    def values(self, points: Array) -> Array:
        """Return the total at each of (points, size) points. Shape (points,)."""

        def summed(piece_points: Array) -> Array:
            step = max(1, BLOCK_CELLS // min(len(self), BLOCK_ROWS))
            total = np.zeros(len(piece_points))
            with np.errstate(all="ignore"):
                for block in self.blocks:
                    for start in range(0, len(piece_points), step):
                        eta_and_params = block.arguments(piece_points[start : start + step])
                        total[start : start + step] += block.outcomes.total(*eta_and_params, NUMPY)
            return total

        threads = cores() if len(self) * len(points) > THREADED_CELLS else 1
        # Pieces begin where blocks would, so that the number of cores changes no rounding.
        piece = -(-len(points) // (8 * threads)) * 8 if len(self) >= BLOCK_ROWS else 256
        pieces = [points[start : start + piece] for start in range(0, len(points), piece)]
        with one_blas_thread if threads > 1 else nullcontext():
            return np.concatenate(
                in_threads(summed, pieces) if threads > 1 else list(map(summed, pieces))
            )

    def terms(self, points: Array) -> Array:
        """Return each row's log density times its weight. Shape (points, rows)."""
        with np.errstate(all="ignore"):
            eta_and_params = self.arguments(points)
            return self.outcomes.terms(*eta_and_params, NUMPY) * self.outcomes.weights

    def expansion(self, point: Array) -> Expansion:
        """Return the total at one point, with its gradient and its curvature matrix."""
        if (key := point.tobytes()) in self._last_expansion:
            return self._last_expansion[key]
        # A family with many parameters has a large stencil, for which a whole block outgrows the cache.
        size = 2 * BLOCK_CELLS // len(stencil(len(self.layout.channels)))
        blocks = self.blocks if size >= BLOCK_ROWS else self._cut(max(size, FEWEST_BLOCK_ROWS))
        with np.errstate(all="ignore"):
            value, gradient, curvature = map(
                sum, zip(*(block._expansion(point) for block in blocks), strict=True)
            )
        expansion = float(value), np.asarray(gradient), np.asarray(curvature)
        self._last_expansion.clear()
        self._last_expansion[key] = expansion
        return expansion

    def arguments(self, points: Array, shifts: Shifts = None) -> tuple[Any, dict[str, Any]]:
        """Return the family's `eta` and `params` at each point."""
        return self._arguments(self._channels(points, shifts))

    @property
    def columns(self) -> list[Array]:
        """For each channel, the (rows, width) matrix that its coordinates multiply."""
        ones = np.ones((len(self), 1))
        return [self.matrices[part] if part else ones for part, _ in self.layout.channels]

    def derivatives(self, point: Array, shifts: Shifts = None) -> tuple[float, Array, Array]:
        """Return the total, and each row's weighted derivatives in the channels.

        The slopes have shape (channels, rows), and the curvatures have
        shape (channels, channels, rows).
        """
        channels = self._channels(point[None], shifts)
        weights = self.outcomes.weights
        count, places = len(channels), self.layout.channels
        steps = np.full((count, len(self)), STEP)
        if self.outcomes.family.link_name == "identity":  # eta is then in the units of y
            eta, params = self._arguments(channels)
            # A far row's term is nearly flat, and a short step would lose its curvature.
            noise = self.outcomes.family.eta_step(params)
            steps[0] *= 2.0 ** np.round(np.log2(np.hypot(noise, self.outcomes.y - eta)[0]))
        shifted = [
            channel + moves[:, None] * (step if part else STEP)
            for channel, moves, step, (part, _) in zip(
                channels, stencil(count).T, steps, places, strict=True
            )
        ]
        with np.errstate(all="ignore"):
            values = self.outcomes.terms(*self._arguments(shifted), NUMPY)
            slopes, curvatures = differences(values, count)
        return (
            float(values[0] @ weights),
            slopes * (weights / steps),
            curvatures * (weights / steps) / steps[:, None],
        )

    def assembled(self, slopes: Array, curvatures: Array) -> tuple[Array, Array]:
        """Apply the chain rule to `derivatives`, giving the gradient and curvature in a point."""
        columns = self.columns
        places = [place for _, place in self.layout.channels]
        gradient = np.concatenate(
            [slope @ matrix for slope, matrix in zip(slopes, columns, strict=True)]
        )
        curvature = np.empty((len(gradient), len(gradient)))
        for a, b in combinations_with_replacement(range(len(places)), 2):
            block = (columns[a].T * curvatures[a, b]) @ columns[b]
            curvature[places[a], places[b]] = block
            curvature[places[b], places[a]] = block.T
        return gradient, curvature

    @cached_property
    def _last_expansion(self) -> dict[bytes, Expansion]:
        """A climb ends with the expansion at the mode, which a subsample then needs."""
        return {}

    def _cut(self, size: int) -> list["RegressionLikelihood"]:
        return [self.take(slice(at, at + size)) for at in range(0, len(self), size)]

    def _expansion(self, point: Array) -> Expansion:
        value, slopes, curvatures = self.derivatives(point)
        return value, *self.assembled(slopes, curvatures)

    def _channels(self, points: Array, shifts: Shifts) -> list[Array]:
        """Return each channel's values: (points, rows) for a linear predictor, and else (points, 1)."""
        channels = []
        for part, place in self.layout.channels:
            channels.append(points[:, place] @ self.matrices[part].T if part else points[:, place])
            if shifts and part and part in shifts:
                channels[-1] += shifts[part]
        return channels

    def _arguments(self, channels: Sequence[Array]) -> tuple[Any, dict[str, Any]]:
        layout = self.layout
        outcomes = self.outcomes
        etas = dict[str, list[Array]]()
        for (part, _), channel in zip(layout.widths, channels, strict=False):
            etas.setdefault(part, []).append(channel)
        coordinates = np.hstack([channels[0][:, :0], *channels[len(layout.widths) :]])
        params: dict[str, Any] = layout.parameters(coordinates, outcomes.family)
        params |= {**outcomes.columns, "last": layout.cutpoints}
        return arguments(outcomes.family, etas, params, self.offset, NUMPY)
