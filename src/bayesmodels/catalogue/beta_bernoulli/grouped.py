"""A chance of success for each group, partly pooled through a shared Beta prior."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
    beta_prior,
    equation,
    observed_successes,
    read_successes,
)
from bayesmodels.catalogue.beta_bernoulli.solution import GroupedSolution
from bayesmodels.catalogue.conjugate.family import boundary
from bayesmodels.catalogue.conjugate.outcomes import (
    Outcomes,
    new_sizes,
    read_columns,
    refuse_rows,
    require_sizes_again,
)
from bayesmodels.catalogue.conjugate.problem import refuse_options, row_predictive
from bayesmodels.catalogue.conjugate.shares import MOST_EXACT_TRIALS, beta_binomial, peak
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, Rows
from bayesmodels.core.labelled import positions, split_labels
from bayesmodels.data.frames import as_column
from bayesmodels.data.labels import BinaryCoding, as_labels, with_levels
from bayesmodels.data.numbers import as_counts
from bayesmodels.errors import DataError, suggest
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import (
    Density,
    Description,
    Objective,
    Observed,
    Optimum,
    Predictive,
    Problem,
)

if TYPE_CHECKING:
    import pymc as pm

MOST_GROUPS = 10_000


@dataclass(frozen=True, eq=False)
class GroupedProblem(Problem):
    data: Outcomes
    prior: Any
    """A `Beta` for every group, or a mapping that gives each hyperparameter's prior or value."""
    coding: BinaryCoding
    hyper: Hyper = "integrate"

    @cached_property
    def population(self) -> Population:
        data, count = self.data, len(self.levels)
        limits.require_at_most("The number of groups", count, MOST_GROUPS)
        successes, trials = (
            np.bincount(np.asarray(data.groups), each, count) for each in (data.values, data.sizes)
        )
        return Population(successes, trials, self.prior if self.learns else {})

    @property
    def levels(self) -> tuple[Any, ...]:
        return self.data.levels

    @property
    def learns(self) -> bool:
        return isinstance(self.prior, Mapping)

    @cached_property
    def exact(self) -> GroupedSolution:
        solution = GroupedSolution(self.data, self.population, self.forecast)
        if not self.learns:
            shapes = [self.prior.array(n, (len(self.levels),), "p") for n in ("alpha", "beta")]
            return replace(solution, fixed=(shapes[0], shapes[1]))
        if self.hyper == "integrate":
            return solution
        alpha, beta, doubts = self.population.tuned(self.hyper)
        shapes = [np.repeat(each, len(self.levels)) for each in (alpha, beta)]
        return replace(solution, fixed=(shapes[0], shapes[1]), doubts=doubts)

    @cached_property
    def description(self) -> Description:
        learned = self.population.learned if self.learns else []
        tuned = self.hyper != "integrate"
        shared = f", p ~ Beta(m c, (1 - m) c), with m = {MEAN} and c = {CONCENTRATION}"
        return Description(
            name="beta_bernoulli by group" + ("" if self.learns else ", unpooled"),
            equation=equation(self.data, "p[group]") + shared * self.learns,
            variables={"p": ("group",)} | dict.fromkeys([] if tuned else learned, ()),
            n_parameters=int(np.count_nonzero(self.population.trials)),
            coords={"group": self.levels},
            prior=self.prior,
            caption=self.coding.caption,
            notes=self.data.notes,
            tuned=" and ".join(learned) * tuned,
        )

    @cached_property
    def observed(self) -> Observed:
        return observed_successes(self.data)

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.beta_bernoulli import model

        return model.build(self.exact, self.levels)

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            from bayesmodels.catalogue.beta_bernoulli.model import sampler_model

            return sampler_model(self.exact, self.levels)

        return Density(model, finish=self._finish)

    def _finish(self, draws: Draws, rng: np.random.Generator) -> Draws:
        if "p" in draws:
            return draws
        mean, concentration = (
            np.reshape(draws.get(name, self.prior[name]), (-1, 1)) for name in (MEAN, CONCENTRATION)
        )
        shapes = np.maximum([mean * concentration, (1 - mean) * concentration], 1e-300)
        return {**draws, "p": rng.beta(*self.exact.updated(*shapes))}

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        from scipy.special import xlog1py, xlogy

        distinct, _, which = self.data.take(rows).tally
        chances, (wins, losses) = draws["p"][:, distinct.groups], UNIFORM.statistics(distinct).T
        terms = UNIFORM.log_base(distinct) + xlogy(wins, chances) + xlog1py(losses, -chances)
        return terms[:, which]

    def predictive(self, draws: Draws, *new: Any, **options: Any) -> Predictive:
        return self.forecast(None, draws, *new, **options)

    def forecast(
        self,
        solution: GroupedSolution | None,
        draws: Draws,
        groups: Any = None,
        trials: Any = None,
        **rest: Any,
    ) -> Predictive:
        refuse_options(rest, "groups", "trials")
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
        sizes, index = new_sizes(count, trials, "trials", as_counts)
        codes = np.broadcast_to(codes, len(index))
        if own_rows and len(groups) == len(index):
            index = groups.index.copy()
        else:
            index = pd.Index(self.levels, name="group")[codes]

        def given(draws: Draws, rows: slice) -> Mixture:
            return Mixture("binom", (sizes[rows].astype(np.int64), draws["p"][:, codes[rows]]))

        def exact(rows: slice) -> Mixture:
            assert solution is not None
            alpha, beta, weights = solution.nodes
            shapes = (each[:, codes[rows]] for each in solution.updated(alpha, beta))
            return replace(beta_binomial(sizes[rows], *shapes), weights=weights)

        most = 0 if solution is None else MOST_EXACT_TRIALS if solution.fixed else 1
        known = solution is not None and sizes.max() <= most
        return row_predictive(index, self.data.name, given, draws, exact if known else None)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return rng.binomial(self.data.sizes.astype(np.int64), draws["p"][:, self.data.groups])

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        if objective == "map":
            return self.exact.mode()
        successes, trials = self.population.successes, self.population.trials
        shares, doubtful = peak(np.column_stack([successes, trials - successes]))
        where = "a group has no successes, or no failures"
        return Optimum({"p": shares[:, 0]}, boundary("p", where) * bool(doubtful.any()))

    def read(self, y: Any, trials: Any = None, groups: Any = None) -> Outcomes:
        require_sizes_again(self.data, trials, "trials")
        if groups is None:
            raise DataError("The fit was given groups, so the new observations need groups= too.")
        if isinstance(groups, str):
            groups = [groups] * len(as_column(y, "y").frame)
        columns, unseen = read_columns(y=y, trials=trials, groups=groups), tuple[Any, ...]()
        for label in as_labels(columns["groups"]).cat.categories:
            try:
                with_levels(pd.Series([label]), self.levels)
            except DataError:
                unseen += (label,)
        labels = with_levels(columns["groups"], self.levels + unseen)
        return replace(
            read_successes(columns, self.coding, labels), levels=self.levels, unseen=unseen
        )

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
    kept = np.flatnonzero(np.isin(own, wanted))
    order = positions([levels[i] for i in own[kept]], [levels[i] for i in wanted], "trials")
    return np.asarray(trials)[kept[order]][np.searchsorted(wanted, codes)]


def _as_groups(groups: Any) -> pd.Series:
    return as_column([groups] if isinstance(groups, str) else groups, "groups").frame.iloc[:, 0]
