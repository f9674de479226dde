"""The posterior of a regression whose rows are read in passes.

A sample of the rows gives a first mode. Each pass then gives the exact value, gradient and
curvature there, and a sample of the rows that are furthest from quadratic. Together they make a
local approximation, whose mode is the next. The engine draws from the last approximation, and
checks it in one more pass.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.unheld import RowsNotHeld
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.streams.rows import Sample, StreamedRows
from bayesmodels.errors import DataError
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.solvers.coordinates import RegressionCoordinates
from bayesmodels.families.regression.solvers.likelihood import RegressionLikelihood
from bayesmodels.families.regression.solvers.subsampling import SubsampledLikelihood, remainders
from bayesmodels.families.regression.solvers.surface import PosteriorSurface, starting_points
from bayesmodels.numerics.newton import Expansion, Peak
from bayesmodels.problem import Batched, Observed, Unavailable

MOST_PASSES = 25
"""The search gives up after this many passes. Most data need one or two."""
PROBES = 2
"""The number of random directions along which rows are tested. Each adds to the cost of a pass."""
SETTLED_SDS = 1.0
"""An approximation is accepted once its mode is this near to the point at which it is exact."""
SETTLED_ETA = 0.05
"""A row whose linear predictor moves less in a Newton step is not separated: those move by about 1."""
LARGER = 10
"""If the first approximation fails the engine's check, the next has this many times the rows."""


def sample_size(terms: int) -> int:
    """Return the number of rows to keep: few enough to hold, and many for each coefficient."""
    return max(20_000, 50 * terms)


@dataclass(frozen=True, eq=False)
class StreamedLikelihood:
    """The log likelihood of all the streamed rows. Each of its answers takes a pass."""

    coordinates: RegressionCoordinates
    data: StreamedRows

    def values(self, points: Array) -> Array:
        coordinates = self.coordinates
        return self._over(lambda rows: coordinates.likelihood(rows).values(points))

    def expansion(self, point: Array) -> Expansion:
        coordinates = self.coordinates
        return self._over(lambda rows: coordinates.likelihood(rows).expansion(point))

    def local(self, peak: Peak, before: "LocalApproximation") -> "LocalApproximation":
        """Return an approximation that is exact at the peak, with as large a sample as `before`."""
        coordinates = self.coordinates
        point = peak.point
        size = before.sample.size
        moves = np.random.default_rng(0).standard_normal((PROBES, len(point))) @ peak.root.T
        # Adding this gives every row some chance, in case the probes miss what moves it.
        typical = np.median(remainders(before.rows, point, moves) / before.sample.factors)

        def summarise(rows: RegressionData) -> tuple[Expansion, Sample]:
            likelihood = coordinates.likelihood(rows)
            remainder = np.concatenate(
                [remainders(block, point, moves) for block in likelihood.blocks]
            )
            return likelihood.expansion(point), Sample.of(rows, size, remainder + typical + 1e-300)

        whole, sample = self._over(summarise)
        return LocalApproximation(coordinates, sample, point, whole)

    def _over[T](self, summarise: Callable[[RegressionData], T]) -> T:
        """Add up a summary over the partitions, refusing a table whose rows have changed."""
        total, cases = self.data.over(lambda rows: (summarise(rows), rows.n_cases))
        if cases != self.data.n_cases:
            raise DataError(
                f"The data had {self.data.n_cases:,} complete rows, and now have {cases:,}. A lazy "
                "table must give the same rows each time: write it to Parquet, and read that."
            )
        return total


@dataclass(frozen=True, eq=False)
class LocalApproximation:
    """A weighted sample of the streamed rows, corrected to be exact to second order at `centre`.

    The first sample, from which the search starts, has no centre yet.
    """

    coordinates: RegressionCoordinates
    sample: Sample
    centre: Any = None
    whole: Any = None
    """The expansion of all the rows at the centre."""

    @cached_property
    def rows(self) -> RegressionLikelihood:
        """The likelihood of the sample, weighted to represent all the rows."""
        return self.coordinates.likelihood(self.sample.rows).take(slice(None), self.sample.factors)

    @property
    def cost(self) -> float:
        return self.rows.cost

    @cached_property
    def corrected(self) -> SubsampledLikelihood:
        return SubsampledLikelihood.of(self.rows, self.centre, self.whole)

    def values(self, points: Array) -> Array:
        return self.corrected.values(points)

    def expansion(self, point: Array) -> Expansion:
        value, gradient, curvature = self.corrected.rest
        move = point - self.centre
        sampled = self.rows.expansion(point)
        slope = gradient - curvature @ move
        return (
            sampled[0] + value + move @ (gradient + slope) / 2,
            sampled[1] + slope,
            sampled[2] + curvature,
        )


@dataclass(frozen=True, eq=False)
class _SettledSurface(PosteriorSurface):
    """A surface whose modes are known, and need no search."""

    known_peaks: list[Peak]

    @cached_property
    def peaks(self) -> list[Peak]:
        return self.known_peaks


@dataclass(frozen=True, eq=False)
class StreamedSurface(PosteriorSurface):
    """A posterior surface that searches on local approximations, to keep the passes few."""

    likelihood: Any
    pilot: LocalApproximation
    """The sample that was kept when the rows were first read."""

    @cached_property
    def peaks(self) -> list[Peak]:
        return [peak for peak, _ in self._settled]

    def batched(self) -> Batched | Unavailable:
        """Offer the engine the local approximation first, and then one with a larger sample."""
        peak, local = self._settled[0]
        near = _SettledSurface(self.coordinates, cast(Any, local), [local.centre], self.peaks)
        if isinstance(rough := near.batched(), Unavailable):
            return rough
        rough = replace(rough, shortcuts=None)

        def shortcuts(rng: np.random.Generator) -> Iterator[Batched]:
            yield rough
            larger = replace(local, sample=replace(local.sample, size=LARGER * local.sample.size))
            yield replace(rough, log_density=self._near(self.likelihood.local(peak, larger)).values)

        cost = rough.cost * self.likelihood.data.n_cases / len(local.rows)
        whole = replace(rough, log_density=self.values, cost=cost)
        return replace(whole, shortcuts=shortcuts) if len(self.peaks) == 1 else whole

    @cached_property
    def separating(self) -> list[str]:
        """The separating terms. One Newton step on the likelihood shows which rows could be separated."""
        local = self._settled[0][1]
        _, gradient, curvature = local.whole
        step = np.linalg.lstsq(curvature + self.coordinates.unseen, gradient)[0]
        moves = [
            local.rows.matrices[p] @ step[at] for p, at in local.rows.layout.channels if p == "mean"
        ]
        if not (moved := np.any(np.abs(moves) > SETTLED_ETA, axis=0)).any():
            return []
        if np.all(local.sample.factors[moved] == 1):  # the sample has every one of them
            return self._near(local).separating
        return super().separating

    @cached_property
    def _settled(self) -> list[tuple[Peak, LocalApproximation]]:
        """Each mode that the first sample leads to, with its approximation, the highest first."""
        firsts = PosteriorSurface(self.coordinates, self.pilot.rows, self.starts).peaks
        return sorted(map(self._settle, firsts), key=lambda mode: -mode[0].value)

    def _settle(self, peak: Peak) -> tuple[Peak, LocalApproximation]:
        """Alternate a pass with a climb on its approximation, until the mode stops moving."""
        local, highest = self.pilot, -np.inf
        for _ in range(MOST_PASSES):
            trial = self.likelihood.local(peak, local)
            if (
                log_density := trial.whole[0] + self.coordinates.log_prior(peak.point[None])[0]
            ) > highest:
                local, highest = trial, log_density
                peak = self._near(local).climb(local.centre, "posterior")
                if not peak.converged:  # the approximation has no mode, so use all the rows
                    peak = self.climb(local.centre, "posterior")
                elif (
                    np.linalg.norm(np.linalg.lstsq(peak.root, peak.point - local.centre, 0)[0])
                    < SETTLED_SDS
                ):
                    return peak, local
            elif local is self.pilot:
                raise DataError(
                    "The likelihood is not finite where a sample of the rows has its mode."
                )
            else:
                peak = self.climb(local.centre, "posterior")
        return replace(peak, converged=False), local

    def _near(self, local: Any) -> PosteriorSurface:
        """Return the surface of a local approximation."""
        return PosteriorSurface(self.coordinates, local, [local.centre])


def observed(data: StreamedRows, family: Response) -> Observed:
    """Describe the streamed response for scores, which see only its summaries."""
    columns = {name: column.unheld for name, column in data.statistics.columns.items()}
    return Observed(
        columns["values"][:, None],
        data.index,
        (data.response,),
        family.discrete,
        log_jacobian=columns.get("log_jacobian"),
        modelled=columns["y"][:, None] if data.levels or "log_jacobian" in columns else None,
        trials=columns.get("trials"),
        discrete_cells=data.zero_cases * (family.has_zeros and not family.discrete),
    )


def all_rows(data: StreamedRows) -> RegressionData:
    """Return the rows for a PyMC model, which is possible only if the sample has them all."""
    if data.whole is None:
        raise RowsNotHeld(
            "A PyMC model of a glm, and NUTS on it, needs the rows, and these were streamed. "
            "Importance sampling does not: it takes the default prior, 'shrinkage', and any normal "
            "or Student's t prior. Otherwise fit in memory, after .compute() or .collect()."
        )
    return data.whole


def surface(coordinates: RegressionCoordinates, data: StreamedRows) -> PosteriorSurface:
    """Return the posterior surface of streamed rows: an ordinary one if the sample has them all."""
    if (sample := data.statistics.sample) is None:
        raise RowsNotHeld
    pilot = LocalApproximation(coordinates, sample)
    weighted = replace(sample.rows, weights=pilot.rows.outcomes.weights)
    starts = starting_points(coordinates, pilot.rows, weighted)
    if not sample.threshold:
        return PosteriorSurface(coordinates, pilot.rows, starts)
    return StreamedSurface(coordinates, StreamedLikelihood(coordinates, data), starts, pilot)
