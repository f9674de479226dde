"""For any other response: quadrature over the largest factor, and weights for all else.

A quadratic stands in for the likelihood, and says where the coefficients and the other effects lie
given the scales. A point holds how far they are from there, in standard deviations. The density is
the true one, so the quadratic decides only how near to normal the posterior is.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from bayesmodels.catalogue.regression.groups.elimination import (
    BlockFactorisation,
    CompletedSquare,
    FactorRows,
    QuadraticBlocks,
    log_det,
    quadratic,
    scaled_effects,
)
from bayesmodels.catalogue.regression.groups.marginal import MarginalPosterior, factor_rows
from bayesmodels.catalogue.regression.groups.quadrature import NODE_COUNTS, LevelPosteriors
from bayesmodels.catalogue.regression.groups.smooth_modes import every_mode, modes_that_matter
from bayesmodels.catalogue.regression.responses.arithmetic import NUMPY
from bayesmodels.catalogue.regression.solvers.likelihood import RegressionLikelihood
from bayesmodels.catalogue.regression.solvers.surface import Goal
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.newton import Peak, climb_by_values
from bayesmodels.numerics.trimmed_squares import masked_rows
from bayesmodels.problem import Batched

MOST_OTHERS = 100
MOST_CLIMBED = 20
ROUNDS, MODE_STEPS = 12, 30
QUADRATURE_ERROR = 0.01
HEAVY_NU = 2.0
"""Degrees of freedom at which outliers cannot pull a search back to the mode that follows them."""
MOST_FALL = 2.0
"""In nats. Turns that lose more are drifting, as when a Student's t starts to interpolate its rows."""


@dataclass(frozen=True, eq=False)
class QuadraticApproximation:
    blocks: QuadraticBlocks
    prior: Array
    """The quadratic of the fixed effects' prior."""


@dataclass(frozen=True, eq=False)
class EffectValues:
    """For some points: the fixed effects, and the others and the largest's as standard normal ones."""

    fixed: Array
    others: Array
    largest: Array

    def towards(self, other: "EffectValues", share: float) -> "EffectValues":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return EffectValues(*(mine + share * (theirs - mine) for mine, theirs in pairs))


@dataclass(frozen=True, eq=False)
class GeneralMarginal(MarginalPosterior):
    """A point has the scales, then the fixed effects, then those of the other terms."""

    stand_in: QuadraticApproximation | None = None
    nodes: int = 1
    peak: Peak | None = None
    doubt: str = ""
    rivals: tuple["GeneralMarginal", ...] = ()
    """The lower modes, each with a quadratic of its own that serves the scales nearest to it."""

    @property
    def peaks(self) -> list[Peak]:
        return [mode.peak for mode in (self, *self.rivals) if mode.peak]

    @cached_property
    def groups(self) -> FactorRows:
        if self.largest:
            return factor_rows(self.largest, self.data)
        raise LookupError("There is no grouping factor.")

    @cached_property
    def _wide(self) -> tuple[RegressionLikelihood, Array]:
        """With the other terms as columns; and where their effects, the fixed and the own go in it."""
        plain, start = self.coordinates.likelihood(self.data), 0
        widths, matrices, fixed, places = dict(plain.layout.widths), {}, [], {}
        for part in dict.fromkeys(["mean", *widths, *(term.design.part for term in self.others)]):
            columns = [plain.matrices.get(part, np.empty((len(plain), 0)))]
            fixed.append(start + np.arange(columns[0].shape[1]))
            start += len(fixed[-1])
            for term in (each for each in self.others if each.design.part == part):
                columns.append(term.matrix(self.data).toarray())
                places[term.place], start = start + np.arange(term.size), start + term.size
            matrices[part] = np.hstack(columns)
        layout = replace(
            plain.layout, widths=tuple((part, each.shape[1]) for part, each in matrices.items())
        )
        own, cutpoints = np.split(np.arange(start, layout.size), [len(self.own)])
        order = np.concatenate(
            [*(places[term.place] for term in self.others), *fixed, cutpoints, own]
        )
        return replace(plain, layout=layout, matrices=matrices), order

    @property
    def cells(self) -> int:
        assert self.stand_in
        return 3 * len(self.data.y) + self.stand_in.blocks.cells // 4

    @property
    def cost(self) -> float:
        assert self.stand_in
        passes = 10 + 2 * self.nodes**self.largest.width if self.largest else 1
        return passes * self._wide[0].cost + self.stand_in.blocks.cost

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
        """Each mode that is the nearest to some points in the scales, and the places of those."""
        if not self.rivals:
            return [(self, np.arange(len(points)))]
        tops = np.array([peak.point for peak in self.peaks])
        gaps = (points[:, None] - tops)[..., : self.ends[-1]]
        nearest, modes = np.argmin(np.sum(gaps**2, axis=2), axis=1), (self, *self.rivals)
        return [(modes[k], np.flatnonzero(nearest == k)) for k in np.unique(nearest)]

    def _log_density(self, points: Array, goal: Goal) -> Array:
        found, fixed, state = self.placed(points)
        if self.largest:
            total = self._levels(points, found.root, state).log_integrals(self.nodes).sum(axis=1)
        else:
            total = self._wide[0].outcomes.total(*self.arguments(points, found.root, state), NUMPY)
        total = total - np.sum(state.others**2 + LOG_2PI, axis=1) / 2 - log_det(found.factor)
        if goal == "mle":
            return total
        total += self.coordinates.log_prior(
            self.joined(points, state.fixed)
        ) + self.log_prior_of_terms(points)
        return total if goal == "map" else total - log_det(fixed.factor)

    def _variables(self, points: Array, rng: np.random.Generator | None) -> dict[str, Array]:
        found, _, state = self.placed(points)
        effects = None
        if self.largest:
            levels = self._levels(points, found.root, state)
            effects = scaled_effects(levels.roots, levels.sample(rng) if rng else levels.peak[0])
        return self.named(
            points, state.fixed, (found.root @ state.others[..., None])[..., 0], effects
        )

    @property
    def finer(self) -> int:
        """More nodes than a posterior needs, for the last digits of an optimum."""
        ladder = NODE_COUNTS[self.largest.width] if self.largest and self.nodes > 1 else ()
        return next((count for count in ladder if count > self.nodes), self.nodes)

    def batched(self) -> Batched | str:
        return max(mode.doubt for mode in (self, *self.rivals)) or super().batched()

    def best(self, goal: Goal) -> Peak:
        return self._with(nodes=self.finer)._climbed(
            self.peaks[0].point, self.ends[-1] + len(self.fixed), 1e-8, goal
        )

    def fitted(self) -> "GeneralMarginal":
        """With a quadratic made at each mode."""
        others = np.zeros(len(self.fixed) + sum(term.size for term in self.others))
        modes = every_mode(self._settled, np.append(self.starts[-1], others))
        modes = modes_that_matter(modes + modes[0][0]._unmasked_modes())
        highest, *rivals = (mode._with_enough_nodes(self._ladder) for mode, _ in modes)
        return highest._with(rivals=tuple(rivals))

    def _unmasked_modes(self) -> list[tuple["GeneralMarginal", Peak]]:
        """The modes of a Student's t that leave the outliers which this one follows.

        The search without effects can miss them, since it takes the effects for noise. This one
        settles without those rows, and then lets them back in under heavy tails.
        """
        free, (wide, order) = self.coordinates.layout.free, self._wide
        if not self.coordinates.family.is_robust:
            return []
        point = self.peaks[0].point[None]
        eliminated, _, state = self.placed(point)
        eta, _ = self._shifted(point, state).arguments(self._spread(point, eliminated.root, state))
        columns = self.coordinates.likelihood(self.data).matrices["mean"]
        masked = masked_rows(columns, self.data.y - eta[0], self.data.frequencies)
        if not masked.any():
            return []
        trimmed = self._with()
        vars(trimmed)["_wide"] = wide.take(slice(None), 1.0 - masked), order
        trimmed, peak = trimmed._settled(point[0])
        start = peak.point.copy()
        if "nu" in free:
            start[free.index("nu")] = np.log(HEAVY_NU)
        return every_mode(self._with(stand_in=trimmed.stand_in)._settled, start)

    @property
    def _ladder(self) -> tuple[int, ...]:
        is_normal = self.coordinates.family.name == "normal"
        return NODE_COUNTS[self.largest.width] if self.largest and not is_normal else (1,)

    def _settled(self, start: Array) -> tuple["GeneralMarginal", Peak]:
        """With the quadratic made at the nearest mode, which is found by turns with the scales."""
        count, ladder = self.ends[-1], self._ladder
        point = np.append(start[:count], np.zeros(len(start) - count))
        found = self._with(nodes=ladder[min(1, len(ladder) - 1)])
        highest = -np.inf
        for _ in range(ROUNDS):
            renewed = found._with(stand_in=found._at_the_mode(point[None]))
            if self.coordinates.family.is_robust:
                height = renewed.values(point[None])[0]
                if height < highest - MOST_FALL:
                    break
                highest = max(highest, height)
            found = renewed
            before, peak = point, found._climbed(point, count, 1e-2)
            point = peak.point
            if np.all(np.abs(point - before) <= 0.2 * np.linalg.norm(peak.root, axis=1)):
                break
        if self.largest or len(point) <= MOST_CLIMBED:  # the joint mode's coefficients are biased
            peak = found._climbed(point, max(count, min(len(point), MOST_CLIMBED)), 1e-2)
        return found._with(peak=peak), peak

    def _with(self, **changes: object) -> "GeneralMarginal":
        changed = replace(self, **changes)  # type: ignore[arg-type]
        vars(changed).update(
            {name: vars(self)[name] for name in ("_wide", "groups") if name in vars(self)}
        )
        return changed

    def _with_enough_nodes(self, ladder: tuple[int, ...]) -> "GeneralMarginal":
        """The fewest that more would not change, at the mode and at larger and smaller scales."""
        if len(ladder) == 1:
            return self
        peak, count = self.peaks[0], self.ends[-1]
        moves = (peak.root @ peak.root.T)[:count] / np.linalg.norm(peak.root[:count], axis=1)[
            :, None
        ]
        probes = peak.point + np.vstack([0 * peak.point, 1.5 * moves, -1.5 * moves])
        values = self._with(nodes=ladder[0]).values(probes)
        for nodes, more in pairwise(ladder):
            before, values = values, self._with(nodes=more).values(probes)
            near = values > values[0] - 8
            if np.abs(values - before)[near].max(initial=0) < QUADRATURE_ERROR:
                return self._with(nodes=nodes)
        return self._with(
            nodes=ladder[-1], doubt="quadrature over the groups' effects does not settle"
        )

    def _climbed(
        self, point: Array, count: int, tolerance: float, goal: Goal = "posterior"
    ) -> Peak:
        """Over the first `count` coordinates."""

        def values(first: Array) -> Array:
            return self.values(np.hstack([first, np.tile(point[count:], (len(first), 1))]), goal)

        root = np.eye(len(point))
        if not count:
            return Peak(point, float(self.values(point[None], goal)[0]), root, True)
        found = climb_by_values(values, point[:count], tolerance)
        root[:count, :count] = found.root
        return replace(found, point=np.append(found.point, point[count:]), root=root)

    def placed(self, points: Array) -> tuple[BlockFactorisation, CompletedSquare, EffectValues]:
        assert self.stand_in
        largest, others = self.roots(self.scales(points))
        found = self.stand_in.blocks.eliminated(largest, others, np.ones(len(points)))
        fixed = CompletedSquare.of(found.fixed + self.stand_in.prior)
        _, first, second = np.hsplit(points, self.ends[-1] + np.array([0, len(self.fixed)]))
        coefficients = fixed.place(first)
        rest = found.others(coefficients, second)
        return (
            found,
            fixed,
            EffectValues(coefficients, rest, found.largest(coefficients, rest, 0.0)),
        )

    def _spread(self, points: Array, root: Array, state: EffectValues) -> Array:
        """As points of the wide likelihood."""
        values = np.hstack(
            [(root @ state.others[..., None])[..., 0], state.fixed, points[:, : len(self.own)]]
        )
        return values[:, np.argsort(self._wide[1])]

    def arguments(
        self, points: Array, root: Array, state: EffectValues
    ) -> tuple[Array, dict[str, Array]]:
        return self._wide[0].arguments(self._spread(points, root, state))

    def _levels(self, points: Array, root: Array, state: EffectValues) -> LevelPosteriors:
        eta, own = self.arguments(points, root, state)
        roots = self.roots(self.scales(points))[0]
        return LevelPosteriors(self.groups, self._wide[0].outcomes, eta, own, roots, state.largest)

    def _at_the_mode(self, point: Array) -> QuadraticApproximation:
        """Newton's method over every effect, at the scales of one point."""
        if self.stand_in:
            found, _, state = self.placed(point)
            root = found.root
        else:
            size, shape = (
                sum(t.size for t in self.others),
                (self.largest.width, 1, self.largest.count) if self.largest else (1, 1, 0),
            )
            root, state = (
                np.eye(size)[None],
                EffectValues(self.plain[self.fixed][None], np.zeros((1, size)), np.zeros(shape)),
            )
        for _ in range(MODE_STEPS):
            stand_in = self._expanded(point, root, state)
            found, _, target = self._with(stand_in=stand_in).placed(point)
            root, height = found.root, partial(self._log_joint, point, found.root)
            before = height(state)
            trials = (state.towards(target, share) for share in 0.5 ** np.arange(20))
            state = next((trial for trial in trials if height(trial) > before), state)
            if height(state) < before + 1e-2:
                break
        return stand_in

    def _shifted(self, point: Array, state: EffectValues) -> RegressionLikelihood:
        """The wide likelihood, with the largest factor's effects in its offset."""
        wide = self._wide[0]
        if not self.largest:
            return wide
        shift = self.groups.shift(scaled_effects(self.roots(self.scales(point))[0], state.largest))[
            0
        ]
        return replace(wide, offset=shift if wide.offset is None else shift + wide.offset)

    def _log_joint(self, point: Array, root: Array, state: EffectValues) -> float:
        with np.errstate(all="ignore"):
            total = self._shifted(point, state).values(self._spread(point, root, state))
            total += self.coordinates.log_prior(self.joined(point, state.fixed))
        return float(total[0] - (np.sum(state.others**2) + np.sum(state.largest**2)) / 2)

    def _expanded(self, point: Array, root: Array, state: EffectValues) -> QuadraticApproximation:
        """Each row's curvature is made positive, so that every covariance has a factorisation."""
        wide, at = self._shifted(point, state), self._spread(point, root, state)[0]
        order = self._wide[1][: len(at) - len(self.own)]
        _, slopes, bends = wide.derivatives(at)
        count = len(wide.layout.widths)
        apart = np.arange(len(slopes) - wide.layout.cutpoints)  # only cutpoints go with the mean
        tied = np.eye(len(slopes), dtype=bool)
        tied[np.ix_(*[np.append(0, np.arange(len(apart), len(slopes)))] * 2)] = True
        tied[count : len(apart)] = False
        bends = bends * tied[..., None]
        if wide.layout.cutpoints:
            sizes, axes = np.linalg.eigh(bends.T)
            bends = ((axes * np.maximum(sizes, 0)[:, None]) @ axes.mT).T
        else:
            bends = np.maximum(bends, 0)
        if self.largest:  # as if expanded where its effects are zero
            slopes = slopes + bends[0] * (
                np.asarray(wide.offset)
                - (0 if self._wide[0].offset is None else self._wide[0].offset)
            )
        gradient, curvature = wide.assembled(slopes, bends)
        rest = quadratic(0.0, gradient[order], curvature[np.ix_(order, order)], at[order])
        levels, crossed = np.empty((1, 1, 0)), np.empty((1, len(rest), 0))
        if self.largest:
            ties = np.hstack(
                [each * bend[:, None] for each, bend in zip(wide.columns, bends[0], strict=True)]
            )[:, order]
            ties = np.vstack([ties.T, slopes[0] + ties @ at[order]])
            levels, crossed = (
                self.groups.gram(bends[0, 0]),
                np.array([self.groups.sums(z * ties) for z in self.groups.columns]),
            )
        with np.errstate(all="ignore"):
            _, pull, bend = self.coordinates.prior_expansion(self.joined(point, state.fixed)[0])
        sizes, axes = np.linalg.eigh(bend[np.ix_(self.fixed, self.fixed)])
        prior = quadratic(0.0, pull[self.fixed], axes * np.abs(sizes) @ axes.T, state.fixed[0])
        return QuadraticApproximation(
            QuadraticBlocks(levels, crossed, rest, [term.count for term in self.others]), prior
        )
