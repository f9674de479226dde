"""The evidence of a topic model, by annealed importance sampling (Neal 2001).

Each run starts from the prior, and raises the power of the words' likelihood from 0 to 1. It reaches
every labelling of the topics alike, so no factor of k! is needed. The steps that a run needs grow
with the tokens, as does the cost of a step, so it serves only small corpora.
"""

from functools import partial

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp
from bayesmodels.core.threads import in_threads
from bayesmodels.engines.base import Budget
from bayesmodels.families.topics.sampler import TopicSampler
from bayesmodels.families.topics.state import LEAST_CONCENTRATION, TopicState, draw_dirichlet
from bayesmodels.problem import Evidence
from bayesmodels.scores.bridge import stopping_note

RUNS = 32
"""Enough to measure the variance of the log weights. Further work does more good as longer runs."""
MOST_RELIABLE_SE = 0.5
"""Beyond this error, a few runs carry the average, and the error itself is unsure."""
BUDGET = Budget(12.0)
"""For the longest set of runs. A choice of k may need one for each of several candidates."""
SCHEDULE_EXPONENT = 1.5
"""The powers are evenly spaced numbers raised to this, so they are closer near the prior."""
MOST_LOG_VARIANCE = 50.0
"""It keeps the error of hopeless runs finite."""


def annealed_evidence(
    sampler: TopicSampler, target_se: float, rng: np.random.Generator
) -> Evidence:
    """Make longer and longer runs, until the error meets `target_se` or the budget is spent."""
    tokens, k = sampler.corpus.token_count, sampler.k
    steps = 100 + 2 * tokens
    step_cost = RUNS * (tokens * (20 + 15 * k) + 4e3 * (k + 1))  # in nanoseconds
    affordable_steps = int(BUDGET.seconds * 1e9 / step_cost)
    while True:
        powers = np.linspace(0, 1, steps) ** SCHEDULE_EXPONENT
        log_weights = np.array(in_threads(partial(_log_weight, sampler, powers), rng.spawn(RUNS)))
        # The weights' own variance misses the tail that no run reached, so they are taken to be
        # lognormal, with the variance that their logs show.
        se = float(np.sqrt(np.expm1(min(log_weights.var(ddof=1), MOST_LOG_VARIANCE)) / RUNS))
        # That variance falls in proportion to the steps. Aim a little beyond the target.
        growth = np.clip(1.3 * log_weights.var() / np.log1p(RUNS * target_se**2), 2, 50)
        longer = min(int(steps * growth), affordable_steps)
        if se <= target_se or longer < 1.5 * steps:  # so little more would not repay a fresh start
            break
        steps = longer
    log = float(log_mean_exp(log_weights) + sampler.corpus.log_orderings.sum())
    note = f"{RUNS} annealed runs of {steps:,} sweeps. {stopping_note(se, target_se)}"
    return Evidence(log, se, "annealed", se <= max(MOST_RELIABLE_SE, target_se), note)


def _log_weight(sampler: TopicSampler, powers: Array, rng: np.random.Generator) -> float:
    """Draw a state from the prior, and anneal it through these powers."""
    from bayesmodels.families.topics.gibbs_kernel import anneal, assign

    corpus, (shapes, rates) = sampler.corpus, sampler.prior.T
    documents, vocabulary = corpus.shape
    concentrations = np.maximum(rng.gamma(shapes, 1 / rates), LEAST_CONCENTRATION)
    shares = draw_dirichlet(np.tile(concentrations[:-1], (documents, 1)), rng)
    assignments = assign(*corpus.tokens, np.ones((vocabulary, sampler.k)), shares, rng)
    state = TopicState.of(corpus, assignments, concentrations)
    return anneal(*corpus.tokens, state, sampler.prior, powers, rng)
