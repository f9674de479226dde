"""The Gaussian at the mode, in unconstrained space."""

from typing import ClassVar

from bayesmodels.core.records import record
from bayesmodels.engines.approximation import approximate_posterior
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.modes import MOST_DENSE
from bayesmodels.engines.optimum import doubts_about
from bayesmodels.engines.target import Target
from bayesmodels.errors import Refusal


@record("Laplace", eq=True)
class Laplace:
    """Laplace's approximation, with the true Hessian. It checks itself by importance sampling.

    Examples
    --------
    >>> prior = bm.priors.Gamma(200, 100)
    >>> fit = bm.gamma_poisson.fit([3, 1, 2], prior, method=bm.Laplace(), random_seed=0)
    >>> round(fit.point()["rate"], 1)
    2.0
    """

    name: ClassVar[str] = "laplace"

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        """Draw from the Gaussian at the main mode, and check it against the true density."""
        if target.density.size > MOST_DENSE:
            raise Refusal(
                f"Laplace's method takes up to {MOST_DENSE:,} unknowns, and this model has "
                f"{target.density.size:,}. Use method='nuts' or 'advi'."
            )
        mode = target.modes.main
        diagnostics = Diagnostics(doubts_about(mode, target.density.owners))
        return approximate_posterior(self.name, mode.gaussian, diagnostics, target, sampling)
