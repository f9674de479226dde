"""The part of a fit that says what was fitted, and summarises its posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.choice import Engine
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.target import Target
from bayesmodels.errors import MethodError, suggest, warn_of
from bayesmodels.problem import Problem
from bayesmodels.reports.cards import Carded
from bayesmodels.results import decisions, intervals, summary
from bayesmodels.results.estimates import captioned
from bayesmodels.scores.scorecard import Key, Scorecard

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure


@record()
class PosteriorView(Carded):
    """A fitted problem, with the summaries, intervals, decisions and plots of its posterior."""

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
        return build_model(self.problem)

    @property
    def draws(self) -> dict[str, Array]:
        """A copy of the draws of each variable, with the chains joined: (draws, ...)."""
        return {name: values.copy() for name, values in self.posterior.draws.items()}

    @property
    def _shows_progress(self) -> bool:
        return self.sampling.progressbar

    # The posterior

    @with_progress("Summarising")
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

    @with_progress("Finding the estimate")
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

    @with_progress("Finding the intervals")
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
        return captioned(intervals.credible(self.scores, name, prob, kind), "", self.diagnostics.ok)

    @with_progress("Weighing the actions")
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

    @with_progress("Weighing the actions")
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
        return captioned(
            decisions.expected_losses(self.scores, loss, actions), "", self.diagnostics.ok
        )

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

    @with_progress("Drawing")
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


def build_model(problem: Problem) -> "pm.Model":
    """Build the problem's PyMC model, without PyMC's own messages."""
    from bayesmodels.symbolic.quiet import quiet

    with quiet():
        return problem.build()
