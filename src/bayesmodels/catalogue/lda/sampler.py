"""Chains of collapsed Gibbs sampling: their starts, their length, and what is kept of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesmodels.catalogue.lda.corpus import Corpus
from bayesmodels.core.arrays import Array, Draws, log_mean_exp
from bayesmodels.core.threads import in_threads
from bayesmodels.engines.base import Budget
from bayesmodels.problem import Chain, Evidence
from bayesmodels.scores.bridge import stopping_note

SWEEPS = 3
"""In a step, which ends by drawing the concentrations."""
BLOCK = 40
"""Steps between looks at whether a chain is still climbing."""
MOST_BLOCKS = 25
SMALL_TOKENS = 1000
"""Up to here the evidence, and scores that weigh single draws, are within reach."""
RUNS, MOST_SE, ANNEALING_BUDGET = 32, 0.5, Budget(12.0)
TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Sampler:
    corpus: Corpus
    k: int
    prior: Array
    """(k + 1, 2), as the kernels take it."""

    @property
    def small(self) -> bool:
        return self.corpus.counts.sum() <= SMALL_TOKENS

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a step takes."""
        return float(SWEEPS * self.corpus.counts.sum() * (20 + self.k) + 3e4 * self.k)

    def chains(self, count: int, rng: np.random.Generator) -> list["TopicChain"]:
        return in_threads(self._started, rng.spawn(count))

    def _started(self, rng: np.random.Generator) -> "TopicChain":
        """From too many topics, merged. With just k, one often covers two while two share one."""
        count = len(self.corpus.tokens[1])
        k = self.k + (self.k > 1) * max(3, self.k // 2)
        wide = Sampler(self.corpus, k, self.prior[[0] * k + [-1]])
        chain = TopicChain(wide, rng.integers(k, size=count), np.full(k + 1, 0.1), rng)
        chain.run(BLOCK)
        topics, _, by_word, concentrations = chain.state
        labels = _merged(by_word.T.astype(float), self.k)
        start = np.append(np.bincount(labels, concentrations[:-1]), concentrations[-1])
        chain = TopicChain(self, labels[topics], start, rng)
        chain.settle()
        return chain

    def evidence(self, target_se: float, rng: np.random.Generator) -> Evidence:
        """By annealed importance sampling, which reaches every labelling of the topics alike."""
        tokens = len(self.corpus.tokens[1])
        steps, cost = 100 + 2 * tokens, RUNS * (tokens * (20 + 15 * self.k) + 4e3 * (self.k + 1))
        while True:
            powers = np.linspace(0, 1, steps) ** 1.5
            logs = np.array(in_threads(partial(self._annealed, powers), rng.spawn(RUNS)))
            log = float(log_mean_exp(logs))
            # The weights' own variance misses the tail that no run reached. Their logs' does not.
            se = float(np.sqrt(np.expm1(min(logs.var(ddof=1), 50)) / RUNS))
            longer = int(steps * np.clip(1.3 * logs.var() / np.log1p(RUNS * target_se**2), 2, 50))
            longer = min(longer, int(ANNEALING_BUDGET.seconds * 1e9 / cost))
            if se <= target_se or longer < 1.5 * steps:
                break
            steps = longer
        note = f"{RUNS} annealed runs of {steps:,} sweeps. {stopping_note(se, target_se)}"
        log += self.corpus.log_orderings.sum()
        return Evidence(float(log), se, "annealed", se <= max(MOST_SE, target_se), note)

    def _annealed(self, powers: Array, rng: np.random.Generator) -> float:
        from bayesmodels.catalogue.lda import kernel

        (documents, width), tokens = self.corpus.shape, self.corpus.tokens
        start = np.maximum(rng.gamma(self.prior[:, 0], 1 / self.prior[:, 1]), 1e-12)
        shares = dirichlet(np.tile(start[:-1], (documents, 1)), rng)
        topics = kernel.assign(*tokens, np.ones((width, self.k)), shares, rng)
        return kernel.anneal(
            *tokens, TopicChain(self, topics, start, rng).state, self.prior, powers, rng
        )


class TopicChain(Chain):
    releases_gil = True

    def __init__(
        self, sampler: Sampler, topics: Array, concentrations: Array, rng: np.random.Generator
    ) -> None:
        corpus, k, topics = sampler.corpus, sampler.k, topics.astype(np.uint8)
        documents = np.repeat(np.arange(corpus.shape[0]), corpus.lengths)
        by_document = tally(documents, topics, (corpus.shape[0], k))
        by_word = tally(corpus.tokens[1], topics, (corpus.shape[1], k))
        self.state = topics, by_document, by_word, concentrations
        self.sampler, self.rng, self.settled = sampler, rng, False

    def run(self, steps: int) -> Array:
        """The log probability of the words and their topics after each step."""
        from bayesmodels.catalogue.lda.kernel import learn, sweep

        heights, own = np.empty(steps), self.sampler
        for step in range(steps):
            for _ in range(SWEEPS):
                sweep(*own.corpus.tokens, self.state, 1.0, self.rng)
            heights[step] = sum(learn(self.state, own.prior, 1.0, self.rng))
        return heights

    def settle(self) -> None:
        """Run until a block gains no more than its own noise, or a thousandth of a nat a token."""
        last, tokens = -np.inf, len(self.state[0])
        for _ in range(MOST_BLOCKS):
            heights = self.run(BLOCK)
            if heights.mean() - last < max(heights.std(), 1e-3 * tokens):
                self.settled = True
                return
            last = heights.mean()

    def advance(self, draws: int, thin: int) -> Draws:
        _, by_document, by_word, concentrations = self.state
        kept = []
        for _ in range(draws):
            self.run(thin)
            topics = dirichlet(by_word.T + concentrations[-1], self.rng)
            shares = dirichlet(by_document + concentrations[:-1], self.rng)
            kept.append((topics, shares, concentrations[:-1].copy(), concentrations[-1]))
        names = ("topics", "shares", "concentration", "word_concentration")
        return dict(zip(names, map(np.array, zip(*kept, strict=True)), strict=True))


def dirichlet(concentrations: Array, rng: np.random.Generator) -> Array:
    """A draw for each row, with no cell at zero however small its concentration."""
    logs = np.log(rng.standard_gamma(concentrations + 1))
    logs -= rng.standard_exponential(concentrations.shape) / concentrations
    weights = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), np.log(TINY)))
    return weights / weights.sum(axis=-1, keepdims=True)


def tally(rows: Array, topics: Array, shape: tuple[int, int]) -> Array:
    cells = rows.astype(int) * shape[1] + topics
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).astype(np.int32)


def _merged(counts: Array, k: int) -> Array:
    """A label below k for each row, by Ward's rule on Hellinger's distances."""
    labels = np.arange(len(counts))
    while len(counts) > k:
        sizes = counts.sum(axis=1) + 1e-9
        roots = np.sqrt(counts / sizes[:, None])
        loss = (1 - roots @ roots.T) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
        np.fill_diagonal(loss, np.inf)
        a, b = sorted(np.unravel_index(np.argmin(loss), loss.shape))
        counts[a] += counts[b]
        counts, labels = np.delete(counts, b, 0), np.where(labels == b, a, labels - (labels > b))
    return labels
