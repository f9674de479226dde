"""One chance of success, with a Beta prior."""

from dataclasses import replace
from functools import cached_property
from types import ModuleType
from typing import Any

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
    with_spellings_noted,
)
from bayesmodels.catalogue.conjugate.pair import Pair
from bayesmodels.catalogue.conjugate.problem import PairProblem, Posterior, only_prior
from bayesmodels.catalogue.conjugate.shares import MOST_EXACT_TRIALS, beta_binomial, peak
from bayesmodels.catalogue.conjugate.stirling import log_beta, log_binomial
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.data.labels import BinaryCoding
from bayesmodels.data.numbers import as_counts
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective
from bayesmodels.problem import Description, Observed, Optimum, Predictive
from bayesmodels.problem.values import boundary_doubt


class BetaBinomial(Pair):
    """eta = (alpha, beta), and t = (successes, failures)."""

    variable, family, scipy_family, sizes = "p", "Binomial", "binom", ("trials", np.int64)

    def arguments(self, theta: Any, sizes: Any) -> tuple[Any, ...]:
        return sizes.astype("int64"), theta

    def statistics(self, data: Outcomes) -> Array:
        return np.column_stack([data.values, data.sizes - data.values])

    def log_rows(self, theta: Array, data: Outcomes) -> Array:
        return log_binomial(data.values, data.sizes, theta)

    def predictive(self, rows: Outcomes) -> Mixture:
        return beta_binomial(rows.sizes, *rows.per_row(self.eta).T)

    def can_predict(self, sizes: Array) -> bool:
        return bool(sizes.max() <= MOST_EXACT_TRIALS)

    def natural(self, theta: Any, xp: ModuleType) -> Any:
        return xp.stack([xp.log(theta), xp.log1p(-theta)], axis=-1)

    def log_density(self, eta: Array, theta: Array) -> Array:
        return log_beta(eta[..., 0], eta[..., 1], theta)

    def centre(self, eta: Array) -> Array:
        return np.minimum(eta[..., 0] / eta.sum(axis=-1), 1 - 1e-15)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return rng.beta(self.eta[..., 0], self.eta[..., 1], (size, *self.eta.shape[:-1]))

    def marginals(self) -> Mixture:
        return Mixture("beta", tuple(self.eta.T))

    def frozen(self) -> Any:
        from scipy import stats

        return stats.beta(*self.eta.T)

    def mode(self) -> Optimum:
        shares, doubtful = peak(self.eta - 1)
        where = (
            f"{'a group has' if self.eta.ndim > 1 else 'there are'} no successes, or no failures"
        )
        return Optimum({"p": shares[..., 0]}, boundary_doubt("p", where) * bool(doubtful.any()))


UNIFORM = BetaBinomial(np.ones(2))


@record()
class BernoulliProblem(PairProblem):
    coding: BinaryCoding
    name, flat = "beta_bernoulli", UNIFORM

    @property
    def belief(self) -> Pair | None:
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
        self, posterior: Posterior | None, draws: Draws, rows: Any = None, trials: Any = None
    ) -> Predictive:
        return self.predictive_at(posterior, draws, new_rows(rows, trials, "trials"))

    def read(self, y: Any, trials: Any = None) -> Outcomes:
        require_sizes_again(self.data, trials, "trials")
        columns = read_columns(y=y, trials=trials)
        rows = read_successes(columns, self.coding).complete()
        return with_spellings_noted(rows, columns.values())


def read_successes(
    columns: dict[str, pd.Series], coding: BinaryCoding, groups: pd.Series | None = None
) -> Entries:
    """Yes-or-no outcomes or, if there is a column of trials, counts of successes."""
    y = columns["y"]
    if "trials" not in columns:
        return Entries(y, coding.encode(y), {}, groups)
    values, trials = as_counts(y), as_counts(columns["trials"])
    cure = "Give the successes first, and all the attempts as trials."
    refuse_rows(values > trials, y.index, f"{y.name!r} is above the number of trials", cure)
    return Entries(y, values, {"trials": trials}, groups)


def beta_prior(prior: Any, takes: str = "Beta, 'flat', 'jeffreys' or 'reference'") -> priors.Beta:
    """The Beta distribution that a user's prior stands for."""
    prior = only_prior(prior, "p")
    if isinstance(prior, priors.Beta):
        return prior
    if is_objective(prior):
        return priors.Beta(1, 1) if prior == "flat" else priors.Beta(0.5, 0.5)
    if prior is None or isinstance(prior, priors.Flat):
        return priors.Beta(1, 1)
    raise unusable_prior(prior, "beta_bernoulli", takes, OBJECTIVE)
