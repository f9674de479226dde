"""A fitted regression, with the public methods that `linear`, `glm` and `curve` share."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import thin
from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.engines.base import Seed
from bayesmodels.errors import BayesModelsError, DataError, warn_of
from bayesmodels.families.regression.answers import (
    finding,
    plots,
    questions,
    term_tests,
)
from bayesmodels.families.regression.answers.averages import Averages, Over
from bayesmodels.families.regression.answers.averaging_fit import AveragingFit
from bayesmodels.families.regression.answers.checks import statistics
from bayesmodels.families.regression.answers.data_units import Scale
from bayesmodels.families.regression.answers.mean_response import MeanResponse
from bayesmodels.families.regression.answers.residuals import quantile_residuals, r_squared
from bayesmodels.families.regression.answers.row_groups import By
from bayesmodels.families.regression.answers.terms import testable
from bayesmodels.families.regression.problem import Regression
from bayesmodels.reports.findings import Finding
from bayesmodels.reports.question import OPEN_QUESTION, Question
from bayesmodels.results.checks import Statistic
from bayesmodels.results.estimates import captioned_row, estimates
from bayesmodels.results.prediction import Prediction, noted
from bayesmodels.scores.ranking import BayesFactor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_DRAWS = 1000
"""The draws for a plotted mean and its band, which they place to about a tenth of an sd."""
NOISY_DRAWS = 200
"""The draws for residuals and the band of new data. The noise dominates both, so fewer will do."""
BAND_POINTS = 200
"""The values of the predictor at which a band is drawn, enough for a wiggly curve to look smooth."""


@record()
class RegressionFit(AveragingFit):
    """A fitted regression."""

    problem: Regression

    # What does it mean?

    def predict(self, new: Any = None, *, scale: Scale = "model", **options: Any) -> Prediction:
        """The posterior predictive: what new observations may be, noise included.

        Parameters
        ----------
        new
            New inputs. By default, the fitted ones.
        scale
            "data" undoes a transform of the response, such as `log(y)`.
        **options
            `offset`, `exposure`, `trials` or `se` for these rows.

        Returns
        -------
        Prediction

        Examples
        --------
        >>> fit = bm.linear.fit("log(y) ~ 1", {"y": [1, 4, 16]}, method="mle")
        >>> fit.predict(scale="data").quantile(0.5).round(2).tolist()
        [4.0, 4.0, 4.0]
        """
        response, modelled = (
            MeanResponse.on(self.problem.predicting, scale),
            super().predict(new, **options),
        )
        if not response.may_lack_mean:
            return modelled
        rows = self.problem.rows_at(new, **options)
        draws = self.problem.draws_for(self.posterior.draws, rows)
        return replace(modelled, predictive=response.observations(modelled.predictive, draws, rows))

    @with_progress("Predicting")
    def expected(self, new: Any = None, *, scale: Scale = "model", **options: Any) -> Prediction:
        """The mean response, with its uncertainty but without the noise of single observations.

        Parameters
        ----------
        new, scale, **options
            As for `predict`.

        Returns
        -------
        Prediction
            For an ordinal or categorical response, it has the probability of each category.

        Examples
        --------
        >>> fit = bm.linear.fit([1, 2, 3, 4, 5], [2.1, 3.9, 6.2, 7.8, 10.0], random_seed=1)
        >>> fit.expected([3]).mean.round(1).tolist()
        [6.0]
        """
        modelled = super().predict(new, **options).predictive  # which also checks the options
        note, cost = modelled.note, modelled.cost
        rows, response = self.problem.rows_at(new, **options), MeanResponse.on(self.problem, scale)
        means = response.predictive(self.problem.draws_for(self.posterior.draws, rows), rows)
        if response.is_linear and (exact := self._closed_form):
            means = replace(means, marginals=lambda part: exact(rows.matrix[part]), cost=cost)
        return Prediction(noted(means, note), self.sampling, self.diagnostics.problems)

    @overload
    def test(self, term: None = None) -> pd.DataFrame: ...
    @overload
    def test(self, term: str) -> BayesFactor: ...
    @with_progress("Testing")
    def test(self, term: str | None = None) -> BayesFactor | pd.DataFrame:
        """The Bayes factor for this model against the same without a term; or a table of them all.

        Unless a prior was stated, both evidences are under `priors.TermScales`.

        Parameters
        ----------
        term
            As in the formula, such as "arm" or "arm:dose"; several joined by "+"; or a column of X.
            A factor goes as a whole, and a term that is inside an interaction only with that.

        Returns
        -------
        BayesFactor or pandas.DataFrame
            With `.log`, which is above zero if the data favour the term, `.se` and `.strength`.
            Given no term: `log_bayes_factor`, `se`, `favoured`, `strength` and `reliable`, for each
            term that can be left out on its own.

        Examples
        --------
        >>> trial = {"arm": list("aaabbb"), "y": [1.0, 1.1, 0.9, 3.0, 3.1, 2.9]}
        >>> fit = bm.linear.fit("y ~ arm", trial, random_seed=1)
        >>> fit.test("arm").favours
        'y ~ arm'
        >>> fit.test()["favoured"].to_dict()
        {'arm': True}
        """
        if term is None:
            return term_tests.table_of_terms(self, self.problem.data, self._bayes_factor)
        factor = self._bayes_factor(term)
        warn_of(() if factor.reliable else [f"The Bayes factor for {term!r} is not reliable."])
        return factor

    def _bayes_factor(self, term: str) -> BayesFactor:
        """Return the Bayes factor for keeping a term, without warning if it is unreliable."""
        smaller = self.problem.without(testable(self.problem.data, term))
        return term_tests.bayes_factor(self, smaller, term)

    # Does it fit?

    @with_progress("Computing R²")
    def r2(self, prob: float = 0.95) -> pd.Series:
        """Bayesian R^2: the share of the response's variance that the fitted values explain.

        Parameters
        ----------
        prob
            The mass of the interval.

        Returns
        -------
        pandas.Series
            `mean`, `sd`, `lower` and `upper`, on the scale of the model's response.

        Examples
        --------
        >>> bm.linear.fit([1, 2, 3, 4], [1, 3, 2, 4], method="mle").r2()["mean"].round(2)
        0.64
        """
        draws = r_squared(self.problem, self.posterior.draws)[:, None]
        return captioned_row(estimates(draws, pd.Index(["r2"]), prob), "", self.diagnostics.ok)

    @with_progress("Computing the residuals")
    def residuals(self, random_seed: Seed = None) -> pd.Series:
        """Quantile residuals, which are standard normal in every family if the model is right.

        Parameters
        ----------
        random_seed
            A seed other than the fit's, for the jitter that a discrete response needs.

        Returns
        -------
        pandas.Series
            By fitted row. They stop at about ±8.

        Examples
        --------
        >>> bm.linear.fit([1, 2, 3, 4], [1, 3, 2, 4], method="mle").residuals().round(2).tolist()
        [-0.45, 1.34, -1.34, 0.45]
        """
        rng = self.sampling.reseeded(random_seed).rng("residuals")
        values = quantile_residuals(self.problem, self.posterior.draws, rng)
        return pd.Series(values, self.problem.data.index.copy(), name="residual")

    @with_progress("Drawing")
    def plot_residuals(self, name: str | None = None) -> "Figure":
        """The quantile residuals along the fitted values or an input, and against a normal.

        Parameters
        ----------
        name
            A column that the model reads, in place of the fitted values.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> len(bm.linear.fit([1, 2, 3, 4], [1, 3, 2, 4]).plot_residuals().axes)
        2
        """
        draws, rng = thin(self.posterior.draws, NOISY_DRAWS), self.sampling.rng("residuals")
        return plots.residuals_figure(self.problem, draws, name, rng)

    @with_progress("Drawing")
    def plot(
        self, name: str | None = None, by: By = None, *, over: Over = "rows", scale: Scale = "model"
    ) -> "Figure":
        """The fit: bands over the data for one numeric predictor, or else with its coefficients.

        Parameters
        ----------
        name, by, over, scale
            Given a `name`, it draws `means(name, by)` with their 95% band, over the data.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> trial = {"arm": list("aaabbb"), "y": [1.0, 1.1, 0.9, 3.0, 3.1, 2.9]}
        >>> bm.linear.fit("y ~ arm", trial).plot("arm").axes[0].get_ylabel()
        'mean of y'
        """
        data = self.problem.data
        if name is not None:
            return plots.effect_figure(self._averages(name, by, scale, over, distinct=True))
        if by is not None or over != "rows" or scale != "model":
            raise DataError(
                "by=, over= and scale= need the name of an input to plot, as in plot('x')."
            )
        if not self.problem.observed.held:
            return self.plot_posterior()
        if data.x is not None:
            # It may have no band, be coded as labels, or be undefined between its values.
            with suppress(DataError):
                grid = np.linspace(data.x.min(), data.x.max(), BAND_POINTS)
                return plots.bands_figure(data, self.band(grid))
        return plots.overview_figure(self.problem, thin(self.posterior.draws, PLOT_DRAWS))

    def band(self, x: Any) -> pd.DataFrame:
        """Along the only predictor: the mean response, its 95% band, and that for new data.

        Parameters
        ----------
        x
            Values of the predictor.

        Returns
        -------
        pandas.DataFrame
            `mean`, `mean_lower` and `mean_upper`; and, but for a yes-or-no outcome, `lower` and `upper`.

        Examples
        --------
        >>> fit = bm.linear.fit([1, 2, 3, 4, 5], [2.1, 3.9, 6.2, 7.8, 10.0], random_seed=1)
        >>> fit.band([3])["mean"].round(1).tolist()
        [6.0]
        """
        data, draws = self.problem.data, thin(self.posterior.draws, PLOT_DRAWS)
        has_exposure = data.offset is not None or data.response_columns
        if (
            data.x is None
            or len(data.input_names) > 1
            or has_exposure
            or data.levels
            or not self.problem.independent
        ):
            raise DataError(
                "A band needs one numeric predictor, and no offset, trials, categories, events, known "
                "errors or serial ones. Use expected() and predict()."
            )
        new = data.design.inputs(x)
        means = self.problem.mean_response(draws, self.problem.rows_at(new))
        plausible = [
            model.mean_response(its_draws, model.rows_at(new))
            for model, its_draws in self._plausible
        ]
        low, high = np.quantile(np.vstack(plausible), [0.025, 0.975], axis=0)
        centre = MeanResponse(self.problem, None).summarised(means).mean
        columns = {"mean": centre, "mean_lower": low, "mean_upper": high}
        if data.coding is None:
            predictive = (self._exact or self.problem).predictive(thin(draws, NOISY_DRAWS), new)
            columns["lower"], columns["upper"] = self._prediction(predictive).interval(0.95)
        return pd.DataFrame(columns, index=new.iloc[:, 0])

    def save(self, path: str | PathLike[str]) -> Path:
        """Save the fit, first computing the evidence if that needs rows which the file will lack."""
        if self.problem.evidence_model and not self.problem.observed.held:
            with suppress(BayesModelsError):
                self.scores.evidence()
        return super().save(path)

    @property
    def _answers_quickly(self) -> bool:
        draws = 1 if self._closed_form else int(np.prod(self.posterior.shape))
        return questions.is_quick(self.problem, len(self._inputs), draws)

    def _answer(self, question: Question) -> Finding:
        return self._finding(question)

    def _finding(self, question: Question = OPEN_QUESTION) -> Finding:
        """Give the inputs' effects in words, in the data's units if a transform can be undone."""
        data, inputs = self.problem.data, self._inputs
        if not self.problem.observed.held or (
            len(inputs) > finding.MOST_INPUTS and question.focus is None
        ):
            return super()._finding().answering(question)
        question = questions.checked(question, data, inputs, self.posterior.kind == "point")
        if len(inputs) > finding.MOST_INPUTS:
            inputs = (str(question.focus),)
        has_one_mean = not (
            data.input_names or data.sources.keys() & {"offset", "exposure", "trials"}
        )

        def reported_averages(scale: Scale, name: str, by: str | None) -> list[Averages]:
            return self._averages(name, by, scale, self._reported_over(name))

        scales: tuple[Scale, ...] = ("data", "model")
        for scale in scales:
            with suppress(DataError):
                if has_one_mean:
                    return finding.overall(
                        MeanResponse.on(self.problem, scale), self.posterior.draws
                    )
                averages = partial(reported_averages, scale)
                pictures = partial(self._effect_picture, scale=scale)
                return (
                    finding.finding(data, inputs, averages, pictures, question)
                    or super()._finding()
                )
        return super()._finding()

    def _effect_picture(self, name: str, by: str | None, scale: Scale) -> finding.Pictures:
        """Give the picture of an input's effect that a report leads with."""
        return self._means_picture(name, by, scale)

    def _means_picture(self, name: str, by: str | None, scale: Scale) -> finding.Pictures:
        response, over = MeanResponse.on(self.problem, scale), self._reported_over(name)
        caption = finding.picture_caption(response, name, by, self.posterior.kind != "point")
        return {caption: partial(RegressionFit.plot, self, name, by, over=over, scale=scale)}

    def _reported_over(self, name: str) -> Over:
        """Say what a report averages this input's effect over."""
        return "rows"

    @property
    def _inputs(self) -> tuple[str, ...]:
        """The names of the inputs whose effects a report gives."""
        return self.problem.data.input_names

    @property
    def _as_modelled(self) -> tuple[Sequence[str], Mapping[str, Sequence[object]]]:
        """The response's name and, if the model sees it as codes, the labels of those."""
        data, coding = self.problem.data, self.problem.data.coding
        labels: Sequence[object] | None = None
        if coding is not None:
            labels = (
                (0, 1) if coding.success is None else (coding.failure or "other", coding.success)
            )
        elif data.levels:
            labels = data.levels
        return [data.response], {data.response: labels} if labels else {}

    def _group_labels(self, groups: Any) -> Any:
        """Give each observation its label for `kfold`, from an input's name or a label for each row."""
        data = self.problem.data
        if isinstance(groups, str) and groups in data.input_names:
            return data.held_inputs[groups].array[data.cases]
        is_by_row = not isinstance(groups, str | pd.Series) and np.shape(groups) == data.y.shape
        return np.asarray(groups)[data.cases] if is_by_row else groups

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        return statistics(self.problem, self.posterior.draws, rng)

    @property
    def _checks_quickly(self) -> bool:
        return True

    @property
    def _pointwise_cost(self) -> float:
        problem = self.problem
        if self._exact or not problem.observed.held:
            return 0.0
        return len(problem.merged.y) * problem.response.row_cost
