"""The density of a regression in NumPy: starts, optima and separation.

Nothing is compiled. Coefficients are "centred": those of the columns less their means.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.compressed import Compressed, compress
from bayesmodels.catalogue.regression.priors import Shrinkage
from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.catalogue.regression.structure import Structure
from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.regression import RegressionData
from bayesmodels.engines.modes import find_modes
from bayesmodels.numerics.factors import r_factor, row_blocks

MOST_STEPS = 60
STEP = 1e-4


@dataclass(frozen=True, eq=False)
class Rough:
    """A point near a mode."""

    centred: Array
    own: Point
    root: Array
    """An upper triangular root of the precision of `centred` there."""


@dataclass(frozen=True, eq=False)
class Surface:
    data: RegressionData
    family: Response
    structure: Structure

    @cached_property
    def compressed(self) -> Compressed:
        return compress(self.data)

    @cached_property
    def matrix(self) -> Array:
        return self.data.matrix - self.compressed.center

    @cached_property
    def offset(self) -> Array:
        return self.data.offsets

    def coef(self, centred: Array) -> Array:
        return np.append(centred[0] - self.compressed.center @ centred, centred[1:])

    def starts(self, with_prior: bool) -> list[Rough]:
        """Heavy tails can follow the outliers or leave them, so they get a start for each."""
        levels = (False,) if self.family.discrete else (True, False)
        return [self.rough(with_prior, from_level) for from_level in levels]

    def rough(self, with_prior: bool, from_level: bool = False) -> Rough:
        """Iteratively reweighted least squares, with the prior as a normal one.

        It starts from each row's own value or, `from_level`, from their median.
        """
        y, family = self.data.y, self.family
        eta = family.rough_eta(y)
        level = self.offset + np.median(eta - self.offset)
        own = self._own(level)
        eta, centred = level if from_level else eta, None
        for _ in range(MOST_STEPS):
            slope, weight = family.slope_and_weight(y, eta, own)
            rows, targets = self._normal_prior(centred, weight, with_prior)
            root, solved = self._least_squares(eta - self.offset, slope, weight, rows, targets)

            def log_density(
                at: Array, own: Point = own, prior: Array = np.c_[rows, targets]
            ) -> float:
                fit = family.log_density(y, self.matrix @ at + self.offset, own).sum()
                return float(fit - np.sum((prior @ np.append(at, -1)) ** 2) / 2)

            if centred is not None:
                lengths, before = 0.5 ** np.arange(30), log_density(centred)
                step = solved - centred
                step = step * next(
                    (t for t in lengths if log_density(centred + t * step) >= before), 0
                )
                solved = centred + step
                if np.linalg.norm(root @ step) < 1e-2:
                    break
            centred, eta = solved, self.matrix @ solved + self.offset
            own = self._own(eta)
        return Rough(solved, own, root)

    def climb(self, start: Rough, with_prior: bool) -> tuple[float, Rough, list[str]]:
        """The log density and place of the nearest maximum, and the variables that have none.

        The prior, if it counts, must be a `Shrinkage`: its spread is integrated out.
        """
        from scipy.linalg import solve_triangular

        learned, terms = self.structure.free, len(start.centred)
        frame = solve_triangular(start.root, np.eye(terms))
        first_eta = self.matrix @ start.centred + self.offset

        def own_at(logs: Array) -> Point:
            factors = dict(zip(learned, np.exp(logs), strict=True))
            return {name: value * factors.get(name, 1.0) for name, value in start.own.items()}

        def by_own(eta: Array, logs: Array) -> float:
            own = own_at(logs)
            prior = [s.named_log_prior(np.log(own[n])) for n, s in learned.items() if with_prior]
            return float(self.family.log_density(self.data.y, eta, own).sum() + sum(prior))

        def function(x: Array) -> tuple[float, Array]:
            move, logs = frame @ x[:terms], x[terms:]
            eta = first_eta + self.matrix @ move
            slope = self.family.slope_and_weight(self.data.y, eta, own_at(logs))[0] @ self.matrix
            value, steps = by_own(eta, logs), STEP * np.eye(len(logs))
            rest = [(by_own(eta, logs + h) - by_own(eta, logs - h)) / (2 * STEP) for h in steps]
            if with_prior:
                assert isinstance(self.structure.coef, Shrinkage)
                centred = start.centred + move
                rows, targets = self._shrinkage_rows(self.structure.coef, centred)
                value += self.structure.coef.log_density(self.coef(centred))
                slope = slope + (targets - rows @ centred) @ rows
            return value, np.append(slope @ frame, rest)

        with np.errstate(all="ignore"):
            modes = find_modes(function, [np.zeros(terms + len(learned))])
        if not modes:
            return -np.inf, start, ["coef"]
        (mode,), owners = modes, ["coef"] * terms + list(learned)
        x = mode.gaussian.mean
        lacking = [owners[i] for i in mode.flat] or ([] if mode.converged else owners)
        end = Rough(start.centred + frame @ x[:terms], own_at(x[terms:]), start.root)
        # A shape that runs away stops the search from settling in the other directions too.
        runaway = [name for name in lacking if name in self.family.shapes and end.own[name] > 1e5]
        return mode.value, end, list(dict.fromkeys(runaway or lacking))

    @cached_property
    def separating(self) -> Array:
        """Which columns make a direction along which the likelihood never falls."""
        from scipy.optimize import linprog

        side, none = self.family.open_side(self.data.y), np.zeros(len(self.data.terms), bool)
        if not side.any():
            return none
        fit = self.rough(with_prior=False)
        eta = self.matrix @ fit.centred + self.offset
        slope, weight = self.family.slope_and_weight(self.data.y, eta, fit.own)
        brake = self._normal_prior(None, weight, with_prior=False)
        move = self.matrix @ self._least_squares(0 * eta, slope, weight, *brake)[1]
        # After a Newton step the slopes are orthogonal to every column. If they keep their signs,
        # no such direction exists (Stiemke's lemma), and the costly test is not needed.
        if np.all((side * weight * move <= side * slope / 2)[side != 0]):
            return none
        unit = self.matrix / self.compressed.norms * np.sqrt(len(side))
        free, held = (side[:, None] * unit)[side != 0], unit[side == 0]
        held = r_factor([held])
        found = linprog(
            -free.sum(axis=0), -free, np.zeros(len(free)), held, np.zeros(len(held)), (-1, 1)
        )
        if not found.success or (free @ found.x).max() < 1e-5:
            return none
        used = np.abs(found.x) > 1e-6
        used[0] &= not (self.data.has_intercept and used[1:].any())
        return used

    def _own(self, eta: Array) -> Point:
        """Rough values of the family's parameters, where their priors allow them."""
        own = dict(self.family.rough_own(self.data.y, eta))
        for name, scale in self.structure.own.items():
            if not isinstance(scale.prior, priors.ScalarPrior):
                own[name] = np.array(scale.fixed_sd)
            elif not np.isfinite(scale.named_log_prior(np.log(own[name]))):
                own[name] = scale.prior.positive_quantile(0.5) ** (1 / scale.power)
        return own

    def _least_squares(
        self, fitted: Array, slope: Array, weight: Array, rows: Array, targets: Array
    ) -> tuple[Array, Array]:
        from scipy.linalg import solve_triangular

        size = np.sqrt(np.maximum(weight, 1e-300))
        working = size * fitted + slope / size
        blocks = (
            np.column_stack([size[part, None] * self.matrix[part], working[part]])
            for part in row_blocks(*self.matrix.shape)
        )
        factor = r_factor(chain([np.c_[rows, targets]], blocks))
        return factor[:-1, :-1], solve_triangular(factor[:-1, :-1], factor[:-1, -1])

    def _normal_prior(
        self, centred: Array | None, weight: Array, with_prior: bool
    ) -> tuple[Array, Array]:
        """(A, b) for a log prior of about -|A centred - b|^2 / 2."""
        prior, data = self.structure.coef, self.compressed
        if with_prior and isinstance(prior, Shrinkage) and centred is not None:
            return self._shrinkage_rows(prior, centred)
        if with_prior and isinstance(prior, priors.Normal | priors.StudentT):
            mean, sd = (prior.array(name, data.center.shape) for name in ("mu", "sigma"))
            if isinstance(prior, priors.StudentT) and centred is not None:
                nu = np.asarray(prior.nu)
                sd = np.sqrt((nu * sd**2 + (self.coef(centred) - mean) ** 2) / (nu + 1))
            rows = np.diag(1 / sd)
            rows[0] -= data.center / sd[0]
            return rows, mean / sd
        # Only a brake on each step, for directions that the data do not see.
        rows = np.diag(1e-6 * data.norms * np.sqrt(max(weight.mean(), 1e-300)))
        return rows, np.zeros(len(rows)) if centred is None else rows @ centred

    def _shrinkage_rows(self, prior: Shrinkage, centred: Array) -> tuple[Array, Array]:
        mean, sd = prior.conditional_normal(self.coef(centred))
        rows = prior.matrix / sd[:, None]
        rows[0] += (prior.center - self.compressed.center) / sd[0]
        return rows, mean / sd
