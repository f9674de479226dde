"""Independent draws from a posterior known in closed form."""

from typing import ClassVar

from bayesmodels.core.arrays import split_chains
from bayesmodels.core.records import record
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.target import Target
from bayesmodels.errors import Refusal
from bayesmodels.problem import Unavailable


@record("Exact", eq=True)
class Exact:
    """The closed form, or quadrature over one or two scales. It compiles nothing.

    Examples
    --------
    >>> prior = bm.priors.Gamma(2, 1)  # the posterior is Gamma(10, 4)
    >>> fit = bm.gamma_poisson.fit([3, 1, 4], prior, method=bm.Exact(), random_seed=0)
    >>> round(fit.point()["rate"], 1)
    2.5
    """

    name: ClassVar[str] = "exact"

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        """Draw from the problem's own solution, or refuse if it has none."""
        solution = target.problem.exact
        if isinstance(solution, Unavailable):
            raise Refusal(f"method='exact' cannot be used: {solution}. Use method='auto'.")
        draws = solution.sample(sampling.total, sampling.rng("exact"))
        diagnostics = Diagnostics(tuple(solution.problems))
        return Posterior(self.name, "exact", split_chains(draws, sampling.chains), diagnostics)
