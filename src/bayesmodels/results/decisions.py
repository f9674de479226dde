"""Choosing the action of least posterior expected loss."""

import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, count_draws
from bayesmodels.errors import DataError
from bayesmodels.scores.fitted import Fitted

type Loss = Callable[[Any, Mapping[str, Any]], Any]
"""From an action and each variable's draws, or one draw, to the loss at each."""

EXACT_DRAWS = 400_000
"""An exact posterior gives as many draws as we like, and a narrow loss needs many."""
EXACT_CELLS = 4_000_000
"""The most numbers in those draws, or 32 MB, since they are copied for each action."""
SCAN = 201
"""The evenly spaced actions in the first scan of a range. More would see narrower dips, and take longer."""
ZOOMS = 6
"""The scans in all. Each later one is seven times as fine, which ends below a millionth of the range."""


def decide(fitted: Fitted, loss: Loss, actions: Any) -> Any:
    """Return the best of a list of actions, or the best number in a `(low, high)` range."""
    is_pair = isinstance(actions, tuple) and len(actions) == 2
    if not (is_pair and all(isinstance(a, numbers.Real) and type(a) is not bool for a in actions)):
        listed = _listed(actions)
        return listed[int(np.argmin(_means_and_errors(fitted, loss, listed)[:, 0]))]
    low, high = map(float, actions)
    if not (np.isfinite([low, high]).all() and low < high):
        raise DataError(f"A range of actions must be (low, high), both finite, not {actions!r}.")
    return _best_in_range(_loss_function(fitted, loss, low), fitted.draws, low, high)


def expected_losses(fitted: Fitted, loss: Loss, actions: Any) -> pd.DataFrame:
    """Tabulate each action's `expected_loss` and the Monte Carlo `se` of that, the least first."""
    listed = _listed(actions)
    index = pd.Index(listed, name="action", tupleize_cols=False)
    table = pd.DataFrame(_means_and_errors(fitted, loss, listed), index, ["expected_loss", "se"])
    return table.sort_values("expected_loss", kind="stable")


def _listed(actions: object) -> list[Any]:
    listed = list(actions) if isinstance(actions, Iterable) else []
    if isinstance(actions, str) or not listed:
        raise DataError(f"actions must be a list, or a (low, high) tuple, not {actions!r}.")
    return listed


def _means_and_errors(fitted: Fitted, loss: Loss, actions: list[Any]) -> Array:
    """Return each action's mean loss and its Monte Carlo error: (actions, 2)."""
    losses, ess = _loss_function(fitted, loss, actions[0]), fitted.posterior.diagnostics.ess_bulk
    rows = [
        (values.mean(), values.std() / np.sqrt(np.fmin(ess, len(values))))
        for values in map(losses, actions)
    ]
    return np.array(rows)


def _loss_function(fitted: Fitted, loss: Loss, example: Any) -> Callable[[Any], Array]:
    """Return the function from an action to its loss at each draw.

    The user's `loss` is tried on the `example` action, to learn whether it takes all the draws at
    once or one at a time.
    """
    draws = fitted.draws
    try:
        at_once = np.shape(loss(example, _copied(draws))) == (count_draws(draws),)
    except (ValueError, TypeError, IndexError):  # such as `if p > 0.5`, on an array
        at_once = False
    if at_once and draws and (solution := fitted.closed_form):
        size = min(EXACT_DRAWS, EXACT_CELLS // sum(values[0].size for values in draws.values()))
        draws = solution.sample(max(size, count_draws(draws)), fitted.sampling.rng("decide"))
    points = [
        {name: values[draw] for name, values in draws.items()}
        for draw in range(0 if at_once else count_draws(draws))
    ]

    def losses(action: Any) -> Array:
        values = (
            loss(action, _copied(draws))
            if at_once
            else [loss(action, _copied(point)) for point in points]
        )
        values = np.asarray(values, dtype=float)
        if values.size not in (1, count_draws(draws)) or np.isnan(values).any():
            raise DataError(
                f"loss({action!r}, draws) must give one number for each draw, and never NaN."
            )
        return values.ravel()

    return losses


def _copied(draws: Draws) -> Draws:
    """Copy the draws, since a loss that changed them in place would change the fit and later losses."""
    return {name: values.copy() for name, values in draws.items()}


def _best_in_range(losses: Callable[[Any], Array], draws: Draws, low: float, high: float) -> float:
    """Minimise the expected loss by scanning and zooming, since it may have steps and several dips."""
    # A narrow loss is flat except near the posterior, which an even scan could step over.
    columns = np.hstack(
        [
            np.empty((count_draws(draws), 0)),
            *(values.reshape(len(values), -1)[:, :5] for values in draws.values()),
        ]
    )
    likely = np.quantile(columns, np.linspace(0.02, 0.98, 25), axis=0).ravel()
    actions = np.union1d(np.linspace(low, high, SCAN), likely[(low < likely) & (likely < high)])
    for _ in range(ZOOMS):
        best = int(np.argmin([losses(float(action)).mean() for action in actions]))
        choice = actions[best]
        ends = actions[max(best - 1, 0)], actions[min(best + 1, len(actions) - 1)]
        actions = np.union1d(np.linspace(*ends, 15), choice)
    return float(choice)
