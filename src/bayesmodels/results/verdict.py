"""A comparison's outcome, in plain words."""

from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.errors import listing
from bayesmodels.results.ranking import odds, percent

if TYPE_CHECKING:
    from bayesmodels.results.comparison import Comparison

NAMES = {
    "evidence": "evidence",
    "loo": "LOO",
    "waic": "WAIC",
    "bic": "BIC",
    "aic": "AIC",
    "mdl": "description length",
}
# A smaller elpd gap has an unreliable standard error (Sivula et al. 2020).
SMALL_ELPD = 4.0
OUT_OF_REACH_NATS = 10.0


def headline(comparison: "Comparison") -> str:
    """Which model wins and by how much, or that none does."""
    ranked = comparison.ranked
    if len(ranked) == 1:
        return (
            f"{ranked[0]!r} is the only model here with a figure for "
            f"{NAMES[comparison.by]}, so there is nothing to weigh it against."
        )
    if comparison.by == "evidence":
        return _by_evidence(comparison, *ranked[:2])
    return (_by_elpd if comparison.by in ("loo", "waic") else _by_criterion)(
        comparison, *ranked[:2]
    )


def caveats(comparison: "Comparison") -> list[str]:
    """Whatever should temper the headline."""
    scores, name = comparison.scores(comparison.by), NAMES[comparison.by]
    found = list(comparison.doubts)
    shaky = shaky_contenders(comparison)
    if shaky and not any(listing(shaky) in doubt for doubt in found):
        found.append(
            f"The {name} of {listing(shaky)} is not reliable, so this ranking may be wrong."
        )
    if blank := [*scores.merit.index[scores.merit.isna()], *comparison.failures]:
        found.append(f"There is no {name} for {listing(blank)}, so the ranking leaves that out.")
    if (
        comparison.by == "evidence"
        and (scores.columns.evidence_method[comparison.ranked] == "tuned").all()
    ):
        found.append(
            "Every evidence here is at tuned hyperparameters, so the probabilities are approximate."
        )
    series = any(not fit.problem.independent for fit in comparison.fits.values())
    if series and comparison.by in ("loo", "waic"):
        found.append(
            f"In a time series, {name} measures how well a model fills a gap. For how well it "
            "forecasts, use lfo() or the evidence."
        )
    if comparison.by in ("evidence", "loo", "waic") and len(comparison.ranked) > 1:
        found.extend(_disagreement(comparison))
    return found


def shaky_contenders(comparison: "Comparison") -> list[str]:
    """The models with an unreliable figure that could matter to the ranking."""
    scores = comparison.scores(comparison.by)
    doubtful = scores.merit.notna() & ~scores.reliable
    if comparison.by == "evidence":
        reach = OUT_OF_REACH_NATS + 3 * scores.columns.log_evidence_se
        doubtful &= scores.merit + reach > scores.merit.max()
    return list(doubtful.index[doubtful])


def _by_evidence(comparison: "Comparison", first: str, second: str) -> str:
    factor, scores = comparison.bayes_factor(first, second), comparison.scores("evidence")
    lead = scores.merit[first] - scores.merit[second]
    chances = [percent(comparison.probabilities[name]) for name in (first, second)]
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


def _by_elpd(comparison: "Comparison", first: str, second: str) -> str:
    prefix = "elpd" if comparison.by == "loo" else "waic"
    columns = comparison.scores(comparison.by).columns
    gap, se = -columns[f"{prefix}_diff"][second], columns[f"{prefix}_diff_se"][second]
    figure = f"{abs(gap):.1f} ± {se:.1f} in {NAMES[comparison.by]} log score"
    if gap < max(2 * se, SMALL_ELPD):
        return f"The data cannot separate {first!r} and {second!r}: they differ by only {figure}."
    return f"{first!r} predicts best: it beats {second!r} by {figure}."


def _by_criterion(comparison: "Comparison", first: str, second: str) -> str:
    merit, name = comparison.scores(comparison.by).merit, NAMES[comparison.by]
    gap, unit = merit[first] - merit[second], " bits" if comparison.by == "mdl" else ""
    if gap < 2:
        return f"The data cannot separate {first!r} and {second!r}: {name} differs by only {gap:.1f}{unit}."
    return f"{first!r} has the lowest {name}, {gap:.1f}{unit} below {second!r}."


def _disagreement(comparison: "Comparison") -> list[str]:
    evidence, loo = comparison.scores("evidence"), comparison.scores("loo")
    both = evidence.merit.notna() & loo.columns.elpd_diff.notna()
    if both.sum() < 2:
        return []
    probable, predictive = str(evidence.merit[both].idxmax()), str(loo.merit[both].idxmax())
    # A lead that comes from the prior odds alone is no disagreement.
    if evidence.columns.log_evidence[probable] <= evidence.columns.log_evidence[predictive]:
        return []
    difference = loo.pointwise[predictive] - loo.pointwise[probable]
    gap, se = difference.sum(), np.sqrt(len(difference)) * difference.std()
    noise = ", which is within its noise" if gap < max(2 * se, SMALL_ELPD) else ""
    return [
        f"Evidence and LOO disagree: evidence prefers {probable!r}, and LOO prefers {predictive!r}, "
        f"by {gap:.1f} ± {se:.1f}{noise}. They can, since evidence asks how well a model predicted "
        "the data from its prior alone, and LOO how well it predicts once it has learned from the rest."
    ]
