"""All that we use of PyMC's private parts. tests/system/test_internals.py fails if they change.

Its SMC kernel is set up on a dummy model, and is then given our log density. With the
real model it would compile it again, without its fast likelihood, and would work in its raw
units, in which its fixed tolerances fail.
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
from pymc.logprob.transforms import Transform
from pymc.smc.kernels import IMH
from pytensor.graph.op import Op
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.symbolic.quiet import quiet


def tempered(
    log_terms: Callable[[Array], tuple[float, float]],
    particles: Array,
    rng: np.random.Generator,
    correlation_threshold: float,
    most_stages: int,
) -> tuple[Array, float] | None:
    """Run PyMC's tempered SMC once, from (particles, size) draws of the prior.

    `log_terms` gives the log prior and the log likelihood at a point. Return the final particles
    and the log evidence, or None if the run breaks down or needs more than `most_stages`.
    """
    with _dummy_model(particles.shape[1]) as options:
        kernel = IMH(len(particles), correlation_threshold=correlation_threshold, **options)
        kernel.initialize({"z": particles}, rng)
    cached = _memoised(log_terms, 2 * len(particles))  # PyMC asks for the two separately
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


def usual_transform(rv: TensorVariable) -> Transform | None:
    """Return the transform that PyMC gives this distribution by default, whatever the user chose."""
    return _default_transform(rv.owner.op, rv)


def density_author(op: Op) -> str:
    """Name the module that defines an operation's log density, or return "" if it has none.

    A `pm.CustomDist` is never credited to PyMC, even if the user gave it one of PyMC's functions.
    """
    function = _logprob.dispatch(type(op))
    if function is _logprob.dispatch(object):
        return ""
    if function.__name__ == "custom_dist_logp":
        function = inspect.getclosurevars(function).nonlocals["logp"]
        return (getattr(function, "__module__", "") or "unknown").replace("pymc", "unknown")
    return function.__module__


@contextmanager
def _dummy_model(size: int) -> Iterator[dict[str, Any]]:
    """Yield a sampler's options for a model of one vector `z`, with which it compiles nothing."""
    with quiet(), pytensor.config.change_flags(mode="FAST_COMPILE"), pm.Model(model=None) as model:
        pm.Normal("z", shape=size)
        yield {"model": model, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def _memoised[T](function: Callable[[Array], T], most: int) -> Callable[[Array], T]:
    """Wrap a function of a float vector so that it remembers its `most` latest results."""
    by_bytes = lru_cache(most)(lambda key: function(np.frombuffer(key)))
    return lambda z: by_bytes(z.tobytes())
