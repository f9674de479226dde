"""A regression's log likelihood in NumPy: at many points at once, or with derivatives at one.

A row depends on a point through a few *channels*: its linear predictors, and each coordinate of the
family's own parameters. Derivatives are finite differences in those, so a family gives none.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from bayesmodels.catalogue.regression.predictors import arguments
from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.catalogue.regression.responses.arithmetic import NUMPY, Arithmetic
from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.core.threads import cores, in_threads, one_blas_thread
from bayesmodels.numerics.newton import STEP, Expansion, differences, stencil

# A block of so many rows and cells stays in the processor's cache.
BLOCK_ROWS, BLOCK_CELLS = 4096, 2**15
THREADED_CELLS = 3e6


@dataclass(frozen=True)
class PointLayout:
    """A point holds the coefficients of each linear predictor, and then the family's own coordinates."""

    widths: tuple[tuple[str, int], ...]
    """The part and the number of coefficients of each linear predictor."""
    free: tuple[str, ...]
    """The positive parameters that are learned. Their coordinates are logs."""
    fixed: tuple[tuple[str, float], ...] = ()
    cutpoints: int = 0
    """Their coordinates are the log odds of each later level against the first, where eta is zero."""

    @property
    def own_start(self) -> int:
        return sum(width for _, width in self.widths)

    @cached_property
    def channels(self) -> list[tuple[str | None, slice]]:
        """Each one's part, or None if it is a single coordinate; and its place in a point."""
        own = ((None, 1),) * (len(self.free) + self.cutpoints)
        ends = np.cumsum([width for _, width in self.widths + own])
        pairs = zip(self.widths + own, ends.tolist(), strict=True)
        return [(part, slice(end - width, end)) for (part, width), end in pairs]

    @property
    def size(self) -> int:
        return self.own_start + len(self.free) + self.cutpoints

    def own(self, coordinates: Array, family: Response) -> dict[str, Array]:
        """From (points, own coordinates): each parameter as (points, 1), or cutpoints."""
        own = {name: np.full((len(coordinates), 1), value) for name, value in self.fixed}
        own |= {name: np.exp(coordinates[:, [i]]) for i, name in enumerate(self.free)}
        if self.cutpoints:
            shares = np.exp(self.log_shares(coordinates))
            above = np.cumsum(shares[:, :0:-1], axis=1)[:, ::-1]
            own["cutpoints"] = family.link.of(np.cumsum(shares[:, :-1], axis=1), above)
        return own

    def log_shares(self, coordinates: Array) -> Array:
        """The log probability of each ordered level, where eta is zero."""
        odds = np.pad(coordinates[:, len(self.free) :], ((0, 0), (1, 0)))
        return odds - log_sum_exp(odds, axis=1)[:, None]


@dataclass(frozen=True, eq=False)
class WeightedOutcomes:
    """Values of the response with their frequencies, and the cheapest way to their total."""

    family: Response
    y: Array
    weights: Array
    trials: Array | None
    noise_varies: bool

    @cached_property
    def _constants(self) -> Array:
        return self.family.log_constant(self.y, {"trials": self.trials}, NUMPY)  # type: ignore[dict-item]

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        if not self.family.discrete:
            return self.y, self.weights
        values, kind = np.unique(self.y, return_inverse=True)
        return values, np.bincount(kind, self.weights)

    def terms(self, eta: Any, own: Mapping[str, Any], xp: Arithmetic) -> Any:
        """The log density of one case of each row."""
        y, family = xp.data(self.y), self.family
        constant = family.log_constant(y, own, xp) if family.own_names else xp.data(self._constants)
        return family.log_kernel(y, eta, own, xp) + constant

    def total(self, eta: Any, own: Mapping[str, Any], xp: Arithmetic) -> Any:
        weights = xp.data(self.weights)
        if self.noise_varies or not self.family.own_names:
            return self.terms(eta, own, xp) @ weights  # row by row: large counts lose no digits
        values, counts = map(xp.data, self._table)
        kernel = self.family.log_kernel(xp.data(self.y), eta, own, xp) @ weights
        return kernel + (self.family.log_constant(values, own, xp) * counts).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class RegressionLikelihood:
    """Of some rows. Values and expansions of separate rows add up."""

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
        """These rows, each counted `factors` times as often."""
        old = self.outcomes
        trials = None if old.trials is None else old.trials[rows]
        outcomes = replace(old, y=old.y[rows], weights=old.weights[rows] * factors, trials=trials)
        matrices = {part: matrix[rows] for part, matrix in self.matrices.items()}
        return RegressionLikelihood(
            self.layout, outcomes, matrices, None if self.offset is None else self.offset[rows]
        )

    @cached_property
    def blocks(self) -> list["RegressionLikelihood"]:
        return [self.take(slice(at, at + BLOCK_ROWS)) for at in range(0, len(self), BLOCK_ROWS)]

    def values(self, points: Array) -> Array:
        """The total at each row of `points`."""

        def summed(some: Array) -> Array:
            step, total = max(1, BLOCK_CELLS // min(len(self), BLOCK_ROWS)), np.zeros(len(some))
            with np.errstate(all="ignore"):
                for block in self.blocks:
                    for at in range(0, len(some), step):
                        found = block.arguments(some[at : at + step])
                        total[at : at + step] += block.outcomes.total(*found, NUMPY)
            return total

        threads = cores() if len(self) * len(points) > THREADED_CELLS else 1
        # Pieces begin where blocks would, so that the number of cores changes no rounding.
        piece = -(-len(points) // (8 * threads)) * 8 if len(self) >= BLOCK_ROWS else 256
        pieces = [points[at : at + piece] for at in range(0, len(points), piece)]
        with one_blas_thread if threads > 1 else nullcontext():
            return np.concatenate(
                in_threads(summed, pieces) if threads > 1 else list(map(summed, pieces))
            )

    def terms(self, points: Array) -> Array:
        """(points, rows), with each row's weight in it."""
        with np.errstate(all="ignore"):
            found = self.arguments(points)
            return self.outcomes.terms(*found, NUMPY) * self.outcomes.weights

    def expansion(self, point: Array) -> Expansion:
        with np.errstate(all="ignore"):
            value, gradient, curvature = map(
                sum, zip(*(b._expansion(point) for b in self.blocks), strict=True)
            )
        return float(value), np.asarray(gradient), np.asarray(curvature)

    def arguments(self, points: Array) -> tuple[Any, dict[str, Any]]:
        """The family's `eta` and `own` at each point."""
        return self._arguments(self._channels(points))

    @property
    def columns(self) -> list[Array]:
        """What each channel's coordinates multiply."""
        ones = np.ones((len(self), 1))
        return [self.matrices[part] if part else ones for part, _ in self.layout.channels]

    def derivatives(self, point: Array) -> tuple[float, Array, Array]:
        """The total; and for each row, its slopes and minus its second derivatives in the channels."""
        channels, weights = self._channels(point[None]), self.outcomes.weights
        count, places = len(channels), self.layout.channels
        steps = np.full((count, len(self)), STEP)
        if self.outcomes.family.link_name == "identity":  # eta is then in the units of y
            eta, own = self._arguments(channels)
            # A far row's term is nearly flat, and rounding would swamp its bend over a short step.
            steps[0] *= 2.0 ** np.round(np.log2(np.hypot(own["sigma"], self.outcomes.y - eta)[0]))
        shifted = [
            channel + shifts[:, None] * (step if part else STEP)
            for channel, shifts, step, (part, _) in zip(
                channels, stencil(count).T, steps, places, strict=True
            )
        ]
        with np.errstate(all="ignore"):
            values = self.outcomes.terms(*self._arguments(shifted), NUMPY)
            slopes, bends = differences(values, count)
        return (
            float(values[0] @ weights),
            slopes * (weights / steps),
            bends * (weights / steps) / steps[:, None],
        )

    def assembled(self, slopes: Array, bends: Array) -> tuple[Array, Array]:
        """Those, as the gradient and minus the Hessian in a point's coordinates."""
        columns, places = self.columns, [place for _, place in self.layout.channels]
        gradient = np.concatenate([own @ each for own, each in zip(slopes, columns, strict=True)])
        curvature = np.empty((len(gradient), len(gradient)))
        for a, b in combinations_with_replacement(range(len(places)), 2):
            block = (columns[a].T * bends[a, b]) @ columns[b]
            curvature[places[a], places[b]], curvature[places[b], places[a]] = block, block.T
        return gradient, curvature

    def _expansion(self, point: Array) -> Expansion:
        value, slopes, bends = self.derivatives(point)
        return value, *self.assembled(slopes, bends)

    def _channels(self, points: Array) -> list[Array]:
        return [
            points[:, place] @ self.matrices[part].T if part else points[:, place]
            for part, place in self.layout.channels
        ]

    def _arguments(self, channels: Sequence[Array]) -> tuple[Any, dict[str, Any]]:
        layout, outcomes, etas = self.layout, self.outcomes, dict[str, list[Array]]()
        for (part, _), channel in zip(layout.widths, channels, strict=False):
            etas.setdefault(part, []).append(channel)
        coordinates = np.hstack([channels[0][:, :0], *channels[len(layout.widths) :]])
        own: dict[str, Any] = layout.own(coordinates, outcomes.family)
        own |= {"trials": outcomes.trials, "last": layout.cutpoints}
        return arguments(outcomes.family, etas, own, self.offset, NUMPY)
