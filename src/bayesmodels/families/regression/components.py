"""What a regression is made of: its rows, family, prior, linear predictors and posterior surface.

`problem.Regression` builds the rest of the `Problem` contract on these.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws, Point, count_draws
from bayesmodels.data.regression.new_rows import rows_to_predict
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.errors import listing
from bayesmodels.families.regression.compressed import Compressed, compress
from bayesmodels.families.regression.default_priors.defaults import coefficient_names
from bayesmodels.families.regression.further_priors import further_parts
from bayesmodels.families.regression.predictors import (
    VARIABLES,
    LinearPredictor,
    arguments_at,
    distinct_rows,
)
from bayesmodels.families.regression.priors import shrinkage
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.responses.arithmetic import NUMPY, Arithmetic, Operand
from bayesmodels.families.regression.scaled_variables import ScaledVariables
from bayesmodels.families.regression.solvers import streamed_surface
from bayesmodels.families.regression.solvers.coordinates import (
    RegressionCoordinates,
    WhitenedPredictor,
)
from bayesmodels.families.regression.solvers.surface import PosteriorSurface, starting_points
from bayesmodels.families.regression.structure import Structure, structure_of
from bayesmodels.numerics.condensed import CondensedMarginals, FewestDraws
from bayesmodels.numerics.marginals import Marginals, Mixture
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import Problem

LINEAR_VARIABLES = (*VARIABLES.values(), "cutpoints", "effect_")
"""How the names of the variables begin that enter a row's predictors linearly."""
SELF_BLOCKING = 8
"""The `Predictive.cost` of `row_marginals`, which makes its own blocks and holds only its results."""


@dataclass(frozen=True, eq=False)
class RegressionComponents(Problem):
    """Rows, a response family and a completed prior, and what follows directly from them."""

    data: RegressionData
    response: Response
    prior: Any
    """A joint prior, the name of an objective one, or a mapping by variable."""
    anchor: priors.Standardized | None = None
    """Under a `Ridge`, the default prior, which supplies whatever that leaves unstated."""
    hyper: Hyper = "integrate"
    centers: Mapping[str, Array] = field(default_factory=dict)
    """The `further_priors.centers_of` the rows first fitted. They are part of the prior."""

    entry = "glm"

    @property
    def family(self) -> str:
        """The name of the response family."""
        return self.response.name

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the elements of `coef`."""
        return coefficient_names(self.data, self.response.outcome)

    @property
    def compressed(self) -> Compressed:
        """The QR factor of the mean's columns and the response."""
        return compress(self.data)

    @cached_property
    def structure(self) -> Structure:
        """The prior of `coef` and of the family's parameters, in the form that solvers read."""
        return structure_of(self.prior, self.anchor, self.response, len(self.terms))

    @cached_property
    def predictors(self) -> list[LinearPredictor]:
        """The linear predictors that have coefficients: of the mean, the zeros and the noise."""
        data = self.data
        means = {part: center[1:] for part, center in self.centers.items()}
        copies = len(data.levels or ()) - 1 if self.response.outcome == "unordered" else 1
        predictors = [
            LinearPredictor("mean", self.terms, self.structure.coef, means.get("mean"), copies)
        ]
        for part in further_parts(data, self.response):
            terms = data.part(part).terms[1:] if part in means else data.part(part).terms
            prior = self.prior[VARIABLES[part]]
            if isinstance(prior, priors.Standardized):
                prior = shrinkage(prior, len(terms))
            else:
                prior.require_shape((len(terms),), VARIABLES[part])
            predictors.append(LinearPredictor(part, terms, prior, means.get(part)))
        return [predictor for predictor in predictors if predictor.terms]

    @cached_property
    def coordinates(self) -> RegressionCoordinates:
        """The coordinates in which the posterior is near to normal."""
        frames = [
            WhitenedPredictor.of(predictor, compress(self.data.part(predictor.part)))
            for predictor in self.predictors
        ]
        if self.response.outcome != "ordered":
            return RegressionCoordinates(self.response, frames, self.structure)
        levels = len(self.data.levels or ())
        concentration = self.prior["cutpoints"].array("a", (levels,), "cutpoints")
        return RegressionCoordinates(
            self.response, frames, self.structure, concentration, self.centers["mean"][0]
        )

    @cached_property
    def merged(self) -> RegressionData:
        """The rows, with each set of identical ones merged into one weighted row."""
        if isinstance(self.data, StreamedRows):
            return streamed_surface.all_rows(self.data)
        first, kind = self._distinct_rows
        if len(first) == len(kind):
            return self.data
        return replace(self.data.take(first), weights=np.bincount(kind, self.data.frequencies))

    @cached_property
    def surface(self) -> PosteriorSurface:
        """The log posterior in NumPy, without any group terms."""
        if isinstance(self.data, StreamedRows):
            return streamed_surface.surface(self.coordinates, self.data)
        likelihood = self.coordinates.likelihood(self.merged)
        starts = starting_points(self.coordinates, likelihood, self.merged)
        return PosteriorSurface(self.coordinates, likelihood, starts)

    @cached_property
    def separation(self) -> str:
        """The reason why the likelihood has no maximum in `coef`, or "" if it has one."""
        data, family = self.data, self.response
        if isinstance(data, StreamedRows) and data.separation is not None:
            return data.separation
        if family.link_name == "log" and data.y.min() > 0:  # only a zero draws a mean to its limit
            return ""
        if not (family.discrete or family.has_zeros) or not self.surface.separating:
            return ""
        if np.ptp(data.y) == 0:
            return f"every value of {data.response!r} is the same"
        if family.outcome == "unordered":
            counts = zip(data.levels or (), data.level_counts, strict=True)
            if unused := [level for level, count in counts if not count]:
                noun = "level" if len(unused) == 1 else "levels"
                return f"no row of {data.response!r} has the declared {noun} {listing(unused)}"
        terms = listing(self.surface.separating)
        return f"{terms} can predict some outcomes with certainty (separation)"

    def scaled_variables(self) -> ScaledVariables | None:
        """Return what adds the coefficients to the PyMC model, if the prior is `TermScales`."""
        return None

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        """Add the observed variable "y" to the enclosing PyMC model."""
        self.response.observe(pm, xp, eta, params, **arguments)

    # The response at any rows

    def rows_at(self, new: Any = None, **per_row: Any) -> RegressionData:
        """Read the user's new inputs or, given none, return the fitted rows."""
        return rows_to_predict(self.data, new, **per_row)

    def draws_for(self, draws: Draws, rows: RegressionData) -> Draws:
        """Return the draws by which to predict these rows."""
        return draws

    def mean_response(self, draws: Draws, rows: RegressionData | None = None) -> Array:
        """Return the expected response, of shape (draws, rows).

        For categories it is the probability of each level, of shape (draws, rows, levels).
        """
        return self.response.mean(*self._arguments(draws, rows or self.data))

    def distribution(self, draws: Draws, rows: RegressionData | None = None) -> Mixture:
        """Return the predictive, with a component for each draw. Categories are level positions."""
        return self.response.distribution(*self._arguments(draws, rows or self.data))

    def linear_predictor(self, draws: Draws, rows: RegressionData, part: str = "mean") -> Array:
        """Return a part's linear predictor, of shape (draws, rows, columns).

        There is one column, except that unordered categories each have their log odds against the first.
        """
        eta, params = self._arguments(draws, rows)
        if part != "mean":
            eta = (
                params["zeros"]
                if part == "zeros"
                else np.log(params[self.response.parameter_names[0]])
            )
        columns = [0 * eta[0], *eta] if isinstance(eta, list) else [eta]
        return np.stack(
            [np.broadcast_to(c, (count_draws(draws), len(rows.y))) for c in columns], -1
        )

    def for_residuals(self, draws: Draws) -> Mixture:
        """Return the distribution of each fitted row under which the rows' residuals are independent."""
        return self.distribution(draws)

    def fewest_draws(self, draws: Draws, rows: RegressionData) -> FewestDraws:
        """Prepare to work out figures of these rows, each from the fewest draws that will do."""

        def spread(few: Draws, positions: Array) -> Array:
            eta, params = self._arguments(few, rows.take(positions))
            logs = [np.log(params[name]) for name in self.response.parameter_names]
            channels = [*(eta if isinstance(eta, list) else [eta]), params.get("zeros", 0.0), *logs]
            variances = [np.var(np.atleast_2d(channel), axis=0) for channel in channels]
            return sum(variances, np.zeros(len(positions)))

        linear = [name for name in draws if name.startswith(LINEAR_VARIABLES)]
        positive, width = self.response.parameter_names, len(rows.levels or ()) or 1
        return FewestDraws(draws, linear, positive, len(rows.y), spread, width)

    def row_marginals(
        self,
        given: Callable[[Draws, RegressionData], Marginals],
        draws: Draws,
        rows: RegressionData,
        has_noise: bool = True,
    ) -> Marginals:
        """Return `given(draws, rows)` or, for many rows, its equal from fewer draws where they will do."""
        fewest = self.fewest_draws(draws, rows)
        if not fewest.is_worthwhile:
            return given(draws, rows)
        return CondensedMarginals(
            fewest, lambda some, positions: given(some, rows.take(positions)), has_noise
        )

    def _arguments(
        self, draws: Draws, rows: RegressionData, shifts: Mapping[str, Array] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Return the family's `eta` and `params`, with `shifts` added to the parts they name."""
        params = {name: draws[name][:, None] for name in self.response.parameter_names}
        values = {**draws, **params}
        return arguments_at(self.response, self.predictors, values, rows, NUMPY, shifts)

    @cached_property
    def _distinct_rows(self) -> tuple[Array, Array]:
        return distinct_rows(self.data)
