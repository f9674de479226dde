"""How a ranking moves when priors are made narrower and wider."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from bayesmodels.core.executors import Workers, as_executor, spread
from bayesmodels.errors import BayesModelsError
from bayesmodels.reports.explanations import AS_GIVEN
from bayesmodels.scores.ranking import model_probabilities
from bayesmodels.scores.scorecard import Scorecard

FACTORS = (1 / 3, 3.0)
"""A prior three times as wide costs about a nat for each parameter, which is enough to test a ranking."""
TARGET_SE = 0.2
"""The error of these evidences need only be small beside that nat."""


def sensitivity(
    scorecards: Mapping[str, Scorecard],
    by: str,
    prior: pd.Series,
    factors: Sequence[float],
    executor: Workers,
) -> pd.DataFrame:
    """Tabulate each model's score under each width of prior. `by` is "evidence", "loo" or "waic"."""
    index = pd.MultiIndex.from_product(
        [sorted({1.0, *map(float, factors)}), list(scorecards)], names=["factor", "model"]
    )
    jobs = [(scorecards[name], factor) for factor, name in index]
    show = all(scorecard.sampling.progressbar for scorecard in scorecards.values())
    # A pass over a lazy table runs on Dask's or Polars' own threads, which a forked worker lacks.
    pool = as_executor(executor)
    pool = (
        pool if all(scorecard.problem.observed.held for scorecard in scorecards.values()) else None
    )
    rows = spread(partial(_rescore, by), jobs, pool, "Prior sensitivity", show)
    score = "log_evidence" if by == "evidence" else f"elpd_{by}"
    table = pd.DataFrame(rows, index, [score, f"{score}_se", "reliable", "note"])
    merit = table[score]
    if by == "evidence":
        with np.errstate(divide="ignore"):
            merit = merit + np.log(prior[index.get_level_values("model")].to_numpy())
        probabilities = merit.groupby("factor").transform(
            lambda logs: model_probabilities(logs.to_numpy(), np.zeros(len(logs)))[0]
        )
        table.insert(2, "probability", probabilities)
    table.insert(0, "rank", merit.groupby("factor").rank(ascending=False, method="first"))
    return table


def _rescore(by: str, job: tuple[Scorecard, float]) -> tuple[float, float, bool, str]:
    """Score one model under one width of prior. Return the score, its error, its flag and a note."""
    (scorecard, factor), note = job, ""
    try:
        problem = scorecard.problem.for_evidence if by == "evidence" else scorecard.problem
        wider = None if factor == 1 else problem.widened(factor)
        # Some priors, such as a flat one, have no width.
        if wider is None or repr(wider.description.prior) == repr(problem.description.prior):
            note = "" if factor == 1 else AS_GIVEN
            score = getattr(scorecard, by)()
        elif by == "evidence":
            score = scorecard.unfitted(wider, "widened", factor).evidence(target_se=TARGET_SE)
        else:
            score = getattr(scorecard.refitted(wider, "widened", factor), by)()
    except BayesModelsError as error:
        return np.nan, np.nan, False, str(error)
    value = score.log if by == "evidence" else score.elpd
    return value, score.se, score.reliable, note if score.reliable else score.note
