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

# An exact posterior gives as many draws as we like, and a narrow loss needs many.
EXACT_DRAWS, EXACT_CELLS = 400_000, 4_000_000
SCAN = 201


def decide(fitted: Fitted, loss: Loss, actions: Any) -> Any:
    """The best of a list of actions, or the best number in a `(low, high)` range."""
    is_pair = isinstance(actions, tuple) and len(actions) == 2
    if not (is_pair and all(isinstance(a, numbers.Real) and type(a) is not bool for a in actions)):
        listed = _listed(actions)
        return listed[int(np.argmin(_table(fitted, loss, listed)[:, 0]))]
    low, high = map(float, actions)
    if not (np.isfinite([low, high]).all() and low < high):
        raise DataError(f"A range of actions must be (low, high), both finite, not {actions!r}.")
    return _best_in_range(_losses(fitted, loss, low), fitted.draws, low, high)


def expected_losses(fitted: Fitted, loss: Loss, actions: Any) -> pd.DataFrame:
    """Each action's `expected_loss`, and the Monte Carlo `se` of that."""
    listed = _listed(actions)
    index = pd.Index(listed, name="action", tupleize_cols=False)
    table = pd.DataFrame(_table(fitted, loss, listed), index, ["expected_loss", "se"])
    return table.sort_values("expected_loss", kind="stable")


def _listed(actions: Any) -> list[Any]:
    found = list(actions) if isinstance(actions, Iterable) else []
    if isinstance(actions, str) or not found:
        raise DataError(f"actions must be a list, or a (low, high) tuple, not {actions!r}.")
    return found


def _table(fitted: Fitted, loss: Loss, actions: list[Any]) -> Array:
    losses, ess = _losses(fitted, loss, actions[0]), fitted.posterior.diagnostics.ess_bulk
    rows = [(v.mean(), v.std() / np.sqrt(np.fmin(ess, len(v)))) for v in map(losses, actions)]
    return np.array(rows)


def _losses(fitted: Fitted, loss: Loss, example: Any) -> Callable[[Any], Array]:
    """action -> its loss at each draw, whether `loss` takes all the draws or one at a time."""
    draws = fitted.draws
    try:
        at_once = np.shape(loss(example, _copied(draws))) == (count_draws(draws),)
    except (ValueError, TypeError, IndexError):  # such as `if p > 0.5`, on an array
        at_once = False
    if at_once and draws and (solution := fitted.closed_form):
        size = min(EXACT_DRAWS, EXACT_CELLS // sum(values[0].size for values in draws.values()))
        draws = solution.sample(max(size, count_draws(draws)), fitted.sampling.rng("decide"))
    points = (
        [] if at_once else [{n: v[i] for n, v in draws.items()} for i in range(count_draws(draws))]
    )

    def losses(action: Any) -> Array:
        values = (
            loss(action, _copied(draws)) if at_once else [loss(action, _copied(p)) for p in points]
        )
        values = np.asarray(values, dtype=float)
        if values.size not in (1, count_draws(draws)) or np.isnan(values).any():
            raise DataError(
                f"loss({action!r}, draws) must give one number for each draw, and never NaN."
            )
        return values.ravel()

    return losses


def _copied(draws: Draws) -> Draws:
    """A loss that changed its draws in place would change the fit, and each later action's loss."""
    return {name: values.copy() for name, values in draws.items()}


def _best_in_range(losses: Callable[[Any], Array], draws: Draws, low: float, high: float) -> float:
    """Scan and zoom, since an expected loss may have steps and several dips."""
    # A narrow loss is flat except near the posterior, which an even scan could step over.
    columns = np.hstack(
        [np.empty((count_draws(draws), 0)), *(v.reshape(len(v), -1)[:, :5] for v in draws.values())]
    )
    likely = np.quantile(columns, np.linspace(0.02, 0.98, 25), axis=0).ravel()
    actions = np.union1d(np.linspace(low, high, SCAN), likely[(low < likely) & (likely < high)])
    for _ in range(6):
        best = int(np.argmin([losses(float(action)).mean() for action in actions]))
        choice = actions[best]
        ends = actions[max(best - 1, 0)], actions[min(best + 1, len(actions) - 1)]
        actions = np.union1d(np.linspace(*ends, 15), choice)
    return float(choice)
