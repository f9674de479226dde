"""A rate of events, from counts: y ~ Poisson(rate x exposure).

>>> fit = gamma_poisson.fit([3, 0, 5], exposure=[1.5, 0.5, 2.0])
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.catalogue.conjugate.outcomes import (
    Outcomes,
    complete_outcomes,
    new_sizes,
    read_columns,
    refuse_rows,
    require_sizes_again,
)
from bayesmodels.catalogue.conjugate.problem import refuse_options, row_predictive
from bayesmodels.catalogue.conjugate.rates import GammaPair, RateProblem, rate_prior
from bayesmodels.catalogue.conjugate.result import ConjugateFit
from bayesmodels.catalogue.conjugate.saving import register_rate
from bayesmodels.catalogue.conjugate.stirling import log_poisson
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.data.missing import refuse_totals_row
from bayesmodels.data.numbers import as_counts, as_numbers
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method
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
    exposure: Any = None,
    *,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> ConjugateFit:
    """Fit the `rate` of events for each unit of exposure.

    Parameters
    ----------
    y
        Counts. Rows with missing values are left out, with a warning.
    prior
        None for the default, a wide Gamma that follows the exposure's units; `priors.Gamma`, or
        any other prior on one number; or "flat", "jeffreys" or "reference".
    exposure
        The time, area or population behind each count: one number, or one for each row.
    method
        "auto" is exact for a Gamma or objective prior, and otherwise NUTS.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws.
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_problem(ConjugateFit, _problem(y, prior, exposure), method, sampling)


@entry
def build(y: Any, prior: Any = None, exposure: Any = None) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments."""
    return build_model(_problem(y, prior, exposure))


class GammaPoisson(GammaPair):
    def statistics(self, data: Outcomes) -> Array:
        return np.column_stack([data.values, data.sizes])

    def log_base(self, data: Outcomes) -> Array:
        from scipy.special import gammaln

        return data.values * np.log(data.sizes) - gammaln(data.values + 1)

    def log_rows(self, value: Array, data: Outcomes) -> Array:
        return log_poisson(data.values, value * data.sizes)


@record()
class PoissonProblem(RateProblem):
    name = "gamma_poisson"
    pair = GammaPoisson
    discrete = True

    @property
    def distribution(self) -> str:
        return f"Poisson(rate{' x exposure' * self.data.sized})"

    def build(self) -> "pm.Model":
        import pymc as pm

        from bayesmodels.symbolic.priors import variable

        with pm.Model(model=None) as model:
            model.add_coord("row", length=len(self.data.values))
            exposure = pm.Data("exposure", self.data.sizes, dims="row")
            counts = pm.Data("y_data", self.data.values.astype(np.int64), dims="row")
            rate = variable("rate", self.prior, positive=True)
            pm.Poisson("y", rate * exposure, observed=counts, shape=exposure.shape[0], dims="row")
        return model

    def forecast(
        self, posterior: Any, draws: Draws, rows: Any = None, exposure: Any = None, **rest: Any
    ) -> Predictive:
        refuse_options(rest, "exposure")
        sizes, index = new_sizes(rows, exposure, "exposure", _as_exposure)

        def given(draws: Draws, rows: slice) -> Mixture:
            return Mixture("poisson", (draws["rate"][:, None] * sizes[rows],))

        def exact(rows: slice) -> Mixture:
            shape, rate = posterior.eta
            return Mixture("nbinom", (shape, rate / (rate + sizes[rows])))

        # A chance within rounding of 1 would lose the mean of a very short exposure.
        known = posterior is not None and sizes.min() > 1e-12 * posterior.eta[1]
        return row_predictive(index, self.data.name, given, draws, exact if known else None)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return rng.poisson(draws["rate"][:, None] * self.data.sizes)

    def read(self, y: Any, exposure: Any = None) -> Outcomes:
        require_sizes_again(self.data, exposure, "exposure")
        return _read(y, exposure)


register_rate(PoissonProblem)


def _problem(y: Any, prior: Any, exposure: Any) -> PoissonProblem:
    stated, data = rate_prior(prior, "gamma_poisson", jeffreys=-0.5), _read(y, exposure)
    # Jeffreys' prior, made proper by a tail that starts far above any rate the data allow.
    typical = (data.values.mean() + 1) / data.sizes.mean()
    return PoissonProblem.checked(data, stated or priors.Gamma(0.5, 0.05 / typical))


def _read(y: Any, exposure: Any) -> Outcomes:
    columns = read_columns(y=y, exposure=exposure)
    counts = as_counts(columns["y"])
    sizes = {} if exposure is None else {"exposure": _as_exposure(columns["exposure"])}
    refuse_totals_row(np.column_stack([counts, *sizes.values()]), columns["y"].index)
    return complete_outcomes(columns["y"], counts, sizes)


def _as_exposure(column: pd.Series) -> Array:
    values = as_numbers(column)
    cure = "Give the exposure itself, not its log, and leave out rows that had none."
    refuse_rows(values <= 0, column.index, "The exposure is not above zero", cure)
    return values
