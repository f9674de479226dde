"""A fit on its own: what was fitted, its posterior and its predictions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.core.threads import restored_filters
from bayesmodels.core.unheld import RowsNotHeld
from bayesmodels.engines.base import Posterior, Sampling, Seed
from bayesmodels.engines.choice import Engine
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.target import Target
from bayesmodels.errors import MethodError, require_known_options, suggest, warn_of
from bayesmodels.problem import Predictive, Problem
from bayesmodels.reports.cards import Carded
from bayesmodels.reports.findings import Finding, joined, span_grid
from bayesmodels.results import checks, decisions, intervals, summary
from bayesmodels.results.layout import Layout
from bayesmodels.results.prediction import Prediction, noted
from bayesmodels.scores.scorecard import Key, Scorecard

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.figure import Figure


@record()
class BaseFit(Carded):
    """All that a `Comparison` needs of a `Fit`, which may itself hold a comparison."""

    problem: Problem
    posterior: Posterior
    sampling: Sampling
    engine: Engine | None = None
    """The engine asked for, or None for "auto"."""
    cache: dict[Key, Any] = field(default_factory=dict)
    """The scores computed so far. `scores` fills it, and copies of the fit share it."""

    @cached_property
    def scores(self) -> Scorecard:
        """The scores without their warnings, for code that reads the flags itself."""
        target = Target(self.problem, self.sampling.key)
        return Scorecard(target, self.posterior, self.sampling, self.engine, self.cache)

    # What was fitted

    @property
    def name(self) -> str:
        """The model's name in a comparison, unless you give another."""
        return self.problem.description.name

    @property
    def method(self) -> str:
        """The method that ran."""
        return self.posterior.method

    @property
    def prior(self) -> Any:
        """The priors in force, in the data's units."""
        prior = self.problem.description.prior
        return dict(prior) if isinstance(prior, Mapping) else prior

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, such as rows left out."""
        return self.problem.description.notes

    @property
    def diagnostics(self) -> Diagnostics:
        """The method's checks on itself: `.ok`, and `.problems` in plain words."""
        return self.posterior.diagnostics

    @cached_property
    def model(self) -> "pm.Model":
        """The PyMC model. Changing it does not change the fit."""
        return self._new_model()

    @property
    def draws(self) -> dict[str, Array]:
        """A copy of the draws of each variable, with the chains joined: (draws, ...)."""
        return {name: values.copy() for name, values in self.posterior.draws.items()}

    @property
    def idata(self) -> "xr.DataTree":
        """A fresh ArviZ `DataTree`, with the posterior, the sampler's statistics and the data."""
        from bayesmodels.results.inference_data import basic_tree

        return basic_tree(self.scores, self._layout)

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

        return full_tree(self.scores, self._layout, self._new_model, self.prior_predictive)

    # The posterior

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Each variable's mean, sd and equal-tailed interval, with the sampler's diagnostics.

        Parameters
        ----------
        prob
            The mass of the interval.

        Returns
        -------
        DataFrame
            A row for each element. A point fit has the one column `estimate`.

        Examples
        --------
        >>> bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 1)).summary().round(2)
              mean    sd  2.5%  97.5%
        rate   2.5  0.79   1.2   4.27
        """
        return summary.summarise(self.scores, prob, self.diagnostics.ok)

    def point(self, kind: Literal["mean", "median", "map"] = "mean") -> dict[str, Any]:
        """One value for each variable.

        Parameters
        ----------
        kind
            For a "map" or "mle" fit, the default gives its optimum.

        Returns
        -------
        dict
            By variable, a number or an array.

        Examples
        --------
        >>> bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 1)).point("map")
        {'rate': 2.25}
        """
        if kind not in (kinds := ("mean", "median", "map")):
            raise MethodError(f"There is no kind of point {kind!r}. {suggest(kind, kinds)}")
        if kind != "map":
            return summary.centre(self.scores, kind)
        optimum = self.scores.optimum("map")
        warn_of(optimum.problems)
        return {name: np.array(value)[()] for name, value in optimum.point.items()}

    def interval(
        self, name: str, prob: float = 0.95, kind: Literal["eti", "hdi"] = "eti"
    ) -> pd.DataFrame:
        """A credible region for each element of a variable.

        Parameters
        ----------
        name, prob
            The variable, and the mass of the region.
        kind
            "eti" has equal tails, and "hdi" the highest density.

        Returns
        -------
        DataFrame
            `lower` and `upper`. With several modes, "hdi" takes a row for each piece.

        Examples
        --------
        >>> bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 1)).interval("rate", 0.9).round(2)
              lower  upper
        rate   1.36   3.93
        """
        return intervals.credible(self.scores, name, prob, kind)

    def decide(self, loss: decisions.Loss, actions: Any) -> Any:
        """The action of least posterior expected loss.

        Parameters
        ----------
        loss
            `loss(action, draws)` gets each variable's draws by name, and gives a loss for each draw.
        actions
            A list, or a `(low, high)` tuple for any number in that range.

        Returns
        -------
        object
            One of the actions.

        Examples
        --------
        >>> fit = bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 1))
        >>> fit.decide(lambda action, draws: (action - draws["rate"]) ** 2, [1, 2.5, 4])
        2.5
        """
        return decisions.decide(self.scores, loss, actions)

    def expected_loss(self, loss: decisions.Loss, actions: Any) -> pd.DataFrame:
        """The posterior expected loss of each listed action.

        Parameters
        ----------
        loss, actions
            As for `decide`.

        Returns
        -------
        DataFrame
            `expected_loss` and its Monte Carlo `se`, least first.

        Examples
        --------
        >>> fit = bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 1))
        >>> fit.expected_loss(lambda n, draws: n * draws["rate"], [2, 1]).expected_loss.round(1)[2]
        5.0
        """
        return decisions.expected_losses(self.scores, loss, actions)

    def plot(self) -> "Figure":
        """What to look at first. Unless the family has a better view, the posterior.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> bool(bm.gamma_poisson.fit([3, 1, 4]).plot().axes)
        True
        """
        return self.plot_posterior()

    def plot_posterior(self, names: str | Sequence[str] | None = None) -> "Figure":
        """The distribution of each parameter. Beyond 48 of them, a footnote says how many it shows.

        Parameters
        ----------
        names
            The variables to show. By default, those of `summary`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> len(bm.gamma_poisson.fit([3, 1, 4]).plot_posterior().axes)
        1
        """
        from bayesmodels.reports.distributions import posterior_figure

        return posterior_figure(*summary.labelled_draws(self.scores, names))

    # Does it fit?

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
        return self._checks.copy()

    # Predictions

    @restored_filters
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

    # For the families

    def _finding(self) -> Finding:
        """What a report leads with. Unless the family can say more, its parameters."""
        spans, columns = summary.spans(self.scores), self.problem.observed.columns
        first = "; ".join(f"{label} is {span}" for label, span in list(spans.items())[:3])
        sentence = f"In this model, {first}." if spans else "This model has no unknowns."
        sentence += f" The table has more of its {len(spans):,} parameters." * (len(spans) > 3)
        table = span_grid("Parameter", "Estimate", spans, drawn=False) if spans else None
        pictures = {"What the model has learned from the data.": self.plot}
        return Finding(f"A model of {joined(columns, 3)}", sentence, table, pictures)

    @property
    def _as_modelled(self) -> tuple[Sequence[str], Sequence[Any] | None]:
        """The names of the columns that the model simulates and, if those are codes, their labels."""
        return self.problem.observed.columns, None

    def _chosen_from(self, candidates: Any) -> Self:
        """As the winner among these, whose predictions some families average."""
        return self

    def _statistics(self, rng: np.random.Generator) -> Iterable[checks.Statistic]:
        """What `check` tests, with the advice for each. It is asked only if there are rows."""
        return checks.column_statistics(
            checks.some_of(self.problem, rng), self.posterior.draws, rng
        )

    @property
    def _checks_quickly(self) -> bool:
        """Whether printing may call `_statistics`. If not, it shows checks once they are made."""
        return False

    @cached_property
    def _checks(self) -> pd.DataFrame:
        if not self.problem.observed.held:
            raise RowsNotHeld(what="check()")
        rng = self.sampling.rng("checks")
        return checks.table(self._statistics(rng) if len(self.problem.observed) else ())

    @property
    def _exact(self) -> Any:
        return self.scores.closed_form

    @property
    def _layout(self) -> Layout:
        return Layout.of(self.problem.observed)

    def _prediction(self, predictive: Predictive) -> Prediction:
        note = "A point estimate: it ignores parameter uncertainty."
        predictive = noted(predictive, note if self.posterior.kind == "point" else "")
        return Prediction(predictive, self.sampling, self.diagnostics.problems)

    def _draw_prior(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        from bayesmodels.symbolic.forward import forward_draws

        return forward_draws(self._new_model(), count, rng)

    def _new_model(self) -> "pm.Model":
        from bayesmodels.symbolic.quiet import quiet

        with quiet():
            return self.problem.build()
