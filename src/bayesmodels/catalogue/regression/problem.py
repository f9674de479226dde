"""A regression: a design, a prior and a response family, bound to rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression import notes, offsets
from bayesmodels.catalogue.regression.compressed import Compressed, compress, not_unique
from bayesmodels.catalogue.regression.defaults import Defaults
from bayesmodels.catalogue.regression.priors import Shrinkage, within_support
from bayesmodels.catalogue.regression.responses import RESPONSES, Response
from bayesmodels.catalogue.regression.structure import Structure, by_name, completed, structure_of
from bayesmodels.catalogue.regression.surface import Rough, Surface
from bayesmodels.core.arrays import Array, Draws, Point, Rows
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, listing
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.named import Hyper, require_hyper
from bayesmodels.problem import (
    Density,
    Description,
    Objective,
    Observed,
    Optimum,
    Predictive,
    Problem,
    independent_rows,
)

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class Regression(Problem):
    data: RegressionData
    family: str
    prior: Any
    anchor: priors.Standardized | None = None
    """For a `Ridge`: the default prior, which supplies whatever that is silent about."""
    hyper: Hyper = "integrate"
    offset_name: str | None = None
    """The column that the offset came from, if it was named."""

    entry = "glm"

    @classmethod
    def checked(
        cls,
        data: RegressionData,
        family: Response,
        prior: Any,
        hyper: Hyper = "integrate",
        offset_name: str | None = None,
        defaults: Defaults | None = None,
    ) -> Self:
        """The problem, with its rows checked and its prior completed."""
        require_hyper(hyper)
        offsets.check_rows(data, family)
        defaults = defaults or family.default_priors(data)
        prior, anchor = completed(prior, family, defaults, cls.entry), None
        if isinstance(ridge := by_name(prior)["coef"], priors.Ridge):
            silent = data.has_intercept or ridge.noise_precision is None
            anchor = (
                defaults.shrinkage if silent else priors.Standardized(None, 1.0, None, 0.0, 1.0)
            )
        problem = cls(data, family.name, prior, anchor, hyper, offset_name)
        problem.refuse_improper_posterior()
        return problem

    @property
    def response(self) -> Response:
        return RESPONSES[self.family]

    @property
    def compressed(self) -> Compressed:
        return compress(self.data)

    @cached_property
    def structure(self) -> Structure:
        return structure_of(self.prior, self.anchor, self.response, len(self.data.terms))

    @cached_property
    def surface(self) -> Surface:
        return Surface(self.data, self.response, self.structure)

    @cached_property
    def description(self) -> Description:
        data, structure = self.data, self.structure
        tuned = [scale.name for scale in structure.learned if self.hyper != "integrate"]
        improper = [name for name in structure.improper if name not in tuned]
        shown = [*structure.own, *(scale.name for scale in structure.scales if scale.shown)]
        name, equation, remarks = self.wording()
        return Description(
            name=name,
            equation=equation,
            variables={"coef": ("term",)} | dict.fromkeys(shown, ()),
            n_parameters=self.compressed.rank + len(structure.free),
            coords={"term": data.terms},
            prior=self.prior,
            caption=data.coding.caption if data.coding else "",
            notes=data.notes + remarks,
            no_evidence=f"the prior of {listing(improper)} is improper" if improper else "",
            tuned=" and ".join(tuned),
        )

    def wording(self) -> tuple[str, str, tuple[str, ...]]:
        """The name, the equation, and what to say of the columns and the prior."""
        data, shifted = self.data, self.data.offset is not None
        is_default = isinstance(by_name(self.prior)["coef"], priors.Whitened)
        eta, remarks = "X coef" + " + offset" * shifted, notes.undetermined(data, not is_default)
        equation = f"{data.response} ~ {self.response.equation.format(eta=eta)}"
        if self.anchor and self.anchor.intercept:
            equation += f", with {self.anchor.intercept} for X coef at the mean of X"
        if self.anchor and not self.response.has_sigma and self.prior["coef"].noise_precision:
            remarks += (f"Ridge's noise_precision is not used: {self.family} has no such noise.",)
        if len(data.terms) < len(data.y) and self._separation:
            remarks += (f"Only a prior keeps the coefficients finite, as {self._separation}.",)
        kind = f" ({self.family}{', offset' * shifted})" * (self.entry == "glm")
        return data.formula + kind, equation, remarks

    @cached_property
    def observed(self) -> Observed:
        data, discrete = self.data, self.response.discrete
        rows = Observed(data.y[:, None], data.index, (data.response,), discrete)
        if discrete or data.raw is None:
            return rows
        return replace(
            rows, values=data.raw[:, None], log_jacobian=data.log_jacobian, modelled=rows.values
        )

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.regression import model

        start, data = self._rough[0], replace(self.data, offset=self.data.offsets)
        frame = model.whitening(self._point(start)["coef"], self.compressed.center, start.root)
        return model.build(data, self.response, self.structure, frame)

    def mean_response(self, draws: Draws, matrix: Array | None = None) -> Array:
        """At the fitted rows or, with no offset, at those of `matrix`."""
        eta = self._eta(draws, slice(None)) if matrix is None else draws["coef"] @ matrix.T
        return self.response.mean(eta)

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return self.response.log_density(
            self.data.y[rows], self._eta(draws, rows), self._own(draws)
        )

    def predictive(self, draws: Draws, new: Any = None, offset: Any = None) -> Predictive:
        matrix, index = self.data.new_inputs(new)
        shifts = offsets.predicted(self.data, self.offset_name, new, offset, index)

        def conditional(draws: Draws, rows: slice) -> Mixture:
            eta = draws["coef"] @ matrix[rows].T + shifts[rows]
            return self.response.distribution(eta, self._own(draws))

        note = notes.extrapolation(self.data, new)
        return independent_rows(index, self.data.response, conditional, draws, note=note)

    @property
    def density(self) -> Density:
        def log_likelihood(built: "pm.Model") -> Any:
            from bayesmodels.catalogue.regression import model

            return model.log_likelihood(built, self.surface)

        cost = len(self.data.y) * (self.response.row_cost + len(self.data.terms))
        return Density(log_likelihood=log_likelihood, starts=self.starts, cost=lambda: cost)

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
        starts = self._rough if with_prior else surface.starts(with_prior)
        if not with_prior and (reason := self._separation):
            doubt = f"The likelihood has no maximum, as {reason}. Use method='auto'."
            return Optimum(self._named(starts[0]), (doubt,))
        if not with_prior and (doubts := not_unique(self.compressed, self.data.terms)):
            return Optimum(self._named(starts[0]), doubts)
        ends = [surface.climb(start, with_prior) for start in starts]
        _, best, lacking = max(ends, key=lambda end: end[0])
        doubt = (
            f"The optimum of {listing(lacking)} lies on a boundary or is unbounded, so one point "
            "is a poor summary. Use method='auto' for the whole posterior."
        )
        return Optimum(self._named(best), (doubt,) if lacking else ())

    def read(self, new: Any, y: Any = None, offset: Any = None) -> RegressionData:
        rows = self.data.new_rows(new, y, offsets.stated(self.data, self.offset_name, new, offset))
        offsets.check_rows(rows, self.response)
        return rows

    def widened(self, factor: float) -> Self:
        coef = by_name(self.prior)["coef"]
        coef = coef if isinstance(coef, str) else coef.widened(factor)
        prior = {**self.prior, "coef": coef} if isinstance(self.prior, Mapping) else coef
        return replace(self, prior=prior, anchor=self.anchor and self.anchor.widened(factor))

    def refuse_improper_posterior(self) -> None:
        spread, improper = self.structure.spread, self.structure.improper
        # The likelihood stays above zero as the weights vanish, so it cannot mend their prior.
        if spread and spread.name in improper and self.hyper == "integrate":
            raise DataError(
                f"With an improper prior for {spread.name!r} the posterior is improper. Give it a "
                "proper one, such as priors.Gamma(1, 1)."
            )
        if "coef" not in improper:
            return
        collinear = np.array(self.data.terms)[self.compressed.collinear].tolist()
        why = f"the columns {listing(collinear)} are constant, collinear or more than the rows"
        if collinear or (why := self._separation):
            raise DataError(
                f"With a flat prior the posterior is improper, as {why}. Leave some columns out, "
                "or use a proper prior, such as the default."
            )

    def _eta(self, draws: Draws, rows: Rows) -> Array:
        eta = draws["coef"] @ self.data.matrix[rows].T
        return eta if self.data.offset is None else eta + self.data.offset[rows]

    def _own(self, draws: Draws) -> Point:
        return {name: draws[name][:, None] for name in self.structure.own}

    @cached_property
    def _rough(self) -> list[Rough]:
        self.refuse_improper_posterior()
        return self.surface.starts(with_prior=True)

    def _named(self, rough: Rough) -> dict[str, Array]:
        values = {"coef": self.surface.coef(rough.centred), **self.structure.named(rough.own)}
        return {name: np.asarray(value) for name, value in values.items()}

    def _point(self, rough: Rough) -> Point:
        """A value of every variable, where the prior allows it."""
        point, prior = self._named(rough), self.structure.coef
        if isinstance(prior, priors.ScalarPrior):
            point["coef"] = within_support(prior, point["coef"])[0]
        elif isinstance(prior, Shrinkage) and prior.spread.shown:
            point[prior.spread.name] = prior.conditional_normal(point["coef"])[1][-1] ** -2
        return point

    @cached_property
    def _separation(self) -> str:
        terms = np.array(self.data.terms)[self.surface.separating].tolist()
        if not terms:
            return ""
        if np.ptp(self.data.y) == 0:
            return f"every value of {self.data.response!r} is the same"
        return f"{listing(terms)} can predict some outcomes with certainty (separation)"
