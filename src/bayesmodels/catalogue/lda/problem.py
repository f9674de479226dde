"""Latent Dirichlet allocation with k topics, bound to a corpus."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import lgamma
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.catalogue.lda import topics
from bayesmodels.catalogue.lda.corpus import Corpus
from bayesmodels.catalogue.lda.sampler import SMALL_TOKENS, Sampler, dirichlet
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, Point, Rows, as_draws, merge_chains, split_chains
from bayesmodels.core.progress import progress
from bayesmodels.engines.base import DEFAULT_DRAWS, Posterior, Sampling
from bayesmodels.engines.chains import advance_all
from bayesmodels.engines.diagnostics import Diagnostics, check_chains
from bayesmodels.errors import DataError, EvidenceError, MethodError, listing
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.base import by_variable, unusable_prior
from bayesmodels.problem import (
    Density,
    Description,
    Evidence,
    Objective,
    Observed,
    Optimum,
    Predictive,
    Problem,
    Sweeps,
)

if TYPE_CHECKING:
    import pymc as pm

DEFAULT_PRIOR = {"concentration": priors.Gamma(2, 2), "word_concentration": priors.Gamma(1, 1)}
"""The first vanishes at zero, so that a spare topic cannot stay empty for nothing."""
SHOWN_WORDS, MOST_BUILT_CELLS = 30, 1_000_000
KEPT_CELLS, LEAST_DRAWS, LEAST_STEPS = 2e6, 8, 120
MOST_EM_STEPS = 2000


@dataclass(frozen=True, eq=False)
class TopicProblem(Problem):
    data: Corpus
    k: int
    prior: Mapping[str, Any]

    @classmethod
    def checked(cls, corpus: Corpus, k: int, prior: Any) -> "TopicProblem":
        """Both `fit` and `load` come through here."""
        if prior is not None and not (
            isinstance(prior, Mapping) and all(isinstance(p, priors.Gamma) for p in prior.values())
        ):
            takes = "a priors.Gamma by name, for 'concentration' or 'word_concentration'"
            raise unusable_prior(prior, "lda", takes)
        prior = DEFAULT_PRIOR | by_variable(prior or {}, DEFAULT_PRIOR)
        for name, each in prior.items():
            each.require_shape((), name)
        k = limits.whole_number("k", k, 1, limits.COMPONENTS)
        return cls(corpus, k, prior)

    @cached_property
    def description(self) -> Description:
        (documents, width), k = self.data.shape, self.k
        variables = {"concentration": ("topic",), "word_concentration": ()}
        variables |= {"topics": ("topic", "word"), "shares": ("document", "topic")}
        coords = {"topic": self.labels, "word": self.data.vocabulary, "document": range(documents)}
        return Description(
            name=f"lda k={k}",
            equation="counts ~ Multinomial(length, shares topics), with shares ~ "
            "Dirichlet(concentration) and topics ~ Dirichlet(word_concentration)",
            variables=variables,
            n_parameters=k * (width - 1) + int(np.sum(self.data.lengths > 0)) * (k - 1),
            coords=coords,
            prior=self.prior,
        )

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"T{j + 1}" for j in range(self.k))

    @cached_property
    def observed(self) -> Observed:
        """Dense, so of a large vocabulary it shows the commonest words, and the rest together."""
        corpus, shown = self.data, self._shown
        values = corpus.matrix[:, shown].toarray().astype(float)
        columns = tuple(corpus.vocabulary[word] for word in shown)
        if len(shown) < corpus.shape[1]:
            values = np.column_stack([values, corpus.lengths - values.sum(axis=1)])
            columns += ("all other words",)
        return Observed(values, corpus.index, columns, True, "counts", vector=True)

    @cached_property
    def _shown(self) -> Array:
        if self.data.shape[1] <= SHOWN_WORDS:
            return np.arange(self.data.shape[1])
        return np.lexsort((self.data.vocabulary, -self.data.matrix.sum(axis=0)))[:SHOWN_WORDS]

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.lda import model

        if (cells := self.data.shape[0] * self.data.shape[1]) > MOST_BUILT_CELLS:
            raise MethodError(
                f"The PyMC model holds documents x words cells: {cells:,} here, and the limit is "
                f"{MOST_BUILT_CELLS:,}. Use method='auto' or 'map', which do not need it."
            )
        return model.build(self.data, self.prior, self.description.coords)

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        """With each document's shares integrated out, by a particle filter."""
        return topics.filtered(self.data.subset(rows), draws)[0]

    def joint_log_likelihood(self, draws: Draws) -> Array:
        """Given the shares, as in the PyMC model."""
        corpus = self.data
        logs = [
            topics.expected(corpus, draw)[2] @ corpus.counts for draw in topics.each_draw(draws)
        ]
        return np.array(logs) + corpus.log_orderings.sum()

    def predictive(self, draws: Draws, new: Any = None) -> Predictive:
        """The counts in one new document, whose length is `new` or else the median."""
        if new is None:
            new = int(np.median(self.data.lengths[self.data.lengths > 0]))
        elif not np.isscalar(new):
            raise DataError("predict takes a document's length. For new documents, use transform.")
        length = limits.whole_number("The document's length", new, 1, limits.DRAWS)

        def chances(rng: np.random.Generator, each: int) -> Array:
            shares = dirichlet(np.repeat(draws["concentration"][:, None], each, axis=1), rng)
            return (shares @ draws["topics"]).reshape(-1, self.data.shape[1])

        def marginals(rows: slice) -> Mixture:
            wanted = min(4 * DEFAULT_DRAWS, int(2 * KEPT_CELLS / self.data.shape[1]))
            each = max(1, wanted // len(draws["topics"]))
            return Mixture("binom", (length, chances(np.random.default_rng(0), each)))

        def simulate(rng: np.random.Generator) -> Array:
            return rng.multinomial(length, chances(rng, 1))[:, None]

        return Predictive(pd.RangeIndex(1), self.data.vocabulary, marginals, simulate, vector=True)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        shares = dirichlet(np.repeat(draws["concentration"][:, None], self.data.shape[0], 1), rng)
        chances = shares @ draws["topics"][:, :, self._shown]
        if len(self._shown) < self.data.shape[1]:  # the last cell takes what the others leave
            chances = np.pad(chances, ((0, 0), (0, 0), (0, 1)))
        return rng.multinomial(self.data.lengths, chances)

    def read(self, counts: Any) -> Corpus:
        return self.data.matching(counts)

    # Sampling

    @cached_property
    def sampler(self) -> Sampler:
        each = [self.prior["concentration"]] * self.k + [self.prior["word_concentration"]]
        return Sampler(self.data, self.k, np.array([(p.alpha, p.beta) for p in each], float))

    @property
    def gibbs(self) -> Sweeps:
        return Sweeps(self.sampler.chains, self.sampler.cost, run=self._sample)

    def _sample(self, sampling: Sampling) -> Posterior:
        """Few draws of a large model are kept, and its chains are judged topic by topic.

        On real text they settle in different modes, which no length of run would cure.
        """
        own, cells = self.sampler, sampling.chains * self.k * sum(self.data.shape)
        draws = sampling.fixed_draws or int(np.clip(KEPT_CELLS / cells, LEAST_DRAWS, DEFAULT_DRAWS))
        if not (sampling.fixed_draws or own.small):
            draws = min(draws, 2 * LEAST_STEPS)
        limits.require_memory("The draws", cells * draws, "Use fewer, or a smaller k.", copies=4)
        label, show = f"Gibbs sampling {self.description.name}", sampling.progressbar
        with progress(f"Warming up {self.description.name}", 1, show):
            chains = own.chains(sampling.chains, sampling.rng("gibbs"))
        thin = max(3 if own.small else 1, -(-LEAST_STEPS // draws))
        raw = merge_chains(advance_all(chains, draws, thin, own.cost, label, show))
        found = topics.aligned(raw, self.data)
        kept = split_chains({name: found[name] for name in self.description.variables}, len(chains))
        agreement, problems, notes = topics.agreement(kept["topics"]), [], []
        unstable = np.array(self.labels)[agreement < topics.STABLE_COSINE]
        if not all(chain.settled for chain in chains):
            problems.append("A chain was still climbing when its warm-up ended. Try a smaller k.")
        if len(unstable) == self.k:
            problems.append("The chains agree about no topic. Try a smaller k, or more documents.")
        elif len(unstable):
            notes.append(f"The chains disagree about {listing(unstable)}: see stability().")
        tables = check_chains(kept).by_variable
        return Posterior(
            "gibbs", "sample", kept, Diagnostics(tuple(problems), tuple(notes), tables)
        )

    @property
    def density(self) -> Density:
        def starts(count: int, rng: np.random.Generator) -> list[Point]:
            point = self._typical(rng, 1.0, 20)[0]
            return [{name: point[name] for name in point if self.k > 1 or name != "shares"}]

        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            whole = np.ones((len(draws["topics"]), self.data.shape[0], 1))
            return topics.aligned({"shares": whole, **draws}, self.data)

        return Density(starts=starts, finish=finish, log_copies=lgamma(self.k + 1))

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        if method != "auto":
            return None
        if not self.sampler.small:
            raise EvidenceError(
                f"The evidence of topics is out of reach beyond {SMALL_TOKENS:,} words in all. "
                "Compare by='loo', which holds documents out."
            )
        return self.sampler.evidence(target_se, rng)

    # Point estimates

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        point, converged = self._typical(rng, float(objective == "map"), MOST_EM_STEPS)
        problem = "EM did not converge. Use method='auto' for the whole posterior."
        return Optimum(point, (problem,) * (not converged))

    def _typical(
        self, rng: np.random.Generator, smoothing: float, steps: int
    ) -> tuple[dict[str, Array], bool]:
        """EM for the topics and shares from a chain's state, at its mean concentrations."""
        chain = self.sampler.chains(1, rng)[0]
        draws, last = chain.advance(LEAST_DRAWS, 5), -np.inf
        point = {n: v[-1] if v.ndim == 3 else v.mean(axis=0) for n, v in draws.items()}
        for step in range(steps):
            own = smoothing if step else 1.0  # EM cannot leave a draw's zeros
            point["topics"], point["shares"], logs = topics.expected(self.data, point, own)
            total = float(logs @ self.data.counts)
            change, last = abs(total - last), total
            if change < 1e-7 * self.data.counts.sum():
                break
        found = topics.aligned(as_draws(point), self.data)
        return {name: found[name][0] for name in self.description.variables}, step < steps - 1
