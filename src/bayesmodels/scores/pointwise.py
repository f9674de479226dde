"""Scores with one term for each row, and the walk over rows that keeps their memory small."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import BLOCK_CELLS, Array, Draws, blocks, count_draws
from bayesmodels.core.display import OneLiner
from bayesmodels.core.progress import progress
from bayesmodels.core.records import record
from bayesmodels.engines.importance import smooth
from bayesmodels.errors import MethodError
from bayesmodels.problem import Problem
from bayesmodels.scores.fitted import Fitted


@record("predictive_score")
class PredictiveScore(OneLiner):
    """An estimate of the expected log predictive density (elpd). Higher is better."""

    method: str
    pointwise: pd.Series
    p: float
    """The effective number of parameters."""
    reliable: bool = True
    note: str = ""
    pareto_k: pd.Series | None = None
    """For LOO by importance sampling: after any repair, and NaN for a row that was refitted."""

    @property
    def elpd(self) -> float:
        return float(self.pointwise.to_numpy().sum())

    @property
    def se(self) -> float:
        """The standard error that comes from having only these rows."""
        return sum_error(self.pointwise.to_numpy())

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
    return smooth(posterior.log_weights)[0], doubts


def row_blocks(
    problem: Problem, draws: Draws, label: str, show: bool
) -> Iterator[tuple[slice, Array]]:
    """Each block of rows, with its (draws, rows) log likelihood.

    A problem whose every call costs a pass over all rows asks for fewer, larger blocks with a
    `block_cells` attribute.
    """
    rows, count = len(problem.observed), count_draws(draws)
    scale = getattr(problem, "block_cells", BLOCK_CELLS) / BLOCK_CELLS
    with progress(label, rows, show) as advance:
        for outer in blocks(rows, int(np.ceil(count / scale))):
            values = problem.log_likelihood(draws, outer)
            for inner in blocks(outer.stop - outer.start, count):
                yield (
                    slice(outer.start + inner.start, outer.start + inner.stop),
                    values[:, inner].copy(),
                )
                advance(inner.stop - inner.start)
            del values  # or two large blocks would be held at once
