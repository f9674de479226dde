"""What a mixture's kernels ask of its components. A kind gives each one through `implements`.

`prior` is from `Component.compiled`, and `posteriors` from `Component.conditionals`. `x` is
(d, rows), so that inner loops run along rows. `peaks` are log weight + log |root|.
"""

from functools import singledispatch
from typing import Any

from numpy.random import Generator

from bayesmodels.core.arrays import Array

BLOCK = 256

# The density


@singledispatch
def block_densities(
    prior: Any, x: Array, start: int, count: int, parts: Any, logs: Array, work: Array
) -> None:
    """Set (k, BLOCK) `logs` to the weighted log densities of `count` complete rows.

    `parts` is (peaks, means, roots), and `work` is (d + 2, BLOCK).
    """


@singledispatch
def row_densities(prior: Any, row: Array, parts: Any, found: Any, scratch: Any) -> None:
    """The same for a row with gaps. It sets `found`, which is (logs, residuals, spreads).

    Given component c, row - mean is residuals[c] + spreads[c]' noise. See `likelihood.row_room`.
    """


# The Gibbs sweep


@singledispatch
def add_gap_noise(prior: Any, residual: Array, spread: Array, rng: Generator) -> None:
    """Add a draw of that noise."""


@singledispatch
def sufficient_statistics(prior: Any, x: Array, order: Array, counts: Array) -> Any:
    """An array with an entry for each component. `order` lists the rows, component by component."""


@singledispatch
def draw_component(
    prior: Any, shared: Array, count: int, own: Array, mean: Array, root: Array, rng: Generator
) -> None:
    """Draw `mean` and `root`, given their `own` statistics, which it may spoil."""


@singledispatch
def draw_shared(
    prior: Any, counts: Array, means: Array, roots: Array, shared: Array, rng: Generator
) -> None:
    """Draw `shared`, given the components that have rows."""


# The marginal likelihood, one row at a time


@singledispatch
def empty_clusters(prior: Any, shared: Array, size: int) -> Any:
    """What the next two need to know of `size` clusters, before they have rows."""


@singledispatch
def log_predictive(prior: Any, clusters: Any, b: int, count: int, x: Array, row: int) -> Any:
    """The log density of a row given the `count` rows of cluster b, up to a constant."""


@singledispatch
def add_row(prior: Any, clusters: Any, b: int, count: int, x: Array, row: int) -> None:
    """Put in cluster b the row whose `log_predictive` was last taken."""


# The posteriors given labels, from which the evidence is bridged


@singledispatch
def draw_conditional(
    posteriors: Any, s: int, c: int, mean: Array, root: Array, rng: Generator
) -> None:
    """Draw `mean` and `root` from posterior (s, c)."""


@singledispatch
def add_log_conditionals(posteriors: Any, mean: Array, root: Array, logs: Array) -> None:
    """Add the unnormalised log density under each posterior to (k, mixtures) `logs`.

    Here the posteriors have their first axis last, so that loops along it vectorise.
    """
