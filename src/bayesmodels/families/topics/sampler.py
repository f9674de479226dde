"""Chains of collapsed Gibbs sampling for LDA: how they start, when they have settled, and their draws.

A *token* is one occurrence of a word. The k + 1 *concentrations* are those of the Dirichlet priors:
an alpha for each topic's share of a document, and then one beta for the words of a topic.
"""

from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.threads import in_threads
from bayesmodels.families.topics.corpus import Corpus
from bayesmodels.families.topics.state import TopicState, draw_dirichlet
from bayesmodels.problem import Chain

SWEEPS_PER_STEP = 3
"""A step is so many sweeps over the tokens, and one draw of the concentrations, which change slowly."""
STEPS_PER_BLOCK = 40
"""The steps between looks at whether a chain is still climbing: enough to measure their noise."""
MOST_BLOCKS = 25
"""A chain that is still climbing after so many blocks, which is 3,000 sweeps, is flagged."""
SETTLED_NATS_PER_TOKEN = 1e-3
"""A block that gains less than this changes the perplexity by under a thousandth."""
STARTING_CONCENTRATION = 0.1
"""A small value, so that documents and words begin to take sides at once."""
LEAST_SPARE_TOPICS = 3
"""A chain starts with half as many topics again as it needs, and at least so many more."""


@dataclass(frozen=True, eq=False)
class TopicSampler:
    """The collapsed Gibbs sampler for one corpus and k. `gibbs_kernel.py` gives its conditionals."""

    corpus: Corpus
    k: int
    prior: Array
    """The shape and rate of the Gamma prior of each concentration in a `TopicState`. Shape (k + 1, 2)."""

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a step takes."""
        return float(SWEEPS_PER_STEP * self.corpus.token_count * (20 + self.k) + 3e4 * self.k)

    def chains(self, count: int, rng: np.random.Generator) -> list["TopicChain"]:
        """Start so many chains side by side, and run each until it has settled."""
        return in_threads(self._settled_chain, rng.spawn(count))

    def _settled_chain(self, rng: np.random.Generator) -> "TopicChain":
        """Start with spare topics, and merge them down to k.

        From a start with just k, one topic often covers two themes while two others share one.
        """
        spare = self.with_spare_topics(rng)
        spare.run(STEPS_PER_BLOCK)
        chain = self.merged(spare.state, rng)
        chain.settle()
        return chain

    def with_spare_topics(self, rng: np.random.Generator) -> "TopicChain":
        """Start a chain from random assignments to more than k topics."""
        corpus = self.corpus
        starting_k = self.k + (max(LEAST_SPARE_TOPICS, self.k // 2) if self.k > 1 else 0)
        assignments = rng.integers(starting_k, size=corpus.token_count)
        state = TopicState.of(corpus, assignments, np.full(starting_k + 1, STARTING_CONCENTRATION))
        return TopicChain(corpus, self.prior[[0] * starting_k + [-1]], state, rng)

    def merged(self, state: TopicState, rng: np.random.Generator) -> "TopicChain":
        """Start a chain from a state with k topics or more, which is left as it is."""
        merged_topic = _merge_topics(state.by_word.T.astype(float), self.k)
        alpha, beta = state.concentrations[:-1], state.concentrations[-1]
        concentrations = np.append(np.bincount(merged_topic, alpha), beta)
        state = TopicState.of(self.corpus, merged_topic[state.assignments], concentrations)
        return TopicChain(self.corpus, self.prior, state, rng)


class TopicChain(Chain):
    """One chain. `settled` says whether it stopped climbing during its warm-up."""

    releases_gil = True

    def __init__(
        self, corpus: Corpus, prior: Array, state: TopicState, rng: np.random.Generator
    ) -> None:
        self.corpus, self.prior, self.state, self.rng = corpus, prior, state, rng
        self.settled = False

    def run(self, steps: int) -> Array:
        """Take steps, and give the log probability of the words and their assignments after each."""
        from bayesmodels.families.topics.gibbs_kernel import draw_concentrations, sweep

        log_joints = np.empty(steps)
        for step in range(steps):
            for _ in range(SWEEPS_PER_STEP):
                sweep(*self.corpus.tokens, self.state, 1.0, self.rng)
            log_joints[step] = sum(draw_concentrations(self.state, self.prior, 1.0, self.rng))
        return log_joints

    def settle(self) -> None:
        """Run until a block gains no more than its own noise, or too little to matter."""
        previous, negligible = -np.inf, SETTLED_NATS_PER_TOKEN * self.corpus.token_count
        for _ in range(MOST_BLOCKS):
            log_joints = self.run(STEPS_PER_BLOCK)
            if log_joints.mean() - previous < max(log_joints.std(), negligible):
                self.settled = True
                return
            previous = log_joints.mean()

    def advance(self, draws: int, thin: int) -> Draws:
        """After every `thin` steps, draw the topics and shares from their Dirichlet conditionals."""
        state, kept = self.state, []
        for _ in range(draws):
            self.run(thin)
            alpha, beta = state.concentrations[:-1].copy(), state.concentrations[-1]
            kept.append(
                {
                    "topics": draw_dirichlet(state.by_word.T + beta, self.rng),
                    "shares": draw_dirichlet(state.by_document + alpha, self.rng),
                    "concentration": alpha,
                    "word_concentration": beta,
                }
            )
        return {name: np.array([draw[name] for draw in kept]) for name in kept[0]}


def _merge_topics(counts: Array, k: int) -> Array:
    """Merge the rows of (topics, vocabulary) counts into k groups, and give each row's group.

    It follows Ward's rule, with Hellinger's distance between the topics' distributions of words.
    """
    groups = np.arange(len(counts))
    while len(counts) > k:
        sizes = counts.sum(axis=1) + 1e-9  # an empty topic then merges at no cost
        roots = np.sqrt(counts / sizes[:, None])
        costs = (1 - roots @ roots.T) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
        np.fill_diagonal(costs, np.inf)
        kept, absorbed = sorted(np.unravel_index(np.argmin(costs), costs.shape))
        counts[kept] += counts[absorbed]
        counts = np.delete(counts, absorbed, axis=0)
        groups = np.where(groups == absorbed, kept, groups - (groups > absorbed))
    return groups
