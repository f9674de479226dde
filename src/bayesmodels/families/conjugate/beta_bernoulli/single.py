"""One chance of success, with a Beta prior."""

from dataclasses import replace
from functools import cached_property
from types import ModuleType

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.data.tables.labels import BinaryCoding
from bayesmodels.data.tables.numbers import as_counts
from bayesmodels.families.conjugate.distribution import ArrayOrGraph, Frozen
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.pair import Pair, SizeColumn
from bayesmodels.families.conjugate.problem import ExactPredictor, PairProblem
from bayesmodels.families.conjugate.reading import (
    RawOutcomes,
    read_columns,
    refuse_rows,
    require_sizes_again,
    rows_to_predict,
    with_spellings_noted,
)
from bayesmodels.families.conjugate.shares import MOST_EXACT_TRIALS, beta_binomial, simplex_mode
from bayesmodels.families.conjugate.stirling import log_beta, log_binomial
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Description, Observed, Optimum, Predictive
from bayesmodels.problem.values import boundary_doubt

HIGHEST_CENTRE = 1 - 1e-15
"""With very many successes the mean rounds to one, where log(1 - p) would be infinite."""


class BetaBinomial(Pair):
    """A Beta distribution of a chance: eta = (alpha, beta), and t = (successes, failures).

    Its density is that of logit(p), so phi = (log(p), log(1 - p)).
    """

    variable = "p"
    family = "Binomial"
    scipy_family = "binom"
    size_column = SizeColumn("trials", np.int64)

    def arguments(self, theta: ArrayOrGraph, sizes: ArrayOrGraph) -> tuple[ArrayOrGraph, ...]:
        return sizes.astype("int64"), theta

    def statistics(self, data: Outcomes) -> Array:
        return np.column_stack([data.values, data.sizes - data.values])

    def log_rows(self, theta: Array, data: Outcomes) -> Array:
        return log_binomial(data.values, data.sizes, theta)

    def predictive(self, rows: Outcomes) -> Mixture:
        return beta_binomial(rows.sizes, *rows.per_row(self.eta).T)

    def can_predict(self, sizes: Array) -> bool:
        return bool(sizes.max() <= MOST_EXACT_TRIALS)

    def natural(self, theta: ArrayOrGraph, xp: ModuleType) -> ArrayOrGraph:
        return xp.stack([xp.log(theta), xp.log1p(-theta)], axis=-1)

    def log_density(self, eta: Array, theta: Array) -> Array:
        return log_beta(eta[..., 0], eta[..., 1], theta)

    def centre(self, eta: Array) -> Array:
        return np.minimum(eta[..., 0] / eta.sum(axis=-1), HIGHEST_CENTRE)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return rng.beta(self.eta[..., 0], self.eta[..., 1], (size, *self.eta.shape[:-1]))

    def marginals(self) -> Mixture:
        return Mixture("beta", tuple(self.eta.T))

    def frozen(self) -> Frozen:
        from scipy import stats

        return stats.beta(*self.eta.T)

    def mode(self) -> Optimum:
        shares, on_boundary = simplex_mode(self.eta - 1)
        subject = "a group has" if self.eta.ndim > 1 else "there are"
        doubt = boundary_doubt("p", f"{subject} no successes, or no failures")
        return Optimum({"p": shares[..., 0]}, doubt if on_boundary.any() else ())


UNIFORM = BetaBinomial(np.ones(2))
"""The pair under a flat prior. It also serves wherever only the binomial likelihood is needed."""


@record()
class BernoulliProblem(PairProblem):
    """The model of one chance for all the rows. `coding` says which label is the success."""

    coding: BinaryCoding
    name = "beta_bernoulli"
    flat = UNIFORM

    @property
    def conjugate_prior(self) -> Pair | None:
        shape = tuple(map(len, self.coords.values()))
        eta = [self.prior.array(name, shape, "p") for name in ("alpha", "beta")]
        return BetaBinomial(np.stack(eta, axis=-1))

    @property
    def equation(self) -> str:
        chance = "p[group]" if self.coords else "p"
        return f"Binomial(trials, {chance})" if self.data.sized else f"Bernoulli({chance})"

    @property
    def description(self) -> Description:
        return replace(super().description, caption=self.coding.caption)

    @cached_property
    def observed(self) -> Observed:
        data = self.data
        return Observed(data.values[:, None], data.index, (data.name,), True, trials=data.sizes)

    def predict(
        self,
        posterior: ExactPredictor | None,
        draws: Draws,
        rows: int | None = None,
        trials: object = None,
    ) -> Predictive:
        return self.predictive_at(posterior, draws, rows_to_predict(rows, trials, "trials"))

    def read(self, y: object, trials: object = None) -> Outcomes:
        require_sizes_again(self.data, trials, "trials")
        columns = read_columns(y=y, trials=trials)
        rows = read_successes(columns, self.coding).complete()
        return with_spellings_noted(rows, columns.values())


def read_successes(
    columns: dict[str, pd.Series], coding: BinaryCoding, groups: pd.Series | None = None
) -> RawOutcomes:
    """Read yes-or-no outcomes or, if there is a column of trials, counts of successes."""
    y = columns["y"]
    if "trials" not in columns:
        return RawOutcomes(y, coding.encode(y), {}, groups)
    values, trials = as_counts(y), as_counts(columns["trials"])
    cure = "Give the successes first, and all the attempts as trials."
    refuse_rows(values > trials, y.index, f"{y.name!r} is above the number of trials", cure)
    return RawOutcomes(y, values, {"trials": trials}, groups)
