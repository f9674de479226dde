"""A comparison's outcome, in plain words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmodels.errors import counted, listing
from bayesmodels.reports.cards import Card
from bayesmodels.reports.numbers import percent
from bayesmodels.scores.pointwise import sum_error
from bayesmodels.scores.ranking import NAMES, Ranking, odds

# A smaller elpd gap has an unreliable standard error (Sivula et al. 2020).
SMALL_ELPD = 4.0
IMPROBABLE = 0.01
ON_A_CARD = ("log_evidence", "log_evidence_se", "probability", "elpd_diff", "elpd_diff_se")


@dataclass(frozen=True, eq=False)
class Outcome:
    """What there is to say of a comparison."""

    by: str
    scores: Callable[[str], Ranking]
    """By kind. Only those that a sentence needs are asked for."""
    failures: Mapping[str, str]
    doubts: tuple[str, ...]
    note: str
    is_series: bool
    swept: bool
    """Whether a family chose the candidates, and has itself judged which doubts count."""
    unsound: tuple[str, ...]
    """The models whose own computation has problems."""
    with_loo: bool = True
    evidence_remark: str = ""
    """Which prior the evidences are under, if it is not that of the fits."""

    @property
    def remarks(self) -> tuple[str, ...]:
        """What belongs with the headline, and is no doubt about it."""
        return (self.evidence_remark,) if self.evidence_remark and self.by == "evidence" else ()

    @property
    def order(self) -> list[str]:
        """Every model, best first."""
        merit = self.scores(self.by).merit
        return [*merit.sort_values(ascending=False, kind="stable").index, *self.failures]

    @property
    def probable(self) -> list[str]:
        """The first two, and any others that have a chance."""
        chances = self.scores("evidence").columns.probability
        return [n for i, n in enumerate(self.order) if i < 2 or chances.get(n, 0) >= IMPROBABLE]

    @property
    def has_winner(self) -> bool:
        return not self.headline.startswith(("The data cannot", "Monte Carlo"))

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
        ranking = self.scores(self.by)
        first, *others = ranking.ranked
        if not others:
            return (
                f"{first!r} is the only model here with a figure for {NAMES[self.by]}, so there is "
                "nothing to weigh it against."
            )
        sentences = {"evidence": _by_evidence, "loo": _by_elpd, "waic": _by_elpd}
        return sentences.get(self.by, _by_criterion)(ranking, first, others[0])

    @property
    def caveats(self) -> tuple[str, ...]:
        """Whatever could change the headline."""
        ranking, name, found = self.scores(self.by), NAMES[self.by], list(self.doubts)
        if (shaky := ranking.shaky) and not self.swept:
            found.append(
                f"The {name} of {listing(shaky)} is not reliable, so this ranking may be wrong."
            )
        if blank := [*ranking.merit.index[ranking.merit.isna()], *self.failures]:
            found.append(
                f"There is no {name} for {listing(blank)}, so the ranking leaves that out."
            )
        if self.by == "evidence" and {*ranking.columns.evidence_method[ranking.ranked]} == {
            "tuned"
        }:
            found.append(
                "Every evidence here is at tuned hyperparameters, so the probabilities are approximate."
            )
        if self.is_series and self.by in ("loo", "waic"):
            found.append(
                f"In a time series, {name} measures how well a model fills a gap. For how well it "
                "forecasts, use lfo() or the evidence."
            )
        elif self.with_loo and not self.is_series and self.by in ("evidence", "loo", "waic"):
            found += _disagreement(self.scores("evidence"), self.scores("loo"))
        return tuple(found)

    def card(self, table: pd.DataFrame) -> Card:
        shown = [c for c in (self.by, *ON_A_CARD, "stacking_weight", "reliable") if c in table]
        lines = [self.headline, *self.remarks]
        if len(doubtful := table.index[table.elpd_loo.notna() & ~table.loo_reliable]):
            lines.append(f"The LOO of {listing(doubtful)} is rough: see the table's note.")
        title = f"{counted(len(table), 'model')}, ranked by {NAMES[self.by]}"
        return Card(title, (), tuple(lines), self.caveats, table[shown])


def _by_evidence(ranking: Ranking, first: str, second: str) -> str:
    factor = ranking.bayes_factor(first, second)
    lead = ranking.merit[first] - ranking.merit[second]
    chances = [percent(ranking.columns.probability[name]) for name in (first, second)]
    if lead < np.log(3) and abs(factor.log) > np.log(3) + 2 * factor.se:
        return (
            f"{first!r} and {second!r} are about equally probable ({chances[0]} and {chances[1]}): "
            f"the data favour {factor.favours!r} by {odds(abs(factor.log))} to 1, and the prior "
            "odds favour the other."
        )
    if lead < 2 * factor.se:
        return (
            f"Monte Carlo error cannot separate {first!r} and {second!r}: the log odds between them "
            f"are {lead:.2f} ± {factor.se:.2f}. They have probabilities {chances[0]} and {chances[1]}."
        )
    if lead < np.log(3):
        return (
            f"The data cannot separate {first!r} and {second!r}: they have probabilities "
            f"{chances[0]} and {chances[1]}, which is only a weak lead."
        )
    opening = f"{first!r} is the most probable model ({chances[0]})"
    rest = " The rest of its lead comes from the prior odds." * bool(lead > factor.log + 0.1)
    if factor.log < 0:
        return (
            f"{opening}, but only by its prior odds: the data favour {second!r} by "
            f"{odds(-factor.log)} to 1."
        )
    return (
        f"{opening}: the data favour it over {second!r} by {odds(factor.log)} to 1, which is "
        f"{factor.strength} evidence.{rest}"
    )


def _by_elpd(ranking: Ranking, first: str, second: str) -> str:
    prefix = "elpd" if ranking.by == "loo" else "waic"
    columns = ranking.columns
    gap, se = -columns[f"{prefix}_diff"][second], columns[f"{prefix}_diff_se"][second]
    figure = f"{abs(gap):,.1f}{f' ± {se:,.1f}' * bool(se >= 0.05)} in {NAMES[ranking.by]} log score"
    if gap < max(2 * se, SMALL_ELPD):
        if gap >= SMALL_ELPD:
            why = f"they differ by {figure}, which could be chance"
        elif gap > 0.05:
            why = f"they differ by only {figure}"
        else:
            why = "they predict alike"
        return f"The data cannot separate {first!r} and {second!r}: {why}."
    return f"{first!r} predicts best: it beats {second!r} by {figure}."


def _by_criterion(ranking: Ranking, first: str, second: str) -> str:
    merit, name = ranking.merit, NAMES[ranking.by]
    gap, unit = merit[first] - merit[second], " bits" if ranking.by == "mdl" else ""
    if gap < 2:
        size = f"differs by only {gap:.1f}{unit}" if gap >= 0.05 else "is the same for both"
        return f"The data cannot separate {first!r} and {second!r}: {name} {size}."
    return f"{first!r} has the lowest {name}, {gap:.1f}{unit} below {second!r}."


def _disagreement(evidence: Ranking, loo: Ranking) -> list[str]:
    """Only if each score clearly prefers its own model, by figures that can be trusted."""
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
