"""The posterior of a regression in NumPy: its modes, its optima, and whether it has none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.default_priors.reference_rows import reference_rows
from bayesmodels.catalogue.regression.priors import Shrinkage
from bayesmodels.catalogue.regression.responses.links import LOGIT
from bayesmodels.catalogue.regression.solvers.cliffs import wider_root
from bayesmodels.catalogue.regression.solvers.coordinates import RegressionCoordinates
from bayesmodels.catalogue.regression.solvers.likelihood import RegressionLikelihood
from bayesmodels.catalogue.regression.solvers.subsampling import (
    SubsampledLikelihood,
    subsampled_likelihoods,
)
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression import RegressionData
from bayesmodels.numerics.newton import Expansion, Peak, climb, distinct
from bayesmodels.numerics.trimmed_squares import trimmed_fits
from bayesmodels.problem import Batched

type Goal = Literal["posterior", "map", "mle"]

TOLERANCES = {"posterior": 1e-3, "map": 1e-11, "mle": 1e-11}
PROBE_SDS = 0.1
SHAPES = np.log(np.geomspace(1e-2, 1e6, 13))


@dataclass(frozen=True, eq=False)
class PosteriorSurface:
    coordinates: RegressionCoordinates
    likelihood: RegressionLikelihood
    starts: Sequence[Array]

    def values(self, points: Array, goal: Goal = "posterior") -> Array:
        with np.errstate(all="ignore"):
            found = self.likelihood.values(points)
            if goal != "mle":
                found = found + self.coordinates.log_prior(points, goal == "posterior")
        return np.where(np.isnan(found), -np.inf, found)

    def expansion(self, point: Array, goal: Goal) -> Expansion:
        value, gradient, curvature = self.likelihood.expansion(point)
        if goal != "mle":
            with np.errstate(all="ignore"):
                prior = self.coordinates.prior_expansion(point, goal == "posterior")
            value, gradient, curvature = value + prior[0], gradient + prior[1], curvature + prior[2]
        # A brake, for directions that neither the data nor the prior see.
        unseen = self.coordinates.unseen
        brake = 1.0 if goal == "mle" else 1e-10 * np.abs(np.diag(curvature)).mean()
        return value, gradient, curvature + brake * unseen

    def climb(self, start: Array, goal: Goal, free: Array | None = None) -> Peak:
        """The nearest maximum, over the coordinates that are `free`."""
        moves = np.eye(len(start))[slice(None) if free is None else free]

        def expansion(x: Array) -> Expansion:
            value, gradient, curvature = self.expansion(start + x @ moves, goal)
            return (
                value,
                moves @ gradient,
                curvature if free is None else curvature[np.ix_(free, free)],
            )

        def value_at(x: Array) -> float:
            return float(self.values((start + x @ moves)[None], goal)[0])

        found = climb(expansion, value_at, np.zeros(len(moves)), TOLERANCES[goal])
        return replace(found, point=start + found.point @ moves, root=moves.T @ found.root)

    @cached_property
    def peaks(self) -> list[Peak]:
        """The distinct modes of the posterior that may matter, the highest first."""
        return distinct([self.climb(self._shaped(start), "posterior") for start in self.starts])

    @property
    def unsuited(self) -> str:
        """Why importance sampling does not suit the prior, if it does not."""
        for frame in self.coordinates.frames:
            prior = frame.predictor.prior
            if isinstance(prior, Shrinkage) and prior.spread.shown:
                return "a learned weight precision makes a funnel"
            if not (
                isinstance(prior, Shrinkage)
                or (isinstance(prior, priors.ScalarPrior) and prior.signed)
            ):
                return f"the prior of {frame.predictor.variable!r} has a boundary"
        return ""

    def batched(self) -> Batched | str:
        if self.unsuited:
            return self.unsuited
        if not all(peak.converged for peak in self.peaks):
            return "the search for the posterior's mode did not settle"
        peaks = [(peak.point, peak.root) for peak in self.peaks]
        # Of streamed rows there is a sample, which favours the far ones.
        rows = getattr(self.likelihood, "rows", self.likelihood)
        if (root := wider_root(self.peaks[0], rows, self.values)) is not None:
            peaks.append((self.peaks[0].point, root))
        whole = Batched(self.values, peaks, self.coordinates.named, self.likelihood.cost)

        def shortcuts(rng: np.random.Generator) -> Iterator[Batched]:
            for each in subsampled_likelihoods(self.likelihood, self.peaks[0], rng):
                yield replace(
                    whole, log_density=partial(self._standing_in, each), cost=each.rows.cost
                )

        return replace(whole, shortcuts=shortcuts) if len(peaks) == 1 else whole

    def unbounded(self, peak: Peak, goal: Goal) -> list[tuple[str, str]]:
        """The variables, each with a term, along which a search ended on a ridge and not at a peak.

        At a peak, a short way along any of them the density falls as the curvature says.
        """
        coordinates, layout = self.coordinates, self.coordinates.layout
        readers, labels = np.eye(layout.size), list[tuple[str, str]]()
        for frame, place in coordinates.places:
            readers[place, place] = frame.to_coef
            labels += [(frame.predictor.variable, term) for term in frame.predictor.terms]
        labels += [(name, "") for name in (*layout.free, *["cutpoints"] * layout.cutpoints)]
        spreads = readers @ peak.root
        sds = np.linalg.norm(spreads, axis=1)
        # The log of a shape may have a true peak that is many units wide, and far from quadratic.
        widths = np.where(np.arange(layout.size) < layout.own_start, 1.0, np.clip(sds, 1, 50))
        lengths = (PROBE_SDS / widths)[sds > 0]
        moves = (lengths / sds[sds > 0])[:, None] * spreads[sds > 0] @ peak.root.T
        falls = peak.value - self.values(np.vstack([peak.point + moves, peak.point - moves]), goal)
        if goal == "mle":
            falls += np.tile(np.sum(moves @ coordinates.unseen * moves, axis=1), 2) / 2
        ratios = falls.reshape(2, -1) / (lengths**2 / 2)
        odd = np.flatnonzero(sds > 0)[~np.all((ratios > 0.25) & (ratios < 4), axis=0)]
        return [labels[place] for place in odd]

    @cached_property
    def separating(self) -> list[str]:
        """The terms of the mean that make a direction along which the likelihood never falls."""
        coordinates, layout = self.coordinates, self.coordinates.layout
        if not coordinates.frames:
            return []
        free = np.arange(len(coordinates.frames[0].predictor.terms))
        free = np.append(free, np.arange(layout.size - layout.cutpoints, layout.size))
        found = self.unbounded(self.climb(self.peaks[0].point, "mle", free), "mle")
        terms = [term for variable, term in found if variable == "coef"]
        return [term for term in terms if not term.endswith("Intercept")] or terms

    def _standing_in(self, rows: SubsampledLikelihood, points: Array) -> Array:
        return rows.values(points) + self.coordinates.log_prior(points)

    def _shaped(self, start: Array) -> Array:
        """With each of the family's shapes at the best of a ladder of values."""
        layout = self.coordinates.layout
        for place, name in enumerate(layout.free, layout.own_start):
            if name != "sigma" or not np.isfinite(self.coordinates.log_prior(start[None])[0]):
                ladder = np.tile(start, (len(SHAPES), 1))
                ladder[:, place] = SHAPES
                start = ladder[np.argmax(self.values(ladder))]
        return start


def starting_points(
    coordinates: RegressionCoordinates, likelihood: RegressionLikelihood, rows: RegressionData
) -> list[Array]:
    """Points from which Newton's method reaches every mode that matters.

    One is by least squares. Where there may be other modes, there are also a constant, fits to the
    best half of the rows, and the prior's centre.
    """
    family, layout, weights = coordinates.family, coordinates.layout, rows.frequencies
    target = family.rough_eta(rows) - (0.0 if layout.cutpoints else rows.offsets)
    known = np.isfinite(target)
    level = np.median(target[known]) if known.any() else 0.0
    target = np.where(known, target, level)

    def start(fitted: Array, zeros: float, centre: Array | None = None) -> Array:
        point, share = np.zeros(layout.size), (weights @ (rows.y == 0) + 0.5) / (weights.sum() + 1)
        goals = {"mean": fitted, "zeros": LOGIT.of(zeros * share) + 0 * fitted, "noise": 0 * fitted}
        for part, place in layout.channels[: len(layout.widths)]:  # the columns are orthonormal
            point[place] = (
                (weights * goals[str(part)]) @ likelihood.matrices[str(part)] / weights.sum()
            )
        if centre is not None:
            point[: len(centre)] = centre
        if "sigma" in layout.free:
            mean = likelihood.matrices["mean"] @ point[layout.channels[0][1]]
            gaps = np.abs(target - mean)[known] if known.any() else np.ones(1)
            least = max(1e-9 * gaps.mean(), 1e-15 * np.abs(target).max())
            point[layout.own_start] = np.log(max(1.3 * np.median(gaps), least) or 1.0)
        if layout.cutpoints:
            counts = np.log(np.bincount(rows.y.astype(int), weights, layout.cutpoints + 1) + 0.5)
            point[-layout.cutpoints :] = counts[1:] - counts[0]
        return point

    starts = [start(target, 0.25)] if 2 * layout.own_start < rows.n_cases else []
    if family.several_modes or not starts:
        starts.append(start(level + 0 * target, 0.9))
    if family.is_robust and len(starts) > 1:
        halves = trimmed_fits(likelihood.matrices["mean"], target, weights)
        starts += [start(target, 0.25, coef) for coef in halves]
    if not family.follows_far_rows:
        starts = _with_bulk_modes(PosteriorSurface(coordinates, likelihood, starts), rows)
    for frame in coordinates.frames[:1]:
        if isinstance(prior := frame.predictor.prior, priors.StudentT):
            centre = np.linalg.solve(frame.to_coef, prior.array("mu", (len(frame.to_coef),)))
            starts.append(start(target, 0.25, centre))
    return starts


def _with_bulk_modes(surface: PosteriorSurface, rows: RegressionData) -> list[Array]:
    """The starts, improved by the modes that the surface has when far rows count for less.

    Until its link saturates, a row with a far x has nearly all the curvature, and stalls the search.
    """
    reference, starts = reference_rows(rows), list(surface.starts)
    if reference.weighted is None:
        return starts
    bulk = surface.likelihood.take(slice(None), reference.weights(rows))
    starts += [peak.point for peak in replace(surface, likelihood=bulk).peaks]
    if surface.coordinates.family.several_modes:
        return starts
    return [starts[int(np.argmax(surface.values(np.array(starts))))]]
