"""A chance of success for each group, partly pooled through a shared Beta prior."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.catalogue.beta_bernoulli.population import (
    CONCENTRATION,
    DEFAULT_PRIOR,
    MEAN,
    Population,
)
from bayesmodels.catalogue.beta_bernoulli.single import (
    UNIFORM,
    BernoulliProblem,
    BetaBinomial,
    beta_prior,
    read_successes,
)
from bayesmodels.catalogue.beta_bernoulli.solution import PooledSolution
from bayesmodels.catalogue.conjugate.outcomes import (
    Outcomes,
    new_rows,
    read_columns,
    refuse_rows,
    require_sizes_again,
    with_spellings_noted,
)
from bayesmodels.catalogue.conjugate.pair import Pair
from bayesmodels.catalogue.conjugate.problem import ConjugateSolution, Posterior
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.labelled import positions, split_labels
from bayesmodels.core.records import record
from bayesmodels.data.frames import as_column
from bayesmodels.data.labels import with_levels
from bayesmodels.errors import DataError, suggest
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import Density, Description, Predictive

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

MOST_GROUPS = 10_000


@record()
class GroupedProblem(BernoulliProblem):
    """The prior is a `Beta` for every group, or maps each hyperparameter to its prior or value."""

    hyper: Hyper = "integrate"

    def __post_init__(self) -> None:
        limits.require_at_most("The number of groups", len(self.levels), MOST_GROUPS)

    @property
    def levels(self) -> tuple[Any, ...]:
        return self.data.levels

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        return {"group": self.levels}

    @property
    def learns(self) -> bool:
        return isinstance(self.prior, Mapping)

    @cached_property
    def population(self) -> Population:
        successes, failures = UNIFORM.totals(self.data).T
        return Population(successes, successes + failures, self.prior if self.learns else {})

    @cached_property
    def _tuned(self) -> tuple[Array, tuple[str, ...]]:
        return self.population.tuned(self.hyper)

    @property
    def belief(self) -> Pair | None:
        """None if the shared prior is integrated out. Otherwise each group is conjugate."""
        if not self.learns:
            return super().belief
        if self.hyper == "integrate":
            return None
        return BetaBinomial(np.tile(self._tuned[0], (len(self.levels), 1)))

    @cached_property
    def exact(self) -> ConjugateSolution | PooledSolution:  # type: ignore[override]
        if (prior := self.belief) is None:
            return PooledSolution(self.data, self.population, self.predict)
        posterior, doubts = prior.updated(self.data), self._tuned[1] if self.learns else ()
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
            equation=single.equation + shared * self.learns,
            variables={**single.variables, **dict.fromkeys([] if tuned else learned, ())},
            n_parameters=int(np.count_nonzero(self.population.trials)),
            tuned=" and ".join(learned) * tuned,
        )

    def prior_variable(self) -> "TensorVariable":
        from bayesmodels.catalogue.beta_bernoulli.model import chances

        return chances(self.belief, self.prior)

    @property
    def density(self) -> Density:
        if self.belief is not None:
            return super().density

        def model() -> "pm.Model":
            from bayesmodels.catalogue.beta_bernoulli.model import marginal_model

            return marginal_model(self.population, self.data.total(UNIFORM.log_base))

        return Density(model, finish=self._with_chances)

    def _with_chances(self, draws: Draws, rng: np.random.Generator) -> Draws:
        mean, concentration = (
            np.reshape(draws.get(name, self.prior[name]), (-1, 1)) for name in (MEAN, CONCENTRATION)
        )
        shapes = np.maximum([mean * concentration, (1 - mean) * concentration], 1e-300)
        return {**draws, "p": rng.beta(*self.population.updated(*shapes))}

    def predict(
        self, posterior: Posterior | None, draws: Draws, groups: Any = None, trials: Any = None
    ) -> Predictive:
        labels = _as_groups(list(self.levels) if groups is None else groups)
        codes = with_levels(labels, self.levels).cat.codes.to_numpy()
        refuse_rows(codes < 0, labels.index, "The group is missing", "Fill or drop them.")
        own_rows = isinstance(groups, pd.Series)
        if own_rows and isinstance(trials, pd.Series) and len(groups) > 1:
            if trials.index.equals(groups.index) or not set(trials.index) <= set(self.levels):
                read_columns(groups=groups, trials=trials)  # refuses indexes that differ
                trials = trials.to_numpy()
        values, axes = split_labels(trials)
        if axes and not isinstance(axes[0], range):
            trials = _by_group(values, axes[0], self.levels, codes, groups is not None)
        count = None if len(codes) == 1 else len(codes)
        new = new_rows(count, trials, "trials")
        codes = np.broadcast_to(codes, len(new.index))
        if own_rows and len(groups) == len(codes):
            index = groups.index.copy()
        else:
            index = pd.Index(self.levels, name="group")[codes]
        return self.predictive_at(posterior, draws, replace(new, index=index, groups=codes))

    def read(self, y: Any, trials: Any = None, groups: Any = None) -> Outcomes:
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
        """New groups may join the old ones, but have no chance of their own to be scored by."""
        if data.unseen:
            with_levels(pd.Series(data.unseen, name="groups"), self.levels)
        return replace(self, data=data)

    def widened(self, factor: float) -> Self:
        """Groups that may differ `factor` times as much."""
        if not self.learns:
            return replace(self, prior=self.prior.widened(factor))
        old = self.prior[CONCENTRATION]
        if isinstance(old, priors.Gamma):
            new: Any = priors.Gamma(old.alpha, old.beta * factor**2)
        else:
            new = old.widened(factor**-2) if isinstance(old, priors.Prior) else old / factor**2
        mean = self.prior[MEAN]  # as for a single chance, which this model is often compared with
        mean = mean.widened(factor) if isinstance(mean, priors.Prior) else mean
        return replace(self, prior={MEAN: mean, CONCENTRATION: new})


def grouped_prior(prior: Any) -> Any:
    """A user's prior for groups, checked and completed."""
    if prior is not None and not (isinstance(prior, Mapping) and set(prior) != {"p"}):
        takes = (
            f"Beta, {{{MEAN!r}: ..., {CONCENTRATION!r}: ...}}, 'flat', 'jeffreys' or 'reference'"
        )
        return beta_prior(prior, takes)
    parts: dict[str, Any] = dict(DEFAULT_PRIOR)
    for name, part in (prior or {}).items():
        if name not in parts:
            raise DataError(
                f"The prior names {name!r}, not a hyperparameter. {suggest(name, parts)}"
            )
        top, kind = (1, priors.Beta) if name == MEAN else (np.inf, priors.ScalarPrior)
        if isinstance(part, kind) and part.proper:
            part.require_shape((), name)
            parts[name] = part
        elif isinstance(part, numbers.Real) and 0 < float(part) < top:
            parts[name] = float(part)
        else:
            takes = "a Beta, or a number between 0 and 1"
            takes = takes if name == MEAN else "a proper prior, or a number above zero"
            raise DataError(f"The prior for {name!r} must be {takes}, not {part!r}.")
    if any(isinstance(part, priors.Prior) for part in parts.values()):
        return parts
    return priors.Beta(parts[MEAN] * parts[CONCENTRATION], (1 - parts[MEAN]) * parts[CONCENTRATION])


def _by_group(
    trials: Any, labels: Sequence[Any], levels: Sequence[Any], codes: Array, chosen: bool
) -> Any:
    """The trials of the groups to predict, from trials that are labelled by group.

    Beside `chosen` groups, labels that name no group are those of the user's rows.
    """
    if chosen and not set(labels) & set(levels):
        return trials
    own = with_levels(pd.Series(list(labels), name="trials"), levels).cat.codes.to_numpy()
    wanted = np.unique(codes)
    used = np.flatnonzero(np.isin(own, wanted))
    order = positions([levels[i] for i in own[used]], [levels[i] for i in wanted], "trials")
    return np.asarray(trials)[used[order]][np.searchsorted(wanted, codes)]


def _as_groups(groups: Any) -> pd.Series:
    return as_column([groups] if isinstance(groups, str) else groups, "groups").frame.iloc[:, 0]
