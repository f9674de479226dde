"""A Gibbs fit of topics: how many draws to keep, and how to judge the chains.

On real text, chains settle in different modes, which no length of run would cure. So they are judged
topic by topic, by whether they agree, and not by R-hat.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Draws, merge_chains, split_chains
from bayesmodels.core.progress import progress
from bayesmodels.engines.base import DEFAULT_DRAWS, DRAW_COPIES, Posterior, Sampling
from bayesmodels.engines.chains import advance_all
from bayesmodels.engines.diagnostics import Diagnostics, check_chains
from bayesmodels.errors import listing
from bayesmodels.families.topics.alignment import STABLE_COSINE, align_topics, chain_agreement
from bayesmodels.families.topics.sampler import TopicChain, TopicSampler
from bayesmodels.problem import Description

KEPT_CELLS = 2e6
"""By default the draws hold about so many numbers, or 16 MB, since each has every topic and share."""
LEAST_DRAWS = 8
"""Each chain keeps at least so many, however large the model, so that it has a mean to compare."""
LEAST_STEPS = 120
"""The draws are spread over at least so many steps, so that even a few are not all alike."""
SMALL_CORPUS_THIN = 3
"""A small corpus is thinned at least so much. Its steps are cheap, and its scores weigh single draws."""


def sample_posterior(
    sampler: TopicSampler, description: Description, sampling: Sampling
) -> Posterior:
    """Warm up the chains, keep their draws, align the topics, and check the result."""
    corpus, show = sampler.corpus, sampling.progressbar
    cells_per_draw = sampling.chains * sampler.k * sum(corpus.shape)
    most = DEFAULT_DRAWS if corpus.is_small else 2 * LEAST_STEPS
    draws = sampling.fixed_draws or int(np.clip(KEPT_CELLS / cells_per_draw, LEAST_DRAWS, most))
    cure = "Use fewer, or a smaller k."
    limits.require_memory("The draws", cells_per_draw * draws, cure, copies=DRAW_COPIES)

    with progress(f"Warming up {description.name}", 1, show):
        chains = sampler.chains(sampling.chains, sampling.rng("gibbs"))
    thin = max(SMALL_CORPUS_THIN if corpus.is_small else 1, ceil(LEAST_STEPS / draws))
    label = f"Gibbs sampling {description.name}"
    unaligned = merge_chains(advance_all(chains, draws, thin, sampler.cost, label, show))
    aligned = align_topics(unaligned, corpus)
    kept = split_chains({name: aligned[name] for name in description.variables}, len(chains))
    return Posterior("gibbs", "sample", kept, _diagnose(chains, kept, description.coords["topic"]))


def _diagnose(chains: Sequence[TopicChain], draws: Draws, labels: Sequence[str]) -> Diagnostics:
    problems, notes = [], []
    if not all(chain.settled for chain in chains):
        problems.append("A chain was still climbing when its warm-up ended. Try a smaller k.")
    unstable = np.array(labels)[chain_agreement(draws["topics"]) < STABLE_COSINE]
    if len(unstable) == len(labels):
        problems.append("The chains agree about no topic. Try a smaller k, or more documents.")
    elif len(unstable):
        notes.append(f"The chains disagree about {listing(unstable)}: see stability().")
    return Diagnostics(tuple(problems), tuple(notes), check_chains(draws).by_variable)
