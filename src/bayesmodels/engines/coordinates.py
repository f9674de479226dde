"""The sampler's own coordinates, found again for a posterior that has only its named draws."""

from dataclasses import replace

from bayesmodels.engines.base import Engine, Posterior, Sampling
from bayesmodels.engines.choice import run
from bayesmodels.engines.target import Target
from bayesmodels.errors import Refusal

_IN_COORDINATES = ("nuts", "metropolis", "smc", "advi", "laplace", "given")


def with_coordinates(
    posterior: Posterior, target: Target, sampling: Sampling, engine: Engine | None
) -> Posterior:
    """The posterior with what a file leaves out: coordinates, and an approximation's Gaussian.

    They come from the draws where those determine them, and otherwise from the same run again.
    """
    if posterior.unconstrained is not None or posterior.method not in _IN_COORDINATES:
        return posterior
    try:
        density = target.density
    except Refusal:  # discrete unknowns
        return posterior
    as_sampled = posterior.kind == "sample" and target.problem.density.finish is None
    if as_sampled and density.shapes.keys() <= posterior.chains.keys():
        points = density.unconstrain(posterior.draws)
        return replace(posterior, unconstrained=points.reshape(*posterior.shape, -1))
    return posterior if posterior.method == "given" else run(engine, target, sampling)
