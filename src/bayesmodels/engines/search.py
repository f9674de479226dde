"""Looking further for modes, for as long as that is cheap and new ones keep turning up."""

from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.engines.base import Budget
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.modes import LogDensity, Mode, find_modes, is_a_guide

MOST_SEARCHED = 60
"""With more coordinates than this, random points say too little about where to climb."""
ALWAYS_WEIGHED = 8
GLANCE, BUDGET = Budget(0.04), Budget(15.0)
SCREENED, CLIMBED = 3000, 24
QUIET_ROUNDS, RUGGED_ROUNDS, MOST_ROUNDS = 4, 14, 40
NEW_SHARE, UNFINISHED_SHARE = 0.005, 0.03


@dataclass(frozen=True, eq=False)
class Search:
    modes: list[Mode]
    finished: bool = True
    """False if it was still finding modes that matter when it had to stop."""


def search_further(
    function: LogDensity,
    modes: list[Mode],
    region: Gaussian,
    step_cost: float,
    rng: np.random.Generator,
    by_mass: bool,
) -> Search:
    """Add to `modes` by rounds, each of which screens points and climbs from the highest.

    A surface with one peak gets one small round. Unless `by_mass`, only a higher mode matters.
    """
    steps = 0

    def counted(x: Array) -> tuple[float, Array]:
        nonlocal steps
        steps += 1
        return function(x)

    gains, last_gain, index = list[float](), 0, 0
    screened, climbed = int(np.clip(GLANCE.seconds * 1e9 / step_cost, 50, SCREENED)), 4
    while True:
        before, index = _peaks(modes), index + 1
        starts = _promising(counted, before, region, screened, climbed, rng)
        modes = find_modes(counted, starts, modes)
        after = _peaks(modes)
        if not worth_weighing(function, after, rng):
            return Search(modes)
        gains.append(_gain(before, after, by_mass))
        last_gain = index if gains[-1] > NEW_SHARE else last_gain
        # Where minor modes keep appearing, a narrow and high one may hide among them.
        rugged = len(after) > 8 and index < RUGGED_ROUNDS
        if index > 2 * last_gain + QUIET_ROUNDS and not rugged:
            return Search(modes)
        if index == MOST_ROUNDS or not BUDGET.allows(steps + SCREENED, step_cost):
            return Search(modes, sum(gains[2 * index // 3 :]) < UNFINISHED_SHARE)
        screened, climbed = SCREENED, CLIMBED


def worth_weighing(function: LogDensity, peaks: list[Mode], rng: np.random.Generator) -> bool:
    """Whether there are several, and they tell where the mass is.

    In many dimensions it may lie far from every peak, as under a horseshoe prior.
    """
    if len(peaks) < 2 or len(peaks[0].gaussian.mean) <= ALWAYS_WEIGHED:
        return len(peaks) > 1
    return is_a_guide(function, max(peaks, key=lambda mode: mode.log_mass).gaussian, rng)


def _peaks(modes: list[Mode]) -> list[Mode]:
    return [mode for mode in modes if mode.peaked]


def _gain(before: list[Mode], after: list[Mode], by_mass: bool) -> float:
    """The share of the known mass, or of the greatest height, that is new."""
    old, new = (
        log_sum_exp(np.array([-np.inf, *(mode.log_mass for mode in modes)]))
        if by_mass
        else max((mode.value for mode in modes), default=-np.inf)
        for modes in (before, after)
    )
    return float(-np.expm1(old - new))


def _promising(
    function: LogDensity,
    peaks: list[Mode],
    region: Gaussian,
    screened: int,
    climbed: int,
    rng: np.random.Generator,
) -> list[Array]:
    """The highest of many random points that lie away from the known peaks."""
    size, best = len(region.mean), sorted(peaks, key=lambda mode: -mode.value)
    points = region.place(rng.standard_t(5, (screened, size)))
    # Half differ from a high peak in a coordinate or two, so that the others do not drown them.
    varied = np.arange(screened) % 2 == 1
    if best and size > 1:
        centres = np.array([mode.gaussian.mean for mode in best[:4]])
        unchanged = rng.random((screened, size)) > 0.5 / size
        unchanged[np.arange(screened), rng.integers(size, size=screened)] = False
        points = np.where(unchanged & varied[:, None], rng.choice(centres, screened), points)
    far = np.ones(screened, dtype=bool)
    for mode in best[:200]:
        far &= np.linalg.norm(mode.gaussian.standardise(points), axis=1) > 2 + np.sqrt(size)
    starts: list[Array] = []
    for group in (points[far & varied], points[far & ~varied]):
        values = np.array([function(x)[0] for x in group])
        starts.extend(group[np.argsort(-values)[: climbed // 2]])
    return starts
