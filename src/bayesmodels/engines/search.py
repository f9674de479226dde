"""A random search for further modes, which goes on while it is cheap and new ones keep turning up."""

from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.engines.base import Budget
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.modes import LogDensity, Mode, find_modes, is_a_guide

MOST_SEARCHED = 60
"""With more coordinates than this, random points say too little about where to climb."""
ALWAYS_WEIGHED = 8
"""With up to this many coordinates, the mass is taken to lie near the peaks without a check."""
FIRST_ROUND_BUDGET = Budget(0.04)
"""Every model pays for the first round, so it is kept too short to notice."""
BUDGET = Budget(15.0)
"""For all the rounds. Only a density with several peaks gets more than one."""
SCREENED = 3000
"""The random points of a full round. Each costs one evaluation."""
CLIMBED = 24
"""How many of those are climbed from. Each costs tens or hundreds of evaluations."""
QUIET_ROUNDS = 4
"""The search ends after twice the rounds that its last gain took, and this many more."""
RUGGED_PEAKS = 8
"""A density with more peaks than this is rugged, and a narrow, high peak may hide among them."""
RUGGED_ROUNDS = 14
"""The least rounds for a rugged density. More would miss that peak less often, and take longer."""
MOST_ROUNDS = 40
"""A limit for densities so cheap that the budget would allow thousands."""
NEW_SHARE = 0.005
"""A round that adds less than this share of the known mass has found nothing that matters."""
UNFINISHED_SHARE = 0.03
"""A search that is cut short is unfinished if its last third still added this share."""
MOST_AVOIDED = 200
"""Random points are kept away from only the highest peaks, as each costs a pass over the points."""


@dataclass(frozen=True, eq=False)
class Search:
    """The modes that a search found."""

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
    """Add to `modes` by rounds, each of which screens random points and climbs from the highest.

    The points are drawn over `region`, and an evaluation costs `step_cost` nanoseconds. A density
    with one peak gets one small round. With `by_mass` any mode that adds mass matters, and
    otherwise only a higher one.
    """
    evaluations = 0

    def counted(x: Array) -> tuple[float, Array]:
        nonlocal evaluations
        evaluations += 1
        return function(x)

    gains, last_gainful_round, rounds = list[float](), 0, 0
    screened, climbed = int(np.clip(FIRST_ROUND_BUDGET.seconds * 1e9 / step_cost, 50, SCREENED)), 4
    while True:
        before, rounds = _peaks(modes), rounds + 1
        starts = _promising_starts(counted, before, region, screened, climbed, rng)
        modes = find_modes(counted, starts, modes)
        after = _peaks(modes)
        if not worth_weighing(function, after, rng):
            return Search(modes)
        gains.append(_gain(before, after, by_mass))
        last_gainful_round = rounds if gains[-1] > NEW_SHARE else last_gainful_round
        rugged = len(after) > RUGGED_PEAKS and rounds < RUGGED_ROUNDS
        if rounds > 2 * last_gainful_round + QUIET_ROUNDS and not rugged:
            return Search(modes)
        if rounds == MOST_ROUNDS or not BUDGET.allows(evaluations + SCREENED, step_cost):
            return Search(modes, sum(gains[2 * rounds // 3 :]) < UNFINISHED_SHARE)
        screened, climbed = SCREENED, CLIMBED


def worth_weighing(function: LogDensity, peaks: list[Mode], rng: np.random.Generator) -> bool:
    """Whether there are several peaks, and they tell where the posterior's mass is.

    In many dimensions the mass may lie far from every peak, as under a horseshoe prior.
    """
    if len(peaks) < 2 or len(peaks[0].gaussian.mean) <= ALWAYS_WEIGHED:
        return len(peaks) > 1
    return is_a_guide(function, max(peaks, key=lambda mode: mode.log_mass).gaussian, rng)


def _peaks(modes: list[Mode]) -> list[Mode]:
    return [mode for mode in modes if mode.peaked]


def _gain(before: list[Mode], after: list[Mode], by_mass: bool) -> float:
    """Return the share of the known mass that is new or, unless `by_mass`, of the greatest density."""
    old, new = (
        log_sum_exp(np.array([-np.inf, *(mode.log_mass for mode in modes)]))
        if by_mass
        else max((mode.value for mode in modes), default=-np.inf)
        for modes in (before, after)
    )
    return float(-np.expm1(old - new))


def _promising_starts(
    function: LogDensity,
    peaks: list[Mode],
    region: Gaussian,
    screened: int,
    climbed: int,
    rng: np.random.Generator,
) -> list[Array]:
    """Draw `screened` random points, and return the `climbed` highest that lie away from known peaks."""
    size, highest_first = len(region.mean), sorted(peaks, key=lambda mode: -mode.value)
    points = region.place(rng.standard_t(5, (screened, size)))
    # Half differ from a high peak in a coordinate or two, so that the others do not drown them.
    is_variant = np.arange(screened) % 2 == 1
    if highest_first and size > 1:
        centres = np.array([mode.gaussian.mean for mode in highest_first[:4]])
        unchanged = rng.random((screened, size)) > 0.5 / size
        unchanged[np.arange(screened), rng.integers(size, size=screened)] = False
        points = np.where(unchanged & is_variant[:, None], rng.choice(centres, screened), points)
    # A normal's draws lie about sqrt(size) from its centre, and seldom 2 beyond that.
    is_far = np.ones(screened, dtype=bool)
    for mode in highest_first[:MOST_AVOIDED]:
        is_far &= np.linalg.norm(mode.gaussian.standardise(points), axis=1) > 2 + np.sqrt(size)
    starts: list[Array] = []
    for group in (points[is_far & is_variant], points[is_far & ~is_variant]):
        log_densities = np.array([function(x)[0] for x in group])
        starts.extend(group[np.argsort(-log_densities)[: climbed // 2]])
    return starts
