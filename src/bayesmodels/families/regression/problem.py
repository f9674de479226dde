"""A regression as a `Problem`: what engines, scores and fits ask of it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws, Point, Rows, blocks, count_draws
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.new_rows import new_observations
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.engines.weighted_draws import MOST_UNKNOWNS
from bayesmodels.errors import DataError, listing
from bayesmodels.families.regression import further_priors, notes
from bayesmodels.families.regression.components import SELF_BLOCKING, RegressionComponents
from bayesmodels.families.regression.default_priors.defaults import Defaults, coefficient_names
from bayesmodels.families.regression.description import (
    describe,
    equation,
    model_name,
    observed_response,
    remarks,
)
from bayesmodels.families.regression.responses import NORMAL, Response
from bayesmodels.families.regression.responses.mixtures import IndicatorMixture
from bayesmodels.families.regression.solvers import optima
from bayesmodels.families.regression.solvers import streamed_surface as streamed
from bayesmodels.families.regression.solvers.gradients import batched_with_gradient
from bayesmodels.families.regression.structure import by_name, completed
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.priors.named import Hyper, require_hyper
from bayesmodels.problem import (
    Batched,
    Density,
    Description,
    Objective,
    Observed,
    Optimum,
    Predictive,
    Unavailable,
)

if TYPE_CHECKING:
    import pymc as pm

MOST_LOG_OFFSET = 100.0
"""A larger offset on the log scale is a factor of over 1e43, so it cannot be a log."""
EVIDENCE_REMARK = "Evidence is under priors.TermScales(); estimates are under the wide prior."


@dataclass(frozen=True, eq=False)
class Regression(RegressionComponents):
    """A regression without group terms. `checked` makes one from what a user states."""

    evidence_model: "Callable[[Regression], Regression] | None" = None
    """If no prior was stated, the function that puts this model under the prior for evidence."""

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
        """Check the rows, complete the prior, and refuse a posterior that does not exist.

        A restored fit passes its saved `defaults` and `centers`, so that none is derived again.
        """
        require_hyper(hyper)
        if not isinstance(data, StreamedRows):  # those were checked as they were read
            check_rows(data, family)
        defaults = defaults or family.default_priors(data)
        prior, further = further_priors.split_prior(prior, data, family)
        prior = completed(prior, family, defaults, cls.entry)
        anchor = None
        if isinstance(ridge := by_name(prior)["coef"], priors.Ridge):
            if family.outcome == "unordered":
                raise DataError("Ridge would favour the first category. Use prior='shrinkage'.")
            needs_default = data.has_intercept or ridge.noise_precision is None
            anchor = (
                defaults.shrinkage
                if needs_default
                else priors.Standardized(None, 1.0, None, 0.0, 1.0)
            )
        centers = further_priors.centers_of(data, family) if centers is None else centers
        problem = cls(data, family, prior | further if further else prior, anchor, hyper, centers)
        problem.refuse_improper_posterior()
        return problem

    # The contract of `Problem`

    @cached_property
    def description(self) -> Description:
        return describe(self, *self.wording())

    @cached_property
    def for_evidence(self) -> "Regression":
        return self.evidence_model(self) if self.evidence_model else self

    @property
    def evidence_remark(self) -> str:
        return EVIDENCE_REMARK if self.evidence_model else ""

    @property
    def evidence_obstacle(self) -> str:
        if (
            self.response is NORMAL
            or isinstance(self.data, GroupedRows)
            or len(self.terms) <= MOST_UNKNOWNS
        ):
            return ""
        return (
            f"The evidence of {len(self.terms):,} coefficients takes minutes, as they are too many for "
            "importance sampling. Write a factor of many levels as (1 | g), or compare by='loo'. To "
            "wait for it, call evidence('bridge'), or fit with method='nuts'."
        )

    def wording(self) -> tuple[str, str, tuple[str, ...]]:
        """Return the model's name, its equation, and the notes on its columns and prior."""
        return model_name(self), equation(self), remarks(self)

    @cached_property
    def observed(self) -> Observed:
        if isinstance(self.data, StreamedRows):
            return streamed.observed(self.data, self.response)
        return observed_response(self.data, self.response)

    @property
    def repeats(self) -> tuple[Array, Array]:
        first, kind = self._distinct_rows
        if self.data.weights is None:
            return first, kind
        return np.searchsorted(self.data.cases, first), kind[self.data.cases]

    def build(self) -> "pm.Model":
        from bayesmodels.families.regression import model
        from bayesmodels.symbolic.transforms import Whitening

        if isinstance(self.data, StreamedRows):
            return self.with_data(self.merged).build()
        self.refuse_improper_posterior()
        frames = optima.transforms(self.surface)
        start = optima.starts(self.surface)[0]
        whitened = {name: Whitening(start[name], *frame) for name, frame in frames.items()}
        return model.build(self, whitened, start)

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        chosen = self.data.take(rows if self.data.weights is None else self.data.cases[rows])
        return self.response.log_density(chosen.y, *self._arguments(draws, chosen))

    def joint_log_likelihood(self, draws: Draws) -> Array:
        if isinstance(self.data, StreamedRows):
            bare = replace(self, data=self.data.no_rows)
            return self.data.over(lambda rows: bare.with_data(rows).joint_log_likelihood(draws))
        total, rows = np.zeros(count_draws(draws)), self.merged
        for part in blocks(len(rows.y), count_draws(draws)):
            block = rows.take(part)
            total += (
                self.response.log_density(block.y, *self._arguments(draws, block))
                @ block.frequencies
            )
        return total

    def predictive(self, draws: Draws, new: Any = None, **per_row: Any) -> Predictive:
        rows = self.rows_at(new, **per_row)
        note = notes.extrapolation(self.data, rows)
        levels = tuple(map(str, rows.levels or ()))

        # Each level gets an indicator, so that the predictive means are the levels' probabilities.
        def given(some: Draws, block: RegressionData) -> Marginals:
            if levels:
                return IndicatorMixture.of(self.mean_response(some, block))
            return self.distribution(some, block)

        def simulate(rng: np.random.Generator) -> Array:
            values = self.distribution(draws, rows).sample(rng).reshape(count_draws(draws), -1)
            return np.eye(len(levels), dtype=int)[values] if levels else values

        return Predictive(
            rows.index,
            levels or (rows.response,),
            lambda part: self.row_marginals(given, draws, rows.take(part)),
            simulate,
            bool(levels),
            note,
            SELF_BLOCKING,
        )

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        data = self.data if self.data.weights is None else self.data.take(self.data.cases)
        return self.response.recorded(self.distribution(draws, data), data, rng)

    @property
    def predicting(self) -> "Regression":
        """The model whose `distribution` is that of new rows. Only serial errors make it another."""
        return self

    @property
    def density(self) -> Density:
        def log_likelihood(built: "pm.Model") -> Any:
            from bayesmodels.families.regression import model

            return model.log_likelihood(built, self)

        def batched() -> Batched | Unavailable:
            if isinstance(self.data, StreamedRows):
                return self.surface.batched()
            return batched_with_gradient(self.surface, self.merged)

        return Density(
            log_likelihood=log_likelihood,
            starts=self.starts,
            cost=lambda: len(self.merged.y) * (self.response.row_cost + len(self.terms)),
            batched=batched,
        )

    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        return optima.starts(self.surface)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        if objective == "map":
            return optima.posterior_mode(self.surface)
        designs = [self.data.part(predictor.part) for predictor in self.predictors]
        return optima.maximum_likelihood(self.surface, designs, self.separation)

    def read(self, new: Any, y: Any = None, **per_row: Any) -> RegressionData:
        rows = new_observations(self.data, new, y, **per_row)
        check_rows(rows, self.response)
        return rows

    def widened(self, factor: float) -> Self:
        def wider(name: str, prior: Any) -> Any:
            return (
                prior.widened(factor)
                if name.endswith("coef") and not isinstance(prior, str)
                else prior
            )

        parts = {name: wider(name, stated) for name, stated in by_name(self.prior).items()}
        prior = parts if isinstance(self.prior, Mapping) else parts["coef"]
        return replace(self, prior=prior, anchor=self.anchor and self.anchor.widened(factor))

    # Averages over groups, and smaller models

    def population(self, held: Collection[str], linear: bool) -> list[tuple[float, "Regression"]]:
        """Return weighted models whose mean responses average to the population's.

        Groups are averaged over unless their columns are `held`. If the mean is `linear` in the
        effects, one model is enough. Without groups, the model is its own average.
        """
        return [(1.0, self)]

    def over_new_groups(self, rows: RegressionData) -> list[tuple[float, "Regression"]]:
        """Return weighted models that integrate out the effect of any group that is new in `rows`."""
        return [(1.0, self)]

    def without(self, term: str) -> Self:
        """Return the model that the same call would fit to these rows without a term."""
        data, prior = self.smaller(term)
        smaller = self.checked(data, self.response, prior, self.hyper)
        return replace(smaller, evidence_model=self.evidence_model)

    def smaller(self, term: str) -> tuple[RegressionData, Any]:
        """Return the data without a term, and the prior that a user would state for them."""
        data = self.data.without(term)
        stated = dict(by_name(self.prior))
        coef = stated["coef"]
        names = coefficient_names(data, self.response.outcome)
        stated["coef"] = further_priors.restricted(coef, self.terms, names)
        if "zeros_coef" in stated and "zeros" not in data.parts:
            stated["zeros_coef"] = further_priors.restricted(
                stated["zeros_coef"], self.data.terms, data.terms
            )
        if isinstance(coef, priors.Standardized) and coef.sigma:
            stated["sigma"] = coef.sigma
        is_joint = not isinstance(self.prior, Mapping) and not isinstance(coef, priors.Standardized)
        prior = (
            stated["coef"] if is_joint else {name: kept for name, kept in stated.items() if kept}
        )
        return data, prior

    # Posteriors that do not exist

    def refuse_improper_posterior(self) -> None:
        """Raise an error if an improper prior leaves the posterior improper too."""
        spread = self.structure.spread
        improper = self.structure.improper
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
        if collinear or (why := self.separation):
            raise DataError(
                f"With a flat prior the posterior is improper, as {why}. Leave some columns out, "
                "or use a proper prior, such as the default."
            )


def check_rows(data: RegressionData, family: Response) -> None:
    """Refuse a response or an offset that does not suit the family."""
    family.check(data)
    if family.link_name != "identity" and data.offset is not None:
        if (largest := np.abs(data.offset).max()) > MOST_LOG_OFFSET:
            raise DataError(
                f"The offset reaches {largest:g}, and it is added on the log scale. For an "
                "exposure, pass its log, or pass it as exposure=."
            )
