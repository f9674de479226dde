"""Whether a survival regression's hazards are proportional."""

import numpy as np

from bayesmodels.core.arrays import Draws, thin
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.survival.response import SurvivalResponse
from bayesmodels.results.checks import MOST_ROWS, REPLICATES, Statistic

DRAWS = 100
"""The draws over which each row's log hazard ratio is averaged."""
FEWEST_EVENTS = 10
"""With fewer, the scores are too far from normal to be judged."""
LEAST_INFORMATION = 1e-6
"""A standardised column with less has all but no variation among the rows at risk."""


def proportional_hazards(
    problem: Regression, draws: Draws, rng: np.random.Generator
) -> list[Statistic]:
    """Give the z score of each column's drift with time, beside scores that have their null distribution."""
    family, data = problem.response, problem.data
    assert isinstance(family, SurvivalResponse)
    # As many rows as should hold `MOST_ROWS` events, since those carry the information.
    most = int(MOST_ROWS / family.event_share)
    rows = data if len(data.y) <= most else data.take(rng.choice(len(data.y), most, replace=False))
    draws, risk_sets = thin(draws, DRAWS), family.risk_sets(rows)
    log_risks = family.log_hazard_ratios(problem.linear_predictor(draws, rows)[..., 0], draws)
    varies = np.ptp(rows.matrix, axis=0) > 0
    if (
        log_risks is None
        or not varies.any()
        or risk_sets.events @ risk_sets.weights < FEWEST_EVENTS
    ):
        return []
    columns = rows.matrix[:, varies]
    columns = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    scores, covariance = risk_sets.trend_scores(columns, log_risks.mean(axis=0))
    variances = np.diag(covariance)
    sds = np.sqrt(np.where(variances > LEAST_INFORMATION, variances, np.nan))
    null = rng.multivariate_normal(
        0 * scores, covariance, REPLICATES, check_valid="ignore", method="eigh"
    )
    cure = (
        "so one ratio is only its average. Compare family='lognormal' by evidence, or fit its groups "
        "apart and compare their survival()."
    )
    falls, rises = (
        f"The hazard ratio of {{}} {moves} with time, {cure}" for moves in ("falls", "rises")
    )
    terms = [repr(term) for term, is_varied in zip(data.terms, varies, strict=True) if is_varied]
    return [Statistic("proportional hazards", scores / sds, null / sds, falls, rises, terms)]
