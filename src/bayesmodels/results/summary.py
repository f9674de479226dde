"""Summaries of a posterior: its marginal distributions, their labels, and the table of them."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, suggest
from bayesmodels.numerics.marginals import Empirical, Marginals
from bayesmodels.reports.findings import Span
from bayesmodels.results.estimates import captioned
from bayesmodels.scores.fitted import Fitted

MOST_PLOTTED = 48
"""The most panels in a plot of the posterior: twelve rows of four, which about fill a page."""


def marginals(fitted: Fitted, name: str) -> Marginals:
    """Return the distribution of each element of a variable: exact if the fit is, else from its draws."""
    _require_variable(fitted, name)
    solution, values = fitted.closed_form, fitted.draws[name]
    exact = (
        solution.marginals(name) if solution and name not in fitted.posterior.from_draws else None
    )
    return exact or Empirical(values.reshape(len(values), -1))


def labels(fitted: Fitted, name: str) -> list[str]:
    """Label each element of a variable in row-major order, as in `coef[Intercept]`."""
    description, shape = fitted.problem.description, fitted.draws[name].shape[1:]
    if not shape:
        return [name]
    axes = [
        description.coords.get(dim, range(length))
        for dim, length in zip(description.variables[name], shape, strict=True)
    ]
    return [f"{name}[{', '.join(map(str, cell))}]" for cell in product(*axes)]


def shown(fitted: Fitted) -> list[str]:
    """Name the variables that a summary has, which are all but the latent ones."""
    return [name for name in fitted.draws if name not in fitted.problem.description.latent]


def labelled_draws(
    fitted: Fitted, names: str | Sequence[str] | None
) -> tuple[dict[str, Array], int]:
    """Return the draws of each element to plot, by label, and how many elements there are in all.

    If there are too many, every variable keeps its first few.
    """
    names = shown(fitted) if names is None else [names] if isinstance(names, str) else list(names)
    for name in names:
        _require_variable(fitted, name)
    sizes = np.array([fitted.draws[name][0].size for name in names], int)
    per_variable = max(
        n
        for n in range(1, MOST_PLOTTED + 1)
        if np.minimum(sizes, n).sum() <= max(MOST_PLOTTED, len(names))
    )
    draws = {
        label: fitted.draws[name].reshape(len(fitted.draws[name]), -1)[:, column]
        for name in names
        for column, label in enumerate(labels(fitted, name)[:per_variable])
    }
    return dict(list(draws.items())[:MOST_PLOTTED]), int(sizes.sum())


def spans(fitted: Fitted, names: Sequence[str] | None = None) -> dict[str, Span]:
    """Return the mean and the 95% interval of each element, by its label."""
    by_label: dict[str, Span] = {}
    for name in shown(fitted) if names is None else names:
        elements = marginals(fitted, name)
        ends = zip(elements.mean, elements.quantile(0.025), elements.quantile(0.975), strict=True)
        by_label |= {
            label: Span(*numbers) for label, numbers in zip(labels(fitted, name), ends, strict=True)
        }
    return by_label


def centre(fitted: Fitted, kind: str) -> dict[str, Any]:
    """Return the "mean" or "median" of every variable, as a number or an array of its shape."""
    centres = {}
    for name, draws in fitted.draws.items():
        elements = marginals(fitted, name)
        values = np.array(elements.mean if kind == "mean" else elements.quantile(0.5))
        centres[name] = values.reshape(draws.shape[1:])[()]
    return centres


def summarise(fitted: Fitted, prob: float, ok: bool) -> pd.DataFrame:
    """Tabulate each element's moments, interval and diagnostics. It is flagged unless `ok`."""
    tail = (1 - limits.probability("prob", prob)) / 2
    posterior, parts = fitted.posterior, []
    for name in shown(fitted):
        elements = marginals(fitted, name)
        columns = {"estimate": elements.mean}
        if posterior.kind != "point":
            columns = {"mean": elements.mean, "sd": elements.sd}
            columns |= {f"{100 * q:.4g}%": elements.quantile(q) for q in (tail, 1 - tail)}
        if (convergence := posterior.diagnostics.by_variable.get(name)) is not None:
            columns |= {
                "ess_bulk": convergence[1],
                "ess_tail": convergence[2],
                "r_hat": convergence[0],
            }
        parts.append(pd.DataFrame(columns, index=labels(fitted, name)))
    table = pd.concat(parts) if parts else pd.DataFrame(columns=["mean", "sd"], dtype=float)
    if "r_hat" in table:  # a constant has nothing to mix: every draw of it is effective
        total = float(np.prod(posterior.shape))
        table = table.fillna({"ess_bulk": total, "ess_tail": total, "r_hat": 1.0})
    return captioned(table, fitted.problem.description.caption, ok)


def _require_variable(fitted: Fitted, name: str) -> None:
    if name not in fitted.draws:
        raise DataError(f"There is no variable {name!r}. {suggest(name, fitted.draws)}")
