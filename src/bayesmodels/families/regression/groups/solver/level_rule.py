"""The rule by which the largest factor's levels are integrated out: its nodes, frame and precision."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.groups.solver.quadrature import NODE_COUNTS, LevelPosteriors
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.responses.arithmetic import NUMPY

COARSE_COUNTS = (2, 3, 4, 5, 7, 9, 12, 16, 22, 30, 41, 56, 76, 104, 141)
"""The numbers of nodes that are tried on the quadratic's frame, each about a third above the last."""
NEWTON_PASSES = 10
"""Roughly the passes over the rows that finding each level's mode takes."""
SINGLE_SPEED = 3.0
"""A pass in single precision is about so many times as fast."""
SINGLE_NATS = 2e-3
"""The error in the log likelihood that single precision may have: a tenth of what a surrogate may."""


@dataclass(frozen=True)
class LevelRule:
    """A quadrature rule for each level of a factor with `width` effects."""

    family: Response
    width: int
    nodes: int
    """The number of nodes along each effect."""
    is_adaptive: bool = True
    """Whether the frame is moved to each level's mode. Otherwise it is that of Laplace's quadratic."""
    is_single: bool = False
    """Whether the rows are evaluated in single precision."""

    @classmethod
    def ladder(cls, family: Response, width: int) -> list["LevelRule"]:
        """Return the adaptive rules to try, the fewest nodes first. One node is exact for a normal."""
        counts = (1,) if family.name == "normal" else NODE_COUNTS[width]
        return [cls(family, width, count) for count in counts]

    @property
    def is_normal(self) -> bool:
        """Whether each level's posterior is exactly normal."""
        return self.family.name == "normal"

    @property
    def passes(self) -> float:
        """Roughly the cost of a point, in passes over the rows in double precision."""
        nodes = 2 * self.width if self.nodes == 2 else self.nodes**self.width
        passes = 1 + nodes + NEWTON_PASSES * self.is_adaptive
        return passes / SINGLE_SPEED if self.is_single else passes

    @property
    def finer(self) -> "LevelRule":
        """The next rule of the ladder, for the last digits of an optimum or a score."""
        ladder = self.ladder(self.family, self.width)
        return next((rule for rule in ladder if rule.nodes > self.nodes), ladder[-1])

    @property
    def for_search(self) -> "LevelRule":
        """A quick rule that is enough to find a mode.

        A quadratic's frame will do, unless the curvature changes fast, as it does with a sigma.
        """
        first = self.ladder(self.family, self.width)[0]
        return replace(first, is_adaptive=self.family.link_name == "identity")

    def coarser(self, allows_single: bool) -> list["LevelRule"]:
        """Return the rules on the quadratic's frame that cost less than this one, the cheapest first."""
        rules = (
            replace(self, nodes=count, is_adaptive=False, is_single=allows_single)
            for count in COARSE_COUNTS
        )
        return [rule for rule in rules if rule.passes < self.passes]

    def framed(self, levels: LevelPosteriors) -> LevelPosteriors:
        """Put the posteriors on this rule's frame, in its precision."""
        levels = levels.at_modes() if self.is_adaptive else levels
        return levels.in_single_precision() if self.is_single else levels

    def log_likelihood(self, levels: LevelPosteriors) -> Array:
        """Return the log likelihood of all rows, with the levels integrated out. Shape (points,)."""
        total = self.framed(levels).log_integrals(self.nodes).sum(axis=1, dtype=float)
        return total + levels.outcomes.constant_total(levels.params, NUMPY)


def holds_in_single_precision(trial: Iterable[LevelPosteriors]) -> bool:
    """Tell whether the errors of single precision, summed over the levels, are all negligible.

    They are not if a row's terms are large and cancel, as they do for counts in the thousands.
    """
    with np.errstate(all="ignore"):
        for levels in trial:
            errors = levels.in_single_precision().log_integrals(1) - levels.log_integrals(1)
            if not np.all(np.linalg.norm(errors, axis=1) < SINGLE_NATS):
                return False
    return True
