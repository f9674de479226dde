"""The loop that runs Gibbs chains longer and bridges again, on chains that only count."""

import numpy as np
import pytest

from bayesmodels.engines.base import Budget
from bayesmodels.problem import Chain, Sweeps
from bayesmodels.scores.bridge import Bridged, bridge_to_target
from bayesmodels.scores.longer_runs import bridges_on_longer_runs


class Counter(Chain):
    sweeps = 0

    def advance(self, draws, thin):
        counts = self.sweeps + thin * np.arange(1, draws + 1)
        self.sweeps = counts[-1]
        return {"sweep": counts}


def rounds(in_hand, seconds, **options):
    """A sweep costs a millisecond. An estimate is the last sweep, give or take 1 / sqrt(draws)."""

    def bridge(draws):
        return Bridged(float(draws["sweep"].max()), draws["sweep"].size ** -0.5)

    draws = {"sweep": np.zeros((4, in_hand))} if in_hand else None
    sampler = Sweeps(lambda count, rng: [Counter() for _ in range(count)], 1e6)
    rng = np.random.default_rng(0)
    return bridges_on_longer_runs(bridge, draws, sampler, Budget(seconds), rng, **options)


@pytest.mark.parametrize(
    ("in_hand", "seconds", "options", "last_sweeps"),
    [
        (0, 0, {}, [1000]),
        (1000, 0, {}, [0]),
        (0, 79, {}, [1000, 5000]),
        (0, 80, {}, [1000, 5000, 21_000]),
        (0, 80, {"scoring_cost": 1e6}, [1000, 5000]),
        (5000, 80, {}, [0, 16_000]),
    ],
)
def test_chains_run_on_while_the_budget_lasts(in_hand, seconds, options, last_sweeps):
    assert [estimate.log for estimate in rounds(in_hand, seconds, **options)] == last_sweeps


@pytest.mark.parametrize(
    ("target_se", "floor", "last_sweep", "why"),
    [
        (0.01, -np.inf, 5000, "met its target"),
        (0.001, -np.inf, 21_000, "budget was spent"),
        (0.001, 2000, 1000, "too far behind"),
    ],
)
def test_it_says_why_it_stopped(target_se, floor, last_sweep, why):
    evidence = bridge_to_target(rounds(0, 100), target_se, floor=floor)
    assert evidence.log == last_sweep
    assert why in evidence.note
