"""Turning a user's `method` into an engine, and running it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Protocol, runtime_checkable

from bayesmodels.engines.adaptive import Importance
from bayesmodels.engines.advi import ADVI
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.exact import Exact
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.engines.grid import Grid
from bayesmodels.engines.laplace import Laplace
from bayesmodels.engines.metropolis import MOST_PARAMETERS, Metropolis
from bayesmodels.engines.nuts import NUTS
from bayesmodels.engines.optimum import MAP, MLE
from bayesmodels.engines.smc import SMC
from bayesmodels.engines.target import Target
from bayesmodels.errors import MethodError, Refusal, suggest


@runtime_checkable
class Engine(Protocol):
    """A method of inference, with its options."""

    name: ClassVar[str]

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        """Fit, or raise a `Refusal` that gives the reason. Trouble goes in the diagnostics."""


ENGINES: dict[str, Callable[[], Any]] = {
    engine.name: engine
    for engine in (Exact, Gibbs, Importance, NUTS, ADVI, Laplace, MAP, MLE, Metropolis, SMC, Grid)
}
SPECIALISED = (Exact(), Gibbs(), Importance())
"""What "auto" tries first, in turn: the true methods that suit only some models, the fastest first."""

type Method = str | Engine


def choose(method: object) -> Engine | None:
    """Return the engine that `method` is or names, or None for "auto"."""
    if isinstance(method, type) and method in ENGINES.values():
        method = method()
    if isinstance(method, Engine):
        return method
    name = method.strip().lower() if isinstance(method, str) else None
    if name != "auto" and name not in ENGINES:
        raise MethodError(f"There is no method {method!r}. {suggest(method, ['auto', *ENGINES])}")
    return None if name == "auto" else ENGINES[name]()


def run(engine: Engine | None, target: Target, sampling: Sampling) -> Posterior:
    """Run an engine or, given None, the fastest one that gives the true posterior."""
    if engine is not None:
        try:
            return engine.run(target, sampling)
        except Refusal as refusal:
            if not (others := [f"method={n!r}" for n in refusal.instead if n != engine.name]):
                raise
            raise Refusal(f"{refusal} Use {' or '.join(others)}.") from None
    for candidate in SPECIALISED:
        with suppress(Refusal):
            return candidate.run(target, sampling)
    with suppress(Refusal):  # as for a model with no gradient
        return general_engine(target).run(target, sampling)
    return Metropolis().run(target, sampling)


def general_engine(target: Target) -> Engine:
    """Return the engine that best suits a compiled density: NUTS, unless the model rules that out."""
    if target.is_finite:
        return Grid()
    if target.discrete:
        return NUTS() if target.sums_cheaply else Metropolis()
    return Metropolis() if target.density.size <= MOST_PARAMETERS and target.has_jumps else NUTS()
