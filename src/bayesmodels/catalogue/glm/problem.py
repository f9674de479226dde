"""A generalised linear model bound to its data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.glm.families import FAMILIES, Family
from bayesmodels.catalogue.glm.offsets import checked_rows, new_offset, predicted_offset
from bayesmodels.catalogue.glm.structure import Structure, completed, structure_of
from bayesmodels.catalogue.glm.surface import Rough, Surface
from bayesmodels.catalogue.regression.compressed import not_unique, refuse_flat_if_collinear
from bayesmodels.catalogue.regression.notes import extrapolation, undetermined
from bayesmodels.catalogue.regression.priors import (
    Shrinkage,
    refuse_improper_spread,
    within_support,
)
from bayesmodels.catalogue.regression.result import observed_response
from bayesmodels.core.arrays import Array, Draws, Point, Rows
from bayesmodels.core.marginals import Mixture
from bayesmodels.core.records import record
from bayesmodels.data.frames import as_frame
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, listing
from bayesmodels.problem import (
    Description,
    Objective,
    Observed,
    Optimum,
    Predictive,
    independent_rows,
)

if TYPE_CHECKING:
    import pymc as pm


@record("glm")
class GlmProblem:
    data: RegressionData
    family: str
    prior: Mapping[str, Any]
    anchor: priors.Standardized | None = None
    """For a `Ridge`: the default prior, which supplies that of the intercept."""
    offset_name: str | None = None
    """The column that the offset came from, if it was named."""

    @classmethod
    def checked(cls, data: RegressionData, family: Family, prior: Any, offset: Any) -> Self:
        """The problem, with its prior completed and checked."""
        defaults = family.default_priors(data, _offset(data))
        prior = completed(prior, family, defaults)
        anchor = defaults.shrinkage if isinstance(prior["coef"], priors.Ridge) else None
        problem = cls(data, family.name, prior, anchor, offset if isinstance(offset, str) else None)
        problem._refuse_improper_posterior()
        return problem

    @cached_property
    def structure(self) -> Structure:
        return structure_of(self.prior, self.anchor, self._family, len(self.data.terms))

    @cached_property
    def surface(self) -> Surface:
        return Surface(self.data, _offset(self.data), self._family, self.structure)

    @cached_property
    def description(self) -> Description:
        data, structure, notes = self.data, self.structure, self.data.notes
        eta = "X coef" if data.offset is None else "X coef + offset"
        equation = f"{data.response} ~ {self._family.equation.format(eta=eta)}"
        if self.anchor is not None and self.anchor.intercept is not None:
            equation += f", with {self.anchor.intercept} for X coef at the mean of X"
        if self.anchor and self._family.discrete and self.prior["coef"].noise_precision:
            notes += (f"Ridge's noise_precision is not used: {self.family} has no such noise.",)
        notes += undetermined(data)
        if len(data.terms) < len(data.y) and self._separation:
            notes += (f"Only a prior keeps the coefficients finite, as {self._separation}.",)
        stated = {"coef": structure.coef, **{s.name: s.prior for s in structure.scales}}
        improper = [name for name, prior in stated.items() if not getattr(prior, "proper", True)]
        names = [*structure.own, *(scale.name for scale in structure.scales if scale.shown)]
        return Description(
            name=f"{data.formula} ({self.family}{'' if data.offset is None else ', offset'})",
            equation=equation,
            variables={"coef": ("term",)} | dict.fromkeys(names, ()),
            n_parameters=self.surface.compressed.rank + len(structure.learned),
            coords={"term": data.terms},
            prior=self.prior,
            caption=data.coding.caption if data.coding else "",
            notes=notes,
            no_evidence=f"the prior of {listing(improper)} is improper" if improper else "",
        )

    @cached_property
    def observed(self) -> Observed:
        data = self.data
        if self._family.discrete:
            return Observed(data.y[:, None], data.index, (data.response,), discrete=True)
        return observed_response(data)

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.glm import model

        return model.build(self.surface, self._point(self._rough[0])["coef"], self._rough[0].root)

    def summed_log_likelihood(self, model: "pm.Model") -> Any:
        from bayesmodels.catalogue.glm.model import summed_log_likelihood

        return summed_log_likelihood(model, self.surface)

    @property
    def step_cost(self) -> float:
        return len(self.data.y) * (self._family.row_cost + len(self.data.terms))

    def mean_response(self, draws: Draws, matrix: Array | None = None) -> Array:
        """At the fitted rows or, with no offset, at those of `matrix`."""
        if matrix is None:
            return self._family.mean(draws["coef"] @ self.data.matrix.T + self.surface.offset)
        return self._family.mean(draws["coef"] @ matrix.T)

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        eta = draws["coef"] @ self.data.matrix[rows].T + self.surface.offset[rows]
        return self._family.log_density(self.data.y[rows], eta, self._own(draws))

    def predictive(self, draws: Draws, new: Any = None, offset: Any = None) -> Predictive:
        matrix, index = self.data.new_inputs(new)
        if new is None and offset is None:
            shifts = self.surface.offset
        else:
            indexed = new is None or as_frame(new, "the new data").indexed
            offset = new_offset(new, offset, self.data, self.offset_name)
            shifts = predicted_offset(offset, index, indexed)

        def given(draws: Draws, rows: slice) -> Mixture:
            eta = draws["coef"] @ matrix[rows].T + shifts[rows]
            return self._family.distribution(eta, self._own(draws))

        note = extrapolation(self.data, new)
        return independent_rows(index, self.data.response, given, draws, note=note)

    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        points = [self._point(rough) for rough in self._rough]
        if isinstance(prior := self.structure.coef, priors.StudentT):
            # A heavy-tailed prior far from the data can have a mode of its own.
            points.append({**points[0], "coef": within_support(prior, points[0]["coef"])[1]})
        return points

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        surface, with_prior = self.surface, objective == "map"
        if with_prior and not isinstance(self.structure.coef, Shrinkage):
            return None
        starts = self._rough if with_prior else self._starts(with_prior)
        if not with_prior and (reason := self._separation):
            doubt = f"The likelihood has no maximum, as {reason}. Use method='auto'."
            return Optimum(self._named(starts[0]), (doubt,))
        if not with_prior and (doubts := not_unique(surface.compressed, self.data.terms)):
            return Optimum(self._named(starts[0]), doubts)
        ends = [surface.climb(start, with_prior) for start in starts]
        _, best, lacking = max(ends, key=lambda end: end[0])
        doubt = (
            f"The optimum of {listing(lacking)} lies on a boundary or is unbounded, so one point "
            "is a poor summary. Use method='auto' for the whole posterior."
        )
        return Optimum(self._named(best), (doubt,) if lacking else ())

    def subset(self, rows: Array) -> Self:
        return replace(self, data=self.data.take(rows))

    def held_out(self, new: Any, y: Any = None, offset: Any = None) -> Self:
        rows = self.data.new_rows(new, y, new_offset(new, offset, self.data, self.offset_name))
        return replace(self, data=checked_rows(rows, self._family))

    def extended(self, new: Any, y: Any = None, offset: Any = None) -> Self:
        return replace(self, data=self.data.followed_by(self.held_out(new, y, offset).data))

    def widened(self, factor: float) -> Self:
        prior = {**self.prior, "coef": self.prior["coef"].widened(factor)}
        return replace(self, prior=prior, anchor=self.anchor and self.anchor.widened(factor))

    @property
    def _family(self) -> Family:
        return FAMILIES[self.family]

    def _own(self, draws: Draws) -> Point:
        return {name: draws[name][:, None] for name in self.structure.own}

    def _starts(self, with_prior: bool) -> list[Rough]:
        """Heavy tails can follow the outliers or leave them, so they get a start for each."""
        levels = (False,) if self._family.discrete else (True, False)
        return [self.surface.rough(with_prior, from_level) for from_level in levels]

    @cached_property
    def _rough(self) -> list[Rough]:
        self._refuse_improper_posterior()
        return self._starts(with_prior=True)

    def _named(self, rough: Rough) -> dict[str, Array]:
        own = self.structure.own
        shown = {s.name: rough.own[name] ** s.power for name, s in own.items() if s.shown}
        values = {"coef": self.surface.coef(rough.centred), **rough.own, **shown}
        return {name: np.asarray(value) for name, value in values.items()}

    def _point(self, rough: Rough) -> Point:
        """A value of every variable, where the prior allows it."""
        point, prior = self._named(rough), self.structure.coef
        if not isinstance(prior, Shrinkage):
            point["coef"] = within_support(prior, point["coef"])[0]
        elif prior.spread.shown:
            point[prior.spread.name] = prior.given_spread(point["coef"])[1][-1] ** -2
        return point

    @cached_property
    def _separation(self) -> str:
        terms = np.array(self.data.terms)[self.surface.separating]
        if not len(terms):
            return ""
        if np.ptp(self.data.y) == 0:
            return f"every value of {self.data.response!r} is the same"
        return f"{listing(terms)} can predict some outcomes with certainty (separation)"

    def _refuse_improper_posterior(self) -> None:
        refuse_improper_spread(self.structure.spread)
        if not isinstance(self.structure.coef, priors.Flat):
            return
        refuse_flat_if_collinear(self.surface.compressed, self.data.terms)
        if self._separation:
            raise DataError(
                f"With a flat prior the posterior is improper, as {self._separation}. Use a "
                "proper prior, such as the default."
            )


def _offset(data: RegressionData) -> Array:
    return np.zeros(len(data.y)) if data.offset is None else data.offset
