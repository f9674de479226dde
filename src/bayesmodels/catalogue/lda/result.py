"""What a fit of topics offers beyond every other."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.catalogue.lda import topics
from bayesmodels.catalogue.lda.corpus import Corpus
from bayesmodels.catalogue.lda.held_out import TopicScorecard
from bayesmodels.catalogue.lda.problem import TopicProblem
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, log_mean_exp, thin
from bayesmodels.core.records import record
from bayesmodels.engines.target import Target
from bayesmodels.errors import DataError, counted
from bayesmodels.reports.cards import Card
from bayesmodels.reports.findings import MOST_ROWS, Finding, joined, left_out
from bayesmodels.reports.report import Cell, Grid
from bayesmodels.results import checks
from bayesmodels.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AVERAGED_DRAWS = 400
BURSTS = "{} comes in bursts that the topics miss. Try a larger k, or leave out stop words."
ADVICE = {"dispersion": ("", BURSTS), "zeros": ("", BURSTS)}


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
        found = Fit.point(self, kind)
        return found | {n: v.copy() for n, v in self._means.items()} if kind == "mean" else found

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
        words = np.array(self.problem.data.vocabulary, object)[self._top(n)]
        return pd.DataFrame(words, self._topics, pd.RangeIndex(1, words.shape[1] + 1, name="rank"))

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
        agreement = topics.agreement(self.posterior.chains["topics"])
        if self.posterior.kind != "sample":
            agreement = np.full(self.k, np.nan)
        stable = pd.Series(agreement >= topics.STABLE_COSINE, dtype="boolean")
        share = np.average(self._means["shares"], axis=0, weights=self.problem.data.lengths)
        columns = {"agreement": agreement, "stable": stable.mask(np.isnan(agreement)).array}
        return pd.DataFrame({"share": share, **columns}, self._topics)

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
        shares = self._means["shares"] if counts is None else self._filtered(new)[1]
        return pd.DataFrame(shares, new.index.copy(), self._topics, copy=True)

    def log_predictive(self, *new: Any, refits: int | None = None, **options: Any) -> pd.Series:
        """As for any fit: the log probability of each new document's counts, given its length."""
        corpus: Any = self._read(*new, **options)
        return self._log_densities(self._filtered(corpus)[0], corpus.index, [])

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
        if not len(new.counts):
            raise DataError("These documents have no words, and so no perplexity.")
        return float(np.exp(np.sum(new.log_orderings - self._filtered(new)[0]) / new.counts.sum()))

    def plot(self) -> "Figure":
        """The most probable words of the largest topics."""
        from bayesmodels.reports.topics import topics_figure

        top, each = self._top(8), np.arange(self.k)[:, None]
        draws = self.posterior.draws["topics"][:, each, top]
        return topics_figure(
            self.top_words(8), self._means["topics"][each, top], draws, self.stability()
        )

    def _finding(self) -> Finding:
        table, words = self.stability(), self.top_words(8).astype(str)
        shaky, first = table.index[~table.stable.fillna(True)], table.share.idxmax()
        sentence = (
            f"The documents are described by {counted(self.k, 'topic')}. The largest, with "
            f"{table.share[first]:.0%} of the words, is led by {joined(words.loc[first][:4])}."
        )
        if len(shaky):
            sentence += (
                f" Separate runs disagreed about {counted(len(shaky), 'topic')}, marked below."
            )

        def cells(topic: str) -> list[Cell]:
            share, mark = table.share[topic], "not stable" * (topic in shaky)
            return [Cell(f"{share:.0%}", mark, bar=(0, share)), Cell(", ".join(words.loc[topic]))]

        rows = [(topic, cells(topic)) for topic in table.index[:MOST_ROWS]]
        grid = Grid("", ["Share of the words", "Its commonest words"], rows, story=left_out(self.k))
        return Finding(
            "Topics in the documents", sentence, grid, {"Each topic's words.": self.plot}
        )

    def _statistics(self, rng: np.random.Generator) -> Iterable[checks.Statistic]:
        return checks.column_statistics(
            checks.some_of(self.problem, rng),
            {n: v for n, v in self.posterior.draws.items() if n != "shares"},
            rng,
            ADVICE,
        )

    def _filtered(self, new: Corpus) -> tuple[Array, Array]:
        draws = topics.affordable(self.posterior.draws, new)
        fitted = None if self.posterior.kind == "point" else self.problem.data
        logs, shares = topics.filtered(new, draws, fitted)
        return log_mean_exp(logs), shares

    @cached_property
    def _means(self) -> dict[str, Array]:
        if self.posterior.kind == "point":
            return {name: self.posterior.draws[name][0] for name in ("topics", "shares")}
        draws = topics.each_draw(thin(self.posterior.draws, AVERAGED_DRAWS))
        steps = [topics.expected(self.problem.data, draw)[:2] for draw in draws]
        means = (np.mean(each, axis=0) for each in zip(*steps, strict=True))
        return dict(zip(("topics", "shares"), means, strict=True))

    @property
    def _topics(self) -> pd.Index:
        return pd.Index(self.problem.labels, name="topic")

    def _top(self, n: int) -> Array:
        n = limits.whole_number("n", n, 1, limits.DRAWS)
        return np.argsort(-self._means["topics"], axis=1, kind="stable")[:, :n]

    def _card(self) -> Card:
        """The topics, in place of the summary's many rows."""
        (documents, width), (chains, draws) = self.problem.data.shape, self.posterior.shape
        facts = [
            counted(documents, "document"),
            f"{width:,} distinct words",
            f"method {self.method}",
        ]
        facts += [f"{chains} x {draws:,} draws"] * (self.posterior.kind == "sample")
        lines = (self.candidates.note,) if self.candidates else ()
        cautions = self.diagnostics.problems
        if self.problem.sampler.small or "_checks" in vars(self):
            cautions += checks.failures(self._checks)
        table = self.stability().round(2).dropna(axis=1)
        table["top words"] = self.top_words(7).agg(" ".join, axis=1)
        return Card(self.name, tuple(facts), lines, cautions, table)
