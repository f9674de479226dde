"""Gathering each model's scores into columns, with a reason for every blank."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.errors import BayesModelsError
from bayesmodels.scores.evidence import unshared_constant
from bayesmodels.scores.pointwise import PredictiveScore, sum_error
from bayesmodels.scores.ranking import NAMES, Ranking, model_probabilities, stacking_weights
from bayesmodels.scores.scorecard import Scorecard

type Cards = Mapping[str, Scorecard]
type Pairing = Mapping[str, Array | None]
"""For each model, its rows in the first model's order; None if it cuts the data differently."""

ALWAYS_SHOWN = ("evidence", "loo", "waic")


def by_evidence(cards: Cards, prior: pd.Series) -> Ranking:
    found, remarks = _each(cards, Scorecard.sharpest_evidence)
    tuned = [name for name, evidence in found.items() if evidence.tuned]
    if len(tuned) < len(found):
        for name in tuned:
            remarks[name] = (
                f"Its evidence ({found.pop(name).log:.2f}) is at tuned hyperparameters, which "
                "flatters it, so it is not ranked against the others. Fit with hyper='integrate'."
            )
    if reason := unshared_constant({name: cards[name].problem for name in found}):
        found, remarks = {}, remarks | dict.fromkeys(found, reason)
    log, se, method, reliable = _columns(found, cards, "log", "se", "method", "reliable")
    with np.errstate(divide="ignore"):
        merit = log + np.log(prior)
    chance, error = model_probabilities(merit.to_numpy(), se.to_numpy())
    columns = {
        "log_evidence": log,
        "log_evidence_se": se,
        "evidence_method": method.mask(log.index.isin(tuned), "tuned"),
        "prior_probability": prior,
        "probability": chance,
        "probability_se": error,
    }
    return Ranking("evidence", pd.DataFrame(columns), merit, reliable, remarks)


def by_elpd(kind: str, cards: Cards, pairing: Pairing, spared: Collection[str]) -> Ranking:
    """By "loo" or "waic". The `spared` models get no refits."""
    no_refits = [cards[name] for name in spared]

    def score(card: Scorecard) -> PredictiveScore:
        return card.waic() if kind == "waic" else card.loo(0 if card in no_refits else None)

    paired = {name: card for name, card in cards.items() if pairing[name] is not None}
    found, remarks = _each(paired, score)
    unpaired = "It cuts the data into other rows than the first model, so they do not pair."
    remarks |= dict.fromkeys(cards.keys() - paired.keys(), unpaired)
    elpd, se, p, reliable = _columns(found, cards, "elpd", "se", "p", "reliable")
    columns = pd.DataFrame({f"elpd_{kind}": elpd, f"elpd_{kind}_se": se, f"p_{kind}": p})
    names = [name for name in found if np.isfinite(elpd[name])]
    terms = {name: found[name].pointwise.to_numpy()[pairing[name]] for name in names}
    best = terms[str(elpd[names].idxmax())] if names else np.empty(0)
    prefix = "elpd" if kind == "loo" else "waic"
    figures: dict[str, Any] = {
        f"{prefix}_diff": [np.sum(own - best) for own in terms.values()],
        f"{prefix}_diff_se": [sum_error(own - best) for own in terms.values()],
    }
    if kind == "loo":
        figures["stacking_weight"] = stacking_weights(np.array([*terms.values()])) if names else []
    columns = columns.join(pd.DataFrame(figures, names, dtype=float).reindex(columns.index))
    return Ranking(kind, columns, elpd, reliable, remarks, terms)


def by_criterion(kind: str, cards: Cards) -> Ranking:
    """By "bic", "aic" or "mdl"."""
    found, remarks = _each(cards, Scorecard.mdl if kind == "mdl" else Scorecard.best_fit)
    value, reliable = _columns(found, cards, "bits" if kind == "mdl" else kind, "reliable")
    return Ranking(kind, value.to_frame(kind), -value, reliable, remarks)


def whole_table(
    rankings: Mapping[str, Ranking], cards: Cards, failures: Mapping[str, str], swept: bool
) -> pd.DataFrame:
    """The rankings side by side, in the order of the first, with their flags and notes."""

    def note(name: str) -> str:
        remarks = {" ".join(cards[name].posterior.diagnostics.problems): "Fit"}
        for kind, ranking in rankings.items():
            remarks.setdefault(ranking.remarks.get(name, ""), NAMES[kind])
        return " ".join(f"{of[0].upper()}{of[1:]}: {text}" for text, of in remarks.items() if text)

    first = next(iter(rankings.values()))
    order = [*first.merit.sort_values(ascending=False, kind="stable").index, *failures]
    table = pd.concat([each.columns for each in rankings.values()], axis="columns")
    table = table.reindex(order).fillna({"evidence_method": ""})
    sound = pd.Series({name: not card.posterior.taints_scores for name, card in cards.items()})
    if swept:  # a family runs its losers only as long as their evidence needs
        sound[sound.index != order[0]] = True
    flags = {"reliable": first.reliable & sound}
    flags |= {f"{kind}_reliable": rankings[kind].reliable for kind in ALWAYS_SHOWN}
    for column, values in flags.items():
        table[column] = values.reindex(order, fill_value=False)
    table["note"] = [failures.get(name) or note(name) for name in order]
    return table.rename_axis("model")


def _each(cards: Cards, score: Callable[[Scorecard], Any]) -> tuple[dict[str, Any], dict[str, str]]:
    found, remarks = {}, {}
    for name, card in cards.items():
        try:
            found[name] = score(card)
        except (BayesModelsError, np.linalg.LinAlgError) as error:
            remarks[name] = str(error)
        else:
            if not found[name].reliable:
                remarks[name] = found[name].note
    return found, remarks


def _columns(found: Mapping[str, Any], names: Collection[str], *members: str) -> list[pd.Series]:
    def cell(name: str, member: str) -> Any:
        blank = {"reliable": False, "method": ""}.get(member, np.nan)
        return getattr(found[name], member) if name in found else blank

    return [pd.Series([cell(name, member) for name in names], list(names)) for member in members]
