"""One chance of success, with a Beta prior."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.catalogue.conjugate.family import Pair, boundary
from bayesmodels.catalogue.conjugate.outcomes import (
    Outcomes,
    complete_outcomes,
    new_sizes,
    read_columns,
    refuse_rows,
    require_sizes_again,
)
from bayesmodels.catalogue.conjugate.problem import (
    PairProblem,
    only_prior,
    refuse_options,
    row_predictive,
)
from bayesmodels.catalogue.conjugate.shares import MOST_EXACT_TRIALS, beta_binomial, peak
from bayesmodels.catalogue.conjugate.stirling import log_beta_height, log_binomial
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.data.labels import BinaryCoding
from bayesmodels.data.missing import refuse_totals_row
from bayesmodels.data.numbers import as_counts
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective
from bayesmodels.problem import Description, Observed, Optimum, Predictive

if TYPE_CHECKING:
    import pymc as pm


class BetaBinomial(Pair):
    """eta = (alpha, beta), and t = (successes, failures)."""

    variable = "p"

    def statistics(self, data: Outcomes) -> Array:
        return np.column_stack([data.values, data.sizes - data.values])

    def log_base(self, data: Outcomes) -> Array:
        return -np.log1p(data.sizes) - self.normaliser(self.statistics(data) + 1)

    def natural(self, value: Any, math: Any) -> Any:
        return math.stack([math.log(value), math.log1p(-value)], axis=-1)

    def normaliser(self, eta: Array) -> Array:
        from scipy.special import betaln

        return betaln(eta[..., 0], eta[..., 1])

    def centre(self, eta: Array) -> Array:
        return np.minimum(eta[..., 0] / eta.sum(axis=-1), 1 - 1e-15)

    def log_height(self, eta: Array, value: Array) -> Array:
        return log_beta_height(eta[..., 0], eta[..., 1], value)

    def log_rows(self, value: Array, data: Outcomes) -> Array:
        return log_binomial(data.values, data.sizes, value)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return {"p": rng.beta(self.eta[0], self.eta[1], size)}

    def marginals(self, name: str) -> Mixture:
        return Mixture("beta", tuple(self.eta))

    def frozen(self) -> Any:
        from scipy import stats

        return stats.beta(*self.eta)

    def mode(self) -> Optimum:
        shares, doubtful = peak(self.eta - 1)
        where = "there are no successes, or no failures"
        return Optimum({"p": np.array(shares[0])}, boundary("p", where) * bool(doubtful.any()))


UNIFORM = BetaBinomial(np.ones(2))


@record()
class BernoulliProblem(PairProblem):
    coding: BinaryCoding

    @property
    def flat(self) -> Pair:
        return UNIFORM

    @property
    def belief(self) -> Pair:
        return BetaBinomial(np.array([self.prior.array(n, (), "p") for n in ("alpha", "beta")]))

    @cached_property
    def description(self) -> Description:
        return Description(
            name="beta_bernoulli",
            equation=equation(self.data, "p"),
            variables={"p": ()},
            n_parameters=1,
            prior=self.prior,
            caption=self.coding.caption,
            notes=self.data.notes,
        )

    @cached_property
    def observed(self) -> Observed:
        return observed_successes(self.data)

    def build(self) -> "pm.Model":
        import pymc as pm

        from bayesmodels.symbolic.priors import variable

        with pm.Model(model=None) as model:
            model.add_coord("row", length=len(self.data.values))
            observe_successes(self.data, variable("p", self.prior))
        return model

    def forecast(
        self, posterior: Any, draws: Draws, rows: Any = None, trials: Any = None, **rest: Any
    ) -> Predictive:
        refuse_options(rest, "trials")
        sizes, index = new_sizes(rows, trials, "trials", as_counts)

        def given(draws: Draws, rows: slice) -> Mixture:
            return Mixture("binom", (sizes[rows].astype(np.int64), draws["p"][:, None]))

        def exact(rows: slice) -> Mixture:
            return beta_binomial(sizes[rows], *posterior.eta)

        known = posterior is not None and sizes.max() <= MOST_EXACT_TRIALS
        return row_predictive(index, self.data.name, given, draws, exact if known else None)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return rng.binomial(self.data.sizes.astype(np.int64), draws["p"][:, None])

    def read(self, y: Any, trials: Any = None) -> Outcomes:
        require_sizes_again(self.data, trials, "trials")
        return read_successes(read_columns(y=y, trials=trials), self.coding)


def read_successes(
    columns: dict[str, pd.Series], coding: BinaryCoding, groups: pd.Series | None = None
) -> Outcomes:
    """Yes-or-no outcomes or, if there is a column of trials, counts of successes."""
    y = columns["y"]
    if "trials" not in columns:
        return complete_outcomes(y, coding.encode(y), {}, groups)
    values, trials = as_counts(y), as_counts(columns["trials"])
    cure = "Give the successes first, and all the attempts as trials."
    refuse_rows(values > trials, y.index, f"{y.name!r} is above the number of trials", cure)
    refuse_totals_row(np.column_stack([values, trials]), y.index)
    return complete_outcomes(y, values, {"trials": trials}, groups)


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


def equation(data: Outcomes, chance: str) -> str:
    return f"{data.name} ~ {'Binomial(trials, ' if data.sized else 'Bernoulli('}{chance})"


def observed_successes(data: Outcomes) -> Observed:
    values = data.values[:, None]
    return Observed(values, data.index, (data.name,), discrete=True, trials=data.sizes)


def observe_successes(data: Outcomes, chance: Any) -> None:
    """Add the observed variable to the enclosing PyMC model."""
    import pymc as pm

    trials = pm.Data("trials", data.sizes.astype(np.int64), dims="row")
    successes = pm.Data("y_data", data.values.astype(np.int64), dims="row")
    pm.Binomial("y", trials, chance, observed=successes, shape=trials.shape[0], dims="row")
