"""Latent Dirichlet allocation with k topics, bound to a corpus."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from math import lgamma
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, Point, Rows
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS
from bayesmodels.errors import DataError, EvidenceError, MethodError
from bayesmodels.families.topics import em
from bayesmodels.families.topics.alignment import align_topics
from bayesmodels.families.topics.corpus import SMALL_TOKENS, Corpus
from bayesmodels.families.topics.documents import filter_corpus
from bayesmodels.families.topics.evidence import annealed_evidence
from bayesmodels.families.topics.posterior import sample_posterior
from bayesmodels.families.topics.reading import read_new_documents
from bayesmodels.families.topics.sampler import TopicSampler
from bayesmodels.families.topics.state import draw_dirichlet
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
SHOWN_WORDS = 30
"""Checks and reports need the data dense, so they get so many common words, and the rest together."""
MOST_BUILT_CELLS = 1_000_000
"""The PyMC model is dense in documents x words, and each of its gradients visits every cell."""
PREDICTIVE_CELLS = 4e6
"""A predictive holds at most so many probabilities of words, or 32 MB."""
MOST_EM_STEPS = 2000
"""A bound on EM for an optimum. Each step reads the corpus once."""
STARTING_EM_STEPS = 20
"""For the general engines' start, a few steps move a draw's tiny probabilities away from zero."""


@dataclass(frozen=True, eq=False)
class TopicProblem(Problem):
    """A document's counts are Multinomial(length, shares @ topics), with Dirichlet priors on both."""

    data: Corpus
    k: int
    prior: Mapping[str, priors.Gamma]

    @classmethod
    def checked(cls, corpus: Corpus, k: int, prior: object) -> "TopicProblem":
        """Check k and the prior, and fill in its defaults. Both `fit` and `load` come through here."""
        given = {} if prior is None else prior
        if not isinstance(given, Mapping) or not all(
            isinstance(part, priors.Gamma) for part in given.values()
        ):
            accepted = "a priors.Gamma by name, for 'concentration' or 'word_concentration'"
            raise unusable_prior(prior, "lda", accepted)
        completed = DEFAULT_PRIOR | by_variable(given, DEFAULT_PRIOR)
        for name, part in completed.items():
            part.require_shape((), name)
        return cls(corpus, limits.whole_number("k", k, 1, limits.COMPONENTS), completed)

    @cached_property
    def description(self) -> Description:
        corpus, k = self.data, self.k
        documents, vocabulary = corpus.shape
        return Description(
            name=f"lda k={k}",
            equation="counts ~ Multinomial(length, shares topics), with shares ~ "
            "Dirichlet(concentration) and topics ~ Dirichlet(word_concentration)",
            variables={
                "concentration": ("topic",),
                "word_concentration": (),
                "topics": ("topic", "word"),
                "shares": ("document", "topic"),
            },
            n_parameters=k * (vocabulary - 1) + int(np.sum(corpus.lengths > 0)) * (k - 1),
            coords={"topic": self.labels, "word": corpus.vocabulary, "document": range(documents)},
            prior=self.prior,
        )

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"T{j + 1}" for j in range(self.k))

    @cached_property
    def observed(self) -> Observed:
        """The counts of the commonest words and, if there are others, their total."""
        corpus, shown = self.data, self._shown_words
        values = corpus.matrix[:, shown].toarray().astype(float)
        columns = tuple(corpus.vocabulary[word] for word in shown)
        if len(shown) < corpus.shape[1]:
            values = np.column_stack([values, corpus.lengths - values.sum(axis=1)])
            columns += ("all other words",)
        return Observed(
            values, corpus.index, columns, discrete=True, variable="counts", vector=True
        )

    def build(self) -> "pm.Model":
        from bayesmodels.families.topics import model

        if (cells := self.data.shape[0] * self.data.shape[1]) > MOST_BUILT_CELLS:
            raise MethodError(
                f"The PyMC model holds documents x words cells: {cells:,} here, and the limit is "
                f"{MOST_BUILT_CELLS:,}. Use method='auto' or 'map', which do not need it."
            )
        return model.build(self.data, self.prior, self.description.coords)

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        """Estimate each document's log probability, with its shares integrated out."""
        return filter_corpus(self.data.subset(rows), draws).log_probabilities

    def joint_log_likelihood(self, draws: Draws) -> Array:
        """Give the log probability of all the counts given the shares too, as the PyMC model does."""
        of_sequences = [step.log_likelihood for step in em.step_from_each(self.data, draws)]
        return np.array(of_sequences) + self.data.log_orderings.sum()

    def predictive(self, draws: Draws, new: Any = None) -> Predictive:
        """Predict the counts in one new document, whose length is `new`, or else the median."""
        if new is None:
            new = int(np.median(self.data.lengths[self.data.lengths > 0]))
        elif not np.isscalar(new):
            raise DataError("predict takes a document's length. For new documents, use transform.")
        length = limits.whole_number("The document's length", new, 1, limits.DRAWS)
        vocabulary = self.data.shape[1]

        def word_probabilities(documents_per_draw: int, rng: np.random.Generator) -> Array:
            shares = _draw_shares(draws, documents_per_draw, rng)
            return (shares @ draws["topics"]).reshape(-1, vocabulary)

        def marginals(rows: slice) -> Mixture:
            # A fit may have few draws, so each serves for several documents. The stream is fixed,
            # so that every summary of the prediction sees the same mixture.
            documents = min(DEFAULT_CHAINS * DEFAULT_DRAWS, int(PREDICTIVE_CELLS / vocabulary))
            per_draw = max(1, documents // len(draws["topics"]))
            return Mixture(
                "binom", (length, word_probabilities(per_draw, np.random.default_rng(0)))
            )

        def simulate(rng: np.random.Generator) -> Array:
            return rng.multinomial(length, word_probabilities(1, rng))[:, None]

        return Predictive(pd.RangeIndex(1), self.data.vocabulary, marginals, simulate, vector=True)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        shares = _draw_shares(draws, self.data.shape[0], rng)
        probabilities = shares @ draws["topics"][:, :, self._shown_words]
        if len(self._shown_words) < self.data.shape[1]:  # NumPy gives the last cell what is left
            probabilities = np.pad(probabilities, ((0, 0), (0, 0), (0, 1)))
        return rng.multinomial(self.data.lengths, probabilities)

    def read(self, counts: Any) -> Corpus:
        return read_new_documents(counts, self.data)

    @cached_property
    def sampler(self) -> TopicSampler:
        gammas = [self.prior["concentration"]] * self.k + [self.prior["word_concentration"]]
        shapes_and_rates = np.array([(gamma.alpha, gamma.beta) for gamma in gammas], float)
        return TopicSampler(self.data, self.k, shapes_and_rates)

    @property
    def gibbs(self) -> Sweeps:
        run = partial(sample_posterior, self.sampler, self.description)
        return Sweeps(
            self.sampler.chains, self.sampler.cost, run=lambda sampling, budget: run(sampling)
        )

    @property
    def density(self) -> Density:
        def starts(count: int, rng: np.random.Generator) -> list[Point]:
            point, _ = em.point_estimate(self.sampler, True, STARTING_EM_STEPS, rng)
            if self.k == 1:  # the shares are all one, and so are not free
                del point["shares"]
            return [point]

        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            shares_of_one_topic = np.ones((len(draws["topics"]), self.data.shape[0], 1))
            return align_topics({"shares": shares_of_one_topic, **draws}, self.data)

        return Density(starts=starts, finish=finish, log_copies=lgamma(self.k + 1))

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        if method != "auto":
            return None
        if not self.data.is_small:
            raise EvidenceError(
                f"The evidence of topics is out of reach beyond {SMALL_TOKENS:,} words in all. "
                "Compare by='loo', which holds documents out."
            )
        return annealed_evidence(self.sampler, target_se, rng)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        point, converged = em.point_estimate(self.sampler, objective == "map", MOST_EM_STEPS, rng)
        doubt = "EM did not converge. Use method='auto' for the whole posterior."
        return Optimum(point, () if converged else (doubt,))

    @cached_property
    def _shown_words(self) -> Array:
        """The columns in `observed`. Ties go by the alphabet, so the columns' order changes nothing."""
        if self.data.shape[1] <= SHOWN_WORDS:
            return np.arange(self.data.shape[1])
        return np.lexsort((self.data.vocabulary, -self.data.matrix.sum(axis=0)))[:SHOWN_WORDS]


def _draw_shares(draws: Draws, documents: int, rng: np.random.Generator) -> Array:
    """Draw the shares of so many new documents under each draw. Shape (draws, documents, k)."""
    return draw_dirichlet(np.repeat(draws["concentration"][:, None], documents, axis=1), rng)
