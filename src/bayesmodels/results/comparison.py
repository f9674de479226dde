"""Which of several models the data support."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core.executors import Workers
from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.errors import ComparisonError, DataError, listing, suggest
from bayesmodels.reports.cards import Card, Carded
from bayesmodels.reports.printed_tables import ResultTable
from bayesmodels.reports.question import Direction, Question
from bayesmodels.reports.verdict import IMPROBABLE, ComparisonOutcome
from bayesmodels.results import comparison_table as tables
from bayesmodels.results.averaging import WEIGHTS, average
from bayesmodels.results.base import BaseFit
from bayesmodels.results.prediction import Prediction
from bayesmodels.results.same_data import pair_rows
from bayesmodels.results.sensitivity import FACTORS, sensitivity
from bayesmodels.scores.ranking import BayesFactor, Ranking

if TYPE_CHECKING:
    from matplotlib.figure import Figure


type SensitivityKey = tuple[tuple[float, ...], tuple[str, ...]]
"""The factors and the models' names of one table of `Comparison.sensitivity`."""


@record()
class Comparison[F: BaseFit](Carded):
    """Fits to the same data, ranked. Make one with `compare`."""

    fits: Mapping[str, F]
    by: str = "evidence"
    prior: Mapping[str, float] | None = None
    """Prior weights of the models. None means equal."""
    failures: Mapping[str, str] = field(default_factory=dict)
    """Candidates that could not be fitted, each with the reason."""
    doubts: tuple[str, ...] = ()
    """Reasons to distrust the choice itself, such as a winner at the end of the range."""
    note: str = ""
    """How the candidates were chosen."""
    cache: dict[SensitivityKey, pd.DataFrame] = field(default_factory=dict)
    """The tables of `sensitivity` so far, by factors and models."""
    swept: bool = False
    """Whether a family chose the candidates. Its improbable ones are not worth refits for LOO."""

    @property
    def table(self) -> pd.DataFrame:
        """Every score of every model, best first and unrounded. `note` explains each blank.

        `probability` is the chance that a model is the true one among these. `stacking_weight` is
        not: it is the model's share of the mixture that predicts best. `reliable` is about the
        score that ranks the models; `evidence_reliable` and its like are about the others.
        """
        rankings = {kind: self.scores(kind) for kind in (self.by, *tables.ALWAYS_SHOWN)}
        return tables.whole_table(rankings, _scorecards(self.fits), self.failures, self.swept)

    @property
    def ranked(self) -> list[str]:
        """The names of the models that have the ranking score, best first."""
        return self.scores(self.by).ranked

    @property
    def best(self) -> str:
        """The name of the best model. Its fit is `fits[best]`."""
        return self.ranked[0]

    @property
    def probabilities(self) -> pd.Series:
        """The posterior probability of each model. It needs no cross-validation."""
        return self.scores("evidence").columns["probability"]

    @property
    def verdict(self) -> str:
        """The outcome in plain words, with its caveats."""
        outcome = self._outcome
        return " ".join([outcome.headline, *outcome.remarks, *outcome.caveats])

    @with_progress("Scoring the models")
    def scores(self, kind: str) -> Ranking:
        """One kind of score for every model, without the cost of the others.

        Parameters
        ----------
        kind
            "evidence", "loo", "waic", "bic", "aic" or "mdl".

        Returns
        -------
        Ranking
            With `.columns`, which are those of `table`, `.ranked`, `.reliable` and `.remarks`.

        Examples
        --------
        >>> fits = {a: bm.gamma_poisson.fit([0, 0], bm.priors.Gamma(a, 1)) for a in (1, 2)}
        >>> bm.compare(fits).scores("loo").ranked
        ['1', '2']
        """
        scorecards, pairing = _scorecards(self.fits), self.pairing
        # An evidence that the user computes later, to a lower target, takes the place of the first.
        key = (
            kind,
            sum(
                len(scorecard.evidences) for scorecard in scorecards.values() if kind == "evidence"
            ),
        )
        if key not in self._rankings:
            if kind == "evidence":
                ranking = tables.by_evidence(scorecards, _prior_probabilities(self))
            elif kind in ("loo", "waic"):
                probabilities = self.probabilities if self.swept and kind == "loo" else {}
                spared = [
                    str(name)
                    for name, probability in probabilities.items()
                    if probability < IMPROBABLE
                ]
                ranking = tables.by_elpd(kind, scorecards, pairing, spared)
            else:
                ranking = tables.by_criterion(kind, scorecards)
            self._rankings[key] = ranking
        return self._rankings[key].copy()

    def bayes_factor(self, a: str, b: str) -> BayesFactor:
        """The evidence for one model against another.

        Parameters
        ----------
        a, b
            Their names.

        Returns
        -------
        BayesFactor
            With `.log`, which is above zero if the data favour `a`, `.se` and `.strength`.

        Examples
        --------
        >>> fits = {a: bm.gamma_poisson.fit([0, 0], bm.priors.Gamma(a, 1)) for a in (1, 2)}
        >>> round(bm.compare(fits).bayes_factor("1", "2").log, 3)  # log 3
        1.099
        """
        names = self._checked_name(a), self._checked_name(b)
        factor = self.scores("evidence").bayes_factor(*names)
        return replace(factor, note=_evidence_remark(self.fits, names))

    def predict(
        self,
        new: Any = None,
        *,
        weights: Literal["probability", "stacking"] | None = None,
        **options: Any,
    ) -> Prediction:
        """The models' predictions, averaged.

        Parameters
        ----------
        new, **options
            As for `Fit.predict`. If the responses differ in scale, as `y` and `log(y)` do, the
            prediction is in the data's units.
        weights
            The default is "stacking" in a comparison by LOO or WAIC, and otherwise "probability".

        Returns
        -------
        Prediction

        Examples
        --------
        >>> fits = {a: bm.gamma_poisson.fit([0, 0], bm.priors.Gamma(a, 1)) for a in (1, 2)}
        >>> bm.compare(fits).predict().mean[0].round(3)  # 3/4 x 1/3 + 1/4 x 2/3
        0.417
        """
        weights = weights or ("stacking" if self.by in ("loo", "waic") else "probability")
        if weights not in WEIGHTS:
            raise ComparisonError(f"There are no weights {weights!r}. {suggest(weights, WEIGHTS)}")
        return average(self.fits, self.scores(WEIGHTS[weights][0]), weights, new, options)

    @with_progress("Refitting under other priors")
    def sensitivity(
        self,
        factors: Sequence[float] = FACTORS,
        *,
        models: Iterable[str] | None = None,
        executor: Workers = None,
    ) -> pd.DataFrame:
        """The ranking again, with each catalogue model's prior made narrower and wider.

        Parameters
        ----------
        factors
            How many times as wide.
        models
            The names of those to refit. By default, all.
        executor
            A `concurrent.futures.Executor` or a Dask `Client`, over which to spread the refits.

        Returns
        -------
        DataFrame
            A row for each factor and model. Factor 1 is the prior as given.

        Examples
        --------
        >>> fits = {a: bm.gamma_poisson.fit([0, 0], bm.priors.Gamma(a, 1)) for a in (1, 2)}
        >>> bm.compare(fits).sensitivity([3]).probability[1.0].round(2).tolist()
        [0.75, 0.25]
        """
        if not all(np.isfinite(factor) and factor > 0 for factor in factors):
            raise DataError(f"factors must be above zero, not {factors!r}.")
        by = self.by if self.by in ("loo", "waic") else "evidence"
        names = self.ranked if models is None else [self._checked_name(name) for name in models]
        scorecards = {name: self.fits[name].scores for name in names}
        if (key := (tuple(map(float, factors)), tuple(scorecards))) not in self.cache:
            self.cache[key] = sensitivity(
                scorecards, by, _prior_probabilities(self), key[0], executor
            )
        return ResultTable(self.cache[key].copy())

    def plot(self) -> "Figure":
        """Model probabilities beside LOO differences, with their error bars.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> len(bm.gamma_poisson.fit([3, 1, 4]).comparison.plot().axes)
        2
        """
        from bayesmodels.reports.ranking import ranking_figure

        return ranking_figure(self.table)

    def to_html(
        self,
        path: str | PathLike[str],
        focus: Hashable | None = None,
        title: str | None = None,
        *,
        control: Hashable | None = None,
        better: Direction | None = None,
        sensitivity: bool = True,
    ) -> Path:
        """Write a self-contained report: the best model's answer, whether it fits, and the ranking.

        Parameters
        ----------
        path
            The file, which is replaced only once the page is whole.
        focus, title, control, better
            As for one fit. If the best model lacks the focus, the best that has it gives the answer.
        sensitivity
            Whether to show the effect of other priors, which refits the leading models twice.

        Returns
        -------
        Path

        Examples
        --------
        >>> bm.gamma_poisson.fit([3, 1, 4]).comparison.to_html("report.html").name
        'report.html'
        """
        from bayesmodels.results import report

        question = Question(focus, control, better)

        def gather() -> report.Report:
            if len(self.fits) + len(self.failures) == 1:
                (fit,) = self.fits.values()
                return report.about_fit(fit, lambda: fit._answer(question))
            rescore = self.sensitivity if sensitivity else None
            best = self.fits[self.best]._chosen_from(self) if self.swept else self.fits[self.best]
            return report.about_comparison(self.fits, best, self._outcome, rescore, question)

        return report.write(path, gather, title, self._shows_progress)

    @with_progress("Saving")
    def save(self, path: str | PathLike[str]) -> Path:
        """Write every fit, with the scores computed so far, for `load` to read.

        Parameters
        ----------
        path
            The netCDF file, which is replaced only once the new one is whole.

        Returns
        -------
        Path

        Examples
        --------
        >>> bm.gamma_poisson.fit([3, 1, 4]).comparison.save("models.nc").name
        'models.nc'
        """
        from bayesmodels.files.writing import save

        return save(self, next(iter(self.fits.values())), path)

    @cached_property
    def pairing(self) -> tables.Pairing:
        """For each model, its rows in the order of the first model's."""
        leader, first = next((name, fit.problem.observed) for name, fit in self.fits.items())
        return {
            name: pair_rows(first, fit.problem.observed, (leader, name))
            for name, fit in self.fits.items()
        }

    @cached_property
    def _rankings(self) -> dict[tuple[str, int], Ranking]:
        """The rankings so far, by kind and by how many estimates of the evidence they had to choose from."""
        return {}

    @property
    def _outcome(self) -> ComparisonOutcome:
        """The plain values from which the verdict, the card and the report are worded."""
        return ComparisonOutcome(
            self.by,
            self.scores,
            self.failures,
            self.doubts,
            self.note,
            is_series=any(not fit.problem.independent for fit in self.fits.values()),
            swept=self.swept,
            unsound=tuple(name for name, fit in self.fits.items() if fit.posterior.taints_scores),
            evidence_remark=_evidence_remark(self.fits, self.fits),
        )

    def _checked_name(self, name: object) -> str:
        """Return the name of a fitted model as text, or say why there is no such model."""
        if str(name) not in self.fits:
            why = self.failures.get(str(name)) or suggest(name, self.fits)
            raise ComparisonError(f"There is no fitted model {name!r}. {why}")
        return str(name)

    @property
    def _shows_progress(self) -> bool:
        return all(fit.sampling.progressbar for fit in self.fits.values())

    def _card(self) -> Card:
        return self._outcome.card(self.table)


def _scorecards(fits: Mapping[str, BaseFit]) -> tables.Scorecards:
    return {name: fit.scores for name, fit in fits.items()}


def _prior_probabilities(comparison: Comparison) -> pd.Series:
    """Normalise the prior weights over the models that were fitted."""
    prior = comparison.prior
    weights = pd.Series({name: prior[name] if prior else 1.0 for name in comparison.fits})
    return weights / weights.sum()


def _evidence_remark(fits: Mapping[str, BaseFit], names: Iterable[str]) -> str:
    """Say which prior these models' evidences are under, for those in which it is not the fit's."""
    remarks = {name: fits[name].problem.evidence_remark for name in names}
    remarked = [name for name, remark in remarks.items() if remark]
    if not remarked:
        return ""
    remark = remarks[remarked[0]]
    return remark if len(remarked) == len(remarks) else f"For {listing(remarked)}: {remark}"
