"""A regression with group effects or smooths."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.default_priors.defaults import Defaults
from bayesmodels.catalogue.regression.groups import terms as random_terms
from bayesmodels.catalogue.regression.groups.general import MOST_OTHERS, GeneralMarginal
from bayesmodels.catalogue.regression.groups.held_out import IntegratedFactor, in_new_groups
from bayesmodels.catalogue.regression.groups.information import level_derivatives
from bayesmodels.catalogue.regression.groups.marginal import MarginalPosterior, largest_factor
from bayesmodels.catalogue.regression.groups.normal import NormalMarginal
from bayesmodels.catalogue.regression.groups.quadrature import NODE_COUNTS
from bayesmodels.catalogue.regression.groups.terms import GroupTerm
from bayesmodels.catalogue.regression.groups.unequal import UnequalNoiseMarginal
from bayesmodels.catalogue.regression.priors import Shrinkage
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.catalogue.regression.responses import NORMAL, Response
from bayesmodels.catalogue.regression.solvers import optima
from bayesmodels.core.arrays import Array, Draws, Point, Rows, as_draws, blocks, count_draws, take
from bayesmodels.core.records import field_values
from bayesmodels.data.grouped_rows import GroupedRows
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, MethodError, listing
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import Density, Description, Objective, Optimum, Predictive

if TYPE_CHECKING:
    import pymc as pm

NEW_GROUPS = 1000
"""How many a point estimate draws for each group that it has not seen."""
VANISHED = 1e-3
NODES = 15


@dataclass(frozen=True, eq=False)
class GroupedRegression(Regression):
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

        own = random_terms.complete_priors(rest, data, unit)
        for name in rest:
            if name.startswith(("sd_", "corr_", "effect_")):
                known = [
                    each
                    for term in random_terms.group_terms(data, own)
                    for each in term.variables
                    if each.startswith(("sd_", "corr_", "effect_"))
                ]
                raise DataError(
                    f"The prior names {name!r}, not a variable here. The terms have {listing(known, 9)}."
                )
        stated = rest if isinstance(prior, Mapping) else prior
        found = super().checked(data, family, stated, hyper, defaults=defaults, centers=centers)
        return replace(found, prior=dict(found.prior) | own)

    # What it is made of

    @cached_property
    def random(self) -> list[GroupTerm]:
        return random_terms.group_terms(self.data, self.prior)

    @property
    def merged(self) -> GroupedRows:
        return self.data

    @cached_property
    def marginal(self) -> MarginalPosterior | str:
        """The posterior with effects integrated out, or the reason that it cannot be had."""
        if reason := self.surface.unsuited:
            return reason
        shared = self.coordinates, self.data, self.random
        plain = self.surface.peaks[0].point
        if self._is_normal and self._parts == {"mean"}:
            return NormalMarginal(*shared, largest_factor(self.random), plain)
        found = GeneralMarginal(*shared, self._integrated, plain)
        if sum(term.size for term in found.others) > MOST_OTHERS:
            return f"it has over {MOST_OTHERS} effects outside its largest factor"
        try:
            found = found.fitted()
        except np.linalg.LinAlgError:
            return "the search for the posterior's mode broke down"
        if self._is_normal and any(t.design.part == "mean" for t in found.others):
            return UnequalNoiseMarginal(*shared, found.largest, plain, found)
        return found

    @property
    def _is_normal(self) -> bool:
        """Whether the response is, with a sigma to learn, and the prior of `coef` too."""
        prior = self.structure.coef
        fixed = isinstance(prior, Shrinkage) and prior.spread.fixed_sd
        return bool(
            self.response is NORMAL
            and self.structure.free
            and (fixed or isinstance(prior, priors.Normal | priors.Flat))
        )

    @property
    def _parts(self) -> set[str]:
        return {each.part for each in self.predictors} | {term.design.part for term in self.random}

    @cached_property
    def _integrated(self) -> GroupTerm | None:
        return largest_factor(self.random, 20 if self.response is NORMAL else max(NODE_COUNTS))

    # The contract

    @cached_property
    def description(self) -> Description:
        plain, terms = Regression.description.func(self), self.random  # type: ignore[attr-defined]
        variables = {name: dims for term in terms for name, dims in term.variables.items()}
        written = " and ".join(term.design.written.text for term in terms)
        known = [term.design.name for term in terms if not term.design.is_smooth]
        return replace(
            plain,
            equation=f"{plain.equation}, plus normal effects for {written}",
            variables={**plain.variables, **variables},
            coords={
                **plain.coords,
                **{dim: each for term in terms for dim, each in term.coords.items()},
            },
            n_parameters=plain.n_parameters + sum(term.covariance.size for term in terms),
            latent=tuple(name for name in variables if not name.startswith(("sd_", "corr_"))),
            predicted=f"It scores a new row of a known group of {listing(known)}." * bool(known),
        )

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.regression import model
        from bayesmodels.catalogue.regression.groups.model import shifts
        from bayesmodels.symbolic.transforms import Whitening

        start = self._start
        frames = {
            name: Whitening(start[name], *each)
            for name, each in optima.transforms(self.surface).items()
        }
        information = [self.derivatives(term, start)[1] for term in self.random]
        return model.build(self, frames, start, shifts=partial(shifts, self.random, information))

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        """Given the effects of known groups. Those of new ones are integrated out."""
        if self.data.weights is not None:
            distinct, kinds = np.unique(self.data.cases[rows], return_inverse=True)
            return self._log_densities(draws, self.data.take(distinct))[:, kinds]
        return self._log_densities(draws, self.data.take(rows))

    def _log_densities(self, draws: Draws, some: GroupedRows) -> Array:
        eta, own = self._known_arguments(draws, some)
        variance = np.zeros((count_draws(draws), len(some.y)))
        for term in (each for each in self.random if each.design.part == "mean"):
            if len(new := term.unseen(some)):
                variance[:, new] += np.sum(term.loadings(draws, some, new) ** 2, axis=2)
        if variance.any():
            return in_new_groups(self.response, some.y, eta, own, np.sqrt(variance))
        return self.response.log_density(some.y, eta, own)

    def left_out_log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        """A row may be all that informs its group's effects, so the largest factor's are integrated out."""
        if self._integrated is None:
            return self.log_likelihood(draws, rows)
        return self._factor.left_out(draws, self.data, self.data.cases[rows])

    @cached_property
    def repeats(self) -> tuple[Array, Array]:
        """In the order of the largest factor, so that a block of rows has few of its levels."""
        term, data = self._integrated, self.data
        codes = data.random_rows[term.place].codes if term else np.zeros(len(data.y))
        order = np.argsort(np.asarray(codes), kind="stable")
        return np.searchsorted(data.cases, order), np.argsort(order)[data.cases]

    def joint_log_likelihood(self, draws: Draws) -> Array:
        """With every effect integrated out."""
        if isinstance(marginal := self.marginal, NormalMarginal):
            parts = blocks(count_draws(draws), marginal.cells)
            return np.concatenate([marginal.log_likelihood(take(draws, part)) for part in parts])
        self._require_likelihood()
        return self._factor.log_likelihood(draws, self.data)

    def hiding(self, rows: Array) -> Self:
        """For a fit to these rows, the groups that have none of them are new."""
        seen, found = self.data.cases[rows], []
        for term, own in zip(self.random, self.data.random_rows, strict=True):
            known = own.codes is None or np.isin(own.codes, own.codes[seen])
            found.append(
                own
                if own.codes is None
                else replace(own, codes=own.codes + term.count * ~np.asarray(known))
            )
        return self.with_data(replace(self.data, random_rows=tuple(found)))

    def predictive(
        self,
        draws: Draws,
        new: Any = None,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
    ) -> Predictive:
        rows = self.rows_at(new, offset=offset, exposure=exposure, trials=trials)
        found = super().predictive(self.draws_for(draws, rows), new, offset, exposure, trials)
        assert isinstance(rows, GroupedRows)
        return replace(
            found, note=f"{found.note} {random_terms.prediction_note(self.random, rows)}".strip()
        )

    @property
    def density(self) -> Density:
        def batched() -> Any:
            return self.marginal if isinstance(self.marginal, str) else self.marginal.batched()

        cost = len(self.data.y) * (
            self.response.row_cost
            + sum(3 * each.columns.shape[1] for each in self.data.random_rows)
        )
        return Density(starts=self.starts, cost=lambda: cost, batched=batched)

    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        return [self._start]

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        """Of the likelihood with the effects integrated out, which are then at their own mode."""
        if objective == "mle":
            self._require_likelihood()
        if isinstance(marginal := self.marginal, str):
            return None
        best = marginal.best(objective)
        point = {
            name: each[0]
            for name, each in marginal.draws(best.point[None], None, objective).items()
        }
        typical = marginal.scales(marginal.peaks[0].point[None])
        edge = [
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
            f"The optimum of {listing(edge or ['the scales'])} lies on a boundary, where an sd is zero or a "
            "correlation is one, so one point is a poor summary. Use method='auto' for the whole posterior."
        )
        return Optimum(point, (doubt,) if edge or not best.converged else ())

    def widened(self, factor: float) -> Self:
        wider = super().widened(factor)
        own = {
            name: each.widened(factor)
            for name, each in self.prior.items()
            if name.startswith(("sd_", "effect_"))
        }
        return replace(wider, prior=wider.prior | own)

    # Any rows

    def draws_for(self, draws: Draws, rows: RegressionData) -> Draws:
        """A single point is repeated if it must stand for the spread of groups that it has not seen."""
        assert isinstance(rows, GroupedRows)
        if count_draws(draws) > 1 or not any(len(term.unseen(rows)) for term in self.random):
            return draws
        return {
            name: np.broadcast_to(each, (NEW_GROUPS, *each.shape[1:]))
            for name, each in draws.items()
        }

    def population(self, held: Collection[str], linear: bool) -> list[tuple[float, Regression]]:
        """Groups are averaged over their distribution, by quadrature, unless their columns are `held`."""
        averaged = tuple(term.place for term in self.random if term.is_averaged(held))
        return self._quadrature(averaged, 1 if linear or not averaged else NODES)

    def over_new_groups(self, rows: RegressionData) -> list[tuple[float, Regression]]:
        assert isinstance(rows, GroupedRows)
        if any(len(term.unseen(rows)) for term in self.random if term.design.part == "mean"):
            return self._quadrature((), NODES)
        return [(1.0, self)]

    def _quadrature(self, averaged: tuple[int, ...], count: int) -> list[tuple[float, Regression]]:
        """A model at each Gauss-Hermite node, with its weight."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(count)
        shared = field_values(self)
        return [
            (w / weights.sum(), _AtQuantile(**shared, averaged=averaged, z=z))
            for z, w in zip(nodes, weights, strict=True)
        ]

    def smaller(self, term: str) -> tuple[RegressionData, Any]:
        data, stated = super().smaller(term)
        kept = {
            each.design.name
            for each in self.random
            if isinstance(data, GroupedRows) and each.design in data.random
        }
        for each in self.random:
            if each.design.name not in kept:
                own = {name: stated.pop(name) for name in each.variables if name in stated}
                smaller = next(
                    (d for d in getattr(data, "random", ()) if d.name == each.design.name), None
                )
                stated |= random_terms.restricted_priors(own, each, smaller) if smaller else {}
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
        return super()._arguments(
            draws, rows, self._shifts(draws, rows, self.random, ("mean", "noise", "zeros"))
        )

    def _known_arguments(
        self, draws: Draws, rows: GroupedRows, but: GroupTerm | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Without what new groups add to the mean, and without one term."""
        terms = [term for term in self.random if term is not but]
        return super()._arguments(draws, rows, self._shifts(draws, rows, terms, ("noise", "zeros")))

    def _shifts(
        self, draws: Draws, rows: GroupedRows, terms: Sequence[GroupTerm], drawn: Sequence[str]
    ) -> dict[str, Array]:
        """By part. New groups are `drawn` in some."""
        found: dict[str, Array] = {}
        for term in terms:
            shift, part = term.shift(draws, rows), term.design.part
            if part in drawn and len(new := term.unseen(rows)):
                shift[:, new] = term.new_shift(draws, rows, new)
            found[part] = shift + found[part] if part in found else shift
        return found

    @cached_property
    def _factor(self) -> IntegratedFactor:
        term = self._integrated
        assert term
        nodes = 1 if self.response is NORMAL else NODE_COUNTS[term.width][2]
        nodes = (
            self.marginal.finer
            if isinstance(self.marginal, GeneralMarginal) and self.response is not NORMAL
            else nodes
        )
        return IntegratedFactor(
            term, self.response, partial(self._known_arguments, but=term), nodes
        )

    def _require_likelihood(self) -> None:
        exact = self._is_normal and self._parts == {"mean"}
        if not (exact or self.random == [self._integrated]) or isinstance(self.marginal, str):
            raise MethodError(
                "The maximum likelihood integrates every effect out, which needs a plain normal response "
                "or a single grouping factor. Use method='auto', and compare by the evidence or LOO."
            )

    def derivatives(self, term: GroupTerm, point: Point) -> tuple[Array, Array]:
        """The likelihood's slope and curvature in each level's effects."""
        data, draws, part = self.data, as_draws(point), term.design.part
        shifts = self._shifts(draws, data, self.random, ())

        def moved(step: float) -> Array:
            own = Regression._arguments(self, draws, data, shifts | {part: shifts[part] + step})
            return self.response.log_density(data.y, *own)[0] * data.frequencies

        in_units = part == "mean" and self.response.link_name == "identity"
        return level_derivatives(
            term, data, moved, 0.01 * (float(point["sigma"]) if in_units else 1)
        )

    @cached_property
    def _start(self) -> dict[str, Array]:
        """A central value of every variable."""
        if not isinstance(marginal := self.marginal, str):
            return {
                name: each[0]
                for name, each in marginal.draws(marginal.peaks[0].point[None], None).items()
            }
        rough = MarginalPosterior(
            self.coordinates, self.data, self.random, None, self.surface.peaks[0].point
        )
        scales = {name: each[0] for name, each in rough.scales(rough.starts[0][None]).items()}
        effects = {term.effect: np.zeros((term.count, term.width)) for term in self.random}
        return optima.starts(self.surface)[0] | scales | effects


@dataclass(frozen=True, eq=False)
class _AtQuantile(GroupedRegression):
    """With what unknown groups add to each row's mean fixed at `z` of its standard deviations.

    Those are all the groups of the `averaged` terms, and the new groups of the others.
    """

    averaged: tuple[int, ...] = ()
    z: float = 0.0

    def _arguments(
        self, draws: Draws, rows: RegressionData, shifts: Mapping[str, Array] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        assert isinstance(rows, GroupedRows)
        known = [term for term in self.random if term.place not in self.averaged]
        shifts = self._shifts(draws, rows, known, ("noise", "zeros"))
        variance = np.zeros((count_draws(draws), len(rows.y)))
        for term in (term for term in self.random if term.design.part == "mean" and self.z):
            unknown = term.unseen(rows) if term in known else np.arange(len(rows.y))
            if len(unknown):
                variance[:, unknown] += np.sum(term.loadings(draws, rows, unknown) ** 2, axis=2)
        shifts["mean"] = shifts.get("mean", 0.0) + self.z * np.sqrt(variance)
        return Regression._arguments(self, draws, rows, shifts)
