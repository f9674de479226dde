"""The posterior, evidence and leave-one-out densities of a conjugate pair, in closed form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.errors import MethodError, counted, listing
from bayesmodels.families.conjugate.distribution import Frozen
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.pair import Pair
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Evidence, Optimum, Predictive


class HeldOut(Protocol):
    """The same problem on other rows."""

    @property
    def data(self) -> Outcomes: ...


@dataclass(frozen=True, eq=False)
class ConjugateSolution:
    """The `Solution` of a problem whose prior is conjugate. `pair.py` gives the equations."""

    prior: Pair
    posterior: Pair
    data: Outcomes
    predictive: Callable[..., Predictive]
    problems: tuple[str, ...] = ()

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return {self.prior.variable: self.posterior.sample(size, rng)}

    def marginals(self, name: str) -> Mixture | None:
        return self.posterior.marginals()

    def frozen(self) -> Frozen:
        return self.posterior.frozen()

    def mode(self) -> Optimum:
        mode = self.posterior.mode()
        return replace(mode, problems=self.problems + mode.problems)

    def evidence(self) -> Evidence:
        """Return likelihood x prior / posterior. The scores ask for it only under a proper prior."""
        prior, posterior = self.prior, self.posterior
        theta = posterior.centre(posterior.eta)
        log_prior = prior.log_density(prior.eta, theta)
        log_likelihood = self.data.total(lambda rows: prior.log_rows(rows.per_row(theta), rows))
        log_ratio = np.sum(log_prior - posterior.log_density(posterior.eta, theta))
        return Evidence(float(log_likelihood + log_ratio), 0.0, "exact", note="Closed form.")

    def loo(self) -> Array:
        """Return log p(row | all the other rows). Shape (rows,)."""
        distinct, _, inverse = self.data.tally
        eta = distinct.per_row(self.prior.eta) + self._totals_of_others()
        with np.errstate(all="ignore"):
            terms = self.prior.log_marginal(eta, distinct)
        terms = np.where(np.all(eta > 0, axis=1), terms, -np.inf)[inverse]
        if (improper := ~np.isfinite(terms)).any():
            raise MethodError(
                f"There is no LOO: for {counted(int(improper.sum()), 'row')} "
                f"({listing(self.data.index[improper])}) the posterior given the others is "
                "improper. Use a proper prior, such as the default."
            )
        return terms

    def log_predictive(self, held_out: HeldOut) -> Array:
        """Return log p(new row | the fitted rows). Shape (new rows,)."""
        distinct, _, inverse = held_out.data.tally
        return self.posterior.log_marginal(distinct.per_row(self.posterior.eta), distinct)[inverse]

    def _totals_of_others(self) -> Array:
        """Sum t(y) over the rest of each distinct row's group. Shape (distinct rows, k)."""
        distinct, counts, _ = self.data.tally
        statistics = self.prior.statistics(distinct)
        if distinct.groups is not None:
            return distinct.per_row(self.prior.totals(self.data)) - statistics
        # Sum from each side: subtracting a huge row from the total would lose the others.
        totals = np.pad(counts[:, None] * statistics, ((1, 1), (0, 0)))
        before, after = totals.cumsum(axis=0)[:-2], totals[::-1].cumsum(axis=0)[::-1][2:]
        return before + after + (counts[:, None] - 1) * statistics
