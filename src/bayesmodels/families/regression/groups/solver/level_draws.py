"""Draw the effects of one factor's levels by independence jumps, each level in a chain of its own.

From a point whose weight is w times the mean, a chain stays put with probability about 1 - 1 / w. So
after n jumps it is E[w (1 - 1 / w)^n] from its target in total variation, over proposals with w > 1
(Smith and Tierney 1996). A trial run estimates that, and sets the number of jumps.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.errors import Refusal
from bayesmodels.families.regression.groups.solver.level_rule import LevelRule
from bayesmodels.families.regression.groups.solver.quadrature import LevelPosteriors
from bayesmodels.numerics import stacks

WIDE_SHARE = 0.1
"""The share of proposals from a wider copy of the frame, which covers a skewed level's long tail."""
WIDTH = 2.0
"""That copy is so many times as wide, which reaches about six sds."""
PRIOR_SHARE = 0.03
"""The share of proposals from the prior, which bounds the weights since the likelihood is bounded."""
TRIAL_PROPOSALS = 12
"""The proposals at each point of a trial run. With a few dozen points, they show weights of 100."""
MOST_QUICK_JUMPS = 40
"""Beyond these, a search for each level's mode may cost less than the jumps that it saves."""
MOST_JUMPS = 200
"""Beyond these, sampling the effects with all else is the better way."""
MOST_DISTANCE = 0.003
"""In total variation, between the draws and their distribution: below what 4,000 draws can show."""


@dataclass(frozen=True)
class LevelSampler:
    """So many jumps after a first proposal, on the frames that a rule gives."""

    rule: LevelRule
    jumps: int

    @classmethod
    def tried_on(
        cls, trial: Callable[[], Iterable[LevelPosteriors]], exact: LevelRule, allows_single: bool
    ) -> "LevelSampler":
        """Return the cheapest sampler that is close enough to the `trial` posteriors, or refuse."""
        if exact.is_normal:
            return cls(exact, 0)
        rng = np.random.default_rng(0)
        quick = replace(exact, is_adaptive=False, is_single=allows_single)
        for rule, most in ((quick, MOST_QUICK_JUMPS), (exact, MOST_JUMPS)):
            weights = [_trial_weights(rule.framed(levels), rule.nodes, rng) for levels in trial()]
            if jumps := _jumps_needed(np.hstack(weights), most):
                return cls(rule, jumps)
        raise Refusal(
            "The groups' effects are too far from normal to be drawn one group at a time. "
            "Use method='nuts'."
        )

    def drawn(self, levels: LevelPosteriors, rng: np.random.Generator) -> Array:
        """Return a draw of the whitened effects. Shape (terms, points, levels)."""
        levels = self.rule.framed(levels)
        if self.rule.is_normal:
            normals = rng.standard_normal(levels.centres.shape)
            return levels.centres + stacks.backward(levels.factors, normals)
        effects, log_weight = _proposed(levels, rng)
        for _ in range(self.jumps):
            trial, trial_weight = _proposed(levels, rng)
            thresholds = rng.standard_exponential(log_weight.shape, levels.centres.dtype)
            taken = trial_weight + thresholds > log_weight
            effects = np.where(taken, trial, effects)
            log_weight = np.where(taken, trial_weight, log_weight)
        return effects


def _trial_weights(levels: LevelPosteriors, nodes: int, rng: np.random.Generator) -> Array:
    """Return the log weights of some proposals, over their mean. Shape (proposals, points, levels)."""
    log_weights = np.array([_proposed(levels, rng)[1] for _ in range(TRIAL_PROPOSALS)])
    log_weights -= levels.log_integrals(nodes)
    # Where the weights show that quadrature found under half the mass, as at a lesser mode of a
    # Student's t, they are their own measure.
    return log_weights - np.maximum(
        log_sum_exp(log_weights, axis=0) - np.log(2 * TRIAL_PROPOSALS), 0
    )


def _jumps_needed(log_weights: Array, most: int) -> int | None:
    """Return the fewest jumps that bring the levels within `MOST_DISTANCE`, in root mean square."""
    weights = np.exp(np.fmax(log_weights, 0.0))
    unmoved, stays = weights.copy(), 1 - 1 / weights
    for jumps in range(1, most + 1):
        unmoved *= stays
        if np.sqrt(np.mean(unmoved.mean(axis=(0, 1)) ** 2)) < MOST_DISTANCE:
            return jumps
    return None


def _proposed(levels: LevelPosteriors, rng: np.random.Generator) -> tuple[Array, Array]:
    """Propose effects. Return them, and the log of the joint density over the proposal's kernel."""
    centres, factors = levels.centres, levels.factors
    width, dtype = len(centres), centres.dtype
    normals, choices = (
        rng.standard_normal(centres.shape, dtype),
        rng.random(centres.shape[1:], dtype),
    )
    in_sds = np.where(choices < WIDE_SHARE, WIDTH * normals, normals)
    effects = np.where(
        choices < 1 - PRIOR_SHARE, centres + stacks.backward(factors, in_sds), normals
    )
    offsets = effects - centres
    squares = sum(
        sum(factors[row, column] * offsets[row] for row in range(column, width)) ** 2
        for column in range(width)
    )
    of_frame = (1 - WIDE_SHARE - PRIOR_SHARE) * np.exp(-squares / 2)
    of_frame += WIDE_SHARE / WIDTH**width * np.exp(-squares / (2 * WIDTH**2))
    of_frame *= np.prod([factors[term, term] for term in range(width)], axis=0)
    proposal = of_frame + PRIOR_SHARE * np.exp(-np.sum(effects**2, axis=0) / 2)
    return effects, levels.log_joint(effects) - np.log(proposal)
