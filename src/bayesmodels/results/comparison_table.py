"""Gathering each model's scores into columns, with a reason for every blank."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.errors import BayesModelsError
from bayesmodels.results.fit import Fit
from bayesmodels.results.ranking import model_probabilities, stacking_weights
from bayesmodels.scores.pointwise import sum_error

type Pairing = Mapping[str, Array | None]
"""For each model, its rows in the first model's order; None if it cuts the data differently."""


@dataclass(frozen=True, eq=False)
class Scores:
    """One kind of score for every model."""

    columns: pd.DataFrame
    merit: pd.Series
    """What the models are ranked by: higher is better, and NaN is blank."""
    reliable: pd.Series
    remarks: dict[str, str]
    """Why a figure is blank or not reliable."""
    pointwise: dict[str, Array]

    def copy(self) -> "Scores":
        terms = {name: values.copy() for name, values in self.pointwise.items()}
        return Scores(
            self.columns.copy(), self.merit.copy(), self.reliable.copy(), dict(self.remarks), terms
        )


def gather(
    kind: str,
    fits: Mapping[str, Fit],
    prior: pd.Series,
    pairing: Pairing,
    spared: Collection[Fit] = (),
) -> Scores:
    """The columns for "evidence", "loo", "waic", "bic", "aic" or "mdl". The `spared` get no refits."""
    if kind == "evidence":
        return _evidence(fits, prior)
    return (
        _predictive(kind, fits, pairing, spared)
        if kind in ("loo", "waic")
        else _criterion(kind, fits)
    )


def _each(
    fits: Mapping[str, Fit], score: Callable[[Fit], Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    found, remarks = {}, {}
    for name, fit in fits.items():
        try:
            found[name] = score(fit)
        except (BayesModelsError, np.linalg.LinAlgError) as error:
            remarks[name] = str(error)
        else:
            if not found[name].reliable:
                remarks[name] = found[name].note
    return found, remarks


def _column(found: Mapping[str, Any], member: str, fits: Mapping[str, Fit]) -> pd.Series:
    blank = {"reliable": False, "method": ""}.get(member, np.nan)
    return pd.Series([getattr(found.get(name), member, blank) for name in fits], index=list(fits))


def _evidence(fits: Mapping[str, Fit], prior: pd.Series) -> Scores:
    found, remarks = _each(fits, lambda fit: fit.scores.sharpest_evidence())
    tuned = [name for name, evidence in found.items() if evidence.tuned]
    if len(tuned) < len(found):
        for name in tuned:
            remarks[name] = (
                f"Its evidence ({found.pop(name).log:.2f}) is at tuned hyperparameters, which "
                "flatters it, so it is not ranked against the others. Fit with hyper='integrate'."
            )
    log, se = _column(found, "log", fits), _column(found, "se", fits)
    with np.errstate(divide="ignore"):
        merit = log + np.log(prior)
    chance, error = model_probabilities(merit.to_numpy(), se.to_numpy())
    columns = {
        "log_evidence": log,
        "log_evidence_se": se,
        "evidence_method": _column(found, "method", fits).mask(log.index.isin(tuned), "tuned"),
        "prior_probability": prior,
        "probability": chance,
        "probability_se": error,
    }
    return Scores(pd.DataFrame(columns), merit, _column(found, "reliable", fits), remarks, {})


def _predictive(
    kind: str, fits: Mapping[str, Fit], pairing: Pairing, spared: Collection[Fit]
) -> Scores:
    def score(fit: Fit) -> Any:
        return fit.scores.waic() if kind == "waic" else fit.scores.loo(0 if fit in spared else None)

    paired = {name: fit for name, fit in fits.items() if pairing[name] is not None}
    found, remarks = _each(paired, score)
    for name in fits.keys() - paired.keys():
        remarks[name] = (
            "It cuts the data into other rows than the first model, so they do not pair."
        )
    elpd = _column(found, "elpd", fits)
    columns = pd.DataFrame({f"elpd_{kind}": elpd, f"elpd_{kind}_se": _column(found, "se", fits)})
    columns[f"p_{kind}"] = _column(found, "p", fits)
    terms = {
        name: each.pointwise.to_numpy()[pairing[name]]
        for name, each in found.items()
        if np.isfinite(each.elpd)
    }
    best = terms[str(elpd[list(terms)].idxmax())] if terms else np.empty(0)
    prefix = "elpd" if kind == "loo" else "waic"
    columns[f"{prefix}_diff"] = pd.Series(
        {n: np.sum(t - best) for n, t in terms.items()}, dtype=float
    )
    columns[f"{prefix}_diff_se"] = pd.Series(
        {n: sum_error(t - best) for n, t in terms.items()}, dtype=float
    )
    if kind == "loo":
        weights = stacking_weights(np.array(list(terms.values()))) if terms else np.empty(0)
        columns["stacking_weight"] = pd.Series(weights, index=list(terms), dtype=float)
    return Scores(columns, elpd, _column(found, "reliable", fits), remarks, terms)


@dataclass(frozen=True)
class _Criterion:
    value: float
    reliable: bool
    note: str


def _criterion(kind: str, fits: Mapping[str, Fit]) -> Scores:
    def score(fit: Fit) -> _Criterion:
        best = fit.scores.best_fit()
        value = fit.scores.mdl().bits if kind == "mdl" else getattr(best, kind)
        return _Criterion(value, not best.problems, " ".join(best.problems))

    found, remarks = _each(fits, score)
    value = _column(found, "value", fits)
    return Scores(value.to_frame(kind), -value, _column(found, "reliable", fits), remarks, {})
