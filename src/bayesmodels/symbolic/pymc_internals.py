"""All that we use of PyMC's private parts. tests/system/test_internals.py fails if they change.

Its gradient-free samplers are set up on a stand-in, and then get our density. Given the real model
they would compile it again, without its fast likelihood, and work in its raw units, in which their
fixed tolerances fail.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.smc.kernels import IMH

from bayesmodels.core.arrays import Array
from bayesmodels.symbolic.quiet import quiet


class RandomWalk:
    """One `pm.Metropolis` chain on a log density in about standard units. It tunes until told."""

    def __init__(
        self, log_density: Callable[[Array], float], start: Array, rng: np.random.Generator
    ) -> None:
        size, self._point = len(start), pm.blocking.DictToArrayBijection.map({"z": start})
        with _stand_in(size) as options:
            self._sampler = pm.Metropolis(
                S=np.eye(size), scaling=2.4 / np.sqrt(size), blocked=True, rng=rng, **options
            )
        cached = _remembered(log_density, 4)  # the current point is asked for at every step
        self._sampler.delta_logp = lambda new, old: cached(new) - cached(old)

    def stop_tuning(self) -> None:
        self._sampler.stop_tuning()

    def advance(self, steps: int) -> Array:
        for _ in range(steps):
            self._point, _ = self._sampler.astep(self._point)
        return self._point.data.copy()


def tempered(
    log_terms: Callable[[Array], tuple[float, float]],
    particles: Array,
    rng: np.random.Generator,
    correlation_threshold: float,
    most_stages: int,
) -> tuple[Array, float] | None:
    """One run of SMC from draws of the prior: its particles and log evidence, unless it fails.

    `log_terms` gives the log prior and the log likelihood.
    """
    with _stand_in(particles.shape[1]) as options:
        kernel = IMH(len(particles), correlation_threshold=correlation_threshold, **options)
        kernel.initialize({"z": particles}, rng)
    cached = _remembered(log_terms, 2 * len(particles))  # PyMC asks for the two separately
    kernel.prior_logp_func = lambda z: cached(z)[0]
    kernel.likelihood_logp_func = lambda z: cached(z)[1]
    first = np.array([cached(z) for z in kernel.tempered_posterior])
    kernel.prior_logp, kernel.likelihood_logp = first.T.copy()
    try:
        with np.errstate(all="ignore"):
            while kernel.beta < 1 and kernel.iteration < most_stages:
                kernel.update_beta_and_weights()
                kernel.step()
    except (ValueError, np.linalg.LinAlgError):
        return None
    if kernel.beta < 1:
        return None
    return kernel.tempered_posterior, float(kernel.log_marginal_likelihood)


def usual_transform(rv: Any) -> Any:
    """The one that PyMC gives this distribution, whatever the user chose."""
    return _default_transform(rv.owner.op, rv)


def density_author(op: Any) -> str:
    """The module of the function that gives an operation's log density, if it has one."""
    function = _logprob.dispatch(type(op))
    if function is _logprob.dispatch(object):
        return ""
    if function.__name__ == "custom_dist_logp":
        function = inspect.getclosurevars(function).nonlocals["logp"]
        return (getattr(function, "__module__", "") or "unknown").replace("pymc", "unknown")
    return function.__module__


@contextmanager
def _stand_in(size: int) -> Iterator[dict[str, Any]]:
    """A sampler's options for a model of one vector `z`, with which it compiles nothing."""
    with quiet(), pytensor.config.change_flags(mode="FAST_COMPILE"), pm.Model(model=None) as model:
        pm.Normal("z", shape=size)
        yield {"model": model, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def _remembered[T](function: Callable[[Array], T], most: int) -> Callable[[Array], T]:
    by_bytes = lru_cache(most)(lambda key: function(np.frombuffer(key)))
    return lambda z: by_bytes(z.tobytes())
