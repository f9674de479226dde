"""Gathering each model's scores into columns, with a reason for every blank."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.progress import progress
from bayesmodels.errors import BayesModelsError
from bayesmodels.problem import Evidence
from bayesmodels.reports.printed_tables import ResultTable
from bayesmodels.scores.criteria import BestFit, CodeLength
from bayesmodels.scores.evidence import unshared_constant
from bayesmodels.scores.pointwise import PredictiveScore, sum_error
from bayesmodels.scores.ranking import (
    DIFFERENCE_COLUMNS,
    NAMES,
    Ranking,
    model_probabilities,
    stacking_weights,
)
from bayesmodels.scores.scorecard import Scorecard

type Scorecards = Mapping[str, Scorecard]
type Pairing = Mapping[str, Array | None]
"""For each model, its rows in the first model's order; None if it cuts the data differently."""

ALWAYS_SHOWN = ("evidence", "loo", "waic")
"""The scores that a table has, whichever one ranks the models."""


def by_evidence(scorecards: Scorecards, prior: pd.Series) -> Ranking:
    """Rank the models by their posterior probability, given their `prior` probabilities.

    Evidences that are at tuned hyperparameters, or have different arbitrary constants, are left
    blank where they would not be comparable.
    """
    scores, remarks = _score_each(scorecards, Scorecard.sharpest_evidence)
    tuned = [name for name, evidence in scores.items() if evidence.tuned]
    if len(tuned) < len(scores):
        for name in tuned:
            remarks[name] = (
                f"Its evidence ({scores.pop(name).log:.2f}) is at tuned hyperparameters, which "
                "flatters it, so it is not ranked against the others. Fit with hyper='integrate'."
            )
    if reason := unshared_constant({name: scorecards[name].problem for name in scores}):
        scores, remarks = {}, remarks | dict.fromkeys(scores, reason)
    log, se, method, reliable = _columns(scores, scorecards, "log", "se", "method", "reliable")
    with np.errstate(divide="ignore"):
        merit = log + np.log(prior)
    probability, probability_se = model_probabilities(merit.to_numpy(), se.to_numpy())
    columns = {
        "log_evidence": log,
        "log_evidence_se": se,
        "evidence_method": method.mask(log.index.isin(tuned), "tuned"),
        "prior_probability": prior,
        "probability": probability,
        "probability_se": probability_se,
    }
    return Ranking("evidence", pd.DataFrame(columns), merit, reliable, remarks)


def by_elpd(
    kind: str, scorecards: Scorecards, pairing: Pairing, spared: Collection[str]
) -> Ranking:
    """Rank the models by "loo" or "waic", with differences taken row by row.

    The `spared` models get no refits.
    """
    no_refits = [scorecards[name] for name in spared]

    def score(scorecard: Scorecard) -> PredictiveScore:
        return (
            scorecard.waic()
            if kind == "waic"
            else scorecard.loo(0 if scorecard in no_refits else None)
        )

    paired = {
        name: scorecard for name, scorecard in scorecards.items() if pairing[name] is not None
    }
    scores, remarks = _score_each(paired, score)
    unpaired = "It cuts the data into other rows than the first model, so they do not pair."
    remarks |= dict.fromkeys(scorecards.keys() - paired.keys(), unpaired)
    elpd, se, p, reliable = _columns(scores, scorecards, "elpd", "se", "p", "reliable")
    columns = pd.DataFrame({f"elpd_{kind}": elpd, f"elpd_{kind}_se": se, f"p_{kind}": p})
    names = [name for name in scores if np.isfinite(elpd[name])]
    terms = {name: scores[name].pointwise.to_numpy()[pairing[name]] for name in names}
    best = terms[str(elpd[names].idxmax())] if names else np.empty(0)
    difference, difference_se = DIFFERENCE_COLUMNS[kind]
    figures: dict[str, Array | list[float]] = {
        difference: [np.sum(model_terms - best) for model_terms in terms.values()],
        difference_se: [sum_error(model_terms - best) for model_terms in terms.values()],
    }
    if kind == "loo":
        figures["stacking_weight"] = stacking_weights(np.array([*terms.values()])) if names else []
    columns = columns.join(pd.DataFrame(figures, names, dtype=float).reindex(columns.index))
    return Ranking(kind, columns, elpd, reliable, remarks, terms)


def by_criterion(kind: str, scorecards: Scorecards) -> Ranking:
    """Rank the models by "bic", "aic" or "mdl", in each of which lower is better."""

    def score(scorecard: Scorecard) -> CodeLength | BestFit:
        return scorecard.mdl() if kind == "mdl" else scorecard.best_fit()

    scores, remarks = _score_each(scorecards, score)
    value, reliable = _columns(scores, scorecards, "bits" if kind == "mdl" else kind, "reliable")
    return Ranking(kind, value.to_frame(kind), -value, reliable, remarks)


def whole_table(
    rankings: Mapping[str, Ranking],
    scorecards: Scorecards,
    failures: Mapping[str, str],
    swept: bool,
) -> pd.DataFrame:
    """Put the rankings side by side, in the order of the first, with their flags and notes."""

    def note(name: str) -> str:
        """Join one model's remarks, each only once, under the name of the first score that has it."""
        remarks = {" ".join(scorecards[name].posterior.diagnostics.problems): "Fit"}
        for kind, ranking in rankings.items():
            remark = ranking.remarks.get(name, "").removeprefix(f"{NAMES[kind]}.").strip()
            remarks.setdefault(remark, NAMES[kind])
        return " ".join(
            f"{source[0].upper()}{source[1:]}: {text}" for text, source in remarks.items() if text
        )

    first = next(iter(rankings.values()))
    order = [*first.merit.sort_values(ascending=False, kind="stable").index, *failures]
    table = pd.concat([ranking.columns for ranking in rankings.values()], axis="columns")
    table = table.reindex(order).fillna({"evidence_method": ""})
    sound = pd.Series(
        {name: not scorecard.posterior.taints_scores for name, scorecard in scorecards.items()}
    )
    if swept:  # a family runs its losers only as long as their evidence needs
        sound[sound.index != order[0]] = True
    flags = {"reliable": first.reliable & sound}
    flags |= {f"{kind}_reliable": rankings[kind].reliable for kind in ALWAYS_SHOWN}
    for column, values in flags.items():
        table[column] = values.reindex(order, fill_value=False)
    table["note"] = [failures.get(name) or note(name) for name in order]
    return ResultTable(table.rename_axis("model"))


def _score_each[S: Evidence | PredictiveScore | BestFit | CodeLength](
    scorecards: Scorecards, score: Callable[[Scorecard], S]
) -> tuple[dict[str, S], dict[str, str]]:
    """Score every model. Return the scores, and the reason for each that is missing or unreliable."""
    scores, remarks = {}, {}
    show = all(scorecard.sampling.progressbar for scorecard in scorecards.values())
    with progress("Scoring the models", len(scorecards), show) as advance:
        for name, scorecard in scorecards.items():
            try:
                scores[name] = score(scorecard)
            except (BayesModelsError, np.linalg.LinAlgError) as error:
                remarks[name] = str(error)
            else:
                if not scores[name].reliable:
                    remarks[name] = scores[name].note
            advance(1)
    return scores, remarks


def _columns(
    scores: Mapping[str, object], names: Collection[str], *members: str
) -> list[pd.Series]:
    """Make a column for each of these members of the scores, which is blank for a model with none."""

    def cell(name: str, member: str) -> object:
        blank = {"reliable": False, "method": ""}.get(member, np.nan)
        return getattr(scores[name], member) if name in scores else blank

    return [pd.Series([cell(name, member) for name in names], list(names)) for member in members]
