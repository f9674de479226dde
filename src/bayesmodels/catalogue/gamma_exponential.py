"""A rate of events, from the waiting times between them: y ~ Exponential(rate).

>>> fit = gamma_exponential.fit([0.8, 2.4, 0.3])
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.conjugate.outcomes import (
    Outcomes,
    complete_outcomes,
    new_index,
    read_columns,
    refuse_rows,
)
from bayesmodels.catalogue.conjugate.problem import refuse_options, row_predictive
from bayesmodels.catalogue.conjugate.rates import GammaPair, RateProblem, rate_prior
from bayesmodels.catalogue.conjugate.result import ConjugateFit
from bayesmodels.catalogue.conjugate.saving import register_rate
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.data.missing import refuse_totals_row
from bayesmodels.data.numbers import as_numbers
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method
from bayesmodels.errors import DataError
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Predictive
from bayesmodels.results.entry import build_model, entry, fit_problem

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    y: Any,
    prior: Any = None,
    *,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> ConjugateFit:
    """Fit the `rate` of events: one over the mean waiting time.

    Parameters
    ----------
    y
        Waiting times, none below zero. Missing values are left out, with a warning.
    prior
        None for the default, a Gamma worth half an observation; `priors.Gamma`, or any other
        prior on one number; or "flat", "jeffreys" or "reference".
    method
        "auto" is exact for a Gamma or objective prior, and otherwise NUTS.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_problem(ConjugateFit, _problem(y, prior), method, sampling)


@entry
def build(y: Any, prior: Any = None) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments."""
    return build_model(_problem(y, prior))


class GammaExponential(GammaPair):
    def statistics(self, data: Outcomes) -> Array:
        return np.column_stack([np.ones(len(data.values)), data.values])


@record()
class ExponentialProblem(RateProblem):
    name = "gamma_exponential"
    pair = GammaExponential
    discrete = False

    @property
    def distribution(self) -> str:
        return "Exponential(rate)"

    def build(self) -> "pm.Model":
        import pymc as pm

        from bayesmodels.symbolic.priors import variable

        with pm.Model(model=None) as model:
            model.add_coord("row", length=len(self.data.values))
            times = pm.Data("y_data", self.data.values, dims="row")
            rate = variable("rate", self.prior, positive=True)
            pm.Exponential("y", rate, observed=times, shape=times.shape[0], dims="row")
        return model

    def forecast(self, posterior: Any, draws: Draws, rows: Any = None, **rest: Any) -> Predictive:
        refuse_options(rest)
        zeros = np.zeros(len(index := new_index(rows)))

        def given(draws: Draws, rows: slice) -> Mixture:
            return Mixture("expon", (zeros[rows], 1 / draws["rate"][:, None]))

        def exact(rows: slice) -> Mixture:
            return Mixture("lomax", (posterior.eta[0], zeros[rows], posterior.eta[1]))

        return row_predictive(index, self.data.name, given, draws, exact if posterior else None)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return self.predictive(draws, len(self.data.values)).simulate(rng)

    def read(self, y: Any) -> Outcomes:
        return _read(y)


register_rate(ExponentialProblem)


def _problem(y: Any, prior: Any) -> ExponentialProblem:
    stated, data = rate_prior(prior, "gamma_exponential", jeffreys=-1), _read(y)
    if stated is None and not data.values.any():
        raise DataError(
            f"Every value of {data.name!r} is zero, so there is no unit of time for the default "
            "prior to follow. Give one, such as prior=priors.Gamma(1, 1)."
        )
    return ExponentialProblem.checked(data, stated or priors.Gamma(0.5, data.values.mean() / 2))


def _read(y: Any) -> Outcomes:
    column = read_columns(y=y)["y"]
    if column.dtype.kind == "m":
        raise DataError(
            f"{column.name!r} holds durations, and a rate needs a unit of time. Divide by one, as "
            "in y / pandas.Timedelta(hours=1)."
        )
    times = as_numbers(column)
    cure = "Waiting times start at zero; for values of either sign, use normal."
    refuse_rows(times < 0, column.index, f"{column.name!r} is below zero", cure)
    refuse_totals_row(times[:, None], column.index)
    return complete_outcomes(column, times, {})
