"""A posterior as a table, and a fit as a short display."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, suggest
from bayesmodels.numerics.marginals import Empirical, Marginals
from bayesmodels.scores.fitted import Fitted


def marginals(fitted: Fitted, name: str) -> Marginals:
    """The distribution of each element of a variable: exact if the fit is, else from draws."""
    if name not in fitted.draws:
        raise DataError(f"There is no variable {name!r}. {suggest(name, fitted.draws)}")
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


def labelled_draws(fitted: Fitted, most: int = 12) -> dict[str, Array]:
    """The draws of a few elements, taken from every variable."""
    each = max(1, most - len(shown(fitted)) + 1)
    found = {
        label: fitted.draws[name].reshape(len(fitted.draws[name]), -1)[:, column]
        for name in shown(fitted)
        for column, label in enumerate(labels(fitted, name)[:each])
    }
    return dict(list(found.items())[:most])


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
