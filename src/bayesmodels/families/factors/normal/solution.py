"""The closed form of a normal with a conjugate prior, as the `Solution` that the exact engine runs."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.errors import MethodError, counted, listing
from bayesmodels.families.factors.normal.conjugate import ConjugateNormal, KnownNormal
from bayesmodels.families.factors.normal.moments import SampleMoments
from bayesmodels.multivariate.problem import MultivariateProblem
from bayesmodels.numerics import gaussians
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.problem import Evidence, Predictive


@dataclass(frozen=True, eq=False)
class NormalSolution:
    """The posterior, evidence and predictives. The rows are complete, unless nothing is unknown."""

    prior: ConjugateNormal
    problem: MultivariateProblem
    problems = ()
    """A closed form has no doubts about its own accuracy."""

    @cached_property
    def posterior(self) -> ConjugateNormal:
        return self.prior.updated(self._moments)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return self.posterior.sample(size, rng)

    def marginals(self, name: str) -> Marginals | None:
        return self.posterior.marginals(name)

    def evidence(self) -> Evidence:
        if isinstance(self.prior, KnownNormal):  # the evidence is the likelihood
            log = float(self.problem.joint_log_likelihood({})[0])
        else:
            log = self.prior.log_evidence(self._moments)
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
        centre, shape, df = self.posterior.new_row
        marginals = partial(gaussians.gap_marginals, mean=centre, cov=shape, freedom=df)
        return self.problem.predictive_from(marginals, draws, new)

    @cached_property
    def _moments(self) -> SampleMoments:
        return SampleMoments.of_complete_rows(self.problem.table)
