"""A posterior as a table, and a fit as a short display."""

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
from bayesmodels.scores.fitted import Fitted

MOST_PLOTTED = 48


def marginals(fitted: Fitted, name: str) -> Marginals:
    """The distribution of each element of a variable: exact if the fit is, else from draws."""
    _require_variable(fitted, name)
    solution, values = fitted.closed_form, fitted.draws[name]
    exact = (
        solution.marginals(name) if solution and name not in fitted.posterior.from_draws else None
    )
    return exact or Empirical(values.reshape(len(values), -1))


def labels(fitted: Fitted, name: str) -> list[str]:
    """`coef[Intercept]` and the like, in row-major order."""
    description, shape = fitted.problem.description, fitted.draws[name].shape[1:]
    if not shape:
        return [name]
    axes = [
        description.coords.get(dim, range(length))
        for dim, length in zip(description.variables[name], shape, strict=True)
    ]
    return [f"{name}[{', '.join(map(str, cell))}]" for cell in product(*axes)]


def shown(fitted: Fitted) -> list[str]:
    """The variables that a summary has."""
    return [name for name in fitted.draws if name not in fitted.problem.description.latent]


def labelled_draws(
    fitted: Fitted, names: str | Sequence[str] | None
) -> tuple[dict[str, Array], int]:
    """The draws of each element, and how many there are. Of too many, some of every variable."""
    names = shown(fitted) if names is None else [names] if isinstance(names, str) else list(names)
    for name in names:
        _require_variable(fitted, name)
    sizes = np.array([fitted.draws[name][0].size for name in names], int)
    each = max(
        n
        for n in range(1, MOST_PLOTTED + 1)
        if np.minimum(sizes, n).sum() <= max(MOST_PLOTTED, len(names))
    )
    found = {
        label: fitted.draws[name].reshape(len(fitted.draws[name]), -1)[:, column]
        for name in names
        for column, label in enumerate(labels(fitted, name)[:each])
    }
    return dict(list(found.items())[:MOST_PLOTTED]), int(sizes.sum())


def spans(fitted: Fitted, names: Sequence[str] | None = None) -> dict[str, Span]:
    """The mean and the 95% interval of each element, by its label."""
    found: dict[str, Span] = {}
    for name in shown(fitted) if names is None else names:
        each = marginals(fitted, name)
        ends = zip(each.mean, each.quantile(0.025), each.quantile(0.975), strict=True)
        found |= {label: Span(*own) for label, own in zip(labels(fitted, name), ends, strict=True)}
    return found


def centre(fitted: Fitted, kind: str) -> dict[str, Any]:
    """The "mean" or "median" of every variable."""
    found = {name: marginals(fitted, name) for name in fitted.draws}
    return {
        name: np.array(each.mean if kind == "mean" else each.quantile(0.5)).reshape(
            fitted.draws[name].shape[1:]
        )[()]
        for name, each in found.items()
    }


def summarise(fitted: Fitted, prob: float, ok: bool) -> pd.DataFrame:
    """One row for each element. The caption and any flag head the columns."""
    tail = (1 - limits.probability("prob", prob)) / 2
    posterior, parts = fitted.posterior, []
    for name in shown(fitted):
        each = marginals(fitted, name)
        columns = {"estimate": each.mean}
        if posterior.kind != "point":
            columns = {"mean": each.mean, "sd": each.sd}
            columns |= {f"{100 * q:.4g}%": each.quantile(q) for q in (tail, 1 - tail)}
        if (checks := posterior.diagnostics.by_variable.get(name)) is not None:
            columns |= {"ess_bulk": checks[1], "ess_tail": checks[2], "r_hat": checks[0]}
        parts.append(pd.DataFrame(columns, index=labels(fitted, name)))
    table = pd.concat(parts) if parts else pd.DataFrame(columns=["mean", "sd"], dtype=float)
    if "r_hat" in table:  # a constant has nothing to mix: every draw of it is effective
        total = float(np.prod(posterior.shape))
        table = table.fillna({"ess_bulk": total, "ess_tail": total, "r_hat": 1.0})
    captions = [fitted.problem.description.caption, "" if ok else "NOT RELIABLE"]
    return table.rename_axis(columns="; ".join(filter(None, captions)) or None)


def _require_variable(fitted: Fitted, name: str) -> None:
    if name not in fitted.draws:
        raise DataError(f"There is no variable {name!r}. {suggest(name, fitted.draws)}")
