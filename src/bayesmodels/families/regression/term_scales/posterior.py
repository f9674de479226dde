"""The posterior under `priors.TermScales`, in coordinates that make it about normal.

A point holds the nuisance coordinates that `conditionals` describes; then a standard normal for the
sd of each term; and then, unless they are integrated out exactly, the coefficients in sds from
their mean given all that; and last, any trailing normals of group effects. The density is the true
one, so the approximations decide only how even the importance weights are.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, normal_log_density
from bayesmodels.engines.surrogates import with_surrogates
from bayesmodels.families.regression.groups.solver.marginal import (
    MODE_TOLERANCE,
    where_factorisable,
)
from bayesmodels.families.regression.term_scales.conditionals import (
    CoefficientConditional,
    NuisanceMode,
    Quadratics,
)
from bayesmodels.families.regression.term_scales.density import UNSCALED, ScaledPrior
from bayesmodels.families.regression.term_scales.gaussians import Gaussians
from bayesmodels.families.regression.term_scales.scaling import log_half_cauchy
from bayesmodels.families.regression.term_scales.transport import KNOTS, Transport
from bayesmodels.numerics.newton import climb_by_values
from bayesmodels.problem import Batched, Unavailable

ROUNDS = 3
"""The turns taken between the terms' scales and the likelihood's quadratic. More gain no efficiency."""
SWEEPS = 3
"""The number of times in each round that every scale is updated given the others."""
QUADRATIC_NATS = 0.1
"""A quadratic that is this close at the new mean of the coefficients is not made again."""
PROBE_SDS = 3.0
"""Further on by so many sds a quadratic falls 4.5 nats, and a one-sided likelihood not at all."""
PROBE_NATS = 1.5
"""A third of that fall is more than the skew of a likelihood with a maximum accounts for."""
EXPANSION_SDS = 3.5
"""A likelihood that is not quadratic is expanded with each term's log sd this far above its median.

Where a level separates the outcomes the likelihood is one-sided, and its curvature falls as the prior
widens. A quadratic made at the median would be too narrow at larger scales, and the weights unbounded.
"""
BLOCK_CELLS = 2**20
"""The numbers that a block of points may hold, so that it stays in the processor's cache."""
UNINFORMED = 1e-10
"""The least share of a direction's posterior precision that rounding lets us credit to the rows."""
FARTHEST = 200.0
"""The square of a scale whose log is beyond this could overflow. Its prior has no mass there."""


@dataclass(frozen=True, eq=False)
class ScaledPosterior:
    """The joint posterior of the nuisance coordinates, the terms' scales and the coefficients."""

    prior: ScaledPrior
    conditional: CoefficientConditional
    mode: NuisanceMode
    """The mode of the nuisance coordinates, with each term's sd at its median."""
    transport: Transport
    """The map from standard normals to the log of each term's sd."""

    @classmethod
    def of(cls, prior: ScaledPrior, conditional: CoefficientConditional) -> Self | Unavailable:
        """Fit the coordinates by turns, starting from the reference prior."""
        logs = np.log(prior.reference[1][prior.starts])
        posterior = cls(prior, conditional, conditional.modes[0], Transport(logs[:, None] + KNOTS))
        if conditional.is_exact:
            posterior = posterior._recentred()
        for _ in range(ROUNDS):
            posterior = posterior._with_transport()
            if not conditional.is_exact and posterior._quadratic_holds:
                break
            posterior = posterior._recentred()
            if conditional.is_exact:
                posterior = posterior._with_mode()
        posterior = posterior._with_transport()
        if not conditional.is_exact:
            posterior = posterior._with_mode()
        if not np.isfinite(posterior.values(posterior.centre[None])[0]):
            return Unavailable("the search for the posterior's mode did not settle")
        return posterior

    # The density

    @property
    def centre(self) -> Array:
        """The point with the nuisance coordinates at their mode, and all else at its median."""
        return np.append(self.mode.nuisance, np.zeros(self._normals))

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a point takes."""
        curvature = self._central.curvature
        return self.conditional.cost + curvature.cost + 150.0 * len(self.transport.quantiles)

    def values(self, points: Array) -> Array:
        """Return the log density at each point. The density integrates to the evidence."""
        with np.errstate(all="ignore"):
            blocks = [
                where_factorisable(self._log_density, block) for block in self._blocks(points)
            ]
        values = np.concatenate(blocks)
        return np.where(
            (np.abs(points).max(axis=1) < FARTHEST) & ~np.isnan(values), values, -np.inf
        )

    def draws(self, points: Array, rng: np.random.Generator | None) -> dict[str, Array]:
        """Return every variable. What is integrated out is drawn or, without `rng`, at its mode."""
        parts = [self._variables(block, rng) for block in self._blocks(points)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def batched(self) -> Batched:
        """Describe the posterior for the importance engine."""
        from scipy.linalg import block_diag

        tuned = replace(self, conditional=self.conditional.for_sampling())

        def shortcuts(rng: np.random.Generator) -> Iterator[Batched]:
            for approximation in tuned.conditional.shortcuts(rng):
                cheaper = replace(self, conditional=approximation)
                yield replace(whole, log_density=cheaper.values, cost=cheaper.cost)

        main = self.centre, block_diag(self.mode.root, np.eye(self._normals))
        whole = Batched(
            tuned.values,
            [main, *map(self._rival, self.conditional.modes[1:])],
            lambda points: tuned.draws(points, None),
            self.cost,
            latent=tuned.draws,
            trailing=self.conditional.trailing,
        )
        if not self.prior.groups:
            return replace(whole, shortcuts=shortcuts)
        groups = zip(self.prior.groups, self.prior.group_places, strict=True)
        logs = np.concatenate([places[0] + np.arange(term.width) for term, places in groups])
        coarse = list(shortcuts(np.random.default_rng(0)))  # which for groups draw nothing
        return with_surrogates(whole, coarse, logs)

    def information(self) -> tuple[Array, Array]:
        """Return the likelihood's precision of each coefficient, and that times its estimate."""
        mean, root = self._moments(self.mode.nuisance, self.transport.medians)
        sds = self.prior.sds(self.transport.medians[None])[0]
        posterior = 1 / np.sum(root**2, axis=1)
        size = len(sds)
        precision = np.maximum(posterior[:size] - sds**-2, UNINFORMED * posterior[:size])
        return precision, (posterior * mean)[:size] - self.prior.reference[0] / sds**2

    def _log_density(self, points: Array) -> Array:
        nuisance, log_sds, log_jacobian, normals, trailing = self._split(points)
        quadratics = self.conditional.quadratics(nuisance)
        sds = self.prior.sds(log_sds)
        gaussians = self._gaussians(quadratics, sds)
        origin = self.conditional.origin
        total = log_half_cauchy(log_sds - self.prior.log_units(nuisance)).sum(axis=1) + log_jacobian
        total += self.prior.log_ratio_of_groups(nuisance) - gaussians.log_det
        if quadratics.log_density is None:  # the integral is the height at the mean, times a volume
            b = origin + gaussians.place(0.0)
            rest = quadratics.at(b - origin) + len(origin) * LOG_2PI / 2
        else:
            b = origin + gaussians.place(normals)
            rest = quadratics.log_density(b, trailing)
        means = self.prior.reference[0]
        return total + rest + normal_log_density(b[:, : len(means)], means, sds).sum(axis=1)

    def _variables(self, points: Array, rng: np.random.Generator | None) -> dict[str, Array]:
        nuisance, log_sds, _, normals, trailing = self._split(points)
        origin = self.conditional.origin
        if self.conditional.is_exact:
            normals = (rng.standard_normal if rng else np.zeros)((len(points), len(origin)))
        gaussians = self._gaussians(self.conditional.quadratics(nuisance), self.prior.sds(log_sds))
        draws = self.conditional.draws(nuisance, origin + gaussians.place(normals), trailing, rng)
        return draws | {"term_scale": np.exp(log_sds - self.prior.log_units(nuisance))}

    def _split(self, points: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Return the nuisance, the terms' log sds, their log Jacobian, b's normals and the trailing ones."""
        ends = len(self.mode.nuisance) + np.array([0, len(self.transport.quantiles), self._normals])
        nuisance, of_terms, normals, trailing = np.hsplit(points, ends)
        return nuisance, *self.transport(of_terms), normals, trailing

    def _gaussians(self, quadratics: Quadratics, sds: Array) -> Gaussians:
        """Return the posteriors of b - origin under priors with these (points, coefficients) sds."""
        origin = self.conditional.origin
        means = self.prior.reference[0]
        precisions = np.zeros((len(sds), len(origin)))  # which any cutpoints keep
        precisions[:, : len(means)] = sds**-2
        pulls = quadratics.slopes - precisions * (
            origin - np.pad(means, (0, len(origin) - len(means)))
        )
        return Gaussians.of(quadratics.curvature, quadratics.weights, precisions, pulls)

    def _blocks(self, points: Array) -> list[Array]:
        step = max(1, BLOCK_CELLS // (self._central.curvature.cells + self.conditional.cells))
        return [points[start : start + step] for start in range(0, len(points), step)]

    @property
    def _normals(self) -> int:
        """The number of coordinates that follow the nuisance ones, all about standard normal."""
        sampled = 0 if self.conditional.is_exact else len(self.conditional.origin)
        return len(self.transport.quantiles) + sampled

    # Fitting the coordinates

    @cached_property
    def _central(self) -> Quadratics:
        """The quadratic at the mode of the nuisance coordinates."""
        return self.conditional.quadratics(self.mode.nuisance[None])

    def _moments(self, nuisance: Array, log_sds: Array) -> tuple[Array, Array]:
        """Return the mean of b given the scales, and the root of its covariance that points multiply."""
        is_central = nuisance is self.mode.nuisance
        quadratics = self._central if is_central else self.conditional.quadratics(nuisance[None])
        gaussians = self._gaussians(quadratics, self.prior.sds(log_sds[None]))
        origin = self.conditional.origin
        root = replace(gaussians, whitened=0 * gaussians.whitened).place(np.eye(len(origin))).T
        return origin + gaussians.place(0.0)[0], root

    def _with_transport(self) -> Self:
        """Refit the map of each term's scale, by sweeps that hold the others at their medians."""
        transport, logs = self.transport, self.transport.medians
        for _ in range(SWEEPS if len(logs) > 1 else len(logs)):
            transport = self._given_the_others(logs)
            logs = transport.medians
        return replace(self, transport=transport)

    def _given_the_others(self, log_sds: Array) -> Transport:
        """Each term's posterior of its log sd, with the other terms' at these values.

        With its own prior taken out, the rows measure a term along independent axes, each with a
        precision h and a z-score. A variance v then has the likelihood
        prod (1 + v h)^(-1/2) exp(-z^2 / (2 (1 + v h))).
        """
        mean, root = self._moments(self.mode.nuisance, log_sds)
        precisions, squares = [], []
        for start, term, log_sd in zip(
            self.prior.starts, self.prior.scaling.terms, log_sds, strict=True
        ):
            place = slice(start, start + term.width)
            axes, sds, _ = np.linalg.svd(root[place], full_matrices=False)
            precisions.append(np.maximum(sds**-2 - np.exp(-2 * log_sd), UNINFORMED * sds**-2))
            squares.append((mean[place] @ axes / sds**2) ** 2 / precisions[-1])
        precision = np.concatenate(precisions)[:, None]
        square = np.concatenate(squares)[:, None]
        owners = self.prior.owners[self.prior.owners != UNSCALED]
        log_units = self.prior.log_units(self.mode.nuisance[None]).T

        def log_density(log_taus: Array) -> Array:
            spreads = 1 + np.exp(2 * (log_taus + log_units))[owners] * precision
            firsts = np.searchsorted(owners, np.arange(len(log_sds)))
            deviances = np.add.reduceat(np.log(spreads) + square / spreads, firsts)
            return log_half_cauchy(log_taus) - deviances / 2

        return Transport(Transport.of(log_density, len(log_sds)).quantiles + log_units)

    @property
    def _expansion_log_sds(self) -> Array:
        """The terms' log sds under which the quadratic should be made."""
        sds = 0.0 if self.conditional.is_exact else EXPANSION_SDS
        return self.transport(np.full((1, len(self.transport.quantiles)), sds))[0][0]

    @property
    def _quadratic_holds(self) -> bool:
        """Whether it fits the likelihood where the scales move the coefficients, and beyond that."""
        nuisance = self.mode.nuisance
        before = self.conditional.expanded_at
        after, root = self._moments(nuisance, self._expansion_log_sds)
        distance = np.linalg.norm(np.linalg.solve(root, after - before)) or 1.0
        points = np.array([before, after, after + PROBE_SDS * (after - before) / distance])
        quadratics = self.conditional.quadratics(np.tile(nuisance, (3, 1)))
        assert quadratics.log_density
        with np.errstate(all="ignore"):
            gaps = quadratics.log_density(points, np.empty((3, 0)))
        gaps -= quadratics.at(points - self.conditional.origin)
        return bool(np.ptp(gaps[:2]) < QUADRATIC_NATS and np.ptp(gaps[1:]) < PROBE_NATS)

    def _recentred(self) -> Self:
        """Remake the quadratic at the mean of b. If that fails, the last one is still a valid guide."""
        logs = self._expansion_log_sds
        mean = self._moments(self.mode.nuisance, logs)[0]
        conditional = self.conditional.near(mean, self.prior.sds(logs[None])[0])
        if isinstance(conditional, Unavailable):
            return self
        mode = self.mode if conditional.is_exact else conditional.modes[0]
        return replace(self, conditional=conditional, mode=mode)

    def _with_mode(self) -> Self:
        """Move the leading nuisance coordinates to their mode, with the coefficients integrated out."""
        if not (count := self.conditional.searched):
            return self
        centre = self.centre

        def values(leading: Array) -> Array:
            return self.values(np.hstack([leading, np.tile(centre[count:], (len(leading), 1))]))

        if not (peak := climb_by_values(values, centre[:count], MODE_TOLERANCE)).converged:
            return self
        rest = self.mode.root[count:]
        root = np.zeros(self.mode.root.shape)
        root[:count, :count] = peak.root
        root[count:, count:] = np.linalg.cholesky(rest @ rest.T)
        return replace(
            self, mode=NuisanceMode(np.append(peak.point, self.mode.nuisance[count:]), root)
        )

    def _rival(self, mode: NuisanceMode) -> tuple[Array, Array]:
        """Express another mode as a point of these coordinates, with a root of its covariance."""
        from scipy.linalg import block_diag

        if mode.coefficients is None:
            point = np.append(mode.nuisance, np.zeros(self._normals))
            return point, block_diag(mode.root, np.eye(self._normals))
        owners = self.prior.owners
        terms = range(len(self.transport.quantiles))
        sizes = np.array([np.sqrt(np.mean(mode.coefficients[owners == t] ** 2)) for t in terms])
        of_terms = self.transport.normals_of(np.log(sizes))
        mean, root = self._moments(mode.nuisance, self.transport(of_terms[None])[0][0])
        point = np.concatenate(
            [mode.nuisance, of_terms, np.linalg.solve(root, mode.coefficients - mean)]
        )
        spread = np.linalg.solve(root, np.asarray(mode.coefficient_root))
        return point, block_diag(mode.root, np.eye(len(terms)), spread)
