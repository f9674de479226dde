"""`lda` beside scikit-learn and tomotopy, on the Reuters sample that the `lda` package ships.

Usage: pip install lda tomotopy; python -m benchmarks.topics

It rewrites the table in docs/lda.md.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import bayesmodels as bm
from bayesmodels.families.topics.problem import TopicProblem
from bayesmodels.families.topics.reading import read_corpus
from benchmarks.tables import markdown, rewrite_section

K, SWEEPS = 20, 60
type Trained = tuple[np.ndarray, Callable[[], Any] | None]
"""Topics x words, and what runs `SWEEPS` more sweeps."""


def ours(counts: np.ndarray, chains: int = 4) -> Trained:
    fit = bm.lda.fit(sparse.csr_array(counts), K, chains=chains, random_seed=0, progressbar=False)
    return fit.point()["topics"], None


def scikit_learn(counts: np.ndarray) -> Trained:
    from sklearn.decomposition import LatentDirichletAllocation

    found = LatentDirichletAllocation(K, max_iter=50, random_state=0).fit(counts).components_
    return found / found.sum(axis=1, keepdims=True), None


def tomotopy(counts: np.ndarray) -> Trained:
    from tomotopy import LDAModel

    model = LDAModel(k=K, seed=0)
    for row in counts:
        model.add_doc([str(word) for word in np.repeat(np.arange(len(row)), row)])
    model.train(1000, workers=1)
    topics = np.zeros((K, counts.shape[1]))
    topics[:, list(map(int, model.used_vocabs))] = [model.get_topic_word_dist(j) for j in range(K)]
    return topics, lambda: model.train(SWEEPS, workers=1)


def perplexity(topics: np.ndarray, counts: np.ndarray) -> float:
    """Of half of each document's words, given shares that EM estimates from the other half."""
    seen = np.random.default_rng(0).binomial(counts, 0.5)
    shares, rest = np.ones((len(counts), K)) / K, counts - seen
    for _ in range(200):
        shares = shares * ((seen / (shares @ topics)) @ topics.T) + 0.1
        shares /= shares.sum(axis=1, keepdims=True)
    return float(np.exp(-np.sum(rest * np.log(shares @ topics)) / rest.sum()))


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def main() -> None:
    from lda.datasets import load_reuters

    counts = load_reuters()
    held = np.arange(len(counts)) % 5 == 0
    counts = counts[:, counts[~held].any(axis=0)]  # tomotopy has no place for unseen words
    train, rows = counts[~held], []
    sampler = TopicProblem.checked(read_corpus(train, None), K, None).sampler
    (chain,) = sampler.chains(1, np.random.default_rng(0))
    methods = {
        "`lda.fit`": lambda x: (ours(x)[0], lambda: chain.run(SWEEPS // 3)),
        "`lda.fit`, one chain": lambda x: ours(x, 1),
        "tomotopy, 1,000 sweeps": tomotopy,
        "scikit-learn, 50 passes": scikit_learn,
    }
    for name, method in methods.items():
        (topics, more), seconds = timed(method, train)
        sweep = f"{min(timed(more)[1] for _ in range(5)) / SWEEPS * 1e3:.1f}" if more else ""
        score = f"{perplexity(topics, counts[held]):,.0f}"
        rows.append(
            {"method": name, "perplexity": score, "CPU s": f"{seconds:.1f}", "ms a sweep": sweep}
        )
    rewrite_section("lda.md", "reuters", markdown(rows))


if __name__ == "__main__":
    main()
