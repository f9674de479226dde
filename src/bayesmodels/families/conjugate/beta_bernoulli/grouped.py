"""A chance of success for each group, partly pooled through a shared Beta prior."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.core import limits
from bayesmodels.core.arrays import Draws
from bayesmodels.core.records import record
from bayesmodels.data.tables.frames import as_column
from bayesmodels.data.tables.labels import with_levels
from bayesmodels.errors import DataError
from bayesmodels.families.conjugate.beta_bernoulli.new_groups import groups_to_predict
from bayesmodels.families.conjugate.beta_bernoulli.population import Population
from bayesmodels.families.conjugate.beta_bernoulli.prior import CONCENTRATION, MEAN
from bayesmodels.families.conjugate.beta_bernoulli.single import (
    UNIFORM,
    BernoulliProblem,
    BetaBinomial,
    read_successes,
)
from bayesmodels.families.conjugate.beta_bernoulli.solution import PooledSolution
from bayesmodels.families.conjugate.beta_bernoulli.tuning import TunedPrior, tune
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.pair import Pair
from bayesmodels.families.conjugate.problem import ExactPredictor
from bayesmodels.families.conjugate.reading import (
    read_columns,
    require_sizes_again,
    with_spellings_noted,
)
from bayesmodels.families.conjugate.solution import ConjugateSolution
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import Density, Description, Predictive

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

MOST_GROUPS = 10_000
"""The draws of `p` grow with the groups: 4,000 draws of this many take 320 MB."""
LEAST_SHAPE = 1e-300
"""A sampled mean can round to 0 or 1, and a Beta's parameters must stay above zero."""


@record()
class GroupedProblem(BernoulliProblem):
    """The model p[group] ~ Beta(alpha, beta), with binomial rows.

    The prior is a fixed `Beta`, under which nothing is pooled, or `Hyperpriors`. `hyper` says
    whether learned hyperparameters are integrated out or fixed at their best values.
    """

    hyper: Hyper = "integrate"

    def __post_init__(self) -> None:
        limits.require_at_most("The number of groups", len(self.levels), MOST_GROUPS)

    @property
    def levels(self) -> tuple[Hashable, ...]:
        return self.data.levels

    @property
    def coords(self) -> dict[str, Sequence[Hashable]]:
        return {"group": self.levels}

    @property
    def learns(self) -> bool:
        """Whether the groups' Beta prior is learned from them."""
        return isinstance(self.prior, Mapping)

    @cached_property
    def population(self) -> Population:
        successes, failures = UNIFORM.totals(self.data).T
        return Population(successes, successes + failures, self.prior if self.learns else {})

    @cached_property
    def _tuned(self) -> TunedPrior:
        return tune(self.population, self.hyper)

    @property
    def conjugate_prior(self) -> Pair | None:
        """Each group's Beta prior, if fixed or tuned; None if the hyperparameters are integrated out."""
        if not self.learns:
            return super().conjugate_prior
        if self.hyper == "integrate":
            return None
        return BetaBinomial(np.tile(self._tuned.shapes, (len(self.levels), 1)))

    @cached_property
    def exact(self) -> ConjugateSolution | PooledSolution:  # type: ignore[override]
        if (prior := self.conjugate_prior) is None:
            return PooledSolution(self.data, self.population, self.predict)
        posterior = prior.updated(self.data)
        doubts = self._tuned.doubts if self.learns else ()
        predictive = partial(self.predict, posterior)
        return ConjugateSolution(prior, posterior, self.data, predictive, doubts)

    @property
    def description(self) -> Description:
        learned, tuned = self.population.learned, self.hyper != "integrate"
        shared = f", p ~ Beta(m c, (1 - m) c), with m = {MEAN} and c = {CONCENTRATION}"
        single = super().description
        return replace(
            single,
            name="beta_bernoulli by group" + ("" if self.learns else ", unpooled"),
            equation=single.equation + shared if self.learns else single.equation,
            variables={**single.variables, **dict.fromkeys([] if tuned else learned, ())},
            n_parameters=int(np.count_nonzero(self.population.trials)),
            tuned=" and ".join(learned) if tuned else "",
        )

    def prior_variable(self) -> "TensorVariable":
        from bayesmodels.families.conjugate.beta_bernoulli.model import chance_variable

        return chance_variable(self.conjugate_prior, self.prior)

    @property
    def density(self) -> Density:
        """Samplers see only the hyperparameters, and each group's chance is drawn afterwards."""
        if self.conjugate_prior is not None:
            return super().density

        def model() -> "pm.Model":
            from bayesmodels.families.conjugate.beta_bernoulli.model import marginal_model

            return marginal_model(self.population, self.data.total(UNIFORM.log_base))

        return Density(model, finish=self._with_chances)

    def _with_chances(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Add a draw of every group's `p` from its Beta posterior, given each draw of the others."""
        mean, concentration = (
            np.reshape(draws.get(name, self.prior[name]), (-1, 1)) for name in (MEAN, CONCENTRATION)
        )
        shapes = np.maximum([mean * concentration, (1 - mean) * concentration], LEAST_SHAPE)
        return {**draws, "p": rng.beta(*self.population.updated(*shapes))}

    def predict(
        self,
        posterior: ExactPredictor | None,
        draws: Draws,
        groups: object = None,
        trials: object = None,
    ) -> Predictive:
        return self.predictive_at(posterior, draws, groups_to_predict(self.levels, groups, trials))

    def read(self, y: object, trials: object = None, groups: object = None) -> Outcomes:
        require_sizes_again(self.data, trials, "trials")
        if groups is None:
            raise DataError("The fit was given groups, so the new observations need groups= too.")
        if isinstance(groups, str):
            groups = [groups] * len(as_column(y, "y").frame)
        columns = read_columns(y=y, trials=trials, groups=groups)
        labels = with_levels(columns["groups"], self.levels, extend=True)
        rows = read_successes(columns, self.coding, labels).complete()
        rows = replace(rows, levels=self.levels, unseen=rows.levels[len(self.levels) :])
        return with_spellings_noted(rows, columns.values())

    def with_data(self, data: Outcomes) -> Self:
        """Bind the model to other rows. New groups may join an update, but cannot be scored alone."""
        if data.unseen:
            with_levels(pd.Series(data.unseen, name="groups"), self.levels)  # refuses them by name
        return replace(self, data=data)

    def widened(self, factor: float) -> Self:
        """Let the groups differ `factor` times as much, by a concentration factor^2 times smaller."""
        if not self.learns:
            return replace(self, prior=self.prior.widened(factor))
        mean, concentration = self.prior[MEAN], self.prior[CONCENTRATION]
        if isinstance(concentration, priors.Gamma):
            concentration = priors.Gamma(concentration.alpha, concentration.beta * factor**2)
        elif isinstance(concentration, priors.Prior):
            concentration = concentration.widened(factor**-2)
        else:
            concentration = concentration / factor**2
        if isinstance(mean, priors.Prior):
            # As the prior of a single chance is, since the two models are often compared.
            mean = mean.widened(factor)
        return replace(self, prior={MEAN: mean, CONCENTRATION: concentration})
