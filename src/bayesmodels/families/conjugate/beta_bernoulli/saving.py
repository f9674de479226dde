"""Saving and loading fits of `beta_bernoulli`."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmodels.families.conjugate.beta_bernoulli.grouped import GroupedProblem
from bayesmodels.families.conjugate.beta_bernoulli.prior import beta_prior, grouped_prior
from bayesmodels.families.conjugate.beta_bernoulli.result import BernoulliFit
from bayesmodels.families.conjugate.beta_bernoulli.single import UNIFORM, BernoulliProblem
from bayesmodels.families.conjugate.saving import restore_outcomes, store_outcomes
from bayesmodels.files.data import SavedOutcome, labels, restore_outcome, store_outcome
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.priors.named import require_hyper


class BernoulliOptions(Part):
    groups: list[Any] | None
    """The groups' labels, in the order of `p` and of any arrays in the prior; or None for no groups."""
    outcome: SavedOutcome
    """Which label is the success."""
    hyper: Any


def store(problem: BernoulliProblem) -> tuple[BernoulliOptions, Part, object]:
    options = BernoulliOptions(None, store_outcome(problem.coding), "integrate")
    if isinstance(problem, GroupedProblem):
        options = BernoulliOptions(list(problem.levels), options.outcome, problem.hyper)
    return options, store_outcomes(problem.data), problem.prior


def restore(options: object, data: dict[str, object], prior: object) -> BernoulliProblem:
    saved = read(options, BernoulliOptions)
    require_hyper(saved.hyper)
    coding, levels = restore_outcome(saved.outcome), labels(saved.groups or [])
    outcomes = restore_outcomes(data, UNIFORM, len(levels))
    distinct = outcomes.tally.distinct
    require(np.all(distinct.values <= distinct.sizes), "successes are at most trials")
    if levels:
        return GroupedProblem(
            replace(outcomes, levels=levels), grouped_prior(prior), coding, saved.hyper
        )
    beta = beta_prior(prior)
    beta.require_shape((), "p")
    return BernoulliProblem(outcomes, beta, coding)


register(Entry("beta_bernoulli", (BernoulliProblem, GroupedProblem), BernoulliFit, store, restore))
