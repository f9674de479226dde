"""Gibbs sampling, for problems that bring their own sweeps."""

from typing import ClassVar

from bayesmodels.core.records import record
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.chains import run_until_mixed
from bayesmodels.engines.target import Target, finished
from bayesmodels.errors import Refusal
from bayesmodels.problem import Unavailable


@record("Gibbs", eq=True)
class Gibbs:
    """Draws each block of unknowns from its exact conditional, with chains in threads.

    Parameters
    ----------
    budget
        Roughly the most seconds of processor time for which chains that have not mixed run on.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(5, 1, 200)
    >>> fit = bm.gmm.fit(x, 1, method=bm.Gibbs(budget=5), random_seed=0)
    >>> fit.point()["means"].round().item()
    5.0
    """

    budget: float = 30.0
    name: ClassVar[str] = "gibbs"

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        """Run the problem's own sweeps until they have mixed, or refuse if it has none."""
        problem = target.problem
        if isinstance(sweeps := problem.gibbs, Unavailable):
            raise Refusal(f"Gibbs sampling cannot be used: {sweeps}. Use method='auto' or 'nuts'.")
        if sweeps.run:
            return sweeps.run(sampling, Budget(self.budget))
        rng = sampling.rng("gibbs")
        _, chains, diagnostics = run_until_mixed(
            sweeps.chains(sampling.chains, rng),
            lambda draws: finished(problem, sweeps.finish, draws, rng),
            sampling,
            sweeps.cost,
            Budget(self.budget),
            f"Gibbs sampling {problem.description.name}",
        )
        return Posterior(self.name, "sample", chains, diagnostics)
