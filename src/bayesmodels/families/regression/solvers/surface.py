"""The log posterior of a regression in NumPy: its modes, and the directions in which it has none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.default_priors.reference_rows import reference_rows
from bayesmodels.families.regression.priors import Shrinkage
from bayesmodels.families.regression.responses.links import LOGIT
from bayesmodels.families.regression.solvers.cliffs import wider_root
from bayesmodels.families.regression.solvers.coordinates import RegressionCoordinates
from bayesmodels.families.regression.solvers.likelihood import RegressionLikelihood
from bayesmodels.families.regression.solvers.plateaus import with_plateaus
from bayesmodels.families.regression.solvers.subsampling import (
    LEAST_SAVING,
    SubsampledLikelihood,
    subsampled_likelihoods,
)
from bayesmodels.numerics.newton import Expansion, Peak, climb, distinct
from bayesmodels.numerics.trimmed_squares import trimmed_fits
from bayesmodels.problem import Batched, Unavailable

type Goal = Literal["posterior", "map", "mle"]
"""What is maximised: the density of the coordinates, that of the variables, or the likelihood."""

TOLERANCES = {"posterior": 1e-3, "map": 1e-11, "mle": 1e-11}
"""Where Newton's method stops. A mode only centres a proposal, but a point estimate is reported."""
PROBE_SDS = 0.1
"""A peak is tested this many sds away, where any smooth maximum is close to quadratic."""
SHAPES = np.log(np.geomspace(1e-2, 1e6, 13))
"""The logs of the values from which a shape parameter starts: from very skewed to its limit."""
RIDGE_SHARE = 1e-10
"""This share of the mean curvature makes the matrix invertible, and leaves the mode where it is."""
FALL_FACTOR = 4.0
"""At a true peak the density falls to within this factor of what its curvature predicts."""
WIDEST_SHAPE_SD = 50.0
"""A log shape with a larger sd is on a ridge, and the probe is not shortened any further for it."""
MAD_TO_SD = 1.3
"""The ratio of a start's sigma to its median absolute residual. A normal has 1.48, and a t has less."""
PILOT_ROWS = 8192
"""The mode of so many rows is within two or three Newton steps of that of all."""
FEW_ZEROS = 0.25
"""Most starts credit this share of the observed zeros to the zeros' own process."""
MOST_ZEROS = 0.9
"""The second start credits this share, so as to reach the other mode of a zero-inflated model."""


@dataclass(frozen=True, eq=False)
class PosteriorSurface:
    """A likelihood and a prior as functions of `coordinates`, with starts for the mode search."""

    coordinates: RegressionCoordinates
    likelihood: RegressionLikelihood
    starts: Sequence[Array]

    def values(self, points: Array, goal: Goal = "posterior") -> Array:
        """Return the goal's log density at (points, size) points, with NaN read as impossible."""
        with np.errstate(all="ignore"):
            total = self.likelihood.values(points)
            if goal != "mle":
                total = total + self.coordinates.log_prior(points, goal == "posterior")
        return np.where(np.isnan(total), -np.inf, total)

    def expansion(self, point: Array, goal: Goal) -> Expansion:
        """Return the goal's log density at one point, with its gradient and curvature matrix."""
        value, gradient, curvature = self.likelihood.expansion(point)
        if goal != "mle":
            with np.errstate(all="ignore"):
                prior = self.coordinates.prior_expansion(point, goal == "posterior")
            value = value + prior[0]
            gradient = gradient + prior[1]
            curvature = curvature + prior[2]
        # A ridge, for directions that neither the data nor the prior see.
        unseen = self.coordinates.unseen
        ridge = 1.0 if goal == "mle" else RIDGE_SHARE * np.abs(np.diag(curvature)).mean()
        return value, gradient, curvature + ridge * unseen

    def climb(self, start: Array, goal: Goal, along: Array | None = None) -> Peak:
        """Find the nearest maximum by Newton's method, moving only `along` any (free, size) axes given."""
        axes = np.eye(len(start)) if along is None else along

        def expansion(x: Array) -> Expansion:
            value, gradient, curvature = self.expansion(start + x @ axes, goal)
            return (
                value,
                axes @ gradient,
                curvature if along is None else axes @ curvature @ axes.T,
            )

        def value_at(x: Array) -> float:
            return float(self.values((start + x @ axes)[None], goal)[0])

        peak = climb(expansion, value_at, np.zeros(len(axes)), TOLERANCES[goal])
        return replace(peak, point=start + peak.point @ axes, root=axes.T @ peak.root)

    @cached_property
    def peaks(self) -> list[Peak]:
        """The distinct modes of the posterior that may matter, the highest first."""
        return distinct([self.climb(self._nearer(start), "posterior") for start in self.starts])

    @property
    def unsuited(self) -> Unavailable | None:
        """The reason why importance sampling does not suit the prior, if it does not."""
        for frame in self.coordinates.frames:
            prior = frame.predictor.prior
            if isinstance(prior, Shrinkage) and prior.spread.shown:
                return Unavailable("a learned weight precision makes a funnel")
            if not (
                isinstance(prior, Shrinkage)
                or (isinstance(prior, priors.ScalarPrior) and prior.signed)
            ):
                return Unavailable(f"the prior of {frame.predictor.variable!r} has a boundary")
        return None

    def batched(self) -> Batched | Unavailable:
        """Describe the posterior for the importance engine, or say why that cannot be used."""
        if self.unsuited:
            return self.unsuited
        if not all(peak.converged for peak in self.peaks):
            return Unavailable("the search for the posterior's mode did not settle")
        peaks = [(peak.point, peak.root) for peak in self.peaks]
        # A streamed likelihood holds only a sample of its rows, but that favours the far ones.
        rows = getattr(self.likelihood, "rows", self.likelihood)
        if (root := wider_root(self.peaks[0], rows, self.values)) is not None:
            peaks.append((self.peaks[0].point, root))
        whole = with_plateaus(
            Batched(self.values, peaks, self.coordinates.named, self.likelihood.cost),
            self.coordinates,
            self.coordinates.named,
            lambda start, axes: self.climb(start, "posterior", axes),
        )
        if whole.plateaus or len(self.peaks) > 1:
            return whole

        def shortcuts(rng: np.random.Generator) -> Iterator[Batched]:
            widest = replace(self.peaks[0], root=peaks[-1][1])
            for subsample in subsampled_likelihoods(self.likelihood, widest, rng):
                yield replace(
                    whole,
                    log_density=partial(self._subsampled_values, subsample),
                    cost=subsample.rows.cost,
                )

        return replace(whole, shortcuts=shortcuts)

    def unbounded(self, peak: Peak, goal: Goal) -> list[tuple[str, str]]:
        """List the (variable, term) pairs along which a search ended on a ridge, not at a peak.

        A short way from a true peak the density falls as its curvature predicts. On a ridge that
        rises towards infinity it does not.
        """
        coordinates = self.coordinates
        layout = self.coordinates.layout
        to_variables = np.eye(layout.size)
        labels = list[tuple[str, str]]()
        for frame, place in coordinates.places:
            to_variables[place, place] = frame.to_coef
            labels += [(frame.predictor.variable, term) for term in frame.predictor.terms]
        labels += [(name, "") for name in (*layout.free, *["cutpoints"] * layout.cutpoints)]
        root = to_variables @ peak.root
        sds = np.linalg.norm(root, axis=1)
        # The log of a shape may have a true peak that is many units wide, and far from quadratic.
        widths = np.where(
            np.arange(layout.size) < layout.n_coefficients, 1.0, np.clip(sds, 1, WIDEST_SHAPE_SD)
        )
        lengths = (PROBE_SDS / widths)[sds > 0]
        moves = (lengths / sds[sds > 0])[:, None] * root[sds > 0] @ peak.root.T
        falls = peak.value - self.values(np.vstack([peak.point + moves, peak.point - moves]), goal)
        if goal == "mle":
            falls += np.tile(np.sum(moves @ coordinates.unseen * moves, axis=1), 2) / 2
        ratios = falls.reshape(2, -1) / (lengths**2 / 2)
        on_ridge = np.flatnonzero(sds > 0)[
            ~np.all((ratios > 1 / FALL_FACTOR) & (ratios < FALL_FACTOR), axis=0)
        ]
        return [labels[place] for place in on_ridge]

    @cached_property
    def separating(self) -> list[str]:
        """The terms of the mean that make a direction along which the likelihood never falls."""
        coordinates = self.coordinates
        layout = self.coordinates.layout
        if not coordinates.frames:
            return []
        free = np.arange(len(coordinates.frames[0].predictor.terms))
        free = np.append(free, np.arange(layout.size - layout.cutpoints, layout.size))
        best = self.climb(self.peaks[0].point, "mle", np.eye(layout.size)[free])
        unbounded = self.unbounded(best, "mle")
        terms = [term for variable, term in unbounded if variable == "coef"]
        return [term for term in terms if not term.endswith("Intercept")] or terms

    def _subsampled_values(self, rows: SubsampledLikelihood, points: Array) -> Array:
        return rows.values(points) + self.coordinates.log_prior(points)

    def _nearer(self, start: Array) -> Array:
        """Improve a start. With very many rows and one mode, a sample of them takes the first steps."""
        rows = self.likelihood
        is_large = isinstance(rows, RegressionLikelihood) and len(rows) >= LEAST_SAVING * PILOT_ROWS
        if not is_large or len(self.starts) > 1:
            return self._shaped(start)
        chosen = np.random.default_rng(0).choice(len(rows), PILOT_ROWS, replace=False)
        pilot = replace(self, likelihood=rows.take(np.sort(chosen), len(rows) / PILOT_ROWS))
        shaped = pilot._shaped(start)
        # The sample may lack a rare level, or its events, and then its mode can be the worse start.
        candidates = np.array([shaped, pilot.climb(shaped, "posterior").point])
        return candidates[np.argmax(self.values(candidates))]

    def _shaped(self, start: Array) -> Array:
        """Move each shape parameter of a start to the best of `SHAPES`, one after another."""
        layout = self.coordinates.layout
        for place, name in enumerate(layout.free, layout.n_coefficients):
            if name != "sigma" or not np.isfinite(self.coordinates.log_prior(start[None])[0]):
                candidates = np.tile(start, (len(SHAPES), 1))
                candidates[:, place] = SHAPES
                start = candidates[np.argmax(self.values(candidates))]
        return start


def starting_points(
    coordinates: RegressionCoordinates, likelihood: RegressionLikelihood, rows: RegressionData
) -> list[Array]:
    """Return points from which Newton's method reaches every mode that matters.

    The first is a least-squares fit on the link's scale. Where there may be other modes, there are
    also a constant, least-trimmed-squares fits, and the centre of a heavy-tailed prior.
    """
    family = coordinates.family
    layout = coordinates.layout
    weights = rows.frequencies
    target = family.rough_eta(rows) - (0.0 if layout.cutpoints else rows.offsets)
    known = np.isfinite(target)
    level = np.median(target[known]) if known.any() else 0.0
    target = np.where(known, target, level)

    def start(fitted: Array, zeros: float, centre: Array | None = None) -> Array:
        point = np.zeros(layout.size)
        share = (weights @ (rows.y == 0) + 0.5) / (weights.sum() + 1)
        targets = {
            "mean": fitted,
            "zeros": LOGIT.of(zeros * share) + 0 * fitted,
            "noise": 0 * fitted,
        }
        for part, place in layout.channels[: len(layout.widths)]:  # the columns are orthonormal
            point[place] = (
                (weights * targets[str(part)]) @ likelihood.matrices[str(part)] / weights.sum()
            )
        if centre is not None:
            point[: len(centre)] = centre
        if "sigma" in layout.free:
            mean = likelihood.matrices["mean"] @ point[layout.channels[0][1]]
            residuals = np.abs(target - mean)[known] if known.any() else np.ones(1)
            # An exact fit would start sigma at zero, so it is kept above the rounding error.
            least = max(1e-9 * residuals.mean(), 1e-15 * np.abs(target).max())
            point[layout.n_coefficients] = np.log(
                max(MAD_TO_SD * np.median(residuals), least) or 1.0
            )
        if layout.cutpoints:
            counts = np.log(np.bincount(rows.y.astype(int), weights, layout.cutpoints + 1) + 0.5)
            point[-layout.cutpoints :] = counts[1:] - counts[0]
        return point

    starts = [start(target, FEW_ZEROS)] if 2 * layout.n_coefficients < rows.n_cases else []
    if family.several_modes or not starts:
        starts.append(start(level + 0 * target, MOST_ZEROS))
    if family.is_robust and len(starts) > 1:
        halves = trimmed_fits(likelihood.matrices["mean"], target, weights)
        starts += [start(target, FEW_ZEROS, coef) for coef in halves]
    if not family.follows_far_rows:
        starts = _with_bulk_modes(PosteriorSurface(coordinates, likelihood, starts), rows)
    for frame in coordinates.frames[:1]:
        if isinstance(prior := frame.predictor.prior, priors.StudentT):
            centre = np.linalg.solve(frame.to_coef, prior.array("mu", (len(frame.to_coef),)))
            starts.append(start(target, FEW_ZEROS, centre))
    return starts


def _with_bulk_modes(surface: PosteriorSurface, rows: RegressionData) -> list[Array]:
    """Improve the starts with the modes that the surface has when far rows count for less.

    Until its link saturates, a row with a far x has nearly all the curvature, and stalls the search.
    """
    reference = reference_rows(rows)
    starts = list(surface.starts)
    if reference.weighted is None:
        return starts
    bulk = surface.likelihood.take(slice(None), reference.weights(rows))
    starts += [peak.point for peak in replace(surface, likelihood=bulk).peaks]
    if surface.coordinates.family.several_modes:
        return starts
    return [starts[int(np.argmax(surface.values(np.array(starts))))]]
