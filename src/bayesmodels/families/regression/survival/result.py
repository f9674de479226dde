"""A fitted survival regression: its hazard ratios, its survival curves and its report."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.data.formulas.design import INTERCEPT
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.tables.frames import as_column
from bayesmodels.data.tables.numbers import as_numbers
from bayesmodels.errors import DataError, MethodError
from bayesmodels.families.regression.answers.averages import Over
from bayesmodels.families.regression.answers.data_units import Scale
from bayesmodels.families.regression.answers.finding import Pictures
from bayesmodels.families.regression.answers.fit import RegressionFit
from bayesmodels.families.regression.answers.grouped_fit import GroupedFit
from bayesmodels.families.regression.answers.row_groups import By
from bayesmodels.families.regression.responses.base import MOST_LOG_MEAN
from bayesmodels.families.regression.survival.checks import proportional_hazards
from bayesmodels.families.regression.survival.curves import MOST_VALUES, SurvivalCurves
from bayesmodels.families.regression.survival.response import SurvivalResponse
from bayesmodels.numerics.marginals import Fenced
from bayesmodels.reports.findings import Finding
from bayesmodels.reports.question import OPEN_QUESTION, Question
from bayesmodels.results.checks import Statistic
from bayesmodels.results.estimates import Kind, captioned, estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TIMES = 1000
"""The times of one table. Each takes a pass over the draws and the rows."""


@record()
class SurvivalFit(RegressionFit):
    """A fitted survival regression, as `survival.fit` returns it.

    Its `means`, `effects` and `expected` are of the time restricted to `horizon`, which is the area
    under the survival curve until then. `predict` gives whole, uncensored times.

    Examples
    --------
    >>> rows = {"days": [2, 3, 5, 9, 7, 12, 20, 20], "died": [1] * 7 + [0]}
    >>> bm.survival.fit("days ~ 1", rows, event="died", method="map").horizon
    20.0
    """

    @property
    def horizon(self) -> float:
        """The time to which means are restricted: by default, that by which 90% of the rows have left."""
        return self._family.horizon

    def until(self, horizon: float) -> Self:
        """The same fit, with its means, effects, contrasts and report restricted to another time.

        Parameters
        ----------
        horizon
            The time. It cannot be later than the last one observed.

        Returns
        -------
        SurvivalFit

        Examples
        --------
        >>> rows = {"days": [2, 3, 5, 9, 7, 12, 20, 20], "died": [1] * 7 + [0]}
        >>> bm.survival.fit("days ~ 1", rows, event="died", method="map").until(10).horizon
        10.0
        """
        first, last = self._family.origin, self.problem.data.y.max()
        if not (isinstance(horizon, Real) and first < float(horizon) <= last):
            raise DataError(
                f"The horizon must be a time after {first:g} and at most {last:g}, since the data say "
                f"nothing beyond that, not {horizon!r}."
            )
        family = replace(self._family, horizon=float(horizon))
        return replace(self, problem=replace(self.problem, response=family), cache=dict(self.cache))

    def effects(
        self,
        name: str,
        by: By = None,
        kind: Kind = "difference",
        *,
        horizon: float | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """How the restricted mean survival time changes with an input, on average over the fitted rows.

        Parameters
        ----------
        name, by, kind, **options
            As for any regression's `effects`.
        horizon
            The time to which the mean is restricted, if not the fit's own `horizon`.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower`, `upper`, and `probability_greater` than no effect.

        Examples
        --------
        >>> rows = {"arm": list("aaaabbbb"), "days": [2, 3, 5, 9, 7, 12, 20, 20], "died": [1] * 7 + [0]}
        >>> fit = bm.survival.fit("days ~ arm", rows, event="died", random_seed=1)
        >>> bool(0 < fit.effects("arm", horizon=10)["mean"].item() < 10)
        True
        """
        fit = self if horizon is None else self.until(horizon)
        return RegressionFit.effects(fit, name, by, kind, **options)

    def hazard_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """How each column multiplies the hazard, with all else equal.

        Parameters
        ----------
        prob
            The mass of the interval.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower`, `upper`, and `probability_greater` than 1, by term. The straight part
            of a smooth is left out, and so is its `by`, as they mean nothing alone.

        Examples
        --------
        >>> rows = {"arm": list("aaaabbbb"), "days": [2, 3, 5, 9, 7, 12, 20, 20], "died": [1] * 7 + [0]}
        >>> bm.survival.fit("days ~ arm", rows, event="died", method="map").hazard_ratios().index.tolist()
        ['arm[T.b]']
        """
        data, draws = self.problem.data, self.posterior.draws
        if (log_ratios := self._family.log_hazard_ratios(draws["coef"], draws)) is None:
            raise MethodError(
                "In a log-normal model the hazard ratios change with time. The exp of `coef` multiplies "
                "the time itself; for hazard ratios, use family='spline'."
            )
        random = data.random if isinstance(data, GroupedRows) else ()
        smooths = [term for term in random if term.is_smooth]
        lines = {INTERCEPT, *(line for term in smooths for line in term.design.terms)}
        terms = pd.Index(self.problem.terms, name="term")
        lines |= {term.written.by for term in smooths if term.written.by}
        is_shown = np.array(
            [not lines & {term, *term.split(":"), term.partition("[")[0]} for term in terms]
        )
        ratios = Fenced(np.exp(np.minimum(log_ratios[:, is_shown], MOST_LOG_MEAN)))
        return captioned(
            estimates(ratios, terms[is_shown], prob, "ratio"), "hazard ratio", self.diagnostics.ok
        )

    @with_progress("Averaging")
    def survival(self, times: Any, by: By = None, prob: float = 0.95) -> pd.DataFrame:
        """The share of the fitted rows that the model expects to be without the event after each time.

        Parameters
        ----------
        times
            One time, or several.
        by
            One or more inputs, to average within each of their groups of rows, as Kaplan-Meier curves do.
        prob
            The mass of the interval.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower` and `upper`, by time and group.

        Examples
        --------
        >>> rows = {"days": [2, 3, 5, 9, 7, 12, 20, 20], "died": [1] * 7 + [0]}
        >>> bm.survival.fit("days ~ 1", rows, event="died", method="map").survival(0)["mean"].item()
        1.0
        """
        times = as_numbers(as_column(np.atleast_1d(times), "times").frame.iloc[:, 0])
        if not (len(times) <= MOST_TIMES and np.all(times >= 0)):
            raise DataError(f"times must be at most {MOST_TIMES:,} numbers from zero up.")
        curves, name = SurvivalCurves.of(self.problem, by), self.problem.data.response
        chances = curves.at(times, self.posterior.draws)
        index = pd.Index(times, name=name)
        if len(curves.labels.columns):
            index = pd.MultiIndex.from_frame(index.to_frame().merge(curves.labels, how="cross"))
        caption = "share without the event"
        if times.max() > (last := self.problem.data.y.max()):
            caption += f", extrapolated beyond {last:g}"
        return captioned(
            estimates(chances.reshape(len(chances), -1), index, prob), caption, self.diagnostics.ok
        )

    @with_progress("Drawing")
    def plot(
        self, name: str | None = None, by: By = None, *, over: Over = "rows", scale: Scale = "model"
    ) -> "Figure":
        """The fitted survival curves of groups of rows, over their Kaplan-Meier steps.

        Parameters
        ----------
        name, by
            The inputs that make the groups. A number with over six values is cut at its quartiles. By
            default it is the first input that has few values, or else the first.
        over, scale
            They must keep their defaults, as the curves are of the fitted rows.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> rows = {"days": [2, 3, 5, 9, 7, 12, 20, 20], "died": [1] * 7 + [0]}
        >>> bm.survival.fit("days ~ 1", rows, event="died", method="map").plot().axes[0].get_xlabel()
        'days'
        """
        if (over, scale) != ("rows", "model"):
            raise DataError("Survival curves are of the fitted rows, and take no over= or scale=.")
        names = [given for given in (name, *([by] if isinstance(by, str) else by or ())) if given]
        if not names:
            inputs = self.problem.data.held_inputs
            numbers = [n for n in self._inputs if inputs[n].dtype != "category"]
            names = [*(n for n in self._inputs if inputs[n].nunique() <= MOST_VALUES), *numbers][:1]
        return SurvivalCurves.of(self.problem, names, MOST_VALUES).figure(self.posterior.draws)

    def r2(self, prob: float = 0.95) -> pd.Series:
        """Censored times have no R^2, so this raises a `MethodError`.

        Parameters
        ----------
        prob
            As for other regressions.

        Returns
        -------
        pandas.Series
            It never returns.

        Examples
        --------
        >>> bm.survival.fit("days ~ 1", {"days": [2, 3, 5]}, event=1, method="map").r2()
        Traceback (most recent call last):
        bayesmodels.errors.MethodError: Censored times have no R^2. Compare models with test() or loo().
        """
        raise MethodError("Censored times have no R^2. Compare models with test() or loo().")

    @property
    def _family(self) -> SurvivalResponse:
        assert isinstance(self.problem.response, SurvivalResponse)
        return self.problem.response

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        hazards = proportional_hazards(self.problem, self.posterior.draws, rng)
        return [*super()._statistics(rng), *hazards]

    def _effect_picture(self, name: str | None, by: str | None, scale: Scale) -> Pictures:
        inputs = self.problem.data.held_inputs
        if name and inputs[name].dtype == "category" and inputs[name].nunique() > MOST_VALUES:
            name = None
        groups = f", by {name}" if name else ""
        caption = (
            f"The share without the event{groups}: the model's curves over the data's own steps."
        )
        return {caption: partial(self.plot, name)}

    def _finding(self, question: Question = OPEN_QUESTION) -> Finding:
        finding = super()._finding(question)
        restricted = (
            f"Each time is counted only up to {self.horizon:.4g}, so its average is the time without the "
            "event until then."
        )
        pictures = finding.pictures or self._effect_picture(None, None, "model")
        return replace(finding, sentence=f"{finding.sentence} {restricted}", pictures=pictures)


@record()
class GroupedSurvivalFit(SurvivalFit, GroupedFit):
    """A fitted survival regression with frailties or smooths."""
