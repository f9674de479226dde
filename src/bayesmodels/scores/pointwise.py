"""Scores with one term for each row, and the walk over rows that keeps their memory small."""

from collections.abc import Callable, Iterator
from dataclasses import replace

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
from bayesmodels.problem import Problem, Unavailable
from bayesmodels.scores.fitted import Fitted

MOST_REFITS = 20
"""The most refits that a score makes unasked. A model that needs more is better scored by K-fold."""
REFIT_SECONDS = 90.0
"""The processor time for all of them. A slow model gets fewer refits."""
MANY_CELLS = 5e7
"""Beyond this many draws x rows, which take about a second, even rows get only some of the draws."""
CELL_COST = 20.0
"""The nanoseconds of one such cell, by which a pass over a series is counted in them."""
FEWEST_DRAWS = 500
"""The least draws that they get, which keeps the error of the total to about a tenth of a nat."""
EVEN_SD = 0.15
"""A row is even if its log likelihood has a posterior sd below this, so that its
weights vary by about 15%."""
EVEN_REACH = 1.5
"""An even row must also have no draw this many nats below its mean, which would show a heavy tail."""
LEAST_EFFICIENCY = 0.25
"""A row's likelihood usually mixes faster than the slowest variable, so that one's
efficiency is floored here."""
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
        """Return a copy that the user may change without harm to the cached score."""
        pareto_k = None if self.pareto_k is None else self.pareto_k.copy()
        return replace(self, pointwise=self.pointwise.copy(), pareto_k=pareto_k)

    def __repr__(self) -> str:
        flag = "" if self.reliable else ", NOT RELIABLE"
        return (
            f"elpd {self.elpd:.2f} ± {self.se:.2f}, p {self.p:.2f} ({self.method}{flag}). {self.note}"
        ).strip()


def sum_error(terms: Array) -> float:
    """Return the standard error of a sum of exchangeable terms."""
    with np.errstate(invalid="ignore"):
        return float(np.sqrt(len(terms) * np.var(terms)))


def scored(
    fitted: Fitted,
    method: str,
    terms: Array,
    p: float,
    note: str,
    doubts: list[str],
    *,
    predicted: str | None = None,
    pareto_k: pd.Series | None = None,
) -> PredictiveScore:
    """Make a score in the user's units, from (rows,) terms in the model's.

    `predicted` says what the terms predict, in place of the model's own sentence on that.
    """
    observed, description = fitted.problem.observed, fitted.problem.description
    if not np.isfinite(terms).all():
        doubts = [*doubts, "Some rows have no finite predictive density."]
    note = f"{note} {description.predicted if predicted is None else predicted}".strip()
    if description.tuned:
        note += f" It is a little optimistic, as {description.tuned} were tuned to all rows."
    pointwise = pd.Series(terms + observed.jacobian(), observed.index, name=method)
    note = " ".join([note, *doubts])
    return PredictiveScore(method, pointwise, float(p), not doubts, note, pareto_k)


def require_draws(fitted: Fitted, score: str) -> None:
    """Refuse a point fit, and a model with nothing to score."""
    if fitted.posterior.kind == "point":
        raise MethodError(
            f"{score} averages over the posterior, and a {fitted.posterior.method!r} fit is one "
            "point. Fit with method='auto', or use bic() or aic()."
        )
    if not len(fitted.problem.observed):
        raise MethodError(f"{score} scores observations, and this model has none.")


def draw_log_weights(fitted: Fitted) -> Array:
    """Return the draws' normalised log weights, which are equal unless they correct an approximation."""
    if fitted.posterior.log_weights is None:
        count = count_draws(fitted.draws)
        return np.full(count, -np.log(count))
    return psis(fitted.posterior.log_weights)[0]


def affordable_refits(fitted: Fitted, refits: int | None) -> int:
    """Return the user's own limit, or as many fits like this one as the budget allows."""
    if refits is not None:
        return limits.whole_number("refits", refits, 0, limits.DRAWS)
    if fitted.by_importance:  # each draw takes a few points
        cost = 3 * fitted.space.cost
    elif fitted.posterior.method != "nuts" and not isinstance(
        sweeps := fitted.problem.gibbs, Unavailable
    ):
        cost = sweeps.cost
    else:  # half as much again, for the warm-up
        cost = 1.5 * fitted.posterior.steps_per_draw * fitted.target.step_cost
    affordable = REFIT_SECONDS * 1e9 / (cost * DEFAULT_CHAINS * DEFAULT_DRAWS)
    return int(np.clip(affordable, 1, MOST_REFITS))


def efficiency(posterior: Posterior) -> float:
    """Return the draws' effective size as a share of their number."""
    share = posterior.diagnostics.ess_bulk / np.prod(posterior.shape)
    return float(np.clip(np.nan_to_num(share, nan=1.0), LEAST_EFFICIENCY, 1))


def rows_at_once(problem: Problem, rows: int, draws: int) -> Iterator[slice]:
    """Cut the rows into blocks for the log likelihood, of the size that the problem asks for."""
    return blocks(rows, int(np.ceil(draws * BLOCK_CELLS / problem.block_cells)))


def by_row(fitted: Fitted, label: str, measure: Callable[[Array, Array], Array]) -> Array:
    """Apply `measure(values, draw_numbers)` to every row, and return its results: (figures, rows).

    It is given the (draws, rows) log likelihood of a block of rows, at the draws with those
    numbers. Repeated rows are measured once. Of very many rows, those whose likelihood hardly
    varies over the posterior get only some of the draws.
    """
    problem, count = fitted.problem, count_draws(fitted.draws)
    repeats = problem.repeats
    rows, kind_of_row = repeats or (np.arange(len(problem.observed)), slice(None))
    takes_positions = bool(repeats or problem.pass_cost)  # a user's model may take only slices
    cells = max(len(rows), problem.pass_cost / CELL_COST)
    few = _few_draws(fitted, cells) if takes_positions else np.arange(count)
    with progress(label, len(rows), fitted.sampling.progressbar) as advance:

        def log_likelihood_blocks(rows: Array, draw_numbers: Array) -> Iterator[Array]:
            draws = fitted.draws if len(draw_numbers) == count else take(fitted.draws, draw_numbers)
            for outer in rows_at_once(problem, len(rows), len(draw_numbers)):
                values = problem.left_out_log_likelihood(
                    draws, rows[outer] if takes_positions else outer
                )
                for inner in blocks(values.shape[1], 8 * len(draw_numbers)):  # to stay in the cache
                    yield np.ascontiguousarray(values[:, inner])
                advance(values.shape[1])
                del values  # or two large blocks would be held at once

        if len(few) == count:
            return np.hstack([measure(values, few) for values in log_likelihood_blocks(rows, few)])[
                :, kind_of_row
            ]
        first_pass = [
            (measure(values, few), is_even(values)) for values in log_likelihood_blocks(rows, few)
        ]
        figures = np.hstack([block for block, _ in first_pass])
        uneven = ~np.hstack([even for _, even in first_pass])
        if uneven.any():
            every = np.arange(count)
            second_pass = [
                measure(values, every) for values in log_likelihood_blocks(rows[uneven], every)
            ]
            figures[:, uneven] = np.hstack(second_pass)
    return figures[:, kind_of_row]


def is_even(values: Array) -> Array:
    """For each row of (draws, rows) log likelihoods, whether leaving it out hardly changes the weights."""
    with np.errstate(invalid="ignore"):
        deviations = values - values.mean(axis=0)
        sd = np.sqrt(np.einsum("dr,dr->r", deviations, deviations) / len(deviations))
        return (sd < EVEN_SD) & (deviations.min(axis=0) > -EVEN_REACH)


def _few_draws(fitted: Fitted, rows: float) -> Array:
    """Choose the draws for even rows, evenly spread in the order of their posterior density.

    The sum over rows depends mostly on that density, so this is a stratified sample.
    """
    posterior, count = fitted.posterior, count_draws(fitted.draws)
    wanted = max(FEWEST_DRAWS, int(MANY_CELLS / rows))
    if 2 * wanted > count or posterior.log_weights is not None:
        return np.arange(count)
    order = (
        np.argsort(posterior.stats["lp"].ravel()) if "lp" in posterior.stats else np.arange(count)
    )
    return order[((np.arange(wanted) + 0.5) * count / wanted).astype(int)]
