"""Scores with one term for each row, and the walk over rows that keeps their memory small."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import BLOCK_CELLS, Array, blocks, count_draws, take
from bayesmodels.core.display import OneLiner
from bayesmodels.core.progress import progress
from bayesmodels.core.records import record
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Posterior
from bayesmodels.engines.importance import psis
from bayesmodels.errors import MethodError
from bayesmodels.problem import Problem
from bayesmodels.scores.fitted import Fitted

MOST_REFITS = 20
REFIT_SECONDS = 90.0
MANY_CELLS, FEWEST_DRAWS = 5e7, 500
EVEN_SD, EVEN_REACH = 0.15, 1.5
TERM_SE = 0.2
"""The Monte Carlo error that one row's term may have: about what importance sampling allows."""


@record()
class PredictiveScore(OneLiner):
    """An estimate of the expected log predictive density (elpd). Higher is better.

    `Fit.loo`, `waic` and `kfold` give one. If it is not `reliable`, `note` says why.
    """

    method: str
    pointwise: pd.Series
    """Each row's term, in the data's units."""
    p: float
    """The effective number of parameters."""
    reliable: bool = True
    note: str = ""
    pareto_k: pd.Series | None = None
    """For LOO by importance sampling: after any repair, and NaN for a row that was refitted."""

    @property
    def elpd(self) -> float:
        """The sum of the rows' terms."""
        return float(self.pointwise.to_numpy().sum())

    @property
    def se(self) -> float:
        """The standard error that comes from having only these rows."""
        return sum_error(self.pointwise.to_numpy())

    def copy(self) -> "PredictiveScore":
        """One that the user may change without harm to the cached one."""
        shapes = None if self.pareto_k is None else self.pareto_k.copy()
        return replace(self, pointwise=self.pointwise.copy(), pareto_k=shapes)

    def __repr__(self) -> str:
        flag = "" if self.reliable else ", NOT RELIABLE"
        return (
            f"elpd {self.elpd:.2f} ± {self.se:.2f}, p {self.p:.2f} ({self.method}{flag}). {self.note}"
        ).strip()


def sum_error(terms: Array) -> float:
    """The standard error of a sum of exchangeable terms."""
    with np.errstate(invalid="ignore"):
        return float(np.sqrt(len(terms) * np.var(terms)))


def scored(
    fitted: Fitted, method: str, terms: Array, p: float, note: str, doubts: list[str], **more: Any
) -> PredictiveScore:
    """A score in the user's units, from terms in the model's."""
    observed, description = fitted.problem.observed, fitted.problem.description
    if not np.isfinite(terms).all():
        doubts = [*doubts, "Some rows have no finite predictive density."]
    note = f"{note} {more.pop('predicted', description.predicted)}".strip()
    if description.tuned:
        note += f" It is a little optimistic, as {description.tuned} were tuned to all rows."
    pointwise = pd.Series(terms + observed.jacobian(), observed.index, name=method)
    return PredictiveScore(
        method, pointwise, float(p), not doubts, " ".join([note, *doubts]), **more
    )


def require_draws(fitted: Fitted, score: str) -> None:
    """Refuse a point fit, and a model with nothing to score."""
    if fitted.posterior.kind == "point":
        raise MethodError(
            f"{score} averages over the posterior, and a {fitted.posterior.method!r} fit is one "
            "point. Fit with method='auto', or use bic() or aic()."
        )
    if not len(fitted.problem.observed):
        raise MethodError(f"{score} scores observations, and this model has none.")


def draw_weights(fitted: Fitted) -> tuple[Array, list[str]]:
    """Normalised log weights that correct an approximation, and any doubts about the draws."""
    posterior, count = fitted.posterior, count_draws(fitted.draws)
    doubts = list(posterior.diagnostics.problems)
    if posterior.log_weights is None:
        return np.full(count, -np.log(count)), doubts
    return psis(posterior.log_weights)[0], doubts


def affordable_refits(fitted: Fitted, refits: int | None) -> int:
    """The user's own limit, or as many fits like this one as the budget allows."""
    if refits is not None:
        return limits.whole_number("refits", refits, 0, limits.DRAWS)
    if fitted.by_importance:  # each draw takes a few points
        cost = 3 * fitted.space.cost
    elif fitted.posterior.method != "nuts" and not isinstance(sweeps := fitted.problem.gibbs, str):
        cost = sweeps.cost
    else:  # half as much again, for the warm-up
        cost = 1.5 * fitted.posterior.steps_per_draw * fitted.target.step_cost
    affordable = REFIT_SECONDS * 1e9 / (cost * DEFAULT_CHAINS * DEFAULT_DRAWS)
    return int(np.clip(affordable, 1, MOST_REFITS))


def efficiency(posterior: Posterior) -> float:
    """What a draw is worth beside an independent one."""
    share = posterior.diagnostics.ess_bulk / np.prod(posterior.shape)
    return float(np.clip(np.nan_to_num(share, nan=1.0), 0.25, 1))


def rows_at_once(problem: Problem, rows: int, draws: int) -> Iterator[slice]:
    """Blocks for the log likelihood, of the size that the problem asks for."""
    return blocks(rows, int(np.ceil(draws * BLOCK_CELLS / problem.block_cells)))


def by_row(fitted: Fitted, label: str, measure: Callable[[Array, Array], Array]) -> Array:
    """`measure(values, which)` for every row: (figures, rows).

    It is given the (draws, rows) log likelihood of some rows, at the draws numbered `which`.
    Repeated rows are measured once. Of very many rows, those whose likelihood hardly varies over
    the posterior get only some of the draws.
    """
    problem, count = fitted.problem, count_draws(fitted.draws)
    repeats = problem.repeats
    rows, kind = repeats or (np.arange(len(problem.observed)), slice(None))
    few = _few_draws(fitted, len(rows)) if repeats else np.arange(count)
    with progress(label, len(rows), fitted.sampling.progressbar) as advance:

        def walk(rows: Array, which: Array) -> Iterator[Array]:
            draws = fitted.draws if len(which) == count else take(fitted.draws, which)
            for outer in rows_at_once(problem, len(rows), len(which)):
                values = problem.left_out_log_likelihood(draws, rows[outer] if repeats else outer)
                for inner in blocks(values.shape[1], 8 * len(which)):  # to stay in the cache
                    yield np.ascontiguousarray(values[:, inner])
                advance(values.shape[1])
                del values  # or two large blocks would be held at once

        if len(few) == count:
            return np.hstack([measure(values, few) for values in walk(rows, few)])[:, kind]
        first = [(measure(values, few), is_even(values)) for values in walk(rows, few)]
        figures, uneven = np.hstack([each for each, _ in first]), ~np.hstack([e for _, e in first])
        if uneven.any():
            every = np.arange(count)
            figures[:, uneven] = np.hstack(
                [measure(each, every) for each in walk(rows[uneven], every)]
            )
    return figures[:, kind]


def is_even(values: Array) -> Array:
    """For each row, whether leaving it out changes the draws' weights too little to need care."""
    with np.errstate(invalid="ignore"):
        gaps = values - values.mean(axis=0)
        spread = np.sqrt(np.einsum("dr,dr->r", gaps, gaps) / len(gaps))
        return (spread < EVEN_SD) & (gaps.min(axis=0) > -EVEN_REACH)


def _few_draws(fitted: Fitted, rows: int) -> Array:
    """Evenly spread in the order of their density, on which the sum over rows mostly depends."""
    posterior, count = fitted.posterior, count_draws(fitted.draws)
    wanted = max(FEWEST_DRAWS, int(MANY_CELLS / rows))
    if 2 * wanted > count or posterior.log_weights is not None:
        return np.arange(count)
    order = (
        np.argsort(posterior.stats["lp"].ravel()) if "lp" in posterior.stats else np.arange(count)
    )
    return order[((np.arange(wanted) + 0.5) * count / wanted).astype(int)]
