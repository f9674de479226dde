"""A comparison's outcome, in plain words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.errors import counted, listing
from bayesmodels.reports.cards import Card
from bayesmodels.reports.numbers import percent
from bayesmodels.scores.pointwise import sum_error
from bayesmodels.scores.ranking import DIFFERENCE_COLUMNS, NAMES, WEAK_NATS, Ranking, odds

SMALL_ELPD = 4.0
"""A smaller difference in elpd has an unreliable standard error (Sivula et al. 2020)."""
SMALL_CRITERION = 2.0
"""The usual rule of thumb: a smaller difference in an information criterion means little."""
IMPROBABLE = 0.01
"""A family's candidate with less probability is left out of the brief table, and gets no refits."""
ON_A_CARD = ("log_evidence", "log_evidence_se", "probability", "elpd_diff", "elpd_diff_se")
"""The columns that printing a comparison always shows."""


class Headline(NamedTuple):
    """The sentence that says which model wins."""

    text: str
    is_tie: bool = False
    """Whether it says that the data, or Monte Carlo error, cannot separate the first two."""


@dataclass(frozen=True, eq=False)
class ComparisonOutcome:
    """The facts of a comparison, and the sentences that state them."""

    by: str
    scores: Callable[[str], Ranking]
    """Gives the ranking by one kind of score. Only those that a sentence needs are asked for."""
    failures: Mapping[str, str]
    doubts: tuple[str, ...]
    note: str
    is_series: bool
    swept: bool
    """Whether a family chose the candidates, and has itself judged which doubts count."""
    unsound: tuple[str, ...]
    """The models whose own computation has problems."""
    with_loo: bool = True
    """Whether LOO may be computed, to be shown and set against the evidence."""
    evidence_remark: str = ""
    """Which prior the evidences are under, if it is not that of the fits."""

    @property
    def remarks(self) -> tuple[str, ...]:
        """What belongs with the headline, and is no doubt about it."""
        return (self.evidence_remark,) if self.evidence_remark and self.by == "evidence" else ()

    @property
    def order(self) -> list[str]:
        """The names of all the models, best first and failures last."""
        merit = self.scores(self.by).merit
        return [*merit.sort_values(ascending=False, kind="stable").index, *self.failures]

    @property
    def probable(self) -> list[str]:
        """The names of the first two models, and of any others that are not improbable."""
        probabilities = self.scores("evidence").columns.probability
        return [
            name
            for rank, name in enumerate(self.order)
            if rank < 2 or probabilities.get(name, 0) >= IMPROBABLE
        ]

    @property
    def has_winner(self) -> bool:
        """Whether the headline is other than a tie."""
        return not self._headline.is_tie

    def stresses(self, kind: str, name: str) -> bool:
        """Whether a doubt about this score of this model could change the outcome."""
        ranking = self.scores(self.by)
        if self.swept:
            return kind == self.by and bool(self.doubts) and name in ranking.shaky
        blank = np.isnan(ranking.merit[name])
        return name in self.unsound or (kind == self.by and (blank or name in ranking.shaky))

    @property
    def headline(self) -> str:
        """Which model wins and by how much, or that none does."""
        return self._headline.text

    @property
    def _headline(self) -> Headline:
        ranking = self.scores(self.by)
        first, *others = ranking.ranked
        if not others:
            return Headline(
                f"{first!r} is the only model here with a figure for {NAMES[self.by]}, so there is "
                "nothing to weigh it against."
            )
        wordings = {"evidence": _by_evidence, "loo": _by_elpd, "waic": _by_elpd}
        return wordings.get(self.by, _by_criterion)(ranking, first, others[0])

    @property
    def caveats(self) -> tuple[str, ...]:
        """Whatever could change the headline."""
        ranking, name, caveats = self.scores(self.by), NAMES[self.by], list(self.doubts)
        if (shaky := ranking.shaky) and not self.swept:
            caveats.append(
                f"The {name} of {listing(shaky)} is not reliable, so this ranking may be wrong."
            )
        if blank := [*ranking.merit.index[ranking.merit.isna()], *self.failures]:
            caveats.append(
                f"The {name} of {listing(blank)} cannot be computed, so the ranking leaves that out."
            )
        if (
            self.by == "evidence"
            and ranking.columns.evidence_method[ranking.ranked].eq("tuned").all()
        ):
            caveats.append(
                "Every evidence here is at tuned hyperparameters, so the probabilities are approximate."
            )
        if self.is_series and self.by in ("loo", "waic"):
            caveats.append(
                f"In a time series, {name} measures how well a model fills a gap. For how well it "
                "forecasts, use lfo() or the evidence."
            )
        elif self.with_loo and not self.is_series and self.by in ("evidence", "loo", "waic"):
            caveats += _disagreement(self.scores("evidence"), self.scores("loo"))
        return tuple(caveats)

    def card(self, table: pd.DataFrame) -> Card:
        """Gather what printing the comparison shows, from its whole table."""
        shown = [
            column
            for column in (self.by, *ON_A_CARD, "stacking_weight", "reliable")
            if column in table
        ]
        lines = list(self.remarks)
        if len(doubtful := table.index[table.elpd_loo.notna() & ~table.loo_reliable]):
            lines.append(f"The LOO of {listing(doubtful)} is rough: see the table's note.")
        title = f"{counted(len(table), 'model')}, ranked by {NAMES[self.by]}"
        return Card(title, (), tuple(lines), self.caveats, table[shown], answer=self.headline)


def _by_evidence(ranking: Ranking, first: str, second: str) -> Headline:
    """Word the lead in posterior odds, and keep what the data say apart from the prior odds."""
    factor = ranking.bayes_factor(first, second)
    lead = ranking.merit[first] - ranking.merit[second]
    both = " and ".join(percent(ranking.columns.probability[name]) for name in (first, second))
    if lead < WEAK_NATS and abs(factor.log) > WEAK_NATS + 2 * factor.se:
        return Headline(
            f"{first!r} and {second!r} are about equally probable ({both}): the data favour "
            f"{factor.favours!r} by {odds(abs(factor.log))} to 1, and the prior odds favour the other."
        )
    if lead < 2 * factor.se:
        return Headline(
            f"Monte Carlo error cannot separate {first!r} and {second!r}: the log odds between them "
            f"are {lead:.2f} ± {factor.se:.2f}. They have probabilities {both}.",
            is_tie=True,
        )
    if lead < WEAK_NATS:
        return _tie(first, second, f"they have probabilities {both}, which is only a weak lead")
    opening = (
        f"{first!r} is the most probable model ({percent(ranking.columns.probability[first])})"
    )
    if factor.log < 0:
        return Headline(
            f"{opening}, but only by its prior odds: the data favour {second!r} by "
            f"{odds(-factor.log)} to 1."
        )
    rest = " The rest of its lead comes from the prior odds." if lead > factor.log + 0.1 else ""
    return Headline(
        f"{opening}: the data favour it over {second!r} by {odds(factor.log)} to 1, which is "
        f"{factor.strength} evidence.{rest}"
    )


def _by_elpd(ranking: Ranking, first: str, second: str) -> Headline:
    """Word the lead in LOO or WAIC. It counts only beyond two standard errors and `SMALL_ELPD`."""
    difference, se = (ranking.columns[column][second] for column in DIFFERENCE_COLUMNS[ranking.by])
    lead, error = abs(difference), f" ± {se:,.1f}" if se >= 0.05 else ""
    amount = f"{lead:,.1f}{error} in {NAMES[ranking.by]} log score"
    if not lead < max(2 * se, SMALL_ELPD):
        return Headline(f"{first!r} predicts best: it beats {second!r} by {amount}.")
    if lead >= SMALL_ELPD:
        return _tie(first, second, f"they differ by {amount}, which could be chance")
    return _tie(
        first, second, f"they differ by only {amount}" if lead > 0.05 else "they predict alike"
    )


def _by_criterion(ranking: Ranking, first: str, second: str) -> Headline:
    """Word the lead in BIC, AIC or description length."""
    merit, name = ranking.merit, NAMES[ranking.by]
    lead, unit = merit[first] - merit[second], " bits" if ranking.by == "mdl" else ""
    if lead < SMALL_CRITERION:
        size = f"differs by only {lead:.1f}{unit}" if lead >= 0.05 else "is the same for both"
        return _tie(first, second, f"{name} {size}")
    return Headline(f"{first!r} has the lowest {name}, {lead:.1f}{unit} below {second!r}.")


def _tie(first: str, second: str, why: str) -> Headline:
    return Headline(f"The data cannot separate {first!r} and {second!r}: {why}.", is_tie=True)


def _disagreement(evidence: Ranking, loo: Ranking) -> list[str]:
    """Return a caveat if evidence and LOO each clearly prefer another model, by reliable figures."""
    both = evidence.merit.notna() & loo.columns.elpd_diff.notna() & evidence.reliable & loo.reliable
    if both.sum() < 2:
        return []
    probable, predictive = str(evidence.merit[both].idxmax()), str(loo.merit[both].idxmax())
    if probable != evidence.ranked[0] and predictive != loo.ranked[0]:
        return []
    difference = loo.pointwise[predictive] - loo.pointwise[probable]
    gap, se = difference.sum(), sum_error(difference)
    # A lead that comes from the prior odds alone is no disagreement.
    if evidence.bayes_factor(probable, predictive).log <= 0 or gap < max(2 * se, SMALL_ELPD):
        return []
    return [
        f"Evidence and LOO disagree: evidence prefers {probable!r}, and LOO prefers {predictive!r}, "
        f"by {gap:.1f} ± {se:.1f}. Evidence judges a model with its prior, and LOO once it has "
        f"learned. To predict new rows, use {predictive!r}."
    ]
