"""The model behind `gamma_poisson`: y ~ Poisson(rate x exposure)."""

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.data.tables.numbers import as_counts, as_numbers
from bayesmodels.families.conjugate.distribution import ArrayOrGraph
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.pair import Pair, SizeColumn
from bayesmodels.families.conjugate.rates import GammaPair, RateProblem, rate_prior
from bayesmodels.families.conjugate.reading import (
    RawOutcomes,
    read_columns,
    refuse_rows,
    require_sizes_again,
    rows_to_predict,
)
from bayesmodels.families.conjugate.saving import register_rate
from bayesmodels.families.conjugate.stirling import log_poisson
from bayesmodels.families.conjugate.streamed import read_outcomes
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Predictive

PRIOR_SHAPE = 0.5
"""The default Gamma has the shape of Jeffreys' prior, rate^(-1/2)."""
PRIOR_EVENTS = 0.05
"""Its exposure is that in which the data would have this many events. That makes it proper, with a
tail that starts far above any rate that the data allow."""
LEAST_EXPOSURE_SHARE = 1e-12
"""With a smaller share of the fitted exposure, the negative binomial's chance is within rounding of
one, and its mean would be lost."""


class GammaPoisson(GammaPair):
    """Poisson counts, for which t = (count, exposure)."""

    family = "Poisson"
    scipy_family = "poisson"
    size_column = SizeColumn("exposure", float)

    def arguments(self, theta: ArrayOrGraph, sizes: ArrayOrGraph) -> tuple[ArrayOrGraph, ...]:
        return (theta * sizes,)

    def statistics(self, data: Outcomes) -> Array:
        return np.column_stack([data.values, data.sizes])

    def log_rows(self, theta: Array, data: Outcomes) -> Array:
        return log_poisson(data.values, theta * data.sizes)

    def predictive(self, rows: Outcomes) -> Mixture:
        """A Gamma mixture of Poissons is negative binomial."""
        shape, rate = self.eta
        return Mixture("nbinom", (shape, rate / (rate + rows.sizes)))

    def can_predict(self, sizes: Array) -> bool:
        return bool(sizes.min() > LEAST_EXPOSURE_SHARE * self.eta[1])


@record()
class PoissonProblem(RateProblem):
    """One rate of events for each unit of exposure, bound to a column of counts."""

    name = "gamma_poisson"
    pair = GammaPoisson

    @property
    def equation(self) -> str:
        return "Poisson(rate x exposure)" if self.data.sized else "Poisson(rate)"

    def predict(
        self, posterior: Pair | None, draws: Draws, rows: int | None = None, exposure: object = None
    ) -> Predictive:
        new = rows_to_predict(rows, exposure, "exposure", _as_exposure)
        return self.predictive_at(posterior, draws, new)

    def read(self, y: object, exposure: object = None) -> Outcomes:
        require_sizes_again(self.data, exposure, "exposure")
        return _read_counts(read_columns(y=y, exposure=exposure)).complete()


register_rate(PoissonProblem)


def poisson_problem(y: object, prior: object, exposure: object) -> RateProblem:
    """Check the arguments of `gamma_poisson.fit`, and bind the model to them."""
    stated = rate_prior(prior, "gamma_poisson", jeffreys=-0.5)
    data = read_outcomes(GammaPoisson(np.ones(2)), _read_counts, y=y, exposure=exposure)
    typical_rate = (data.values.mean() + 1) / data.sizes.mean()  # above zero, even with no events
    in_force = stated or priors.Gamma(PRIOR_SHAPE, PRIOR_EVENTS / typical_rate)
    return PoissonProblem(data, in_force).checked()


def _read_counts(columns: dict[str, pd.Series]) -> RawOutcomes:
    counts = as_counts(columns["y"])
    sizes = {"exposure": _as_exposure(columns["exposure"])} if "exposure" in columns else {}
    return RawOutcomes(columns["y"], counts, sizes)


def _as_exposure(column: pd.Series) -> Array:
    values = as_numbers(column)
    cure = "Give the exposure itself, not its log, and leave out rows that had none."
    refuse_rows(values <= 0, column.index, "The exposure is not above zero", cure)
    return values
