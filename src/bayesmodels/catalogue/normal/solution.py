"""The closed form of a normal with a conjugate prior."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesmodels.catalogue.multivariate.problem import MultivariateProblem
from bayesmodels.catalogue.normal.beliefs import Belief, Certain
from bayesmodels.catalogue.normal.compressed import Moments, complete_moments
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.errors import MethodError, counted, listing
from bayesmodels.numerics import gaussians
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.problem import Evidence, Predictive


@dataclass(frozen=True, eq=False)
class NormalSolution:
    prior: Belief
    problem: MultivariateProblem
    problems = ()

    @cached_property
    def seen(self) -> Moments:
        return complete_moments(self.problem.table)

    @cached_property
    def posterior(self) -> Belief:
        return self.prior.updated(self.seen)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return self.posterior.sample(size, rng)

    def marginals(self, name: str) -> Marginals | None:
        return self.posterior.marginals(name)

    def evidence(self) -> Evidence:
        if isinstance(self.prior, Certain):  # whose rows may have gaps
            log = float(self.problem.joint_log_likelihood({})[0])
        else:
            log = self.prior.log_evidence(self.seen)
        return Evidence(log, 0.0, "exact", note="Closed form.")

    def loo(self) -> Array:
        terms = self.prior.loo(self.problem.table.values)
        if len(improper := self.problem.table.index[~np.isfinite(terms)]):
            raise MethodError(
                f"There is no LOO: for {counted(len(improper), 'row')} ({listing(improper)}) the "
                "posterior given the others is improper. Use a proper prior, such as the default."
            )
        return terms

    def log_predictive(self, held_out: MultivariateProblem) -> Array:
        return gaussians.log_densities(held_out.table.values, *self.posterior.new_row)

    def predictive(self, draws: Draws, new: Any = None) -> Predictive:
        centre, shape, freedom = self.posterior.new_row
        marginals = partial(gaussians.gap_marginals, mean=centre, cov=shape, freedom=freedom)
        return self.problem.predictive_from(marginals, draws, new)
