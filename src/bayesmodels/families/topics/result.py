"""A fit of topics: their words and stability, and the shares and probabilities of new documents."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, log_mean_exp, thin
from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.engines.target import Target
from bayesmodels.errors import DataError, counted
from bayesmodels.families.topics.alignment import STABLE_COSINE, chain_agreement
from bayesmodels.families.topics.corpus import Corpus
from bayesmodels.families.topics.documents import affordable_draws, filter_corpus
from bayesmodels.families.topics.em import step_from_each
from bayesmodels.families.topics.finding import describe_topics
from bayesmodels.families.topics.held_out import TopicScorecard
from bayesmodels.families.topics.problem import TopicProblem
from bayesmodels.reports.cards import Card
from bayesmodels.reports.findings import Finding
from bayesmodels.reports.printed_tables import NOT_RELIABLE, ResultTable
from bayesmodels.results import checks
from bayesmodels.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AVERAGED_DRAWS = 400
"""The posterior means take a step of EM from so many draws. Each step reads the whole corpus."""
PLOTTED_WORDS = 8
"""The words of each topic in the plot and the report: enough to recognise a theme."""
PRINTED_WORDS = 7
"""The words of each topic that fit on a printed line."""
BURSTS = "{} comes in bursts that the topics miss. Try a larger k, or leave out stop words."
ADVICE = {"dispersion": ("", BURSTS), "zeros": ("", BURSTS)}
"""By check, the advice for too low and too high a result. Too low a one is no fault."""


@record()
class TopicFit(Fit):
    """A fitted latent Dirichlet allocation, as `lda.fit` returns it.

    Examples
    --------
    >>> bm.lda.fit([[9, 8, 0, 0], [0, 0, 7, 3]] * 5, 2, method="map").k
    2
    """

    problem: TopicProblem

    @property
    def k(self) -> int:
        """The number of topics."""
        return self.problem.k

    @cached_property
    def scores(self) -> TopicScorecard:
        """The scores without their warnings, for code that reads the flags itself."""
        target = Target(self.problem, self.sampling.key)
        return TopicScorecard(target, self.posterior, self.sampling, self.engine, self.cache)

    def point(self, kind: Literal["mean", "median", "map"] = "mean") -> dict[str, Any]:
        """As for any fit. The means of `topics` and `shares` are finer than those of their draws."""
        point = Fit.point(self, kind)
        if kind == "mean":
            point |= {name: mean.copy() for name, mean in self._means.items()}
        return point

    def top_words(self, n: int = 10) -> pd.DataFrame:
        """Each topic's most probable words.

        Parameters
        ----------
        n
            How many.

        Returns
        -------
        pandas.DataFrame
            A row for each topic, and a column for each rank from 1.

        Examples
        --------
        >>> counts, words = [[9, 5, 0, 0], [0, 0, 3, 7]] * 5, ["cat", "dog", "rain", "sun"]
        >>> bm.lda.fit(counts, 2, words, random_seed=0).top_words(2).to_numpy().tolist()
        [['cat', 'dog'], ['sun', 'rain']]
        """
        words = np.array(self.problem.data.vocabulary, object)[self._top_columns(n)]
        return ResultTable(
            words, self._topic_labels, pd.RangeIndex(1, words.shape[1] + 1, name="rank")
        )

    def stability(self) -> pd.DataFrame:
        """Which topics the chains, each from a start of its own, all found.

        Returns
        -------
        pandas.DataFrame
            For each topic, its `share` of the corpus; `agreement`, the least cosine between two
            chains' versions of it; and whether that makes it `stable`. It takes several chains.

        Examples
        --------
        >>> bm.lda.fit([[9, 5, 0, 0], [0, 0, 3, 7]] * 5, 2, random_seed=0).stability().stable.all()
        True
        """
        agreement = chain_agreement(self.posterior.chains["topics"])
        if self.posterior.kind != "sample":
            agreement = np.full(self.k, np.nan)
        stable = pd.Series(agreement >= STABLE_COSINE, dtype="boolean")
        share = np.average(self._means["shares"], axis=0, weights=self.problem.data.lengths)
        columns = {"agreement": agreement, "stable": stable.mask(np.isnan(agreement)).array}
        return pd.DataFrame({"share": share, **columns}, self._topic_labels)

    @with_progress("Placing the documents")
    def transform(self, counts: Any = None) -> pd.DataFrame:
        """The posterior mean of each topic's share in these documents, or in the fitted ones.

        Parameters
        ----------
        counts
            As in `fit`. A frame's columns are matched by word.

        Returns
        -------
        pandas.DataFrame
            A row for each document, which sums to 1. An empty one gets the mean of the prior.

        Examples
        --------
        >>> fit = bm.lda.fit([[9, 5, 0, 0], [0, 0, 3, 7]] * 5, 2, random_seed=0)
        >>> fit.transform([[15, 15, 5, 5]]).round(2).to_numpy().tolist()
        [[0.75, 0.25]]
        """
        new = self.problem.data if counts is None else self.problem.read(counts)
        shares = self._means["shares"] if counts is None else self._filter(new)[1]
        return pd.DataFrame(shares, new.index.copy(), self._topic_labels, copy=True)

    @with_progress("Scoring the documents")
    def log_predictive(self, *new: Any, refits: int | None = None, **options: Any) -> pd.Series:
        """As for any fit: the log probability of each new document's counts, given its length."""
        corpus = self._read(*new, **options)
        assert isinstance(corpus, Corpus)
        return self._log_densities(self._filter(corpus)[0], corpus.index, [])

    def perplexity(self, counts: Any) -> float:
        """exp(-log probability / words) of held-out documents, as sequences of words.

        Parameters
        ----------
        counts
            As in `transform`.

        Returns
        -------
        float
            Lower is better. Guessing among n words gives n.

        Examples
        --------
        >>> round(bm.lda.fit([[50, 50, 50]], 1, random_seed=0).perplexity([[1, 1, 1]]), 1)
        3.0
        """
        new = self.problem.read(counts)
        if not new.token_count:
            raise DataError("These documents have no words, and so no perplexity.")
        log_probability = np.sum(self._filter(new)[0] - new.log_orderings)
        return float(np.exp(-log_probability / new.token_count))

    def plot(self) -> "Figure":
        """The most probable words of the largest topics."""
        from bayesmodels.reports.topics import topics_figure

        topic, word = np.arange(self.k)[:, None], self._top_columns(PLOTTED_WORDS)
        means, draws = self._means["topics"], self.posterior.draws["topics"]
        names = self.top_words(PLOTTED_WORDS)
        return topics_figure(names, means[topic, word], draws[:, topic, word], self.stability())

    def _finding(self) -> Finding:
        return describe_topics(self.stability(), self.top_words(PLOTTED_WORDS), self.plot)

    def _statistics(self, rng: np.random.Generator) -> Iterable[checks.Statistic]:
        # Replicated documents draw new shares, so the fitted ones, which are bulky, are left out.
        draws = {name: values for name, values in self.posterior.draws.items() if name != "shares"}
        return checks.column_statistics(
            checks.on_sampled_rows(self.problem, rng), draws, rng, ADVICE
        )

    def _filter(self, new: Corpus) -> tuple[Array, Array]:
        """Give the new documents' log predictive probabilities, and their (documents, k) mean shares."""
        draws = affordable_draws(self.posterior.draws, new)
        fitted = None if self.posterior.kind == "point" else self.problem.data
        log_probabilities, shares = filter_corpus(new, draws, fitted)
        return log_mean_exp(log_probabilities), shares

    @cached_property
    def _means(self) -> dict[str, Array]:
        """The posterior means of the (k, vocabulary) topics and of the (documents, k) shares."""
        if self.posterior.kind == "point":
            return {name: self.posterior.draws[name][0] for name in ("topics", "shares")}
        steps = list(step_from_each(self.problem.data, thin(self.posterior.draws, AVERAGED_DRAWS)))
        return {
            "topics": np.mean([step.topics for step in steps], axis=0),
            "shares": np.mean([step.shares for step in steps], axis=0),
        }

    @property
    def _topic_labels(self) -> pd.Index:
        return pd.Index(self.problem.labels, name="topic")

    def _top_columns(self, n: int) -> Array:
        """Give the columns of each topic's most probable words, in order. Shape (k, at most n)."""
        n = limits.whole_number("n", n, 1, limits.DRAWS)
        return np.argsort(-self._means["topics"], axis=1, kind="stable")[:, :n]

    def _card(self) -> Card:
        """Print the topics, in place of the summary's row for every word and share."""
        (documents, words), (chains, draws) = self.problem.data.shape, self.posterior.shape
        facts = [
            counted(documents, "document"),
            f"{words:,} distinct words",
            f"method {self.method}",
        ]
        if self.posterior.kind == "sample":
            facts.append(f"{chains} x {draws:,} draws")
        lines = (self.candidates.note,) if self.candidates else ()
        cautions = self.diagnostics.problems
        if self.problem.data.is_small or "_checks" in vars(self):  # quick, or already made
            cautions += checks.brief_failures(self._checks)
        table = self.stability().round(2).dropna(axis=1)
        table["top words"] = self.top_words(PRINTED_WORDS).agg(" ".join, axis=1)
        if not self.diagnostics.ok:
            facts.append(NOT_RELIABLE)
        return Card(self.name, tuple(facts), lines, cautions, table, whole_table="top_words()")
