"""Whether a series moves smoothly, as with a trend or a season, in place of switching between states.

States can only mimic such a series by cutting its range into bands, so every further one helps, and
the evidence says nothing about how many there are. An autoregression follows it with few parameters.
Between true states, it is the autoregression that does badly, as each switch takes it by surprise.
"""

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, take
from bayesmodels.families.mixtures.components import Categorical
from bayesmodels.families.mixtures.hidden_markov.problem import HiddenMarkovProblem

LAGS = 5
"""Enough to average the noise out of a level, and to follow a cycle."""
ROWS_A_COEFFICIENT = 5
"""With fewer rows for each of its coefficients, an autoregression is no fair rival."""


def drifts(problem: HiddenMarkovProblem) -> bool:
    """Whether an autoregression predicts each next row better than these states do at their best."""
    if isinstance(problem.component, Categorical):
        return False
    values, sequence = problem.chain.values, np.cumsum(problem.chain.is_first)
    windows = np.arange(LAGS, len(values))[:, None] - np.arange(LAGS + 1)  # a time, then its lags
    is_whole = ~np.isnan(values[windows]).any(axis=(1, 2))
    windows = windows[is_whole & (sequence[windows[:, 0]] == sequence[windows[:, -1]])]
    if len(windows) < ROWS_A_COEFFICIENT * (1 + LAGS * values.shape[1]):
        return False
    by_states = problem.chain.given_earlier(take(problem.starts, slice(1)), windows[:, 0], 1).sum()
    return bool(_autoregression_score((values - np.nanmean(values, axis=0))[windows]) > by_states)


def _autoregression_score(windows: Array) -> float:
    """Return the normal log likelihood of the leave-one-out residuals of a vector autoregression.

    `windows` is (rows, 1 + lags, columns), with the response first.
    """
    rows, _, columns = windows.shape
    basis = np.linalg.qr(np.column_stack([np.ones(rows), windows[:, 1:].reshape(rows, -1)]))[0]
    residuals = windows[:, 0] - basis @ (basis.T @ windows[:, 0])
    with np.errstate(all="ignore"):
        residuals /= 1 - np.sum(basis**2, axis=1, keepdims=True)
        log_det = np.linalg.slogdet(residuals.T @ residuals / rows)[1]
    return float(-rows / 2 * (log_det + columns * (1 + LOG_2PI)))
