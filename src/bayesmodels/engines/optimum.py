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

TIE_NATS = 1e-6
"""Optima that differ by less than this are tied, and then a regular one is preferred."""


class _PointEstimate:
    """An engine whose posterior is a single draw, at the optimum that its `name` stands for."""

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
    """Find the best point from several starts, by the family's own optimiser if it has one."""
    rng = stream(target.seed, objective)
    if optimum := target.problem.optimum(objective, rng):
        return optimum
    modes = target.modes.search(objective).modes
    mode = max(modes, key=lambda mode: mode.value + TIE_NATS * mode.regular)
    return optimum_at(mode.gaussian.mean, mode, target.density.owners, target, rng)


def optimum_at(
    point: Array, mode: Mode, owners: Array, target: Target, rng: np.random.Generator
) -> Optimum:
    """Turn a (size,) unconstrained point into an `Optimum`, with any doubts about its `mode`.

    `owners` names the variable that each of the mode's coordinates belongs to.
    """
    draws = target.finish(target.density.constrain(point[None]), rng)
    return Optimum(
        {name: np.asarray(values[0]) for name, values in draws.items()}, doubts_about(mode, owners)
    )


def doubts_about(mode: Mode, owners: Array) -> tuple[str, ...]:
    """Say why a mode is not a true interior maximum, if it is not. `owners` is as for `optimum_at`."""
    if mode.flat:
        names = dict.fromkeys(owners[list(mode.flat)].tolist())
        return (
            f"The optimum of {listing(names)} lies on a boundary, is unbounded or is not unique, "
            "so one point is a poor summary. Use method='auto' for the whole posterior.",
        )
    if not mode.converged:
        return ("The optimiser did not converge. Use method='auto' for the whole posterior.",)
    return ()
