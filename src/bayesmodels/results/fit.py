"""The result of fitting any model by any method."""

from collections.abc import Mapping
from dataclasses import field, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.engines.base import Engine, Posterior, Sampling
from bayesmodels.engines.choice import run
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.target import Target
from bayesmodels.errors import ConvergenceWarning, MethodError, require_known_options, suggest, warn
from bayesmodels.problem import Data, Evidence, Problem
from bayesmodels.results import decisions, intervals, summary
from bayesmodels.results.prediction import Prediction, noted
from bayesmodels.results.scorecard import Scorecard
from bayesmodels.scores.criteria import CodeLength, Occam
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.held_out import log_predictive
from bayesmodels.scores.pointwise import PredictiveScore

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.figure import Figure

    from bayesmodels.results.comparison import Comparison


@record()
class Fit:
    """A fitted model. It is immutable; costly answers are computed on first use and kept."""

    problem: Problem
    posterior: Posterior
    sampling: Sampling
    engine: Engine | None = None
    """The engine asked for, or None for "auto"."""
    weighed: "Comparison | None" = None
    """The candidates that this fit was chosen from."""
    kept: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def _target(self) -> Target:
        return Target(self.problem, self.sampling.key)

    @cached_property
    def scores(self) -> Scorecard:
        """The scores without their warnings, for code that reads the flags itself."""
        return Scorecard(
            Fitted(self._target, self.posterior, self.sampling, self.engine), self.kept
        )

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
        return self.posterior.diagnostics.adding(*(self.weighed.doubts if self.weighed else ()))

    @cached_property
    def model(self) -> "pm.Model":
        """The PyMC model. Changing it does not change the fit."""
        from bayesmodels.results.entry import build_model

        return build_model(self.problem)

    @property
    def draws(self) -> dict[str, Array]:
        """A copy of the draws of each variable, with the chains joined: (draws, ...)."""
        return {name: values.copy() for name, values in self.posterior.draws.items()}

    @property
    def idata(self) -> "xr.DataTree":
        """A fresh ArviZ `DataTree`, with the posterior, the sampler's statistics and the data."""
        from bayesmodels.results.inference_data import basic_tree

        return basic_tree(self.problem, self.posterior)

    def to_arviz(self) -> "xr.DataTree":
        """`idata`, plus the pointwise log likelihood, the prior and the posterior predictive.

        These hold draws x rows numbers each. An improper prior cannot be drawn from, and is left
        out.
        """
        from bayesmodels.results.inference_data import full_tree

        return full_tree(self.scores.fitted)

    @cached_property
    def comparison(self) -> "Comparison":
        """The candidates that were weighed or, if there was one model, that alone."""
        from bayesmodels.results.comparison import Comparison

        return self.weighed or Comparison({self.name: self})

    # The posterior

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Each variable's mean, sd and equal-tailed interval, with the sampler's diagnostics."""
        return summary.summarise(self.scores.fitted, prob, self.diagnostics.ok)

    def point(self, kind: Literal["mean", "median", "map"] = "mean") -> dict[str, Any]:
        """One value for each variable. For a "map" or "mle" fit, `point()` is its optimum."""
        if kind not in (kinds := ("mean", "median", "map")):
            raise MethodError(f"There is no kind of point {kind!r}. {suggest(kind, kinds)}")
        if kind != "map":
            return summary.centre(self.scores.fitted, kind)
        optimum = self.scores.optimum("map")
        _warn_of(optimum.problems)
        return {name: np.array(value)[()] for name, value in optimum.point.items()}

    def interval(
        self, name: str, prob: float = 0.95, kind: Literal["eti", "hdi"] = "eti"
    ) -> pd.DataFrame:
        """A credible region for each element of a variable, as `lower` and `upper` columns.

        "eti" has equal tails. "hdi" has the highest density, and takes a row for each piece when
        there are several modes.
        """
        return intervals.credible(self.scores.fitted, name, prob, kind)

    def decide(self, loss: decisions.Loss, actions: Any) -> Any:
        """The action of least posterior expected loss.

        `loss(action, draws)` gets a mapping from variable to its draws, and gives one loss for
        each draw. `actions` is a list, or a `(low, high)` tuple for any number in that range.
        """
        return decisions.decide(self.scores.fitted, loss, actions)

    def expected_loss(self, loss: decisions.Loss, actions: Any) -> pd.DataFrame:
        """The expected loss of each listed action, with its Monte Carlo error, least first."""
        return decisions.expected_losses(self.scores.fitted, loss, actions)

    # New data

    def predict(self, new: Any = None, **options: Any) -> Prediction:
        """The posterior predictive at new inputs or, given none, at the fitted ones."""
        source = self._exact or self.problem
        require_known_options(partial(source.predictive, {}), options)
        inputs = () if new is None else (new,)
        return self._prediction(source.predictive(self.posterior.draws, *inputs, **options))

    def prior_predictive(self, draws: int = 500, random_seed: Any = None) -> dict[str, Array]:
        """Draws of every variable, the data included, from the prior: (draws, ...)."""
        from bayesmodels.results.inference_data import prior_draws

        return prior_draws(self.problem, draws, self.sampling.reseeded(random_seed).key)

    def log_predictive(self, *new: Any, refits: int | None = None, **options: Any) -> pd.Series:
        """The log density of each held-out row, given as to `fit`, under the fitted rows alone.

        Rows beyond the reach of the draws are mended as in `loo`. If any cannot be, it warns, and
        `.attrs["reliable"]` is false.
        """
        data = self._read(*new, **options)
        held = self.problem.with_data(data)
        terms, doubts = log_predictive(self.scores.fitted, held, data, refits)
        if held.observed.log_jacobian is not None:
            terms = terms + held.observed.log_jacobian
        return self._log_densities(terms, held.observed.index, doubts)

    def update(self, *new: Any, **options: Any) -> Self:
        """A new fit, by the same method and under the same prior, that has also seen these data."""
        data = self._read(*new, **options)
        problem = self.problem.with_data(self.problem.data.followed_by(data))
        sampling = self.sampling.bound(problem)
        posterior = run(self.engine, Target(problem, sampling.key), sampling)
        _warn_of(posterior.diagnostics.problems)
        return replace(
            self, problem=problem, posterior=posterior, sampling=sampling, weighed=None, kept={}
        )

    # Scores

    def evidence(
        self,
        method: str = "auto",
        *,
        target_se: float | None = None,
        assume_normalized: bool = False,
    ) -> Evidence:
        """The log marginal likelihood: `.log`, `.se`, `.method`, `.reliable` and `.note`.

        `method` is "auto" (the best that the model allows), "exact", "bridge", "importance", "smc",
        "laplace" or "elbo". Sampling goes on until the error is below `target_se`, within a budget.
        The default is 0.05 or, for a candidate of a sweep, the figure that it was weighed by.
        `assume_normalized` vouches for a prior whose total mass could not be checked.
        """
        found = self.scores.evidence(method, target_se, assume_normalized)
        return found if method == "elbo" else _flagged(found)

    def loo(self, *, refits: int | None = None, executor: Any = None) -> PredictiveScore:
        """Leave-one-out cross-validation: `.elpd`, `.se`, `.p`, `.pointwise` and `.reliable`.

        Rows that importance sampling cannot handle are mended by moment matching, and then by
        at most `refits` refits: by default 20, or fewer if they are slow.
        """
        return _flagged(self.scores.loo(refits, executor))

    def waic(self) -> PredictiveScore:
        """WAIC, on the scale of `loo`: higher is better."""
        return _flagged(self.scores.waic())

    def kfold(
        self, k: int | None = None, *, refits: int | None = None, executor: Any = None
    ) -> PredictiveScore:
        """Cross-validation by `k` folds, 10 by default, on the scale of `loo`.

        Rows in the tails are mended as in `loo`, with at most `refits` more fits for each fold.
        """
        return _flagged(self.scores.kfold(k, executor, refits))

    def bic(self) -> float:
        """-2 log L + parameters x log(rows), at the maximum likelihood. Lower is better."""
        _warn_of(self.scores.best_fit().problems)
        return self.scores.best_fit().bic

    def aic(self) -> float:
        """-2 log L + 2 x parameters, at the maximum likelihood. Lower is better."""
        _warn_of(self.scores.best_fit().problems)
        return self.scores.best_fit().aic

    def mdl(self, precision: Any = None) -> CodeLength:
        """A two-part code length: `.bits`, `.model_bits` and `.data_bits`.

        Continuous data are coded to `precision`: by default, their last recorded decimal place.
        """
        return _flagged(self.scores.mdl(precision))

    def occam(self) -> Occam:
        """The log evidence split into the best `.log_likelihood` and the Occam `.log_factor`."""
        return _flagged(self.scores.occam())

    # Output

    def plot(self) -> "Figure":
        """What to look at first. Unless the family has a better view, the posterior."""
        return self.plot_posterior()

    def plot_posterior(self) -> "Figure":
        """The distribution of each of the first dozen parameters."""
        from bayesmodels.reports.distributions import posterior_figure

        return posterior_figure(summary.labelled_draws(self.scores.fitted))

    def to_html(self, path: str | PathLike[str]) -> Path:
        """Write a self-contained page about this fit alone."""
        from bayesmodels.results.report import write_fit_report

        return write_fit_report(self, path)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the fit, its data and the scores computed so far to one netCDF file."""
        from bayesmodels.files.writing import save

        return save(self, self, path)

    def __repr__(self) -> str:
        return summary.card(self).text()

    def _repr_html_(self) -> str:
        return summary.card(self).html()

    @property
    def _exact(self) -> Any:
        """The closed form, if that is what this fit is."""
        return self.problem.exact if self.posterior.kind == "exact" else None

    def _prediction(self, predictive: Any) -> Prediction:
        note = "A point estimate: it ignores parameter uncertainty."
        predictive = noted(predictive, note if self.posterior.kind == "point" else "")
        return Prediction(predictive, self.sampling, self.diagnostics.problems)

    def _log_densities(self, terms: Array, index: pd.Index, doubts: list[str]) -> pd.Series:
        """Held-out terms with their flag. It warns of the doubts that the fit has not warned of."""
        _warn_of(tuple(doubt for doubt in doubts if doubt not in self.diagnostics.problems))
        series = pd.Series(terms, index.copy(), name="log_density")
        series.attrs["reliable"] = self.diagnostics.ok and not doubts
        return series

    def _read(self, *new: Any, **options: Any) -> Data:
        require_known_options(self.problem.read, options)
        return self.problem.read(*new, **options)


def _warn_of(problems: tuple[str, ...]) -> None:
    if problems:
        warn(" ".join(problems), ConvergenceWarning)


def _flagged[S: (Evidence, PredictiveScore, CodeLength, Occam)](score: S) -> S:
    _warn_of(() if score.reliable else (score.note,))
    return score
