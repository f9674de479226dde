"""The marginal posterior for any response: quadrature over the largest factor, weights for the rest.

A quadratic approximation of the likelihood says where the coefficients and the other effects lie,
given the scales. A point holds how far they are from there, in standard deviations. The density is
the true one, so the quadratic decides only how near to normal the posterior is.

The *wide* likelihood is that of a plain regression which has the other terms' effects as columns.

The *largest factor* is the grouping factor whose effects are integrated out level by level. The
*others* are the remaining group terms and smooths, whose effects are left to importance sampling.
The *scales* are the family's positive parameters and the terms' sds and correlations. A *channel*
is one way in which a row depends on a point: a linear predictor, a parameter or a cutpoint.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.regression.groups.elimination import (
    BlockFactorisation,
    CompletedSquare,
    FactorRows,
    QuadraticBlocks,
    quadratic,
    scaled_effects,
)
from bayesmodels.families.regression.groups.marginal import (
    MODE_TOLERANCE,
    OPTIMUM_TOLERANCE,
    MarginalPosterior,
    factor_rows,
)
from bayesmodels.families.regression.groups.quadrature import NODE_COUNTS, LevelPosteriors
from bayesmodels.families.regression.groups.smooth_modes import every_mode, modes_that_matter
from bayesmodels.families.regression.responses.arithmetic import NUMPY
from bayesmodels.families.regression.solvers.likelihood import RegressionLikelihood
from bayesmodels.families.regression.solvers.surface import Goal
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.numerics.newton import Peak, climb_by_values
from bayesmodels.numerics.trimmed_squares import masked_rows
from bayesmodels.problem import Batched, Unavailable

MOST_OTHERS = 100
"""Importance weights are too uneven with more effects than this outside the largest factor."""
MOST_CLIMBED = 20
"""The most coordinates in the last climb, whose differences cost the square of their number."""
ROUNDS = 12
"""The most turns between remaking the quadratic and climbing the scales. A few usually suffice."""
MODE_STEPS = 30
"""The most Newton steps towards the joint mode of the effects. It need only be near."""
QUADRATURE_ERROR = 0.01
"""There are enough nodes once more would change the log density by less than this."""
HEAVY_NU = 2.0
"""Degrees of freedom at which outliers cannot pull a search back to the mode that follows them."""
MOST_FALL = 2.0
"""Turns that lose more nats than this are drifting, as when a t starts to interpolate its rows."""
SETTLED_SDS = 0.2
"""The turns stop once the scales move by less than this many of their sds."""
PROBE_SDS = 1.5
"""The quadrature is also tested this far along each scale, as larger sds need more nodes."""
NEGLIGIBLE_NATS = 8.0
"""A probe this far below the mode has too little mass for its error to matter."""
HALVINGS = 20
"""A Newton step that does not rise is halved up to this often, to a millionth."""


@dataclass(frozen=True, eq=False)
class QuadraticApproximation:
    """The log likelihood and the fixed effects' log prior, as quadratics made at one mode."""

    blocks: QuadraticBlocks
    prior: Array
    """The quadratic of the fixed effects' prior."""


@dataclass(frozen=True, eq=False)
class EffectValues:
    """The fixed effects, and the whitened effects of the other terms and of the largest factor.

    Their shapes are (points, fixed), (points, others) and (terms, points, levels).
    """

    fixed: Array
    others: Array
    largest: Array

    def towards(self, other: "EffectValues", share: float) -> "EffectValues":
        """Return the values that lie this share of the way to the other's."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return EffectValues(*(mine + share * (theirs - mine) for mine, theirs in pairs))


@dataclass(frozen=True, eq=False)
class GeneralMarginal(MarginalPosterior):
    """A point has the scales, then the fixed effects, then the effects of the other terms.

    A new instance has no approximation. `fitted` returns one that is ready to use.
    """

    approximation: QuadraticApproximation | None = None
    nodes: int = 1
    """The number of quadrature nodes along each effect of the largest factor."""
    peak: Peak | None = None
    doubt: str = ""
    """The reason why this mode's quadrature cannot be trusted, or ""."""
    rivals: tuple["GeneralMarginal", ...] = ()
    """The lower modes, each with a quadratic of its own that serves the scales nearest to it."""
    shared: dict[str, Any] = field(default_factory=dict, repr=False)
    """A cache of what depends on the rows alone. Copies made by `replace` share it."""

    @property
    def peaks(self) -> list[Peak]:
        return [mode.peak for mode in (self, *self.rivals) if mode.peak]

    @property
    def refusal(self) -> Unavailable | None:
        """The doubt about the quadrature at any of the modes, if there is one."""
        doubt = max(mode.doubt for mode in (self, *self.rivals))
        return Unavailable(doubt) if doubt else None

    @property
    def groups(self) -> FactorRows:
        """The rows of the largest factor."""
        assert self.largest
        if "groups" not in self.shared:
            self.shared["groups"] = factor_rows(self.largest, self.data)
        return self.shared["groups"]

    @property
    def _wide(self) -> tuple[RegressionLikelihood, Array]:
        """The wide likelihood, and the places in its points of the effects and parameters."""
        if "wide" not in self.shared:
            self.shared["wide"] = self._widen()
        return self.shared["wide"]

    def _widen(self) -> tuple[RegressionLikelihood, Array]:
        """Build the wide likelihood, by adding the other terms' effects as columns.

        It also returns the places in its points of those effects, the coefficients, the cutpoints
        and the family's parameters, in that order.
        """
        plain, start = self.coordinates.likelihood(self.data), 0
        widths = dict(plain.layout.widths)
        matrices = {}
        fixed = []
        places = {}
        for part in dict.fromkeys(["mean", *widths, *(term.design.part for term in self.others)]):
            columns = [plain.matrices.get(part, np.empty((len(plain), 0)))]
            fixed.append(start + np.arange(columns[0].shape[1]))
            start += len(fixed[-1])
            for term in (member for member in self.others if member.design.part == part):
                columns.append(term.matrix(self.data).toarray())
                places[term.place] = start + np.arange(term.size)
                start = start + term.size
            matrices[part] = np.hstack(columns)
        layout = replace(
            plain.layout, widths=tuple((part, member.shape[1]) for part, member in matrices.items())
        )
        parameters, cutpoints = np.split(
            np.arange(start, layout.size), [len(self.parameter_places)]
        )
        order = np.concatenate(
            [*(places[term.place] for term in self.others), *fixed, cutpoints, parameters]
        )
        return replace(plain, layout=layout, matrices=matrices), order

    @property
    def cells(self) -> int:
        """Roughly the numbers that are held for each point, which sets the size of a batch."""
        assert self.approximation
        return 3 * len(self.data.y) + self.approximation.blocks.cells // 4

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a point takes. The quadrature has nodes^width points."""
        assert self.approximation
        passes = 10 + 2 * self.nodes**self.largest.width if self.largest else 1
        return passes * self._wide[0].cost + self.approximation.blocks.cost

    def log_density(self, points: Array, goal: Goal) -> Array:
        values = np.empty(len(points))
        for mode, served in self.by_mode(points):
            values[served] = mode._log_density(points[served], goal)
        return values

    def variables(
        self, points: Array, rng: np.random.Generator | None, goal: Goal
    ) -> dict[str, Array]:
        modes = self.by_mode(points)
        parts = [mode._variables(points[served], rng) for mode, served in modes]
        order = np.argsort(np.concatenate([served for _, served in modes]))
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}

    def by_mode(self, points: Array) -> list[tuple["GeneralMarginal", Array]]:
        """Assign each point to the mode nearest in the scales. Return each mode with its points' places."""
        if not self.rivals:
            return [(self, np.arange(len(points)))]
        mode_points = np.array([peak.point for peak in self.peaks])
        offsets = (points[:, None] - mode_points)[..., : self.ends[-1]]
        nearest = np.argmin(np.sum(offsets**2, axis=2), axis=1)
        modes = (self, *self.rivals)
        return [(modes[k], np.flatnonzero(nearest == k)) for k in np.unique(nearest)]

    def _log_density(self, points: Array, goal: Goal) -> Array:
        factorisation, fixed, state = self.located(points)
        if self.largest:
            total = (
                self._levels(points, factorisation.root, state)
                .log_integrals(self.nodes)
                .sum(axis=1)
            )
        else:
            total = self._wide[0].outcomes.total(
                *self.arguments(points, factorisation.root, state), NUMPY
            )
        total = (
            total
            - np.sum(state.others**2 + LOG_2PI, axis=1) / 2
            - log_diagonal(factorisation.factor)
        )
        if goal == "mle":
            return total
        total += self.coordinates.log_prior(
            self.joined(points, state.fixed)
        ) + self.log_prior_of_terms(points)
        return total if goal == "map" else total - log_diagonal(fixed.factor)

    def _variables(self, points: Array, rng: np.random.Generator | None) -> dict[str, Array]:
        factorisation, _, state = self.located(points)
        effects = None
        if self.largest:
            levels = self._levels(points, factorisation.root, state)
            effects = scaled_effects(levels.roots, levels.sample(rng) if rng else levels.peak[0])
        return self.named(
            points, state.fixed, (factorisation.root @ state.others[..., None])[..., 0], effects
        )

    @property
    def finer(self) -> int:
        """The next larger number of nodes, for the last digits of an optimum or a score."""
        node_counts = NODE_COUNTS[self.largest.width] if self.largest and self.nodes > 1 else ()
        return next((count for count in node_counts if count > self.nodes), self.nodes)

    def batched(self) -> Batched | Unavailable:
        return self.refusal or super().batched()

    def best(self, goal: Goal) -> Peak:
        return replace(self, nodes=self.finer)._climbed(
            self.peaks[0].point, self.ends[-1] + len(self.fixed), OPTIMUM_TOLERANCE, goal
        )

    def fitted(self) -> "GeneralMarginal":
        """Find the modes, and give each a quadratic approximation and enough quadrature nodes."""
        others = np.zeros(len(self.fixed) + sum(term.size for term in self.others))
        modes = every_mode(self._settled, np.append(self.starts[-1], others))
        modes = modes_that_matter(modes + modes[0][0]._unmasked_modes())
        highest, *rivals = (mode._with_enough_nodes(self._node_counts) for mode, _ in modes)
        return replace(highest, rivals=tuple(rivals))

    def _unmasked_modes(self) -> list[tuple["GeneralMarginal", Peak]]:
        """Find the modes of a Student's t that leave out the outliers which this one follows.

        The search without effects can miss them, since it takes the effects for noise. This search
        settles without those rows, and then lets them back in under heavy tails.
        """
        free = self.coordinates.layout.free
        wide, order = self._wide
        if not self.coordinates.family.is_robust:
            return []
        point = self.peaks[0].point[None]
        eliminated, _, state = self.located(point)
        eta, _ = self._shifted(point, state).arguments(
            self._wide_points(point, eliminated.root, state)
        )
        columns = self.coordinates.likelihood(self.data).matrices["mean"]
        masked = masked_rows(columns, self.data.y - eta[0], self.data.frequencies)
        if not masked.any():
            return []
        without_masked = wide.take(slice(None), 1.0 - masked), order
        trimmed = replace(self, shared=self.shared | {"wide": without_masked})
        trimmed, peak = trimmed._settled(point[0])
        start = peak.point.copy()
        if "nu" in free:
            start[free.index("nu")] = np.log(HEAVY_NU)
        return every_mode(replace(self, approximation=trimmed.approximation)._settled, start)

    @property
    def _node_counts(self) -> tuple[int, ...]:
        """The numbers of nodes to try. One is exact for a normal response."""
        is_normal = self.coordinates.family.name == "normal"
        return NODE_COUNTS[self.largest.width] if self.largest and not is_normal else (1,)

    def _settled(self, start: Array) -> tuple["GeneralMarginal", Peak]:
        """Find the nearest mode, by turns remaking the quadratic and climbing the scales."""
        count, node_counts = self.ends[-1], self._node_counts
        point = np.append(start[:count], np.zeros(len(start) - count))
        current = replace(self, nodes=node_counts[min(1, len(node_counts) - 1)])
        highest = -np.inf
        for _ in range(ROUNDS):
            renewed = replace(current, approximation=current._at_the_mode(point[None]))
            if self.coordinates.family.is_robust:
                log_density = renewed.values(point[None])[0]
                if log_density < highest - MOST_FALL:
                    break
                highest = max(highest, log_density)
            current = renewed
            before, peak = point, current._climbed(point, count, MODE_TOLERANCE)
            point = peak.point
            if np.all(np.abs(point - before) <= SETTLED_SDS * np.linalg.norm(peak.root, axis=1)):
                break
        if self.largest or len(point) <= MOST_CLIMBED:  # the joint mode's coefficients are biased
            peak = current._climbed(
                point, max(count, min(len(point), MOST_CLIMBED)), MODE_TOLERANCE
            )
        return replace(current, peak=peak), peak

    def _with_enough_nodes(self, node_counts: tuple[int, ...]) -> "GeneralMarginal":
        """Take the fewest nodes that more would not change, at the mode and either side of it.

        If even the most do not settle, the result has a `doubt`.
        """
        if len(node_counts) == 1:
            return self
        peak, count = self.peaks[0], self.ends[-1]
        moves = (peak.root @ peak.root.T)[:count] / np.linalg.norm(peak.root[:count], axis=1)[
            :, None
        ]
        probes = peak.point + np.vstack([0 * peak.point, PROBE_SDS * moves, -PROBE_SDS * moves])
        values = replace(self, nodes=node_counts[0]).values(probes)
        for nodes, more in pairwise(node_counts):
            before = values
            values = replace(self, nodes=more).values(probes)
            near = values > values[0] - NEGLIGIBLE_NATS
            if np.abs(values - before)[near].max(initial=0) < QUADRATURE_ERROR:
                return replace(self, nodes=nodes)
        return replace(
            self, nodes=node_counts[-1], doubt="quadrature over the groups' effects does not settle"
        )

    def _climbed(
        self, point: Array, count: int, tolerance: float, goal: Goal = "posterior"
    ) -> Peak:
        """Maximise over the first `count` coordinates, holding the others at `point`."""

        def values(first: Array) -> Array:
            return self.values(np.hstack([first, np.tile(point[count:], (len(first), 1))]), goal)

        root = np.eye(len(point))
        if not count:
            return Peak(point, float(self.values(point[None], goal)[0]), root, True)
        peak = climb_by_values(values, point[:count], tolerance)
        root[:count, :count] = peak.root
        return replace(peak, point=np.append(peak.point, point[count:]), root=root)

    def located(self, points: Array) -> tuple[BlockFactorisation, CompletedSquare, EffectValues]:
        """Return the approximation's factorisation at these points, and the effects that they mean.

        The largest factor's effects are at their conditional mode under the approximation.
        """
        assert self.approximation
        largest, others = self.roots(self.scales(points))
        factorisation = self.approximation.blocks.eliminated(largest, others, np.ones(len(points)))
        fixed = CompletedSquare.of(factorisation.fixed + self.approximation.prior)
        _, fixed_sds, other_sds = np.hsplit(points, self.ends[-1] + np.array([0, len(self.fixed)]))
        coefficients = fixed.place(fixed_sds)
        rest = factorisation.others(coefficients, other_sds)
        return (
            factorisation,
            fixed,
            EffectValues(coefficients, rest, factorisation.largest(coefficients, rest, 0.0)),
        )

    def _wide_points(self, points: Array, root: Array, state: EffectValues) -> Array:
        """Convert effects to points of the wide likelihood. `root` scales the other terms' effects."""
        values = np.hstack(
            [
                (root @ state.others[..., None])[..., 0],
                state.fixed,
                points[:, : len(self.parameter_places)],
            ]
        )
        return values[:, np.argsort(self._wide[1])]

    def arguments(
        self, points: Array, root: Array, state: EffectValues
    ) -> tuple[Array, dict[str, Array]]:
        """Return the family's `eta` and `params`, without the largest factor."""
        return self._wide[0].arguments(self._wide_points(points, root, state))

    def _levels(self, points: Array, root: Array, state: EffectValues) -> LevelPosteriors:
        """Return the posteriors of the largest factor's levels, given everything else."""
        eta, params = self.arguments(points, root, state)
        roots = self.roots(self.scales(points))[0]
        return LevelPosteriors(
            self.groups, self._wide[0].outcomes, eta, params, roots, state.largest
        )

    def _at_the_mode(self, point: Array) -> QuadraticApproximation:
        """Make the quadratic at the joint mode of all effects, found at one point's scales by Newton."""
        if self.approximation:
            factorisation, _, state = self.located(point)
            root = factorisation.root
        else:
            size = sum(term.size for term in self.others)
            shape = (self.largest.width, 1, self.largest.count) if self.largest else (1, 1, 0)
            root = np.eye(size)[None]
            state = EffectValues(self.plain[self.fixed][None], np.zeros((1, size)), np.zeros(shape))
        for _ in range(MODE_STEPS):
            approximation = self._expanded(point, root, state)
            factorisation, _, target = replace(self, approximation=approximation).located(point)
            root = factorisation.root
            log_joint = partial(self._log_joint, point, factorisation.root)
            before = log_joint(state)
            trials = (state.towards(target, share) for share in 0.5 ** np.arange(HALVINGS))
            state = next((trial for trial in trials if log_joint(trial) > before), state)
            if log_joint(state) < before + MODE_TOLERANCE:
                break
        return approximation

    def _shifted(self, point: Array, state: EffectValues) -> RegressionLikelihood:
        """Return the wide likelihood, with the largest factor's effects in its offset."""
        wide = self._wide[0]
        if not self.largest:
            return wide
        shift = self.groups.shift(scaled_effects(self.roots(self.scales(point))[0], state.largest))[
            0
        ]
        return replace(wide, offset=shift if wide.offset is None else shift + wide.offset)

    def _log_joint(self, point: Array, root: Array, state: EffectValues) -> float:
        """Return the joint log density of all the effects at one point, up to a constant."""
        with np.errstate(all="ignore"):
            total = self._shifted(point, state).values(self._wide_points(point, root, state))
            total += self.coordinates.log_prior(self.joined(point, state.fixed))
        return float(total[0] - (np.sum(state.others**2) + np.sum(state.largest**2)) / 2)

    def _expanded(self, point: Array, root: Array, state: EffectValues) -> QuadraticApproximation:
        """Expand the log likelihood and the prior to second order at these effects.

        Each row's curvature is made positive, so that every covariance has a factorisation. To that
        end the curvatures between channels are dropped, except between the mean and any cutpoints.
        """
        wide = self._shifted(point, state)
        at = self._wide_points(point, root, state)[0]
        order = self._wide[1][: len(at) - len(self.parameter_places)]
        _, slopes, curvatures = wide.derivatives(at)
        count = len(wide.layout.widths)
        not_cutpoints = np.arange(len(slopes) - wide.layout.cutpoints)
        # Keep each linear predictor's own curvature, and the block of the mean and the cutpoints.
        kept = np.eye(len(slopes), dtype=bool)
        kept[np.ix_(*[np.append(0, np.arange(len(not_cutpoints), len(slopes)))] * 2)] = True
        kept[count : len(not_cutpoints)] = False
        curvatures = curvatures * kept[..., None]
        if wide.layout.cutpoints:
            eigenvalues, axes = np.linalg.eigh(curvatures.T)
            curvatures = ((axes * np.maximum(eigenvalues, 0)[:, None]) @ axes.mT).T
        else:
            curvatures = np.maximum(curvatures, 0)
        if self.largest:  # as if expanded where its effects are zero
            slopes = slopes + curvatures[0] * (
                np.asarray(wide.offset)
                - (0 if self._wide[0].offset is None else self._wide[0].offset)
            )
        gradient, curvature = wide.assembled(slopes, curvatures)
        rest = quadratic(0.0, gradient[order], curvature[np.ix_(order, order)], at[order])
        levels = np.empty((1, 1, 0))
        crossed = np.empty((1, len(rest), 0))
        if self.largest:
            ties = np.hstack(
                [
                    columns * by_row[:, None]
                    for columns, by_row in zip(wide.columns, curvatures[0], strict=True)
                ]
            )[:, order]
            ties = np.vstack([ties.T, slopes[0] + ties @ at[order]])
            levels = self.groups.gram(curvatures[0, 0])
            crossed = np.array([self.groups.sums(column * ties) for column in self.groups.columns])
        with np.errstate(all="ignore"):
            _, prior_gradient, prior_curvature = self.coordinates.prior_expansion(
                self.joined(point, state.fixed)[0]
            )
        eigenvalues, axes = np.linalg.eigh(prior_curvature[np.ix_(self.fixed, self.fixed)])
        prior = quadratic(
            0.0, prior_gradient[self.fixed], axes * np.abs(eigenvalues) @ axes.T, state.fixed[0]
        )
        return QuadraticApproximation(
            QuadraticBlocks(levels, crossed, rest, [term.count for term in self.others]), prior
        )
