"""A rate of events, from counts: y ~ Poisson(rate x exposure)."""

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
    require_sizes_again,
)
from bayesmodels.catalogue.conjugate.pair import Pair
from bayesmodels.catalogue.conjugate.rates import GammaPair, RateProblem, rate_prior
from bayesmodels.catalogue.conjugate.result import ConjugateFit
from bayesmodels.catalogue.conjugate.saving import register_rate
from bayesmodels.catalogue.conjugate.stirling import log_poisson
from bayesmodels.catalogue.conjugate.streamed import read_outcomes
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.data.lazy import collected_together
from bayesmodels.data.numbers import as_counts, as_numbers
from bayesmodels.engines.base import Sampling, Seed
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
    random_seed: Seed = None,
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

    Returns
    -------
    ConjugateFit

    Examples
    --------
    >>> fit = bm.gamma_poisson.fit([3, 0, 5], bm.priors.Gamma(2, 1), exposure=[1.5, 0.5, 2.0])
    >>> round(fit.distribution.mean(), 3)  # (2 + 8) / (1 + 4)
    2.0
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_problem(ConjugateFit, _problem(y, prior, exposure), method, sampling)


@entry
def build(y: Any, prior: Any = None, exposure: Any = None) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments.

    Parameters
    ----------
    y, prior, exposure
        As in `fit`.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> bm.gamma_poisson.build([3, 0, 5]).free_RVs
    [rate]
    """
    y, exposure = collected_together(y=y, exposure=exposure).values()
    return build_model(_problem(y, prior, exposure))


class GammaPoisson(GammaPair):
    family, scipy_family, sizes = "Poisson", "poisson", ("exposure", float)

    def arguments(self, theta: Any, sizes: Any) -> tuple[Any, ...]:
        return (theta * sizes,)

    def statistics(self, data: Outcomes) -> Array:
        return np.column_stack([data.values, data.sizes])

    def log_rows(self, theta: Array, data: Outcomes) -> Array:
        return log_poisson(data.values, theta * data.sizes)

    def predictive(self, rows: Outcomes) -> Mixture:
        shape, rate = self.eta
        return Mixture("nbinom", (shape, rate / (rate + rows.sizes)))

    def can_predict(self, sizes: Array) -> bool:
        # A chance within rounding of 1 would lose the mean of a very short exposure.
        return bool(sizes.min() > 1e-12 * self.eta[1])


@record()
class PoissonProblem(RateProblem):
    name, pair = "gamma_poisson", GammaPoisson

    @property
    def equation(self) -> str:
        return f"Poisson(rate{' x exposure' * self.data.sized})"

    def predict(
        self, posterior: Pair | None, draws: Draws, rows: Any = None, exposure: Any = None
    ) -> Predictive:
        new = new_rows(rows, exposure, "exposure", _as_exposure)
        return self.predictive_at(posterior, draws, new)

    def read(self, y: Any, exposure: Any = None) -> Outcomes:
        require_sizes_again(self.data, exposure, "exposure")
        return _entries(read_columns(y=y, exposure=exposure)).complete()


register_rate(PoissonProblem)


def _problem(y: Any, prior: Any, exposure: Any) -> RateProblem:
    stated = rate_prior(prior, "gamma_poisson", jeffreys=-0.5)
    data = read_outcomes(GammaPoisson(np.ones(2)), _entries, y=y, exposure=exposure)
    # Jeffreys' prior, made proper by a tail that starts far above any rate the data allow.
    typical = (data.values.mean() + 1) / data.sizes.mean()
    return PoissonProblem(data, stated or priors.Gamma(0.5, 0.05 / typical)).checked()


def _entries(columns: dict[str, pd.Series]) -> Entries:
    counts = as_counts(columns["y"])
    sizes = {"exposure": _as_exposure(columns["exposure"])} if "exposure" in columns else {}
    return Entries(columns["y"], counts, sizes)


def _as_exposure(column: pd.Series) -> Array:
    values = as_numbers(column)
    cure = "Give the exposure itself, not its log, and leave out rows that had none."
    refuse_rows(values <= 0, column.index, "The exposure is not above zero", cure)
    return values
