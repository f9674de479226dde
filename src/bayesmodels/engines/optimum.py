"""Point estimates: the posterior mode, and maximum likelihood."""

from typing import ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, as_draws, split_chains, stream
from bayesmodels.core.records import record
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.modes import Mode
from bayesmodels.engines.target import Target
from bayesmodels.errors import listing
from bayesmodels.problem import Objective, Optimum


class _PointEstimate:
    name: ClassVar[Objective]

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        optimum = find_optimum(target, self.name)
        chains = split_chains(as_draws(optimum.point), 1)
        return Posterior(self.name, "point", chains, Diagnostics(optimum.problems))


@record("MAP", eq=True)
class MAP(_PointEstimate):
    """The mode of the posterior in the named parameters, without any Jacobian.

    Examples
    --------
    >>> bm.gamma_poisson.fit([3, 1, 4], bm.priors.Gamma(2, 1), method=bm.MAP()).point()
    {'rate': 2.25}
    """

    name: ClassVar[Objective] = "map"


@record("MLE", eq=True)
class MLE(_PointEstimate):
    """Maximum likelihood: the prior is ignored.

    Examples
    --------
    >>> bm.gamma_poisson.fit([3, 1, 5], method=bm.MLE()).point()
    {'rate': 3.0}
    """

    name: ClassVar[Objective] = "mle"


def find_optimum(target: Target, objective: Objective) -> Optimum:
    """The best point from several starts, by the problem's own means if it has any."""
    rng = stream(target.seed, objective)
    if own := target.problem.optimum(objective, rng):
        return own
    mode = max(target.search(objective).modes, key=lambda mode: mode.value + 1e-6 * mode.regular)
    return optimum_at(mode.gaussian.mean, mode, target.density.owners, target, rng)


def optimum_at(
    point: Array, mode: Mode, owners: Array, target: Target, rng: np.random.Generator
) -> Optimum:
    """An unconstrained point by name. `owners` name the coordinates that `mode` is a maximum in."""
    draws = target.draws_at(point[None], rng)
    return Optimum({n: np.asarray(v[0]) for n, v in draws.items()}, doubts_about(mode, owners))


def doubts_about(mode: Mode, owners: Array) -> tuple[str, ...]:
    """Why a mode is not a true, interior maximum, if it is not."""
    if mode.flat:
        names = dict.fromkeys(owners[list(mode.flat)].tolist())
        return (
            f"The optimum of {listing(names)} lies on a boundary, is unbounded or is not unique, "
            "so one point is a poor summary. Use method='auto' for the whole posterior.",
        )
    if not mode.converged:
        return ("The optimiser did not converge. Use method='auto' for the whole posterior.",)
    return ()
