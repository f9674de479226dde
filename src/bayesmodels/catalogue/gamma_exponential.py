"""A rate of events, from the waiting times between them: y ~ Exponential(rate)."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.catalogue.conjugate.outcomes import (
    Entries,
    Outcomes,
    new_rows,
    read_columns,
    refuse_rows,
)
from bayesmodels.catalogue.conjugate.pair import Pair
from bayesmodels.catalogue.conjugate.rates import GammaPair, RateProblem, rate_prior
from bayesmodels.catalogue.conjugate.result import ConjugateFit
from bayesmodels.catalogue.conjugate.saving import register_rate
from bayesmodels.catalogue.conjugate.streamed import read_outcomes
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.data.lazy import collected
from bayesmodels.data.numbers import as_numbers
from bayesmodels.engines.base import Sampling, Seed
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
    random_seed: Seed = None,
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

    Returns
    -------
    ConjugateFit

    Examples
    --------
    >>> fit = bm.gamma_exponential.fit([0.8, 2.4, 0.3], bm.priors.Gamma(1, 0.5))
    >>> round(fit.distribution.mean(), 3)  # (1 + 3) / (0.5 + 3.5)
    1.0
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_problem(ConjugateFit, _problem(y, prior), method, sampling)


@entry
def build(y: Any, prior: Any = None) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    y, prior
        As in `fit`.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> bm.gamma_exponential.build([0.8, 2.4, 0.3]).free_RVs
    [rate]
    """
    return build_model(_problem(collected(y, "y"), prior))


class GammaExponential(GammaPair):
    family, discrete = "Exponential", False

    def statistics(self, data: Outcomes) -> Array:
        return np.column_stack([np.ones(len(data.values)), data.values])

    def pooled(self, rows: Outcomes, counts: Array) -> tuple[Outcomes, Array]:
        mean = np.average(rows.values, weights=counts, keepdims=True)
        return replace(rows.subset(slice(1)), values=mean), counts.sum(keepdims=True)

    def distribution(self, thetas: Array, rows: Outcomes) -> Mixture:
        return Mixture("expon", (0 * rows.sizes, 1 / thetas[:, None]))  # SciPy takes a scale

    def predictive(self, rows: Outcomes) -> Mixture:
        return Mixture("lomax", (self.eta[0], 0 * rows.sizes, self.eta[1]))


@record()
class ExponentialProblem(RateProblem):
    name, pair = "gamma_exponential", GammaExponential

    def predict(self, posterior: Pair | None, draws: Draws, rows: Any = None) -> Predictive:
        return self.predictive_at(posterior, draws, new_rows(rows))

    def read(self, y: Any) -> Outcomes:
        return _entries(read_columns(y=y)).complete()


register_rate(ExponentialProblem)


def _problem(y: Any, prior: Any) -> RateProblem:
    stated = rate_prior(prior, "gamma_exponential", jeffreys=-1)
    data = read_outcomes(GammaExponential(np.ones(2)), _entries, y=y)
    if stated is None and not data.values.max():
        raise DataError(
            f"Every value of {data.name!r} is zero, so there is no unit of time for the default "
            "prior to follow. Give one, such as prior=priors.Gamma(1, 1)."
        )
    return ExponentialProblem(data, stated or priors.Gamma(0.5, data.values.mean() / 2)).checked()


def _entries(columns: dict[str, pd.Series]) -> Entries:
    column = columns["y"]
    if column.dtype.kind == "m":
        raise DataError(
            f"{column.name!r} holds durations, and a rate needs a unit of time. Divide by one, as "
            "in y / pandas.Timedelta(hours=1)."
        )
    times = as_numbers(column)
    cure = "Waiting times start at zero; for values of either sign, use normal."
    refuse_rows(times < 0, column.index, f"{column.name!r} is below zero", cure)
    return Entries(column, times)
