"""The part of a fit that predicts, checks the model and exports to ArviZ, and the families' hooks."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.core.threads import restored_filters
from bayesmodels.core.unheld import RowsNotHeld
from bayesmodels.engines.base import Seed
from bayesmodels.errors import MethodError, counted, require_known_options
from bayesmodels.problem import Predictive
from bayesmodels.reports.findings import Finding, joined, span_grid
from bayesmodels.reports.question import Question
from bayesmodels.results import checks, summary
from bayesmodels.results.estimates import captioned
from bayesmodels.results.layout import ObservedLayout
from bayesmodels.results.posterior_view import PosteriorView, build_model
from bayesmodels.results.prediction import Prediction, noted

if TYPE_CHECKING:
    import xarray as xr

ROW_COST = 15.0
"""Roughly the nanoseconds that a pointwise score spends on one row at one draw."""
CELL_COST = 8.0
"""What each of the row's columns adds to that."""


@record()
class BaseFit(PosteriorView):
    """All that a `Comparison` needs of a `Fit`. It is a class apart because a `Fit` may hold a comparison."""

    @property
    def idata(self) -> "xr.DataTree":
        """A fresh ArviZ `DataTree`, with the posterior, the sampler's statistics and the data."""
        from bayesmodels.results.inference_data import basic_tree

        return basic_tree(self.scores, self._layout)

    @with_progress("Exporting to ArviZ")
    def to_arviz(self) -> "xr.DataTree":
        """`idata`, plus the log likelihood, the log prior, and draws from the prior and the predictives.

        Returns
        -------
        xarray.DataTree
            The added groups hold draws x rows numbers each. An improper prior is not drawn from.
            Each column of an observed table is a variable, such as `x[age]`, and `["x"]` is the whole.
            A dimension `component` is called `components` here, since ArviZ reserves that name.

        Examples
        --------
        >>> bm.gamma_poisson.fit([3, 1, 4], draws=50).to_arviz()["log_likelihood"].sizes["row"]
        3
        """
        from bayesmodels.results.inference_data import full_tree

        build = partial(build_model, self.problem)
        return full_tree(self.scores, self._layout, build, self.prior_predictive)

    # Does it fit?

    @with_progress("Checking the model")
    def check(self) -> pd.DataFrame:
        """Posterior predictive checks: whether the data look like those that the model would give.

        On data from the model, the chance that any check fails is about 5% at most.

        Returns
        -------
        DataFrame
            A row for each check: the `observed` statistic, the `lower` and `upper` limits that the
            model sets, `ok` and, where that is false, `advice` on the model to try next.

        Examples
        --------
        >>> fit = bm.gamma_poisson.fit([0, 0, 0, 1, 0, 25, 0, 2, 31, 0], random_seed=0)
        >>> fit.check().ok.to_dict()
        {'level': True, 'dispersion': False, 'zeros': False}
        """
        return captioned(self._checks.copy(), "", self.diagnostics.ok)

    # Predictions

    @restored_filters
    @with_progress("Predicting")
    def predict(self, new: Any = None, **options: Any) -> Prediction:
        """The posterior predictive.

        Parameters
        ----------
        new
            New inputs, in the family's own form. By default, the fitted ones.
        **options
            The family's own, such as `exposure`.

        Returns
        -------
        Prediction

        Examples
        --------
        >>> bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 1)).predict().mean[0].round(3)
        2.5
        """
        source = self._exact or self.problem
        require_known_options(partial(source.predictive, {}), options)
        inputs = () if new is None else (new,)
        return self._prediction(source.predictive(self.posterior.draws, *inputs, **options))

    @with_progress("Drawing from the prior")
    def prior_predictive(self, draws: int = 500, random_seed: Seed = None) -> dict[str, Array]:
        """Draws of every variable, the data included, from the prior.

        Parameters
        ----------
        draws, random_seed
            How many, and a seed other than the fit's.

        Returns
        -------
        dict
            By variable, a (draws, ...) array.

        Examples
        --------
        >>> bm.gamma_poisson.fit([3, 1, 4]).prior_predictive(20)["rate"].shape
        (20,)
        """
        if reason := self.problem.description.improper_reason:
            raise MethodError(f"The prior cannot be drawn from: {reason}.")
        if not self.problem.observed.held:
            raise RowsNotHeld(what="prior_predictive()")
        count = limits.whole_number("draws", draws, 1, limits.DRAWS)
        return self._draw_prior(count, self.sampling.reseeded(random_seed).rng("prior"))

    # Hooks, which families override or call

    def _finding(self) -> Finding:
        """Give the answer that a report leads with. Unless the family can say more, it is the parameters."""
        spans, columns = summary.spans(self.scores), self.problem.observed.columns
        first = "; ".join(f"{label} is {span}" for label, span in list(spans.items())[:3])
        sentence = f"In this model, {first}." if spans else "This model has no unknowns."
        if len(spans) > 3:
            sentence += f" The table has more of its {len(spans):,} parameters."
        table = span_grid("Parameter", "Estimate", spans, drawn=False) if spans else None
        pictures = {"What the model has learned from the data.": self.plot}
        leads = {label: f"The estimate of {label} is {span}." for label, span in spans.items()}
        return Finding(f"A model of {joined(columns, 3)}", sentence, table, pictures, leads=leads)

    def _answer(self, question: Question) -> Finding:
        """Give the finding that answers a user's question."""
        return self._finding().answering(question)

    @property
    def _as_modelled(self) -> tuple[Sequence[str], Mapping[str, Sequence[object]]]:
        """The names of the columns that the model simulates, and the labels of any that hold codes."""
        return self.problem.observed.columns, {}

    def _chosen_from(self, candidates: Any) -> Self:
        """Return this fit as the winner of a `Comparison`, whose predictions some families average."""
        return self

    def _statistics(self, rng: np.random.Generator) -> Iterable[checks.Statistic]:
        """Give the statistics that `check` tests, with their advice. It is called only if there are rows."""
        return checks.column_statistics(
            checks.on_sampled_rows(self.problem, rng), self.posterior.draws, rng
        )

    @property
    def _checks_quickly(self) -> bool:
        """Whether printing may call `_statistics`. If not, it shows checks once they are made."""
        return False

    @property
    def _size_of_data(self) -> str:
        """How much was observed, such as "30 rows"."""
        return counted(len(self.problem.observed), "row")

    @property
    def _pointwise_cost(self) -> float:
        """Roughly the nanoseconds that LOO or WAIC takes for each draw. An exact fit's are quick."""
        observed = self.problem.observed
        if self.posterior.kind == "exact" or not observed.held:
            return 0.0
        return len(observed) * (ROW_COST + CELL_COST * len(observed.columns))

    @cached_property
    def _checks(self) -> pd.DataFrame:
        """The table of `check`, which is made once."""
        if not self.problem.observed.held:
            raise RowsNotHeld(what="check()")
        rng = self.sampling.rng("checks")
        return checks.table(self._statistics(rng) if len(self.problem.observed) else ())

    @property
    def _exact(self) -> Any:
        """The family's own kind of `Solution` if this fit is exact, and otherwise None."""
        return self.scores.closed_form

    @property
    def _layout(self) -> ObservedLayout:
        """Where each observed variable of the PyMC model lies among the rows."""
        return ObservedLayout.of(self.problem.observed)

    def _prediction(self, predictive: Predictive) -> Prediction:
        """Wrap a predictive for the user, with this fit's doubts and seed."""
        note = "A point estimate: it ignores parameter uncertainty."
        predictive = noted(predictive, note if self.posterior.kind == "point" else "")
        return Prediction(predictive, self.sampling, self.diagnostics.problems)

    def _draw_prior(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Draw every variable of the PyMC model from its prior: (count, ...) each."""
        from bayesmodels.symbolic.forward import forward_draws

        return forward_draws(build_model(self.problem), count, rng)
