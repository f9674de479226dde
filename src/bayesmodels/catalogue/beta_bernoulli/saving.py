"""Chances of success in a file."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmodels.catalogue.beta_bernoulli.grouped import GroupedProblem, grouped_prior
from bayesmodels.catalogue.beta_bernoulli.result import BernoulliFit
from bayesmodels.catalogue.beta_bernoulli.single import UNIFORM, BernoulliProblem, beta_prior
from bayesmodels.catalogue.conjugate.saving import restore_outcomes, store_outcomes
from bayesmodels.files.data import SavedOutcome, labels, restore_outcome, store_outcome
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.priors.named import require_hyper


class Options(Part):
    groups: list[Any] | None
    """Their labels, in the order of `p` and of any arrays in the prior."""
    outcome: SavedOutcome
    hyper: Any


def store(problem: BernoulliProblem) -> tuple[Options, Any, Any]:
    options = Options(None, store_outcome(problem.coding), "integrate")
    if isinstance(problem, GroupedProblem):
        options = Options(list(problem.levels), options.outcome, problem.hyper)
    return options, store_outcomes(problem.data), problem.prior


def restore(options: Any, data: Any, prior: Any) -> BernoulliProblem:
    options = read(options, Options)
    require_hyper(options.hyper)
    coding, levels = restore_outcome(options.outcome), labels(options.groups or [])
    outcomes = restore_outcomes(data, UNIFORM, len(levels))
    distinct = outcomes.tally[0]
    require(np.all(distinct.values <= distinct.sizes), "successes are at most trials")
    if levels:
        return GroupedProblem(
            replace(outcomes, levels=levels), grouped_prior(prior), coding, options.hyper
        )
    beta_prior(prior).require_shape((), "p")
    return BernoulliProblem(outcomes, beta_prior(prior), coding)


register(Entry("beta_bernoulli", (BernoulliProblem, GroupedProblem), BernoulliFit, store, restore))
