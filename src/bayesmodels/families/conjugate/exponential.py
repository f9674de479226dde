"""The model behind `gamma_exponential`: waiting times y ~ Exponential(rate)."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.data.tables.numbers import as_numbers
from bayesmodels.errors import DataError
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.pair import Pair
from bayesmodels.families.conjugate.rates import GammaPair, RateProblem, rate_prior
from bayesmodels.families.conjugate.reading import (
    RawOutcomes,
    read_columns,
    refuse_rows,
    rows_to_predict,
)
from bayesmodels.families.conjugate.saving import register_rate
from bayesmodels.families.conjugate.streamed import read_outcomes
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Predictive

PRIOR_WAITS = 0.5
"""The default prior counts as this many waits of the mean length: weak, and in the data's units."""


class GammaExponential(GammaPair):
    """Exponential waiting times, for which t = (1, wait)."""

    family = "Exponential"
    discrete = False

    def statistics(self, data: Outcomes) -> Array:
        return np.column_stack([np.ones(len(data.values)), data.values])

    def pooled(self, rows: Outcomes, counts: Array) -> tuple[Outcomes, Array]:
        """The mean wait, repeated once for each row, has the same totals."""
        mean = np.average(rows.values, weights=counts, keepdims=True)
        return replace(rows.subset(slice(1)), values=mean), counts.sum(keepdims=True)

    def distribution(self, thetas: Array, rows: Outcomes) -> Mixture:
        """SciPy takes a location and a scale, where PyMC takes a rate."""
        return Mixture("expon", (np.zeros(len(rows.sizes)), 1 / thetas[:, None]))

    def predictive(self, rows: Outcomes) -> Mixture:
        """A Gamma mixture of exponentials is a Lomax distribution."""
        shape, rate = self.eta
        return Mixture("lomax", (shape, np.zeros(len(rows.sizes)), rate))


@record()
class ExponentialProblem(RateProblem):
    """One rate of events, bound to a column of the times between them."""

    name = "gamma_exponential"
    pair = GammaExponential

    def predict(self, posterior: Pair | None, draws: Draws, rows: int | None = None) -> Predictive:
        return self.predictive_at(posterior, draws, rows_to_predict(rows))

    def read(self, y: object) -> Outcomes:
        return _read_waits(read_columns(y=y)).complete()


register_rate(ExponentialProblem)


def exponential_problem(y: object, prior: object) -> RateProblem:
    """Check the arguments of `gamma_exponential.fit`, and bind the model to them."""
    stated = rate_prior(prior, "gamma_exponential", jeffreys=-1)
    data = read_outcomes(GammaExponential(np.ones(2)), _read_waits, y=y)
    if stated is None and not data.values.max():
        raise DataError(
            f"Every value of {data.name!r} is zero, so there is no unit of time for the default "
            "prior to follow. Give one, such as prior=priors.Gamma(1, 1)."
        )
    in_force = stated or priors.Gamma(PRIOR_WAITS, PRIOR_WAITS * data.values.mean())
    return ExponentialProblem(data, in_force).checked()


def _read_waits(columns: dict[str, pd.Series]) -> RawOutcomes:
    column = columns["y"]
    if column.dtype.kind == "m":
        raise DataError(
            f"{column.name!r} holds durations, and a rate needs a unit of time. Divide by one, as "
            "in y / pandas.Timedelta(hours=1)."
        )
    waits = as_numbers(column)
    cure = "Waiting times start at zero; for values of either sign, use normal."
    refuse_rows(waits < 0, column.index, f"{column.name!r} is below zero", cure)
    return RawOutcomes(column, waits)
