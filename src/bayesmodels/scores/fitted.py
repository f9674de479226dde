"""What every score starts from."""

from dataclasses import dataclass, replace
from functools import cached_property

from bayesmodels.core.arrays import Draws
from bayesmodels.engines.base import Engine, Posterior, Sampling
from bayesmodels.engines.choice import run
from bayesmodels.engines.coordinates import with_coordinates
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.engines.importance import for_correction
from bayesmodels.engines.nuts import NUTS
from bayesmodels.engines.target import Target
from bayesmodels.problem import Problem


@dataclass(frozen=True, eq=False)
class Fitted:
    """A problem, its posterior, and how that was got."""

    target: Target
    posterior: Posterior
    sampling: Sampling
    engine: Engine | None = None

    @property
    def problem(self) -> Problem:
        return self.target.problem

    @cached_property
    def draws(self) -> Draws:
        return self.posterior.draws

    @cached_property
    def located(self) -> "Fitted":
        """This fit with its sampler's coordinates, which a file does not hold."""
        found = with_coordinates(self.posterior, self.target, self.sampling, self.engine)
        return self if found is self.posterior else replace(self, posterior=found)

    @cached_property
    def sampled(self) -> "Fitted":
        """This fit if it has true draws in unconstrained space, and otherwise one by NUTS."""
        if self.posterior.kind == "sample" and self.located.posterior.unconstrained is not None:
            return self.located
        return self.resampled(None)

    @cached_property
    def corrected(self) -> "Fitted":
        """This fit or, for an approximation, weighted draws that stand for the true posterior."""
        if self.posterior.kind != "approximation":
            return self
        wider = for_correction(self.located.posterior, self.target, self.sampling)
        return replace(self, posterior=wider)

    def resampled(self, draws: int | None, attempt: int = 0) -> "Fitted":
        """An independent run of NUTS."""
        engine = self.engine if isinstance(self.engine, NUTS) else NUTS()
        sampling = self.sampling.inner("resampled", attempt, draws=draws)
        return Fitted(self.target, engine.run(self.target, sampling), sampling, engine)

    def refitted(self, problem: Problem, *purpose: object) -> "Fitted":
        """The true posterior of a related problem."""
        engine = self.engine if isinstance(self.engine, NUTS | Gibbs) else None
        sampling = replace(self.sampling.inner(*purpose), progressbar=False)
        target = Target(problem, sampling.seed)
        return Fitted(target, run(engine, target, sampling), sampling, engine)

    def unfitted(self, problem: Problem, *purpose: object) -> "Fitted":
        """A related problem with no draws yet. Estimators of the evidence make what they need."""
        sampling = self.sampling.inner(*purpose)
        return Fitted(Target(problem, sampling.seed), Posterior("none", "point", {}), sampling)

    def __getstate__(self) -> dict[str, object]:
        """Without anything compiled, so that it can go to another process."""
        target = Target(self.problem, self.target.seed)
        return {"target": target} | {
            n: getattr(self, n) for n in ("posterior", "sampling", "engine")
        }
