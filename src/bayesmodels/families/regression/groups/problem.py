"""A regression with group effects or smooths.

A *part* is one linear predictor: that of the "mean", the "noise" or the "zeros". A term's *shifts*
are what its effects add to each row of its part. A *case* is one observation, so a row of weight
three is three cases. `surface` and `plain` belong to the regression without any group terms.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Point, Rows, as_draws, blocks, count_draws, take
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError, MethodError, listing
from bayesmodels.families.regression.default_priors.defaults import Defaults
from bayesmodels.families.regression.description import describe
from bayesmodels.families.regression.groups import left_out_surface
from bayesmodels.families.regression.groups import terms as random_terms
from bayesmodels.families.regression.groups.held_out import IntegratedFactor, in_new_groups
from bayesmodels.families.regression.groups.information import level_derivatives
from bayesmodels.families.regression.groups.shifts import PARTS, group_shifts, new_group_variance
from bayesmodels.families.regression.groups.solver.corrected import CorrectedMarginal
from bayesmodels.families.regression.groups.solver.design import largest_factor
from bayesmodels.families.regression.groups.solver.level_rule import LevelRule
from bayesmodels.families.regression.groups.solver.marginal import MarginalPosterior
from bayesmodels.families.regression.groups.solver.normal import NormalMarginal
from bayesmodels.families.regression.groups.solver.quadrature import NODE_COUNTS
from bayesmodels.families.regression.groups.solver.several_modes import SeveralModes
from bayesmodels.families.regression.groups.solver_choice import (
    integrates_exactly,
    solved,
    unsolved,
)
from bayesmodels.families.regression.groups.terms import GroupTerm
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.responses import NORMAL, Response
from bayesmodels.families.regression.solvers import optima
from bayesmodels.numerics.marginals import Interleaved, Marginals
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import (
    Batched,
    Density,
    Description,
    Objective,
    Optimum,
    Predictive,
    Unavailable,
)

if TYPE_CHECKING:
    import pymc as pm

NEW_GROUPS = 1000
"""A point estimate is repeated this often, so that its predictive covers the spread of new groups."""
VANISHED = 1e-3
"""An sd whose optimum is under this share of its value at the posterior mode has gone to zero."""
NODES = 15
"""The Gauss-Hermite nodes for a mean over new groups. Each costs one evaluation of the mean."""
DIFFERENCE_STEP = 0.01
"""The step of the differences in a linear predictor, in sigmas if it is in the units of y."""
SHOWN = ("sd_", "corr_", "range_")
"""The prefixes of a group term's variables that a summary shows."""
TERM_VARIABLES = (*SHOWN, "effect_")
"""The prefixes of a group term's variables that can be given a prior."""


@dataclass(frozen=True, eq=False)
class GroupedRegression(Regression):
    """A regression whose linear predictors also have normal effects, by group or along a smooth."""

    data: GroupedRows

    @classmethod
    def checked(
        cls,
        data: RegressionData,
        family: Response,
        prior: Any,
        hyper: Hyper = "integrate",
        *,
        defaults: Defaults | None = None,
        centers: Mapping[str, Array] | None = None,
    ) -> Self:
        assert isinstance(data, GroupedRows)
        if family.outcome == "unordered":
            raise DataError(
                "family='categorical' takes no group terms or smooths. For a curve, use bs(x, df=5)."
            )
        rest = dict(prior) if isinstance(prior, Mapping) else {}

        def unit(part: str) -> float:
            return family.default_priors(data).eta_unit if part == "mean" else 1.0

        term_priors = random_terms.complete_priors(rest, data, unit)
        for name in rest:
            if name.startswith(TERM_VARIABLES):
                known = [
                    variable
                    for term in random_terms.group_terms(data, term_priors)
                    for variable in term.variables
                    if variable.startswith(TERM_VARIABLES)
                ]
                raise DataError(
                    f"The prior names {name!r}, not a variable here. The terms have {listing(known, 9)}."
                )
        stated = rest if isinstance(prior, Mapping) else prior
        problem = super().checked(data, family, stated, hyper, defaults=defaults, centers=centers)
        return replace(problem, prior=dict(problem.prior) | term_priors)

    # What it is made of

    @cached_property
    def random(self) -> list[GroupTerm]:
        """The group terms and smooths, with their priors."""
        return random_terms.group_terms(self.data, self.prior)

    @property
    def merged(self) -> GroupedRows:
        """The rows as they are, since equal rows may be in different groups."""
        return self.data

    @cached_property
    def marginal(self) -> MarginalPosterior | Unavailable:
        """The posterior with effects integrated out, or the reason that it cannot be had."""
        return solved(self, self.random, self._integrated)

    @cached_property
    def _integrated(self) -> GroupTerm | None:
        """The grouping factor whose effects are integrated out level by level, if there is one."""
        if self.response is NORMAL:
            return largest_factor(self.random)
        return largest_factor(self.random, max(NODE_COUNTS))

    @property
    def _central_point(self) -> dict[str, Array]:
        """A central value of every variable, from the mode if a solver has found it."""
        if not isinstance(marginal := self.marginal, Unavailable):
            draws = marginal.draws(marginal.peaks[0].point[None], None)
            return {name: values[0] for name, values in draws.items()}
        rough = self._rough_marginal
        scales = {name: values[0] for name, values in rough.scales(rough.starts[0][None]).items()}
        effects = {term.effect: np.zeros((term.count, term.width)) for term in self.random}
        return optima.starts(self.surface)[0] | scales | effects

    @property
    def _rough_marginal(self) -> MarginalPosterior:
        """What gives the starting scales, where no solver suits the model."""
        return unsolved(self, self.random, self._integrated)

    # The contract

    @cached_property
    def description(self) -> Description:
        plain, terms = describe(self, *self.wording()), self.random
        variables = {name: dims for term in terms for name, dims in term.variables.items()}
        coords = {dim: labels for term in terms for dim, labels in term.coords.items()}
        written = " and ".join(dict.fromkeys(term.design.written.text for term in terms))
        factors = [term.design.name for term in terms if not term.design.is_smooth]
        scored = f"It scores a new row of a known group of {listing(factors)}."
        return replace(
            plain,
            equation=f"{plain.equation}, plus normal effects for {written}"
            if terms
            else plain.equation,
            variables={**plain.variables, **variables},
            coords={**plain.coords, **coords},
            n_parameters=plain.n_parameters + sum(term.covariance.size for term in terms),
            latent=(*plain.latent, *(name for name in variables if not name.startswith(SHOWN))),
            predicted=scored if factors else "",
        )

    def build(self) -> "pm.Model":
        from bayesmodels.families.regression import model
        from bayesmodels.families.regression.groups.model import shifts
        from bayesmodels.symbolic.transforms import Whitening

        start = self._central_point
        frames = {
            name: Whitening(start[name], *transform)
            for name, transform in optima.transforms(self.surface).items()
        }
        information = [self.derivatives(term, start)[1] for term in self.random]
        return model.build(self, frames, start, shifts=partial(shifts, self.random, information))

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        """Condition on the effects of known groups, and integrate out those of new ones."""
        if self.data.weights is not None:
            distinct, kinds = np.unique(self.data.cases[rows], return_inverse=True)
            return _log_densities(self, draws, self.data.take(distinct))[:, kinds]
        return _log_densities(self, draws, self.data.take(rows))

    def left_out_log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        """Integrate out the largest factor or a surface, since one row may be all that informs an effect."""
        data = self.data
        if self._integrated:
            return _integrated_factor(self).left_out(draws, data, data.cases[rows])
        surfaces = [
            term for term in self.random if left_out_surface.follows_single_rows(term, data)
        ]
        if surfaces and self.response is NORMAL and not data.parts:
            arguments = partial(known_arguments, self, without=surfaces[0])
            return left_out_surface.left_out(surfaces[0], arguments, draws, data, data.cases[rows])
        return self.log_likelihood(draws, rows)

    @cached_property
    def repeats(self) -> tuple[Array, Array]:
        """The rows in the order of the largest factor, so that a block of them has few of its levels."""
        term, data = self._integrated, self.data
        codes = data.random_rows[term.place].codes if term else np.zeros(len(data.y))
        order = np.argsort(np.asarray(codes), kind="stable")
        return np.searchsorted(data.cases, order), np.argsort(order)[data.cases]

    def joint_log_likelihood(self, draws: Draws) -> Array:
        """Return the log likelihood of all the rows, with every effect integrated out."""
        if isinstance(marginal := self.marginal, NormalMarginal):
            parts = blocks(count_draws(draws), marginal.cells)
            return np.concatenate([marginal.log_likelihood(take(draws, part)) for part in parts])
        _require_likelihood(self)
        return _integrated_factor(self).log_likelihood(draws, self.data)

    def hiding(self, rows: Array) -> Self:
        """Mark as new the groups that have none of these rows, for scoring a fit to them."""
        fitted, recoded = self.data.cases[rows], []
        for term, term_rows in zip(self.random, self.data.random_rows, strict=True):
            if (codes := term_rows.codes) is not None:
                is_new = ~np.isin(codes, codes[fitted])
                term_rows = replace(term_rows, codes=codes + term.count * is_new)
            recoded.append(term_rows)
        return self.with_data(replace(self.data, random_rows=tuple(recoded)))

    def predictive(self, draws: Draws, new: Any = None, **per_row: Any) -> Predictive:
        rows = self.rows_at(new, **per_row)
        predictive = super().predictive(self.draws_for(draws, rows), new, **per_row)
        assert isinstance(rows, GroupedRows)
        return replace(
            predictive,
            note=f"{predictive.note} {random_terms.prediction_note(self.random, rows)}".strip(),
        )

    @property
    def density(self) -> Density:
        def batched() -> Batched | Unavailable:
            return (
                self.marginal if isinstance(self.marginal, Unavailable) else self.marginal.batched()
            )

        cost = len(self.data.y) * (
            self.response.row_cost
            + sum(3 * rows.columns.shape[1] for rows in self.data.random_rows)
        )
        return Density(starts=self.starts, cost=lambda: cost, batched=batched)

    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        return [self._central_point]

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        """Maximise with the effects integrated out, and then put those at their conditional mode."""
        if objective == "mle":
            _require_likelihood(self)
        if isinstance(marginal := self.marginal, Unavailable):
            return None
        best = marginal.best(objective)
        point = {
            name: values[0]
            for name, values in marginal.draws(best.point[None], None, objective).items()
        }
        typical = marginal.scales(marginal.peaks[0].point[None])
        vanished = [
            f"sd_{term.design.name}"
            for term in self.random
            if np.any(
                np.diag(term.covariance.root(as_draws(point))[0])
                < VANISHED * np.diag(term.covariance.root(typical)[0])
            )
        ]
        if objective == "mle" and self.separation:
            return Optimum(
                point, (f"The likelihood has no maximum, as {self.separation}. Use method='auto'.",)
            )
        doubt = (
            f"The optimum of {listing(vanished or ['the scales'])} lies on a boundary, where an sd is "
            "zero or a correlation is one, so one point is a poor summary. Use method='auto' for the "
            "whole posterior."
        )
        return Optimum(point, (doubt,) if vanished or not best.converged else ())

    def widened(self, factor: float) -> Self:
        wider = super().widened(factor)
        term_priors = {
            name: prior.widened(factor)
            for name, prior in self.prior.items()
            if name.startswith(("sd_", "effect_"))
        }
        return replace(wider, prior=wider.prior | term_priors)

    # Any rows

    def draws_for(self, draws: Draws, rows: RegressionData) -> Draws:
        """Repeat a point estimate if it must represent the spread of groups that it has not seen."""
        assert isinstance(rows, GroupedRows)
        if count_draws(draws) > 1 or not any(len(term.unseen(rows)) for term in self.random):
            return draws
        return {
            name: np.broadcast_to(values, (NEW_GROUPS, *values.shape[1:]))
            for name, values in draws.items()
        }

    def population(self, held: Collection[str], linear: bool) -> list[tuple[float, Regression]]:
        """Average over each factor's distribution by quadrature, unless its columns are `held`."""
        averaged = tuple(term.place for term in self.random if term.is_averaged(held))
        return _at_nodes(self, averaged, 1 if linear or not averaged else NODES)

    def row_marginals(
        self,
        given: Callable[[Draws, RegressionData], Marginals],
        draws: Draws,
        rows: RegressionData,
        has_noise: bool = True,
    ) -> Marginals:
        """Work out the rows of known groups apart from those that are new in each factor.

        A new group brings the long tail of an sd, so a shortcut that is checked on other rows may
        fail for it.
        """
        assert isinstance(rows, GroupedRows)
        is_new = np.zeros((len(rows.y), len(self.random)), bool)
        for column, term in enumerate(self.random):
            is_new[term.unseen(rows), column] = True
        if np.all(is_new == is_new[:1]):
            return super().row_marginals(given, draws, rows, has_noise)
        kinds = np.unique(is_new, axis=0, return_inverse=True)[1]
        parts = [
            self.row_marginals(given, draws, rows.take(np.flatnonzero(kinds == kind)), has_noise)
            for kind in np.unique(kinds)
        ]
        return Interleaved(parts, kinds.repeat(len(rows.levels or ()) or 1))

    def over_new_groups(self, rows: RegressionData) -> list[tuple[float, Regression]]:
        assert isinstance(rows, GroupedRows)
        if any(len(term.unseen(rows)) for term in self.random if term.design.part == "mean"):
            return _at_nodes(self, (), NODES)
        return [(1.0, self)]

    def smaller(self, term: str) -> tuple[RegressionData, Any]:
        data, stated = super().smaller(term)
        designs = data.random if isinstance(data, GroupedRows) else ()
        remaining = {design.name: design for design in designs}
        for group in self.random:
            if group.design in designs:
                continue
            dropped = {name: stated.pop(name) for name in group.variables if name in stated}
            if narrower := remaining.get(group.design.name):  # it has lost only some columns
                stated |= random_terms.restricted_priors(dropped, group, narrower)
        return data, stated

    def without(self, term: str) -> Regression:  # type: ignore[override]
        data, prior = self.smaller(term)
        kind = GroupedRegression if isinstance(data, GroupedRows) else Regression
        smaller = kind.checked(data, self.response, prior)
        return replace(smaller, evidence_model=self.evidence_model)

    def _arguments(
        self, draws: Draws, rows: RegressionData, shifts: Mapping[str, Array] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        assert isinstance(rows, GroupedRows)
        return super()._arguments(draws, rows, group_shifts(self.random, draws, rows, PARTS))

    def derivatives(self, term: GroupTerm, point: Point) -> tuple[Array, Array]:
        """Return the log likelihood's slope and curvature in each level's effects, at one point.

        Their shapes are (levels, terms) and (levels, terms, terms).
        """
        return level_derivatives(term, self.data, *self.row_derivatives(term.design.part, point))

    def information_times(self, part: str, point: Point, rows: Array, changes: Array) -> Array:
        """Multiply (draws, rows) changes in a linear predictor by the information on it, at one point.

        The `rows` are an even sample, and are weighted to stand for all.
        """
        curvatures = self.row_derivatives(part, point)[1]
        return changes * curvatures[rows] * curvatures.sum() / max(curvatures[rows].sum(), 1e-300)

    def row_derivatives(self, part: str, point: Point) -> tuple[Array, Array]:
        """Return each row's weighted slope and curvature in a part's linear predictor, at one point."""
        data, draws = self.data, as_draws(point)
        shifts = group_shifts(self.random, draws, data, ())

        def moved(step: float) -> Array:
            shifted = shifts | {part: shifts[part] + step}
            eta, params = Regression._arguments(self, draws, data, shifted)
            return self.response.log_density(data.y, eta, params)[0] * data.frequencies

        step = DIFFERENCE_STEP * (float(self.response.eta_step(point)) if part == "mean" else 1.0)
        low, middle, high = map(moved, (-step, 0, step))
        return (high - low) / step / 2, np.maximum(2 * middle - low - high, 0) / step**2


@dataclass(frozen=True, eq=False)
class _AtQuantile(GroupedRegression):
    """The model in which unknown groups add exactly `z` of their sd to each row's predictor.

    Those are all the groups of the `averaged` terms, and the new groups of the others.
    """

    averaged: tuple[int, ...] = ()
    z: float = 0.0

    def _arguments(
        self, draws: Draws, rows: RegressionData, shifts: Mapping[str, Array] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        assert isinstance(rows, GroupedRows)
        known = [term for term in self.random if term.place not in self.averaged]
        shifts = group_shifts(known, draws, rows, ("noise", "zeros"))
        variance = new_group_variance(self.random if self.z else (), draws, rows, self.averaged)
        shifts["mean"] = shifts.get("mean", 0.0) + self.z * np.sqrt(variance)
        return Regression._arguments(self, draws, rows, shifts)


def _at_nodes(
    problem: GroupedRegression, averaged: tuple[int, ...], count: int
) -> list[tuple[float, Regression]]:
    """Return the model at each of `count` Gauss-Hermite nodes, with its weight."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    shared = {field.name: getattr(problem, field.name) for field in fields(GroupedRegression)}
    return [
        (weight / weights.sum(), _AtQuantile(**shared, averaged=averaged, z=z))
        for z, weight in zip(nodes, weights, strict=True)
    ]


def _require_likelihood(problem: GroupedRegression) -> None:
    """Raise an error unless every effect can be integrated out of the likelihood."""
    is_possible = integrates_exactly(problem, problem.random) or problem.random == [
        problem._integrated
    ]
    if not is_possible or isinstance(problem.marginal, Unavailable):
        raise MethodError(
            "The maximum likelihood integrates every effect out, which needs a plain normal response "
            "or a single grouping factor. Use method='auto', and compare by the evidence or LOO."
        )


def known_arguments(
    problem: GroupedRegression, draws: Draws, rows: GroupedRows, without: GroupTerm | None = None
) -> tuple[Any, dict[str, Any]]:
    """Return `eta` and `params`, leaving out what new groups add to the mean, and one term."""
    terms = [term for term in problem.random if term is not without]
    shifts = group_shifts(terms, draws, rows, ("noise", "zeros"))
    return Regression._arguments(problem, draws, rows, shifts)


def _log_densities(problem: GroupedRegression, draws: Draws, rows: GroupedRows) -> Array:
    """Return each row's log density, with new groups integrated out. Shape (draws, rows)."""
    eta, params = known_arguments(problem, draws, rows)
    variance = new_group_variance(problem.random, draws, rows)
    if variance.any():
        return in_new_groups(problem.response, rows.y, eta, params, np.sqrt(variance))
    return problem.response.log_density(rows.y, eta, params)


def _integrated_factor(problem: GroupedRegression) -> IntegratedFactor:
    """Return the largest factor, with enough quadrature nodes for scores."""
    term = problem._integrated
    assert term
    # Leaving a case out widens its level's posterior, so the fewest nodes of the ladder will not do.
    rule = LevelRule.ladder(problem.response, term.width)[0].finer
    if isinstance(marginal := problem.marginal, CorrectedMarginal | SeveralModes):
        rule = replace(rule, nodes=max(rule.nodes, marginal.modes[0].rule.nodes))
    else:  # no solver has tested the quadrature
        rule = rule.finer
    return IntegratedFactor(term, partial(known_arguments, problem, without=term), rule)
