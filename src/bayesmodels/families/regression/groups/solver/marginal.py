"""The base of the posteriors from which group effects are integrated out.

A point's *scales* are its first coordinates: the logs of the family's parameters, and then those of
each term's covariance.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.engines.surrogates import with_surrogates
from bayesmodels.families.regression.groups.solver.design import EffectDesign
from bayesmodels.families.regression.groups.terms import GroupTerm, column_sizes
from bayesmodels.families.regression.solvers.coordinates import RegressionCoordinates
from bayesmodels.families.regression.solvers.plateaus import with_plateaus
from bayesmodels.families.regression.solvers.surface import Goal
from bayesmodels.numerics.newton import Peak, climb_by_values
from bayesmodels.problem import Batched, Unavailable

BLOCK_CELLS = 2**20
"""Points are factorised in blocks that hold about this many numbers, to outweigh the calls."""
ROW_CELLS = 2**16
"""Rows are evaluated for blocks of points with about this many cells, to stay in the cache."""
HOPELESS_NATS = 500.0
"""A point whose scales have a log prior below minus this is not worth a factorisation."""
ROUGH = 30.0
"""A search also starts with a smooth's sd this many times larger, as a wavy curve needs."""
FARTHEST = 300.0
"""The square of a scale whose log is larger would be near to overflow."""
MODE_TOLERANCE = 1e-2
"""A mode only centres a proposal, so its search stops within this many nats."""
OPTIMUM_TOLERANCE = 1e-8
"""A point estimate is reported, so its search goes on to the limit of finite differences."""


def row_blocks(points: int, rows: int) -> Iterator[slice]:
    """Cut so many points into the blocks for which all rows are evaluated at once."""
    step = max(1, ROW_CELLS // rows)
    return (slice(start, start + step) for start in range(0, points, step))


def where_factorisable(log_density: Callable[[Array], Array], points: Array) -> Array:
    """Evaluate a log density, giving -inf at each point where its factorisation fails.

    That happens only far in the tails. One failure spoils a whole batch, so it is found by halving.
    """
    try:
        return log_density(points)
    except np.linalg.LinAlgError:
        if len(points) == 1:
            return np.array([-np.inf])
        halves = np.array_split(points, 2)
        return np.concatenate([where_factorisable(log_density, half) for half in halves])


@dataclass(frozen=True, eq=False)
class MarginalPosterior:
    """A grouped regression's posterior over points that start with the scales."""

    coordinates: RegressionCoordinates
    design: EffectDesign
    terms: Sequence[GroupTerm]
    """Every group term and smooth, in the order of their scales."""
    plain: Array
    """The mode of the regression without any group terms, in `coordinates`."""

    @cached_property
    def parameter_places(self) -> Array:
        """The places of the family's positive parameters in `coordinates`."""
        layout = self.coordinates.layout
        return layout.n_coefficients + np.arange(len(layout.free))

    @cached_property
    def fixed(self) -> Array:
        """The places of the fixed effects in `coordinates`: the coefficients and any cutpoints."""
        return np.delete(np.arange(len(self.plain)), self.parameter_places)

    @cached_property
    def ends(self) -> Array:
        """Where the family's parameters end in a point, and then where each term's scales end."""
        return np.cumsum(
            [len(self.parameter_places), *(term.covariance.size for term in self.terms)]
        )

    def scales(self, points: Array) -> dict[str, Array]:
        """Convert points to the variables of every term's covariance."""
        parts = zip(self.terms, np.hsplit(points, self.ends)[1:], strict=False)
        return {
            name: values
            for term, part in parts
            for name, values in term.covariance.named(part).items()
        }

    def log_prior_of_terms(self, points: Array) -> Array:
        """Return the log prior of the terms' scales. Shape (points,)."""
        parts = zip(self.terms, np.hsplit(points, self.ends)[1:], strict=False)
        return sum((term.covariance.log_prior(part) for term, part in parts), np.zeros(len(points)))

    def log_prior(self, points: Array, fixed: Array) -> Array:
        """Return the log prior of the points' scales and of these fixed effects. Shape (points,)."""
        return self.coordinates.log_prior(self.joined(points, fixed)) + self.log_prior_of_terms(
            points
        )

    def joined(self, points: Array, fixed: Array) -> Array:
        """Combine the points' family parameters with fixed effects, as points of `coordinates`."""
        joined = np.empty((len(points), len(self.plain)))
        joined[:, self.parameter_places] = points[:, : len(self.parameter_places)]
        joined[:, self.fixed] = fixed
        return joined

    def named(self, points: Array, fixed: Array, effects: Array) -> dict[str, Array]:
        """Return every variable, given the fixed effects and the design's (points, effects) vectors."""
        of_rows = self.coordinates.named(self.joined(points, fixed))
        return of_rows | self.scales(points) | self.design.named(effects)

    @cached_property
    def starts(self) -> list[Array]:
        """Starting scales, at which each column adds half a unit. The last has any smooths rough."""
        data, family, layout = self.design.data, self.coordinates.family, self.coordinates.layout
        unit = 1.0
        if family.has_sigma or family.link_name == "identity":
            params = layout.parameters(self.plain[None, layout.n_coefficients :], family)
            unit = np.asarray(family.noise_sd(params, 0.0)).item()

        def start(roughness: float) -> Array:
            parts = [self.plain[self.parameter_places]]
            for term in self.terms:
                size = 1.0
                if term.design.part == "mean":
                    size = unit * roughness if term.design.is_smooth else unit
                columns = column_sizes(data.random_rows[term.place], data)
                parts.append(term.covariance.start(size / 2 / columns))
            return np.concatenate(parts)

        has_smooth = any(term.design.is_smooth for term in self.terms)
        return [start(1.0), start(ROUGH)] if has_smooth else [start(1.0)]

    # What each solver provides

    @property
    def cells(self) -> int:
        """Roughly the numbers that are held for each point."""
        raise NotImplementedError

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a point takes."""
        raise NotImplementedError

    @property
    def peaks(self) -> list[Peak]:
        """The modes that matter, the highest first."""
        raise NotImplementedError

    def log_density(self, points: Array, goal: Goal) -> Array:
        """Return the goal's log density for one block of points."""
        raise NotImplementedError

    def variables(
        self, points: Array, rng: np.random.Generator | None, goal: Goal
    ) -> dict[str, Array]:
        """Return every variable for one block. Effects are drawn or, without `rng`, at their mode."""
        raise NotImplementedError

    def best(self, goal: Goal) -> Peak:
        """Return the maximum of the goal, for a point estimate."""
        raise NotImplementedError

    @property
    def refusal(self) -> Unavailable | None:
        """The reason why the density cannot be trusted, if there is one."""
        return None

    @property
    def trailing(self) -> int:
        """The number of standard normal coordinates that may follow those of a peak."""
        return 0

    def for_sampling(self) -> Self:
        """Return the same posterior, in coordinates that are tuned for sampling."""
        return self

    def coarse_versions(self) -> Sequence[Self]:
        """Return cheaper approximations of this density, the cheapest first."""
        return []

    def batched(self) -> Batched | Unavailable:
        """Describe the posterior for the importance engine, or say why that cannot be used."""
        if self.refusal:
            return self.refusal
        if not self.peaks[0].converged:
            return Unavailable("the search for the posterior's mode did not settle")
        tuned = self.for_sampling()
        peaks = [(peak.point, peak.root) for peak in self.peaks if peak.converged]
        log_sd_places = [
            place
            for start, term in zip(self.ends, self.terms, strict=False)
            for place in range(start, start + term.width * bool(term.covariance.size))
        ]
        at_modes = Batched(
            tuned.values,
            peaks,
            self.scales,
            self.cost,
            latent=tuned.draws,
            trailing=self.trailing,
        )
        whole = with_plateaus(
            at_modes, self.coordinates, partial(self.draws, rng=None), self._climb
        )
        coarse = [
            replace(whole, log_density=version.values, cost=version.cost)
            for version in tuned.coarse_versions()
        ]
        return with_surrogates(whole, coarse, np.array(log_sd_places, int))

    def _climb(self, start: Array, axes: Array) -> Peak:
        """Find the nearest maximum from `start`, moving only along these (free, size) axes."""
        origin = np.zeros(len(axes))
        peak = climb_by_values(lambda x: self.values(start + x @ axes), origin, MODE_TOLERANCE)
        return replace(peak, point=start + peak.point @ axes, root=axes.T @ peak.root)

    # In blocks

    def values(self, points: Array, goal: Goal = "posterior") -> Array:
        """Return the log density at any number of points, with -inf where it cannot be computed."""
        log_density = partial(where_factorisable, partial(self.log_density, goal=goal))
        values = np.full(len(points), -np.inf)
        with np.errstate(all="ignore"):
            likely = np.all(np.abs(points[:, len(self.parameter_places) :]) < FARTHEST, axis=1)
            likely &= (self.log_prior_of_terms(points) > -HOPELESS_NATS) | (goal == "mle")
            if likely.any():
                values[likely] = np.concatenate([*map(log_density, self.blocks_of(points[likely]))])
        return np.where(np.isnan(values), -np.inf, values)

    def draws(
        self, points: Array, rng: np.random.Generator | None, goal: Goal = "posterior"
    ) -> dict[str, Array]:
        """Return every variable at any number of points, as `variables` does for one block."""
        draws, done = dict[str, Array](), 0
        with np.errstate(all="ignore"):
            for block in self.blocks_of(points):
                for name, values in self.variables(block, rng, goal).items():
                    if (
                        name not in draws
                    ):  # filled in place, as the effects may be most of the memory
                        draws[name] = np.empty((len(points), *values.shape[1:]))
                    draws[name][done : done + len(block)] = values
                done += len(block)
        return draws

    def blocks_of(self, points: Array) -> list[Array]:
        """Cut points into the blocks that are factorised at once."""
        step = max(1, BLOCK_CELLS // self.cells)
        return [points[start : start + step] for start in range(0, len(points), step)]
