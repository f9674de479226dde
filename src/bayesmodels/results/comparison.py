"""Which of several models the data support."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core.records import record
from bayesmodels.errors import ComparisonError, counted, listing, suggest
from bayesmodels.reports.cards import Card
from bayesmodels.results import verdict
from bayesmodels.results.averaging import WEIGHTS, average
from bayesmodels.results.comparison_table import Pairing, Scores, gather
from bayesmodels.results.fit import Fit
from bayesmodels.results.prediction import Prediction
from bayesmodels.results.ranking import BayesFactor
from bayesmodels.results.same_data import pair_rows
from bayesmodels.results.sensitivity import FACTORS, sensitivity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IMPROBABLE = 0.01


@record()
class Comparison:
    """Fits to the same data, ranked. Make one with `compare`."""

    fits: Mapping[str, Fit]
    by: str = "evidence"
    prior: Mapping[str, float] | None = None
    """Prior weights of the models. None means equal."""
    failures: Mapping[str, str] = field(default_factory=dict)
    """Candidates that could not be fitted, each with the reason."""
    doubts: tuple[str, ...] = ()
    """Reasons to distrust the choice itself, such as a winner at the end of the range."""
    note: str = ""
    """How the candidates were chosen."""
    kept: dict[str, Any] = field(default_factory=dict)
    swept: bool = False
    """Whether a family chose the candidates. Its improbable ones are not worth refits for LOO."""

    @property
    def table(self) -> pd.DataFrame:
        """Every score of every model, best first and unrounded. `note` explains each blank.

        `probability` is the chance that a model is the true one among these. `stacking_weight` is
        not: it is the model's share of the mixture that predicts best. `reliable` is about the
        score that ranks the models; `evidence_reliable` and its like are about the others.
        """
        kinds = list(dict.fromkeys([self.by, "evidence", "loo", "waic"]))
        scores = {kind: self.scores(kind) for kind in kinds}
        table = pd.concat([each.columns for each in scores.values()], axis="columns")
        own = pd.Series({name: fit.posterior.diagnostics.ok for name, fit in self.fits.items()})
        flags = {"reliable": scores[self.by].reliable & own}
        flags |= {f"{kind}_reliable": scores[kind].reliable for kind in ("evidence", "loo", "waic")}
        order = [
            *scores[self.by].merit.sort_values(ascending=False, kind="stable").index,
            *self.failures,
        ]
        table = table.reindex(order).fillna({"evidence_method": ""})
        for column, values in flags.items():
            table[column] = values.reindex(order, fill_value=False)
        table["note"] = [self.failures.get(name) or self._remarks(name, scores) for name in order]
        return table.rename_axis("model")

    @property
    def ranked(self) -> list[str]:
        """The names of the models that have the ranking score, best first."""
        scores = self.scores(self.by)
        if not scores.merit.notna().any():
            reasons = " ".join(f"{name!r}: {why}" for name, why in list(scores.remarks.items())[:3])
            raise ComparisonError(f"No model can be ranked by {self.by!r}. {reasons}")
        return list(scores.merit.dropna().sort_values(ascending=False, kind="stable").index)

    @property
    def best(self) -> str:
        """The name of the best model. Its fit is `fits[best]`."""
        return self.ranked[0]

    @property
    def probabilities(self) -> pd.Series:
        """The posterior probability of each model. It needs no cross-validation."""
        return self.scores("evidence").columns["probability"].copy()

    @property
    def verdict(self) -> str:
        """The outcome in plain words, with its caveats."""
        return " ".join([verdict.headline(self), *verdict.caveats(self)])

    def bayes_factor(self, a: str, b: str) -> BayesFactor:
        """The evidence for `a` against `b`: `.log`, `.se` and `.strength`."""
        scores, a, b = self.scores("evidence"), self._name(a), self._name(b)
        log, se = scores.columns.log_evidence, scores.columns.log_evidence_se
        for name in (a, b):
            if np.isnan(log[name]):
                raise ComparisonError(f"{name!r} has no Bayes factor. {scores.remarks[name]}")
        error = float(np.hypot(se[a], se[b])) if a != b else 0.0
        return BayesFactor(a, b, float(log[a] - log[b]), error, bool(scores.reliable[[a, b]].all()))

    def predict(
        self,
        new: Any = None,
        *,
        weights: Literal["probability", "stacking"] | None = None,
        **options: Any,
    ) -> Prediction:
        """The models' predictions, averaged by their "probability" or by "stacking" weights.

        The default is stacking in a comparison by LOO or WAIC, and otherwise probability.
        """
        weights = weights or ("stacking" if self.by in ("loo", "waic") else "probability")
        if weights not in WEIGHTS:
            raise ComparisonError(f"There are no weights {weights!r}. {suggest(weights, WEIGHTS)}")
        return average(self.fits, self.scores(WEIGHTS[weights][0]), weights, new, options)

    def sensitivity(
        self,
        factors: Sequence[float] = FACTORS,
        *,
        models: Iterable[str] | None = None,
        executor: Any = None,
    ) -> pd.DataFrame:
        """The ranking again, with each catalogue model's prior `factor` times as wide.

        It has a row for each factor and model; factor 1 is the prior as given.
        """
        by = self.by if self.by in ("loo", "waic") else "evidence"
        names = self.ranked if models is None else [self._name(name) for name in models]
        key = f"sensitivity {list(factors)} {names}"
        if key not in self.kept:
            fits = {name: self.fits[name] for name in names}
            self.kept[key] = sensitivity(fits, by, self._prior, factors, executor)
        return self.kept[key].copy()

    def plot(self) -> "Figure":
        """Model probabilities beside LOO differences, with their error bars."""
        from bayesmodels.reports.ranking import ranking_figure

        return ranking_figure(self.table)

    def to_html(self, path: str | PathLike[str], *, sensitivity: bool = True) -> Path:
        """Write a self-contained report. Prior `sensitivity` refits the leading models twice."""
        from bayesmodels.results.report import write_comparison_report

        return write_comparison_report(self, path, sensitivity)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write every fit, with the scores computed so far, to one netCDF file."""
        from bayesmodels.files.writing import save

        return save(self, next(iter(self.fits.values())), path)

    def scores(self, kind: str) -> Scores:
        """One kind of score for every model."""
        # An evidence that the user computes later, to a lower target, takes the place of the first.
        estimates = sum(k.startswith("evidence") for fit in self.fits.values() for k in fit.kept)
        key = f"{kind} {estimates}" if kind == "evidence" else kind
        if key not in self._gathered:
            chances = self.probabilities if self.swept and kind == "loo" else {}
            spared = [self.fits[name] for name, chance in chances.items() if chance < IMPROBABLE]
            self._gathered[key] = gather(kind, self.fits, self._prior, self.pairing, spared)
        return self._gathered[key].copy()

    @cached_property
    def _gathered(self) -> dict[str, Scores]:
        return {}

    @cached_property
    def pairing(self) -> Pairing:
        """For each model, its rows in the order of the first model's."""
        leader, first = next((name, fit.problem.observed) for name, fit in self.fits.items())
        return {
            n: pair_rows(first, fit.problem.observed, (leader, n)) for n, fit in self.fits.items()
        }

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_html_(self) -> str:
        return self._card().html()

    @property
    def _prior(self) -> pd.Series:
        weights = pd.Series({name: self.prior[name] if self.prior else 1.0 for name in self.fits})
        return weights / weights.sum()

    def _name(self, name: Any) -> str:
        if str(name) not in self.fits:
            why = self.failures.get(str(name)) or suggest(name, self.fits)
            raise ComparisonError(f"There is no fitted model {name!r}. {why}")
        return str(name)

    def _remarks(self, name: str, scores: Mapping[str, Scores]) -> str:
        remarks = {" ".join(self.fits[name].posterior.diagnostics.problems): "Fit"}
        for kind, each in scores.items():
            remarks.setdefault(each.remarks.get(name, ""), verdict.NAMES[kind])
        return " ".join(
            f"{kind[0].upper()}{kind[1:]}: {text}" for text, kind in remarks.items() if text
        )

    def _card(self) -> Card:
        table = self.table
        shown = [
            self.by,
            "log_evidence",
            "log_evidence_se",
            "probability",
            "elpd_diff",
            "elpd_diff_se",
        ]
        shown = [column for column in (*shown, "stacking_weight", "reliable") if column in table]
        doubtful = table.index[table.elpd_loo.notna() & ~table.loo_reliable]
        lines = [
            verdict.headline(self),
            f"LOO is not reliable for {listing(doubtful)}." * bool(len(doubtful)),
        ]
        title = f"{counted(len(table), 'model')}, ranked by {verdict.NAMES[self.by]}"
        return Card(
            title, (), tuple(filter(None, lines)), tuple(verdict.caveats(self)), table[shown]
        )
