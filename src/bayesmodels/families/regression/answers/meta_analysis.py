"""A fitted regression whose rows have known standard errors: a meta-analysis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, thin
from bayesmodels.core.records import field_values, record
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.errors import DataError
from bayesmodels.families.regression.answers import term_tests
from bayesmodels.families.regression.answers.averages import Over
from bayesmodels.families.regression.answers.data_units import Scale
from bayesmodels.families.regression.answers.fit import PLOT_DRAWS, RegressionFit
from bayesmodels.families.regression.answers.grouped_fit import GroupedFit
from bayesmodels.families.regression.answers.row_groups import By
from bayesmodels.families.regression.responses.known_errors import CommonEffect
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.reports.findings import Finding, Span
from bayesmodels.reports.question import OPEN_QUESTION, Question
from bayesmodels.results.estimates import captioned, estimates
from bayesmodels.results.prediction import Prediction
from bayesmodels.scores.ranking import BayesFactor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PLOTTED = 50
"""The studies whose labels fit on a page. Of more, the most precise are drawn."""


@record()
class MetaAnalysisFit(RegressionFit):
    """A fitted meta-analysis, as `linear.fit` returns it given `se=`. Each row is a study.

    Examples
    --------
    >>> studies = {"effect": [0.1, 0.5, 0.3, 0.9], "se": [0.1, 0.2, 0.1, 0.3]}
    >>> bm.linear.fit("effect ~ 1", studies, se="se", random_seed=1).new_study().shape
    (1, 4)
    """

    def new_study(self, new: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """The prediction interval: what the true effect of a further study may be.

        Parameters
        ----------
        new
            The inputs of such studies, if the model has any.
        prob
            The mass of the interval.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower` and `upper`. For a study's estimate, with its error, use `predict`.

        Examples
        --------
        >>> studies = {"effect": [0.1, 0.5, 0.3, 0.9], "se": [0.1, 0.2, 0.1, 0.3]}
        >>> fit = bm.linear.fit("effect ~ 1", studies, se="se", random_seed=1)
        >>> bool(fit.new_study()["sd"].item() > fit.summary()["sd"].iloc[0])
        True
        """
        table = self._new_studies(new).to_frame(prob)
        return captioned(table, "true effect of a new study", self.diagnostics.ok)

    def study_effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Each study's true effect, which is its estimate drawn towards what the others suggest.

        Parameters
        ----------
        prob
            The mass of the interval.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower` and `upper`, by fitted row.

        Examples
        --------
        >>> studies = {"effect": [0.1, 0.5, 0.3, 0.9], "se": [0.1, 0.2, 0.1, 0.3]}
        >>> fit = bm.linear.fit("effect ~ 1", studies, se="se", random_seed=1)
        >>> bool(fit.study_effects()["mean"].max() < 0.9)
        True
        """
        data, draws = self.problem.data, self.posterior.draws
        parts = (data.take(part) for part in blocks(len(data.y), count_draws(draws)))
        tables = [estimates(self._true_effects(draws, rows), rows.index, prob) for rows in parts]
        return captioned(pd.concat(tables), "true effect", self.diagnostics.ok)

    def heterogeneity(self) -> BayesFactor:
        """The Bayes factor for studies that differ beyond their errors, against `sigma` = 0.

        Returns
        -------
        BayesFactor
            With `.log`, which is above zero if the data favour heterogeneity. It is `test("sigma")`.

        Examples
        --------
        >>> studies = {"effect": [-1.0, 0.5, 0.3, 2.0], "se": [0.1, 0.2, 0.1, 0.3]}
        >>> bm.linear.fit("effect ~ 1", studies, se="se", random_seed=1).heterogeneity().strength
        'decisive'
        """
        return self.test("sigma")

    def plot(
        self, name: str | None = None, by: By = None, *, over: Over = "rows", scale: Scale = "model"
    ) -> "Figure":
        """A forest plot: each study's estimate and true effect and, without inputs, their pooled mean.

        Parameters
        ----------
        name, by, over, scale
            Given a `name`, it draws `means(name, by)` instead, as for any regression.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> studies = {"effect": [0.1, 0.5, 0.3, 0.9], "se": [0.1, 0.2, 0.1, 0.3]}
        >>> bm.linear.fit("effect ~ 1", studies, se="se", random_seed=1).plot().axes[0].get_xlabel()
        'effect'
        """
        if (name, by, over, scale) != (None, None, "rows", "model"):
            return super().plot(name, by, over=over, scale=scale)
        from bayesmodels.reports.forest import forest_figure

        data, draws = self.problem.data, thin(self.posterior.draws, PLOT_DRAWS)
        rows = data.take(
            np.sort(np.argsort(data.response_columns["se"], kind="stable")[:MOST_PLOTTED])
        )
        effects = estimates(self._true_effects(draws, rows), rows.index, 0.95)
        shrunk = effects[["lower", "mean", "upper"]].to_numpy()
        pooled = {label: span[:3] for label, span in self._pooled.items()}
        studies = rows.index, rows.y, rows.response_columns["se"]
        return forest_figure(*studies, shrunk, pooled, data.response, len(data.y))

    def _new_studies(self, new: Any) -> Prediction:
        if new is None and self._inputs:
            raise DataError(
                f"Give the new study's inputs, as in new_study({{{self._inputs[0]!r}: [...]}})."
            )
        return self.predict(
            pd.DataFrame({"(study)": 0}, ["new study"]) if new is None else new, se=0
        )

    @property
    def _answers_quickly(self) -> bool:
        return not self._inputs or super()._answers_quickly

    @property
    def _pooled(self) -> dict[str, Span]:
        """The mean effect and that of a new study, if the model has no inputs."""
        if self._inputs:
            return {}
        new_study = self._new_studies(None).predictive.marginals(slice(None))
        return {
            "mean effect": Span.of(self.posterior.draws["coef"][:, 0]),
            "a new study": Span.of(new_study),
        }

    def _true_effects(self, draws: Draws, rows: RegressionData) -> Mixture:
        """Return the posterior of these studies' true effects, with a normal for each draw."""
        mean, sd = self.problem.distribution(draws, rows).arguments
        se = rows.response_columns["se"]
        own_share: Array = np.maximum(1 - (se / sd) ** 2, 0)
        return Mixture("norm", (mean + own_share * (rows.y - mean), se * np.sqrt(own_share)))

    def _bayes_factor(self, term: str) -> BayesFactor:
        problem = self.problem
        if term != "sigma" or term in problem.data.input_names:
            return super()._bayes_factor(term)
        if "noise" in problem.data.parts:
            raise DataError("With noise=, there is no one sigma to test. Fit the model without it.")
        assert isinstance(problem.prior, Mapping)
        prior = {name: stated for name, stated in problem.prior.items() if name != "sigma"}
        common = replace(
            problem, response=CommonEffect(**field_values(problem.response)), prior=prior
        )
        return term_tests.bayes_factor(self, common, "heterogeneity")

    def _finding(self, question: Question = OPEN_QUESTION) -> Finding:
        finding, pooled = super()._finding(question), self._pooled
        if pooled:
            name = self.problem.data.response
            sentence = f"Over the studies, the average {name} is {pooled['mean effect']}."
            if pooled["mean effect"].ends() and not pooled["mean effect"].clear:
                sentence += " The data leave room for it to be zero."
            finding = replace(
                finding,
                title=f"What do the studies say of {name}?",
                sentence=sentence,
                table=None,
                pictures={},
            )
        spread = Span.of(self.posterior.draws["sigma"])
        sentence = (
            f"{finding.sentence} Apart from chance, a study typically differs from what is expected "
            f"by {spread}."
        )
        if pooled:
            sentence += (
                f" The true value in a new study should lie from {pooled['a new study'].ends()}."
            )
        caption = "Each study's own 95% interval, and its true value as all the studies suggest."
        return replace(
            finding, sentence=sentence, pictures={**finding.pictures, caption: self.plot}
        )


@record()
class GroupedMetaAnalysisFit(MetaAnalysisFit, GroupedFit):
    """A fitted meta-analysis with group effects or smooths."""
